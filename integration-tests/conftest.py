"""Models from Shardwood, in the real packages that people ship them with."""

import os

# The packages read these when they are imported.
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MPLBACKEND": "agg"}

import numpy as np
import onnxruntime
import pytest
import xgboost as xgb

import shardwood

onnxruntime.disable_telemetry_events()


@pytest.fixture(scope="session")
def data():
    X = np.random.default_rng(0).standard_normal((800, 5), dtype=np.float32)
    return X, (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int)


@pytest.fixture(params=["accelerator", "XGBoost's class", "Shardwood's class"])
def classifier(request):
    """An unfitted classifier for each way to use Shardwood, which must grow the test's trees."""
    trees = shardwood.stats()["trees_grown"]
    shardwood.accel._switch(request.param == "accelerator")
    settings = {"n_estimators": 8, "max_depth": 3, "device": "cpu"}
    if request.param == "XGBoost's class":
        settings["tree_method"] = "shard_hist"
    yield (shardwood if request.param == "Shardwood's class" else xgb).XGBClassifier(**settings)
    shardwood.accel._switch(False)
    assert shardwood.stats()["trees_grown"] > trees
