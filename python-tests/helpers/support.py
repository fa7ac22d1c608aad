"""What the tests share."""

import contextlib
import gc
import hashlib
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

import shardwood
from shardwood._library import set_test_switch as set_switch

# The installed XGBoost's major and minor version, such as (3, 5).
XGBOOST_RELEASE = tuple(int(part) for part in xgb.__version__.split(".")[:2])
LOGICAL_GPUS = 4
ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
REAL_DATA = Path(os.environ.get("SHARDWOOD_DATA", SHARED / "data"))
# One shard on one CPU thread: what every other placement must equal.
REFERENCE = {"tree_method": "shard_hist", "n_gpus": 0, "n_shards": 1, "nthread": 1}
STOCK = {"tree_method": "hist", "nthread": 1}


@contextlib.contextmanager
def switches(**values):
    old = {name: set_switch(name, value) for name, value in values.items()}
    try:
        yield
    finally:
        for name, value in old.items():
            set_switch(name, value)


def pretend_several_devices():
    """For a child process, which does not run conftest.py. This does not start CUDA."""
    set_switch("cpu_devices", 3)
    set_switch("logical_gpus", LOGICAL_GPUS)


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


def make_frame(n_rows=1500, seed=0):
    """Numbers and categories, each with and without missing values, and a label that needs all."""
    rng = np.random.default_rng(seed)
    X, y = make_regression(n_rows, 3, missing=0.1, seed=seed + 1)
    steps, few, many = (rng.integers(0, n, n_rows) for n in (5, 3, 20))
    y = y + 0.3 * steps + (few == 1) + np.sin(2.0 * many)
    many[rng.random(n_rows) < 0.1] = -1
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        steps=steps.astype(np.float32),
        few=pd.Categorical.from_codes(few, ["p", "q", "r"]),
        many=pd.Categorical.from_codes(many, [f"level{i:02}" for i in range(20)]),
    )
    return frame, y.astype(np.float32)


def make_sparse(n_rows, n_columns, per_row, seed=0):
    """A CSR matrix with `per_row` values in each row, and a label from its first column."""
    rng = np.random.default_rng(seed)
    stride = n_columns // per_row
    columns = np.arange(per_row) * stride + rng.integers(0, stride, (n_rows, per_row))
    columns[:, 0] = 0
    values = rng.standard_normal((n_rows, per_row), dtype=np.float32)
    starts = np.arange(n_rows + 1) * per_row
    X = sparse.csr_matrix((values.ravel(), columns.ravel(), starts), shape=(n_rows, n_columns))
    return X, np.sin(2 * values[:, 0]) + 0.3 * values[:, 1]


def rmse(predictions, labels):
    return float(np.sqrt(np.mean(np.square(predictions.astype(np.float64) - labels))))


def digest(data):
    """Stands for bytes or an array in a comparison: pytest takes minutes to diff two models."""
    return hashlib.sha256(data).hexdigest()


def model_of(booster):
    return digest(booster.save_raw())


def bytes_held():
    """What the plugin holds for the objects that are still reachable."""
    gc.collect()
    return shardwood.stats()["bytes_held"]


def shard_param(booster):
    """The plugin's part of a booster's configuration, or None."""
    return json.loads(booster.save_config())["learner"]["gradient_booster"].get("shard_param")


def child_command(function, *args):
    """A command that calls `function` in a new interpreter, and prints its result as JSON."""
    folders = [str(Path(file).parent) for file in (__file__, inspect.getfile(function))]
    return [
        sys.executable,
        "-c",
        f"import json, sys; sys.path += {folders!r};"
        f"from {function.__module__} import {function.__name__} as function;"
        f"print(json.dumps(function(*{args!r})))",
    ]


def in_child(function, *args, **environment):
    """Return what `function` returns in a new process, which must exit cleanly."""
    child = subprocess.run(
        child_command(function, *args),
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert child.returncode == 0, child.stderr
    return json.loads(child.stdout.splitlines()[-1])


def real_data(name):
    path = REAL_DATA / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(f"{path} is not there")
    return pd.read_csv(path)
