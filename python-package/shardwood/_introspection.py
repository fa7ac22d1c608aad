"""Where the shards are, and what the plugin has done."""

import ctypes
from typing import NotRequired, TypedDict

import xgboost

from ._compat import check_call
from ._library import LIBRARY, call_for_json


class Shard(TypedDict):
    """A range of a matrix's rows on one device, as a dictionary.

    Attributes
    ----------
    device :
        ``"cpu"`` or ``"cuda:N"``.
    begin :
        The first row.
    end :
        The row after the last.
    streamed :
        Present and true if the shard lies in host memory, because the GPU has no room for it.
    values_on_host :
        Present and true if the values that its matrix keeps lie in host memory.
    """

    device: str
    begin: int
    end: int
    streamed: NotRequired[bool]
    values_on_host: NotRequired[bool]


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
    """Return the counters of this process's work, by name.

    The difference of two calls shows what the code between them has done. These are the most
    useful:

    - ``trees_grown`` and ``rows_predicted`` show that Shardwood did the work, and not XGBoost.
    - ``gpu_rows_predicted`` counts the rows that were predicted on a GPU.
    - ``gpu_bytes_held`` and ``peak_gpu_bytes_held`` are the GPU memory in use, and its peak.
    - ``bytes_streamed`` is above 0 if training had to fetch rows from host memory.
    - ``sketches`` and ``reshards`` count how often cuts were made, and how often a matrix moved.
    """
    return call_for_json(LIBRARY.ShardwoodStats)


def visible_gpus() -> int:
    """Return how many GPUs this process can use. This starts CUDA, but creates no context."""
    count = ctypes.c_int()
    check_call(LIBRARY.ShardwoodVisibleGpus(ctypes.byref(count)))
    return count.value
