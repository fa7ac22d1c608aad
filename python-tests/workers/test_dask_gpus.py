"""Workers that see the same GPUs take different ones. The GPUs that they see here are made up."""

import ctypes
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import xgboost as xgb

pytest.importorskip("distributed")

import distributed

import shardwood
from clusters import chunked, cluster_of, train_on
from shardwood import _machine, _workers
from shardwood import dask as sdask
from shardwood.dask import _gpus
from support import REFERENCE, make_regression, model_of, shard_param, train

X, Y = make_regression(200)


@pytest.mark.parametrize(
    ("seen", "expected"),
    [
        pytest.param(["abcd", "bcda", "cdab", "dabc"], [[0]] * 4, id="dask-cuda"),
        pytest.param(["abcd", "bcda"], [[0], [0]], id="dask-cuda with fewer workers"),
        pytest.param(["abcd", "abcd"], [[0, 1], [2, 3]], id="the same view"),
        pytest.param(["abcd"] * 3, [[0], [1], [2]], id="equal shares"),
        pytest.param(["ab", "ab", "cd", "cd", "ef"], [[0], [1], [0], [1], []], id="machines"),
        pytest.param(["ab", "cd", ""], [[], [], []], id="nothing shared"),
        pytest.param(["ab", "a"], [[1], [0]], id="one has no choice"),
        pytest.param(["abc", "abc", "bca"], [[0], [2], [0]], id="an own first GPU is kept"),
        pytest.param(["ab"] * 3, [[0], [1], []], id="too few GPUs"),
        pytest.param([], [], id="no workers"),
    ],
)
def test_no_gpu_is_dealt_twice(seen, expected):
    assert _workers.deal_gpus(seen) == expected


def test_uuids_keep_their_zero_bytes(monkeypatch):
    uuids = [bytes(15) + b"a", bytes(15) + b"b"]

    def answer(pointer, value):
        ctypes.memmove(pointer, value, len(value))
        return 0

    driver = SimpleNamespace(
        cuDeviceGetCount=lambda count: answer(count, bytes(ctypes.c_int(2))),
        cuDeviceGetUuid_v2=lambda uuid, gpu: answer(uuid, uuids[gpu]),
    )
    monkeypatch.setattr(_machine, "visible_gpus", lambda: 2)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: driver)
    assert _machine.gpu_uuids() == uuids


@pytest.mark.gpu
def test_real_gpus_have_different_uuids():
    uuids = _machine.gpu_uuids()
    assert 0 < len(uuids) == len(set(uuids) - {bytes(16)})


def build_matrices_on_cpu(dask_worker):
    """Note the GPUs that each matrix is meant for."""
    plain_init = shardwood.ShardedDMatrix.__init__

    def init(matrix, data, **options):
        dask_worker.meant = options.get("gpu_ids", "")
        plain_init(matrix, data, **options | {"n_gpus": 0})

    shardwood.ShardedDMatrix.__init__ = init


@pytest.fixture(scope="module")
def client():
    with cluster_of(2) as client:
        client.run(build_matrices_on_cpu)
        yield client


def show_gpus(client, *views):
    """Let each worker see these GPUs. With None, it fails if it is asked."""

    def show(view):
        _gpus.gpu_uuids = lambda: list(view)

    for worker, view in zip(sorted(client.nthreads()), views, strict=True):
        client.run(show, view, workers=[worker])


def gpus_in_training(client, params, **options):
    """Return the booster, and the `gpu_ids` with which each worker's matrix and booster began."""

    class NoteAndTakeCpu(xgb.callback.TrainingCallback):
        def before_training(self, model):
            worker = distributed.get_worker()
            worker.noted = _workers.settings_of(model)["gpu_ids"]
            assert vars(worker).pop("meant") == worker.noted
            model.set_param("n_gpus", 0)
            return model

    matrix = sdask.DaskDMatrix(client, chunked(X, [100, 100]), chunked(Y, [100, 100]))
    booster = train_on(client, params, matrix, callbacks=[NoteAndTakeCpu()], **options)["booster"]
    noted = client.run(lambda dask_worker: vars(dask_worker).pop("noted"))
    return booster, [noted[worker] for worker in sorted(noted)]


