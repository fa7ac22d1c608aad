"""Every applicable helper of `xgboost.testing`, with `hist` replaced as the pytest plugin does."""

import contextlib
import importlib
import inspect
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.datasets import load_breast_cancer, load_digits, load_linnerud

from shardwood.testing import replace_hist
from support import XGBOOST_RELEASE, counting, on

MODULES = [
    *("basic_models", "callbacks", "continuation", "data_iter", "interaction_constraints"),
    *("intercept", "metrics", "monotone_constraints", "multi_target", "ordinal", "parse_tree"),
    *("predict", "quantile_dmatrix", "ranking", "updater", "with_skl"),
]
NOT_APPLICABLE = {
    # Parts of check_get_quantile_cut.
    *("check_cut", "check_get_quantile_cut_device"),
    # These test only XGBoost's matrices.
    *("check_categorical_strings", "check_ref_quantile_cut", "check_uneven_sizes"),
    *("run_cat_container_iter", "run_mixed_sparsity", "run_recode_dmatrix"),
}
ONLY_ERRORS = {"check_invalid_cat_batches", "run_invalid_category"}
STRATEGIES = ["one_output_per_tree", "multi_output_tree"]

# The values of each argument, by its name. A helper runs on every combination.
ARGUMENTS = {
    "device": ["cpu"],  # XGBoost's device. The plugin's follows n_gpus.
    "tdevice": ["cpu"],
    "tree_method": ["hist"],
    "weighted": [False, True],
    "grow_policy": ["depthwise", "lossguide"],
    "multi_strategy": STRATEGIES,
    "multi_target": [False, True],
    "sampling_method": ["uniform", "gradient_based"],
    "learning_rate": [None, 1.0],
    "use_dart": [False, True],
    "extmem": [False, True],
    "is_cat": [False, True],
    "on_host": [False],
    "DMatrixT": [xgb.DMatrix, xgb.QuantileDMatrix],
    "n_samples": [1000],
    "n_samples_per_batch": [64],
    "n_features": [4],
    "n_batches": [3],
    "n_bins": [16],
    "n_targets": [1, 3],
    "rows": [300],
    "cols": [4],
    "cats": [5],
    "rounds": [2],
    "impl": [pd],
    "as_frame": [None],
    "estimator": [xgb.XGBClassifier],
    "categorical": [False, True],
    "ratio": [0.5],
}
OWN_ARGUMENTS = {
    "check_categorical_bitfield_boundaries": {"cats": [32, 64]},
    # check_scalar_base_weights runs it on scalar leaves.
    "check_base_weights": {"params": [{"multi_strategy": "multi_output_tree"}]},
    "check_tree_method": {
        "params": [{"multi_strategy": each} for each in STRATEGIES],
        "num_rounds": [4],
    },
    "run_deterministic": {"model_format": ["raw"]},
    "run_multi_projection_ratio_leaves": {"custom": [False, True]},
    "run_ranking_qid_df": {"early_stopping_rounds": [None, 1], "custom_metric": [False, True]},
    "run_eta_decay_leaf_output": {"objective": ["binary:logistic", "reg:absoluteerror"]},
    "run_predict_leaf": {"DMatrixT": [*ARGUMENTS["DMatrixT"], xgb.ExtMemQuantileDMatrix]},
    "run_score_normalization": {"objective": ["rank:pairwise", "rank:ndcg", "rank:map"]},
    "run_training_continuation_determinism": {
        "subsample": [0.5],
        "rate_drop": [0.0, 0.5],
        "colsample_bylevel": [0.5],
        "num_class": [1],
        "seed_per_iteration": [False],
        "learning_to_rank": [False, True],
    },
}


def data_arguments(name, wanted):
    if "dtrain" in wanted:
        X, y = load_breast_cancer(return_X_y=True)
        return {"dtrain": xgb.DMatrix(X[::2], y[::2]), "dtest": xgb.DMatrix(X[1::2], y[1::2])}
    if "X" in wanted:
        X, y = (load_breast_cancer if "binary" in name else load_digits)(return_X_y=True)
        return {"X": X, "y": y}
    X, y = load_linnerud(return_X_y=True)  # It has three targets.
    if name == "check_base_weights":
        return {"data": xgb.DMatrix(X, y - y.mean(axis=0))}
    if name == "check_tree_method":
        testing = importlib.import_module("xgboost.testing")
        return {"dataset": testing.TestDataset(name, lambda: (X, y), "reg:squarederror", "rmse")}
    return {}


def helper_module(name):
    # The first import makes ./cachedir.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return importlib.import_module(f"xgboost.testing.{name}")


if XGBOOST_RELEASE >= (3, 5):
    # Asked for a GPU's cases, it leaves out the linear model.
    OWN_ARGUMENTS["run_predict_shape"] = {
        "case": helper_module("predict").predict_shape_cases("cuda")
    }


