"""`help` shows the real parameters, and the declarations for type checkers agree with them."""

import ast
import inspect
import pydoc
import re
from pathlib import Path

import pytest
import xgboost.dask
from sklearn.base import clone

import shardwood.dask
from shardwood import _signatures
from shardwood._portable import OWN_PARAMETERS

ESTIMATORS = [
    getattr(module, name)
    for module in (shardwood, shardwood.dask)
    for name in module.__all__
    if "XGB" in name
]
every_estimator = pytest.mark.parametrize("kind", ESTIMATORS, ids=lambda kind: kind.__name__)
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


def names_in(function):
    return set(inspect.signature(function).parameters) - {"self", "kwargs"}


def refused_by(kind):
    return {"callbacks", "early_stopping_rounds"} if "RF" in kind.__name__ else set()


def declared(name):
    """The parameters that `_signatures` shows to type checkers for a function."""
    nodes = ast.walk(ast.parse(inspect.getsource(_signatures)))
    *_, node = (each for each in nodes if isinstance(each, ast.FunctionDef) and each.name == name)
    return {each.arg for each in node.args.args + node.args.kwonlyargs} - {"self"}


@every_estimator
def test_a_class_shows_each_parameter_with_its_default(kind):
    shown = inspect.signature(kind).parameters
    actual = {name: v for name, v in kind().get_params().items() if name not in refused_by(kind)}
    assert names_in(kind) == {*actual, *OWN_PARAMETERS}
    assert {name: shown[name].default for name in actual} == pytest.approx(actual, nan_ok=True)
    assert "max_depth" in pydoc.render_doc(kind).partition("Takes every parameter")[0]


@every_estimator
def test_type_checkers_see_the_parameters_that_the_methods_have(kind):
    assert names_in(kind.fit) == declared("fit_ranker" if "Ranker" in kind.__name__ else "fit")
    assert names_in(kind.predict) == declared("predict")
    assert names_in(kind) - declared("__init__") <= {"coll_cfg", "allow_group_split"}
    assert declared("__init__") - names_in(kind) == refused_by(kind)


def test_type_checkers_see_the_options_of_a_dask_matrix():
    options = set(shardwood.dask._matrix._MatrixOptions.__annotations__)
    assert options == names_in(xgboost.dask.DaskDMatrix) - {"client", "data", "label"}


def test_a_users_subclass_keeps_its_own_signature():
    class Shallow(shardwood.XGBRegressor):
        def __init__(self, *, stump=True, **kwargs):
            super().__init__(**kwargs)
            self.stump = stump

    assert names_in(Shallow) == {"stump"}
    assert clone(Shallow(stump=False)).stump is False


def test_no_docstring_points_to_a_file_that_is_not_installed():
    kinds = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    found = [
        f"{path.name}: {name}"
        for path in Path(shardwood.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, kinds)
        for name in re.findall(r"[\w/.-]+\.(?:md|h|cc|cu)\b", ast.get_docstring(node) or "")
    ]
    assert not found
