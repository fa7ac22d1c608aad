"""The estimators of ``xgboost.spark``, with one model on any number of workers.

Importing this package also lets XGBoost's own Spark classes take ``tree_method="shard_hist"``.
"""

from .._workers import WorkerError
from . import _patches  # noqa: F401
from ._estimators import (
    SparkXGBClassifier,
    SparkXGBClassifierModel,
    SparkXGBRanker,
    SparkXGBRankerModel,
    SparkXGBRegressor,
    SparkXGBRegressorModel,
)

__all__ = [
    "SparkXGBClassifier",
    "SparkXGBClassifierModel",
    "SparkXGBRanker",
    "SparkXGBRankerModel",
    "SparkXGBRegressor",
    "SparkXGBRegressorModel",
    "WorkerError",
]
