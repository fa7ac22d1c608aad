"""The helpers of `xgboost.testing.dask`, on Shardwood."""

import contextlib
import types

import pytest

pytest.importorskip("distributed")

from clusters import cluster_of, total
from shardwood import dask as sdask
from support import XGBOOST_RELEASE


@pytest.fixture(scope="module")
def helpers(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("upstream")):  # The import makes a folder.
        from xgboost.testing import dask as helpers
    return helpers


@pytest.fixture(scope="module")
def shared_client():
    with cluster_of(2) as client:
        sdask.load_plugin(client)
        yield client


@pytest.fixture
def client(shared_client):
    before = total(shared_client, "trees_grown")
    yield shared_client
    assert total(shared_client, "trees_grown") > before


def with_our_method(function):
    def call(*args, **kwargs):
        args = [a | {"tree_method": "shard_hist"} if isinstance(a, dict) else a for a in args]
        return function(*args, **{k: v for k, v in kwargs.items() if k != "tree_method"})

    return call


@pytest.fixture
def ours(helpers, monkeypatch):
    """The helpers, with `shardwood.dask` for `xgboost.dask`, and `shard_hist` for `hist`."""
    names = {name: getattr(sdask, name) for name in sdask.__all__}
    for name in ("train", "DaskXGBRegressor", "DaskXGBClassifier"):
        names[name] = with_our_method(names[name])
    module = types.SimpleNamespace(**names)
    monkeypatch.setattr(helpers, "dxgb", module)
    if XGBOOST_RELEASE >= (3, 5):
        # It pins partitions to workers, so that stock's results repeat. Ours do anyway.
        monkeypatch.setattr(helpers, "deterministic_dmatrix", contextlib.nullcontext)
    return helpers


@pytest.mark.parametrize("interface", ["helpers", "ours"])
def test_uneven_nan(request, client, interface):
    request.getfixturevalue(interface).check_uneven_nan(client, "shard_hist", "cpu", 2)


@pytest.mark.parametrize("interface", ["helpers", "ours"])
def test_init_estimation(request, client, interface):
    request.getfixturevalue(interface).check_init_estimation("shard_hist", "cpu", client)


@pytest.mark.parametrize(
    "name",
    [
        "check_multi_output_tree_regressor",
        "check_multi_output_tree_classifier",
        "check_multi_output_tree_shap",
        "check_no_group_split",
        "run_recode",
        *["check_multi_projection_ratio"] * (XGBOOST_RELEASE >= (3, 5)),
    ],
)
def test_helper(ours, client, name):
    getattr(ours, name)(client, "cpu")
