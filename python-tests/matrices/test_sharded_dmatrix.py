"""A ShardedDMatrix does what a DMatrix does, or says why it cannot."""

import io
import sys

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from sharded_support import assert_same_cuts, assert_trains_as, sharded
from shardwood import ShardedDMatrix, _filler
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

DATA = {"frame": make_frame, "sparse": lambda n, seed=0: make_sparse(n, 100, 4, seed)}


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("max_bin", [32, 400])
def test_evaluation_and_predictions_equal_those_from_values(backend, kind, max_bin):
    (X, y), (X_test, y_test) = DATA[kind](900), DATA[kind](200, seed=5)
    params = on(backend, 3) | {"max_bin": max_bin, "rate_drop": 0.3}
    dtrain = sharded(backend, X, y, max_bin=max_bin)
    ours, plain = sharded(backend, X_test, y_test, ref=dtrain), xgb.DMatrix(X_test, y_test)
    log = {}
    booster = train(params, dtrain, evals=[(ours, "ours"), (plain, "plain")], evals_result=log)
    assert log["ours"] == log["plain"]
    for output in ("output_margin", "pred_leaf", "pred_contribs"):
        expected = booster.predict(plain, **{output: True})
        np.testing.assert_array_equal(booster.predict(ours, **{output: True}), expected)


def test_values_beyond_the_last_cut_of_the_reference_are_told_apart(backend):
    X, _ = make_regression(missing=0.3)
    dtrain = sharded(backend, X, np.isnan(X[:, 0]))
    booster = train(on(backend), dtrain)
    far = sharded(backend, X * 100, ref=dtrain)
    assert_same_cuts(far, dtrain)
    expected = booster.inplace_predict(X * 100)
    assert (expected != booster.inplace_predict(X)).any()
    np.testing.assert_array_equal(booster.predict(far), expected)
    np.testing.assert_array_equal(booster.predict(far.slice(range(len(X)))), expected)


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_stock_matrices_can_be_the_reference(backend, kind):
    X, y = make_regression()
    ref = kind(X, y)
    booster = train(on(backend), ref)
    test = sharded(backend, X[:99] + 0.1, ref=ref)
    assert_same_cuts(test, ref)
    np.testing.assert_array_equal(booster.predict(test), booster.inplace_predict(X[:99] + 0.1))


def test_a_plain_matrix_has_cuts_once_it_is_trained_on(backend):
    plain = xgb.DMatrix(np.array([[1], [2], [5]]), [0, 1, 2])
    with pytest.raises(xgb.core.XGBoostError, match="hasn't been generated"):
        plain.get_quantile_cut()
    train(on(backend), plain)
    indptr, cuts = plain.get_quantile_cut()
    assert indptr.tolist() == [0, 4]
    np.testing.assert_array_equal(cuts, np.float32([-np.inf, 2, 5, 10.00001]))


@pytest.mark.parametrize("kind", DATA)
def test_slices_keep_the_cuts(backend, kind):
    X, y = DATA[kind](900)
    whole = sharded(backend, X, y, weight=np.linspace(1, 2, 900))
    booster = train(on(backend), whole)
    rows = np.random.default_rng(0).integers(0, 900, 400)
    with counting() as rise:
        part = whole.slice(rows)
    assert isinstance(part, ShardedDMatrix)
    assert rise["sketches"] == 0
    assert_same_cuts(part, whole)
    np.testing.assert_array_equal(booster.predict(part), booster.predict(whole)[rows])
    picked = getattr(X, "iloc", X)[rows]
    twin = sharded(backend, picked, y[rows], weight=whole.get_weight()[rows], ref=whole)
    assert model_of(train(on(backend), part)) == model_of(train(REFERENCE, twin))
    assert whole.slice([]).num_row() == 0


def test_cross_validation(backend):
    X, y = make_regression(600)
    X = np.round(X * 2).clip(-3, 3)  # Each fold holds every value, so its own cuts are the same.
    results = [
        xgb.cv(on(backend, 2), matrix, 3, nfold=3, as_pandas=False)
        for matrix in (sharded(backend, X, y), xgb.DMatrix(X, y))
    ]
    assert results[0] == results[1]


def test_setters_and_resharding_never_sketch_again(backend):
    X, y = make_regression()
    before = bytes_held()
    matrix, plain = sharded(backend, X), xgb.DMatrix(X, y)
    train(REFERENCE, plain)
    with counting() as rise:
        for target in (matrix, plain):
            target.set_info(label=-y, weight=np.abs(y), base_margin=y / 2)
        for n_shards in (1, 7, 2):
            booster = train(on(backend, n_shards), matrix)
            assert len(shardwood.placement(matrix)) == n_shards
            assert model_of(booster) == model_of(train(REFERENCE, plain))
    assert rise["sketches"] == 0
    del matrix, plain, booster, target
    assert bytes_held() == before


