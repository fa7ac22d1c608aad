"""A process holds only the host memory that its training needs, whatever the number of rounds."""

import numpy as np
import psutil
import pytest
import xgboost as xgb

import shardwood
from support import REFERENCE, bytes_held, in_child, make_regression, on, train

N_ROWS, ROUNDS = 250_000, 40


class ResidentLog(xgb.callback.TrainingCallback):
    def __init__(self):
        super().__init__()
        self.sizes = []

    def after_iteration(self, model, epoch, evals_log):
        self.sizes.append(psutil.Process().memory_info().rss)
        return False


def growth_of_a_training(metric):
    X, y = make_regression(N_ROWS)
    dtrain, log = shardwood.ShardedDMatrix(X, y > 0, n_gpus=0, nthread=1), ResidentLog()
    params = REFERENCE | {"objective": "binary:logistic", "eval_metric": metric, "subsample": 0.8}
    train(params, dtrain, ROUNDS, evals=[(dtrain, "train")], callbacks=[log])
    return log.sizes[-1] - log.sizes[ROUNDS // 4]


@pytest.mark.parametrize("metric", ["logloss", "auc"])
def test_evaluating_in_each_round_does_not_grow_the_process(metric):
    # Freed scratch must be memory that the process can use again.
    # It is a new process, since holes that other tests left in the heap would hide the growth.
    column_bytes = 4 * N_ROWS
    assert in_child(growth_of_a_training, metric) < 5 * column_bytes


def host_bytes_for_each_gradient(backend):
    """What a booster holds in host memory beside its shards, for each row and class."""
    n_classes = 64
    X, _ = make_regression(N_ROWS, 1)
    labels = np.arange(N_ROWS) % n_classes
    params = on(backend) | {"objective": "multi:softprob", "num_class": n_classes, "max_depth": 1}
    train(params, xgb.DMatrix(X[:1000], labels[:1000]), 2)  # This starts CUDA.

    def outside_the_shards():
        return psutil.Process().memory_info().rss - (bytes_held() if backend == "cpu" else 0)

    dtrain = xgb.DMatrix(X, labels)
    before = outside_the_shards()
    booster = xgb.Booster(params, [dtrain])
    for iteration in range(2):
        booster.update(dtrain, iteration)
    assert shardwood.placement(booster)
    return (outside_the_shards() - before) / (N_ROWS * n_classes)


def test_xgboost_allocates_no_gradients_for_a_round_on_the_shards(backend):
    assert in_child(host_bytes_for_each_gradient, backend) < 4  # A gradient pair has 8 bytes.
