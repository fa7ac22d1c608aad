"""Bad input gets an error that names the cause, and leaves the objects usable."""

import numpy as np
import pytest
import xgboost as xgb
from xgboost.core import XGBoostError

import shardwood
from support import REFERENCE, XGBOOST_RELEASE, make_regression, model_of, on, train

X, Y = make_regression(300)
CLASSES = (Y > 0).astype(np.float32)
ONES = np.ones(300, dtype=np.float32)


def changed(values, last):
    """With one bad value, on the last shard."""
    return np.append(values[:-1], np.float32(last))


def assert_trains_as_new(booster, dtrain, params):
    for round_ in range(booster.num_boosted_rounds(), 3):
        booster.update(dtrain, round_)
    assert model_of(booster) == model_of(train(params | REFERENCE, dtrain, 3))


@pytest.mark.parametrize(
    ("objective", "label"),
    [
        ("reg:squarederror", np.nan),
        ("reg:squarederror", np.inf),
        ("reg:squarederror", -np.inf),
        ("binary:logistic", 2),
        ("binary:logistic", -1),
        ("multi:softprob", 2),
        ("multi:softmax", -1),
        ("count:poisson", -1),
        ("reg:tweedie", -1),
        ("reg:squaredlogerror", -2),
    ],
)
@pytest.mark.parametrize("rounds_before", [0, 1])
def test_a_bad_label_is_refused(backend, objective, label, rounds_before):
    params = {"objective": objective, "base_score": 0.5}
    if objective.startswith("multi"):
        params["num_class"] = 2
    dtrain = xgb.DMatrix(X, CLASSES)
    booster = xgb.Booster(params | on(backend, 3), [dtrain])
    for round_ in range(rounds_before):
        booster.update(dtrain, round_)
    with pytest.raises(XGBoostError, match=r"(?i)label"):
        dtrain.set_label(changed(CLASSES, label))
        booster.update(dtrain, rounds_before)
    assert booster.num_boosted_rounds() == rounds_before
    dtrain.set_label(CLASSES)
    assert_trains_as_new(booster, dtrain, params)


@pytest.mark.parametrize(
    "weights",
    [changed(ONES, -1), changed(ONES, np.nan), changed(ONES, np.inf), 0 * ONES, ONES[:-1]],
    ids=["negative", "nan", "infinite", "all zero", "too few"],
)
def test_bad_weights_are_refused(backend, weights):
    dtrain = xgb.DMatrix(X, Y)
    booster = xgb.Booster(on(backend, 3), [dtrain])
    with pytest.raises(XGBoostError, match=r"(?i)weight"):
        dtrain.set_weight(weights)
        booster.update(dtrain, 0)
    dtrain.set_weight(ONES)
    assert_trains_as_new(booster, dtrain, {})


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (lambda: xgb.DMatrix(X[:0], Y[:0]), "no rows"),
        (lambda: xgb.DMatrix(X), "label"),
        (lambda: xgb.DMatrix(X[:, :0], Y), "feature|column"),
        (lambda: xgb.DMatrix(X, Y, base_margin=changed(ONES, np.nan)), "margin|gradient"),
        (lambda: xgb.DMatrix(X, Y, base_margin=np.ones((300, 2))), "margin"),
        (lambda: xgb.DMatrix(X, Y, group=[100, 100]), "group"),
        (lambda: xgb.DMatrix(-ONES[:, None], Y, feature_types=["c"]), "categor"),
        (lambda: xgb.DMatrix(2**24 * ONES[:, None], Y, feature_types=["c"]), "categor"),
    ],
    ids=[
        "no rows",
        "no labels",
        "no columns",
        "nan margin",
        "two margins",
        "short groups",
        "negative category",
        "huge category",
    ],
)
def test_a_matrix_that_cannot_be_trained_on_is_refused(backend, matrix, cause):
    with pytest.raises(XGBoostError, match=f"(?i){cause}"):
        xgb.train(on(backend, 3), matrix(), 1)
    dtrain = xgb.DMatrix(X, Y)
    assert_trains_as_new(xgb.Booster(on(backend, 3), [dtrain]), dtrain, {})


