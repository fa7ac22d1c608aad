"""Times one contender on some workloads, and prints a line of JSON for each. run.py starts it."""

import argparse
import importlib
import json
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import xgboost as xgb

import rivals
from timing import stock_parameters, timed, watch_gpu_memory
from workloads import WORKLOADS, make, matrix_arguments


@dataclass
class Job:
    params: dict[str, Any]
    dtrain: xgb.DMatrix
    evals: list[tuple[xgb.DMatrix, str]]
    rounds: int

    def train(self, rounds: int) -> xgb.Booster:
        return xgb.train(self.params, self.dtrain, rounds, evals=self.evals, verbose_eval=False)


def time_training(
    train: Callable[[int], Any], rounds: int, repeats: int
) -> tuple[dict[str, Any], Any]:
    """Milliseconds a round, as the slope from a training a tenth as long. And the model."""
    first_call, _ = timed(train, 1)
    slopes = []
    for _ in range(repeats):
        short, _ = timed(train, rounds // 10)
        long, model = timed(train, rounds)
        slopes.append(1000 * (long - short) / (rounds - rounds // 10))
    times = {"round_ms": statistics.median(slopes), "slopes_ms": slopes, "first_call_s": first_call}
    return times, model


def time_rounds(job: Job, repeats: int) -> dict[str, Any]:
    times, booster = time_training(job.train, job.rounds, repeats)
    metric, _, score = booster.eval(job.dtrain).partition("eval-")[2].rpartition(":")
    return times | {"metric": metric, "score": float(score)}


def time_rival(name: str, args: argparse.Namespace) -> dict[str, Any]:
    X, y, params = generate(name, args)
    X, y = on_host(X), on_host(y)
    shape = WORKLOADS[name]
    trainer = rivals.RIVALS[args.contender](shape, X, y, params, args.device == "cuda")
    times, model = time_training(trainer.train, min(shape.rounds, args.rounds), args.repeats)
    score = rivals.loss(shape, y, trainer.predict(model))
    return {"workload": name, "score": score, "depth": trainer.depth(model)} | times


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


def time_threads(job: Job, repeats: int) -> float:
    """The rounds a second of eight threads on one matrix, over those of one thread."""

    def train_eight(n_threads: int) -> None:
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(job.train, [job.rounds] * 8))

    train_eight(8)
    return statistics.median(
        timed(train_eight, 1)[0] / timed(train_eight, 8)[0] for _ in range(repeats)
    )


def generate(name: str, args: argparse.Namespace) -> tuple[Any, Any, dict[str, Any]]:
    arrays = importlib.import_module("cupy" if args.device == "cuda" else "numpy")
    return make(name, arrays, args.scale)


def on_host(array: Any) -> Any:
    return array.get() if hasattr(array, "get") else array


def prepare(name: str, args: argparse.Namespace) -> tuple[Job, dict[str, float]]:
    """Also returns the GPU's peak while the matrices are built and two rounds are trained."""
    on_gpu = args.device == "cuda"
    X, y, params = generate(name, args)
    rows = len(y) - int(WORKLOADS[name].eval_rows * args.scale)
    extra = matrix_arguments(name, rows)
    # Each side's matrix that holds only bins. Neither makes a difference to the rounds.
    if args.contender == "stock":
        params |= stock_parameters(args.device)
        matrix = xgb.QuantileDMatrix
    else:
        where = {"n_gpus": int(on_gpu)}
        params |= {"tree_method": "shard_hist"} | where
        matrix, extra = importlib.import_module("shardwood").ShardedDMatrix, extra | where

    def make_job() -> Job:
        dtrain = matrix(X[:rows], y[:rows], **extra)
        evals = [(xgb.DMatrix(X[rows:], y[rows:]), "test")] if rows < len(y) else []
        return Job(params, dtrain, evals, min(WORKLOADS[name].rounds, args.rounds))

    if not on_gpu:
        return make_job(), {}
    with watch_gpu_memory() as taken:
        job = make_job()
        job.train(2)
    return job, {"gpu_mb": float(taken.peak) / 1e6}


def measure(name: str, args: argparse.Namespace) -> dict[str, Any]:
    if args.contender in rivals.RIVALS:
        return time_rival(name, args)
    job, memory = prepare(name, args)
    result = time_rounds(job, args.repeats) | memory
    if name == "medium" and args.contender == "shardwood" and args.device == "cuda":
        result["thread_gain"] = time_threads(job, args.repeats)
    if name == "higgs" and args.contender == "shardwood" and args.device == "cuda":
        result |= time_resharding(job, args.repeats)
    return {"workload": name, "xgboost": xgb.__version__} | result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contender", choices=["shardwood", "stock", *rivals.RIVALS])
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--device", required=True)
    parser.add_argument("--scale", type=float, required=True)
    parser.add_argument("--rounds", type=int, required=True)
    parser.add_argument("--repeats", type=int, required=True)
    args = parser.parse_args()
    for name in args.workloads:
        print(json.dumps(measure(name, args)), flush=True)


if __name__ == "__main__":
    main()
