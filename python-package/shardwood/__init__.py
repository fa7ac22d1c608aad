"""XGBoost on all your GPUs, with the same model on any number of them.

Importing this package gives XGBoost the tree method ``"shard_hist"``.
"""

from . import _library  # noqa: F401  It comes first, since it refuses an XGBoost that does not fit.

# isort: split
from . import _child_processes, _fork, _patches, accel  # noqa: F401
from ._custom_objective import gpu_objective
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
    "accel",
    "from_sklearn",
    "gpu_objective",
    "placement",
    "stats",
    "visible_gpus",
]

_fork.end_openmp_threads_before_forks()
_child_processes.pass_on(_child_processes.IMPORT_VARIABLE)
accel._follow_environment()