def test_continuation_on_the_same_cuts(backend):
    X, y = make_regression()
    matrix = sharded(backend, X, y)
    continued = train(on(backend), matrix, 2, xgb_model=train(on(backend), matrix, 2))
    assert model_of(continued) == model_of(train(REFERENCE, xgb.DMatrix(X, y), 4))


def test_categories_are_matched_to_the_model_by_name(backend):
    frame, y = make_frame()
    dtrain = sharded(backend, frame, y)
    booster = train(on(backend), dtrain, 2)
    other = frame.assign(
        many=frame["many"].cat.reorder_categories(frame["many"].cat.categories[::-1])
    )
    expected = model_of(train(on(backend), dtrain, 2, xgb_model=booster))
    for data, types in ((other, None), ([frame[:50], other[50:]], booster.get_categories())):
        matrix = sharded(backend, data, y, ref=dtrain, feature_types=types)
        np.testing.assert_array_equal(booster.predict(matrix), booster.predict(dtrain))
        assert model_of(train(on(backend), matrix, 2, xgb_model=booster)) == expected


def test_thresholds_between_the_cuts_are_refused(backend):
    X, y = make_regression()
    booster = train(on(backend), xgb.DMatrix(X + 0.01, y))
    matrix = sharded(backend, X, y)
    for use in (
        lambda: booster.predict(matrix),
        lambda: booster.predict(matrix, pred_contribs=True),
        lambda: booster.eval(matrix),
        lambda: xgb.train(on(backend), matrix, 1, xgb_model=booster),
    ):
        with pytest.raises(xgb.core.XGBoostError, match=r"not one of the cuts.*ref="):
            use()
    assert_trains_as(matrix, xgb.DMatrix(X, y), backend)


def test_what_needs_the_values_is_refused(backend):
    X, y = make_regression()
    matrix = sharded(backend, X, y)
    with pytest.raises(xgb.core.XGBoostError, match="max_bin is 16, but this ShardedDMatrix"):
        xgb.train(on(backend) | {"max_bin": 16}, matrix)
    for params in (
        STOCK,
        {"tree_method": "approx"},
        {"tree_method": "exact"},
        {"booster": "gblinear"},
    ):
        with pytest.raises(xgb.core.XGBoostError, match="tree_method=shard_hist"):
            xgb.train(params, matrix)
    matrix.feature_types = list("cqqq")
    with pytest.raises(xgb.core.XGBoostError, match="feature_types has changed"):
        xgb.train(on(backend), matrix)


@pytest.mark.parametrize("name", ["XGBClassifier", "XGBRanker", "XGBRFRegressor"])
def test_estimators_keep_values_only_to_continue_a_model(backend, name, monkeypatch):
    X, y = make_regression(400)
    y = (y > 0).astype(int)
    extra = {"qid": np.arange(400) // 20} if name == "XGBRanker" else {}
    kinds = []

    def spy(params, dtrain, *arguments, **options):
        kinds.append((type(dtrain), dtrain._keeps))
        return xgb.train(params, dtrain, *arguments, **options)

    monkeypatch.setattr(xgb.sklearn, "train", spy)
    kind = getattr(shardwood, name)
    first = kind(n_estimators=2, max_bin=32, **on(backend, 2)).fit(X, y, **extra)
    kind(n_estimators=2, **on(backend, 2)).fit(X + 0.01, y, xgb_model=first, **extra)
    assert kinds == [(ShardedDMatrix, "bins"), (ShardedDMatrix, "values")]


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    sharded("cpu", *make_regression())
    assert sys.stderr.getvalue().strip() == ""
    monkeypatch.setattr(_filler, "_PROGRESS_DELAY_SECONDS", 0)
    sharded("cpu", *make_regression())
    assert ("ShardedDMatrix" in sys.stderr.getvalue()) == terminal


@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 2]])
def test_the_classifier_finds_its_classes_and_evaluates_the_training_matrix(backend, classes):
    X, _ = make_regression(300)
    y = np.resize(classes, 300)
    classifier = shardwood.XGBClassifier(n_estimators=2, **on(backend))
    classifier.fit(X, y, eval_set=[(X, y), (X + 1, y)], verbose=False)
    assert classifier.classes_.tolist() == classes
    twin = xgb.XGBClassifier(n_estimators=2, **REFERENCE)
    twin.fit(X, y, eval_set=[(X, y), (X + 1, y)], verbose=False)
    assert classifier.evals_result() == twin.evals_result()
    with pytest.raises(ValueError, match="Invalid classes"):
        classifier.fit(X, y * 2)
