"""Ctrl-C during a prediction. Each case runs in a process of its own, on its main thread."""

import concurrent.futures
import os
import signal
import threading

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

from shardwood._library import LIBRARY
from support import REFERENCE, counting, digest, in_child, make_regression, train


def slow_booster():
    X, y = make_regression(2000, 2)
    params = REFERENCE | {"max_depth": 12, "num_parallel_tree": 500, "subsample": 0.5}
    return train(params, xgb.DMatrix(X, y), 1)


def soon_ctrl_c():
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()


def interrupt_each_kind():
    """Unless they are stopped, these take a minute each."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    booster = slow_booster()
    X = make_regression(3_000_000, 2)[0]
    matrix, frame, csr = xgb.DMatrix(X), pd.DataFrame(X), sparse.csr_matrix(X)
    few = xgb.DMatrix(X[:100])
    expected = booster.predict(few)
    calls = {
        "rows": lambda: booster.inplace_predict(X),
        "columns": lambda: booster.inplace_predict(X.T.copy().T),
        "frame": lambda: booster.inplace_predict(frame, validate_features=False),
        "csr": lambda: booster.inplace_predict(csr),
        "matrix": lambda: booster.predict(matrix),
        "contributions": lambda: booster.predict(matrix, pred_contribs=True, approx_contribs=True),
    }
    rows_done = {}
    for name, call in calls.items():
        with counting() as rise, pytest.raises(KeyboardInterrupt):
            soon_ctrl_c()
            call()
        rows_done[name] = rise["rows_predicted"]
    np.testing.assert_array_equal(booster.inplace_predict(X[:100]), expected)
    return rows_done


def test_ctrl_c_ends_a_prediction_before_its_last_row():
    rows_done = in_child(interrupt_each_kind)
    assert len(rows_done) == 6
    assert max(rows_done.values()) < 3_000_000, rows_done


def predict_under_a_quiet_handler():
    booster = slow_booster()
    X = make_regression(60_000, 2)[0]
    expected = digest(booster.inplace_predict(X))
    signals = []
    signal.signal(signal.SIGINT, lambda number, frame: signals.append(number))
    soon_ctrl_c()
    return digest(booster.predict(xgb.DMatrix(X))) == expected, len(signals)


def test_a_handler_that_raises_nothing_gets_the_whole_result():
    assert in_child(predict_under_a_quiet_handler) == [True, 1]


def predict_on_another_thread():
    booster = slow_booster()
    X = make_regression(1000, 2)[0]
    signal.signal(signal.SIGINT, lambda number, frame: None)
    LIBRARY.ShardwoodStartWatchingSigint()
    signal.raise_signal(signal.SIGINT)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        n_rows = len(pool.submit(booster.inplace_predict, X).result())
    return n_rows, LIBRARY.ShardwoodStopWatchingSigint()


def test_other_threads_are_not_interrupted():
    assert in_child(predict_on_another_thread) == [1000, 1]
