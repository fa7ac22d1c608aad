"""Every tree parameter means what it means in `hist`."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import shardwood
from cases import (
    BOTH_CATEGORY_SPLITS,
    CASES,
    VECTOR,
    dense,
    mixed,
    splits_from_first_target,
    three_targets,
)
from support import (
    REFERENCE,
    STOCK,
    XGBOOST_RELEASE,
    counting,
    in_child,
    make_regression,
    make_sparse,
    on,
    rmse,
    set_switch,
    train,
)
from trees import trees_of

# One round then gives each leaf the mean of its labels.
EXACT = {"eta": 1, "lambda": 0, "min_child_weight": 0, "base_score": 0}


@pytest.fixture
def where(backend):
    return on(backend, 3) | BOTH_CATEGORY_SPLITS


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
@pytest.mark.parametrize("max_leaves", [1, 2, 7, 100])
def test_max_leaves_is_met_with_stocks_node_order(where, policy, max_leaves):
    dtrain = xgb.QuantileDMatrix(*make_regression())
    params = {"grow_policy": policy, "max_leaves": max_leaves, "max_depth": 0}
    (ours,) = trees_of(train(params | where, dtrain, 1))
    (stock,) = trees_of(xgb.train(params | STOCK, dtrain, 1))
    assert len(ours.leaves) == max_leaves
    assert (ours.left, ours.feature) == (stock.left, stock.feature)


def test_lossguide_takes_far_fewer_steps_than_leaves(where):
    params = {"grow_policy": "lossguide", "max_leaves": 512, "max_depth": 0}
    with counting() as rise:
        (tree,) = trees_of(train(params | EXACT | where, dense(20_000), 1))
    assert len(tree.leaves) == 512
    assert 0 < rise["growth_steps"] < 512 / 8


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_a_tree_without_limits_fits_every_row(where, policy):
    X = np.arange(250, dtype=np.float32)[:, None]
    y = (np.arange(250) % 2).astype(np.float32)  # Each split peels off one row.
    booster = train(EXACT | where | {"max_depth": 0, "grow_policy": policy}, xgb.DMatrix(X, y), 1)
    assert trees_of(booster)[0].depth > 100
    np.testing.assert_allclose(booster.inplace_predict(X), y, atol=1e-6)


def peak_of_a_deep_tree(where, budget):

    rng = np.random.default_rng(0)
    dtrain = xgb.DMatrix(rng.standard_normal((8000, 20)), rng.standard_normal(8000))
    set_switch("histogram_bytes", budget)
    booster = xgb.train(where | {"max_depth": 0, "lambda": 0}, dtrain, 1)
    return booster.get_dump()[0].count("leaf"), shardwood.stats()["peak_bytes_held"]


def test_histogram_memory_is_bounded_at_any_depth(backend):
    budget = 2 << 20
    n_leaves, peak = in_child(peak_of_a_deep_tree, on(backend), budget)
    one_histogram = 20 * 256 * 16
    assert n_leaves * one_histogram > 200 * budget
    assert peak < 8 * budget


def train_wide_sparse(where, size):

    X, y = make_sparse(size, size, 50)
    dtrain = xgb.DMatrix(X, y)
    booster = xgb.train(where | {"eta": 0.7}, dtrain, 3)
    return rmse(booster.predict(dtrain), y) / np.std(y).item(), shardwood.stats()["peak_bytes_held"]


@pytest.mark.parametrize(
    ("size", "max_depth"), [(20_000, 3), pytest.param(100_000, 6, marks=pytest.mark.slow)]
)
def test_wide_sparse_memory_follows_the_stored_values(backend, size, max_depth):
    error, peak = in_child(
        train_wide_sparse, on(backend) | {"n_shards": 2, "max_depth": max_depth}, size
    )
    assert error < 0.5
    assert peak < 200 * 50 * size < size * size


@pytest.mark.parametrize("max_bin", [2, 3, 255, 256, 257, 4096])
def test_max_bin_is_the_number_of_equally_full_bins(where, max_bin):
    x = np.random.default_rng(0).permutation(max_bin * 8).astype(np.float32)
    params = EXACT | where | {"max_bin": max_bin, "max_depth": 0}
    # Around zero, every split has a gain that float32 can see.
    y = np.random.default_rng(1).standard_normal(len(x)).astype(np.float32)
    (tree,) = trees_of(train(params, xgb.DMatrix(x[:, None], y), 1))
    assert 0.99 * max_bin <= len(tree.leaves) <= max_bin
    assert abs(np.median(tree.cover[tree.leaves]) - 8) <= 1


@pytest.mark.parametrize("n_values", [65_535, 65_536, 65_537, 70_000])
def test_more_than_65536_bins_are_told_apart(where, n_values):
    x = np.append(np.arange(n_values, dtype=np.float32), np.nan)
    y = np.append(x[:-1] == n_values - 2, 3).astype(np.float32)
    params = EXACT | where | {"max_bin": 70_000, "max_depth": 3}
    booster = train(params, xgb.DMatrix(x[:, None], y), 1)
    np.testing.assert_allclose(booster.inplace_predict(x[:, None]), y, atol=1e-6)


def test_a_rare_value_gets_its_own_bin(where):
    x = np.repeat(np.float32([0, 1, 2]), [5000, 1, 5000])[:, None]
    booster = train(EXACT | where | {"max_bin": 3}, xgb.DMatrix(x, x == 1), 1)
    np.testing.assert_allclose(booster.inplace_predict(x[4999:5002]), [0, 1, 0], atol=1e-6)


@pytest.mark.parametrize("like", [-1, 1])
def test_missing_values_learn_their_direction(where, like):
    x = np.tile(np.float32([-1, 1, np.nan]), 100)[:, None]
    y = np.nan_to_num(x[:, 0], nan=like)
    booster = train(EXACT | where | {"max_depth": 1}, xgb.DMatrix(x, y), 1)
    np.testing.assert_allclose(booster.inplace_predict(x), y, atol=1e-6)


@pytest.mark.parametrize(
    ("params", "set_size"),
    [
        ({"max_cat_to_onehot": 13}, 1),
        ({"max_cat_to_onehot": 12}, 6),
        ({"max_bin": 4}, 6),
        ({"max_cat_threshold": 4}, 3),
    ],
)
def test_a_category_split_has_the_size_that_the_parameters_allow(where, params, set_size):
    codes = np.arange(1200) % 12
    dtrain = xgb.DMatrix(pd.DataFrame({"c": pd.Categorical(codes)}), codes % 2)
    (tree,) = trees_of(train(where | params | {"max_depth": 1}, dtrain, 1))
    assert set_size in (len(tree.categories[0]), 12 - len(tree.categories[0]))


@pytest.mark.parametrize("extra", [{}, {"grow_policy": "lossguide"}, VECTOR], ids=str)
@pytest.mark.parametrize("sign", [1, -1])
def test_monotone_constraints_hold(where, extra, sign):
    X, y = make_regression(missing=0.05)
    dtrain = xgb.DMatrix(X, np.column_stack([y, -y]) if extra is VECTOR else y)
    sweep = np.repeat(X[:50], 40, axis=0)
    sweep[:, 1] = np.tile(np.linspace(-3, 3, 40), 50)

    def steps(signs):
        booster = train(extra | where | {"monotone_constraints": signs}, dtrain, 10)
        return sign * np.diff(booster.inplace_predict(sweep).reshape(50, 40, -1), axis=1)

    assert steps((0, 0, 0, 0)).min() < -0.1
    constrained = steps((0, sign, 0, 0))
    assert constrained.min() >= 0
    assert constrained.max() > 0.1


@pytest.mark.parametrize("extra", [{}, {"grow_policy": "lossguide"}, VECTOR], ids=str)
def test_interaction_constraints_hold_on_every_path(where, extra):
    groups = [{0, 1}, {1, 3, 5}, {2}, {4}]
    params = extra | {"interaction_constraints": str([sorted(group) for group in groups])}
    trees = trees_of(train(params | where, three_targets(), 8))
    paths = {frozenset(path) for tree in trees for path in tree.paths.values()}
    assert all(any(path <= group for group in groups) for path in paths)
    assert {frozenset({0, 1}), frozenset({1, 3, 5})} <= paths


def noise_trees(params, rounds, **fields):
    """Trees that like all of ten features equally."""
    X, _ = make_regression(1000, 10)
    y = np.random.default_rng(1).standard_normal(1000)
    return trees_of(train(params | {"eta": 0.05}, xgb.DMatrix(X, y, **fields), rounds))


def features_by_level(tree):
    levels = [set() for _ in range(tree.depth)]
    for node in tree.splits:
        levels[len(tree.paths[node])].add(tree.feature[node])
    return levels


@pytest.mark.parametrize("policy", ["depthwise", "lossguide"])
def test_columns_are_drawn_by_tree_level_and_node(where, policy):
    def grow(**rates):
        trees = noise_trees(rates | where | {"grow_policy": policy}, 30)
        assert len(set().union(*(tree.features() for tree in trees))) == 10
        per_tree = max(len(tree.features()) for tree in trees)
        return per_tree, max(len(level) for tree in trees for level in features_by_level(tree))

    assert grow(colsample_bytree=0.35) == (3, 3)
    assert grow(colsample_bytree=0.5, colsample_bylevel=0.5) == (5, 2)
    assert grow(colsample_bytree=0.5, colsample_bylevel=0.7, colsample_bynode=0.01) == (5, 3)


@pytest.mark.parametrize("name", ["colsample_bytree", "colsample_bylevel", "colsample_bynode"])
def test_columns_are_drawn_in_proportion_to_feature_weights(where, name):
    weights = np.array([0, 1, 2, 3, 4, 0, 0, 0, 0, 10])
    trees = noise_trees({name: 0.1, "max_depth": 1} | where, 400, feature_weights=weights)
    counts = np.bincount([tree.feature[0] for tree in trees], minlength=10)
    expected = 400 * weights / weights.sum()
    assert np.all(np.abs(counts - expected) <= 4 * np.sqrt(expected))


@pytest.mark.parametrize("extra", [{}, VECTOR], ids=str)
def test_dropout_weights_the_trees_as_stock_does(where, extra):
    # With every tree dropped in every round, the random stream does not matter.
    X, y = make_regression()
    dtrain = xgb.QuantileDMatrix(X, np.column_stack([y, y * y]))
    for normalize_type in ("tree", "forest"):
        params = extra | {"rate_drop": 1, "normalize_type": normalize_type, "max_depth": 3}
        ours, stock = train(params | where, dtrain), xgb.train(params | STOCK, dtrain, 5)
        np.testing.assert_allclose(ours.predict(dtrain), stock.predict(dtrain), atol=1e-4)


def test_parallel_trees_share_the_learning_rate(where):
    one, four = (train(where | {"num_parallel_tree": n}, dense(), 2) for n in (1, 4))
    assert len(trees_of(four)) == 8
    np.testing.assert_allclose(four.predict(dense()), one.predict(dense()), atol=1e-5)


def test_parallel_trees_draw_their_own_samples(where):
    for params in [{"subsample": 0.5}, {"colsample_bynode": 0.5}, {"bootstrap": True}]:
        dumps = train(params | where | {"num_parallel_tree": 4}, dense(), 1).get_dump()
        assert len(set(dumps)) == 4, params


def test_a_tree_per_target_equals_separate_models(where):
    dtrain = three_targets()
    together = train(where | {"base_score": 0}, dtrain).predict(dtrain)
    reference = REFERENCE | BOTH_CATEGORY_SPLITS | {"base_score": 0}
    for target, y in enumerate(dtrain.get_label().reshape(-1, 3).T):
        alone = train(reference, mixed(lambda _, y=y: y)).predict(dtrain)
        np.testing.assert_allclose(together[:, target], alone, atol=1e-4)


@pytest.mark.skipif(XGBOOST_RELEASE >= (3, 5), reason="XGBoost 3.5 has projections instead")
def test_reduced_gradients_choose_the_splits_and_full_ones_the_leaves(where):
    dtrain = three_targets()
    y = dtrain.get_label().reshape(-1, 3)
    params = EXACT | where | {"max_depth": 4}
    reduced = train(params | VECTOR, dtrain, 1, obj=splits_from_first_target())
    first = train(params, mixed(), 1)
    leaves = reduced.predict(dtrain, pred_leaf=True).ravel()
    first_leaves = first.predict(dtrain, pred_leaf=True).ravel()
    np.testing.assert_array_equal(pd.factorize(leaves)[0], pd.factorize(first_leaves)[0])
    means = pd.DataFrame(y).groupby(leaves).transform("mean")
    np.testing.assert_allclose(reduced.predict(dtrain), means, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_training_loss_is_near_stocks(name):
    case = CASES[name]

    def loss(trainer, where, seed):
        dtrain = case.matrix()
        params = case.params | where | {"seed": seed}
        if trainer is xgb.train and params.pop("bootstrap", False):
            params["subsample"] = 1 - np.exp(-params.get("subsample", 1))  # As many distinct rows.
        score = trainer(params, dtrain, 8, obj=case.objective).eval(dtrain)
        value = float(score.rpartition(":")[2])
        return 1.1 - value if "ndcg" in score else value

    ours, stock = (
        np.array([loss(*who, seed) for seed in range(4)])
        for who in [(train, REFERENCE), (xgb.train, STOCK)]
    )
    noise = np.sqrt((ours.var(ddof=1) + stock.var(ddof=1)) / 4)
    assert abs(ours.mean() - stock.mean()) <= 0.1 * stock.mean() + 3 * noise


@pytest.mark.parametrize("matrix", [mixed, three_targets])
def test_importances_and_dumps_equal_stocks(where, matrix):
    frame = matrix().get_data().toarray()
    dtrain = xgb.QuantileDMatrix(frame, matrix().get_label().reshape(len(frame), -1))
    params = {"max_depth": 3} | (VECTOR if matrix is three_targets else {})
    ours, stock = train(params | where, dtrain, 3), xgb.train(params | STOCK, dtrain, 3)
    for kind in ("weight", "gain", "cover", "total_gain", "total_cover"):
        wanted = stock.get_score(importance_type=kind)
        assert ours.get_score(importance_type=kind) == pytest.approx(wanted, rel=1e-4)
    pd.testing.assert_frame_equal(
        ours.trees_to_dataframe(), stock.trees_to_dataframe(), rtol=1e-3, atol=1e-5
    )
    for a, b in zip(trees_of(ours), trees_of(stock), strict=True):
        np.testing.assert_allclose(a.base_weight, b.base_weight, rtol=1e-3, atol=1e-5)


def test_stocks_shap_adds_up_on_the_stored_covers(where):
    booster = train(where | {"subsample": 0.7}, mixed())
    for tree in trees_of(booster):
        for node in tree.splits:
            children = tree.cover[[tree.left[node], tree.right[node]]]
            assert tree.cover[node] == pytest.approx(children.sum(), rel=1e-6)
    stock = xgb.Booster(model_file=booster.save_raw())
    contributions = stock.predict(mixed(), pred_contribs=True)
    np.testing.assert_allclose(contributions.sum(1), booster.predict(mixed()), atol=1e-4)


def test_plots_show_the_model(where):
    pytest.importorskip("matplotlib").use("Agg")
    booster = train(where, mixed())
    labels = {label.get_text() for label in xgb.plot_importance(booster).get_yticklabels()}
    assert labels == set(booster.get_score()) >= {"a", "many"}
    assert booster.get_dump(dump_format="dot", with_stats=True)[0].startswith("digraph")
