"""Under the accelerator, `xgboost.dask` runs on Shardwood, on workers that have no accelerator."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

pytest.importorskip("distributed")

import dask.dataframe as dd
import xgboost.dask

import shardwood
from clusters import WorldIs, chunked, cluster_of, total
from shardwood import dask as sdask
from support import REFERENCE, make_frame, make_regression, model_of, shard_param, train

X, Y = make_regression(600, missing=0.1)
SIZES = [170, 1, 229, 90, 110]
PARAMS = {"device": "cpu", "max_depth": 3, "subsample": 0.7, "max_bin": 16}


@pytest.fixture(scope="module")
def shared_client():
    with cluster_of(2) as client:
        yield client


@pytest.fixture
def client(shared_client):
    shardwood.accel._switch(True)
    yield shared_client
    shardwood.accel._switch(False)


@pytest.mark.parametrize("method", [{}, {"tree_method": "hist"}])
@pytest.mark.parametrize("kind", ["DaskDMatrix", "DaskQuantileDMatrix"])
def test_train_and_predict(client, kind, method):
    dX, whole = chunked(X, SIZES), xgb.DMatrix(X, Y)
    matrix = getattr(xgboost.dask, kind)(client, dX, chunked(Y, SIZES))
    booster = None
    for _ in range(2):  # The second time, it continues the first model.
        result = xgboost.dask.train(
            client, PARAMS | method, matrix, 2, xgb_model=booster, callbacks=[WorldIs(2)]
        )
        booster = result["booster"]
    expected = train(PARAMS | REFERENCE, whole, 4)
    assert model_of(booster) == model_of(expected)
    assert shard_param(booster) is None

    before = total(client, "rows_predicted")
    for found in (
        xgboost.dask.predict(client, booster, matrix),
        xgboost.dask.predict(client, result, dX),
        xgboost.dask.inplace_predict(client, client.scatter(booster), dX),
    ):
        np.testing.assert_array_equal(found.compute(), expected.predict(whole))
    assert total(client, "rows_predicted") - before >= 3 * 600


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("name", ["Regressor", "Classifier", "RFRegressor", "RFClassifier"])
def test_estimators(client, name):
    frame, y = make_frame(600)
    y = np.digitize(y, [0, 1.5])
    options = PARAMS | {"n_estimators": 2}
    alone = getattr(shardwood, f"XGB{name}")(**options).fit(frame, y, eval_set=[(frame, y)])
    dframe, dy = (dd.from_pandas(each, npartitions=4) for each in (frame, pd.Series(y)))
    before = total(client, "trees_grown")
    model = getattr(xgboost.dask, f"DaskXGB{name}")(**options)
    model.fit(dframe, dy, eval_set=[(dframe, dy)])
    assert total(client, "trees_grown") > before
    assert model_of(model.get_booster()) == model_of(alone.get_booster())
    assert (model.evals_result(), model.tree_method) == (alone.evals_result(), None)
    for method in ("predict", "apply"):
        found = getattr(model, method)(dframe).compute()
        np.testing.assert_array_equal(found, getattr(alone, method)(frame))


def test_a_ranker_keeps_its_queries_whole(client):
    qid, y = np.arange(600) // 37, (Y > 0) * 1
    alone = shardwood.XGBRanker(**PARAMS, n_estimators=2).fit(X, y, qid=qid)
    options = {"n_estimators": 2, "allow_group_split": True, "callbacks": [WorldIs(2)]}
    model = xgboost.dask.DaskXGBRanker(**PARAMS, **options)
    model.fit(chunked(X, SIZES), chunked(y, SIZES), qid=chunked(qid, SIZES))
    assert model_of(model.get_booster()) == model_of(alone.get_booster())


def test_hist_in_shardwoods_own_interface_is_taken_too(client):
    matrix = sdask.DaskDMatrix(client, chunked(X, SIZES), chunked(Y, SIZES))
    result = sdask.train(
        client, PARAMS | {"tree_method": "hist"}, matrix, 2, callbacks=[WorldIs(2)]
    )
    assert model_of(result["booster"]) == model_of(train(PARAMS | REFERENCE, xgb.DMatrix(X, Y), 2))


@pytest.mark.parametrize(("is_on", "params"), [(True, {"tree_method": "approx"}), (False, {})])
def test_the_rest_is_left_to_xgboost(client, is_on, params):
    shardwood.accel._switch(is_on)
    matrix = xgboost.dask.DaskDMatrix(client, chunked(X, SIZES), chunked(Y, SIZES))
    before = [total(client, counter) for counter in ("trees_grown", "rows_predicted")]
    first = xgboost.dask.train(client, params, matrix, 2)["booster"]
    found = xgboost.dask.predict(client, first, matrix).compute()
    assert np.corrcoef(found, Y)[0, 1] > 0.5
    # A booster keeps its tree method when it is trained further.
    further = xgboost.dask.train(client, {}, matrix, 1, xgb_model=first)["booster"]
    assert further.num_boosted_rounds() == 3
    assert [total(client, counter) for counter in ("trees_grown", "rows_predicted")] == before
