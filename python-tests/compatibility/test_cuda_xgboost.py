"""Beside XGBoost's own CUDA code, which the plain `xgboost` wheels have."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from bare_xgboost import train_stock_on_gpu
from cases import CASES, expected, outcome
from sharded_support import Batches, batches_of
from stock_predictions import WHOLE_BLOCKS, predict_with_stock
from support import REFERENCE, counting, in_child, make_frame, make_regression, model_of, train

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not xgb.build_info()["USE_CUDA"], reason="XGBoost was built without CUDA"),
]
cupy = pytest.importorskip("cupy")

ON_CUDA = {"tree_method": "shard_hist", "device": "cuda"}


@pytest.mark.parametrize("name", CASES)
def test_device_cuda_gives_the_one_model(name):
    dtrain = CASES[name].matrix()
    assert outcome(CASES[name], ON_CUDA, dtrain) == expected(name)
    assert shardwood.placement(dtrain)[0]["device"] == "cuda:0"


def test_a_plain_matrix_of_gpu_arrays_gives_the_one_model():
    X, y = make_regression(missing=0.2)
    on_gpu = xgb.DMatrix(cupy.asarray(X), cupy.asarray(y))
    expected = model_of(train(REFERENCE, xgb.DMatrix(X, y)))
    assert model_of(train(ON_CUDA, on_gpu)) == expected
    for where in ({"n_gpus": 0}, {"n_gpus": 3}):
        on_gpu = xgb.DMatrix(cupy.asarray(X), cupy.asarray(y))
        assert model_of(train(ON_CUDA | where, on_gpu)) == expected


def peak_host_bytes():
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_a_matrix_of_gpu_arrays_is_not_copied_to_the_host(kind):
    X = cupy.random.default_rng(0).random((500_000, 160), cupy.float32)
    first, second = (kind(X, X[:, 0].copy()) for _ in range(2))
    train(ON_CUDA, first, 1)  # This fills the pools of host memory.
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before = peak_host_bytes()
    train(ON_CUDA, second, 1)
    assert peak_host_bytes() - before < X.size  # XGBoost's copies take at least 2 bytes a cell.


@pytest.mark.parametrize("max_bin", [16, 256, 1000])
@pytest.mark.parametrize("missing", [0, 0.2, 0.9])
def test_a_quantile_matrix_built_on_the_gpu_trains_and_predicts(missing, max_bin):
    X, y = make_regression(6000, 6, missing)
    X[:, 5] = np.floor(np.abs(3 * X[:, 5]))
    options = {"max_bin": max_bin, "feature_types": [*"qqqqqc"], "enable_categorical": True}
    dtrain = xgb.QuantileDMatrix(cupy.asarray(X[:4000]), cupy.asarray(y[:4000]), **options)
    dtest = xgb.QuantileDMatrix(cupy.asarray(X[4000:]), ref=dtrain, **options)
    booster = train(ON_CUDA | {"max_bin": max_bin}, dtrain)

    on_its_cuts = shardwood.ShardedDMatrix(X[:4000], y[:4000], ref=dtrain, **options)
    assert model_of(booster) == model_of(train(REFERENCE | {"max_bin": max_bin}, on_its_cuts))
    np.testing.assert_array_equal(booster.predict(dtest), booster.inplace_predict(X[4000:]))
    with pytest.raises(xgb.core.XGBoostError, match="max_bin"):
        train(ON_CUDA | {"max_bin": max_bin + 1}, dtrain)


EXTERNAL_MEMORY = {
    "dense": (0, 256, False),
    "missing": (0.2, 256, False),
    "mostly missing": (0.9, 256, False),
    "dense, 1000 bins": (0, 1000, False),
    "missing, 1000 bins": (0.2, 1000, False),
    "dense categories": (0, 16, True),
    "categories": (0.2, 256, True),
}
# Where XGBoost keeps the pages. By default it would join small batches into one page.
CACHES = {
    "host": ({"min_cache_page_bytes": 0}, {"cache_host_ratio": 1}),
    "host and GPU": ({"min_cache_page_bytes": 0}, {"cache_host_ratio": 0.5}),
    "disk": ({"on_host": False}, {}),
    "default": ({}, {}),
}


@pytest.mark.parametrize("cache", CACHES)
@pytest.mark.parametrize("name", EXTERNAL_MEMORY)
def test_an_external_memory_matrix_built_on_the_gpu_trains_and_predicts(name, cache, tmp_path):
    missing, max_bin, has_categories = EXTERNAL_MEMORY[name]
    X, y = make_regression(6000, 6, missing)
    X[:, 5] = np.floor(np.abs(3 * X[:, 5]))
    y = y + np.nan_to_num(X[:, 5]) % 3
    types = [*"qqqqq", "c" if has_categories else "q"]
    bins = {"max_bin": max_bin}

    def build(rows, *edges, ref=None):
        batches = [
            {field: cupy.asarray(part) for field, part in batch.items()} | {"feature_types": types}
            for batch in batches_of(X[rows], y[rows], *edges)
        ]
        of_iterator, of_matrix = CACHES[cache]
        prefix = str(tmp_path / ("train" if ref is None else "test"))
        iterator = Batches(lambda _: batches, cache_prefix=prefix, **of_iterator)
        return xgb.ExtMemQuantileDMatrix(iterator, ref=ref, **bins, **of_matrix)

    dtrain = build(slice(4000), 1001, 1100, 2900)
    dtest = build(slice(4000, None), 777, ref=dtrain)
    booster = train(ON_CUDA | bins | {"n_shards": 3}, dtrain)
    assert shardwood.placement(dtrain)[0]["device"] == "cuda:0"
    assert any(tree.count(":{") for tree in booster.get_dump()) == has_categories

    assert model_of(booster) == model_of(train(REFERENCE | bins, dtrain))
    on_its_cuts = shardwood.ShardedDMatrix(X[:4000], y[:4000], ref=dtrain, feature_types=types)
    assert model_of(booster) == model_of(train(REFERENCE | bins, on_its_cuts))
    np.testing.assert_array_equal(booster.predict(dtrain), booster.inplace_predict(X[:4000]))
    np.testing.assert_array_equal(booster.predict(dtest), booster.inplace_predict(X[4000:]))


def test_a_custom_objective_may_return_gpu_arrays():
    dtrain = xgb.DMatrix(*make_regression())

    def on_host(margins, matrix):
        return margins - matrix.get_label(), np.ones_like(margins)

    def on_gpu(margins, matrix):
        return tuple(map(cupy.asarray, on_host(margins, matrix)))

    wanted = model_of(train(REFERENCE, dtrain, obj=on_host))
    assert model_of(train(ON_CUDA, dtrain, obj=on_gpu)) == wanted


@pytest.mark.parametrize("kind", [xgb.XGBRegressor, shardwood.XGBRegressor])
def test_estimators_fit_and_predict_gpu_arrays(kind):
    X, y = make_regression()
    wanted = kind(n_estimators=5, **REFERENCE).fit(X, y).predict(X)
    with counting() as rise:
        estimator = kind(n_estimators=5, **ON_CUDA).fit(cupy.asarray(X), cupy.asarray(y))
        twin = pickle.loads(pickle.dumps(estimator))
        np.testing.assert_array_equal(cupy.asnumpy(twin.predict(cupy.asarray(X))), wanted)
    assert (rise["trees_grown"], rise["rows_predicted"]) == (5, len(X))


def test_our_estimator_with_hist_gives_gpu_arrays_to_xgboost_as_they_are():
    X, y = map(cupy.asarray, make_regression())
    options = {"n_estimators": 3, "tree_method": "hist", "device": "cuda"}
    ours, stock = (kind(**options).fit(X, y) for kind in (shardwood.XGBRegressor, xgb.XGBRegressor))
    assert model_of(ours.get_booster()) == model_of(stock.get_booster())


def test_one_booster_takes_turns_with_stock_on_the_gpu():
    frame, y = make_frame(6 * WHOLE_BLOCKS)
    dtrain = xgb.DMatrix(frame, y)
    booster = xgb.Booster({"device": "cuda"}, [dtrain])
    for round_, method in enumerate(["hist", "shard_hist"] * 2 + ["hist"]):
        booster.set_param({"tree_method": method})
        with counting() as rise:
            booster.update(dtrain, round_)
        assert rise["trees_grown"] == (method == "shard_hist")
        uncached = xgb.Booster(model_file=booster.save_raw())
        # With categories, stock's own contributions differ between its devices.
        uncached.set_param({"device": "cuda" if method == "hist" else "cpu"})
        for options in [{}, {"pred_leaf": True}, {"pred_contribs": True}]:
            np.testing.assert_allclose(
                booster.predict(dtrain, **options), uncached.predict(dtrain, **options), atol=1e-5
            )


def test_stock_on_the_gpu_gives_the_same_bytes_beside_the_plugin():
    assert in_child(train_stock_on_gpu, True) == in_child(train_stock_on_gpu, False)


def test_stock_on_the_gpu_explains_its_boosters_beside_the_plugin():
    with_plugin, results = predict_with_stock("cuda")
    assert with_plugin
    with_plugin, alone = in_child(predict_with_stock, "cuda")
    assert not with_plugin
    for actual, wanted in zip(results, alone, strict=True):
        # XGBoost's GPU code adds SHAP terms in no fixed order.
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-5)
