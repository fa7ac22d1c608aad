"""Workers that come, go, raise, stall or die."""

import contextlib
import os
import signal
import time

import numpy as np
import pytest
import xgboost as xgb

pytest.importorskip("distributed")

import dask
import distributed

import shardwood
from clusters import (
    SAMPLED,
    assert_as_in_one_process,
    chunked,
    cluster_of,
    count_reservations,
    train_on,
)
from shardwood import dask as sdask
from support import REFERENCE, make_regression, model_of, set_switch, train

X, Y = make_regression(600, missing=0.1)
WEIGHT = np.random.default_rng(0).random(600)
DEADLINE = 5


@pytest.fixture(scope="module")
def shared_client():
    # A worker that is lost stays lost, until a test asks for another.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": 0}), cluster_of(3) as client:
        yield client


def resize(client, n_workers):
    while len(client.nthreads()) != n_workers:
        client.cluster.scale(n_workers)
        time.sleep(0.1)


@pytest.fixture
def client(shared_client):
    resize(shared_client, 3)
    yield shared_client
    assert count_reservations(shared_client) == 0


def spread_of(client, y=Y):
    weight = chunked(WEIGHT, [600])
    return sdask.DaskDMatrix(client, chunked(X, [100] * 6), chunked(y, [250, 350]), weight=weight)


def whole():
    return xgb.DMatrix(X, Y, weight=WEIGHT)


class Mishap(xgb.callback.TrainingCallback):
    """Strikes one worker in the fourth round, while the others wait in a collective."""

    def __init__(self, kind, victim):
        super().__init__()
        self.kind, self.victim = kind, victim

    def before_iteration(self, model, epoch, evals_log):
        if epoch == 3 and distributed.get_worker().address == self.victim:
            if self.kind == "raises":
                raise KeyError("the callback's own words")
            if self.kind == "runs out of memory":
                set_switch("fail_after", 5)
            if self.kind == "dies":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.kind == "freezes":
                os.kill(os.getpid(), signal.SIGSTOP)
            if self.kind == "stalls":
                time.sleep(600)
        return False


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("raises", "failed: KeyError.*own words"),
        ("runs out of memory", "Shardwood failed on worker"),
        ("dies", "died"),
        ("stalls", "stalled"),
    ],
)
def test_a_failure_names_the_worker_and_training_resumes(client, backend, tmp_path, kind, words):
    params = SAMPLED | {"n_gpus": int(backend == "gpu")}
    spread = spread_of(client)
    train_on(client, params, spread, 1)  # Imports and CUDA's start do not count as a stall.
    victim = sorted(client.nthreads())[1]
    callbacks = [xgb.callback.TrainingCheckPoint(tmp_path, interval=2), Mishap(kind, victim)]
    with pytest.raises(sdask.WorkerError, match=words) as caught:
        train_on(client, params | {"shard_timeout": DEADLINE}, spread, 6, callbacks=callbacks)
    assert caught.value.workers == [victim]
    assert victim in str(caught.value)
    remaining = 2 if kind in ("dies", "stalls") else 3

    resumed = train_on(client, params, spread, 3, remaining, xgb_model=tmp_path / "model_2.ubj")
    assert model_of(resumed["booster"]) == model_of(train(SAMPLED | REFERENCE, whole(), 6))


def test_a_frozen_process_is_removed_and_its_partitions_are_recomputed(client):
    spread = spread_of(client)
    victim, pid = min(client.run(os.getpid).items())
    train_on(client, SAMPLED, spread, 1)
    try:
        with pytest.raises(sdask.WorkerError, match=f"{victim} stalled.*removed"):
            freeze = Mishap("freezes", victim)
            train_on(client, SAMPLED | {"shard_timeout": DEADLINE}, spread, 6, callbacks=[freeze])
        assert_as_in_one_process(client, SAMPLED, [spread], [whole()], world=2)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_workers_may_come_and_go_between_trainings(client):
    resize(client, 2)
    spread = spread_of(client)
    for n_workers in (2, 1, 3):
        resize(client, n_workers)
        booster = assert_as_in_one_process(client, SAMPLED, [spread], [whole()], world=n_workers)
    resize(client, 2)
    found = sdask.predict(client, booster, spread).compute()
    np.testing.assert_array_equal(found, booster.predict(whole()))

    resize(client, 3)
    loaded = client.run(lambda: "shardwood" in __import__("sys").modules)
    assert list(loaded.values()) == [True] * 3


def test_one_bad_partition_is_named(client):
    y = np.where(np.arange(600) == 599, np.nan, Y)
    with pytest.raises(sdask.WorkerError, match=r"(?s)failed: .*Label contains NaN") as caught:
        train_on(client, SAMPLED, spread_of(client, y))
    assert len(caught.value.workers) == 1


def test_a_bad_parameter_is_reported_once(client):
    with pytest.raises(sdask.WorkerError, match="max_depth") as caught:
        train_on(client, SAMPLED | {"max_depth": -1}, spread_of(client))
    assert len(caught.value.workers) == 3


def test_missing_gpus_are_named(client):
    with pytest.raises(sdask.WorkerError, match=r"Shardwood failed on worker 0 .*n_gpus"):
        train_on(client, SAMPLED | {"n_gpus": shardwood.visible_gpus() + 9}, spread_of(client))


def set_version(version):
    xgb.__version__ = version


def test_another_version_is_refused(client):
    odd = sorted(client.nthreads())[2]
    client.run(set_version, "3.4.99", workers=[odd])
    try:
        with pytest.raises(sdask.WorkerError, match=rf"{odd} has .* XGBoost 3\.4\.99, but"):
            train_on(client, SAMPLED, spread_of(client))
    finally:
        client.run(set_version, xgb.__version__, workers=[odd])
