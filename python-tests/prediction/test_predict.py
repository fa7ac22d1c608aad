"""Prediction from host memory."""

import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st

from predict_support import KINDS, ROWS, assert_same, by_plugin, case, sharded
from support import counting, on, real_data


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_predicts_as_in_stock(backend, kind):
    stock, X = case(kind)
    booster = sharded(stock)
    values = booster.predict(xgb.DMatrix(X))
    np.testing.assert_allclose(values, stock.predict(xgb.DMatrix(X)), rtol=1e-6, strict=True)
    for n_shards in (1, 2, 3, 7):
        booster.set_param(on(backend, n_shards))
        assert_same(by_plugin(booster.inplace_predict, X, backend=backend), values)
        for options in (
            {"output_margin": True},
            {"output_margin": True, "iteration_range": (3, 9), "strict_shape": True},
            {"pred_leaf": True, "iteration_range": (0, 7)},
        ):
            actual = by_plugin(booster.predict, xgb.DMatrix(X), backend=backend, **options)
            assert_same(actual, stock.predict(xgb.DMatrix(X), **options))


@settings(max_examples=15)
@given(
    seed=st.integers(0, 1000),
    n_rows=st.sampled_from([1, 33, 2100, 4200]),
    n_columns=st.integers(1, 20),
    depth=st.integers(1, 13),
    n_outputs=st.integers(1, 3),
    missing=st.sampled_from([0, 0.3, 0.97]),
    n_shards=st.integers(1, 7),
)
def test_random_forests_give_stocks_margins(
    backend, seed, n_rows, n_columns, depth, n_outputs, missing, n_shards
):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200 + n_rows, n_columns)).round(1)
    X[rng.random(X.shape) < missing] = np.nan
    dtrain = xgb.DMatrix(X[:200], rng.standard_normal((200, n_outputs)))
    stock = xgb.train({"max_depth": depth, "eta": 0.05, "nthread": 1}, dtrain, 33)
    booster, X = sharded(stock, backend, n_shards), X[200:]
    assert_same(by_plugin(booster.inplace_predict, X), stock.inplace_predict(X))
    assert_same(by_plugin(booster.predict, xgb.DMatrix(X)), stock.inplace_predict(X))


@pytest.mark.parametrize("name", ["higgs", "housing", "letter", "ranking"])
def test_real_data_gives_stocks_margins(backend, name):
    frame = real_data(name).head(4000)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    label = frame.select_dtypes("number").columns[0]
    X = frame.drop(columns=label)
    stock = xgb.train({"nthread": 1}, xgb.DMatrix(X, frame[label]), 32)
    for n_shards in (1, 3):
        actual = by_plugin(sharded(stock, backend, n_shards).inplace_predict, X, backend=backend)
        assert_same(actual, stock.inplace_predict(X))


HOST_INPUTS = {
    "float64": lambda X: X.astype(np.float64),
    "float16": lambda X: X.astype(np.float16),
    "int8": lambda X: np.nan_to_num(3 * X).astype(np.int8),
    "uint64": lambda X: np.abs(np.nan_to_num(3 * X)).astype(np.uint64),
    "bool": lambda X: X > 0,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-2, ::2],
    "list": lambda X: X.tolist(),
    "pandas": lambda X: pd.DataFrame(X).astype({0: "Float32", 1: "float64"}),
    "arrow": lambda X: pa.Table.from_pandas(pd.DataFrame(X)),
    "csr": lambda X: scipy.sparse.csr_matrix(np.where(X > 0, X, 0)),
    "sparse csr": lambda X: scipy.sparse.csr_matrix(np.where(X > 1.5, X, 0)),
}


@pytest.mark.parametrize("form", HOST_INPUTS)
def test_host_input_is_read_in_place_without_a_warning(backend, form):
    stock, X = case("regression")
    data = HOST_INPUTS[form](X.round(1))
    booster = sharded(stock, backend, 2)
    for missing in (np.nan, 2):
        with warnings.catch_warnings(action="error"):
            actual = by_plugin(booster.inplace_predict, data, missing=missing, backend=backend)
        assert_same(actual, stock.inplace_predict(data, missing=missing))


