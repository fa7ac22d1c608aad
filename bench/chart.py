"""Draws the speed-ups in the JSON file of run.py or of jobs.py."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

GREEN = "#2f7d5b"
WAYS = ("stock", "accelerator")


def draw_jobs(results: dict[str, Any], path: Path) -> None:
    jobs = results["jobs"]
    stock, ours = ([job[way]["seconds"] for job in jobs.values()] for way in WAYS)
    figure = Figure(figsize=(7, 1.1 + 0.36 * len(jobs)), layout="constrained")
    axes = figure.subplots()
    rows = np.arange(len(jobs))
    axes.barh(rows - 0.2, stock, 0.4, color="#b0b0b0", label=f"XGBoost {results['xgboost']}")
    bars = axes.barh(rows + 0.2, ours, 0.4, color=GREEN, label="The same script on Shardwood")
    axes.bar_label(bars, [f"{a / b:.1f}x" for a, b in zip(stock, ours, strict=True)], padding=4)
    axes.set_yticks(rows, list(jobs))
    axes.margins(y=0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Seconds for the whole job. Shorter is better.")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path)


def draw_rounds(results: dict[str, Any], path: Path) -> None:
    pairs = list(zip(results["shardwood"], results["stock"], strict=True))
    ratios = [stock["round_ms"] / ours["round_ms"] for ours, stock in pairs]
    lows = [min(stock["slopes_ms"]) / max(ours["slopes_ms"]) for ours, stock in pairs]
    highs = [max(stock["slopes_ms"]) / min(ours["slopes_ms"]) for ours, stock in pairs]
    figure = Figure(figsize=(7, 1.1 + 0.25 * len(pairs)), layout="constrained")
    axes = figure.subplots()
    axes.barh([ours["workload"] for ours, _ in pairs], ratios, color=GREEN)
    axes.hlines(range(len(pairs)), lows, highs, color="black")
    for row, (ratio, high) in enumerate(zip(ratios, highs, strict=True)):
        axes.annotate(f"{ratio:.1f}", (high, row), (4, -3), textcoords="offset points")
    axes.axvline(1, color="grey", linestyle=":")
    axes.margins(x=0.08, y=0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Times faster than XGBoost's hist, a round. Lines span the repeats.")
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("picture", type=Path)
    args = parser.parse_args()
    results = json.loads(args.json.read_text())
    (draw_jobs if "jobs" in results else draw_rounds)(results, args.picture)
