"""A QuantileDMatrix whose cuts do not suit the model never gives wrong numbers silently."""

import warnings

import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal

import shardwood
from sharded_support import Batches, batches_of
from support import counting, make_regression, model_of, on, train

X, Y = make_regression(600, missing=0.1)
OTHER_X, OTHER_Y = make_regression(300, missing=0.1, seed=1)
REFUSAL = "not one of the cuts of this QuantileDMatrix.*Put these rows in a DMatrix"
MODES = [{}, {"iteration_range": (1, 3)}, {"pred_leaf": True}, {"pred_contribs": True}]


@pytest.fixture(params=["in memory", "external memory"])
def quantiles(request, tmp_path):
    """Makes a matrix of the other rows."""

    def make(**options):
        if request.param == "in memory":
            return xgb.QuantileDMatrix(OTHER_X, OTHER_Y, **options)
        batches = batches_of(OTHER_X, OTHER_Y, 100)
        source = Batches(lambda _: batches, cache_prefix=str(tmp_path / "cache"))
        return xgb.ExtMemQuantileDMatrix(source, **options)

    return make


@pytest.mark.parametrize("mode", MODES)
def test_prediction_is_refused_with_the_remedy(backend, quantiles, mode):
    booster = train(on(backend), xgb.DMatrix(X, Y))
    matrix = quantiles(ref=xgb.QuantileDMatrix(X[:100]))
    for _ in range(2):
        with pytest.raises(xgb.core.XGBoostError, match=REFUSAL):
            booster.predict(matrix, **mode)


@pytest.mark.parametrize("mode", MODES)
def test_without_a_reference_it_warns_and_gives_what_hist_gives(backend, quantiles, mode):
    booster, matrix = train(on(backend), xgb.DMatrix(X, Y)), quantiles()
    with counting() as rise, pytest.warns(UserWarning, match="only approximate.*" + REFUSAL):
        found = booster.predict(matrix, **mode)
    assert rise["rows_predicted"] == len(OTHER_X)
    expected = xgb.Booster(model_file=booster.save_raw()).predict(matrix, **mode)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_reference_to_a_plain_matrix_does_not_give_the_models_cuts(backend):
    many_rows, labels = make_regression(40_000, 2)
    dtrain = xgb.DMatrix(many_rows, labels)
    booster = train(on(backend), dtrain)
    with pytest.raises(xgb.core.XGBoostError, match=REFUSAL):
        booster.predict(xgb.QuantileDMatrix(many_rows[:50], ref=dtrain))


@pytest.mark.parametrize("mode", MODES)
def test_the_training_matrixs_cuts_give_exact_results(backend, quantiles, mode):
    dtrain = xgb.QuantileDMatrix(X, Y)
    matrix = quantiles(ref=dtrain)
    with warnings.catch_warnings(action="error"):
        booster = train(on(backend), dtrain, evals=[(dtrain, "train"), (matrix, "valid")])
        found = booster.predict(matrix, **mode)
    assert_array_equal(found, booster.predict(xgb.DMatrix(OTHER_X), **mode))


def test_trees_added_after_a_prediction_are_checked_too(backend):
    dtrain = xgb.QuantileDMatrix(X, Y)
    booster, first = train(on(backend), dtrain, 2), xgb.QuantileDMatrix(X, ref=dtrain)
    booster.predict(first)
    booster.update(xgb.DMatrix(OTHER_X, OTHER_Y), 2)
    with pytest.raises(xgb.core.XGBoostError, match="Tree 2 splits"):
        booster.predict(first)
    expected = booster.inplace_predict(X, iteration_range=(0, 2))
    assert_array_equal(booster.predict(first, iteration_range=(0, 2)), expected)


@pytest.mark.parametrize("custom_metric", [None, lambda found, _: ("mean", found.mean())])
def test_training_warns_once_of_an_evaluation_set_and_goes_on(backend, custom_metric):
    many_rows, labels = make_regression(40_000, 2)
    dtrain = xgb.DMatrix(many_rows, labels)
    evals = [(xgb.QuantileDMatrix(many_rows[:50], labels[:50], ref=dtrain), "valid")]
    with pytest.warns(UserWarning, match="only approximate.*" + REFUSAL) as caught:
        booster = train(on(backend), dtrain, evals=evals, custom_metric=custom_metric)
    assert len(caught) == 1
    assert model_of(booster) == model_of(train(on(backend), dtrain))


@pytest.mark.filterwarnings("ignore:.*(GPU|runs on the CPU)")
def test_the_accelerator_warns_and_predicts_from_the_bins(quantiles):
    stock = xgb.train({}, xgb.DMatrix(X, Y), 3)
    expected = stock.inplace_predict(OTHER_X)
    shardwood.accel._switch(True)
    try:
        booster = xgb.Booster(model_file=stock.save_raw())
        matrix = quantiles(ref=xgb.QuantileDMatrix(OTHER_X))
        with counting() as rise, pytest.warns(UserWarning, match="only approximate"):
            found = booster.predict(matrix)
    finally:
        shardwood.accel._switch(False)
    assert rise["rows_predicted"] == len(OTHER_X)
    assert np.corrcoef(found, expected)[0, 1] > 0.99
