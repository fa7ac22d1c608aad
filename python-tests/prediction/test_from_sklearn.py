"""shardwood.from_sklearn."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import ensemble
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

import shardwood
from predict_support import by_plugin
from support import on

TARGETS = {
    "real": lambda score: score,
    "positive": lambda score: np.exp(score / 4),
    "two outputs": lambda score: np.c_[score, score**2],
    "binary": lambda score: np.where(score > 0, "yes", "no"),
    "three classes": lambda score: np.digitize(score, [-1, 1]),
}
CASES = [
    ("RandomForestRegressor", "real", {}),
    ("RandomForestRegressor", "two outputs", {}),
    ("RandomForestClassifier", "binary", {"class_weight": "balanced"}),
    ("RandomForestClassifier", "three classes", {"max_depth": 4}),
    ("ExtraTreesRegressor", "real", {"max_leaf_nodes": 30}),
    ("ExtraTreesClassifier", "three classes", {}),
    ("GradientBoostingRegressor", "real", {"loss": "huber"}),
    ("GradientBoostingRegressor", "real", {"init": "zero"}),
    ("GradientBoostingClassifier", "binary", {}),
    ("GradientBoostingClassifier", "binary", {"loss": "exponential"}),
    ("GradientBoostingClassifier", "three classes", {}),
    ("HistGradientBoostingRegressor", "real", {}),
    ("HistGradientBoostingRegressor", "positive", {"loss": "gamma"}),
    ("HistGradientBoostingClassifier", "binary", {}),
    ("HistGradientBoostingClassifier", "three classes", {}),
]


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


def make(name, **options):
    size = "max_iter" if name.startswith("Hist") else "n_estimators"
    return getattr(ensemble, name)(**{size: 6}, random_state=0, **options)


def check(model, backend, X):
    expected = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    if len(getattr(model, "classes_", ())) == 2:
        expected = expected[:, 1]
    booster = shardwood.from_sklearn(model)
    for n_shards in (1, 3):
        booster.set_param(on(backend, n_shards))
        actual = by_plugin(booster.inplace_predict, X, backend=backend)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
    stock = xgb.Booster(model_file=booster.save_raw())
    np.testing.assert_allclose(stock.inplace_predict(X), expected, rtol=1e-5, atol=1e-5)
    return booster


def thresholds(model):
    if hasattr(model, "_predictors"):
        return np.concatenate([p.nodes["num_threshold"] for ps in model._predictors for p in ps])
    return np.concatenate([each.tree_.threshold for each in np.ravel(model.estimators_)])


@pytest.mark.parametrize(("name", "target", "options"), CASES)
def test_rows_on_and_beside_thresholds_go_scikit_learns_way(backend, name, target, options):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 3), dtype=np.float32)
    X[:, 2] = rng.choice([-1, 1], 300)  # A threshold of 0.
    y = TARGETS[target](X.sum(axis=1))
    takes_nan = not name.startswith("Gradient")
    if takes_nan:
        X[(X[:, 0] > 1) | (rng.random(300) < 0.1), 0] = np.nan
    model = make(name, **options).fit(X, y)

    cuts = thresholds(model).astype(np.float32)
    cuts = cuts[np.isfinite(cuts)]
    near = np.r_[cuts, np.nextafter(cuts, 9), np.nextafter(cuts, -9)]
    probes = rng.choice(near, (2000, 3))
    probes[:, 2] = rng.choice(np.array([0, 1e-45, -1e-45, 1], np.float32), 2000)
    if takes_nan:
        probes[rng.random(probes.shape) < 0.1] = np.nan  # Also where the fit saw none.
    booster = check(model, backend, np.r_[X, probes])

    matrix = xgb.DMatrix(X[:70])
    total = booster.predict(matrix, pred_contribs=True).sum(axis=-1)
    np.testing.assert_allclose(total, booster.predict(matrix, output_margin=True), atol=1e-4)


def test_float64_rows_on_a_histogram_threshold_go_left(backend):
    X = np.random.default_rng(0).integers(400, size=(5000, 1)) / 10
    model = make("HistGradientBoostingRegressor").fit(X, np.sin(X[:, 0]))
    assert np.isin(X, thresholds(model)).sum() > 100
    check(model, backend, X)


def test_categories_as_numbers_in_an_array(backend):
    rng = np.random.default_rng(0)
    X = np.c_[rng.random(900), rng.choice([2, 5, 40, 41, 700, np.nan], 900)]
    model = make("HistGradientBoostingRegressor", categorical_features=[1])
    model.fit(X, X[:, 0] + np.nan_to_num(X[:, 1], nan=1) % 3)
    X[:50, 1] = rng.choice([0, 3, 9000, -4], 50)  # Unknown ones count as missing.
    check(model, backend, X)


def test_categories_in_a_data_frame(backend):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(900)})
    X["word"] = pd.Categorical(rng.choice(["a", "b", "c", None], 900), ["c", "a", "b"])
    X["number"] = pd.Categorical(rng.choice([3, 10, 50], 900))
    y = X["x"] + X["word"].cat.codes % 2 + (X["number"] == 10)
    booster = check(make("HistGradientBoostingRegressor").fit(X, y), backend, X)
    assert booster.feature_names == ["x", "word", "number"]


def test_what_cannot_be_represented_is_refused_by_name():
    X = np.random.default_rng(0).integers(4, size=(60, 2)) / 2
    y = X[:, 0]
    with pytest.raises(TypeError, match="cannot convert a LinearRegression"):
        shardwood.from_sklearn(LinearRegression().fit(X, y))
    with pytest.raises(NotFittedError):
        shardwood.from_sklearn(make("RandomForestRegressor"))
    for model, words in (
        (make("GradientBoostingRegressor", init=LinearRegression()).fit(X, y), "LinearRegression"),
        (make("RandomForestClassifier").fit(X, X > 0), "classifies 2 outputs"),
        (make("HistGradientBoostingRegressor", categorical_features=[1]).fit(X, y), "column 1"),
    ):
        with pytest.raises(ValueError, match=words):
            shardwood.from_sklearn(model)
