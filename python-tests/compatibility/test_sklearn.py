"""The estimators are XGBoost's, with `shard_hist` as the default."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import xgboost as xgb
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import has_fit_parameter

import shardwood
from support import REFERENCE, counting, make_regression, model_of, on, shard_param

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated:FutureWarning")
NAMES = ["XGBClassifier", "XGBRegressor", "XGBRanker", "XGBRFClassifier", "XGBRFRegressor"]
OWN = {"n_gpus": 2, "gpu_ids": [2, 0], "n_shards": 5, "bootstrap": True}
X, Y = make_regression(600)


def fit(estimator, **options):
    ranks = {"qid": np.arange(len(Y)) // 20} if isinstance(estimator, xgb.XGBRanker) else {}
    return estimator.fit(X, np.digitize(Y, [-0.5, 0.5]), **ranks, **options)


@pytest.mark.parametrize("name", NAMES)
def test_the_parameters_are_xgboosts_and_ours(name):
    ours, stock = getattr(shardwood, name)(), getattr(xgb, name)()
    assert isinstance(ours, type(stock))
    assert ours.get_params() == stock.get_params() | dict.fromkeys(OWN) | {
        "tree_method": "shard_hist"
    }


@pytest.mark.parametrize("name", NAMES)
def test_parameters_survive_clone_pickle_and_set_params(name):
    params = OWN | {"max_depth": 3, "subsample": 0.5, "shard_timeout": 9}
    made, changed = getattr(shardwood, name)(**params), getattr(shardwood, name)()
    changed.set_params(**params)
    for estimator in (made, changed, clone(made), clone(changed), pickle.loads(pickle.dumps(made))):
        assert type(estimator) is getattr(shardwood, name)
        assert estimator.get_params().items() >= params.items()
        assert estimator.get_xgb_params().items() >= params.items()


@pytest.mark.parametrize("name", NAMES)
def test_fit_grows_on_the_shards_what_xgboosts_class_would(backend, name):
    params = {"n_estimators": 3, "bootstrap": True}
    where = on(backend, 3)
    del where["tree_method"]
    with counting() as rise:
        ours = fit(getattr(shardwood, name)(**params, **where))
    assert rise["trees_grown"] == len(ours.get_booster().get_dump())
    assert rise["bootstrap_draws"] > 0
    plain = fit(getattr(xgb, name)(**params, **REFERENCE))
    assert model_of(ours.get_booster()) == model_of(plain.get_booster())
    assert pickle.loads(pickle.dumps(ours)).get_xgb_params() == ours.get_xgb_params()


@pytest.mark.parametrize("name", NAMES)
def test_fit_takes_feature_weights_under_every_release(name):
    kind, weights = getattr(shardwood, name), np.array([1, 0, 5, 2])
    params = {"n_estimators": 3, "colsample_bynode": 0.5, "n_gpus": 0}
    assert has_fit_parameter(kind(), "feature_weights")
    with pytest.warns(UserWarning, match="feature_weights.*deprecated"):
        given_late = fit(kind(**params), feature_weights=weights)
        with pytest.raises(ValueError, match="feature_weights"):
            fit(kind(**params, feature_weights=weights), feature_weights=weights)
    assert given_late.feature_weights is None
    late, early, without = (
        model_of(each.get_booster())
        for each in (given_late, fit(kind(**params, feature_weights=weights)), fit(kind(**params)))
    )
    assert late == early != without


@pytest.mark.filterwarnings("ignore:(?s).*n_gpus.*not used")
def test_a_fit_after_set_params_follows_the_new_tree_method():
    estimator = fit(shardwood.XGBRegressor(n_estimators=2, n_gpus=0))
    for method, sketches in [("hist", 0), ("shard_hist", 1)]:
        with counting() as rise:
            fit(estimator.set_params(tree_method=method))
        assert (rise["sketches"], rise["trees_grown"]) == (sketches, 2 * sketches)


@pytest.mark.filterwarnings("error:tree_method=")
@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (xgb.XGBRegressor, {"tree_method": "hist"}),
        (shardwood.XGBRegressor, {"tree_method": "approx"}),
        (shardwood.XGBRegressor, {"tree_method": "hist", "updater": "grow_shard_hist"}),
    ],
)
def test_a_plain_choice_of_who_trains_gets_no_warning(kind, params):
    with counting() as rise:
        fit(kind(n_estimators=2, **params))
    assert rise["trees_grown"] == (2 if "updater" in params else 0)


def test_hist_can_be_chosen_but_gets_a_warning():
    with counting() as rise, pytest.warns(UserWarning, match='"hist" has XGBoost train'):
        ours = fit(shardwood.XGBRegressor(tree_method="hist", n_estimators=2))
    assert rise["trees_grown"] == 0
    assert model_of(ours.get_booster()) == model_of(
        fit(xgb.XGBRegressor(n_estimators=2)).get_booster()
    )


def test_a_loaded_model_predicts_on_the_shards(backend, tmp_path):
    stock = fit(xgb.XGBClassifier(n_estimators=3))
    stock.save_model(tmp_path / "model.json")
    loaded = shardwood.XGBClassifier(**on(backend, 2))
    loaded.load_model(tmp_path / "model.json")
    with counting() as rise:
        np.testing.assert_allclose(loaded.predict_proba(X), stock.predict_proba(X), atol=1e-6)
    assert rise["rows_predicted"] == len(X)
    assert shard_param(loaded.get_booster())["n_shards"] == "2"


def test_too_many_gpus_are_refused_not_shrunk():
    estimator = fit(shardwood.XGBRegressor(n_estimators=1, n_gpus=0))
    with pytest.raises(xgb.core.XGBoostError, match="n_gpus is 64"):
        fit(estimator.set_params(n_gpus=64))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["XGBClassifier", "XGBRegressor", "XGBRFRegressor"])
def test_check_estimator_passes_what_it_passes_with_hist(backend, name):
    def failures(estimator):
        results = check_estimator(estimator, on_fail=None)
        assert sum(result["status"] == "passed" for result in results) > 30
        return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}

    stock = failures(getattr(xgb, name)(tree_method="hist", n_jobs=1))
    with counting() as rise:
        ours = failures(getattr(shardwood, name)(n_jobs=1, **on(backend, 2)))
    assert rise["trees_grown"] > 1000
    assert {check: error for check, error in ours.items() if check not in stock} == {}


def test_a_pipeline_scores_as_with_hist(backend):
    ours, stock = (
        make_pipeline(StandardScaler(), estimator).set_params(xgbregressor__n_estimators=20)
        for estimator in (shardwood.XGBRegressor(**on(backend, 2)), xgb.XGBRegressor())
    )
    scores = [pipeline.fit(X[:400], Y[:400]).score(X[400:], Y[400:]) for pipeline in (ours, stock)]
    assert scores[0] == pytest.approx(scores[1], abs=0.03)
    assert shard_param(ours[-1].get_booster()) is not None


def test_a_grid_search_runs_in_worker_processes(backend):
    def search(n_jobs):
        estimator = shardwood.XGBRegressor(n_estimators=4, n_gpus=int(backend == "gpu"))
        grid = {"max_depth": [1, 4], "n_shards": [1, 3]}
        with counting() as rise:
            done = GridSearchCV(estimator, grid, cv=2, n_jobs=n_jobs, error_score="raise").fit(X, Y)
        return done.cv_results_["mean_test_score"].tolist(), rise["trees_grown"]

    try:
        scores, trees_here = search(n_jobs=2)
    finally:
        get_reusable_executor(reuse=True).shutdown()
    assert trees_here == 4  # Only the last refit.
    assert search(n_jobs=1) == (scores, 9 * 4)
    assert scores[0] == scores[1] < scores[2] == scores[3]


WITHOUT_SCIKIT_LEARN = """
import sys
sys.modules["sklearn"] = None  # Importing it now fails.
import numpy as np, shardwood, xgboost as xgb
xgb.train({"tree_method": "shard_hist", "n_gpus": 0}, xgb.DMatrix(np.eye(3), [0, 1, 2]), 2)
print(shardwood.stats()["trees_grown"])
shardwood.XGBRegressor()
"""


def test_scikit_learn_is_needed_only_for_the_estimators():
    command = [sys.executable, "-c", WITHOUT_SCIKIT_LEARN]
    child = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert child.stdout == "2\n"
    assert "ImportError: sklearn needs to be installed" in child.stderr
