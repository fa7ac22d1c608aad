"""`shardwood.dask` takes all that `xgboost.dask` does, and its metrics see all rows."""

import inspect
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.base import clone
from sklearn.metrics import f1_score, median_absolute_error, ndcg_score

pytest.importorskip("distributed")

import dask.array as da
import dask.dataframe as dd
import xgboost.dask

import shardwood
from clusters import (
    CPU,
    SAMPLED,
    WorldIs,
    assert_as_in_one_process,
    chunked,
    cluster_of,
    total,
    train_on,
    with_own_categories,
)
from shardwood import dask as sdask
from support import REFERENCE, make_frame, make_regression, model_of, train

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")
X, Y = make_regression(600, missing=0.1)
SIZES = [170, 1, 229, 90, 110]


@pytest.fixture(scope="module")
def client():
    with cluster_of(2) as client:
        yield client


def test_every_public_name_is_there_with_the_same_parameters():
    assert set(xgboost.dask.__all__) <= set(sdask.__all__)
    for name in ("DaskDMatrix", "DaskQuantileDMatrix", "train", "predict", "inplace_predict"):
        ours, stock = (
            inspect.signature(getattr(m, name)).parameters for m in (sdask, xgboost.dask)
        )
        assert list(ours)[: len(stock)] == list(stock)


@pytest.mark.parametrize(
    "kind", [sdask.DaskQuantileDMatrix, xgboost.dask.DaskQuantileDMatrix, xgboost.dask.DaskDMatrix]
)
def test_each_class_of_matrix_gives_the_model_of_one_process(client, backend, kind):
    weight, margin = np.random.default_rng(0).random((2, 600))
    fields = {"label": Y, "weight": weight, "base_margin": margin}
    options = {"missing": -1.0, "feature_names": list("abcd"), "feature_weights": Y[:4] ** 2}
    filled = np.nan_to_num(X, nan=-1.0)
    whole = [xgb.DMatrix(filled, **fields, **options), xgb.DMatrix(2 * filled, -Y, **options)]
    options["feature_weights"] = chunked(options["feature_weights"], [4])
    if "Quantile" in kind.__name__:
        options["max_bin"] = 16
    fields = {name: chunked(values, SIZES) for name, values in fields.items()}
    dtrain = kind(client, chunked(filled, SIZES), **fields, **options)
    if "Quantile" in kind.__name__:
        options["ref"] = dtrain
    dvalid = kind(client, chunked(2 * filled, [600]), chunked(-Y, [600]), **options)
    params = SAMPLED | {"max_bin": 16, "n_gpus": int(backend == "gpu")}
    booster = assert_as_in_one_process(client, params, [dtrain, dvalid], whole)
    found = sdask.predict(client, booster, dtrain).compute()
    np.testing.assert_array_equal(found, booster.predict(whole[0]))
    assert_as_in_one_process(client, params, [dtrain, dvalid], whole, xgb_model=booster)


def test_a_quantile_matrix_must_fit_the_training(client):
    data = chunked(X, SIZES), chunked(Y, SIZES)
    dtrain = sdask.DaskQuantileDMatrix(client, *data, max_bin=16)
    with pytest.raises(ValueError, match="has max_bin=16, but the training has max_bin=256"):
        sdask.train(client, CPU, dtrain)
    other = sdask.DaskQuantileDMatrix(client, *data)
    evals = [(sdask.DaskQuantileDMatrix(client, *data, ref=other), "valid")]
    with pytest.raises(ValueError, match="must be the training matrix"):
        sdask.train(client, CPU | {"max_bin": 16}, dtrain, evals=evals)


def test_a_quantile_matrix_serves_xgboosts_tree_methods_too(client):
    dtrain = sdask.DaskQuantileDMatrix(client, chunked(X, SIZES), chunked(Y, SIZES))
    before = total(client, "trees_grown")
    for method in ("hist", "approx"):
        booster = sdask.train(client, {"tree_method": method}, dtrain)["booster"]
        assert np.corrcoef(booster.inplace_predict(X), Y)[0, 1] > 0.9
    assert total(client, "trees_grown") == before


