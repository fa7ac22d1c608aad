"""A failure is one XGBoostError. Nothing hangs or leaks, and a retry gives the unbroken bytes."""

import builtins
import itertools
import multiprocessing
import signal
import subprocess

import numpy as np
import pytest
import xgboost as xgb
from xgboost.core import XGBoostError

import shardwood
from cases import CASES, dense
from support import (
    REFERENCE,
    bytes_held,
    child_command,
    counting,
    digest,
    in_child,
    make_frame,
    make_regression,
    model_of,
    on,
    pretend_several_devices,
    set_switch,
    switches,
    train,
)

FRAME, Y = make_frame(120)
SMALL = {"max_depth": 2, "max_bin": 8}


class Job:
    """A small training, as a list of calls that can each fail and be made again."""

    def __init__(self, params, first, second):
        self.dtrain = xgb.DMatrix(FRAME, Y > 1, weight=1 + Y * Y)
        self.booster = xgb.Booster(SMALL | params | first, [self.dtrain])
        self.second = second

    def first_round(self):
        self.booster.update(self.dtrain, 0)

    def evaluation(self):
        return self.booster.eval(self.dtrain)

    def second_round(self):
        self.booster.update(self.dtrain, 1)

    def reshard(self):
        self.booster.set_param(self.second)
        self.booster.update(self.dtrain, 2)

    def prediction(self):
        return digest(self.booster.predict(self.dtrain)), digest(
            self.booster.inplace_predict(FRAME)
        )

    def model(self):
        return model_of(self.booster)


STEPS = ["first_round", "evaluation", "second_round", "reshard", "prediction", "model"]


def fail_once(call, point):
    """Make the call with a fault at its `point`-th fault point. False if it has fewer."""
    set_switch("fail_after", point)
    try:
        call()
    except XGBoostError as error:
        assert set_switch("fail_after", 0) == 0, error
        assert "Injected fault" in str(error) or "Out of memory" in str(error)
        return True
    finally:
        left = set_switch("fail_after", 0)
    assert left > 0, f"The fault at point {point} was swallowed."
    return False


def sweep(params, first, second, step, points):
    """Break `step` at each point in turn, and return how many points it has."""
    unbroken = Job(params, REFERENCE, REFERENCE)
    wanted = [getattr(unbroken, name)() for name in STEPS]
    del unbroken
    index, held = STEPS.index(step), bytes_held()
    for count, point in enumerate(points):
        job = Job(params, first, second)
        for name in STEPS[:index]:
            getattr(job, name)()
        rounds = job.booster.num_boosted_rounds()
        if not fail_once(getattr(job, step), point):
            return count
        assert job.booster.num_boosted_rounds() == rounds, point
        assert [getattr(job, name)() for name in STEPS[index:]] == wanted[index:], point
        del job
        assert shardwood.stats()["bytes_held"] == held or bytes_held() == held, point
    raise AssertionError("The sweep ended before the step did.")


@pytest.mark.parametrize("step", STEPS[:-1])
def test_a_fault_at_any_point_of_a_training_can_be_retried(backend, step):
    params = {"objective": "binary:logistic", "eval_metric": ["logloss", "auc"], "subsample": 0.9}
    assert sweep(params, on(backend, 2), on(backend, 3), step, itertools.count(1)) > 2


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"objective": "multi:softprob", "num_class": 2},
        {"grow_policy": "lossguide", "max_leaves": 3, "bootstrap": True, "num_parallel_tree": 2},
        {"rate_drop": 1, "subsample": 0.5, "sampling_method": "gradient_based"},
    ],
    ids=["plain", "two trees a round", "forest", "dropout"],
)
def test_a_fault_on_one_device_leaves_the_last_whole_round(backend, params):
    assert sweep(params, on(backend), on(backend), "second_round", itertools.count(1)) > 2


