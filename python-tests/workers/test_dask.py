"""On any cluster, and however the data is cut, the model is that of one process."""

import contextlib
import functools
import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

pytest.importorskip("distributed")

import dask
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
from losses import QUERY_SIZES, make_fields
from shardwood import dask as sdask
from support import (
    REFERENCE,
    XGBOOST_RELEASE,
    make_frame,
    make_regression,
    make_sparse,
    model_of,
    train,
)

UNEVEN = [0, 170, 1, 0, 229, 90, 110]
OTHERWISE = [300, 0, 299, 1]
on_each_cluster = pytest.mark.parametrize("client", [1, 2, 3], indirect=True)
on_three = pytest.mark.parametrize("client", [3], indirect=True)


@pytest.fixture(scope="module")
def client_of():
    """Starts a cluster of each size once."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda n_workers: stack.enter_context(cluster_of(n_workers)))


@pytest.fixture
def client(request, client_of):
    client = client_of(request.param)
    with client.as_current(), dask.config.set(scheduler=client):
        yield client


def where(backend):
    return {"n_gpus": int(backend == "gpu")}


def both(client, X, sizes=UNEVEN, **fields):
    spread = {name: chunked(np.asarray(value), OTHERWISE) for name, value in fields.items()}
    return sdask.DaskDMatrix(client, chunked(X, sizes), **spread), xgb.DMatrix(X, **fields)


@on_each_cluster
def test_uneven_chunks_with_sampling(client, backend):
    X, y = make_regression(600, missing=0.1)
    rng = np.random.default_rng(0)
    spread, whole = both(client, X, label=y, weight=rng.random(600), base_margin=rng.random(600))
    params = SAMPLED | where(backend) | {"max_bin": 16, "n_shards": 2}
    assert_as_in_one_process(client, params, [spread], [whole])
    n_workers = len(client.nthreads())
    if backend == "gpu" and n_workers > 1:
        ranks = [each["nccl_ranks"] for each in client.run(shardwood.stats).values()]
        assert ranks == [n_workers] * n_workers


class CountRollCalls(xgb.callback.TrainingCallback):
    """Leaves those of each round after the first in the model's attributes."""

    def before_training(self, model):
        self.readings = []
        return model

    def after_iteration(self, model, epoch, evals_log):
        self.readings.append(shardwood.stats()["world_calls"])
        model.set_attr(roll_calls=str(np.diff(self.readings).tolist()))
        return False


@on_three
@pytest.mark.parametrize("n_classes", [1, 7])
def test_a_round_takes_one_roll_call_and_its_evaluation_another(client, backend, n_classes):
    X, y = make_regression(600)
    spread, _ = both(client, X, label=np.argsort(y) % 7)
    params = CPU | where(backend)
    if n_classes > 1:
        params |= {"objective": "multi:softprob", "num_class": n_classes}
    for evals, expected in [([], "[1, 1, 1]"), ([(spread, "train")], "[2, 2, 2]")]:
        result = train_on(client, params, spread, 4, callbacks=[CountRollCalls()], evals=evals)
        assert result["booster"].attr("roll_calls") == expected


@on_each_cluster
def test_three_sparse_chunks_of_one_row(client, backend):
    X = sparse.csr_matrix(np.array([[0, 0, 0, 1], [1, 0, 0, 1], [1, 0, 0, 0]], np.float32))
    y = np.array([1, 0, 0])
    spread = sdask.DaskDMatrix(client, chunked(X, [1, 1, 1]), chunked(y, [1, 1, 1]))
    params = (
        CPU | where(backend) | {"objective": "binary:logistic", "min_child_weight": 0, "eta": 1}
    )
    booster = assert_as_in_one_process(client, params, [spread], [xgb.DMatrix(X, y)])
    assert (sdask.predict(client, booster, spread).compute() > 0.5).tolist() == [True, False, False]


