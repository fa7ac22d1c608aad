"""A ShardedDMatrix with keep_values=True answers whatever a DMatrix does."""

import numpy as np
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import shardwood
from sharded_support import Batches, assert_same_cuts, assert_trains_as, batches_of, sharded
from support import (
    REFERENCE,
    STOCK,
    bytes_held,
    counting,
    make_frame,
    make_regression,
    make_sparse,
    model_of,
    on,
    train,
)

DATA = {
    "dense": lambda: make_regression(missing=0.2),
    "mostly missing": lambda: make_regression(n_columns=12, missing=0.93),
    "frame": make_frame,
    "sparse": lambda: make_sparse(900, 200, 4),
}
PREDICTIONS = [{}, {"pred_leaf": True}, {"pred_contribs": True}, {"iteration_range": (1, 3)}]


@pytest.fixture(params=DATA)
def data(request):
    return DATA[request.param]()


def kept(backend, *arguments, **options):
    return sharded(backend, *arguments, keep_values=True, **options)


def assert_same_values(matrix, plain):
    ours, theirs = matrix.get_data(), plain.get_data()
    for part in ("indptr", "indices", "data"):
        assert_array_equal(getattr(ours, part), getattr(theirs, part))
    assert_array_equal(matrix.get_label(), plain.get_label())


def test_it_trains_with_any_max_bin(backend, data):
    matrix, plain = kept(backend, *data), xgb.DMatrix(*data)
    for max_bin in (16, 300, 256):
        assert_trains_as(matrix, plain, backend, max_bin=max_bin)


@pytest.mark.parametrize("n_shards", [1, 5])
def test_any_model_predicts_from_it(backend, data, n_shards):
    plain = xgb.DMatrix(*data)
    booster = xgb.train(STOCK | {"max_bin": 50}, plain, 4)
    booster.set_param(REFERENCE)
    expected = [booster.predict(plain, **kind) for kind in PREDICTIONS]
    booster.set_param(on(backend, n_shards))
    matrix = kept("cpu", *data, n_shards=2)
    with counting() as rise:
        for kind, values in zip(PREDICTIONS, expected, strict=True):
            assert_array_equal(booster.predict(matrix, **kind), values)
    assert rise["gpu_rows_predicted" if backend == "gpu" else "rows_predicted"] >= plain.num_row()


def test_it_continues_and_evaluates_a_model_with_other_cuts(backend, data):
    plain = xgb.DMatrix(*data)
    start = xgb.train(STOCK | {"max_bin": 7}, plain, 2).save_raw()

    def run(params, dtrain, dvalid):
        history = {}
        booster = train(
            params, dtrain, xgb_model=start, evals=[(dvalid, "v")], evals_result=history
        )
        return model_of(booster), history

    expected = run(REFERENCE, plain, xgb.DMatrix(*data))
    assert run(on(backend, 3), kept(backend, *data), kept(backend, *data)) == expected


def test_categories_in_another_order_are_matched_by_name(backend):
    frame, y = make_frame()
    booster = train(on(backend, 2), xgb.DMatrix(frame, y))
    other = frame.assign(few=frame.few.cat.reorder_categories(["r", "p", "q"]))
    matrix = kept(backend, other, y)
    assert_array_equal(booster.predict(matrix), booster.inplace_predict(frame))
    assert booster.eval(matrix) == booster.eval(xgb.DMatrix(frame, y))
    models = [train(on(backend, 2), m, xgb_model=booster) for m in (matrix, xgb.DMatrix(other, y))]
    assert model_of(models[0]) == model_of(models[1])


@pytest.mark.parametrize(
    "params",
    [
        {"tree_method": "hist"},
        {"tree_method": "approx"},
        {"tree_method": "exact"},
        {"booster": "gblinear", "updater": "coord_descent"},
    ],
    ids=str,
)
def test_xgboosts_own_methods_train_on_it(backend, params):
    X, y = make_regression(missing=0.2)
    matrix, plain = kept(backend, X, y), xgb.DMatrix(X, y)
    for weights in (None, np.arange(len(y)) % 5):
        results = []
        for each in (matrix, plain):
            each.set_info(weight=weights)
            max_bin = {"max_bin": 20 if weights is None else 30} if "tree_method" in params else {}
            booster = xgb.train(params | max_bin | {"nthread": 1}, each, 3)
            results.append((model_of(booster), booster.predict(each).tobytes()))
        assert results[0] == results[1]


def test_get_data_and_save_binary(backend, data, tmp_path):
    fields = {"weight": np.arange(len(data[1])) + 1, "base_margin": data[1] / 2}
    matrix, plain = kept(backend, *data, **fields, n_shards=5), xgb.DMatrix(*data, **fields)
    assert_same_values(matrix, plain)
    matrix.save_binary(tmp_path / "ours")
    plain.save_binary(tmp_path / "theirs")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


