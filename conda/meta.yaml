{% set xgboost_version = "3.4.1" %}

package:
  name: shardwood
  version: "0.1.0"

source:
  - path: ..
    folder: shardwood
  # For its private headers, which no package of XGBoost holds.
  - git_url: https://github.com/dmlc/xgboost.git
    git_rev: v{{ xgboost_version }}
    folder: xgboost

build:
  number: 0
  skip: true  # [not linux or py < 312]
  script:
    - export XGBOOST_SOURCE_DIR="$SRC_DIR/xgboost" CUDAARCHS="75-real;80-real;86-real;90-real;100-real;120"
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
    - py-xgboost {{ xgboost_version }} cpu*
  run:
    - python
    - numpy
    - py-xgboost >=3.4,<3.5
    - tqdm

test:
  commands:
    - python -m shardwood

about:
  summary: XGBoost on all your GPUs, with the same model on any number of them
  license: Apache-2.0
  license_file: shardwood/LICENSE
