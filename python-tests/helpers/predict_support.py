"""What the prediction tests share. Their models are trained by stock `hist`."""

import functools

import numpy as np
import pandas as pd
import xgboost as xgb

from support import counting, make_regression, on

ROWS = 2500  # Enough for the padded format.
KINDS = {
    "regression": {},
    "binary": {"objective": "binary:logistic"},
    "softprob": {"objective": "multi:softprob", "num_class": 3},
    "softmax": {"objective": "multi:softmax", "num_class": 3},
    "vector": {"multi_strategy": "multi_output_tree"},
    "dropout": {"rate_drop": 0.3},
    "forest": {"num_parallel_tree": 3, "subsample": 0.7},
    "deep": {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40},
    "categories": {"max_cat_to_onehot": 4},
}


@functools.cache
def case(kind):
    """Return a stock booster of 34 rounds, and the rows that it was trained on."""
    X, y = make_regression(ROWS, 5, missing=0.1)
    if kind == "binary":
        y = y > 0
    elif kind.startswith("soft"):
        y = np.digitize(y, [-0.5, 0.5])
    elif kind == "vector":
        y = np.c_[y, y**2]
    elif kind == "categories":
        rng = np.random.default_rng(0)
        X = pd.DataFrame(X, columns=list("abcde"))
        X["few"] = pd.Categorical(rng.choice(["x", "y", "z", None], ROWS))
        X["many"] = pd.Categorical(rng.integers(70, size=ROWS) * 2)
        y = y + X["few"].cat.codes + X["many"].cat.codes % 3
    params = {"max_depth": 4, "nthread": 1, **KINDS[kind]}
    return xgb.train(params, xgb.DMatrix(X, y), 34), X


def sharded(stock, backend="cpu", n_shards=1):
    booster = stock.copy()
    booster.set_param({**on(backend, n_shards), "nthread": 2})
    return booster


def by_plugin(predict, *arguments, backend=None, **options):
    """Call `predict`, with proof that the plugin, on `backend` if given, did each row."""
    with counting() as rise:
        result = predict(*arguments, **options)
    assert rise["rows_predicted"] == len(result)
    if backend is not None:
        assert rise["gpu_rows_predicted"] == (len(result) if backend == "gpu" else 0)
    return result


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
