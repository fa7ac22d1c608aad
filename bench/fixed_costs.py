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


def time_a_switch(n_gpus: int, switch: str, on: int, off: int) -> float:
    """Return the milliseconds that a switch adds to a round of higgs, for each logical GPU."""
    import cupy

    X, y, params = make("higgs", cupy, scale=n_gpus)
    where = {"n_gpus": n_gpus, "exchange": "copy"}
    dtrain = shardwood.ShardedDMatrix(X, y, n_gpus=n_gpus)
    # The two grow the same trees, and take turns.
    boosters = {value: xgb.Booster(params | PARAMS | where, [dtrain]) for value in (on, off)}
    extra = []
    for round_ in range(100):
        times = []
        for value, booster in boosters.items():
            old = set_test_switch(switch, value)
            cupy.cuda.Device().synchronize()
            times.append(timed(booster.update, dtrain, round_)[0])
            set_test_switch(switch, old)
        extra.append(times[0] - times[1])
    # A median would hide the rounds in which a head start is dropped.
    return statistics.mean(sorted(extra)[5:-5]) * 1e3 / n_gpus


def report_overlaps() -> None:
    """One GPU hides no exchange behind its work, so this shows only what the overlaps cost."""
    halves = time_a_switch(2, "overlap_bytes", 2**21, 2**40)
    print(f"Halving higgs's last two levels costs a GPU {halves:.3f} ms")
    print(f"A head start costs it {time_a_switch(1, 'head_start_values', 2**27, 0):.3f} ms")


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
        report_overlaps()
    report_on_workers()
