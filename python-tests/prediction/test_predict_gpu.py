"""Prediction from arrays in GPU memory."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import xgboost as xgb

from cudf_stand_in import DataFrame
from predict_support import KINDS, ROWS, assert_same, by_plugin, case, sharded
from support import counting, on, set_switch, switches

pytestmark = pytest.mark.gpu
cp = pytest.importorskip("cupy")


def from_gpu(booster, data, **options):
    result = by_plugin(booster.inplace_predict, data, **options)
    assert isinstance(result, cp.ndarray)
    return result.get()


@pytest.mark.parametrize("kind", KINDS)
def test_gpu_input_gives_the_bits_of_host_input(kind):
    stock, X = case(kind)
    data = DataFrame(cp.asarray, X) if kind == "categories" else cp.asarray(X)
    reference, booster = sharded(stock), sharded(stock)
    for place in (
        *(on("gpu", n_shards) for n_shards in (1, 2, 3, 7)),
        on("cpu"),
        {"n_gpus": -1, "n_shards": 0},
    ):
        booster.set_param(place)
        backend = "cpu" if place["n_gpus"] == 0 else "gpu"
        for options in (
            {},
            {"predict_type": "margin", "iteration_range": (2, 9), "strict_shape": True},
        ):
            actual = from_gpu(booster, data, backend=backend, **options)
            assert_same(actual, reference.inplace_predict(X, **options))


@pytest.mark.parametrize(
    "dtype", [f"{kind}{size}" for kind in "fiu" for size in (2, 4, 8)] + ["i1", "u1", "bool"]
)
def test_every_dtype_order_and_stride(dtype):
    stock, X = case("regression")
    booster = sharded(stock, "gpu", 2)
    X = 2 * X if "f" in dtype else np.nan_to_num(2 * X)
    X = (np.abs(X) if "u" in dtype else X).astype(dtype)
    for view in (lambda a: a, lambda a: a.T.copy().T, lambda a: a[::-3, ::-1], lambda a: a[7:8]):
        for missing in (np.nan, 1):
            actual = from_gpu(booster, view(cp.asarray(X)), missing=missing)
            assert_same(actual, stock.inplace_predict(view(X), missing=missing))


@pytest.mark.parametrize("kind", ["regression", "deep", "vector"])
def test_many_rows(kind):
    stock, X = case(kind)
    actual = from_gpu(sharded(stock, "gpu"), cp.tile(cp.asarray(X), (81, 1)))
    assert_same(actual, np.concatenate([stock.inplace_predict(X)] * 81))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "categories"])
def test_a_few_plain_rows_take_one_launch(kind):
    stock, X = case(kind)
    reference, booster = sharded(stock), sharded(stock, "gpu")
    X = np.where(X > 1, 1, X)
    for options in ({}, {"predict_type": "margin", "iteration_range": (2, 9), "missing": 1.0}):
        for rows in (X[:1], X[:1000].astype(np.float64)):
            data = cp.asarray(rows)
            actual = from_gpu(booster, data, backend="gpu", **options)
            assert_same(actual, reference.inplace_predict(rows, **options))
            with switches(fail_after=100):  # Each allocation, copy and launch counts it down.
                booster.inplace_predict(data, **options)
                assert set_switch("fail_after", 0) == 98  # The launch, and its pinned flags.


def test_a_few_rows_follow_a_model_that_changes():
    _, X = case("regression")
    dtrain, data = xgb.DMatrix(X, np.nan_to_num(X[:, 0])), cp.asarray(X[:5])
    booster = xgb.train(on("gpu"), dtrain, 1)
    for index in range(1, 6):
        booster.update(dtrain, index)
        assert_same(from_gpu(booster, data), booster.inplace_predict(X[:5]))
    booster.load_model(case("binary")[0].save_raw())
    assert_same(from_gpu(booster, data), booster.inplace_predict(X[:5]))


def test_plain_rows_are_refused_as_any_others():
    stock, X = case("regression")
    booster = sharded(stock, "gpu")
    for columns, options, error, words in (
        (4, {}, ValueError, "expected: 5, got 4"),
        (4, {"validate_features": False}, xgb.core.XGBoostError, "the data has 4, and the model 5"),
        (5, {"iteration_range": (0, 35)}, xgb.core.XGBoostError, "the model has 34 rounds"),
        (5, {"iteration_range": (-1, 3)}, xgb.core.XGBoostError, "the model has 34 rounds"),
    ):
        for order in "CF":
            with pytest.raises(error, match=words):
                booster.inplace_predict(cp.asarray(X[:9, :columns], order=order), **options)
    shifted = cp.ndarray((2, 5), cp.float32, cp.zeros(11, cp.float32).data + 2)
    with pytest.raises(xgb.core.XGBoostError, match="not aligned"):
        booster.inplace_predict(shifted)


def test_base_margin_may_lie_on_either_side():
    stock, X = case("softmax")
    booster, data = sharded(stock, "gpu", 2), cp.asarray(X)
    margin = np.random.default_rng(0).standard_normal((ROWS, 3))
    expected = stock.inplace_predict(X, base_margin=margin)
    for given in (margin, cp.asarray(margin, order="F")):
        assert_same(from_gpu(booster, data, base_margin=given), expected)
    with pytest.raises(xgb.core.XGBoostError, match="shape of base_margin"):
        booster.inplace_predict(data, base_margin=margin[:, :2])


def test_a_frames_categories_and_columns_are_matched_by_name():
    stock, X = case("categories")
    booster = sharded(stock, "gpu")
    other = X.assign(few=X["few"].cat.reorder_categories(["z", "x", "y"]))
    assert_same(from_gpu(booster, DataFrame(cp.asarray, other)), stock.inplace_predict(X))
    with pytest.raises(xgb.core.XGBoostError, match="not in the training set"):
        booster.inplace_predict(
            DataFrame(cp.asarray, X.assign(few=X["few"].cat.add_categories("new")))
        )
    with pytest.raises(ValueError, match="feature_names mismatch"):
        booster.inplace_predict(DataFrame(cp.asarray, X.rename(columns={"a": "z"})))


def test_a_sliced_frame_has_its_own_nulls():
    stock, X = case("categories")
    actual = from_gpu(sharded(stock, "gpu"), DataFrame(cp.asarray, X, offset=3))
    assert_same(actual, stock.inplace_predict(X[3:]))


@pytest.mark.parametrize("order", ["C", "F"])  # The short way, and the general one.
def test_cupys_stream_is_awaited(order):
    stock, X = case("regression")
    booster, source = sharded(stock, "gpu"), cp.asarray(X, order=order)
    booster.inplace_predict(source)  # The first call's set-up would outlast the delay.
    delay = cp.RawKernel(
        'extern "C" __global__ void delay() {'
        "  for (long long start = clock64(); clock64() - start < 200000000;) {} }",
        "delay",
    )
    data = cp.zeros_like(source)
    cp.cuda.Device().synchronize()
    with cp.cuda.Stream(non_blocking=True):
        delay((1,), (1,), ())
        data[...] = source
        actual = from_gpu(booster, data)
    assert_same(actual, stock.inplace_predict(X))


def test_pytorchs_stream_is_awaited():
    torch = pytest.importorskip("torch")
    stock, X = case("regression")
    booster, source = sharded(stock, "gpu"), torch.as_tensor(X, device="cuda")
    booster.inplace_predict(source)
    data = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        data.copy_(source)
        actual = from_gpu(booster, data)
    assert_same(actual, stock.inplace_predict(X))
    assert_same(torch.as_tensor(booster.inplace_predict(source)).cpu().numpy(), actual)


def test_a_model_on_another_gpu_answers_on_the_arrays():
    stock, X = case("regression")
    booster = stock.copy()
    booster.set_param({"tree_method": "shard_hist", "gpu_ids": "1"})
    booster = pickle.loads(pickle.dumps(booster))
    assert '"gpu_ids":"1"' in booster.save_config()
    result = by_plugin(booster.inplace_predict, cp.asarray(X), backend="gpu")
    assert result.device.id == cp.cuda.runtime.getDevice() == 0
    assert_same(result.get(), stock.inplace_predict(X))


def test_threads_share_a_booster():
    stock, X = case("regression")
    booster, data = sharded(stock, "gpu", 3), cp.asarray(X)
    booster.num_boosted_rounds()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda i: booster.inplace_predict(data[i:]).get(), range(16)))
    for i, result in enumerate(results):
        assert_same(result, stock.inplace_predict(X[i:]))


@pytest.mark.parametrize("kind", ["regression", "deep"])
def test_threads_with_their_own_streams_mix_all_kinds_of_call(kind):
    stock, X = case(kind)
    booster, X = sharded(stock, "gpu"), np.tile(X, (8, 1))
    booster.num_boosted_rounds()

    def arguments(i):
        return X[: (9, len(X))[i % 2]], (0, 30 + i % 5)

    def predict(i):
        rows, rounds = arguments(i)
        with cp.cuda.Stream(non_blocking=True):
            data = cp.asarray(rows) if i % 3 else rows
            return cp.asnumpy(booster.inplace_predict(data, iteration_range=rounds))

    with ThreadPoolExecutor(4) as pool:
        for i, result in enumerate(list(pool.map(predict, range(60)))):
            rows, rounds = arguments(i)
            assert_same(result, stock.inplace_predict(rows, iteration_range=rounds))


def test_zero_rows_and_bad_input():
    stock, X = case("regression")
    booster, data = sharded(stock, "gpu"), cp.asarray(X)
    on_host = SimpleNamespace(__cuda_array_interface__=X.__array_interface__)
    with counting() as rise:
        assert_same(booster.inplace_predict(data[:0]).get(), stock.inplace_predict(X[:0]))
        with pytest.raises(ValueError, match="expected: 5, got 4"):
            booster.inplace_predict(data[:, :4])
        for bad, words in (
            (data[:, :4], "the data has 4, and the model 5"),
            (data.astype(cp.complex64), "unsupported dtype <c8"),
            (data[None], "3 dimensions"),
            (on_host, "not in GPU memory"),
        ):
            with pytest.raises(xgb.core.XGBoostError, match=words):
                booster.inplace_predict(bad, validate_features=False)
    assert rise["rows_predicted"] == 0
    assert_same(from_gpu(booster, data), stock.inplace_predict(X))
