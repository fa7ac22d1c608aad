"""Trains on 1, 2 and 3 workers of a local Spark, and gets one process's model each time."""

import hashlib
import os
import sys
from typing import Any

import pandas as pd
import xgboost as xgb
from pyspark.sql import SparkSession
from sklearn.datasets import make_friedman1

from shardwood.spark import SparkXGBRegressor

# On the CPU, because these tasks would all share one GPU.
PARAMS: dict[str, Any] = {
    "tree_method": "shard_hist",
    "n_gpus": 0,
    "max_depth": 5,
    "subsample": 0.8,
}
ROUNDS = 20
SETTINGS: dict[str, Any] = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
}


def main() -> int:
    X, y = make_friedman1(20_000, noise=1.0, random_state=0)
    features = pd.DataFrame(X).add_prefix("x")
    boosters = {"no Spark": xgb.train(PARAMS, xgb.DMatrix(features, y), ROUNDS)}

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with SparkSession.builder.master("local[3]").config(map=SETTINGS).getOrCreate() as spark:
        rows = spark.createDataFrame(features.assign(label=y))
        for n_workers in (1, 2, 3):
            estimator = SparkXGBRegressor(
                features_col=list(features),
                num_workers=n_workers,
                n_estimators=ROUNDS,
                verbose=False,
                **PARAMS,
            )
            model = estimator.fit(rows)
            boosters[f"{n_workers} worker(s)"] = model.get_booster()
        model.transform(rows).select("label", "prediction").show(3)

    digests = {name: hashlib.sha256(b.save_raw()).hexdigest() for name, b in boosters.items()}
    for name, digest in digests.items():
        print(f"{name:<12} model {digest[:16]}")
    is_same = len(set(digests.values())) == 1
    print("The models are the same, byte for byte." if is_same else "The models differ.")
    return int(not is_same)


if __name__ == "__main__":
    sys.exit(main())
