name: Newest XGBoost

# CONTRIBUTING.md says which of these steps have been run.
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    # A release can break only the adapters and the Python package, so this builds without CUDA.
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make build XGBOOST=newest
      - name: Check that Shardwood accepts the release
        run: PYTHONPATH=.venv/xgboost-newest .venv/bin/python -m shardwood
      - run: make test-python XGBOOST=newest
