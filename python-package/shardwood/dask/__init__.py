"""Shardwood on a Dask cluster, with the same model as in one process.

The names and their arguments are those of ``xgboost.dask``.
"""

from xgboost.dask import CommunicatorContext

from .._workers import WorkerError
from ._cluster import load_plugin
from ._estimators import (
    DaskXGBClassifier,
    DaskXGBRanker,
    DaskXGBRegressor,
    DaskXGBRFClassifier,
    DaskXGBRFRegressor,
)
from ._matrix import DaskDMatrix, DaskQuantileDMatrix
from ._predict import inplace_predict, predict
from ._train import train

__all__ = [
    "CommunicatorContext",
    "DaskDMatrix",
    "DaskQuantileDMatrix",
    "DaskXGBClassifier",
    "DaskXGBRFClassifier",
    "DaskXGBRFRegressor",
    "DaskXGBRanker",
    "DaskXGBRegressor",
    "WorkerError",
    "inplace_predict",
    "load_plugin",
    "predict",
    "train",
]
