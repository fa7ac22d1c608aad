"""Objectives and metrics across workers, with a thread for each."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xgboost as xgb
from xgboost.tracker import RabitTracker

import test_objectives
from losses import N_ROWS, QUERY_SIZES, ignore_old_names, make_fields
from shardwood._library import LIBRARY, check_call
from support import REFERENCE, counting, on

pytestmark = ignore_old_names
STARTS = np.r_[0, np.cumsum(QUERY_SIZES)]
# Each worker's runs of queries. The first worker has none, and the last has them out of order.
RUNS = [[], [(0, 2), (5, 8)], [(8, 11), (2, 5)]]
MEAN = {"lambdarank_pair_method": "mean", "lambdarank_unbiased": True}
RANKING = ["ndcg@5", "map", "pre@3", "auc", "aucpr"]
CASES = [
    *test_objectives.CASES,
    ("binary:logistic", "binary", {"eval_metric": ["auc", "aucpr", "error", "ams@0.15"]}),
    ("binary:logistic", "binaries", {"eval_metric": ["auc", "aucpr"]}),
    ("multi:softmax", "class", {"num_class": 4, "eval_metric": ["auc", "aucpr", "merror"]}),
    *[
        (objective, kind, {"eval_metric": RANKING, "min_child_weight": 0, **extra})
        for objective, extra in (("rank:ndcg", MEAN), ("rank:map", {"lambdarank_unbiased": True}))
        for kind in ("clicks", "binary")
    ],
]


def on_each_worker(work):
    """Return the result or the error of work(rank) for each rank."""
    tracker = RabitTracker(len(RUNS), "127.0.0.1")
    tracker.start()

    def worker(_):
        with xgb.collective.CommunicatorContext(**tracker.worker_args(), dmlc_timeout=20):
            assert xgb.collective.get_world_size() == len(RUNS)
            try:
                return work(xgb.collective.get_rank())
            except xgb.core.XGBoostError as error:
                return error

    with ThreadPoolExecutor(len(RUNS)) as pool:
        results = list(pool.map(worker, RUNS))
    tracker.wait_for(20)
    return results


def share_of(rank, X, fields):
    queries = [q for run in RUNS[rank] for q in range(*run)]
    rows = np.array([row for q in queries for row in range(STARTS[q], STARTS[q + 1])], dtype=int)
    own = {
        name: np.asarray(values)[rows if len(values) == N_ROWS else queries]
        for name, values in fields.items()
    }
    matrix = xgb.DMatrix(X[rows], **own)
    begins = [STARTS[first] for first, _ in RUNS[rank]]
    sizes = [STARTS[last] - STARTS[first] for first, last in RUNS[rank]]
    array = ctypes.c_uint64 * len(begins)
    check_call(
        LIBRARY.ShardwoodSetGlobalRows(
            matrix.handle, array(*begins), array(*sizes), ctypes.c_uint64(len(begins))
        )
    )
    return matrix


def run(params, matrix):
    booster = xgb.train({**params, "nthread": 1}, matrix, 2)
    return booster.save_raw(), booster.eval(matrix)


@pytest.mark.filterwarnings("ignore:.*Empty dataset")
@pytest.mark.parametrize(("objective", "kind", "extra"), CASES)
def test_workers_get_the_bits_of_one_process(objective, kind, extra, backend):
    has_rows_as_one_query = objective.startswith("rank") and kind == "binary"
    X, fields = make_fields(
        kind, weighted=not has_rows_as_one_query and "quantile" not in objective
    )
    params = {"objective": objective, **extra}
    expected = run({**params, **REFERENCE}, xgb.DMatrix(X, **fields))
    # Threads take turns at several devices, so only one worker may have more than one.
    placements = [REFERENCE, REFERENCE, on(backend, 3)]
    with counting() as rise:
        results = on_each_worker(
            lambda rank: run({**params, **placements[rank]}, share_of(rank, X, fields))
        )
    assert results == [expected] * len(RUNS)
    assert rise["gradients"] == 2 * len(RUNS)
    assert rise["metrics"] >= len(RUNS)


@pytest.mark.filterwarnings("ignore:.*Empty dataset")
@pytest.mark.parametrize(
    ("change", "label", "message"),
    [
        ({}, 2, "label 2"),
        ({"objective": "reg:absoluteerror"}, 1, "disagree.*objective"),
        ({"eval_metric": "auc"}, 1, "disagree.*eval_metric"),
    ],
)
def test_one_workers_problem_is_everyones_error(change, label, message):
    X, fields = make_fields("binary")
    fields["label"] = np.r_[fields["label"][:-1], label]
    params = {"objective": "binary:logistic", **REFERENCE}
    errors = on_each_worker(
        lambda rank: run({**params, **(change if rank == 2 else {})}, share_of(rank, X, fields))
    )
    for error in errors:
        with pytest.raises(xgb.core.XGBoostError, match=message):
            raise error
