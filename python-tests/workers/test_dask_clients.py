"""Several clients on one cluster, and clients that are interrupted or die in a training."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb

pytest.importorskip("distributed")

import dask.array as da
import xgboost.dask
from distributed import Client, Event

import shardwood
from clusters import CPU, assert_as_in_one_process, chunked, cluster_of, count_reservations
from shardwood import dask as sdask
from shardwood.dask import _reservation
from support import child_command, in_child, make_regression, model_of, train

X, Y = make_regression(200)
PATIENCE = 120  # Seconds after which a test that would hang fails.


@pytest.fixture(scope="module")
def client():
    with cluster_of(2) as client:
        yield client


def data():
    return [da.from_array(each, chunks=(50, *each.shape[1:])) for each in (X, Y)]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def busy_threads(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.active_threads)).values())


@pytest.fixture
def workers_find_the_tracker(client, tmp_path):
    """A worker that leaves after its tracker has stopped warns, and retries for many seconds."""
    log = tmp_path / "workers.log"

    def redirect_errors(dask_worker):
        dask_worker.own_stderr = os.dup(2)
        with log.open("a") as file:
            os.dup2(file.fileno(), 2)

    client.run(redirect_errors)
    yield
    client.run(lambda dask_worker: os.dup2(dask_worker.own_stderr, 2))
    assert "Failed to connect" not in log.read_text()


def assert_becomes_free(client):
    wait_until(lambda: count_reservations(client) == busy_threads(client) == 0)
    spread = sdask.DaskDMatrix(client, chunked(X, [100, 100]), chunked(Y, [200]))
    assert_as_in_one_process(client, CPU, [spread], [xgb.DMatrix(X, Y)], world=2)


def use_a_client_that_is_not_the_default(address, has_default):
    with (
        Client(address, set_as_default=has_default) as own,
        Client(address, set_as_default=has_default),
    ):
        dX, dy = data()
        booster = sdask.train(own, CPU, sdask.DaskQuantileDMatrix(own, dX, dy), 3)["booster"]
        model = sdask.DaskXGBRegressor(n_estimators=3, **CPU)
        model.client = own
        model.fit(dX, dy)
        found = [sdask.predict(own, booster, sdask.DaskDMatrix(own, dX)), model.predict(dX)]
        predictions = [each.tolist() for each in own.compute(found, sync=True)]
        return [model_of(booster), model_of(model.get_booster())], predictions


@pytest.mark.parametrize("has_default", [True, False])
def test_a_client_that_is_not_the_default(client, has_default):
    address = client.scheduler.address
    models, predictions = in_child(use_a_client_that_is_not_the_default, address, has_default)
    expected = train(CPU, xgb.DMatrix(X, Y), 3)
    assert models == [model_of(expected)] * 2
    np.testing.assert_array_equal(predictions, [expected.inplace_predict(X)] * 2)


def test_two_clients_take_turns(client):
    def fit(own):
        return [
            model_of(sdask.train(own, CPU, sdask.DaskDMatrix(own, *data()))["booster"])
            for _ in range(3)
        ]

    with (
        Client(client.scheduler.address, set_as_default=False) as other,
        ThreadPoolExecutor(2) as pool,
    ):
        models = list(pool.map(fit, [client, other]))
    assert models == [[model_of(train(CPU, xgb.DMatrix(X, Y), 10))] * 3] * 2


def train_until_stopped(address, interface, mark):
    """After an interrupt, this keeps its client and its traceback, as a notebook does."""

    class Slow(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            Path(mark).touch()
            time.sleep(0.05)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    own, rounds, module = Client(address), 10**6, sdask
    if interface.startswith("accelerated"):
        shardwood.accel.install()
        module = xgboost.dask
    params = CPU | {"tree_method": "hist" if module is xgboost.dask else "shard_hist"}
    try:
        if interface.endswith("train"):
            module.train(own, params, module.DaskDMatrix(own, *data()), rounds, callbacks=[Slow()])
        else:
            module.DaskXGBRegressor(n_estimators=rounds, **params, callbacks=[Slow()]).fit(*data())
    except (KeyboardInterrupt, SystemExit):
        sys.stdin.read()
        return model_of(sdask.train(own, CPU, sdask.DaskDMatrix(own, *data()), 3)["booster"])


@pytest.fixture
def start_training(client, tmp_path):
    """Starts a client in another process. The path appears in its first round."""
    children = []

    def start(interface="train"):
        mark = tmp_path / f"started-{len(children)}"
        command = child_command(train_until_stopped, client.scheduler.address, interface, str(mark))
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        children.append(subprocess.Popen(command, text=True, **pipes))
        return children[-1], mark

    yield start
    for child in children:
        with child:
            child.kill()


@pytest.mark.usefixtures("workers_find_the_tracker")
@pytest.mark.parametrize(
    ("interface", "how"),
    [
        ("train", signal.SIGINT),
        ("fit", signal.SIGTERM),
        ("accelerated train", signal.SIGTERM),
        ("accelerated fit", signal.SIGINT),
    ],
)
def test_an_interrupt_ends_the_training_and_the_client_goes_on(
    client, start_training, interface, how
):
    child, mark = start_training(interface)
    wait_until(mark.exists)
    child.send_signal(how)
    assert_becomes_free(client)
    output, errors = child.communicate(timeout=PATIENCE)
    assert model_of(train(CPU, xgb.DMatrix(X, Y), 3)) in output
    assert "Traceback" not in errors


@pytest.mark.usefixtures("workers_find_the_tracker")
def test_clients_that_die_in_a_training_or_in_line_for_one_free_the_cluster(client, start_training):
    first, mark = start_training()
    wait_until(mark.exists)
    # The workers' only threads are busy, so the second client cannot make a matrix.
    with Client(client.scheduler.address, set_as_default=False) as second:
        request = (_reservation._request, "waiting", second.id, list(client.nthreads()))
        second.run_on_scheduler(*request, {"host_ip": "127.0.0.1"})
        assert count_reservations(client) == 2
    wait_until(lambda: count_reservations(client) == 1)
    first.kill()
    assert_becomes_free(client)


def test_a_worker_that_still_waits_for_the_others_to_join_is_freed(client):
    matrix = sdask.DaskDMatrix(client, *data())
    blocked, late = Event("blocked", client), max(client.nthreads())
    # The late worker's only thread is taken, so its part of the training cannot start.
    blocker = client.submit(lambda: Event("blocked").wait(PATIENCE), workers=[late])
    wait_until(lambda: busy_threads(client) == 1)

    async def job():
        await sdask.train(client, CPU, matrix)

    training = asyncio.run_coroutine_threadsafe(job(), client.loop.asyncio_loop)
    wait_until(lambda: busy_threads(client) == 2)
    training.cancel()
    wait_until(lambda: busy_threads(client) == 1)
    blocked.set()
    assert blocker.result()
    assert_becomes_free(client)