@on_each_cluster
def test_plain_xgboost_dask_works_once_the_plugin_is_loaded(client):
    X, y = make_regression(600)
    workers = sorted(client.nthreads())
    sdask.load_plugin(client)

    def placed(array):
        pieces = np.split(array, len(workers))
        futures = [
            client.scatter(piece, workers=[worker], hash=False)
            for piece, worker in zip(pieces, workers, strict=True)
        ]
        return client.persist(
            da.concatenate([da.from_delayed(each, pieces[0].shape, "f4") for each in futures])
        )

    matrix = xgboost.dask.DaskDMatrix(client, placed(X), placed(y))
    world = WorldIs(len(matrix.worker_map))
    result = xgboost.dask.train(client, CPU, matrix, 3, callbacks=[world])
    assert model_of(result["booster"]) == model_of(train(CPU, xgb.DMatrix(X, y), 3))


@on_three
@pytest.mark.parametrize(
    ("kind", "params"),
    [
        ("binary", {"objective": "binary:logistic", "eval_metric": ["auc", "aucpr", "ams@0.2"]}),
        (
            "class",
            {"objective": "multi:softprob", "num_class": 4, "eval_metric": ["auc", "merror"]},
        ),
        ("real", {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.7]}),
        ("reals", {"objective": "reg:absoluteerror", "multi_strategy": "multi_output_tree"}),
        ("censored", {"objective": "survival:cox"}),
        ("bounds", {"objective": "survival:aft"}),
        ("real", {"sampling_method": "gradient_based", "bootstrap": False, "rate_drop": 0.5}),
        ("real", {"grow_policy": "lossguide", "max_leaves": 5, "num_parallel_tree": 2}),
    ],
)
def test_intercepts_and_metrics_are_global(client, backend, kind, params):
    X, fields = make_fields(kind, weighted=True)
    spread, whole = both(client, X, **fields)
    X, fields = make_fields(kind, seed=1)
    on_one_worker, valid = both(client, X, [600], **fields)
    params = SAMPLED | where(backend) | params
    assert_as_in_one_process(client, params, [spread, on_one_worker], [whole, valid])


@on_three
@pytest.mark.parametrize("kind", ["real", "reals"])
def test_workers_without_rows(client, backend, kind):
    X, fields = make_fields(kind, weighted=True)
    spread, whole = both(client, X, [0, 600, 0], **fields)
    assert_as_in_one_process(client, SAMPLED | where(backend), [spread], [whole])


@on_three
def test_workers_without_partitions_sit_out(client):
    X, y = make_regression(600)
    spread, whole = both(client, X, [599, 1], label=y)
    assert_as_in_one_process(client, SAMPLED, [spread], [whole], world=2)


@on_three
def test_wide_sparse_chunks(client, backend):
    X, y = make_sparse(600, 200, 4)
    spread, whole = both(client, X, label=y)
    assert_as_in_one_process(client, SAMPLED | where(backend), [spread], [whole])


@on_three
@pytest.mark.gpu
@pytest.mark.parametrize("is_sparse", [False, True])
def test_cupy_chunks(client, is_sparse):
    cupy = pytest.importorskip("cupy")
    from cupyx.scipy.sparse import csr_matrix

    X, y = make_sparse(600, 200, 4) if is_sparse else make_regression(600)
    to_gpu = csr_matrix if is_sparse else cupy.asarray
    dX = chunked(X, [200, 1, 399]).map_blocks(to_gpu, meta=to_gpu(X[:1]))
    spread = sdask.DaskDMatrix(client, dX, chunked(y, OTHERWISE).map_blocks(cupy.asarray))
    whole = xgb.DMatrix(X, y)
    booster = assert_as_in_one_process(client, SAMPLED | where("gpu"), [spread], [whole])
    expected = booster.predict(whole)
    np.testing.assert_array_equal(sdask.predict(client, booster, dX).compute(), expected)
    if not is_sparse:
        found = sdask.inplace_predict(client, booster, dX).compute()
        np.testing.assert_array_equal(cupy.asnumpy(found), expected)


