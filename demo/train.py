"""Train with shard_hist beside stock hist, then change the shard count and get the same model."""

import argparse
import hashlib
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.datasets import load_digits
from sklearn.metrics import accuracy_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

import shardwood
from reader import load
from reader_files import BadData

MOST_CLASSES = 100
# A label of whole numbers is a class if it has no more values than this.
MOST_NUMBERED_CLASSES = 20


def choose_task(labels: pd.Series) -> tuple[dict[str, Any], np.ndarray]:
    """Return the objective's parameters, and the labels as it wants them."""
    codes, classes = pd.factorize(labels, sort=True)
    if len(classes) < 2:
        raise BadData(f"The label '{labels.name}' is '{classes[0]}' in every row.")
    if pd.api.types.is_numeric_dtype(labels) and len(classes) > 2:
        if len(classes) > MOST_NUMBERED_CLASSES or (labels % 1 != 0).any():
            return {"objective": "reg:squarederror"}, labels.to_numpy(float)
    elif len(classes) > MOST_CLASSES:
        raise BadData(
            f"The label '{labels.name}' is text with {len(classes):,} different values, such as "
            f"'{classes[0]}'. The demo takes numbers, or up to {MOST_CLASSES} classes."
        )
    if len(classes) == 2:
        return {"objective": "binary:logistic"}, codes
    return {"objective": "multi:softmax", "num_class": len(classes)}, codes


def score(booster: xgb.Booster, dtest: xgb.DMatrix, objective: str) -> str:
    labels, predictions = dtest.get_label(), booster.predict(dtest)
    if objective.startswith("reg:"):
        return f"RMSE {root_mean_squared_error(labels, predictions):.5g}"
    return f"accuracy {accuracy_score(labels, predictions.round()):.4f}"


def describe(shards: list[shardwood.Shard]) -> str:
    devices = ", ".join(sorted({shard["device"] for shard in shards}))
    return f"{devices}, {len(shards)} shard{'s' if len(shards) > 1 else ''}"


def compare(task: dict[str, Any], dtrain: xgb.DMatrix, dtest: xgb.DMatrix, rounds: int) -> bool:
    """Print a line for each training, and return whether the two of shard_hist gave one model."""

    def run(params: dict[str, Any]) -> str:
        method = params["tree_method"]
        # Nothing is evaluated, and XGBoost 3.4 cannot make its default metric for several classes
        # on a machine whose GPUs are hidden.
        params = params | {"disable_default_eval_metric": True}
        # Starting CUDA and making the bins happen once for a matrix, and are not timed.
        xgb.train(task | params, dtrain, 1)
        bar = shardwood.ProgressBar(rounds, desc=method, leave=False, disable=None)
        start = time.perf_counter()
        booster = xgb.train(task | params, dtrain, rounds, callbacks=[bar])
        seconds = time.perf_counter() - start
        where = "cpu" if method == "hist" else describe(shardwood.placement(dtrain))
        result = score(booster, dtest, task["objective"])
        model = hashlib.sha256(booster.save_raw()).hexdigest()
        print(f"{method:<12}{where:<22}{seconds:>7.2f}  {result:<18}{model[:12]}")
        return model

    ours: dict[str, Any] = {"tree_method": "shard_hist"}
    if shardwood.visible_gpus() == 0:
        print("No GPU is visible, so Shardwood runs on the CPU. A GPU gives the same model.")
        ours["n_gpus"] = 0
    print(f"\n{'tree_method':<12}{'ran on':<22}{'seconds':>7}  {'test score':<18}model hash")
    run({"tree_method": "hist"})
    first = run(ours)
    return first == run(ours | {"n_shards": len(shardwood.placement(dtrain)) + 3})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="CSV or Parquet; default: scikit-learn's digits")
    parser.add_argument("--label", help="the name of the column to predict")
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument(
        "--text",
        action="append",
        default=[],
        metavar="COLUMN",
        help="read this column as categories, exactly as written; may be repeated",
    )
    parser.add_argument("--decimal", choices=[".", ","], help="for numbers such as 1,234")
    parser.add_argument("--dates", choices=["dmy", "mdy"], help="for dates such as 01/02/2024")
    args = parser.parse_args()
    for option in ("label", "text", "decimal", "dates"):
        if getattr(args, option) and not args.data:
            parser.error(f"--{option} needs --data")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")

    try:
        if args.data:
            features, labels = load(
                args.data, args.label, text=args.text, decimal=args.decimal, dates=args.dates
            )
            # XGBoost refuses some characters in column names, and the demo shows no names.
            features.columns = range(features.shape[1])
        else:
            features, labels = load_digits(return_X_y=True, as_frame=True)
        task, y = choose_task(labels)
    except BadData as error:
        sys.exit(f"Cannot train on {args.data}. {error}")

    n_text = len(features.select_dtypes("category").columns)
    print(
        f"{len(y):,} rows, {features.shape[1]:,} features ({n_text} categorical), "
        f"{task['objective']}, {args.rounds} rounds. A fifth of the rows is held out."
    )
    train_rows, test_rows = train_test_split(np.arange(len(y)), test_size=0.2, random_state=0)
    dtrain, dtest = (xgb.DMatrix(features.iloc[rows], y[rows]) for rows in (train_rows, test_rows))
    if not compare(task, dtrain, dtest, args.rounds):
        sys.exit("The two shard counts gave different models. This is a bug in Shardwood.")
    print("\nThe same DMatrix on another number of shards gave the same model, byte for byte.")


if __name__ == "__main__":
    main()
