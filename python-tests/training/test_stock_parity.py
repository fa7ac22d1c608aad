"""On the same cuts and gradients, the plugin chooses the splits of stock `hist`, and the best."""

import itertools
from collections import Counter

import numpy as np
import pytest
import xgboost as xgb

from cases import VECTOR
from support import STOCK, XGBOOST_RELEASE, on, real_data, train
from trees import stored_trees, trees_of

# A gain is a difference of three rounded scores, so its error follows their size, not its own.
ROUNDING = 1e-5
MIN_GAIN = 1e-6 if XGBOOST_RELEASE < (3, 5) else 0
needs_projection = pytest.mark.skipif(
    XGBOOST_RELEASE < (3, 5), reason="multi_projection_ratio came with XGBoost 3.5"
)


def grow(params, dtrain, g, h, grower=train):
    """One round from given gradients."""
    return grower(params | {"base_score": 0.0}, dtrain, 1, obj=lambda *_: (g, h))


def gain_tolerance(g, h, rows):
    return ROUNDING * float(np.sum(np.abs(g[rows]).sum(0) ** 2 / h[rows].sum(0))) + MIN_GAIN


def compare(ours, stock, X, g, h, gamma=0.0):
    """Check that two trees cut the rows alike, except below splits whose gains tie.

    Returns a count of the kinds of node, and the rows that end in leaves that the trees share.
    """
    kinds, shared = Counter(), []
    weight_tolerance = ROUNDING * np.abs(stock.base_weight).max()
    stack = [(0, 0, np.arange(len(X)))]
    while stack:
        a, b, rows = stack.pop()
        assert ours.cover[a] == pytest.approx(stock.cover[b], rel=1e-4, abs=1e-5)
        # XGBoost 3.4 multiplies the base weight of a leaf, but not of a split, by `eta`.
        if ours.is_leaf(a) == stock.is_leaf(b):
            wanted = pytest.approx(stock.base_weight[b], rel=1e-4, abs=weight_tolerance)
            assert ours.base_weight[a] == wanted, f"nodes {a} and {b}"
        if ours.is_leaf(a) and stock.is_leaf(b):
            shared.extend(rows)
            continue
        gains = [gamma if t.is_leaf(n) else t.gain[n] for t, n in [(ours, a), (stock, b)]]
        tolerance = gain_tolerance(g, h, rows) + ROUNDING * max(gains)
        assert abs(gains[0] - gains[1]) <= tolerance, f"nodes {a} and {b}"
        if ours.is_leaf(a) or stock.is_leaf(b):
            kinds["tie"] += 1
            continue
        left, stock_left = ours.goes_left(a, X, rows), stock.goes_left(b, X, rows)
        children = [stock.left[b], stock.right[b]]
        if np.array_equal(left, ~stock_left):
            children.reverse()
        elif not np.array_equal(left, stock_left):
            kinds["tie"] += 1
            continue
        ours_rule, stock_rule = (
            (t.feature[n], t.categories.get(n) or t.threshold[n], t.default_left[n])
            for t, n in [(ours, a), (stock, b)]
        )
        kinds["same rule" if ours_rule == stock_rule else "same rows"] += 1
        stack.append((ours.left[a], children[0], rows[left]))
        stack.append((ours.right[a], children[1], rows[~left]))
    return kinds, np.array(shared, dtype=int)


def assert_same_leaves(ours, stock, dtrain, rows):
    actual, wanted = (b.predict(dtrain, output_margin=True)[rows] for b in (ours, stock))
    np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5 * np.abs(wanted).max(initial=0))


