"""Where XGBoost's sketch does not depend on the order of the rows, the plugin has its cuts."""

import numpy as np
import pytest
import xgboost as xgb

from sharded_support import assert_same_cuts, sharded


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n_rows", "max_bin"), [(257, 256), (600, 256), (1500, 256), (2048, 256), (128, 16), (16, 2)]
)
def test_small_features_have_stocks_cuts(backend, n_rows, max_bin, weighted):
    rng = np.random.default_rng(n_rows)
    X = rng.standard_normal((n_rows, 4), dtype=np.float32)
    X[:, 1] = np.round(X[:, 1] * max_bin)
    X[:, 2] = np.maximum(X[:, 2], -0.5)
    X[rng.random(n_rows) < 0.3, 3] = np.nan
    fields = {"max_bin": max_bin, "weight": rng.integers(1, 5, n_rows) if weighted else None}
    stock = xgb.QuantileDMatrix(X, **fields, nthread=1)
    assert_same_cuts(sharded(backend, X, **fields), stock)
