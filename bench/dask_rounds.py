"""Times a round on a local Dask cluster against xgboost.dask, and counts what a tree exchanges."""

import argparse
import json
import statistics
import sys
import time
from typing import Any

import dask.array as da
import xgboost as xgb
import xgboost.dask
from distributed import Client

import shardwood
import shardwood.dask
import workloads
from dask_cluster import local_cluster

LIMIT = 1.25
COUNTERS = ("exchanges", "bytes_exchanged", "world_calls", "world_transfers")


class Meter(xgb.callback.TrainingCallback):
    """Leaves the mean cost of the rounds after the first in the model's attributes."""

    def __init__(self) -> None:
        super().__init__()
        self.readings: list[dict[str, float]] = []

    def after_iteration(self, model: xgb.Booster, epoch: int, evals_log: Any) -> bool:
        stats = shardwood.stats()
        clocks = {"ms": time.perf_counter() * 1e3, "cpu_ms": time.process_time() * 1e3}
        self.readings.append(clocks | {name: stats[name] for name in COUNTERS})
        return False

    def after_training(self, model: xgb.Booster) -> xgb.Booster:
        first, *others = self.readings
        cost = {name: (others[-1][name] - first[name]) / len(others) for name in first}
        model.set_attr(cost=json.dumps(cost))
        return model


def measure(client: Client, options: argparse.Namespace) -> dict[str, dict[str, float]]:
    X, y, params = workloads.make(options.workload, scale=options.scale)
    print(f"{options.workload}: {X.shape[0]} x {X.shape[1]} on {options.workers} workers")
    size = -(-len(y) // options.workers)
    pieces = [(X[i : i + size], y[i : i + size]) for i in range(0, len(y), size)]
    arrays: list[list[da.Array]] = [[], []]
    for worker, piece in zip(client.nthreads(), pieces, strict=True):
        for blocks, block in zip(arrays, piece, strict=True):
            future = client.scatter(block, workers=[worker])
            blocks.append(da.from_delayed(future, block.shape, block.dtype))
    dX, dy = map(da.concatenate, arrays)
    contenders: dict[str, tuple[Any, Any, dict[str, Any]]] = {
        "hist": (xgboost.dask, xgboost.dask.DaskQuantileDMatrix(client, dX, dy), {}),
        "shard_hist": (shardwood.dask, shardwood.dask.DaskDMatrix(client, dX, dy), {"n_gpus": 0}),
    }
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
    for _ in range(options.repeats):
        for name, (module, matrix, own) in contenders.items():
            if len(matrix.worker_map) != options.workers:
                sys.exit(f"Dask has moved the partitions of {name} onto fewer workers.")
            own = params | own | {"tree_method": name}
            result = module.train(client, own, matrix, options.rounds, callbacks=[Meter()])
            runs[name].append(json.loads(result["booster"].attr("cost")))
    return {
        name: {key: statistics.median(run[key] for run in each) for key in each[0]}
        for name, each in runs.items()
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", default="higgs", choices=workloads.WORKLOADS)
    parser.add_argument("--scale", type=float, default=0.05, help="share of the workload's rows")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2, since the first is not timed")
    with local_cluster(options.workers) as client:
        costs = measure(client, options)
    for name, cost in costs.items():
        print(f"{name:<11}{cost['ms']:9.1f} ms a round, {cost['cpu_ms']:9.1f} ms of a worker's CPU")
    print(", ".join(f"{costs['shard_hist'][name]:.0f} {name}" for name in COUNTERS), "a round")
    ratio = costs["shard_hist"]["ms"] / costs["hist"]["ms"]
    print(f"shard_hist takes {ratio:.2f} times as long. The limit is {LIMIT}.")
    return int(ratio > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
