"""Times one contender on some workloads, and prints a line of JSON for each. run.py starts it."""

import argparse
import importlib
import json
import statistics
import time
from dataclasses import dataclass, replace
from typing import Any

import xgboost as xgb

from workloads import WORKLOADS, make, matrix_arguments


@dataclass
class Job:
    params: dict[str, Any]
    dtrain: xgb.DMatrix
    evals: list[tuple[xgb.DMatrix, str]]
    rounds: int

    def train(self, rounds: int) -> tuple[float, xgb.Booster]:
        start = time.perf_counter()
        booster = xgb.train(self.params, self.dtrain, rounds, evals=self.evals, verbose_eval=False)
        return time.perf_counter() - start, booster


def time_rounds(job: Job, repeats: int) -> dict[str, Any]:
    """Milliseconds a round, as the slope between a training and one a tenth as long."""
    first_call, _ = job.train(1)
    slopes = []
    for _ in range(repeats):
        short, _ = job.train(job.rounds // 10)
        long, booster = job.train(job.rounds)
        slopes.append(1000 * (long - short) / (job.rounds - job.rounds // 10))
    metric, _, score = booster.eval(job.dtrain).partition("eval-")[2].rpartition(":")
    return {
        "round_ms": statistics.median(slopes),
        "slopes_ms": slopes,
        "first_call_s": first_call,
        "metric": metric,
        "score": float(score),
    }


def time_resharding(job: Job, repeats: int) -> dict[str, Any]:
    """The cost of 4 shards on one GPU, and of moving from 1 shard to 4."""
    from shardwood._library import set_test_switch

    def extra_ms(change: dict[str, int]) -> float:
        booster = xgb.Booster(job.params, [job.dtrain])
        times = []
        for iteration in range(6):
            if iteration == 3:
                booster.set_param(change)
            start = time.perf_counter()
            booster.update(job.dtrain, iteration)
            times.append(1000 * (time.perf_counter() - start))
        return times[3] - times[-1]

    four_shards = time_rounds(replace(job, params=job.params | {"n_shards": 4}), repeats)
    set_test_switch("logical_gpus", 4)
    moves = {
        name: statistics.median(extra_ms(change) for _ in range(3))
        for name, change in {"shards": {"n_shards": 4}, "gpus": {"n_gpus": 4}}.items()
    }
    set_test_switch("logical_gpus", 0)
    return {"four_shards_round_ms": four_shards["round_ms"], "reshard_ms": moves}


def prepare(name: str, args: argparse.Namespace) -> Job:
    on_gpu = args.device == "cuda"
    X, y, params = make(name, importlib.import_module("cupy" if on_gpu else "numpy"), args.scale)
    rows = len(y) - int(WORKLOADS[name].eval_rows * args.scale)
    extra = matrix_arguments(name, rows)
    if args.contender == "stock":
        params |= {"tree_method": "hist", "device": args.device}
    else:
        importlib.import_module("shardwood")
        params |= {"tree_method": "shard_hist", "n_gpus": int(on_gpu)}
        X, y = (part.get() if hasattr(part, "get") else part for part in (X, y))
    # A QuantileDMatrix is stock's quickest way in, and makes no difference to its rounds.
    matrix = xgb.QuantileDMatrix if args.contender == "stock" else xgb.DMatrix
    dtrain = matrix(X[:rows], y[:rows], **extra)
    evals = [(xgb.DMatrix(X[rows:], y[rows:]), "test")] if rows < len(y) else []
    return Job(params, dtrain, evals, WORKLOADS[name].rounds)


def measure(name: str, args: argparse.Namespace) -> dict[str, Any]:
    job = prepare(name, args)
    result = time_rounds(job, args.repeats)
    if name == "higgs" and args.contender == "shardwood" and args.device == "cuda":
        result |= time_resharding(job, args.repeats)
    return {"workload": name} | result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contender", choices=["shardwood", "stock"])
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--device", required=True)
    parser.add_argument("--scale", type=float, required=True)
    parser.add_argument("--repeats", type=int, required=True)
    args = parser.parse_args()
    for name in args.workloads:
        print(json.dumps(measure(name, args)), flush=True)


if __name__ == "__main__":
    main()
