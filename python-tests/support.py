"""What the tests share."""

import contextlib
import ctypes
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import shardwood
from shardwood._library import LIBRARY, check_call

LOGICAL_GPUS = 4
REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
# One shard on one CPU thread: what every other placement must equal.
REFERENCE = {"tree_method": "shard_hist", "n_gpus": 0, "n_shards": 1, "nthread": 1}


def set_switch(name, value):
    """Set a test switch and return its old value."""
    old = ctypes.c_int64()
    check_call(
        LIBRARY.ShardwoodSetTestSwitch(name.encode(), ctypes.c_int64(value), ctypes.byref(old))
    )
    return old.value


@contextlib.contextmanager
def switches(**values):
    old = {name: set_switch(name, value) for name, value in values.items()}
    try:
        yield
    finally:
        for name, value in old.items():
            set_switch(name, value)


def on(backend, n_shards=1):
    """Parameters for `n_shards` shards on up to three devices of a back end."""
    n_gpus = min(n_shards, 3) if backend == "gpu" else 0
    return {"tree_method": "shard_hist", "n_gpus": n_gpus, "n_shards": n_shards}


@contextlib.contextmanager
def counting():
    """Yield a dict that, after the block, holds how much each counter of stats() has risen."""
    before = shardwood.stats()
    rise = {}
    yield rise
    rise.update({name: value - before[name] for name, value in shardwood.stats().items()})


def train(params, dtrain, rounds=5, **kwargs):
    """xgb.train, with proof that the plugin grew the trees."""
    with counting() as rise:
        booster = xgb.train(params, dtrain, rounds, verbose_eval=False, **kwargs)
    assert rise["trees_grown"] > 0
    return booster


def make_regression(n_rows=2000, n_columns=4, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    y = X[:, 0] + np.sin(3 * X[:, min(1, n_columns - 1)])
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def real_data(name):
    path = REAL_DATA / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(f"{path} is not there")
    return pd.read_csv(path)
