"""The measurements of ingest.py, each of which prints lines of JSON."""

import importlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import xgboost as xgb

from timing import Watch, stock_parameters, timed
from workloads import make

ROUNDS = 100
MB = 1e6
Row = dict[str, Any]
PART, SCALE, WORKLOADS = sys.argv[1], float(sys.argv[2]), sys.argv[3:]
shardwood: Any = None if PART.startswith("stock") else importlib.import_module("shardwood")
METHOD: Row = {"tree_method": "shard_hist", "n_gpus": 1} if shardwood else stock_parameters("cuda")


def on_host(name: str, scale: float = 1.0) -> tuple[Any, Any, Row]:
    X, y, params = make(name, cupy, SCALE * scale)
    X, y = X.get(), y.get()
    cupy.get_default_memory_pool().free_all_blocks()
    return X, y, params | METHOD


class Peaks(Watch):
    """The rise of the GPU's used memory and of this process's resident memory, by sampling."""

    def __init__(self) -> None:
        super().__init__(self._used)
        if shardwood:
            shardwood._library.set_test_switch("reset_peaks", 1)

    def __exit__(self, *_: Any) -> None:
        super().__exit__()
        gpu, host = (self.peak - self.start) / MB
        self.row = {"gpu_mb": gpu, "host_mb": host}
        if shardwood:
            self.row["held_mb"] = shardwood.stats()["peak_gpu_bytes_held"] / MB

    @staticmethod
    def _used() -> Any:
        free, total = cupy.cuda.runtime.memGetInfo()
        return np.array([total - free, 4096 * int(Path("/proc/self/statm").read_text().split()[1])])


def fit(kind: Any, X: Any, y: Any, params: Row, rounds: int = ROUNDS) -> Row:
    matrix_s, matrix = timed(kind, X, y)
    train_s, _ = timed(xgb.train, params, matrix, rounds)
    return {"fit_s": matrix_s + train_s, "matrix_s": matrix_s}


def quickest(rows: Iterator[Row]) -> Row:
    return min(rows, key=lambda row: row["fit_s"])


def fits() -> Iterator[Row]:
    kinds = [shardwood.ShardedDMatrix] if shardwood else [xgb.DMatrix, xgb.QuantileDMatrix]
    for kind in kinds:
        fit(kind, *on_host("year", 0.2), rounds=2)  # Starts CUDA and loads the kernels.
    for name in WORKLOADS:
        X, y, params = on_host(name)
        tries = kinds * 2 if shardwood else kinds
        row = {"workload": name}
        row |= quickest(fit(kind, X, y, params) | {"matrix": kind.__name__} for kind in tries)
        with Peaks() as peaks:
            fit(getattr(shardwood or xgb, row["matrix"]), X, y, params, 3)
        row |= peaks.row
        yield row | {"input_mb": X.nbytes / MB} | extras(name, X, y, params, kinds[-1])


def extras(name: str, X: Any, y: Any, params: Row, kind: Any) -> Row:
    row = {}
    if shardwood:
        row["allowed_mb"] = (2 * X.size + 48 * len(X)) / MB
    if name == "higgs":
        there = cupy.asarray(X), cupy.asarray(y)
        row["from_cupy_s"] = min(timed(kind, *there)[0] for _ in range(3))
    if name == "higgs" and shardwood:
        classifier = shardwood.XGBClassifier(n_estimators=ROUNDS, **params)
        row["classifier_s"] = min(timed(classifier.fit, X, y)[0] for _ in range(2))
    return row


def pinned_bytes_per_second() -> float:
    size = 256 << 20
    source, target = cupy.cuda.alloc_pinned_memory(size), cupy.cuda.alloc(size)

    def copy() -> None:
        cupy.cuda.runtime.memcpy(target.ptr, source.ptr, size, cupy.cuda.runtime.memcpyHostToDevice)

    return size / min(timed(copy)[0] for _ in range(4))


def stream_rounds(make_matrix: Callable[[], Any], params: Row) -> tuple[Row, xgb.Booster]:
    """Times eight rounds, after two that fill the caches."""
    with Peaks() as peaks:
        matrix_s, matrix = timed(make_matrix)
        cupy.get_default_memory_pool().free_all_blocks()
        booster = xgb.Booster(params, [matrix])
        for iteration in range(2):
            booster.update(matrix, iteration)
    before = shardwood.stats()["bytes_streamed"] if shardwood else 0
    seconds = sum(timed(booster.update, matrix, iteration)[0] for iteration in range(2, 10))
    row = peaks.row | {"matrix_s": matrix_s, "round_ms": 1000 * seconds / 8}
    if shardwood:
        gigabytes = (shardwood.stats()["bytes_streamed"] - before) / 1e9
        row |= {"round_gb": gigabytes / 8, "streamed_gb_s": gigabytes / seconds}
    return row, booster


