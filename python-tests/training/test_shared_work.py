"""What trees and boosters share: launches, a matrix, and under dropout the leaves of their rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from support import (
    REFERENCE,
    bytes_held,
    counting,
    make_frame,
    make_regression,
    model_of,
    on,
    switches,
    train,
)

FRAME, Y = make_frame()
CLASSES = np.digitize(Y, np.quantile(Y, [0.2, 0.5, 0.7]))
TARGETS = np.c_[Y, -Y, Y**2]
SOFTMAX = {"objective": "multi:softprob", "num_class": 4}
VECTORS = {"multi_strategy": "multi_output_tree"}


def matrix(labels):
    return xgb.DMatrix(FRAME, labels, enable_categorical=True)


@pytest.mark.parametrize("n_shards", [1, 3])
@pytest.mark.parametrize(
    ("params", "labels"),
    [
        (SOFTMAX, CLASSES),
        (SOFTMAX | {"num_parallel_tree": 3, "subsample": 0.7, "colsample_bynode": 0.5}, CLASSES),
        ({"subsample": 0.5, "sampling_method": "gradient_based"}, TARGETS),
        (VECTORS | {"num_parallel_tree": 2, "colsample_bytree": 0.6}, TARGETS),
    ],
)
def test_a_rounds_trees_take_their_steps_together(backend, n_shards, params, labels):
    params, rounds, dtrain = params | {"max_depth": 4}, 3, matrix(labels)
    expected = train(REFERENCE | params, dtrain, rounds)
    # A GPU does this by itself.
    together = {"planner": 2, "batch_bytes": 1 << 30} if backend == "cpu" else {}
    with switches(**together), counting() as rise:
        booster = train(on(backend, n_shards) | params, dtrain, rounds)
    assert rise["growth_steps"] == 4 * rounds
    assert rise["trees_grown"] > rounds
    assert model_of(booster) == model_of(expected)


def test_threads_share_a_matrix_while_others_change_it(backend):
    """Each other `max_bin` or number of shards frees what the other threads have been reading."""
    dtrain, dvalid = matrix(Y > 1), matrix(Y > 0.5)
    changes = [{}, {"max_depth": 3}, {"max_bin": 32}, {"subsample": 0.5}, {}, {"n_shards": 2}]

    def run(params):
        history = {}
        params = params | {"objective": "binary:logistic", "eval_metric": "auc"}
        booster = train(params, dtrain, 15, evals=[(dvalid, "valid")], evals_result=history)
        return model_of(booster), history

    expected = [run(REFERENCE | change) for change in changes]
    with ThreadPoolExecutor(len(changes)) as pool:
        assert list(pool.map(run, [on(backend) | change for change in changes])) == expected


@pytest.mark.parametrize(
    ("params", "labels"),
    [({}, Y), (SOFTMAX, CLASSES), (SOFTMAX | {"num_parallel_tree": 2}, CLASSES)],
)
def test_dropout_keeps_the_leaves_and_gives_the_model_of_walking(backend, params, labels):
    params = params | {"rate_drop": 0.4, "one_drop": 1, "booster": "dart", "max_depth": 3}

    def run(where):
        history, evals = {}, [(matrix(labels), "valid")]
        booster = train(where | params, matrix(labels), 8, evals=evals, evals_result=history)
        return model_of(booster), history

    dtrain = matrix(labels)
    booster = xgb.Booster(on(backend, 2) | params, [dtrain])
    for iteration in range(3):
        booster.update(dtrain, iteration)
    bytes_held()  # Frees what earlier tests have left.
    with counting() as rise:
        booster.update(dtrain, 3)
    assert rise["bytes_held"] >= 4 * len(Y) * params.get("num_class", 1)
    # Under a budget nothing is kept, so every tree is walked in every round.
    assert run(on(backend, 2)) == run(REFERENCE | {"max_gpu_memory": 1e9})


@pytest.mark.parametrize(
    ("params", "labels"), [(SOFTMAX, CLASSES), (VECTORS, TARGETS), ({"rate_drop": 0.5}, Y)]
)
def test_a_reset_frees_the_memory_and_keeps_the_trees(backend, params, labels):
    dtrain = matrix(labels)
    booster = xgb.Booster(on(backend) | params, [dtrain])
    for iteration in range(4):
        booster.update(dtrain, iteration)
    model, predictions, held = model_of(booster), booster.inplace_predict(FRAME), bytes_held()
    booster.reset()
    assert bytes_held() < held
    assert model_of(booster) == model
    np.testing.assert_array_equal(booster.inplace_predict(FRAME), predictions)
    booster.update(dtrain, 4)
    assert model_of(booster) == model_of(train(REFERENCE | params, dtrain, 5))


@pytest.mark.parametrize("max_bin", [64, 1000])
def test_an_evaluation_set_is_read_from_its_bins(backend, max_bin):
    X, y = make_regression(20_000, 30, missing=0.1)
    params = on(backend, 2) | {"max_bin": max_bin}
    dtrain = shardwood.ShardedDMatrix(X[:5000], y[:5000], max_bin=max_bin)
    where = {name: params[name] for name in ("n_gpus", "n_shards", "max_bin")}
    dvalid = shardwood.ShardedDMatrix(X, y, ref=dtrain, **where)
    booster, held = train(params, dtrain, 12), bytes_held()
    score = booster.eval(dvalid)
    assert bytes_held() - held < X.size
    assert score == booster.eval(xgb.DMatrix(X, y))