def test_hist_gets_a_warning_that_xgboost_trains(client):
    arrays = chunked(X, SIZES), chunked(Y, SIZES)
    with pytest.warns(UserWarning, match='"hist" has XGBoost train'):
        sdask.train(client, {"tree_method": "hist"}, sdask.DaskDMatrix(client, *arrays), 1)
    with pytest.warns(UserWarning, match='"hist" has XGBoost train'):
        sdask.DaskXGBRegressor(n_estimators=1, tree_method="hist").fit(*arrays)


@pytest.mark.parametrize("method", ["hist", "approx"])
@pytest.mark.parametrize("sizes", [[300, 300], [0, 600]])
def test_xgboosts_tree_methods_take_categories_on_a_worker_without_rows(client, method, sizes):
    frame, y = make_frame(600)
    model = sdask.DaskXGBRegressor(n_estimators=3, tree_method=method)
    on_one_worker = dd.from_pandas(frame[:9], npartitions=1), chunked(y[:9], [9])
    model.fit(with_own_categories(frame, sizes), chunked(y, sizes), eval_set=[on_one_worker])
    errors = model.get_booster().inplace_predict(frame[:9]) - y[:9]
    found = model.evals_result()["validation_0"]["rmse"][-1]
    assert found == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)


def test_a_quantile_matrix_shows_its_data_as_xgboosts_does(client):
    def fit_first_column(margins, matrix):
        return margins - matrix.get_data().toarray()[:, 0], np.ones_like(margins)

    steps = np.random.default_rng(0).integers(1, 9, X.shape).astype("f")
    matrix = sdask.DaskQuantileDMatrix(client, chunked(steps, SIZES), chunked(Y, SIZES))
    found = train_on(client, CPU, matrix, obj=fit_first_column)["booster"]
    expected = train(CPU, xgb.QuantileDMatrix(steps, Y), 3, obj=fit_first_column)
    assert model_of(found) == model_of(expected)


def start_noting_matrices(dask_worker):
    """Note what the training matrix holds, and how much NumPy has allocated until it is built."""
    dask_worker.plain_train = xgb.train

    def note(params, dtrain, **options):
        _, allocated = tracemalloc.get_traced_memory()
        dask_worker.noted = dtrain._keeps, isinstance(dtrain, shardwood.ShardedDMatrix), allocated
        return dask_worker.plain_train(params, dtrain, **options)

    xgb.train = note
    tracemalloc.start()


def stop_noting_matrices(dask_worker):
    tracemalloc.stop()
    xgb.train = dask_worker.plain_train
    return vars(dask_worker).pop("noted", None)


def noted_matrices(client, work):
    client.run(start_noting_matrices)
    try:
        work()
    finally:
        noted = client.run(stop_noting_matrices)
    return list(noted.values())


@pytest.mark.parametrize(
    ("kind", "has_callback", "keeps"),
    [
        (sdask.DaskQuantileDMatrix, True, "quantiles"),
        (sdask.DaskDMatrix, False, "bins"),
        (sdask.DaskDMatrix, True, "values"),
    ],
)
def test_workers_keep_values_only_for_who_may_ask(client, kind, has_callback, keeps):
    matrix = kind(client, chunked(X, SIZES), chunked(Y, SIZES))
    callbacks = [WorldIs(2)] * has_callback
    noted = noted_matrices(client, lambda: sdask.train(client, CPU, matrix, 1, callbacks=callbacks))
    assert [each[:2] for each in noted] == [(keeps, True)] * 2


def test_a_worker_does_not_join_its_partitions(client):
    shape, parts = (5_000, 200), []
    for seed, worker in enumerate(sorted(client.nthreads()) * 3):
        block = np.random.default_rng(seed).integers(0, 4, shape).astype("f")
        parts.append(client.scatter(block, workers=[worker]))
    wide = da.concatenate([da.from_delayed(part, shape, "f") for part in parts])
    matrix = sdask.DaskQuantileDMatrix(client, wide, wide[:, 0])
    noted = noted_matrices(client, lambda: train_on(client, CPU, matrix, 1))
    assert max(allocated for _, _, allocated in noted) < block.nbytes


