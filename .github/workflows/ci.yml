name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    # No GPU: the kernels are compiled, and the tests run on the CPU back end.
    # .ci/run tests under XGBoost 3.5 and then 3.4, so that both share one build.
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.1-devel-ubuntu24.04
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install -y git libgtest-dev openjdk-21-jre-headless python3-venv
      - uses: actions/checkout@v4
      - run: .ci/run

  toolchains:
    # The oldest CUDA that we support, and the CPU back end for aarch64.
    runs-on: ubuntu-24.04
    container: nvidia/cuda:12.4.1-devel-ubuntu22.04
    timeout-minutes: 60
    env:
      CXX: g++-12
      CUDAHOSTCXX: g++-12
    steps:
      - run: apt-get update && apt-get install -y git g++-12 g++-12-aarch64-linux-gnu
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make test-toolchains CXX_AARCH64=aarch64-linux-gnu-g++-12