@pytest.mark.parametrize("name", ["higgs", "housing", "letter"])
def test_first_tree_on_real_data_has_stocks_splits(backend, name):
    frame = real_data(name).drop(columns="ocean_proximity", errors="ignore")
    y = frame.pop({"higgs": "label", "housing": "median_house_value", "letter": "letter"}[name])
    y = (y < "N" if name == "letter" else y).to_numpy(np.float32)
    X = frame.to_numpy(np.float32)
    dtrain = xgb.QuantileDMatrix(X, y)
    params = {"objective": "reg:squarederror" if name == "housing" else "binary:logistic"}
    ours, stock = train(params | on(backend, 3), dtrain, 1), xgb.train(params | STOCK, dtrain, 1)

    mean = y.mean(dtype=np.float64)
    h = np.full(len(y), 1 if name == "housing" else mean * (1 - mean))
    kinds, rows = compare(trees_of(ours)[0], trees_of(stock)[0], X, mean - y, h)
    assert kinds["same rule"] >= 0.9 * len(trees_of(stock)[0].splits), kinds
    assert_same_leaves(ours, stock, dtrain, rows)


def draw_features(rng, n_rows, n_columns):
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    types = []
    for column in X.T:
        kind = rng.choice(["continuous", "steps", "category", "constant"], p=[0.5, 0.2, 0.25, 0.05])
        if kind != "continuous":
            column[:] = rng.integers(
                0, 1 if kind == "constant" else rng.choice([2, 3, 9, 40]), n_rows
            )
        column[1:][rng.random(n_rows - 1) < rng.choice([0, 0, 0.1, 0.7])] = np.nan
        types.append("c" if kind == "category" else "q")
    return X, types


def draw_gradients(rng, X, n_targets):
    signal = np.sin(np.nan_to_num(X, nan=0.7) * rng.uniform(0.5, 2, X.shape[1]))
    g = signal @ rng.standard_normal((X.shape[1], n_targets))
    g += 0.3 * rng.standard_normal(g.shape)
    return g.astype(np.float32), rng.uniform(0.2, 2, g.shape).astype(np.float32)


def draw_params(rng, types):
    def pick(*values):
        return values[rng.integers(len(values))]

    params = {
        "max_depth": pick(1, 3, 6, 9),
        "max_leaves": pick(0, 0, 0, 5, 12),
        "grow_policy": pick("depthwise", "lossguide"),
        "max_bin": pick(2, 16, 256, 700),
        "eta": pick(0.1, 1),
        "lambda": pick(0, 1, 20),
        "alpha": pick(0, 0, 1.5),
        "gamma": pick(0, 0, 2),
        "min_child_weight": pick(0, 1, 15),
        "max_delta_step": pick(0, 0, 0, 1.2),
        "max_cat_to_onehot": pick(1, 4, 64),
        "max_cat_threshold": pick(2, 5, 64),
    }
    if rng.random() < 0.3:
        params["monotone_constraints"] = tuple(pick(-1, 0, 1) * (kind == "q") for kind in types)
    if rng.random() < 0.3:
        groups = [rng.permutation(len(types))[:2].tolist() for _ in range(3)]
        params["interaction_constraints"] = str(groups)
    return params


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("seed", range(60))
def test_drawn_data_and_parameters_give_stocks_tree(backend, seed, n_targets):
    rng = np.random.default_rng([seed, n_targets])
    X, types = draw_features(rng, rng.choice([40, 300, 2000]), rng.choice([1, 3, 8, 35]))
    g, h = draw_gradients(rng, X, n_targets)
    params = draw_params(rng, types)
    if n_targets > 1:
        params["multi_strategy"] = "multi_output_tree"
    dtrain = xgb.QuantileDMatrix(X, g, feature_types=types, max_bin=params["max_bin"])
    print(params, types)

    ours = grow(params | on(backend, 1 + seed % 4), dtrain, g, h)
    stock = grow(params | STOCK, dtrain, g, h, xgb.train)
    _, rows = compare(trees_of(ours)[0], trees_of(stock)[0], X, g, h, params["gamma"])
    assert_same_leaves(ours, stock, dtrain, rows)


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("seed", range(60))
def test_gradients_with_exact_sums_give_stocks_tree_bit_for_bit(backend, seed, n_targets):
    rng = np.random.default_rng([seed, n_targets, 1])
    X, types = draw_features(rng, rng.choice([300, 2000]), rng.choice([1, 3, 8]))
    # Multiples of 1/64 add up without rounding, in floating point and in fixed point.
    g, h = (np.round(values * 64) / 64 for values in draw_gradients(rng, X, n_targets))
    params = draw_params(rng, types) | (VECTOR if n_targets > 1 else {})
    dtrain = xgb.QuantileDMatrix(X, g, feature_types=types, max_bin=params["max_bin"])
    print(params, types)

    ours = grow(params | on(backend, 1 + seed % 4), dtrain, g, h)
    stock = grow(params | STOCK, dtrain, g, h, xgb.train)
    (actual,), (wanted,) = stored_trees(ours), stored_trees(stock)
    for field in wanted:
        assert actual[field] == wanted[field], field


