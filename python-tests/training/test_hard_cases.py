"""Inputs that have broken other gradient boosting libraries."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

import shardwood
from cases import BOTH_CATEGORY_SPLITS
from support import STOCK, counting, make_regression, model_of, on, rmse, train
from trees import trees_of

X, Y = make_regression()
ROUNDS = 20


@pytest.fixture(params=[1, 3])
def where(backend, request):
    return on(backend, request.param) | BOTH_CATEGORY_SPLITS


def fit(params, features, labels, trainer=train, **fields):
    return trainer(params, xgb.DMatrix(features, labels, **fields), ROUNDS)


class MemoryLog(xgb.callback.TrainingCallback):
    def __init__(self):
        super().__init__()
        self.held = []

    def after_iteration(self, model, epoch, evals_log):
        self.held.append(shardwood.stats()["bytes_held"])
        return False


@pytest.mark.parametrize(
    ("n_rows", "rounds"), [(49_999, 60), pytest.param(499_983, 3000, marks=pytest.mark.slow)]
)
def test_a_long_run_on_noise_has_flat_memory_and_one_model(backend, n_rows, rounds):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"c": pd.Categorical(rng.integers(0, 33, n_rows)), "u": rng.random(n_rows)}
    )
    dtrain = xgb.DMatrix(frame, rng.integers(0, 2, n_rows))
    models = set()
    for n_shards in (2, 5, 16):
        log = MemoryLog()
        params = on(backend, n_shards) | BOTH_CATEGORY_SPLITS
        params |= {"objective": "binary:logistic", "eta": 0.02}
        models.add(model_of(train(params, dtrain, rounds, callbacks=[log])))
        assert max(log.held) <= 1.05 * max(log.held[:10])
    assert len(models) == 1


@pytest.mark.parametrize(("shift", "scale"), [(2000, 1), (0, 2.0**40), (0, 2.0**55)])
def test_shifted_and_scaled_labels_give_the_same_quality(where, shift, scale):
    labels = Y * np.float32(scale) + shift
    error = rmse(fit(where, X, labels).inplace_predict(X), labels) / scale
    assert error == pytest.approx(rmse(fit(where, X, Y).inplace_predict(X), Y), rel=0.05)


@pytest.mark.parametrize("scale", [2.0**60, 2.0**70, 2.0**100])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"base_score": 2.0**62},
        {"grow_policy": "lossguide", "max_leaves": 5},
        {"monotone_constraints": "(1,0,0,0)"},
        {"multi_strategy": "multi_output_tree"},
    ],
)
def test_labels_whose_gains_overflow_are_refused(where, scale, params):
    labels = np.c_[Y, -Y] if "multi_strategy" in params else Y
    with pytest.raises(xgb.core.XGBoostError, match=r"too large.*Scale down the labels"):
        fit(where | params, X, labels * np.float32(scale))


@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e12])
def test_one_huge_label_does_not_drown_the_others(where, outlier):
    first = np.arange(len(Y)) == 0
    marked, labels = np.column_stack([X, first]), np.where(first, outlier, Y)
    ours, stock = (
        rmse(
            fit(params | {"base_score": 0}, marked, labels, trainer).inplace_predict(marked[1:]),
            Y[1:],
        )
        for params, trainer in [(where, train), (STOCK, xgb.train)]
    )
    assert ours == pytest.approx(stock, rel=0.1)


def test_weights_over_twelve_decades_all_count(where):
    heavy = np.arange(len(Y)) < 20
    marked, labels = np.column_stack([X, heavy]), np.where(heavy, 0, Y + 3)
    ours, stock = (
        fit(params | {"base_score": 0}, marked, labels, trainer, weight=np.where(heavy, 1e12, 1))
        for params, trainer in [(where, train), (STOCK, xgb.train)]
    )
    error, wanted = (rmse(b.inplace_predict(marked[20:]), labels[20:]) for b in (ours, stock))
    assert error <= 1.1 * wanted


def test_a_tiny_hessian_still_counts(where):
    x = np.repeat(np.float32([0, 1]), 1000)
    gradients = np.repeat(np.float32([1, -1]), 1000), np.repeat(np.float32([1, 1e-16]), 1000)
    params = where | {"eta": 1, "max_depth": 1, "min_child_weight": 0, "base_score": 0}
    (tree,) = trees_of(train(params, xgb.DMatrix(x[:, None], x), 1, obj=lambda *_: gradients))
    assert tree.value(tree.leaves) == pytest.approx([-1000 / 1001, 1000], rel=1e-6)


def test_rows_of_weight_zero_are_as_if_absent(where):
    features = X.copy()
    features[1000:, 3] = np.nan
    padded = fit(where, features, Y, weight=np.repeat([0, 1], 1000))
    alone = fit(where, features[1000:], Y[1000:])
    assert "f3" not in padded.get_score()
    np.testing.assert_allclose(
        padded.inplace_predict(features[1000:]), alone.inplace_predict(features[1000:]), atol=1e-5
    )


def letters(values, levels):
    return pd.DataFrame({"c": pd.Categorical(values, categories=levels)})


@pytest.mark.parametrize("max_cat_to_onehot", [1, 4])
def test_a_missing_category_is_fitted_like_the_others(where, max_cat_to_onehot):
    frame, labels = letters(["p", "q", "r", None] * 100, ["p", "q", "r"]), [0, 10, 20, 30] * 100
    booster = fit(where | {"max_cat_to_onehot": max_cat_to_onehot}, frame, labels)
    np.testing.assert_allclose(booster.predict(xgb.DMatrix(frame)), labels, atol=0.05)


def test_categories_are_matched_by_name(where):
    booster = fit(where, letters(["p", "q", "r"] * 100, ["p", "q", "r"]), [0, 10, 20] * 100)
    stock = xgb.Booster(model_file=booster.save_raw())
    for predict in (lambda b, f: b.predict(xgb.DMatrix(f)), lambda b, f: b.inplace_predict(f)):
        with counting() as rise:
            recoded = predict(booster, letters(["p", "q", "r"], ["r", "p", "q"]))
        assert rise["rows_predicted"] == 3
        np.testing.assert_allclose(recoded, [0, 10, 20], atol=0.05)
        for model in (stock, booster):
            with pytest.raises(xgb.core.XGBoostError, match=r"not in the training set.*`s`"):
                predict(model, letters(["p", "s"], ["p", "s"]))


def test_training_continues_on_a_frame_with_another_coding(where):
    values, labels = ["p", "q", "r", "s", "t"] * 60, [0, 10, 20, 5, 15] * 60
    dtrain, recoded = (xgb.DMatrix(letters(values, list(c)), labels) for c in ("pqrst", "tprqs"))
    start = train(where, dtrain, 2)
    same, other = (train(where, matrix, 2, xgb_model=start) for matrix in (dtrain, recoded))
    assert model_of(other) == model_of(same)


def test_five_thousand_categories_are_split_in_one_go(where):
    rows = np.arange(50_000)
    frame = pd.DataFrame({"c": pd.Categorical(rows % 5000)})
    booster = fit(where | {"max_cat_threshold": 5000}, frame, rows % 2)
    assert rmse(booster.predict(xgb.DMatrix(frame)), rows % 2) < 0.001


def test_csr_equals_dense_with_missing_zero_and_a_stored_zero_is_a_value(where):
    zeroed = np.where(np.abs(X) < 0.5, 0, X)
    without_zeros = sparse.csr_matrix(zeroed)
    with_zeros = sparse.csr_matrix(X)
    with_zeros.data = zeroed.ravel()
    absent, stored = (model_of(fit(where, matrix, Y)) for matrix in (without_zeros, with_zeros))
    assert absent == model_of(fit(where, zeroed, Y, missing=0))
    assert stored == model_of(fit(where, zeroed, Y))
    assert absent != stored


class Batches(xgb.DataIter):
    def __init__(self, sizes, cache_prefix):
        super().__init__(cache_prefix=cache_prefix)
        self.ends = np.cumsum(sizes)[:-1]
        self.reset()

    def reset(self):
        self.batches = zip(np.split(X, self.ends), np.split(Y, self.ends), strict=True)

    def next(self, input_data):
        for features, labels in self.batches:
            input_data(data=features, label=labels)
            return True
        return False


@pytest.mark.parametrize("kind", [xgb.QuantileDMatrix, xgb.ExtMemQuantileDMatrix, xgb.DMatrix])
def test_empty_batches_change_nothing(where, kind, tmp_path):
    cache = None if kind is xgb.QuantileDMatrix else str(tmp_path / "cache")
    with_empty, without = (
        model_of(train(where, kind(Batches(sizes, cache)), ROUNDS))
        for sizes in ([0, 1000, 0, 1000], [1000, 1000])
    )
    assert with_empty == without


def test_extreme_feature_values_are_binned_like_any_other(where):
    limits = np.finfo(np.float32)
    x = np.float32([limits.min, -1, -limits.smallest_normal, 0, limits.smallest_normal, 1e38])
    features, labels = np.tile(x, 50)[:, None], np.tile(np.arange(6), 50)
    booster = fit(where | {"eta": 1}, features, labels)
    np.testing.assert_allclose(booster.inplace_predict(features), labels, atol=1e-3)


def test_the_two_zeros_are_one_value(where):
    features = np.tile(np.float32([-0.0, 0.0]), 100)[:, None]
    assert not fit(where, features, np.tile([0, 1], 100)).get_score()
