"""A message names what the user can change, and never advises what they have done already."""

import json
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb

import shardwood
from shardwood._library import message_of
from support import REFERENCE, make_regression, train

X, Y = make_regression(50, 2)


def refusal(function, *arguments, **options):
    with pytest.raises(ValueError) as caught:
        function(*arguments, **options)
    return message_of(caught.value)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("kind", [shardwood.XGBRegressor, xgb.XGBRegressor])
def test_a_column_of_text_is_named_without_advice_to_enable_categories(convert, kind):
    model = kind(**REFERENCE, enable_categorical=True, n_estimators=1)
    model.fit(convert({"size": X[:, 0], "town": X[:, 1]}), Y)
    frame = convert({"size": X[:, 0], "town": ["Oslo"] * len(Y)})
    ours = [refusal(shardwood.ShardedDMatrix, frame, n_gpus=0), refusal(model.predict, frame)]
    assert all("Column 'town' has the type" in message for message in ours)
    assert "enable_categorical" not in "".join(ours)
    in_fit = refusal(model.fit, frame, Y)
    assert "town" in in_fit and "enable_categorical" not in in_fit


@pytest.mark.parametrize("name", ["shardhist", "gpu_hist", "Hist"])
def test_a_mistyped_tree_method_lists_shard_hist(name):
    choices = "{'approx', 'auto', 'exact', 'hist', 'shard_hist'}"
    for message in (
        refusal(xgb.train, {"tree_method": name}, xgb.DMatrix(X, Y)),
        refusal(shardwood.XGBRegressor(tree_method=name).fit, X, Y),
    ):
        assert f"'{name}', valid values are: {choices}" in message


@pytest.mark.parametrize(
    ("of_booster", "of_matrix", "advice"),
    [
        ({"max_bin": 16}, {}, "Give the ShardedDMatrix max_bin=16"),
        ({}, {"max_bin": 16}, "Give the booster max_bin=16"),
    ],
)
def test_max_bin_is_advised_for_the_side_that_lacks_it(of_booster, of_matrix, advice):
    matrix = shardwood.ShardedDMatrix(X, Y, n_gpus=0, **of_matrix)
    assert advice in refusal(xgb.train, REFERENCE | of_booster, matrix)


def test_a_booster_with_shard_hist_is_not_told_to_set_it():
    matrix = shardwood.ShardedDMatrix(X, Y, n_gpus=0)
    message = refusal(xgb.train, REFERENCE | {"updater": "grow_colmaker"}, matrix)
    assert "its own updaters" in message and "Set tree_method" not in message


def test_a_matrix_with_a_ref_is_told_to_keep_its_values():
    booster = train(REFERENCE, xgb.DMatrix(X, Y))
    matrix = shardwood.ShardedDMatrix(X, ref=xgb.DMatrix(X + 0.1), n_gpus=0)
    assert "Give it keep_values=True" in refusal(booster.predict, matrix)


def test_the_advice_for_continuing_on_fewer_categories_works():
    frame = pd.DataFrame({"town": pd.Categorical(["Bern", "Oslo", "Rome"])})
    booster = train(REFERENCE, xgb.DMatrix(frame, [0, 1, 2]), 1)
    fewer = pd.DataFrame({"town": pd.Categorical(["Rome"])})
    message = refusal(xgb.train, REFERENCE, xgb.DMatrix(fewer, [3]), xgb_model=booster)
    assert "feature_types=booster.get_categories()" in message
    matrix = xgb.DMatrix(fewer, [3], feature_types=booster.get_categories())
    assert train(REFERENCE, matrix, 1, xgb_model=booster).num_boosted_rounds() == 2


def test_a_stored_booster_is_described_by_the_parameters_that_it_had():
    booster = train(REFERENCE, xgb.DMatrix(X, Y), 1)
    config = json.loads(booster.save_config())
    config["learner"]["gradient_booster"]["shard_param"]["n_gpus"] = "99"
    with pytest.warns(UserWarning, match="stored with n_gpus=99, but") as caught:
        booster.load_config(json.dumps(config))
        booster.set_param("eta", 0.1)
        booster.num_boosted_rounds()
    assert not any("gpu_ids" in str(each.message) for each in caught)


@pytest.mark.gpu
def test_a_missing_gpu_may_have_been_named_by_device():
    message = refusal(shardwood.ShardedDMatrix, X, Y, device="cuda:99")
    assert "GPU 99" in message and "ordinal in device" in message


# To tqdm, a notebook is a process whose IPython has a kernel. This one lacks ipywidgets.
IN_A_NOTEBOOK = """
import io, sys, types
shell = types.SimpleNamespace(config={"IPKernelApp": {}})
sys.modules.update(IPython=types.SimpleNamespace(get_ipython=lambda: shell), ipywidgets=None)

import shardwood, xgboost

bar = shardwood.ProgressBar(2, file=(shown := io.StringIO()))
xgboost.train({}, xgboost.DMatrix([[0.0], [1.0]], [0, 1]), 2, callbacks=[bar])
assert "2/2" in shown.getvalue()
"""


def test_neither_the_import_nor_a_progress_bar_warns_in_a_notebook():
    child = subprocess.run([sys.executable, "-c", IN_A_NOTEBOOK], capture_output=True, text=True)
    assert (child.returncode, child.stdout, child.stderr) == (0, "", "")
