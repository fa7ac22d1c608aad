"""Times a round of shard_hist beside stock `hist`, one after the other on the same device.

Each runs in its own process, and stock's does not import Shardwood.
"""

import argparse
import importlib.util
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from rivals import RIVALS, is_comparable
from workloads import REAL_DATA, WORKLOADS


def run_contender(
    contender: str, names: list[str], args: argparse.Namespace
) -> list[dict[str, Any]]:
    environment = dict(os.environ)
    if contender == "stock" and args.stock_pythonpath:
        environment["PYTHONPATH"] = args.stock_pythonpath
    command = [sys.executable, str(Path(__file__).with_name("contender.py")), contender]
    options = ("device", "scale", "rounds", "repeats")
    command += [f"--{name}={getattr(args, name)}" for name in options]
    output = subprocess.check_output(command + names, env=environment, text=True)
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def spread(result: dict[str, Any]) -> str:
    low, high = min(result["slopes_ms"]), max(result["slopes_ms"])
    return f"{result['round_ms']:.2f} ({low:.2f} to {high:.2f})"


def report(ours: list[dict[str, Any]], stock: list[dict[str, Any]]) -> None:
    print(f"Stock is XGBoost {stock[0]['xgboost']}.\n")
    titles = [
        "Stock, ms",
        "Shardwood, ms",
        "Speed-up",
        "Metric",
        "Stock's",
        "Ours",
        "GPU peaks, MB",
    ]
    print("|", " | ".join(["Workload", *titles]), "|")
    print("|---" * 8 + "|")
    for a, b in zip(ours, stock, strict=True):
        cells = [a["workload"], spread(b), spread(a), f"{b['round_ms'] / a['round_ms']:.1f}x"]
        cells += [a["metric"], f"{b['score']:.5g}", f"{a['score']:.5g}"]
        cells.append(f"{b['gpu_mb']:.0f}, {a['gpu_mb']:.0f}" if "gpu_mb" in a else "")
        print("|", " | ".join(cells), "|")
    speed_ups = [b["round_ms"] / a["round_ms"] for a, b in zip(ours, stock, strict=True)]
    if min(speed_ups) > 0:  # In a very short run, noise can make a slope negative.
        print(
            f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups):.2f}."
        )
    for a in (result for result in ours if "thread_gain" in result):
        print(
            f"\n{a['workload']}: 8 threads finish {a['thread_gain']:.1f} times the rounds of one."
        )
    for a in (result for result in ours if "reshard_ms" in result):
        moves = {name: ms / a["round_ms"] for name, ms in a["reshard_ms"].items()}
        print(
            f"\n{a['workload']}: 4 shards on one GPU take "
            f"{a['four_shards_round_ms'] / a['round_ms']:.2f} times as long as one. "
            f"Going from 1 shard to 4 costs {moves['shards']:.1f} rounds on one GPU, "
            f"and {moves['gpus']:.1f} onto 4 logical GPUs."
        )


def report_rival(rival: str, results: list[dict[str, Any]]) -> None:
    print(f"\n| Workload | {rival}, ms | Loss | Deepest tree |\n{'|---' * 4}|")
    for each in results:
        print(f"| {each['workload']} | {spread(each)} | {each['score']:.5g} | {each['depth']} |")


def main() -> None:
    at_hand = [name for name, w in WORKLOADS.items() if not w.real or (REAL_DATA / w.real).exists()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=at_hand, metavar="WORKLOAD")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--scale", type=float, default=1.0, help="a factor for the rows")
    parser.add_argument("--rounds", type=int, default=100, help="at most, in a training")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--stock-pythonpath", help="a folder with another XGBoost for the baseline")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads {sorted(unknown)}: choose from {list(WORKLOADS)}")
    results = {name: run_contender(name, args.workloads, args) for name in ("shardwood", "stock")}
    report(results["shardwood"], results["stock"])
    comparable = list(filter(is_comparable, args.workloads))
    for rival in RIVALS:
        if not comparable or importlib.util.find_spec(rival) is None:
            continue
        try:
            results[rival] = run_contender(rival, comparable, args)
            report_rival(rival, results[rival])
        except subprocess.CalledProcessError:  # LightGBM's wheel, for one, has no CUDA code.
            print(f"\n{rival} is installed, but failed with the error above.")
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