@on_three
def test_unknown_chunk_sizes_and_column_chunks(client):
    X, y = make_regression(600)
    dX, dy = da.from_array(X, chunks=(100, 2)), da.from_array(y, chunks=170)
    spread = sdask.DaskDMatrix(
        client,
        dX[dX[:, 0] > 0],
        dy[da.from_array(X[:, 0] > 0, chunks=170)],
        feature_weights=dy[:4] ** 2,
    )
    whole = xgb.DMatrix(X[X[:, 0] > 0], y[X[:, 0] > 0], feature_weights=y[:4] ** 2)
    assert spread.num_row() == whole.num_row()
    assert_as_in_one_process(client, SAMPLED, [spread], [whole])


class FeaturesAre(xgb.callback.TrainingCallback):
    def __init__(self, matrix):
        super().__init__()
        self.expected = matrix.feature_names, matrix.feature_types

    def after_iteration(self, model, epoch, evals_log):
        assert (model.feature_names, model.feature_types) == self.expected
        return False


@on_three
def test_workers_without_rows_name_the_features_too(client):
    frame, y = make_frame(60)
    spread = sdask.DaskDMatrix(client, with_own_categories(frame, [0, 60, 0]), chunked(y, [60]))
    result = train_on(client, CPU, spread, 1, callbacks=[FeaturesAre(xgb.DMatrix(frame))])
    assert result["booster"].feature_names == list(frame.columns)


@on_three
@pytest.mark.parametrize("sizes", [[1, 3, 0, 200, 396], [0, 600, 0]])
def test_categories_that_differ_between_partitions(client, backend, sizes):
    frame, y = make_frame(600)
    frame.loc[0, "many"] = None
    dframe = with_own_categories(frame, sizes)
    spread = [
        sdask.DaskDMatrix(client, dframe, dd.from_pandas(pd.Series(y), npartitions=2)),
        sdask.DaskDMatrix(client, with_own_categories(frame[:7], [3, 4]), chunked(y[:7], [7])),
    ]
    whole = [xgb.DMatrix(frame, y), xgb.DMatrix(frame[:7], y[:7])]
    booster = assert_as_in_one_process(client, SAMPLED | where(backend), spread, whole)
    for data in (spread[0], dframe):
        found = sdask.predict(client, booster, data).compute()
        np.testing.assert_array_equal(found, booster.predict(whole[0]))


@on_three
@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("pairs", ["topk", "mean"])
def test_queries_that_straddle_partitions(client, backend, shuffled, pairs):
    X, fields = make_fields("degrees")
    qid = np.repeat(np.arange(len(QUERY_SIZES)) * 3, QUERY_SIZES)
    if shuffled:
        qid = np.random.default_rng(0).permutation(qid)
    y, order = fields["label"], np.argsort(qid, kind="stable")
    spread = sdask.DaskDMatrix(
        client,
        chunked(X, [30, 0, 1, *[71] * 7, 72]),
        chunked(y, UNEVEN),
        qid=chunked(qid, OTHERWISE),
    )
    whole = xgb.DMatrix(X[order], y[order], qid=qid[order])
    params = SAMPLED | {"objective": "rank:ndcg", "lambdarank_pair_method": pairs}
    booster = assert_as_in_one_process(client, params | where(backend), [spread], [whole])
    found = sdask.predict(client, booster, spread).compute()
    np.testing.assert_array_equal(found, booster.predict(xgb.DMatrix(X)))


def squared_error(margins, matrix):
    return margins - matrix.get_label(), np.ones_like(margins)


@on_three
def test_custom_objective_early_stopping_and_continuation(client):
    X, y = make_regression(600)
    spread, whole = zip(both(client, X, label=y), both(client, X, label=-y), strict=True)
    options = {"obj": squared_error, "early_stopping_rounds": 2}
    booster = assert_as_in_one_process(client, SAMPLED, spread, whole, 9, **options)
    assert booster.num_boosted_rounds() == 3
    assert_as_in_one_process(client, SAMPLED, spread, whole, xgb_model=booster)


