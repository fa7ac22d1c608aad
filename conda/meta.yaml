package:
  name: shardwood
  version: "0.2.0"

source:
  - path: ..
    folder: shardwood
  # Each release of XGBoost that has an adapter, for its private headers. No package holds those.
  - git_url: https://github.com/dmlc/xgboost.git
    git_rev: v3.4.1
    folder: xgboost-3.4
  - git_url: https://github.com/dmlc/xgboost.git
    git_rev: v3.5.0
    folder: xgboost-3.5

build:
  number: 0
  skip: true  # [not linux or py < 312]
  script:
    - export XGBOOST_SOURCE_DIR_3_4="$SRC_DIR/xgboost-3.4" XGBOOST_SOURCE_DIR_3_5="$SRC_DIR/xgboost-3.5"
    - export CUDAARCHS="75-real;80-real;86-real;90-real;100-real;120"
    - {{ PYTHON }} -m pip install --no-deps --no-build-isolation ./shardwood

requirements:
  build:
    - gxx_linux-64 >=12,<15
    - cuda-nvcc >=13
    - cmake >=3.25.2
    - ninja
  host:
    - python
    - pip
    - scikit-build-core >=0.11
  run:
    - python
    - numpy
    - py-xgboost >=3.4,<3.6
    - tqdm

test:
  commands:
    - python -m shardwood

about:
  summary: XGBoost on all your GPUs, with the same model on any number of them
  license: Apache-2.0
  license_file: shardwood/LICENSE