@settings(max_examples=25)
@given(
    rows=st.lists(st.integers(0, 899), max_size=60),
    n_shards=st.integers(1, 7),
    kind=st.sampled_from(list(DATA)),
)
def test_a_slice_has_the_rows_that_were_asked_for(backend, rows, n_shards, kind):
    X, y = DATA[kind]()
    part = kept(backend, X, y, n_shards=n_shards).slice(rows)
    assert type(part) is shardwood.ShardedDMatrix
    assert_same_values(part, xgb.DMatrix(X, y).slice(rows))


def test_cross_validation_finds_each_folds_own_cuts(backend, data):
    expected = xgb.cv(REFERENCE, xgb.DMatrix(*data), 3)
    assert xgb.cv(on(backend, 3), kept(backend, *data), 3).equals(expected)


def test_it_is_a_copy(backend):
    X, y = make_regression()
    matrix, plain = kept(backend, X, y), xgb.DMatrix(X, y)
    X[:], y[:] = 0, 0
    assert_trains_as(matrix, plain, backend)


def test_an_iterator_is_not_needed_afterwards(backend):
    X, y = make_regression()
    batches = Batches(lambda _: batches_of(X, y, 100, 700))
    matrix = kept(backend, batches)
    batches.make = None
    assert_trains_as(matrix, xgb.DMatrix(X, y), backend)


def test_max_bin_and_ref_bin_it_at_once(backend):
    X, y = make_regression()
    assert_same_cuts(kept(backend, X, y, max_bin=9), sharded(backend, X, y, max_bin=9))
    other = sharded(backend, 2 * X, y, max_bin=9)
    params = on(backend, 3) | {"max_bin": 9}
    expected = model_of(train(params, sharded(backend, X, y, ref=other)))
    assert model_of(train(params, kept(backend, X, y, ref=other))) == expected


def test_it_serves_as_a_reference(backend):
    X, y = make_regression()
    dtrain = kept(backend, X, y)
    dvalid = sharded(backend, X[::2], ref=dtrain)
    booster = train(on(backend, 3), dtrain)
    assert_array_equal(booster.predict(dvalid), booster.inplace_predict(X[::2]))


def test_evaluation_makes_no_second_copy_of_the_values(backend):
    X, y = make_regression(20_000, 40)
    booster = train(on(backend, 3), xgb.DMatrix(X, y), 2)
    before = bytes_held()
    matrix = kept(backend, X, y)
    booster.eval(matrix)
    assert X.nbytes <= bytes_held() - before < 1.2 * X.nbytes


def test_the_values_leave_the_devices_before_any_row_is_streamed(backend):
    X, y = make_regression(30_000, 64)
    matrix = kept(backend, X, y, n_shards=1)
    expected = train(REFERENCE, xgb.DMatrix(X, y), 2)
    others = bytes_held() - X.nbytes  # What earlier tests have left counts against a budget too.
    seen = []
    for budget in (60e6, 14e6, 4e6, 60e6):
        booster = train(on(backend) | {"max_gpu_memory": budget + others * 1.25}, matrix, 2)
        assert model_of(booster) == model_of(expected)
        assert_array_equal(booster.predict(matrix), expected.inplace_predict(X))
        last = shardwood.placement(matrix)[-1]
        seen.append(("values_on_host" in last, "streamed" in last))
    assert seen == [(False, False), (True, False), (True, True), (False, False)]


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_an_infinite_value_is_refused_and_nothing_stays(backend, kind):
    X, y = DATA[kind]()
    X[700, 0] = -np.inf
    before = bytes_held()
    with pytest.raises(xgb.core.XGBoostError, match="Column 0 holds -inf in row 700"):
        kept(backend, X, y)
    assert bytes_held() == before


@pytest.mark.gpu
def test_gpu_arrays_never_visit_the_host():
    cupy = pytest.importorskip("cupy")
    X, y = make_regression(missing=0.1)
    plain = xgb.DMatrix(X, y)
    with counting() as rise:
        matrix = shardwood.ShardedDMatrix(cupy.asarray(X), cupy.asarray(y), keep_values=True)
        booster = train(on("gpu"), matrix.slice(range(len(y))))
        contributions = booster.predict(matrix, pred_contribs=True)
    assert rise["bytes_moved"] == 0 and rise["gpu_rows_predicted"] == len(y)
    assert model_of(booster) == model_of(train(REFERENCE, plain))
    assert_array_equal(contributions, booster.predict(plain, pred_contribs=True))