def assert_stocks_tree(params, backend, X, g, h, types=None):
    """Return the plugin's tree, after checking that no tie excuses a difference from stock's."""
    dtrain = xgb.QuantileDMatrix(X, g, feature_types=types)
    ours = grow(params | on(backend, 3), dtrain, g, h)
    stock = grow(params | STOCK, dtrain, g, h, xgb.train)
    (tree,), (stock_tree,) = trees_of(ours), trees_of(stock)
    kinds, rows = compare(tree, stock_tree, X, g, h)
    assert len(rows) == len(X), kinds
    assert_same_leaves(ours, stock, dtrain, rows)
    return tree


@pytest.mark.parametrize("n_targets", [1, 3])
def test_tiny_gradients_are_split_if_stock_splits_them(backend, n_targets):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 3), dtype=np.float32)
    g, h = draw_gradients(rng, X, n_targets)
    params = {"max_depth": 3} | (VECTOR if n_targets > 1 else {})
    tree = assert_stocks_tree(params, backend, X, g * np.float32(2**-30), h)
    assert len(tree.splits) == (7 if XGBOOST_RELEASE >= (3, 5) else 0)


def test_a_small_gain_beside_a_large_score_is_seen_if_stock_sees_it(backend):
    X = (np.arange(256, dtype=np.float32) % 2)[:, None]
    g = 2**16 + 1 - 2 * X  # The root's score is 2^40, and the split gains 256.
    tree = assert_stocks_tree({"lambda": 0}, backend, X, g, np.ones_like(g))
    assert tree.gain[0] == (256 if XGBOOST_RELEASE >= (3, 5) else 0)


@pytest.mark.skipif(XGBOOST_RELEASE < (3, 5), reason="XGBoost 3.4 makes such splits")
@pytest.mark.parametrize("seed", range(10))
def test_no_monotone_split_has_two_equal_weights(backend, seed):
    # Below the root all weights are clipped alike, so a split can gain only a rounding error.
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((20_000, 4), dtype=np.float32)
    X[:, 0] = X[:, 0] > 0
    h = rng.uniform(1, 2, (len(X), 1)).astype(np.float32)
    g = (1 - 2 * X[:, :1]) * h * rng.uniform(1.01, 1.1, h.shape).astype(np.float32) * 0.3
    params = {"max_delta_step": 0.3, "lambda": 0, "monotone_constraints": "(1,)"}
    assert len(assert_stocks_tree(params, backend, X, g, h).splits) == 1


@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_categories_of_unequal_size_are_in_stocks_order(backend, seed, n_targets):
    # Penalties pull the weights of rare categories towards zero, and so reorder them.
    rng = np.random.default_rng(seed)
    codes = np.repeat(np.arange(30), rng.choice([2, 10, 200], 30))
    g = rng.standard_normal((30, n_targets), dtype=np.float32)[codes] + np.float32(0.2)
    params = {"max_depth": 1, "max_cat_to_onehot": 1, "lambda": 50, "alpha": 1}
    params |= VECTOR if n_targets > 1 else {}
    X = codes[:, None].astype(np.float32)
    tree = assert_stocks_tree(params, backend, X, g, np.ones_like(g), ["c"])
    assert 1 < len(tree.categories[0]) < 29


