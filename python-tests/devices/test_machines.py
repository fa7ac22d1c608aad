"""Machines whose GPUs are unequal or badly linked, or whose NCCL cannot start."""

import pickle
import types
import warnings

import pytest
import xgboost as xgb
from xgboost.core import XGBoostError

import shardwood
from cases import dense
from ranks import on_ranks
from support import (
    LOGICAL_GPUS,
    REFERENCE,
    counting,
    in_child,
    make_regression,
    model_of,
    on,
    pretend_several_devices,
    set_switch,
    shard_param,
    switches,
    train,
)

N_ROWS = 60_000
MIB = 2**20


def train_twice(where, switch):
    """A process learns about its links once, so this runs in a new one."""
    pretend_several_devices()
    set_switch(switch, 1)
    dtrain = dense()
    with warnings.catch_warnings(record=True) as caught, counting() as rise:
        warnings.simplefilter("always")
        train(where | {"n_shards": 3}, dtrain)
        model = model_of(train(where, dtrain))
    return model, [str(each.message) for each in caught], rise


@pytest.fixture(scope="module")
def expected():
    return model_of(train(REFERENCE, dense()))


def test_links_that_lose_bytes_are_replaced_by_host_memory(backend, expected):
    model, messages, rise = in_child(train_twice, on(backend, 2), "broken_links")
    assert model == expected and rise["bytes_staged"] > 0
    assert messages and all("delivered wrong bytes" in message for message in messages)
    pairs = [message.partition("A test copy")[2] for message in messages]
    assert len(pairs) <= 6  # Once for each direction between three devices.


@pytest.mark.gpu
@pytest.mark.parametrize("switch", ["no_peer_access", "no_memory_pools"])
def test_plainer_gpus_give_the_same_model_without_a_warning(switch, expected):
    model, messages, rise = in_child(train_twice, on("gpu", 2), switch)
    assert (model, messages, rise["bytes_staged"]) == (expected, [], 0)
    assert rise["bytes_moved"] > 0 and rise["exchanges"] > 0


def test_an_nccl_that_cannot_start_gives_copies_and_one_warning(backend, expected):
    model, messages, rise = in_child(train_twice, on(backend, 3), "nccl_fails")
    assert model == expected and rise["exchanges"] > 0
    (message,) = messages
    assert "NCCL could not start" in message and "Injected fault" in message


def test_exchange_copy_does_not_try_nccl(backend, expected):
    where = on(backend, 3) | {"exchange": "copy"}
    model, messages, rise = in_child(train_twice, where, "nccl_fails")
    assert (model, messages) == (expected, []) and rise["exchanges"] > 0


def test_exchange_nccl_fails_with_the_cause_and_loses_nothing(backend, expected):
    dtrain = dense()
    booster = train(on(backend, 2), dtrain, 2)
    booster.set_param({"exchange": "nccl"})
    with switches(nccl_fails=1), pytest.raises(XGBoostError, match=r"is 'nccl', but.*Injected"):
        booster.update(dtrain, 2)
    booster.set_param({"exchange": "copy"})
    for round_ in range(2, 5):
        booster.update(dtrain, round_)
    assert model_of(booster) == expected
    assert shard_param(pickle.loads(pickle.dumps(booster)))["exchange"] == "copy"


def test_exchange_nccl_needs_nothing_on_one_device(backend, expected):
    assert model_of(train(on(backend) | {"exchange": "nccl"}, dense())) == expected


def test_a_mistyped_exchange_lists_the_choices():
    with pytest.raises(XGBoostError, match="'nvlink' for exchange: expected auto, nccl or copy"):
        xgb.train(REFERENCE | {"exchange": "nvlink"}, dense(), 1)


def train_on_two_workers(exchange):
    X, y = make_regression(600)

    def work(rank):
        rows = slice(300 * rank, 300 * rank + 300)
        return model_of(train(REFERENCE | {"exchange": exchange}, xgb.DMatrix(X[rows], y[rows])))

    return on_ranks(2, work), model_of(train(REFERENCE, xgb.DMatrix(X, y)))


def test_workers_whose_nccl_cannot_start_add_up_on_the_host(capfd):
    with switches(nccl_fails=1):
        models, whole = train_on_two_workers("auto")
    assert models == [whole] * 2
    # These workers are threads, on which XGBoost prints its warnings. Each warns once in all.
    assert 1 <= capfd.readouterr().err.count("NCCL could not start") <= 2


def test_workers_refuse_exchange_nccl_together():
    errors, _ = train_on_two_workers("nccl")
    assert all("NCCL cannot be used: the rows are on the CPU" in str(each) for each in errors)


@pytest.fixture(scope="module")
def expected_of_many_rows():
    return model_of(train(REFERENCE, dense(N_ROWS), 2))


@pytest.mark.filterwarnings("ignore:.*Shardwood runs on the CPU")
@pytest.mark.parametrize(("mib", "n_devices"), [(64, 1), (3.5, 2), (2, 3)])
def test_the_default_takes_another_device_before_it_streams(mib, n_devices, expected_of_many_rows):
    dtrain = dense(N_ROWS)
    with counting() as rise:
        booster = train({"tree_method": "shard_hist", "max_gpu_memory": mib * MIB}, dtrain, 2)
    assert len(shardwood.placement(dtrain)) == n_devices and rise["bytes_streamed"] == 0
    assert model_of(booster) == expected_of_many_rows


@pytest.mark.filterwarnings("ignore:.*Shardwood runs on the CPU")
def test_the_default_streams_only_when_every_device_is_full(expected_of_many_rows):
    dtrain = dense(N_ROWS)
    booster = train({"tree_method": "shard_hist", "max_gpu_memory": MIB / 2}, dtrain, 2)
    streamed = [shard for shard in shardwood.placement(dtrain) if shard.get("streamed")]
    assert streamed and model_of(booster) == expected_of_many_rows
    if shardwood.visible_gpus() > 0:
        assert len({shard["device"] for shard in streamed}) == shardwood.visible_gpus()


def test_a_small_device_gets_only_the_rows_that_it_can_hold(backend, expected_of_many_rows):
    dtrain = dense(N_ROWS)
    with switches(small_device=MIB), counting() as rise:
        booster = train(on(backend, 3), dtrain, 2)
    first, small, last = (shard["end"] - shard["begin"] for shard in shardwood.placement(dtrain))
    assert small < N_ROWS / 4 and abs(first - last) <= 1 and rise["bytes_streamed"] == 0
    assert model_of(booster) == expected_of_many_rows


@pytest.mark.gpu
def test_the_default_stays_on_the_gpu_that_holds_the_array(monkeypatch):
    cupy = pytest.importorskip("cupy")
    X, y = make_regression()
    # Logical GPUs are all CUDA's GPU 0, so with those the array only claims to be on GPU 1.
    is_real = cupy.cuda.runtime.getDeviceCount() >= LOGICAL_GPUS
    with cupy.cuda.Device(int(is_real)):
        array = cupy.asarray(X)
    if not is_real:
        attributes = types.SimpleNamespace(device=1)
        monkeypatch.setattr(cupy.cuda.runtime, "pointerGetAttributes", lambda _: attributes)
    dtrain = shardwood.ShardedDMatrix(array, y)
    booster = train({"tree_method": "shard_hist"}, dtrain)
    assert [shard["device"] for shard in shardwood.placement(dtrain)] == ["cuda:1"]
    assert model_of(booster) == model_of(train(REFERENCE, xgb.DMatrix(X, y)))
