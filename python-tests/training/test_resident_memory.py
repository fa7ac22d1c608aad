"""A process does not grow with the rounds. Freed scratch must be memory that it can use again."""

import psutil
import pytest
import xgboost as xgb

import shardwood
from support import REFERENCE, in_child, make_regression, train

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
    # A new process, since holes that other tests left in the heap would hide the growth.
    column_bytes = 4 * N_ROWS
    assert in_child(growth_of_a_training, metric) < 5 * column_bytes
