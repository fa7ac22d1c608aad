"""XGBoost on all your GPUs, with the same model on any number of them.

Importing this package gives XGBoost the tree method ``"shard_hist"``.
"""

from . import _library, _patches  # noqa: F401
from ._from_sklearn import from_sklearn
from ._introspection import Shard, placement, stats, visible_gpus
from ._library import LIBRARY, call_for_json
from ._progress import ProgressBar
from ._sharded_dmatrix import ShardedDMatrix
from .sklearn import XGBClassifier, XGBRanker, XGBRegressor, XGBRFClassifier, XGBRFRegressor

__version__: str = call_for_json(LIBRARY.ShardwoodBuildInfo)["version"]

__all__ = [
    "ProgressBar",
    "Shard",
    "ShardedDMatrix",
    "XGBClassifier",
    "XGBRFClassifier",
    "XGBRFRegressor",
    "XGBRanker",
    "XGBRegressor",
    "from_sklearn",
    "placement",
    "stats",
    "visible_gpus",
]
