"""Times the fixed costs of a round, mostly on so few rows that nothing else is left.

The scaling models of docs/performance.md are built from these.
"""

import argparse
import multiprocessing
import statistics
import time
from typing import Any

import numpy as np
import xgboost as xgb
from xgboost.tracker import RabitTracker

import shardwood
from shardwood._library import set_test_switch
from timing import timed
from workloads import make

COLUMNS = 28
PARAMS = {"tree_method": "shard_hist", "objective": "binary:logistic"}


def time_a_round(n_rows: int, params: dict[str, Any], n_rounds: int = 100) -> float:
    """Return the median, in milliseconds."""
    X = np.random.default_rng(0).normal(size=(n_rows, COLUMNS)).astype(np.float32)
    dtrain = xgb.DMatrix(X, X[:, 0] * X[:, 1] + X[:, 2] > 0)
    booster = xgb.Booster(PARAMS | params, [dtrain])
    times = []
    for round_ in range(n_rounds):
        start = time.perf_counter()
        booster.update(dtrain, round_)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def time_a_stump_on_the_cpu() -> float:
    return time_a_round(100, {"n_gpus": 0, "nthread": 1, "max_depth": 1, "max_bin": 4}, 1000)


def time_as_a_worker(tracker_arguments: dict[str, Any]) -> float:
    with xgb.collective.CommunicatorContext(**tracker_arguments):
        return time_a_stump_on_the_cpu()


def report_on_gpus() -> None:
    set_test_switch("logical_gpus", 8)
    for n_gpus in (1, 2, 4, 8):
        where = {"n_gpus": n_gpus, "exchange": "copy"}
        stump, tree = (time_a_round(20_000, where | {"max_depth": depth}) for depth in (1, 8))
        print(f"{n_gpus} logical GPU(s): {stump:.3f} ms at depth 1, {tree:.3f} ms at depth 8")


def report_head_start() -> None:
    """One GPU has no exchange to hide, so this shows only what a head start costs."""
    import cupy

    X, y, params = make("higgs", cupy)
    dtrain = shardwood.ShardedDMatrix(X, y, n_gpus=1)

    def time_rounds(n_values: int) -> float:
        set_test_switch("head_start_values", n_values)
        booster = xgb.Booster(params | PARAMS | {"n_gpus": 1}, [dtrain])
        booster.update(dtrain, 0)
        return statistics.mean(timed(booster.update, dtrain, i)[0] for i in range(1, 100))

    # Two boosters that live side by side differ by more than is to be measured here.
    extra = [1e6 * (time_rounds(2**29) - time_rounds(0)) for _ in range(9)]
    low, median, high = statistics.quantiles(extra)
    print(f"A head start costs higgs {median:.0f} µs a round (quartiles {low:.0f} and {high:.0f})")


def time_on_workers(n_workers: int) -> float:
    tracker = RabitTracker(n_workers, "127.0.0.1")
    tracker.start()
    with multiprocessing.get_context("spawn").Pool(n_workers) as pool:
        return max(pool.map(time_as_a_worker, [tracker.worker_args()] * n_workers, chunksize=1))


def report_on_workers() -> None:
    """A lone worker does all that any worker does, except for the three exchanges."""
    print(f"Depth 1 on the CPU: {time_a_stump_on_the_cpu():.3f} ms outside a job", flush=True)
    for n_workers in (1, 2):
        print(f"Depth 1 on the CPU: {time_on_workers(n_workers):.3f} ms on {n_workers} worker(s)")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    if shardwood.visible_gpus() > 0:
        report_on_gpus()
        report_head_start()
    report_on_workers()