def test_arguments_may_come_by_position_with_xgboosts_warning(client):
    dX, dy, weight = chunked(X, SIZES), chunked(Y, SIZES), Y**2
    whole = xgb.DMatrix(X, Y, weight=weight)

    def warned(function, *arguments, **options):
        with pytest.warns(FutureWarning, match="as keyword args"):
            return function(*arguments, **options)

    for kind in (sdask.DaskDMatrix, sdask.DaskQuantileDMatrix):
        matrix = warned(kind, client, dX, dy, chunked(weight, SIZES))
        result = warned(sdask.train, client, CPU, matrix, 3, [(matrix, "own")])
        booster = result["booster"]
        assert model_of(booster) == model_of(train(CPU, whole, 3))
        assert list(result["history"]) == ["own"]
    found = warned(sdask.predict, client, booster, dX, False, np.nan, True).compute()
    np.testing.assert_array_equal(found, booster.predict(whole, pred_leaf=True))
    found = warned(sdask.inplace_predict, client, booster, dX, (0, 1)).compute()
    np.testing.assert_array_equal(found, booster.predict(whole, iteration_range=(0, 1)))

    model = sdask.DaskXGBRegressor(n_estimators=3, **CPU)
    warned(model.fit, dX, dy, chunked(weight, SIZES))
    assert model_of(model.get_booster()) == model_of(booster)
    forest = warned(sdask.DaskXGBRFRegressor, 0.5, 0.6, n_gpus=0)
    assert (clone(forest).learning_rate, forest.subsample, forest.n_gpus) == (0.5, 0.6, 0)
    ranker = warned(sdask.DaskXGBRanker, "rank:pairwise", n_estimators=2, n_gpus=0)
    qid = np.arange(600) // 20
    warned(ranker.fit, dX, dy, None, chunked(qid, SIZES))
    alone = shardwood.XGBRanker(objective="rank:pairwise", n_estimators=2, n_gpus=0)
    assert model_of(ranker.get_booster()) == model_of(alone.fit(X, Y, qid=qid).get_booster())


@pytest.mark.parametrize("kind", [sdask.DaskDMatrix, sdask.DaskQuantileDMatrix])
@pytest.mark.parametrize("sizes", [[1, 99, 200], [0, 300]])
def test_continuation_on_frames_with_other_levels(client, kind, sizes):
    frame, y = make_frame(600)
    first = train(SAMPLED | REFERENCE, xgb.DMatrix(frame, y), 2)
    rows = np.flatnonzero((frame["few"] != "p") & (frame["many"] != "level03"))[:300]
    same_codes, y = frame.iloc[rows].reset_index(drop=True), y[rows]
    whole = xgb.DMatrix(same_codes, y)
    levels = frame["many"].cat.categories[::-1]
    other_codes = same_codes.assign(many=same_codes["many"].cat.reorder_categories(levels))
    spread = [
        kind(client, with_own_categories(other_codes, sizes), chunked(y, sizes)) for _ in range(2)
    ]
    assert_as_in_one_process(client, SAMPLED, spread, [whole, whole], xgb_model=first)


def test_continuation_names_a_level_that_the_model_lacks(client):
    frame, y = make_frame(600)
    first = train(REFERENCE, xgb.DMatrix(frame, y), 1)
    frame["few"] = frame["few"].cat.rename_categories({"p": "novel"})
    matrix = sdask.DaskDMatrix(client, with_own_categories(frame, SIZES), chunked(y, SIZES))
    with pytest.raises(sdask.WorkerError, match="novel"):
        train_on(client, CPU, matrix, xgb_model=first)


