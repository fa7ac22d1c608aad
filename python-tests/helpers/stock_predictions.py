"""Every kind of prediction of ordinary boosters. Nothing here imports the plugin."""

import sys

import numpy as np
import pandas as pd
import xgboost as xgb

MODES = [
    {},
    {"pred_leaf": True},
    {"pred_contribs": True},
    {"pred_interactions": True},
    {"pred_contribs": True, "approx_contribs": True},
]
# In a thread block that is not full, XGBoost's CUDA kernel for pred_leaf clears only part of its
# shared memory, so a missing value reads what an earlier kernel left. This many rows fill blocks.
WHOLE_BLOCKS = 256


def predict_with_stock(device):
    """Return whether the plugin is loaded, and the predictions as lists."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((300, 3)), columns=["a", "b", "c"])
    y = np.digitize(X["a"] + np.sin(3 * X["b"]), [-0.5, 0.5])
    X = X.mask(rng.random(X.shape) < 0.1).assign(k=pd.Categorical(rng.integers(6, size=300)))
    classes = {"objective": "multi:softprob", "num_class": 3}
    vector = classes | {"multi_strategy": "multi_output_tree"}
    results = []
    for params in [{}, classes, vector, {"rate_drop": 0.3}]:
        where = {"tree_method": "hist", "device": device, "nthread": 1, "max_depth": 4}
        booster = xgb.train(params | where, xgb.DMatrix(X, y), 3)
        # XGBoost approximates contributions only for scalar leaves, and on the CPU.
        for options in MODES if params is not vector and device == "cpu" else MODES[:-1]:
            result = booster.predict(xgb.DMatrix(X[:WHOLE_BLOCKS]), **options)
            assert result.any()
            results.append(result.tolist())
    return ["shardwood" in sys.modules, results]
