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
    values_on_host: NotRequired[bool]  # Present if the values that its matrix keeps lie there.


class BoosterInfo(TypedDict):
    """See ShardwoodBoosterInfo."""

    predicts: bool
    grows: bool
    evaluates: bool
    predates: bool
    shards: list[Shard]


def booster_info(booster: xgboost.Booster) -> BoosterInfo:
    return call_for_json(LIBRARY.ShardwoodBoosterInfo, booster.handle)


def configured_info(booster: xgboost.Booster) -> BoosterInfo:
    """The same, once XGBoost has applied the parameters that were set since the last call."""
    booster.num_boosted_rounds()
    return booster_info(booster)


def placement(dmatrix: xgboost.DMatrix | xgboost.Booster | xgboost.XGBModel) -> list[Shard]:
    """Return the current shards of a matrix, or those of a model's last round, in row order.

    The list is empty until a `shard_hist` booster has used the matrix, or until Shardwood has grown
    a round of the booster or estimator in this process.
    """
    if isinstance(dmatrix, xgboost.XGBModel):
        return placement(dmatrix.get_booster()) if dmatrix.__sklearn_is_fitted__() else []
    if isinstance(dmatrix, xgboost.Booster):
        return booster_info(dmatrix)["shards"]
    if not isinstance(dmatrix, xgboost.DMatrix):
        kind = type(dmatrix).__name__
        raise TypeError(f"placement() takes a DMatrix, a Booster or an estimator, not {kind}.")
    return call_for_json(LIBRARY.ShardwoodPlacement, dmatrix.handle)


def stats() -> dict[str, int]:
    """Return the process-wide counters, which docs/parameters.md lists."""
    return call_for_json(LIBRARY.ShardwoodStats)


def visible_gpus() -> int:
    """Return how many GPUs this process can use. This starts CUDA, but creates no context."""
    count = ctypes.c_int()
    check_call(LIBRARY.ShardwoodVisibleGpus(ctypes.byref(count)))
    return count.value
