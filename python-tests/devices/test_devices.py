"""Only the chosen GPUs are used, and the caller's CUDA state is left as it was."""

import ctypes
import functools
import multiprocessing
import os
import sys
import warnings
from pathlib import Path

import pytest
import xgboost as xgb
from xgboost.core import XGBoostError

import shardwood
from cases import CASES, dense, expected, outcome
from support import (
    REFERENCE,
    in_child,
    make_regression,
    model_of,
    on,
    pretend_several_devices,
    switches,
    train,
)

SHARD_HIST = {"tree_method": "shard_hist"}


def devices(matrix):
    return [shard["device"] for shard in shardwood.placement(matrix)]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("params", "ordinals"),
    [
        ({"gpu_ids": "2,0"}, [2, 0]),
        ({"gpu_ids": [3, 1, 2]}, [3, 1, 2]),
        ({"gpu_ids": (1,)}, [1]),
        ({"gpu_ids": 3, "n_shards": 2}, [3, 3]),
        ({"gpu_ids": "2,0", "n_shards": 5}, [2, 0, 2, 0, 2]),
        ({"gpu_ids": "3,1,0", "n_gpus": 2}, [3, 1]),
        ({"n_gpus": 4}, [0, 1, 2, 3]),
        ({"device": "cuda:2"}, [2]),
        ({"device": "cuda:2", "gpu_ids": "1"}, [1]),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*(Device is changed|No visible GPU|not compiled with CUDA)")
def test_shards_go_to_the_chosen_gpus_in_order(params, ordinals):
    for name in ("weights", "ranking", "vector lossguide"):
        dtrain = CASES[name].matrix()
        assert outcome(CASES[name], SHARD_HIST | params, dtrain) == expected(name)
        assert devices(dtrain) == [f"cuda:{ordinal}" for ordinal in ordinals]


@pytest.mark.gpu
def test_the_default_gives_a_small_job_one_gpu():
    dtrain = dense()
    train(SHARD_HIST, dtrain)
    assert devices(dtrain) == ["cuda:0"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_gpus": 3, "gpu_ids": "2,0"}, "gpu_ids lists only 2"),
        ({"n_gpus": 3, "n_shards": 2}, "without a shard"),
    ],
)
def test_counts_that_contradict_each_other_are_refused(params, message):
    with pytest.raises(XGBoostError, match=message):
        xgb.train(SHARD_HIST | params, dense(), 1)


def default_without_a_gpu():

    dtrain = dense()
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            xgb.train({"tree_method": "shard_hist"}, dtrain, 2).predict(dtrain)
    return [str(warning.message) for warning in caught], shardwood.placement(dtrain)


def test_the_default_without_a_gpu_is_the_cpu_with_one_warning():
    (warning,), (shard,) = in_child(default_without_a_gpu, CUDA_VISIBLE_DEVICES="")
    assert "runs on the CPU" in warning
    assert "n_gpus=0" in warning
    assert shard["device"] == "cpu"


def cuda_traces_after_cpu_work():

    X, y = make_regression()
    dtrain = xgb.DMatrix(X, y)
    booster = xgb.train(on("cpu", 3), dtrain, 2, evals=[(dtrain, "train")], verbose_eval=False)
    booster.copy().inplace_predict(X)
    booster.predict(dtrain, pred_contribs=True)
    assert shardwood.stats()["trees_grown"] == 2
    mapped = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    return [
        name for name in mapped if any(w in name for w in ("libcuda.", "libnccl", "/dev/nvidia"))
    ]


@pytest.fixture
def under_xgboost_cpu(other_xgboost):
    """Like `in_child`, for tests of what Shardwood does to CUDA.

    A plain wheel loads the driver itself, and ends each of its calls with cudaSetDevice.
    """
    path = os.pathsep.join([str(other_xgboost("cpu")), *sys.path])
    return functools.partial(in_child, PYTHONPATH=path)


