"""Draws the speed-ups in the JSON file of run.py."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure


def draw(results: dict[str, Any], path: Path) -> None:
    pairs = list(zip(results["shardwood"], results["stock"], strict=True))
    ratios = [stock["round_ms"] / ours["round_ms"] for ours, stock in pairs]
    lows = [min(stock["slopes_ms"]) / max(ours["slopes_ms"]) for ours, stock in pairs]
    highs = [max(stock["slopes_ms"]) / min(ours["slopes_ms"]) for ours, stock in pairs]
    figure = Figure(figsize=(7, 1.1 + 0.25 * len(pairs)), layout="constrained")
    axes = figure.subplots()
    axes.barh([ours["workload"] for ours, _ in pairs], ratios, color="#2f7d5b")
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
    draw(json.loads(args.json.read_text()), args.picture)
