"""Runs the folds of `xgb.cv` at the same time, and on different GPUs where several are allowed.

That begins once a round has shown each fold to lie on one GPU. A custom objective or metric is
still called from the user's thread, one fold after the other.
"""

import functools
import json
from collections.abc import Callable
from concurrent import futures
from typing import Any

import xgboost

from .. import _choice, _compat
from .._introspection import placement, visible_gpus

_THREADS = "_shardwood_threads"  # An attribute of the folds: their thread pool, or None.
_MOST_THREADS = 8


def _lies_on_one_gpu(booster: xgboost.Booster) -> bool:
    shards = placement(booster)
    devices = {shard["device"] for shard in shards}
    return len(devices) == 1 and devices != {"cpu"} and not any("streamed" in s for s in shards)


def _may_take_any_gpu(booster: xgboost.Booster) -> bool:
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    config = config.get("gbtree", config)
    own = config.get("shard_param") or config.get("accel_param") or {}
    has_ordinal = ":" in own.get("device", "")
    return own.get("n_gpus", "-1") == "-1" and not own.get("gpu_ids") and not has_ordinal


def _start_threads(boosters: list[xgboost.Booster]) -> futures.Executor | None:
    if not (_choice.accelerator_applies() and all(map(_lies_on_one_gpu, boosters))):
        return None
    if (n_gpus := visible_gpus()) > 1 and all(map(_may_take_any_gpu, boosters)):
        for number, booster in enumerate(boosters):
            booster.set_param("gpu_ids", str(number % n_gpus))
    # XGBoost keeps its global configuration for each thread.
    configure = functools.partial(xgboost.set_config, **xgboost.get_config())
    return futures.ThreadPoolExecutor(min(len(boosters), _MOST_THREADS), initializer=configure)


def _for_each_fold(folds: Any, work: Callable[[Any], Any]) -> list[Any]:
    """No fold is still at work when this returns, or raises the first one's error."""
    started = [getattr(folds, _THREADS).submit(work, fold) for fold in folds.cvfolds]
    futures.wait(started)
    return [each.result() for each in started]


def _update(folds: Any, iteration: int, obj: Any) -> None:
    if obj is None and getattr(folds, _THREADS, None) is not None:
        _for_each_fold(folds, lambda fold: fold.update(iteration, None))
        return
    _compat.stock_update_folds(folds, iteration, obj)
    if _choice.accelerator_is_on and not hasattr(folds, _THREADS):
        setattr(folds, _THREADS, _start_threads([fold.bst for fold in folds.cvfolds]))


def _evaluate(folds: Any, iteration: int, feval: Any, output_margin: bool) -> list[str]:
    if feval is None and getattr(folds, _THREADS, None) is not None:
        return _for_each_fold(folds, lambda fold: fold.eval(iteration, None, output_margin))
    return _compat.stock_evaluate_folds(folds, iteration, feval, output_margin)


def take_over() -> None:
    _compat.Folds.update = _update
    _compat.Folds.eval = _evaluate
