"""Under the accelerator, unchanged code runs on Shardwood and still does all that it did."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import shardwood
from sharded_support import Batches, batches_of
from support import REFERENCE, bytes_held, counting, make_frame, make_regression, model_of, train

pytestmark = pytest.mark.filterwarnings("ignore:.*(GPU|runs on the CPU)")
X, Y = make_regression(missing=0.1)
DEFAULT_DEVICE = "cuda:0" if shardwood.visible_gpus() > 0 else "cpu"


@pytest.fixture(autouse=True)
def accelerator():
    shardwood.accel._switch(True)
    yield
    shardwood.accel._switch(False)


def without_accelerator(call):
    shardwood.accel._switch(False)
    try:
        return call()
    finally:
        shardwood.accel._switch(True)


def devices(thing):
    return [shard["device"] for shard in shardwood.placement(thing)]


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
@pytest.mark.parametrize(
    ("params", "device"),
    [
        ({}, DEFAULT_DEVICE),
        ({"tree_method": "hist", "device": "cuda"}, DEFAULT_DEVICE),
        ({"tree_method": "auto", "device": "cuda:0"}, DEFAULT_DEVICE),
        ({"device": "cpu"}, "cpu"),
    ],
    ids=str,
)
def test_hist_gives_the_model_of_shard_hist(kind, params, device):
    dtrain = kind(X, Y)
    assert type(dtrain) is kind and devices(dtrain) == [DEFAULT_DEVICE]
    booster = train(params, dtrain)
    assert devices(booster) == devices(dtrain) == [device]
    expected = without_accelerator(lambda: train(REFERENCE, xgb.DMatrix(X, Y)))
    assert model_of(booster) == model_of(expected)


@pytest.mark.parametrize(
    "params",
    [
        {"tree_method": "exact"},
        {"tree_method": "approx"},
        {"updater": "grow_quantile_histmaker"},
        {"booster": "gblinear", "updater": "coord_descent"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*updater")
def test_other_methods_stay_xgboosts(params):
    def fit():
        booster = xgb.train(params | {"nthread": 1}, xgb.DMatrix(X, Y), 3)
        estimator = xgb.XGBRegressor(**params, n_jobs=1, n_estimators=3).fit(X, Y)
        assert devices(booster) == devices(estimator) == []
        return model_of(booster), model_of(estimator.get_booster())

    with counting() as rise:
        models = fit()
    assert rise["trees_grown"] == 0 and models == without_accelerator(fit)


@pytest.mark.parametrize("name", ["XGBClassifier", "XGBRegressor", "XGBRanker", "XGBRFClassifier"])
def test_the_estimators(name):
    frame, y = make_frame()
    y, ranking = (y > 0).astype(int), {"qid": np.arange(len(y)) // 30} if "Rank" in name else {}
    model = getattr(xgb, name)(n_estimators=3).fit(frame, y, **ranking)
    ours = getattr(shardwood, name)(n_estimators=3, n_gpus=0).fit(frame, y, **ranking)
    assert devices(model) == [DEFAULT_DEVICE] and model.tree_method is None
    assert model_of(model.get_booster()) == model_of(ours.get_booster())
    assert_array_equal(model.apply(frame), ours.apply(frame))


def test_cross_validation():
    expected = without_accelerator(lambda: xgb.cv(REFERENCE, xgb.DMatrix(X, Y), 3))
    with counting() as rise:
        assert xgb.cv({}, xgb.DMatrix(X, Y), 3).equals(expected)
    assert rise["trees_grown"] == 9


def test_a_model_predicts_on_shardwood_however_it_was_loaded(tmp_path):
    stock = without_accelerator(lambda: xgb.XGBRegressor(n_estimators=3).fit(X, Y))
    expected = stock.predict(X)
    stock.save_model(tmp_path / "model.json")
    booster, estimator = xgb.Booster(), xgb.XGBRegressor()
    for each in (booster, estimator):
        each.load_model(tmp_path / "model.json")
    for loaded in (
        booster,
        estimator.get_booster(),
        xgb.Booster(model_file=tmp_path / "model.json"),
        pickle.loads(pickle.dumps(stock)).get_booster(),
        copy.copy(stock.get_booster()),
        stock.get_booster()[:3],
    ):
        with counting() as rise:
            assert_array_equal(loaded.inplace_predict(X), expected)
        assert rise["rows_predicted"] == len(X) and devices(loaded) == []


def test_the_choice_of_the_cpu_survives_a_pickle():
    booster = pickle.loads(pickle.dumps(train({"device": "cpu"}, xgb.DMatrix(X, Y))))
    booster.update(xgb.DMatrix(X, Y), 5)
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    assert devices(booster) == ["cpu"] and config["accel_param"]["device"] == "cpu"


@pytest.mark.parametrize("params", [{}, {"device": "cpu"}], ids=str)
def test_what_it_saves_does_not_turn_shardwood_on(params):
    stored = pickle.dumps(xgb.XGBRegressor(n_estimators=2, **params).fit(X, Y))
    assert b"shardwood" not in stored and b"shard_hist" not in stored
    with counting() as rise:
        without_accelerator(lambda: pickle.loads(stored).set_params(max_depth=2).predict(X))
    assert rise["rows_predicted"] == 0


def test_a_change_of_tree_method_in_mid_training():
    dtrain = xgb.DMatrix(X, Y)
    booster = xgb.Booster({}, [dtrain])
    with counting() as rise:
        for iteration, method in enumerate(["hist", "approx", "approx", "hist", "exact", "auto"]):
            booster.set_param("tree_method", method)
            booster.update(dtrain, iteration)
            assert_allclose(booster.predict(dtrain), booster.inplace_predict(X), atol=1e-5)
    assert rise["trees_grown"] == 3


@pytest.mark.filterwarnings("ignore:.*[Ee]mpty")
def test_rounds_without_rows_are_left_to_xgboost():
    def fit():
        return xgb.train({"device": "cpu"}, xgb.DMatrix(X[:0], Y[:0]), 2)

    assert model_of(fit()) == model_of(without_accelerator(fit))
    dtrain = xgb.DMatrix(X, Y)
    booster = train({}, dtrain, xgb_model=fit())
    assert_array_equal(booster.predict(dtrain), booster.inplace_predict(X))


def test_a_quantile_matrix_keeps_no_values():
    rows, labels = make_regression(40_000, 64)
    before = bytes_held()
    matrix = xgb.QuantileDMatrix(rows, labels)
    assert 0 < bytes_held() - before < 0.6 * rows.nbytes and matrix.num_row() == len(rows)


@pytest.mark.filterwarnings("ignore:.*updater")
def test_a_quantile_matrix_answers_as_xgboosts_does():
    # With so few rows, both find the same cuts.
    rows, labels = X[:60], Y[:60]
    foreign = without_accelerator(lambda: xgb.train({}, xgb.DMatrix(X, Y), 3))

    def answers():
        matrix = xgb.QuantileDMatrix(rows, labels, max_bin=16)
        exact = xgb.Booster({"tree_method": "exact"}, model_file=foreign)
        stock_hist = {"updater": "grow_quantile_histmaker", "max_bin": 16}
        return (
            *matrix.get_quantile_cut(),
            matrix.get_data().toarray(),
            copy.copy(foreign).predict(matrix),
            exact.predict(matrix),
            xgb.train(stock_hist, matrix, 2).inplace_predict(rows),
        )

    for ours, theirs in zip(answers(), without_accelerator(answers), strict=True):
        assert_array_equal(ours, theirs)


def test_a_quantile_matrix_refuses_what_xgboosts_does(tmp_path):
    matrix = xgb.QuantileDMatrix(X, Y, max_bin=16)
    for params, message in [
        ({}, "Inconsistent `max_bin`"),
        ({"tree_method": "approx", "max_bin": 16}, "Only `hist`"),
        ({"tree_method": "exact"}, "QuantileDMatrix"),
    ]:
        with pytest.raises(ValueError, match=message):
            xgb.train(params, matrix, 1)
    with pytest.raises(ValueError, match="QuantileDMatrix"):
        matrix.save_binary(tmp_path / "rows")


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
def test_a_validation_matrix_with_a_reference_is_exact(kind):
    dtrain = kind(X[:1500], Y[:1500])
    dvalid = xgb.QuantileDMatrix(X[1500:], Y[1500:], ref=dtrain)
    booster = train({}, dtrain, evals=[(dvalid, "valid")])
    assert_array_equal(booster.predict(dvalid), booster.inplace_predict(X[1500:]))


def test_an_iterator_for_a_quantile_matrix():
    matrix = xgb.QuantileDMatrix(Batches(lambda _: batches_of(X, Y, 300)))
    assert devices(matrix) and model_of(train({}, matrix)) == model_of(train({}, xgb.DMatrix(X, Y)))


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X.tolist(), {}),
        (pd.Series(X[:, 0], name="x"), {}),
        (np.nan_to_num(X), {"missing": 0, "feature_names": list("abcd")}),
        (np.nan_to_num(X, nan=np.inf), {"missing": np.inf}),
        (sparse.csc_matrix(np.nan_to_num(X)), {"feature_types": ["q"] * 4}),
        (make_frame(len(Y))[0], {"group": [1500, 500], "weight": [1, 2]}),
    ],
)
def test_a_matrix_holds_what_xgboosts_does(data, options, tmp_path):
    matrix = xgb.DMatrix(data, Y, **options)
    plain = without_accelerator(lambda: xgb.DMatrix(data, Y, **options))
    assert devices(matrix) and vars(matrix).keys() == vars(plain).keys()
    matrix.save_binary(tmp_path / "ours")
    plain.save_binary(tmp_path / "theirs")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()


def test_files_and_external_memory_are_read_by_xgboost_and_train_on_shardwood(tmp_path):
    expected = model_of(train({}, xgb.DMatrix(X, Y)))
    xgb.DMatrix(X, Y).save_binary(tmp_path / "rows")
    batches = Batches(lambda _: batches_of(X, Y, 300), cache_prefix=str(tmp_path / "cache"))
    for matrix in (xgb.DMatrix(tmp_path / "rows"), xgb.DMatrix(batches)):
        assert devices(matrix) == [] and model_of(train({}, matrix)) == expected


@pytest.mark.parametrize("kind", [xgb.DMatrix, xgb.QuantileDMatrix])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (np.zeros((2, 2, 2)), {}),
        (np.full((2, 2), np.inf), {}),
        (pd.DataFrame({"text": ["a", "b"]}), {}),
        (np.eye(2), {"label": [np.nan, 1]}),
        (np.eye(2), {"feature_names": ["a"]}),
        (np.eye(2), {"n_gpus": 0}),
    ],
)
def test_bad_input_gets_xgboosts_own_error(kind, data, options):
    def error():
        with pytest.raises((TypeError, ValueError)) as caught:
            kind(data, **options)
        return caught.type, str(caught.value).partition("Stack trace")[0].split("] ", 1)[-1]

    before = bytes_held()
    assert error() == without_accelerator(error) and bytes_held() == before


def test_an_estimators_bad_input_gets_xgboosts_own_error():
    with pytest.raises(ValueError, match="sample weight"):
        xgb.XGBRegressor().fit(X, Y, sample_weight=Y[:5] ** 2)


@pytest.mark.gpu
def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    rows, labels = cupy.asarray(X), cupy.asarray(Y > 0)
    model = xgb.XGBClassifier(n_estimators=3, device="cuda").fit(rows, labels)
    expected = xgb.XGBClassifier(n_estimators=3, device="cpu").fit(X, Y > 0)
    assert model_of(model.get_booster()) == model_of(expected.get_booster())
    assert_array_equal(model.apply(rows), expected.apply(X))
    booster = train({"objective": "binary:logistic"}, xgb.DMatrix(rows, labels), 3)
    assert_array_equal(booster.predict(xgb.DMatrix(rows)), expected.predict_proba(X)[:, 1])
