"""Bare `xgboost.collective` jobs, with a thread for each rank. Rows count in rank order."""

import ctypes

import numpy as np
import pytest
import xgboost as xgb

from ranks import on_ranks
from shardwood._errors import ErrorCode, diagnose
from shardwood._library import LIBRARY, check_call
from support import REFERENCE, counting, make_regression, model_of, train

X, Y = make_regression(600, missing=0.1)
PARAMS = REFERENCE | {"subsample": 0.7, "bootstrap": True, "max_depth": 3, "max_bin": 16}
THIRDS = [slice(0, 200), slice(200, 400), slice(400, 600)]


def fit(matrix, params=PARAMS):
    history = {}
    booster = train(params, matrix, 8, evals=[(matrix, "train")], evals_result=history)
    return model_of(booster), history


def declare(matrix, begins, sizes):
    runs = ctypes.c_uint64 * len(begins)
    n_runs = ctypes.c_uint64(len(begins))
    check_call(LIBRARY.ShardwoodSetGlobalRows(matrix.handle, runs(*begins), runs(*sizes), n_runs))


def the_error_of_all(results):
    assert all(isinstance(each, xgb.core.XGBoostError) for each in results), results
    messages = {str(each).partition("Stack trace")[0] for each in results}
    assert len(messages) == 1, messages
    return messages.pop()


@pytest.mark.parametrize("ends", [[600], [1, 600], [0, 250, 600], [300, 300, 600, 600]])
def test_model_and_metrics_are_those_of_one_process(ends):
    def work(rank):
        rows = slice([0, *ends][rank], ends[rank])
        return fit(xgb.DMatrix(X[rows], Y[rows]), PARAMS | {"n_shards": 1 + rank})

    with counting() as rise:
        results = on_ranks(len(ends), work)
    assert results == [fit(xgb.DMatrix(X, Y))] * len(ends)
    assert rise["world_calls"] > 0


def test_a_worker_may_have_the_blank_matrix_of_xgboost_dask():
    def work(rank):
        return fit(xgb.DMatrix(X, Y, weight=Y**2) if rank else xgb.DMatrix(np.empty((0, 0))))

    assert on_ranks(2, work) == [work(1)] * 2


def test_declared_rows_may_interleave():
    def work(rank):
        begins = range(100 * (1 - rank), 600, 200)
        rows = np.concatenate([np.arange(begin, begin + 100) for begin in begins])
        matrix = xgb.DMatrix(X[rows], Y[rows])
        declare(matrix, begins, [100] * 3)
        return fit(matrix)

    assert on_ranks(2, work) == [fit(xgb.DMatrix(X, Y))] * 2


def test_a_matrix_serves_a_job_and_then_one_process():
    matrices = [xgb.DMatrix(X[rows], Y[rows]) for rows in THIRDS]
    assert on_ranks(3, lambda rank: fit(matrices[rank])) == [fit(xgb.DMatrix(X, Y))] * 3
    assert on_ranks(2, lambda rank: fit(matrices[rank])) == [fit(xgb.DMatrix(X[:400], Y[:400]))] * 2
    assert fit(matrices[1]) == fit(xgb.DMatrix(X[200:400], Y[200:400]))


@pytest.mark.parametrize(
    ("params", "fields", "words"),
    [
        ({"eta": 0.125}, {}, "but worker 2 (task2) has eta=0.125"),
        ({"seed": 7}, {}, "but worker 2 (task2) has seed=7"),
        ({"n_gpus": 99}, {}, "failed on worker 2 (task2)"),
        ({}, {"weight": np.ones(200)}, "column(s) of weight"),
        ({}, {"feature_types": ["q", "q", "q", "c"]}, "worker 2 (task2)"),
    ],
)
def test_one_workers_problem_is_the_same_error_on_all(params, fields, words):
    def work(rank):
        odd = rank == 2
        matrix = xgb.DMatrix(X[THIRDS[rank]], Y[THIRDS[rank]], **(fields if odd else {}))
        with pytest.raises(xgb.core.XGBoostError) as caught:
            xgb.train(PARAMS | (params if odd else {}), matrix, 2)
        return caught.value, fit(xgb.DMatrix(X[THIRDS[rank]], Y[THIRDS[rank]]))

    errors, afterwards = zip(*on_ranks(3, work), strict=True)
    assert words in the_error_of_all(errors)
    assert list(afterwards) == [fit(xgb.DMatrix(X, Y))] * 3


def test_columns_must_agree():
    matrices = [xgb.DMatrix(X[:, : 3 + rank], Y) for rank in range(2)]
    assert "columns=3" in the_error_of_all(on_ranks(2, lambda rank: fit(matrices[rank])))


@pytest.mark.parametrize(
    ("begin", "size", "words"),
    [(201, 200, "gap or an overlap at row 200"), (200, 199, "given for 199 rows")],
)
def test_wrong_row_numbers_are_refused(begin, size, words):
    def work(rank):
        matrix = xgb.DMatrix(X[THIRDS[rank]], Y[THIRDS[rank]])
        declare(matrix, *[([0], [200]), ([begin], [size])][rank])
        return fit(matrix)

    assert words in the_error_of_all(on_ranks(2, work))


def test_every_worker_learns_the_code_and_the_rank_of_a_failure():
    def work(rank):
        matrix = xgb.DMatrix(X[THIRDS[rank]], Y[THIRDS[rank]])
        with pytest.raises(xgb.core.XGBoostError, match="worker 1") as failure:
            xgb.train(PARAMS | ({"n_gpus": 99, "n_shards": 99} if rank == 1 else {}), matrix, 1)
        collective_failure = diagnose(failure.value)
        with pytest.raises(xgb.core.XGBoostError) as own_failure:
            matrix.set_label(np.full(200, np.nan))
        return collective_failure, diagnose(own_failure.value)

    assert on_ranks(3, work) == [((ErrorCode.WORKER_FAILED, 1), (ErrorCode.OTHER, None))] * 3