def stream_within(budget: int, X: Any, y: Any, params: Row) -> tuple[Row, xgb.Booster]:
    limit = {"max_gpu_memory": budget}
    row, booster = stream_rounds(lambda: shardwood.ShardedDMatrix(X, y, **limit), params | limit)
    return {"budget_mb": budget / MB} | row, booster


def streaming() -> Iterator[Row]:
    """higgs, with a budget of a quarter of what it holds without one."""
    X, y, params = on_host("higgs")
    with Peaks() as free:
        expected = xgb.train(params, shardwood.ShardedDMatrix(X, y), 10).save_raw()
    row, booster = stream_within(int(free.row["held_mb"] * MB / 4), X, y, params)
    pinned = pinned_bytes_per_second() / 1e9
    yield row | {
        "same_model": booster.save_raw() == expected,
        "pinned_gb_s": pinned,
        "share": row["streamed_gb_s"] / pinned,
    }


class Batches(xgb.DataIter):
    """Sends rows to the GPU in batches, each of which stock keeps as one page in host memory."""

    def __init__(self, X: Any, y: Any, n_batches: int) -> None:
        super().__init__(cache_prefix="cache", on_host=True, min_cache_page_bytes=0)
        self._batches = list(
            zip(np.array_split(X, n_batches), np.array_split(y, n_batches), strict=True)
        )
        self.reset()

    def reset(self) -> None:
        self._left = iter(self._batches)

    def next(self, input_data: Callable[..., None]) -> bool:
        batch = next(self._left, None)
        if batch is not None:
            input_data(data=cupy.asarray(batch[0]), label=cupy.asarray(batch[1]))
        return batch is not None


def external() -> Iterator[Row]:
    """Twice higgs from host memory: ours in two budgets, and stock's ExtMemQuantileDMatrix."""
    X, y, params = on_host("higgs", 2)
    if shardwood:
        for megabytes in (470, 1000):
            yield stream_within(int(megabytes * MB * SCALE), X, y, params)[0]
    else:
        row, _ = stream_rounds(
            # This ratio keeps no page on the GPU.
            lambda: xgb.ExtMemQuantileDMatrix(Batches(X, y, 22), cache_host_ratio=1.0),
            params,
        )
        yield row


def scaling() -> Iterator[Row]:
    """higgs, repeated or cut short."""
    X, y, params = on_host("higgs", 0.1)
    fit(shardwood.ShardedDMatrix, X, y, params, 2)
    for copies in (1, 10, 100):
        row = fit(shardwood.ShardedDMatrix, [X] * copies, [y] * copies, params)
        with Peaks() as peaks:
            fit(shardwood.ShardedDMatrix, [X] * copies, [y] * copies, params, 2)
        n_rows = len(X) * copies
        yield {"rows": n_rows} | row | peaks.row | {"ns_a_row": row["fit_s"] * 1e9 / n_rows}


def huge(n_rows: int, n_columns: int) -> Iterator[Row]:
    """Only the last rows are positive, so a count that wrapped around would miss them."""
    tail = 1 << 20
    part = cupy.random.default_rng(0).integers(0, 200, (n_rows // 64, n_columns), cupy.uint8)
    last = cupy.full((tail, n_columns), 255, cupy.uint8)
    y = np.zeros(n_rows + tail, np.float32)
    y[n_rows:] = 1
    matrix_s, matrix = timed(shardwood.ShardedDMatrix, [part] * 64 + [last], y)
    del y
    params = METHOD | {"max_depth": 2, "eta": 1, "lambda": 0, "base_score": 0}
    train_s, booster = timed(xgb.train, params, matrix, 1)
    cover = json.loads(booster.get_dump(with_stats=True, dump_format="json")[0])["cover"]
    predictions = booster.inplace_predict(cupy.concatenate([part[:1], last[:1]])).get()
    yield {
        "rows": matrix.num_row(),
        "cells": matrix.num_nonmissing(),
        "streamed": any("streamed" in shard for shard in shardwood.placement(matrix)),
        "matrix_s": matrix_s,
        "train_s": train_s,
        "correct": bool(np.allclose(predictions, [0, 1]) and np.isclose(cover, n_rows + tail)),
    }


if __name__ == "__main__":
    parts: dict[str, Callable[[], Iterator[Row]]] = {
        "fit": fits,
        "stock": fits,
        "streaming": streaming,
        "external": external,
        "stock_external": external,
        "scaling": scaling,
        "cells": lambda: huge(1 << 25, 128),
        "rows": lambda: huge(1 << 31, 1),
    }
    for result in parts[PART]():
        print(json.dumps(result), flush=True)