@pytest.mark.parametrize("limit", [{}, {"max_cat_to_onehot": 2**32 - 1}], ids=str)
def test_the_default_and_the_largest_one_hot_limit_give_stocks_splits(backend, limit):
    rng = np.random.default_rng(0)
    codes = np.arange(20_000) % 5000
    g = rng.standard_normal((5000, 1), dtype=np.float32)[codes]
    X = codes[:, None].astype(np.float32)
    tree = assert_stocks_tree({"max_depth": 3} | limit, backend, X, g, np.ones_like(g), ["c"])
    one_hot = {len(categories) for categories in tree.categories.values()} == {1}
    assert one_hot == (bool(limit) or XGBOOST_RELEASE >= (3, 5))


def basis_of(tree):
    """The projection of a tree with `eta` 1, whose targets share their hessians.

    A leaf's base weights are then the projection of its values.
    """
    return np.linalg.lstsq(tree.values(tree.leaves), tree.base_weight[tree.leaves])[0]


def draw_targets(n_targets):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 12), dtype=np.float32)
    X[:, 0] = rng.integers(0, 9, len(X))
    g, h = draw_gradients(rng, X, n_targets)
    g += 2 * rng.standard_normal((9, n_targets), dtype=np.float32)[X[:, 0].astype(int)]
    return X, ["c"] + ["q"] * 11, g, np.repeat(h[:, :1], n_targets, axis=1)


@needs_projection
@pytest.mark.parametrize(("ratio", "n_components"), [(0.2, 1), (0.5, 3), (0.99, 5)])
def test_a_projected_tree_is_stocks_tree_on_the_projected_gradients(backend, ratio, n_components):
    X, types, g, h = draw_targets(6)
    params = {"eta": 1, "max_depth": 8, "max_cat_to_onehot": 1, "gamma": 30}
    dtrain = xgb.QuantileDMatrix(X, g, feature_types=types)
    projected = params | VECTOR | {"multi_projection_ratio": ratio}
    (tree,) = trees_of(grow(projected | on(backend, 3), dtrain, g, h))
    (stock_tree,) = trees_of(grow(projected | STOCK, dtrain, g, h, xgb.train))
    assert tree.base_weight.shape[1] == stock_tree.base_weight.shape[1] == n_components

    basis = basis_of(tree)
    np.testing.assert_allclose(basis.T @ basis, np.eye(n_components), atol=1e-5)
    for node, rows, _ in tree.walk(X):
        if tree.is_leaf(node):
            wanted = -g[rows].sum(0, dtype=np.float64) / (h[rows].sum(0, dtype=np.float64) + 1)
            np.testing.assert_allclose(tree.values([node])[0], wanted, atol=1e-4)

    # Stock draws another basis, so it is given the plugin's projected gradients.
    g, h = (g @ basis).astype(np.float32), (h @ basis**2).astype(np.float32)
    params["gamma"] *= n_components / 6
    dtrain = xgb.QuantileDMatrix(X, g, feature_types=types)
    (stock_tree,) = trees_of(grow(params | VECTOR | STOCK, dtrain, g, h, xgb.train))
    kinds, _ = compare(tree, stock_tree, X, g, h, params["gamma"])
    assert kinds == {"same rule": len(stock_tree.splits)}
    assert len(tree.categories) > 2
    assert min(tree.gain[node] for node in tree.splits) < 30


@needs_projection
def test_each_seed_and_round_has_one_projection(backend):
    X, _, g, h = draw_targets(4)
    params = VECTOR | on(backend, 3) | {"multi_projection_ratio": 0.5, "subsample": 0.7}
    params |= {"num_parallel_tree": 2, "eta": 2}

    def bases(seed):
        booster = train(params | {"seed": seed}, xgb.DMatrix(X, g), 2, obj=lambda *_: (g, h))
        return [basis_of(tree) for tree in trees_of(booster)]

    first, its_twin, next_round, _ = bases(0)
    np.testing.assert_allclose(its_twin, first, atol=1e-5)
    for other in (next_round, bases(1)[0]):
        assert np.abs(other - first).max() > 0.1


