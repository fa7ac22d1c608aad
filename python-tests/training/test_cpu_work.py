"""On the CPU, a step's work follows the rows and the categories that its nodes hold."""

import numpy as np
import pytest
import xgboost as xgb
from scipy import sparse

from support import REFERENCE, counting, model_of, on, train
from trees import trees_of

N_ROWS, CHAIN = 20_000, 30
# Without these, a tree would stop long before each row of the chain has its own leaf.
EXACT = {"max_depth": 0, "lambda": 0, "min_child_weight": 0, "eta": 1, "base_score": 0}


def chain():
    """All rows but a few have the label 0. Each of those few has a column of its own."""
    X, y = np.zeros((N_ROWS, CHAIN + 1), np.float32), np.zeros(N_ROWS, np.float32)
    rows = np.random.default_rng(0).choice(N_ROWS, CHAIN, replace=False)
    X[rows, 0] = X[rows, 1 + np.arange(CHAIN)] = 1
    y[rows] = 1000 + np.arange(CHAIN)
    return X, y


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
@pytest.mark.parametrize("n_shards", [1, 5])
def test_rows_in_a_leaf_are_not_routed_again(form, policy, n_shards):
    X, y = chain()
    params = on("cpu", n_shards) | EXACT | {"grow_policy": policy}
    with counting() as rise:
        booster = train(params, xgb.DMatrix(form(X), y), 1)
    assert trees_of(booster)[0].depth == CHAIN
    np.testing.assert_array_equal(booster.inplace_predict(form(X)), y)
    assert N_ROWS <= rise["cpu_rows_routed"] <= N_ROWS + CHAIN**2


def test_rows_that_sampling_left_out_still_reach_their_leaves():
    X, y = chain()
    dtrain = xgb.DMatrix(X, y)
    with counting() as rise:
        booster = train(REFERENCE | EXACT | {"subsample": 0.5}, dtrain, 1)
    assert trees_of(booster)[0].depth > 5
    assert rise["cpu_rows_routed"] < 2 * N_ROWS
    # The first are the margins that training kept, and the second come from walking the tree.
    np.testing.assert_array_equal(booster.predict(dtrain), booster.inplace_predict(X))


def test_only_the_categories_that_a_node_holds_are_sorted(backend):
    n_levels, depth = 40, 3
    level = np.arange(1200) % n_levels
    codes = np.r_[np.arange(n_levels - 1), 99_999][level].astype(np.float32)[:, None]
    dtrain = xgb.DMatrix(codes, np.sin(level), feature_types=["c"])
    params = {"max_depth": depth, "max_cat_to_onehot": 4}
    with counting() as rise:
        booster = train(REFERENCE | params, dtrain, 1)
    # The nodes of one level hold each category once between them.
    assert n_levels <= rise["cpu_categories_sorted"] <= n_levels * depth
    assert model_of(booster) == model_of(train(on(backend, 2) | params, dtrain, 1))
