"""``python -m shardwood --scaling`` times 1, 2, ... GPUs, and checks that they give one model."""

import hashlib
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from ._introspection import placement, visible_gpus
from ._library import message_of
from ._sharded_dmatrix import ShardedDMatrix

type Where = dict[str, Any]

_PARAMS = {"tree_method": "shard_hist", "objective": "binary:logistic", "max_depth": 8, "eta": 0.1}
_ROUNDS = 30
_COLUMNS = 28
_GPU_ROWS = 11_000_000
_CPU_ROWS = 200_000


@dataclass
class _Training:
    booster: xgboost.Booster
    round_ms: float
    first_round_ms: float


def _timed[T](work: Callable[..., T], *arguments: Any) -> tuple[float, T]:
    start = time.perf_counter()
    result = work(*arguments)
    return 1000 * (time.perf_counter() - start), result


def _train(matrix: xgboost.DMatrix, before: Where, where: Where) -> _Training:
    """Grow one round with the shards as they were `before`, and the rest on `where`."""
    booster = xgboost.Booster(_PARAMS | before, [matrix])
    booster.update(matrix, 0)
    booster.set_param(where)
    times = [_timed(booster.update, matrix, iteration)[0] for iteration in range(1, _ROUNDS)]
    return _Training(booster, statistics.median(times[1:]), times[0])


def _print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def time_placements(n_rows: int, placements: dict[str, Where]) -> list[str]:
    """Print a row for each placement, the k-th of which has k devices. Return what went wrong."""
    X = np.random.default_rng(0).standard_normal((n_rows, _COLUMNS), dtype=np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2:10].sum(axis=1) / 3 > 0
    before = next(iter(placements.values()))
    matrix = ShardedDMatrix(X, y, **before)
    print(f"\n{n_rows:,} rows of {_COLUMNS} columns, depth {_PARAMS['max_depth']}, times in ms\n")
    columns = ("Round", "Efficiency", "Re-shard", "Predict", "Round with k x rows", "Efficiency")
    _print_row("k", *columns, "Model")
    _print_row(*["---"] * (len(columns) + 2))

    faults = []
    first: tuple[float, str] | None = None
    for k, (name, where) in enumerate(placements.items(), start=1):
        try:
            run = _train(matrix, before, where)
            run.booster.inplace_predict(X)  # The first call also sets up the model and the buffers.
            predict_ms, predictions = _timed(run.booster.inplace_predict, X)
            larger = _train(ShardedDMatrix([X] * k, [y] * k, **where), where, where)
        except xgboost.core.XGBoostError as error:
            faults.append(f"{name}: {message_of(error)}")
            continue
        model = hashlib.sha256(run.booster.save_raw() + predictions.tobytes()).hexdigest()[:16]
        one_ms, expected = first = first or (k * run.round_ms, model)
        _print_row(
            name,
            f"{run.round_ms:.2f}",
            f"{one_ms / (k * run.round_ms):.0%}",
            f"{run.first_round_ms - run.round_ms:.1f}" if where != before else "",
            f"{predict_ms:.0f}",
            f"{larger.round_ms:.2f}",
            f"{one_ms / larger.round_ms:.0%}",
            model,
        )
        if model != expected:
            faults.append(f"{name}: the model or its predictions differ from the first.")
        before = where

    print("", *faults or ["All models and predictions are the same, byte for byte."], sep="\n")
    if visible_gpus() > 0:
        xgboost.train(_PARAMS, matrix, 1)
        n_picked = len({shard["device"] for shard in placement(matrix)})
        print(f"For these rows, the default n_gpus=-1 picks {n_picked} GPU(s).")
    else:
        print("Shardwood sees no GPU, so the default n_gpus=-1 picks the CPU.")
    return faults


def main(n_rows: int | None) -> int:
    counts = range(1, visible_gpus() + 1)
    placements = {str(k): {"n_gpus": k} for k in counts} or {"CPU": {"n_gpus": 0}}
    return int(bool(time_placements(n_rows or (_GPU_ROWS if counts else _CPU_ROWS), placements)))