@pytest.mark.parametrize(
    "name_of",
    [
        pytest.param(lambda q: q.map("query {:03}".format), id="strings"),
        pytest.param(lambda q: q.map("query {:03}".format).astype("category"), id="categories"),
        pytest.param(lambda q: q / 8 - 2, id="fractions"),
        pytest.param(lambda q: q * 2**32, id="64 bits"),
    ],
)
def test_queries_may_have_any_names(client, name_of):
    qid = np.random.default_rng(0).integers(0, 30, 600)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=(Y > 0) * 1, q=name_of(pd.Series(qid)))
    options = {"n_estimators": 3, "n_gpus": 0, "subsample": 0.7}
    order = np.argsort(qid, kind="stable")
    ordered = frame.iloc[order]
    alone = shardwood.XGBRanker(**options).fit(ordered[list("abcd")], ordered.y, qid=qid[order])
    spread = with_own_categories(frame, SIZES)
    model = sdask.DaskXGBRanker(**options, callbacks=[WorldIs(2)])
    model.fit(spread[list("abcd")], spread.y, qid=spread.q)
    assert model_of(model.get_booster()) == model_of(alone.get_booster())


def test_a_query_without_a_name_is_refused(client):
    qid = dd.from_pandas(pd.Series(["a", None, "b"] * 200), npartitions=2)
    with pytest.raises(ValueError, match="`qid` must hold numbers or names, and none may be miss"):
        sdask.DaskDMatrix(client, chunked(X, SIZES), qid=qid)


def f1_loss(labels, probabilities, sample_weight):
    found = probabilities.argmax(axis=1)
    return 1 - f1_score(labels, found, average="macro", sample_weight=sample_weight)


def ndcg_loss(labels, scores):
    return 1 - ndcg_score([labels], [scores]) if len(labels) > 1 else 0.0


@pytest.mark.parametrize("sizes", [[300], [7, 100, 0, 193]], ids=["on one worker", "uneven"])
@pytest.mark.parametrize(
    ("name", "labels", "metric"),
    [
        ("Regressor", Y, median_absolute_error),
        ("Regressor", np.c_[Y, -(Y**2)], median_absolute_error),
        ("Classifier", np.digitize(Y, [-0.5, 0.5]), f1_loss),
        ("Ranker", np.digitize(Y, [-0.5, 0.5]), ndcg_loss),
    ],
    ids=["median", "two targets", "F1", "queries"],
)
def test_a_custom_metric_stops_where_one_process_does(client, name, labels, metric, sizes):
    rng = np.random.default_rng(0)
    noisy = np.where((rng.random(300) < 0.3), rng.permutation(labels[300:]).T, labels[300:].T).T
    weight = rng.random(300)
    options = {"n_estimators": 30, "eval_metric": metric, "early_stopping_rounds": 2, "n_gpus": 0}

    def fit(model, cut, cut_valid):
        extra = {"sample_weight_eval_set": [cut_valid(weight)]} if name == "Classifier" else {}
        if name == "Ranker":
            qid = np.arange(300) // 11
            extra = {"qid": cut(qid), "eval_qid": [cut_valid(qid)]}
        evals = [(cut_valid(X[300:]), cut_valid(noisy))]
        return model.fit(cut(X[:300]), cut(labels[:300]), eval_set=evals, verbose=False, **extra)

    alone = fit(getattr(shardwood, f"XGB{name}")(**options), np.asarray, np.asarray)
    model = getattr(sdask, f"DaskXGB{name}")(**options, callbacks=[WorldIs(2)])
    fit(model, lambda a: chunked(a, [100] * 3), lambda a: chunked(a, sizes))
    assert model.evals_result() == alone.evals_result()
    assert model.best_iteration == alone.best_iteration < 27


@pytest.mark.gpu
def test_cupy_partitions_reach_the_shards_on_their_gpu(client):
    cupy = pytest.importorskip("cupy")
    dX = chunked(X, SIZES).map_blocks(cupy.asarray, meta=cupy.empty((0, 4), "f"))
    matrix = sdask.DaskQuantileDMatrix(client, dX, chunked(Y, SIZES).map_blocks(cupy.asarray))
    kinds = client.gather(client.map(lambda part: type(part["data"]), matrix._parts))
    assert kinds == [cupy.ndarray] * len(SIZES)
    whole = xgb.DMatrix(X, Y)
    booster = assert_as_in_one_process(client, SAMPLED | {"n_gpus": 1}, [matrix], [whole])
    found = sdask.predict(client, booster, matrix).compute()
    np.testing.assert_array_equal(found, booster.predict(whole))
