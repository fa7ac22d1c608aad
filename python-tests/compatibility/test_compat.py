"""XGBoost's private Python names are checked at import, and ordinary boosters stay as they are."""

import ast
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from predict_support import by_plugin, case, sharded
from stock_predictions import predict_with_stock
from support import counting, in_child


def last_error(script):
    command = [sys.executable, "-c", script]
    child = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert child.returncode == 1, child.stderr
    return child.stdout, child.stderr.rpartition("\nImportError: ")[2]


@pytest.mark.parametrize(
    "name", ["xgboost.data._proxy_transform", "xgboost.sklearn.XGBModel._create_dmatrix"]
)
def test_a_missing_private_name_is_an_import_error_with_the_remedy(name):
    _, error = last_error(f"import xgboost.data, xgboost.sklearn; del {name}; import shardwood")
    assert error.startswith(f"Shardwood needs {name},")
    assert "pip install" in error


WITHOUT_A_NAME_OF_DASKS = """
import sys, shardwood
print(sorted({"dask", "distributed", "xgboost.dask"} & set(sys.modules)))
import xgboost.dask
del xgboost.dask._get_model_future
import shardwood.dask
"""


def test_dasks_names_are_checked_only_by_its_own_import():
    pytest.importorskip("distributed")
    imported, error = last_error(WITHOUT_A_NAME_OF_DASKS)
    assert imported == "[]\n"
    assert error.startswith("Shardwood needs xgboost.dask._get_model_future,")


def test_no_other_module_imports_a_private_name():
    found = set()
    for path in Path(shardwood.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{each.name}" for each in node.names]
                if any(name.lstrip(".").startswith("xgboost.") and "._" in name for name in names):
                    found.add(path.name)
    # The loader runs first, so that an unknown release is refused as such.
    assert found <= {"_library.py"}


def test_stock_explains_its_boosters_with_the_same_bytes_beside_the_plugin():
    stock, X = case("regression")
    by_plugin(sharded(stock).predict, xgb.DMatrix(X[:9]), pred_contribs=True)
    with counting() as rise:
        with_plugin, results = predict_with_stock("cpu")
    assert with_plugin
    assert (rise["trees_grown"], rise["rows_predicted"]) == (0, 0)
    with_plugin, alone = in_child(predict_with_stock, "cpu")
    assert not with_plugin
    for actual, expected in zip(results, alone, strict=True):
        assert np.float32(actual).tobytes() == np.float32(expected).tobytes()
