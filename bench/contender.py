"""Times one contender on some workloads, and prints a line of JSON for each. run.py starts it."""

import argparse
import importlib
import json
import statistics
import time
from typing import Any

import xgboost as xgb

from workloads import make

SHORT, LONG = 10, 100


def timed_train(params: dict[str, Any], dtrain: xgb.DMatrix, rounds: int) -> tuple[float, Any]:
    start = time.perf_counter()
    booster = xgb.train(params, dtrain, rounds)
    return time.perf_counter() - start, booster


def time_rounds(params: dict[str, Any], dtrain: xgb.DMatrix, repeats: int) -> dict[str, Any]:
    """Milliseconds a round, as the slope between a short and a long training."""
    first_call, _ = timed_train(params, dtrain, 1)
    slopes = []
    for _ in range(repeats):
        short, _ = timed_train(params, dtrain, SHORT)
        long, booster = timed_train(params, dtrain, LONG)
        slopes.append(1000 * (long - short) / (LONG - SHORT))
    return {
        "round_ms": statistics.median(slopes),
        "slopes_ms": slopes,
        "first_call_s": first_call,
        "booster": booster,
    }


def time_resharding(params: dict[str, Any], dtrain: xgb.DMatrix, repeats: int) -> dict[str, Any]:
    """The cost of 4 shards on one GPU, and of moving from 1 shard to 4 logical GPUs."""
    from shardwood._library import set_test_switch

    def extra_ms(change: dict[str, int]) -> float:
        booster = xgb.Booster(params, [dtrain])
        for iteration in range(3):
            booster.update(dtrain, iteration)
        booster.set_param(change)
        times = []
        for iteration in range(3, 6):
            start = time.perf_counter()
            booster.update(dtrain, iteration)
            times.append(1000 * (time.perf_counter() - start))
        return times[0] - times[-1]

    four_shards = time_rounds(params | {"n_shards": 4}, dtrain, repeats)["round_ms"]
    set_test_switch("logical_gpus", 4)
    moves = {
        name: statistics.median(extra_ms(change) for _ in range(3))
        for name, change in {"shards": {"n_shards": 4}, "gpus": {"n_gpus": 4}}.items()
    }
    set_test_switch("logical_gpus", 0)
    return {"four_shards_round_ms": four_shards, "reshard_ms": moves}


def measure(name: str, args: argparse.Namespace) -> dict[str, Any]:
    on_gpu = args.device == "cuda"
    X, y, params = make(name, importlib.import_module("cupy" if on_gpu else "numpy"), args.scale)
    if args.contender == "stock":
        # Its quickest way in. The time of a round does not depend on the kind of matrix.
        dtrain: xgb.DMatrix = xgb.QuantileDMatrix(X, y, max_bin=params["max_bin"])
        params |= {"tree_method": "hist", "device": args.device}
    else:
        importlib.import_module("shardwood")
        dtrain = xgb.DMatrix(*((X.get(), y.get()) if on_gpu else (X, y)))
        params |= {"tree_method": "shard_hist", "n_gpus": int(on_gpu)}
    del X, y
    result = time_rounds(params, dtrain, args.repeats)
    result["loss"] = float(result.pop("booster").eval(dtrain).rpartition(":")[2])
    if name == "higgs" and args.contender == "shardwood" and on_gpu:
        result |= time_resharding(params, dtrain, args.repeats)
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
