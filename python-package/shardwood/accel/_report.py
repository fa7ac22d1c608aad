"""The accelerator's report: what ran on Shardwood, what ran on XGBoost, and why."""

import atexit
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from xgboost import Booster, DMatrix, collective

from .. import _tally
from .._child_processes import pass_on
from .._choice import why_left_to_xgboost
from .._introspection import booster_info

# Names the folder in which the workers of a process that reports leave their counts.
_FOLDER_VARIABLE = "SHARDWOOD_ACCEL_COUNTS"


def _why_stock(booster: Booster) -> str:
    if reason := why_left_to_xgboost({}, booster):
        return reason
    if collective.is_distributed():
        return "a distributed job outside Dask and Spark"
    return "the booster is older than the accelerator"


def _count_round(booster: Booster, dtrain: DMatrix, *_: Any, **__: Any) -> None:
    if dtrain.num_row() == 0 and not collective.is_distributed():
        return _tally.count("rounds", "XGBoost: a matrix without rows")
    info = booster_info(booster)
    devices = ", ".join(dict.fromkeys(shard["device"] for shard in info["shards"]))
    where = f"Shardwood, {devices}" if info["grows"] else f"XGBoost: {_why_stock(booster)}"
    return _tally.count("rounds", where)


def _count_prediction(booster: Booster, *_: Any, **__: Any) -> None:
    where = "Shardwood" if booster_info(booster)["predicts"] else f"XGBoost: {_why_stock(booster)}"
    _tally.count("predictions", where)


def _counted(method: Callable[..., Any], count: Callable[..., None]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: Booster, *arguments: Any, **options: Any) -> Any:
        result = method(self, *arguments, **options)
        count(self, *arguments, **options)
        return result

    return call


def _watch_boosters() -> None:
    plain_update = Booster.update
    counted_update = _counted(plain_update, _count_round)

    @functools.wraps(plain_update)
    def update(self: Booster, dtrain: Any, iteration: int, fobj: Any = None) -> None:
        # With a custom objective it goes on to `boost`, which counts the round.
        (counted_update if fobj is None else plain_update)(self, dtrain, iteration, fobj)

    for name, method in {
        "update": update,
        "boost": _counted(Booster.boost, _count_round),
        "predict": _counted(Booster.predict, _count_prediction),
        "inplace_predict": _counted(Booster.inplace_predict, _count_prediction),
    }.items():
        setattr(Booster, name, method)


def report() -> str:
    """Return a table of what has run where so far, in this process and in its workers."""
    if _tally.current is None:
        raise RuntimeError("Nothing is being counted. Call shardwood.accel.install(report=True).")
    counts = sorted(_tally.current.with_workers().items())
    lines = [f"{count:>14,}  {what:<29}{where}" for (what, where), count in counts]
    return "\n".join(["Shardwood's accelerator", *(lines or ["    XGBoost was not used."])])


def _finish(folder: Path, pid: int) -> None:
    if os.getpid() == pid:  # A forked child inherits this function.
        print(report(), file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)


def start() -> None:
    """Count from now on, and print the report at exit."""
    if _tally.current is not None:
        return
    folder = Path(tempfile.mkdtemp(prefix="shardwood-report-"))
    _tally.start(folder, is_worker=False)
    _watch_boosters()
    pass_on(_FOLDER_VARIABLE, str(folder))
    atexit.register(_finish, folder, os.getpid())


def join_parent() -> None:
    """Count for the process that has started this one, if that makes a report."""
    if folder := os.environ.get(_FOLDER_VARIABLE):
        _tally.start(Path(folder), is_worker=True)
        _watch_boosters()