@pytest.mark.parametrize(
    ("views", "params", "expected"),
    [
        (["abcd", "bcda"], {}, ["0", "0"]),
        (["abcd", "abcd"], {"n_gpus": -1, "gpu_ids": None, "device": "cuda"}, ["0,1", "2,3"]),
        (["abcd", "abcd"], {"n_shards": 1}, ["0", "2"]),
        (["ab", "cd"], {}, ["", ""]),
    ],
)
def test_workers_train_on_their_own_gpus_and_the_model_names_none(client, views, params, expected):
    show_gpus(client, *views)
    booster, used = gpus_in_training(client, params)
    assert used == expected
    assert shard_param(booster)["gpu_ids"] == ""
    assert model_of(booster) == model_of(train(REFERENCE, xgb.DMatrix(X, Y), 3))


@pytest.mark.parametrize(
    "params", [{"n_gpus": 0}, {"n_gpus": 2}, {"gpu_ids": "3"}, {"device": "cpu"}]
)
def test_the_users_choice_stands_and_no_worker_is_asked(client, params):
    show_gpus(client, None, None)
    booster, used = gpus_in_training(client, params)
    assert [*used, shard_param(booster)["gpu_ids"]] == [params.get("gpu_ids", "")] * 3


def test_a_model_that_is_trained_further_keeps_its_choice(client):
    show_gpus(client, "ab", "ab")
    earlier = train(REFERENCE, xgb.DMatrix(X, Y))
    assert gpus_in_training(client, {}, xgb_model=earlier)[1] == ["", ""]
    assert gpus_in_training(client, {"n_gpus": -1}, xgb_model=earlier)[1] == ["0", "1"]


def test_a_worker_that_cannot_list_its_gpus_is_named(client):
    show_gpus(client, "ab", None)
    with pytest.raises(sdask.WorkerError, match="could not list its GPUs") as caught:
        gpus_in_training(client, {})
    assert caught.value.workers == sorted(client.nthreads())[1:]


def test_workers_predict_on_their_own_gpus(client):
    def note_gpus(dask_worker):
        dask_worker.noted, stock = [], xgb.Booster.set_param

        def note_and_take_cpu(booster, params, value=None):
            if "gpu_ids" in params:
                dask_worker.noted.append(params["gpu_ids"])
                params = params | {"n_gpus": 0}
            stock(booster, params, value)

        dask_worker.stock, xgb.Booster.set_param = stock, note_and_take_cpu

    def noted_gpus(dask_worker):
        xgb.Booster.set_param = dask_worker.stock
        return dask_worker.noted

    booster = train(REFERENCE, xgb.DMatrix(X, Y))
    expected = booster.inplace_predict(X)
    booster.set_param({"n_gpus": -1, "n_shards": 0})
    show_gpus(client, "abcd", "abcd")
    workers = sorted(client.nthreads())
    model = client.scatter(booster, broadcast=True, hash=False)
    rows = chunked(X, [50] * 4)
    client.run(note_gpus)
    try:
        for predict in (sdask.inplace_predict, sdask.predict):
            for worker in workers:
                found = client.compute(predict(client, model, rows), workers=[worker]).result()
                np.testing.assert_array_equal(found, expected)
    finally:
        noted = client.run(noted_gpus)
    assert [set(noted[worker]) for worker in workers] == [{"0,1"}, {"2,3"}]
    assert shard_param(model.result())["gpu_ids"] == ""


def test_a_worker_copies_a_booster_once_and_frees_the_copy_with_it(monkeypatch):
    booster = train(REFERENCE, xgb.DMatrix(X, Y))
    monkeypatch.setattr(xgb.Booster, "set_param", lambda *_: None)  # There may be no GPU 1.
    assert _gpus.on_own_gpus(booster, {}) is booster
    twin = weakref.ref(_gpus.on_own_gpus(booster, {"gpu_ids": "1"}))
    assert _gpus.on_own_gpus(booster, {"gpu_ids": "1"}) is twin() is not booster
    del booster
    assert twin() is None
