"""Seeded data as pandas and Spark frames, and what one process makes of it."""

import numpy as np
import pandas as pd
import xgboost as xgb
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions

FEATURES = ["a", "b", "c", "d"]
ROUNDS = 6
# These tasks would all share one GPU. With sampling, the model depends on the order of the rows.
PARAMS = {"n_gpus": 0, "max_depth": 4, "subsample": 0.7, "colsample_bynode": 0.8}


def make_table(n_rows=3_001):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((n_rows, 4), dtype=np.float32), columns=FEATURES)
    target = (table.a * table.b + table.c + rng.normal(0, 0.5, n_rows)).astype(np.float32)
    return table.assign(
        id=np.arange(n_rows),
        label=target,
        two=(target > 0).astype(int),
        three=np.digitize(target, [-0.5, 0.5]),
        w=rng.uniform(0.1, 3, n_rows),
        margin=rng.normal(0, 0.3, n_rows),
        held_out=rng.random(n_rows) < 0.25,
    )


def to_spark(spark, table):
    """Return the rows in the same order, with `FEATURES` also as the vector "features"."""
    return spark.createDataFrame(table).withColumn(
        "features", array_to_vector(functions.array(*FEATURES))
    )


def matrix_of(table, label="label", **fields):
    return xgb.DMatrix(table[FEATURES].to_numpy(), table[label], **fields)


def one_process(matrix, rounds=ROUNDS, params=None, **arguments):
    params = PARAMS | {"tree_method": "shard_hist"} | (params or {})
    return xgb.train(params, matrix, rounds, verbose_eval=False, **arguments)


def estimator(kind, **params):
    return kind(**PARAMS | {"n_estimators": ROUNDS, "num_workers": 2, "verbose": False} | params)


def bytes_of(model):
    return model.get_booster().save_raw()


def column(frame, name):
    """Return a column of numbers, arrays or vectors as an array, in the order of "id"."""
    rows = sorted(frame.select("id", name).collect())
    return np.array([v.toArray() if hasattr(v, "toArray") else v for _, v in rows])