@pytest.mark.parametrize(
    ("name", "bad", "good"),
    [
        ("n_gpus", 64, 0),
        ("n_gpus", -2, 0),
        ("n_gpus", "two", 0),
        ("n_gpus", 1.5, 0),
        ("n_shards", -1, 4),
        ("n_shards", 10**12, 4),
        ("gpu_ids", "63", ""),
        ("gpu_ids", "0,0", ""),
        ("gpu_ids", "0;1", ""),
        ("gpu_ids", [-1], ""),
        ("bootstrap", "perhaps", False),
        ("shard_timeout", 0, 60),
        ("shard_timeout", "nan", 60),
        ("max_gpu_memory", -1, 0),
        ("max_gpu_memory", "4GB", 0),
        ("max_bin", 1, 256),
        ("subsample", 1.5, 1),
        ("tree_method", "shard_histo", "shard_hist"),
        ("monotone_constraints", "(1,0,0,0,1)", "()"),
        ("interaction_constraints", "[[0, 9]]", ""),
    ],
)
@pytest.mark.filterwarnings("ignore:.*runs on the CPU")
def test_a_bad_parameter_is_named_and_can_be_put_right(backend, name, bad, good):
    dtrain = xgb.DMatrix(X, Y)
    booster = xgb.Booster(on(backend, 3), [dtrain])
    booster.update(dtrain, 0)
    cause = {"tree_method": "shard_histo"}.get(name, name.removesuffix("_constraints"))
    with pytest.raises(XGBoostError, match=f"(?i){cause}"):
        booster.set_param({name: bad})  # XGBoost 3.5 applies it here, and 3.4 at the next call.
        booster.update(dtrain, 1)
    booster.set_param({name: good})
    assert_trains_as_new(booster, dtrain, {})


def test_asking_for_one_gpu_too_many_gives_both_counts():
    n_visible = shardwood.visible_gpus()
    with pytest.raises(XGBoostError, match=f"n_gpus is {n_visible + 1}.*sees {n_visible} GPU"):
        xgb.train({"tree_method": "shard_hist", "n_gpus": n_visible + 1}, xgb.DMatrix(X, Y), 1)


@pytest.mark.parametrize(
    ("g", "h"),
    [
        (changed(Y, np.nan), ONES),
        (changed(Y, np.inf), ONES),
        (Y, changed(ONES, np.nan)),
        (Y, changed(ONES, np.inf)),
    ],
    ids=["nan gradient", "infinite gradient", "nan hessian", "infinite hessian"],
)
def test_a_custom_objective_must_give_finite_gradients(backend, g, h):
    dtrain = xgb.DMatrix(X, Y)
    # XGBoost 3.5 fixes the intercept at 0.5 before a first `boost` reaches any tree method.
    params = {"base_score": 0.5} if XGBOOST_RELEASE >= (3, 5) else {}
    booster = xgb.Booster(on(backend, 3) | params, [dtrain])
    with pytest.raises(XGBoostError, match=r"(?i)gradient|hessian"):
        booster.boost(dtrain, 0, grad=g, hess=h)
    assert_trains_as_new(booster, dtrain, params)


def test_a_matrix_with_other_columns_is_refused(backend):
    dtrain = xgb.DMatrix(X, Y)
    booster = train(on(backend, 3), dtrain, 1)
    with pytest.raises(XGBoostError, match=r"(?i)column|feature"):
        booster.update(xgb.DMatrix(np.hstack([X, X]), Y), 1)
    assert_trains_as_new(booster, dtrain, {})


def test_a_quantile_matrix_with_another_max_bin_is_refused(backend):
    dtrain = xgb.QuantileDMatrix(X, Y, max_bin=16)
    booster = xgb.Booster(on(backend, 3) | {"max_bin": 32}, [dtrain])
    with pytest.raises(XGBoostError, match="max_bin"):
        booster.update(dtrain, 0)
    booster.set_param({"max_bin": 16})
    assert_trains_as_new(booster, dtrain, {"max_bin": 16})


def test_placement_takes_only_a_matrix_or_a_model():
    with pytest.raises(TypeError, match="a DMatrix, a Booster or an estimator, not ndarray"):
        shardwood.placement(X)