@pytest.mark.parametrize(
    ("step", "budgets"),
    [("second_round", (1, 1)), ("reshard", (0, 1)), ("reshard", (1, 0))],
    ids=["streaming", "spilling", "coming back"],
)
def test_a_fault_in_streamed_shards_can_be_retried(backend, step, budgets):
    first, second = (on(backend) | {"n_shards": 3, "max_gpu_memory": budget} for budget in budgets)
    with counting() as rise:
        assert sweep({}, first, second, step, itertools.count(1)) > 2
    assert rise["bytes_streamed"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("route", [("cpu", "gpu"), ("gpu", "cpu")], ids="-".join)
def test_a_fault_between_cpu_and_gpu_can_be_retried(route):
    assert sweep({}, on(route[0], 2), on(route[1], 1), "reshard", itertools.count(1)) > 2


@pytest.mark.gpu
@pytest.mark.nccl
def test_a_fault_under_nccl_can_be_retried():
    # A fault ends the communicator and a new one takes seconds, so these are four points of many.
    with switches(shared_gpu_nccl=1):
        job = Job({}, on("gpu", 2), None)
        job.first_round()
        with switches(fail_after=10**6):
            job.second_round()
            n_points = 10**6 - set_switch("fail_after", 0)
        del job
        points = [n_points * fifth // 5 for fifth in range(1, 5)] + [10**6]
        assert sweep({}, on("gpu", 2), on("gpu", 2), "second_round", points) == 4
    assert shardwood.stats()["nccl_ranks"] == 2


def test_out_of_memory_says_how_much_where_and_what_to_change(backend):
    messages = set()
    for point in range(1, 8):
        with switches(fail_after=point), pytest.raises(XGBoostError) as error:
            xgb.train(on(backend), dense(), 1)
        messages.add(str(error.value))
    message = next(message for message in messages if "Out of memory" in message)
    device, remedy = ("cuda:0", "n_gpus") if backend == "gpu" else ("cpu", "max_bin")
    assert f"on {device}" in message and remedy in message
    assert any(word.isdigit() for word in message.partition("needed")[2].split()[:3])


@pytest.mark.parametrize(
    ("backend", "nccl"),
    [
        ("cpu", 0),
        pytest.param("gpu", 0, marks=pytest.mark.gpu),
        pytest.param("gpu", 1, marks=[pytest.mark.gpu, pytest.mark.nccl]),
    ],
)
@pytest.mark.timeout(200)
def test_a_stalled_rank_ends_in_a_timeout(backend, nccl):
    dtrain = dense()
    booster = xgb.Booster(on(backend, 2), [dtrain])
    with switches(shared_gpu_nccl=nccl):
        booster.update(dtrain, 0)
        booster.set_param({"shard_timeout": 2 if nccl else 0.5})
        with (
            switches(stall_after=2),
            pytest.raises(XGBoostError, match=r"timed out.*shard_timeout"),
        ):
            booster.update(dtrain, 1)
        assert booster.num_boosted_rounds() == 1
        booster.set_param({"shard_timeout": 600})
        booster.update(dtrain, 1)
    assert model_of(booster) == model_of(train(REFERENCE, dense(), 2))


def train_until_interrupted(where):

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    pretend_several_devices()
    dtrain = dense(50_000)
    booster = xgb.Booster(where, [dtrain])
    try:
        for round_ in range(10**9):
            booster.update(dtrain, round_)
            if round_ == 2:
                print("training", flush=True)
    except KeyboardInterrupt:
        rounds = booster.num_boosted_rounds()
    assert rounds - round_ in (0, 1)
    booster.update(dtrain, rounds)
    return model_of(booster) == model_of(xgb.train(where, dtrain, rounds + 1))


def test_ctrl_c_ends_training_at_a_whole_round(backend):
    command = child_command(train_until_interrupted, on(backend, 3))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "training\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.05)  # So that the signal meets a round in progress.
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "true\n"
        finally:
            child.kill()
    assert child.returncode == 0


def train_in_a_fork(where):

    pretend_several_devices()
    where = where | {"nthread": 1}
    inherited = dense(nthread=1)
    wanted = model_of(xgb.train(where, inherited, 3))
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def work():
        for params, dtrain in [(where, inherited), (where | {"n_gpus": 0}, dense(nthread=1))]:
            try:
                results.put(model_of(xgb.train(params, dtrain, 3)) == wanted)
            except xgb.core.XGBoostError as error:
                results.put(str(error))

    child = context.Process(target=work)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0
    assert model_of(xgb.train(where, inherited, 3)) == wanted
    return results.get(), results.get()


def test_a_forked_child_works_or_says_why_not(backend):
    as_in_parent, on_the_cpu = in_child(train_in_a_fork, on(backend, 3))
    assert "forked" in as_in_parent if backend == "gpu" else as_in_parent is True
    assert on_the_cpu is True


def exit_with_live_objects(where, nccl):

    pretend_several_devices()
    set_switch("shared_gpu_nccl", nccl)
    dtrain = dense()
    booster = xgb.Booster(where, [dtrain])
    booster.update(dtrain, 0)
    booster.predict(dtrain)
    builtins.kept = [booster, dtrain]
    builtins.kept.append(builtins.kept)  # A cycle is freed last of all, or never.
    return shardwood.stats()["bytes_held"]


@pytest.mark.parametrize(
    ("backend", "nccl"),
    [
        ("cpu", 0),
        pytest.param("gpu", 0, marks=pytest.mark.gpu),
        pytest.param("gpu", 1, marks=[pytest.mark.gpu, pytest.mark.nccl]),
    ],
)
def test_exit_with_live_objects_is_clean(backend, nccl):
    command = child_command(exit_with_live_objects, on(backend, 2), nccl)
    child = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (child.returncode, child.stderr) == (0, "")
    assert int(child.stdout.splitlines()[-1]) > 0


@pytest.mark.parametrize("name", ["weights", "ranking", "wide sparse", "vector leaves", "dropout"])
@pytest.mark.parametrize("order", [1, -1], ids=["booster first", "matrix first"])
def test_del_returns_the_memory(backend, name, order):
    held = bytes_held()
    dtrain = CASES[name].matrix()
    booster = xgb.Booster(CASES[name].params | on(backend, 3), [dtrain])
    booster.update(dtrain, 0)
    booster.eval(dtrain)
    booster.predict(dtrain, pred_leaf=True)
    assert bytes_held() > held
    objects = [dtrain, booster][::order]
    del dtrain, booster
    while objects:
        objects.pop()
    assert shardwood.stats()["bytes_held"] == held


@pytest.mark.gpu
def test_del_returns_the_memory_to_the_driver():
    cupy = pytest.importorskip("cupy")
    chunk = cupy.random.default_rng(0).integers(0, 200, (1 << 18, 256), cupy.uint8)
    objects = [shardwood.ShardedDMatrix([chunk] * 16, np.arange(1 << 22) % 2, n_gpus=1)]
    objects.append(train(on("gpu"), objects[0], 1))
    held, free = shardwood.stats()["gpu_bytes_held"], cupy.cuda.runtime.memGetInfo()[0]
    objects.clear()
    returned = held - shardwood.stats()["gpu_bytes_held"]
    assert returned > 1 << 30
    # Half, since other processes may be using the GPU.
    assert cupy.cuda.runtime.memGetInfo()[0] - free > returned / 2


def test_sixty_kept_estimators_hold_no_more_than_one(backend):
    X, y = make_regression(500)
    kept, held = [], []
    for count in (1, 59):
        for _ in range(count):
            estimator = shardwood.XGBRegressor(n_estimators=2, **on(backend, 3))
            kept.append(estimator.fit(X, y, eval_set=[(X[:100], y[:100])], verbose=False))
        held.append(bytes_held())
    assert held[1] <= held[0]