def test_the_import_and_cpu_work_do_not_even_load_the_driver(backend, under_xgboost_cpu):
    assert under_xgboost_cpu(cuda_traces_after_cpu_work) == []


def fork_after_cpu_work():
    wanted = model_of(train(REFERENCE, dense(nthread=1)))

    def work():
        # Without n_gpus, the child takes a GPU if the parent has left CUDA alone, or else the CPU.
        for params in [REFERENCE, SHARD_HIST | {"nthread": 1}]:
            assert model_of(train(params, dense(nthread=1))) == wanted

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 0


def test_a_child_forked_after_cpu_work_trains(backend):
    in_child(fork_after_cpu_work, **({"CUDA_VISIBLE_DEVICES": ""} if backend == "cpu" else {}))


def contexts_around_each_call(own_context):

    cuda = ctypes.CDLL("libcuda.so.1")
    assert cuda.cuInit(0) == 0
    if own_context:
        assert cuda.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0) == 0

    def current():
        context = ctypes.c_void_p()
        assert cuda.cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value

    def failed_round():
        with switches(fail_after=5):
            try:
                objects["booster"].update(objects["dtrain"], 1)
            except xgb.core.XGBoostError:
                return
        raise AssertionError("The fault did not fire.")

    pretend_several_devices()
    X, y = make_regression()
    objects = {"dtrain": xgb.DMatrix(X, y)}
    objects["booster"] = xgb.Booster(on("gpu", 3), [objects["dtrain"]])
    calls = {
        "update": lambda: objects["booster"].update(objects["dtrain"], 0),
        "failed round": failed_round,
        "set_param": lambda: objects["booster"].set_param({"gpu_ids": "2,0"}),
        "eval": lambda: objects["booster"].eval(objects["dtrain"]),
        "predict": lambda: objects["booster"].predict(xgb.DMatrix(X)),
        "shap": lambda: objects["booster"].predict(objects["dtrain"], pred_contribs=True),
        "inplace_predict": lambda: objects["booster"].inplace_predict(X),
        "copy": lambda: objects["booster"].copy(),
        "del booster": lambda: objects.pop("booster"),
        "del matrix": lambda: objects.pop("dtrain"),
    }
    before, changed = current(), []
    assert (before is not None) == own_context
    for name, call in calls.items():
        call()
        if current() != before:
            changed.append(name)
            cuda.cuCtxSetCurrent(ctypes.c_void_p(before))
    return changed


@pytest.mark.gpu
@pytest.mark.parametrize("own_context", [False, True])
def test_every_call_leaves_the_callers_context_current(own_context, under_xgboost_cpu):
    assert under_xgboost_cpu(contexts_around_each_call, own_context) == []


def gpus_with_a_context(gpu_ids):

    n_gpus = shardwood.visible_gpus()
    if gpu_ids == "last":
        xgb.train({"tree_method": "shard_hist", "gpu_ids": n_gpus - 1}, dense(), 1).predict(dense())
    cuda = ctypes.CDLL("libcuda.so.1")
    flags, active = ctypes.c_uint(), [ctypes.c_int() for _ in range(n_gpus)]
    for ordinal, state in enumerate(active):
        assert (
            cuda.cuDevicePrimaryCtxGetState(ordinal, ctypes.byref(flags), ctypes.byref(state)) == 0
        )
    return [state.value for state in active]


@pytest.mark.gpu
def test_only_the_chosen_physical_gpu_gets_a_context(under_xgboost_cpu):
    assert not any(under_xgboost_cpu(gpus_with_a_context, "none"))
    *others, last = under_xgboost_cpu(gpus_with_a_context, "last")
    assert last
    assert not any(others)


def test_n_gpus_zero_is_the_cpu_whatever_is_visible():
    dtrain = dense()
    train(on("cpu", 2), dtrain)
    assert devices(dtrain) == ["cpu", "cpu"]
