import json
import pickle

import numpy as np
import pytest
import xgboost as xgb

from losses import (
    N_ROWS,
    assert_boosts_like_stock,
    assert_same_everywhere,
    fit,
    make_fields,
    make_matrix,
)
from support import REFERENCE, on

each_objective = pytest.mark.parametrize(
    ("objective", "kind"),
    [("rank:ndcg", "degrees"), ("rank:pairwise", "degrees"), ("rank:map", "clicks")],
)
MEAN = {"lambdarank_pair_method": "mean", "lambdarank_num_pair_per_sample": 3}
UNBIASED = {"lambdarank_unbiased": True, "lambdarank_bias_norm": 0.5}


def make_distinct(kind, weighted=False, **changes):
    """A matrix whose margins do not tie, so that rounding cannot reorder a query."""
    margins = np.random.default_rng(2).standard_normal(N_ROWS)
    return make_matrix(kind, weighted, base_margin=margins, **changes)


def position_bias(booster):
    saved = json.loads(booster.save_config())["learner"]["objective"]
    return np.array([saved["ti+"], saved["tj-"]])


@each_objective
@pytest.mark.parametrize(
    "extra",
    [
        {},
        {"lambdarank_num_pair_per_sample": 3},
        {"lambdarank_num_pair_per_sample": 1000, "ndcg_exp_gain": False},
        {"lambdarank_normalization": False, "lambdarank_score_normalization": False},
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_top_pairs_boost_like_stock(objective, kind, extra, weighted):
    assert_boosts_like_stock({"objective": objective, **extra}, make_distinct(kind, weighted), 2)


@each_objective
def test_tied_margins_and_no_groups_boost_like_stock(objective, kind):
    for changes in ({}, {"group": None}):
        assert_boosts_like_stock({"objective": objective}, make_matrix(kind, **changes), 1)


@each_objective
def test_position_bias_is_stocks(objective, kind):
    params = {"objective": objective, "lambdarank_num_pair_per_sample": 12, **UNBIASED}
    ours, stock = assert_boosts_like_stock(params, make_distinct(kind), 2)
    assert position_bias(ours).std() > 0.05
    np.testing.assert_allclose(position_bias(ours), position_bias(stock), rtol=1e-3)


@each_objective
def test_many_drawn_pairs_approach_stocks(objective, kind):
    matrix = make_distinct(kind, True)
    params = {"objective": objective, **MEAN, **UNBIASED, "lambdarank_num_pair_per_sample": 1000}
    params.update(max_depth=12, min_child_weight=0, reg_lambda=1e-3, eta=1)
    ours = fit({**params, **REFERENCE}, matrix, 1)
    stock = fit({**params, "tree_method": "hist"}, matrix, 1)
    steps = [b.predict(matrix) - matrix.get_base_margin() for b in (ours, stock)]
    assert np.abs(steps[0] - steps[1]).mean() < 0.05 * np.abs(steps[1]).mean()
    np.testing.assert_allclose(position_bias(ours), position_bias(stock), rtol=0.15, atol=0.02)


@each_objective
@pytest.mark.parametrize("extra", [{}, MEAN, UNBIASED, {**MEAN, **UNBIASED}])
@pytest.mark.parametrize("grouped", [True, False])
def test_same_bits_on_every_placement(objective, kind, extra, grouped, backend):
    matrix = make_matrix(kind, True) if grouped else make_matrix(kind, group=None)
    params = {"objective": objective, "min_child_weight": 0, **extra}
    assert_same_everywhere(params, matrix, backend)


@pytest.mark.parametrize("extra", [MEAN, UNBIASED, {**MEAN, **UNBIASED}])
def test_a_continued_run_equals_the_unbroken_one(extra, backend):
    matrix = make_matrix("degrees")
    params = {"objective": "rank:ndcg", "min_child_weight": 0, **extra}
    booster = pickle.loads(pickle.dumps(fit({**params, **REFERENCE}, matrix, 2)))
    for done, n_shards in enumerate([3, 1, 7], 2):
        booster.set_param(on(backend, n_shards))
        booster.update(matrix, done)
    assert booster.save_raw() == fit({**params, **REFERENCE}, matrix, 5).save_raw()


def test_the_seed_picks_the_pairs():
    matrix = make_matrix("degrees")
    params = {"objective": "rank:pairwise", **MEAN, **REFERENCE}
    models = [fit({**params, "seed": seed}, matrix).predict(matrix).tobytes() for seed in (1, 2, 1)]
    assert models[0] == models[2] != models[1]


@pytest.mark.parametrize("extra", [{"lambdarank_num_pair_per_sample": 4}, MEAN])
def test_a_huge_query_is_not_quadratic(extra, backend):
    X, fields = make_fields("class", n_rows=200_000)
    matrix = xgb.DMatrix(X, **fields)
    params = {"objective": "rank:ndcg", "min_child_weight": 0, "reg_lambda": 0, **extra}
    scores = fit({**params, **on(backend, 2)}, matrix, 1).predict(matrix)
    assert np.corrcoef(scores, fields["label"])[0, 1] > 0.1


@pytest.mark.parametrize(
    ("objective", "changes", "message"),
    [
        ("rank:map", {}, "binary labels"),
        ("rank:ndcg", {"label": np.full(N_ROWS, 32)}, "ndcg_exp_gain"),
        ("rank:ndcg", {"label": np.full(N_ROWS, 0.5)}, "positive integer"),
        ("rank:pairwise", {"group": None, "weight": np.ones(N_ROWS)}, "number of query groups"),
    ],
)
def test_unfit_input_is_named(objective, changes, message, backend):
    with pytest.raises(xgb.core.XGBoostError, match=message):
        xgb.train({"objective": objective, **on(backend, 2)}, make_matrix("degrees", **changes), 1)
