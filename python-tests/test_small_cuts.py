"""Where XGBoost's sketch does not depend on the order of the rows, the plugin has its cuts."""

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from support import on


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
    where = {name: on(backend, 3)[name] for name in ("n_gpus", "n_shards")}

    ours = shardwood.ShardedDMatrix(X, **fields, **where).get_quantile_cut()
    stock = xgb.QuantileDMatrix(X, **fields, nthread=1).get_quantile_cut()
    np.testing.assert_array_equal(ours[0], stock[0])
    np.testing.assert_array_equal(ours[1], stock[1])
