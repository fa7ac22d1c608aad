"""Where the shards are, and what the plugin has done."""

import ctypes
from typing import NotRequired, TypedDict

import xgboost

from ._compat import check_call
from ._library import LIBRARY, call_for_json


class Shard(TypedDict):
    """Rows `begin` to `end`, the latter excluded, on `device`: "cpu" or "cuda:N"."""

    device: str
    begin: int
    end: int
    streamed: NotRequired[bool]  # Present if the shard lies in host memory.


def placement(dmatrix: xgboost.DMatrix) -> list[Shard]:
    """Return the current shards of a matrix, in row order.

    The list is empty until a `shard_hist` booster has used the matrix.
    """
    if not isinstance(dmatrix, xgboost.DMatrix):
        raise TypeError(f"placement() takes a DMatrix, not {type(dmatrix).__name__}.")
    return call_for_json(LIBRARY.ShardwoodPlacement, dmatrix.handle)


def stats() -> dict[str, int]:
    """Return the process-wide counters, which docs/parameters.md lists."""
    return call_for_json(LIBRARY.ShardwoodStats)


def visible_gpus() -> int:
    """Return how many GPUs this process can use. This starts CUDA, but creates no context."""
    count = ctypes.c_int()
    check_call(LIBRARY.ShardwoodVisibleGpus(ctypes.byref(count)))
    return count.value