@needs_projection
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"multi_strategy": "one_output_per_tree"}, "requires multi_strategy=multi_output_tree"),
        ({"monotone_constraints": "(0,1)"}, "Monotonic constraints are not supported"),
        ({"multi_projection_ratio": 0.2}, "must retain at least one target"),
        ({"multi_projection_ratio": 0}, "must retain at least one target"),
    ],
    ids=str,
)
def test_a_projection_is_refused_where_stock_refuses_it(backend, params, message):
    X, _, g, _ = draw_targets(4)
    params = VECTOR | {"multi_projection_ratio": 0.5} | params
    for where in (STOCK, on(backend, 3)):
        with pytest.raises(xgb.core.XGBoostError, match=message):
            xgb.train(params | where, xgb.DMatrix(X, g), 1)


class Reference:
    """The rules of a split, in float64 and by exhaustive search."""

    def __init__(self, params, X, types, g, h):
        self.params, self.X, self.types = params, X, types
        self.g, self.h = g.astype(np.float64).ravel(), h.astype(np.float64).ravel()

    def weight(self, rows):
        G, H = self.g[rows].sum(), self.h[rows].sum()
        weight = -np.sign(G) * max(abs(G) - self.params["alpha"], 0) / (H + self.params["lambda"])
        step = self.params["max_delta_step"] or np.inf
        return np.clip(weight, -step, step)

    def score(self, rows):
        w, G, H = self.weight(rows), self.g[rows].sum(), self.h[rows].sum()
        return -(
            2 * G * w + (H + self.params["lambda"]) * w * w + 2 * self.params["alpha"] * abs(w)
        )

    def gain(self, rows, left):
        sides = [rows[left], rows[~left]]
        if any(len(s) == 0 or self.h[s].sum() < self.params["min_child_weight"] for s in sides):
            return -np.inf
        return sum(map(self.score, sides)) - self.score(rows)

    def candidates(self, rows):
        for values, kind in zip(self.X[rows].T, self.types, strict=True):
            missing = np.isnan(values)
            distinct = np.unique(values[~missing])
            for value in distinct:
                left = values != value if kind == "c" else values <= value
                yield from (left & ~missing, left | missing)

    def best_gain(self, rows):
        return max((self.gain(rows, left) for left in self.candidates(rows)), default=-np.inf)


@pytest.mark.parametrize(
    ("seed", "penalties"), list(enumerate(itertools.product([0, 5], [0, 1.5], [0, 0.5], [0, 12])))
)
def test_each_split_is_the_best_one(backend, seed, penalties):
    rng = np.random.default_rng(seed)
    types = ["q", "q", "q", "c"]
    X = rng.integers(0, [12, 12, 3, 5], (300, 4)).astype(np.float32)  # A bin for every value.
    X[rng.random(X.shape) < [0, 0.2, 0.5, 0.1]] = np.nan
    g, h = draw_gradients(rng, X, 1)
    g -= g.mean()  # Or max_delta_step might clip every weight alike.
    params = dict(
        zip(["lambda", "alpha", "max_delta_step", "min_child_weight"], penalties, strict=True),
        max_depth=4,
        eta=0.5,
        gamma=0.4,
        max_cat_to_onehot=8,
    )
    dtrain = xgb.DMatrix(X, g, feature_types=types)
    (tree,) = trees_of(grow(params | on(backend, 3), dtrain, g, h))

    reference = Reference(params, X, types, g, h)
    assert tree.splits
    for node, rows, path in tree.walk(X):
        tolerance = gain_tolerance(g, h, rows)
        assert tree.cover[node] == pytest.approx(reference.h[rows].sum(), rel=1e-5)
        if tree.is_leaf(node):
            assert tree.value(node) == pytest.approx(0.5 * reference.weight(rows), abs=1e-5)
            assert len(path) == 4 or reference.best_gain(rows) <= 0.4 + tolerance
        else:
            gain = reference.gain(rows, tree.goes_left(node, X, rows))
            assert gain >= max(reference.best_gain(rows), 0.4) - tolerance
            assert tree.gain[node] == pytest.approx(gain, abs=tolerance)
            assert tree.base_weight[node, 0] == pytest.approx(reference.weight(rows), abs=1e-5)
