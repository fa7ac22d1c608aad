"""A message names what the user can change, and never advises what they have done already."""

import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb

import shardwood
from shardwood._library import message_of
from support import REFERENCE, make_regression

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
