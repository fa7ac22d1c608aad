"""Speeds up a model that Shardwood did not train, and plots its SHAP values."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer

import shardwood


def timed(booster: xgb.Booster, rows: pd.DataFrame, **options: Any) -> tuple[np.ndarray, float]:
    booster.predict(xgb.DMatrix(rows), **options)  # The first call lays the trees out.
    matrix = xgb.DMatrix(rows)  # A new one, since XGBoost remembers a matrix's predictions.
    start = time.perf_counter()
    return booster.predict(matrix, **options), 1e3 * (time.perf_counter() - start)


def plot(contributions: np.ndarray, rows: pd.DataFrame, path: Path) -> None:
    """Draw a dot for each row and each of the ten features that matter most."""
    strongest = np.argsort(np.abs(contributions).mean(axis=0))[-10:]
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
    for line, column in enumerate(strongest):
        percentile = 100 * rows.iloc[:, column].rank(pct=True)
        dots = axes.scatter(
            contributions[:, column],
            line + jitter,
            6,
            percentile,
            cmap="coolwarm",
            vmin=0,
            vmax=100,
        )
    axes.axvline(0, color="grey", linewidth=0.5)
    axes.set_yticks(range(len(strongest)), rows.columns[strongest])
    axes.set_xlabel("SHAP value: the feature's share of the margin")
    figure.colorbar(dots, label="Percentile of the feature's value")
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="an XGBoost model file, to use with --data")
    parser.add_argument("--data", type=Path, help="a CSV file with the model's numeric columns")
    parser.add_argument("--plot", type=Path, default=Path("shap.png"))
    args = parser.parse_args()
    if bool(args.model) != bool(args.data):
        parser.error("--model and --data go together")
    if args.model:
        stock, rows = xgb.Booster(model_file=args.model), pd.read_csv(args.data)
        rows = rows.filter(stock.feature_names or rows.columns)
    else:
        print("Training a forest with stock XGBoost on scikit-learn's breast cancer data.")
        rows, labels = load_breast_cancer(return_X_y=True, as_frame=True)
        params = {"objective": "binary:logistic", "num_parallel_tree": 30, "subsample": 0.7}
        stock = xgb.train({**params, "colsample_bynode": 0.3}, xgb.DMatrix(rows, labels), 15)

    ours = stock.copy()
    ours.set_param({"tree_method": "shard_hist"})  # This is all that it takes.

    for name, n_rows, options in (
        ("Predictions", 200_000, {}),
        ("SHAP values", 2000, {"pred_contribs": True, "strict_shape": True}),
    ):
        sample = rows.sample(n_rows, replace=True, random_state=0)
        expected, stock_ms = timed(stock, sample, **options)
        before = shardwood.stats()["gpu_rows_predicted"]
        actual, our_ms = timed(ours, sample, **options)
        where = "GPU" if shardwood.stats()["gpu_rows_predicted"] > before else "CPU"
        print(
            f"{name} for {n_rows:,} rows: stock {stock_ms:.0f} ms on the CPU, Shardwood "
            f"{our_ms:.0f} ms on the {where} ({stock_ms / our_ms:.1f}x). "
            f"Largest difference: {np.abs(actual - expected).max():.0e}."
        )
    plot(actual[:, 0, :-1], sample, args.plot)
    print(f"Plotted the first output's SHAP values in {args.plot}.")


if __name__ == "__main__":
    main()
