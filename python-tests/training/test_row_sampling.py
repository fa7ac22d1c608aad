"""Which rows a tree sees, read back from the covers of trees that give each bucket a leaf."""

import numpy as np
import pytest
import xgboost as xgb
from scipy import stats

import shardwood
from support import counting, model_of, on, train
from trees import trees_of

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated:FutureWarning")
SIGNIFICANCE = 1e-4


def fit_forest(where, buckets, n_trees, weights=None, **params):
    forest = shardwood.XGBRFRegressor(
        n_estimators=n_trees,
        max_depth=0,
        reg_lambda=0,
        min_child_weight=0,
        colsample_bynode=1,
        base_score=0,
        **where,
        **params,
    )
    with counting() as rise:
        forest.fit(buckets[:, None], buckets, sample_weight=weights)
    assert rise["trees_grown"] == n_trees
    return forest.get_booster()


def covers(booster, n_buckets):
    """Trees by buckets. A leaf's value is its bucket's number, over the number of trees."""
    trees = trees_of(booster)
    table = np.zeros((len(trees), n_buckets))
    for row, tree in zip(table, trees, strict=True):
        buckets = tree.value(tree.leaves) * len(trees)
        np.testing.assert_allclose(buckets, np.rint(buckets), atol=0.01)
        row[np.rint(buckets).astype(int)] = tree.cover[tree.leaves]
    return table


@pytest.mark.parametrize(("subsample", "n_draws"), [(1, 101), (0.3, 30), (0.75, 76), (0.011, 1)])
def test_bootstrap_makes_exactly_the_asked_number_of_draws(backend, subsample, n_draws):
    forest = fit_forest(on(backend, 7), np.arange(101), 10, bootstrap=True, subsample=subsample)
    counts = covers(forest, 101)
    assert counts.sum(axis=1).tolist() == [n_draws] * 10
    assert np.array_equal(counts, np.rint(counts))


def test_bootstrap_counts_are_multinomial(backend):
    n_rows, n_trees = 101, 120
    forest = fit_forest(on(backend, 3), np.arange(n_rows), n_trees, bootstrap=True, subsample=1)
    counts = covers(forest, n_rows)
    assert stats.chisquare(counts.sum(axis=0)).pvalue > SIGNIFICANCE

    # With replacement: a row comes 0, 1, 2, 3, 4 or more times as often as the binomial law says.
    observed = np.bincount(np.minimum(counts, 5).astype(int).ravel(), minlength=6)
    law = stats.binom(n_rows, 1 / n_rows)
    wanted = np.append(law.pmf(range(5)), law.sf(4)) * counts.size
    assert stats.chisquare(observed, wanted).pvalue > SIGNIFICANCE

    # No half of the rows has a fixed share, as it would with a quota for each shard.
    share = 50 / n_rows
    spread = counts[:, :50].sum(axis=1).var(ddof=1) / (n_rows * share * (1 - share))
    assert SIGNIFICANCE < stats.chi2(n_trees - 1).cdf(spread * (n_trees - 1)) < 1 - SIGNIFICANCE


def test_bootstrap_draws_in_proportion_to_weight(backend):
    n_rows, n_trees = 1400, 40
    buckets = np.arange(n_rows) // 100
    bucket_weights = np.array([0, 0, 0, 0, 1, 2, 3, 4, 0.5, 0, 8, 1, 1, 0.25])
    forests = [
        fit_forest(where, buckets, n_trees, bucket_weights[buckets], bootstrap=True, subsample=1)
        for where in (on(backend, 7), on("cpu"))
    ]
    assert model_of(forests[0]) == model_of(forests[1])
    table = covers(forests[0], len(bucket_weights))
    counts = (table / table.sum(axis=1, keepdims=True) * n_rows).sum(axis=0)
    drawn = bucket_weights > 0
    assert not counts[~drawn].any()
    wanted = bucket_weights[drawn] / bucket_weights.sum() * n_rows * n_trees
    assert stats.chisquare(counts[drawn], wanted).pvalue > SIGNIFICANCE


def test_bootstrap_on_a_thousand_shards_costs_about_as_many_draws_as_on_one(backend):
    buckets = np.arange(1_000_000) // 125_000
    draws, models = [], []
    for n_shards in (1, 1000):
        with counting() as rise:
            forest = fit_forest(on(backend, n_shards), buckets, 1, bootstrap=True, subsample=1)
        draws.append(rise["bootstrap_draws"])
        models.append(model_of(forest))
        assert covers(forest, 8).sum() == 1_000_000
    assert models[0] == models[1]
    assert 0 < draws[1] <= 1.2 * draws[0]


def test_subsample_keeps_each_row_independently(backend):
    n_rows, n_trees, rate = 101, 120, 0.3
    counts = covers(fit_forest(on(backend, 3), np.arange(n_rows), n_trees, subsample=rate), n_rows)
    assert set(counts.ravel()) == {0, 1}
    for axis, n in enumerate([n_trees, n_rows]):
        z = (counts.sum(axis=axis) - n * rate) / np.sqrt(n * rate * (1 - rate))
        assert SIGNIFICANCE < stats.chi2(len(z)).cdf(np.sum(z * z)) < 1 - SIGNIFICANCE


def test_gradient_based_sampling_keeps_large_gradients_and_is_unbiased(backend):
    large = np.arange(4000) % 20 == 0
    g, h = np.where(large, 100, -1).astype(np.float32), np.ones(4000, dtype=np.float32)
    params = {"subsample": 0.25, "sampling_method": "gradient_based", "num_parallel_tree": 50}
    dtrain = xgb.DMatrix(large[:, None], g)
    trees = trees_of(train(params | on(backend, 3), dtrain, 1, obj=lambda *_: (g, h)))
    assert [tree.cover[tree.right[0]] for tree in trees] == pytest.approx([200] * 50)

    # The other 800 of the 1,000 expected rows come from 3,800, and each stands for 3800 / 800.
    kept = np.array([tree.cover[tree.left[0]] for tree in trees]) * 800 / 3800
    np.testing.assert_allclose(kept, np.rint(kept), atol=0.05)
    deviation = np.sqrt(800 * (1 - 800 / 3800))
    assert abs(kept.mean() - 800) < 4 * deviation / np.sqrt(50)
    assert 0.6 * deviation < kept.std() < 1.4 * deviation
