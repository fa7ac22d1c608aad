"""A forked child works although its parent has used OpenMP's threads."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import xgboost as xgb

import shardwood
from shardwood._library import LIBRARY, XGBOOST_LIBRARY
from support import REFERENCE, STOCK, in_child, make_regression, model_of, train

X, Y = make_regression(40_000)
THREADS = {"nthread": 2}
ENVIRONMENT = {"OMP_NUM_THREADS": "2", "CUDA_VISIBLE_DEVICES": ""}


def holds_in_a_fork(check):
    if (child := os.fork()) == 0:
        signal.alarm(60)  # It ends a child that hangs.
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def models():
    """Threads of both libraries make these."""
    ours = train(REFERENCE | THREADS, xgb.DMatrix(X, Y, **THREADS), 2)
    from_bins = train(REFERENCE | THREADS, shardwood.ShardedDMatrix(X, Y, n_gpus=0, **THREADS), 2)
    stock = xgb.train(STOCK | THREADS, xgb.DMatrix(X, Y, **THREADS), 2)
    return [model_of(pickle.loads(pickle.dumps(each))) for each in (ours, from_bins, stock)]


def fork_after_training():
    wanted = models()
    child_agrees = holds_in_a_fork(
        lambda: models() == wanted and holds_in_a_fork(lambda: models() == wanted)
    )
    return child_agrees and models() == wanted


def fork_from_another_thread():
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(fork_after_training).result()


def fork_while_another_thread_trains():
    wanted, meeting = models(), threading.Barrier(2, timeout=120)

    class WaitForTheFork(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if epoch == 0:
                meeting.wait()
                meeting.wait()

    with ThreadPoolExecutor(1) as pool:
        matrix = xgb.DMatrix(X, Y, **THREADS)
        other = pool.submit(train, REFERENCE | THREADS, matrix, 2, callbacks=[WaitForTheFork()])
        meeting.wait()
        child_agrees = holds_in_a_fork(lambda: models() == wanted)
        meeting.wait()
        return child_agrees and model_of(other.result()) == wanted[0]


@pytest.mark.parametrize(
    "job", [fork_after_training, fork_from_another_thread, fork_while_another_thread_trains]
)
def test_parent_and_child_train_the_same_models(job):
    assert in_child(job, **ENVIRONMENT)


def test_an_xgboost_with_another_copy_of_openmp_works_too(other_xgboost):
    assert in_child(fork_after_training, **ENVIRONMENT, PYTHONPATH=str(other_xgboost("cpu")))


def thread_limits_after_a_fork():
    libraries = [XGBOOST_LIBRARY, LIBRARY]
    models()
    for library in libraries:
        library.omp_set_num_threads(5)
    holds_in_a_fork(lambda: True)
    return [library.omp_get_max_threads() for library in libraries]


def test_a_fork_keeps_the_parents_limit_on_threads():
    assert in_child(thread_limits_after_a_fork, **ENVIRONMENT) == [5, 5]
