name: Release

# CONTRIBUTING.md says which of these steps have been run.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  notes:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Take this version's section of the changelog
        run: |
          version=$(sed -n 's/^version = "\(.*\)"$/\1/p' pyproject.toml)
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but pyproject.toml has version $version." >&2
            exit 1
          fi
          awk -v version="$version" '/^## / { inside = $2 == version; next } inside' CHANGELOG.md |
            sed "s|](docs/|]($GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/v$version/docs/|g" > notes.md
          test -s notes.md
      - uses: actions/upload-artifact@v4
        with:
          name: notes
          path: notes.md

  wheel:
    needs: notes
    strategy:
      matrix:
        # Blackwell's architectures need CUDA 12.8 or later.
        include:
          - { cuda: "12", image: 12.9.1-devel-ubuntu22.04 }
          - { cuda: "13", image: 13.0.1-devel-ubuntu22.04 }
    runs-on: ubuntu-24.04
    # The container's glibc is the oldest that the wheel runs on.
    container: nvidia/cuda:${{ matrix.image }}
    timeout-minutes: 180
    env:
      CXX: g++-12
      CUDAHOSTCXX: g++-12
      CMAKE_ARGS: -DSHARDWOOD_CUDA=ON
      # Without a build tag, the two wheels would have one name.
      SKBUILD_WHEEL_BUILD_TAG: ${{ matrix.cuda }}cuda
    steps:
      - run: apt-get update && apt-get install -y git g++-12
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make wheel
      - uses: actions/upload-artifact@v4
        with:
          name: cuda-${{ matrix.cuda }}
          path: dist/

  check:
    # As on a user's machine, there is no toolkit and no source. There is no GPU either.
    needs: wheel
    strategy:
      matrix:
        cuda: ["12", "13"]
        xgboost: ["3.4", "3.5"]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: cuda-${{ matrix.cuda }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install ./*.whl "xgboost==${{ matrix.xgboost }}.*"
      - run: python -m shardwood

  draft:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: >
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes-file notes/notes.md
          cuda-*/*.whl cuda-13/*.tar.gz
