"""AUC across workers: each row goes to the one worker whose range holds its prediction."""

import numpy as np
import pytest
import xgboost as xgb

from ranks import on_ranks
from support import REFERENCE, counting, make_regression, train

N_ROWS = 6000
SHARES = {
    "even": lambda order, n: np.array_split(np.arange(N_ROWS), n),
    "sorted by prediction": lambda order, n: np.array_split(order, n),
    "all on one": lambda order, n: [order[:0]] * (n - 1) + [order],
    "one row each": lambda order, n: np.split(order, np.arange(1, n)),
}


def evaluate_on_workers(params, n_workers, share):
    """Return each worker's scores, those of one process, and the counters of the workers' part."""
    X, y = make_regression(N_ROWS)
    labels, weights = y + X[:, 2] > 0, np.exp(X[:, 3])
    whole = xgb.DMatrix(X, labels, weight=weights)
    booster = train(REFERENCE | {"objective": "binary:logistic"} | params, whole, 10)
    shares = SHARES[share](np.argsort(booster.predict(whole)), n_workers)
    copies = [booster.copy() for _ in shares]

    def work(rank):
        rows = shares[rank]
        return copies[rank].eval(xgb.DMatrix(X[rows], labels[rows], weight=weights[rows]))

    with counting() as rise:
        scores = on_ranks(n_workers, work)
    return scores, booster.eval(whole), rise


@pytest.mark.filterwarnings("ignore:.*Empty dataset")
@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("ties", [{}, {"max_depth": 1}, {"gamma": 1e9}], ids=["few", "many", "all"])
def test_any_spread_of_rows_and_ties_gives_the_bits_of_one_process(ties, share):
    scores, expected, rise = evaluate_on_workers({"eval_metric": ["auc", "aucpr"]} | ties, 5, share)
    assert scores == [expected] * 5
    assert rise["metrics"] == 2 * 5


def test_a_row_passes_half_the_workers():
    n_workers, row_bytes = 6, 24
    _, _, without = evaluate_on_workers({"eval_metric": "error"}, n_workers, "even")
    _, _, rise = evaluate_on_workers({"eval_metric": "auc"}, n_workers, "even")
    hops = (rise["world_bytes"] - without["world_bytes"]) / (N_ROWS * row_bytes)
    # Sending every row to every worker would take five hops. The rest is the samples and the sums.
    assert 2.3 < hops < 3