class Batches(xgb.DataIter):
    def __init__(self, X, cache):
        self.parts, self.position = np.array_split(X, 3), 0
        super().__init__(cache_prefix=str(cache))

    def next(self, input_data):
        if self.position < len(self.parts):
            input_data(data=self.parts[self.position])
        self.position += 1
        return self.position <= len(self.parts)

    def reset(self):
        self.position = 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [{}, {"predict_type": "margin"}, {"iteration_range": (1, 3)}, {"missing": 0.0}],
    ids=str,
)
def test_the_short_way_for_numpy_gives_what_the_long_one_does(backend, kind, options, monkeypatch):
    stock, X = case(kind)
    booster = sharded(stock, backend, 2)
    X = np.nan_to_num(xgb.DMatrix(X).get_data().toarray())
    expected = booster.inplace_predict(np.repeat(X, 2, axis=1)[:, ::2], **options)
    monkeypatch.setattr(xgb.core._LIB, "XGBoosterPredictFromDense", None)
    for rows in (X, X.astype(np.float64), X[:1]):
        result = by_plugin(booster.inplace_predict, rows, **options)
        np.testing.assert_array_equal(result, expected[: len(rows)], strict=True)


def test_the_short_way_leaves_odd_calls_to_xgboost():
    stock, X = case("regression")
    booster = sharded(stock)
    with pytest.warns(FutureWarning, match="iteration_range"):
        actual = by_plugin(booster.inplace_predict, X, (1, 3))
    assert_same(actual, stock.inplace_predict(X, iteration_range=(1, 3)))
    assert_same(booster.inplace_predict(data=X), stock.inplace_predict(X))
    shifted = np.frombuffer(bytes(1) + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    assert_same(by_plugin(booster.inplace_predict, shifted), stock.inplace_predict(X))
    with pytest.raises(ValueError, match="expected: 5, got 4"):
        booster.inplace_predict(X[:, :4].copy())
    with pytest.raises(xgb.core.XGBoostError, match="the data has 4, and the model 5"):
        booster.inplace_predict(X[:, :4].copy(), validate_features=False)


def test_every_kind_of_dmatrix_is_predicted(backend, tmp_path):
    stock, X = case("regression")
    for matrix in (
        xgb.QuantileDMatrix(X),
        xgb.DMatrix(Batches(X, tmp_path / "raw")),
        xgb.ExtMemQuantileDMatrix(Batches(X, tmp_path / "binned")),
        xgb.DMatrix(X[:, :3]),
        xgb.DMatrix(scipy.sparse.csr_matrix((ROWS, 5))),
    ):
        actual = by_plugin(sharded(stock, backend, 3).predict, matrix, backend=backend)
        assert_same(actual, stock.predict(matrix))


def test_a_million_sparse_columns_stay_sparse(backend):
    rng = np.random.default_rng(0)
    columns = np.c_[rng.integers(6, 999_000, size=3000), np.full(3000, 999_999), np.full(3000, 5)]
    X = scipy.sparse.csr_matrix(  # With unsorted indices.
        (rng.random(9000), columns.ravel(), np.arange(3001) * 3), shape=(3000, 1_000_000)
    )
    y = X[:, 999_999].toarray() + X[:, 5].toarray()
    stock = xgb.train({"tree_method": "exact", "max_depth": 2}, xgb.DMatrix(X[:50], y[:50]), 2)
    with counting() as rise:
        actual = by_plugin(sharded(stock, backend, 2).inplace_predict, X)
    assert_same(actual[:20], stock.inplace_predict(X[:20]))
    assert rise["peak_bytes_held"] < 1_000_000


def test_base_margin_replaces_the_intercept(backend):
    stock, X = case("softprob")
    booster = sharded(stock, backend, 3)
    margin = np.random.default_rng(0).standard_normal((ROWS, 3))
    expected = stock.inplace_predict(X, base_margin=margin, predict_type="margin")
    assert_same(booster.inplace_predict(X, base_margin=margin, predict_type="margin"), expected)
    assert_same(booster.predict(xgb.DMatrix(X, base_margin=margin), output_margin=True), expected)
    with pytest.raises(xgb.core.XGBoostError, match="shape of base_margin"):
        booster.inplace_predict(X, base_margin=margin[:-1])


def test_categories_are_matched_by_name(backend):
    stock, X = case("categories")
    booster = sharded(stock, backend, 2)
    other = X.assign(few=X["few"].cat.reorder_categories(["z", "x", "y"]))
    assert_same(by_plugin(booster.inplace_predict, other), stock.inplace_predict(X))
    assert_same(by_plugin(booster.predict, xgb.DMatrix(other)), stock.inplace_predict(X))
    with pytest.raises(xgb.core.XGBoostError, match="not in the training set"):
        booster.inplace_predict(X.assign(few=X["few"].cat.add_categories("new")))


def test_the_cached_forest_follows_the_model(backend):
    stock, X = case("regression")
    booster, dtrain = sharded(stock, backend, 2), xgb.DMatrix(X, X[:, 2] > 0)

    def check():
        plain = xgb.Booster(model_file=booster.save_raw())
        assert_same(by_plugin(booster.inplace_predict, X), plain.inplace_predict(X))

    check()
    booster.update(dtrain, 34)
    check()
    booster.set_param({"process_type": "update", "updater": "refresh"})
    with warnings.catch_warnings(action="ignore"):  # About choosing the updater.
        for iteration in range(35):
            booster.update(dtrain, iteration)
    check()
    booster = pickle.loads(pickle.dumps(sharded(stock, backend, 2)[2:30]))
    check()


def test_cached_predictions_follow_base_margins_and_walk_no_tree_twice(backend):
    stock, X = case("regression")
    booster, rows = sharded(stock, backend, 2), xgb.DMatrix(X)
    for margins in (np.zeros(len(X)), np.arange(len(X))):
        rows.set_base_margin(margins)
        expected = booster.inplace_predict(X, base_margin=margins)
        for n_rows in (len(X), 0):
            with counting() as rise:
                assert_same(booster.predict(rows), expected)
            assert rise["rows_predicted"] == n_rows


def test_threads_share_a_booster(backend):
    stock, X = case("regression")
    booster = sharded(stock, backend, 2)
    booster.num_boosted_rounds()  # Applies the parameters, which XGBoost does on first use.

    def predict(model, i):
        if i % 3 == 0:
            return model.predict(xgb.DMatrix(X[:70]), pred_contribs=True)
        return model.inplace_predict(X, iteration_range=(0, 34 - i % 4))

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(predict, [booster] * 16, range(16)))
    reference = sharded(stock)
    for i, result in enumerate(results):
        assert_same(result, predict(reference, i))