@on_three
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_predictions_are_those_of_one_process(client, n_outputs):
    X, fields = make_fields("real" if n_outputs == 1 else "reals")
    spread, whole = both(client, X, **fields)
    booster = train_on(client, CPU, spread)["booster"]

    before = total(client, "rows_predicted")
    for data in (spread, chunked(X, UNEVEN)):
        for options in ({}, {"pred_contribs": True}, {"pred_leaf": True}):
            found = sdask.predict(client, booster, data, **options).compute()
            np.testing.assert_array_equal(found, booster.predict(whole, **options))
    found = sdask.inplace_predict(client, booster, chunked(X, UNEVEN)).compute()
    np.testing.assert_array_equal(found, booster.predict(whole))
    margin = np.random.default_rng(0).random(found.shape)
    dX = da.from_array(X, chunks=(250, 1))
    found = sdask.inplace_predict(client, booster, dX, base_margin=chunked(margin, OTHERWISE))
    np.testing.assert_array_equal(found.compute(), booster.inplace_predict(X, base_margin=margin))
    assert total(client, "rows_predicted") - before >= 3 * 600


@on_three
@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize(
    "name", ["Regressor", "Classifier", "Ranker", "RFRegressor", "RFClassifier"]
)
def test_estimators_equal_those_of_one_process(client, name):
    X, fields = make_fields("class")
    y = fields["label"]
    extra = {"qid": np.arange(600) // 37} if name == "Ranker" else {}
    options = {"n_estimators": 2, "max_depth": 2, "subsample": 0.7, "bootstrap": True, "n_gpus": 0}
    expected = getattr(shardwood, f"XGB{name}")(**options).fit(X, y, **extra)

    callbacks = None if "RF" in name else [WorldIs(3)]
    model = getattr(sdask, f"DaskXGB{name}")(**options, callbacks=callbacks)
    model.client = client
    dX = chunked(X, UNEVEN)
    model.fit(dX, chunked(y, OTHERWISE), **{k: chunked(v, [600]) for k, v in extra.items()})
    assert model_of(model.get_booster()) == model_of(expected.get_booster())
    assert model.get_params()["tree_method"] == "shard_hist"
    model = pickle.loads(pickle.dumps(model))
    model.client = client
    for method in ["predict", "apply", *["predict_proba"] * ("Classifier" in name)]:
        found = getattr(model, method)(dX).compute()
        np.testing.assert_array_equal(found, getattr(expected, method)(X))


def weighted_squared_error(labels, margins, sample_weight):
    return sample_weight * (margins - labels), sample_weight


@on_three
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_an_estimator_passes_on_every_argument_of_fit(client):
    frame, y = make_frame(600)
    weight, margin = np.random.default_rng(0).random((2, 600))
    options = {"n_estimators": 9, "colsample_bynode": 0.5, "n_gpus": 0, "early_stopping_rounds": 2}
    options |= {"objective": weighted_squared_error, "eval_metric": "mae"}
    first = shardwood.XGBRegressor(n_estimators=1, n_gpus=0).fit(frame, y)

    def fit(model, X, cut):
        return model.fit(
            X,
            cut(y),
            sample_weight=cut(weight),
            base_margin=cut(margin),
            eval_set=[(X, cut(-y))],
            sample_weight_eval_set=[cut(margin)],
            base_margin_eval_set=[cut(weight)],
            feature_weights=np.arange(6.0),
            xgb_model=first,
            verbose=False,
        )

    expected = fit(shardwood.XGBRegressor(**options), frame, lambda values: values)
    dframe = dd.from_pandas(frame, npartitions=3)
    model = sdask.DaskXGBRegressor(**options, callbacks=[WorldIs(3)])
    fit(model, dframe, lambda values: chunked(values, OTHERWISE))
    assert model_of(model.get_booster()) == model_of(expected.get_booster())
    assert model.evals_result() == expected.evals_result()
    assert model.get_booster().num_boosted_rounds() < 10
    np.testing.assert_array_equal(model.predict(dframe).compute(), expected.predict(frame))


@on_three
@pytest.mark.parametrize(
    ("n_classes", "objective"),
    [(2, None), (2, "binary:logitraw"), (2, "multi:softprob"), (3, "multi:softmax")],
)
def test_a_classifier_chooses_its_objective_as_xgboosts_does(client, n_classes, objective):
    X, _ = make_regression(600)
    y = np.arange(600) * n_classes // 600  # Most partitions have only one class.
    dX, dy = chunked(X, [200, 200, 200]), chunked(y, [200, 200, 200])
    options = {"n_estimators": 1, "objective": objective}
    stock = xgboost.dask.DaskXGBClassifier(**options).fit(dX, dy)
    ours = sdask.DaskXGBClassifier(**options, n_gpus=0, callbacks=[WorldIs(3)]).fit(dX, dy)
    assert (ours.objective, ours.n_classes_) == (stock.objective, n_classes)
    local = shardwood.XGBClassifier(n_estimators=1, objective=stock.objective, n_gpus=0).fit(X, y)
    assert model_of(ours.get_booster()) == model_of(local.get_booster())
    np.testing.assert_allclose(ours.predict_proba(dX).compute(), local.predict_proba(X), 1e-6)


@on_three
def test_the_trackers_address_is_the_users_or_else_refused(client):
    spread, whole = both(client, make_regression(600)[0], label=np.arange(600))
    config = xgb.collective.Config(tracker_host_ip="127.0.0.1")
    expected = model_of(train(CPU, whole, 3))
    assert model_of(train_on(client, CPU, spread, coll_cfg=config)["booster"]) == expected
    with dask.config.set({"xgboost.scheduler_address": "127.0.0.1"}):
        if XGBOOST_RELEASE < (3, 5):
            with pytest.warns(FutureWarning, match="coll_cfg"):
                assert model_of(train_on(client, CPU, spread)["booster"]) == expected
        else:
            with pytest.raises(ValueError, match=r"scheduler_address.*coll_cfg"):
                train_on(client, CPU, spread)


@on_three
def test_an_asynchronous_client(client):
    X, y = make_regression(600)

    async def job():
        matrix = await sdask.DaskDMatrix(client, chunked(X, UNEVEN), chunked(y, OTHERWISE))
        result = await train_on(client, SAMPLED, matrix, world=3)
        return await client.compute(await sdask.predict(client, result, matrix))

    whole = xgb.DMatrix(X, y)
    expected = train(SAMPLED | REFERENCE, whole, 3).predict(whole)
    np.testing.assert_array_equal(client.sync(job), expected)

    options = {"n_estimators": 2, "n_gpus": 0}

    async def estimator_job():
        model = sdask.DaskXGBRegressor(**options)
        model.client = client
        await model.fit(chunked(X, UNEVEN), chunked(y, OTHERWISE))
        return await client.compute(await model.predict(chunked(X, UNEVEN)))

    expected = shardwood.XGBRegressor(**options).fit(X, y).predict(X)
    np.testing.assert_array_equal(client.sync(estimator_job), expected)


@on_three
def test_bad_input_is_refused_by_name(client):
    X, y = make_regression(600)
    dX, dy = chunked(X, UNEVEN), chunked(y, UNEVEN)
    with pytest.raises(ValueError, match="`data` has 600 rows, but `label` has 599"):
        sdask.DaskDMatrix(client, dX, dy[1:])
    with pytest.raises(TypeError, match="`weight` must be a Dask collection"):
        sdask.DaskDMatrix(client, dX, dy, weight=y)
    with pytest.raises(ValueError, match="`qid` must hold numbers"):
        sdask.DaskDMatrix(client, dX, dy, qid=dy * np.nan)
    ragged = dX.map_blocks(lambda block: block[:, : 3 + (len(block) > 1)], meta=X[:0])
    with pytest.raises(ValueError, match=r"number 1 has .*\(4,\), but number 2 has .*\(3,\)"):
        sdask.DaskDMatrix(client, ragged, dy)
    with pytest.raises(TypeError, match="takes a DaskDMatrix, not a DMatrix"):
        sdask.train(client, CPU, xgb.DMatrix(X, y))
    with pytest.raises(ValueError, match="shard_timeout must be a positive"):
        sdask.train(client, CPU | {"shard_timeout": -1}, sdask.DaskDMatrix(client, dX, dy))