def label_of(value):
    return value["multi_strategy"] if isinstance(value, dict) else getattr(value, "__name__", value)


def helper_calls():
    for module in map(helper_module, MODULES):
        for name, helper in inspect.getmembers(module, inspect.isfunction):
            if not name.startswith(("run_", "check_")) or name in NOT_APPLICABLE:
                continue
            if helper.__module__ != module.__name__:
                continue
            known = ARGUMENTS | OWN_ARGUMENTS.get(name, {})
            choices = {p: known[p] for p in inspect.signature(helper).parameters if p in known}
            for values in itertools.product(*choices.values()):
                arguments = dict(zip(choices, values, strict=True))
                varied = [label_of(v) for p, v in arguments.items() if choices[p][1:]]
                label = "-".join(map(str, [name, *varied]))
                yield pytest.param(helper, arguments, id=label)


def assert_equal_to_22_bits(predictions, labels):
    """One helper wants leaves to give back each label's 24 bits. Our gradients keep 22."""
    np.testing.assert_allclose(predictions, labels, rtol=0, atol=2**-22 * np.abs(labels).max())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("helper", "arguments"), list(helper_calls()))
def test_helper(backend, helper, arguments, tmp_path, monkeypatch):
    name = helper.__name__
    monkeypatch.chdir(tmp_path)
    if XGBOOST_RELEASE < (3, 5):  # Its 4,096 pandas columns would take most of this file's time.
        ordinal = helper_module("ordinal")
        narrow = partial(ordinal.make_recoded.func, n_features=256)
        monkeypatch.setattr(ordinal, "make_recoded", narrow)
    if name == "check_split_gain_extremes":
        monkeypatch.setattr(np.testing, "assert_array_equal", assert_equal_to_22_bits)
    np.random.seed(0)
    with replace_hist(n_gpus=on(backend, 2)["n_gpus"], n_shards=2), counting() as rise:
        helper(**arguments, **data_arguments(name, inspect.signature(helper).parameters))
    assert (rise["trees_grown"] == 0) == (name in ONLY_ERRORS)


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_the_plotting_helper(backend):
    pytest.importorskip("graphviz")
    with replace_hist(n_gpus=on(backend)["n_gpus"]), counting() as rise:
        helper_module("plotting").run_categorical("hist", "cpu")
    assert rise["trees_grown"] > 0


SUITE = """
import numpy as np, pytest, shardwood, xgboost as xgb

X = np.arange(40.0).reshape(20, 2)

@pytest.mark.parametrize("params", [{}, {"tree_method": "hist"}, [("tree_method", "auto")]])
def test_replaced(params):
    dtrain = xgb.DMatrix(X, X[:, 0])
    assert '"shard_timeout":"77"' in xgb.train(params, dtrain, 1).save_config()
    assert len(shardwood.placement(dtrain)) == 3

@pytest.mark.filterwarnings("ignore:.*gblinear. is deprecated")
@pytest.mark.parametrize("params", [{"tree_method": "approx"}, {"booster": "gblinear"}])
def test_left_alone(params):
    dtrain = xgb.DMatrix(X, X[:, 0])
    booster = xgb.train(params, dtrain, 1)
    xgb.train({}, dtrain, 1, xgb_model=booster)
    xgb.train(params, dtrain, 1, xgb_model=booster.save_raw())
    assert shardwood.placement(dtrain) == []

def test_estimator_that_fails():
    xgb.XGBRegressor(n_estimators=1).fit(X, X[:, 0])
    assert False

def test_loaded_model(tmp_path):
    xgb.train({"tree_method": "exact"}, xgb.DMatrix(X, X[:, 0]), 1).save_model(tmp_path / "m.json")
    before = shardwood.stats()["rows_predicted"]
    xgb.Booster(model_file=tmp_path / "m.json").inplace_predict(X)
    assert shardwood.stats()["rows_predicted"] == before + len(X)
"""


def test_the_pytest_plugin_replaces_hist_and_counts_the_tests(tmp_path):
    (tmp_path / "test_suite.py").write_text(SUITE)
    options = [
        "-p",
        "shardwood.testing",
        "--n-gpus=0",
        "--n-shards=3",
        "--shard-param=shard_timeout=77",
        "-W",
        "error",
    ]
    command = [sys.executable, "-m", "pytest", *options, tmp_path / "test_suite.py"]
    # Whatever other plugins are installed must not add warnings of their own.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=240
    ).stdout
    assert "1 failed, 6 passed" in output
    assert "6 of 7 tests made a shard_hist booster, and 5 of those passed" in output
    assert "4 of 7 tests grew trees with shard_hist, and 3 of those passed" in output