@pytest.mark.gpu
def test_only_a_few_rows_go_to_the_cpu():
    stock, X = case("regression")
    booster = sharded(stock, "gpu")
    by_plugin(booster.inplace_predict, X[:1], backend="cpu")
    booster.set_param({"n_gpus": -1, "n_shards": 0})
    by_plugin(booster.inplace_predict, X[:100], backend="cpu")
    by_plugin(booster.inplace_predict, np.tile(X, (20, 1)), backend="gpu")


@pytest.mark.filterwarnings("ignore:.*Empty dataset")
@pytest.mark.parametrize(
    "options", [{}, {"pred_leaf": True}, {"pred_contribs": True}, {"pred_interactions": True}]
)
def test_zero_rows_give_stocks_empty_result(backend, options):
    stock, X = case("softprob")
    booster, empty = sharded(stock, backend, 2), X[:0]
    assert_same(booster.inplace_predict(empty), stock.inplace_predict(empty))
    matrix = xgb.DMatrix(empty)
    assert_same(booster.predict(matrix, **options), stock.predict(matrix, **options))


def test_bad_input_is_refused_before_any_row_is_predicted(backend):
    stock, X = case("regression")
    booster, named = sharded(stock, backend), sharded(case("categories")[0], backend)
    outside = scipy.sparse.csr_matrix(np.ones((1, 5)))
    outside.indices[4] = 5
    with counting() as rise:
        with pytest.raises(ValueError, match="expected: 5, got 4"):
            booster.inplace_predict(X[:, :4])
        with pytest.raises(xgb.core.XGBoostError, match="the data has 4, and the model 5"):
            booster.inplace_predict(X[:, :4], validate_features=False)
        with pytest.raises(ValueError, match="feature_names mismatch"):
            named.inplace_predict(case("categories")[1].rename(columns={"a": "z"}))
        with pytest.raises(xgb.core.XGBoostError, match="Complex floating point"):
            booster.inplace_predict(X.astype(np.complex64))
        with pytest.raises(xgb.core.XGBoostError, match="column index 5"):
            booster.inplace_predict(outside)
        outside.indices[4] = 1
        with pytest.raises(xgb.core.XGBoostError, match="two entries for column 1"):
            booster.inplace_predict(outside)
    assert rise["rows_predicted"] == 0
    assert_same(booster.inplace_predict(X), stock.inplace_predict(X))


@pytest.mark.parametrize(
    ("kind", "field", "value", "words"),
    [
        ("regression", "split_indices", 5, "splits on feature 5"),
        ("regression", "right_children", 10**6, "child index 1000000"),
        ("regression", "right_children", 0, "reached twice"),
        ("vector", "left_children", -7, "child index -7"),
        ("vector", "split_indices", 77, "splits on feature 77"),
    ],
)
def test_a_damaged_model_is_refused(backend, kind, field, value, words):
    stock, X = case(kind)
    model = json.loads(stock.save_raw("json"))
    model["learner"]["gradient_booster"]["model"]["trees"][3][field][0] = value
    booster = xgb.Booster(model_file=bytearray(json.dumps(model), "ascii"))
    booster.set_param(on(backend))
    with counting() as rise, pytest.raises(xgb.core.XGBoostError, match=f"tree 3 .*{words}"):
        booster.inplace_predict(X)
    assert rise["rows_predicted"] == 0
