"""What Dask's and Spark's workers share, here with a thread for each worker."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xgboost as xgb
from sklearn.metrics import f1_score
from xgboost.tracker import RabitTracker

import shardwood
from ranks import on_ranks
from shardwood import _workers
from shardwood._workers import Failure, Job, Share, _gpus
from support import (
    REFERENCE,
    counting,
    in_child,
    make_frame,
    make_regression,
    model_of,
    set_switch,
    train,
)

X, Y = make_regression(600, missing=0.1)
PARAMS = REFERENCE | {"subsample": 0.7, "max_depth": 3, "max_bin": 16, "shard_timeout": 30}
# The numbers of each worker's parts, of 100 rows each. The first worker has none.
DEALT = [[], [5, 0, 3], [1, 2, 4]]


def share_of(numbers, data=X, **fields):
    rows = [slice(100 * number, 100 * number + 100) for number in numbers]
    fields = {"data": data, "label": Y} | fields
    return Share([{name: v[each] for name, v in fields.items()} for each in rows], numbers)


def run(job, shares_of, **options):
    """Return each worker's outcome. `on_ranks` has entered the communicator already."""

    def work(rank):
        joined = contextlib.nullcontext()
        return _workers.train(job, shares_of(DEALT[rank]), joined, n_threads=1, **options)

    return on_ranks(len(DEALT), work)


def result_of(outcomes):
    assert outcomes[1:] == [None, None]
    return outcomes[0]


def test_parts_in_any_order_give_the_model_of_one_process():
    job = Job(PARAMS, [(0, "train")], {"num_boost_round": 3, "verbose_eval": False})
    with counting() as rise:
        result = result_of(run(job, lambda numbers: [share_of(numbers)]))
    assert rise["trees_grown"] == 3 * len(DEALT)
    history, whole = {}, xgb.DMatrix(X, Y)
    expected = train(PARAMS, whole, 3, evals=[(whole, "train")], evals_result=history)
    assert (model_of(result["booster"]), result["history"]) == (model_of(expected), history)


def work_in_a_process(tracker_arguments, rank, n_gpus):
    """As a task of Spark does. Return the model, if this worker has it, and its counters."""
    set_switch("overlap_bytes", 1)
    joined = xgb.collective.CommunicatorContext(**tracker_arguments, dmlc_task_id=f"task{rank}")
    job = Job(PARAMS | {"n_gpus": n_gpus}, arguments={"num_boost_round": 3})
    gpus = [0] * n_gpus
    outcome = _workers.train(job, [share_of(DEALT[rank])], joined, n_threads=1, gpus=gpus)
    assert not isinstance(outcome, Failure), outcome
    return outcome and model_of(outcome["booster"]), shardwood.stats()


def test_processes_give_the_model_of_one_and_share_a_gpu_over_nccl(backend):
    n_workers, n_gpus = len(DEALT), int(backend == "gpu")
    tracker = RabitTracker(n_workers, "127.0.0.1", sortby="task")
    tracker.start()
    arguments = tracker.worker_args() | {"dmlc_timeout": 60}

    def start(rank):
        # NCCL lets processes share a GPU if it takes them for different machines.
        machine = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_HOSTID": f"machine{rank}"}
        return in_child(work_in_a_process, arguments, rank, n_gpus, **machine)

    with ThreadPoolExecutor(n_workers) as pool:
        models, counters = zip(*pool.map(start, range(n_workers)), strict=True)
    assert models == (model_of(train(PARAMS, xgb.DMatrix(X, Y), 3)), None, None)
    for each in counters:
        assert each["nccl_ranks"] == n_workers * n_gpus
        # A tree exchanges its scale and three levels. NCCL takes the last in two halves.
        assert each["exchanges"] == 3 * (4 + n_gpus)


def test_a_custom_metric_sees_all_rows_in_their_order():
    weight, margin = np.random.default_rng(0).random((2, 600), np.float32)
    fields = {"label": (Y > 0).astype("f"), "weight": weight, "base_margin": margin}

    def f1(predictions, matrix):
        for name, values in fields.items():
            np.testing.assert_array_equal(matrix.get_float_info(name), values)
        assert (matrix.get_data() != whole.get_data()).nnz == 0
        return "f1", f1_score(matrix.get_label(), predictions > 0.5, sample_weight=weight)

    params, whole = PARAMS | {"objective": "binary:logistic"}, xgb.DMatrix(X, **fields)
    arguments = {"num_boost_round": 3, "verbose_eval": False, "custom_metric": f1}
    job = Job(params, [(0, "train")], arguments)
    result = result_of(run(job, lambda numbers: [share_of(numbers, **fields)]))
    history = {}
    train(params, whole, 3, evals=[(whole, "train")], evals_result=history, custom_metric=f1)
    assert result["history"] == history


def test_a_worker_without_parts_learns_the_columns_of_a_frame():
    frame, y = make_frame(600)
    job = Job(PARAMS, arguments={"num_boost_round": 2})
    result = result_of(run(job, lambda numbers: [share_of(numbers, frame, label=y)]))
    assert model_of(result["booster"]) == model_of(train(PARAMS, xgb.DMatrix(frame, y), 2))


def test_a_matrix_without_any_part_is_refused():
    outcomes = run(Job(PARAMS), lambda _: [Share([])])
    error = _workers.blame(dict(zip("abc", outcomes, strict=True)))
    assert "No worker has a partition" in str(error)
    assert error.workers == ["a", "b", "c"]


def test_a_cancelled_training_fails():
    outcomes = run(Job(PARAMS), lambda numbers: [share_of(numbers)], is_cancelled=lambda: True)
    assert all(isinstance(each, Failure) and "cancelled" in each.message for each in outcomes)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"gpu_ids": "2,3"}),
        ({"device": "cuda", "n_shards": 1}, {"gpu_ids": "2"}),
        ({"n_gpus": 1}, {"gpu_ids": "2,3", "n_gpus": "1"}),
        ({"n_gpus": 0}, {}),
        ({"device": "cpu"}, {}),
        ({"gpu_ids": [0]}, {}),
    ],
)
def test_the_gpus_set_aside_for_a_worker_yield_to_the_users_choice(settings, expected):
    assert _gpus.gpu_params(settings, [2, 3]) == expected


def test_workers_divide_the_gpus_that_they_all_see(monkeypatch):
    monkeypatch.setattr(_gpus, "gpu_uuids", lambda: list("abcd"))
    assert on_ranks(2, lambda _: _gpus.divide_gpus({}, None)) == [[0, 1], [2, 3]]
    assert on_ranks(2, lambda rank: _gpus.divide_gpus({}, [3 - rank])) == [[3], [2]]


@pytest.mark.gpu
def test_parts_on_a_gpu_stay_there(monkeypatch):
    cupy = pytest.importorskip("cupy")
    on_gpu, read = cupy.asarray(X), []
    plain_init = shardwood.ShardedDMatrix.__init__

    def note(self, data, **options):
        read.extend(type(chunk) for chunk in data if len(chunk))
        plain_init(self, data, **options)

    monkeypatch.setattr(shardwood.ShardedDMatrix, "__init__", note)
    job = Job(PARAMS | {"n_gpus": 1}, arguments={"num_boost_round": 2})
    shares = [share_of(range(6), on_gpu)]
    [result] = on_ranks(
        1, lambda _: _workers.train(job, shares, contextlib.nullcontext(), n_threads=1)
    )
    assert read == [cupy.ndarray] * 6
    assert model_of(result["booster"]) == model_of(train(PARAMS, xgb.DMatrix(X, Y), 2))
