import os
import subprocess
import sys

import mlflow
import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose

LOAD_WITHOUT_SHARDWOOD = """
import sys
sys.modules["shardwood"] = None
import mlflow, numpy as np
model = mlflow.xgboost.load_model(sys.argv[1]).set_params(n_jobs=1)
np.save("probabilities.npy", model.predict_proba(np.load("rows.npy")))
"""


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mlflow.set_tracking_uri(f"sqlite:///{tmp_path}/runs.db")
    mlflow.set_experiment(tmp_path.name)


@pytest.fixture
def autolog():
    mlflow.xgboost.autolog()
    yield
    mlflow.xgboost.autolog(disable=True)


def test_autolog_of_an_estimator(classifier, data, autolog):
    X, y = data
    with mlflow.start_run() as run:
        classifier.fit(X, y, eval_set=[(X[:100], y[:100])], verbose=False)
    logged = mlflow.MlflowClient().get_metric_history(run.info.run_id, "validation_0-logloss")
    assert [each.value for each in logged] == classifier.evals_result()["validation_0"]["logloss"]
    loaded = mlflow.xgboost.load_model(mlflow.last_logged_model().model_uri)
    assert_allclose(loaded.predict_proba(X), classifier.predict_proba(X), atol=1e-6)


def test_autolog_of_train(classifier, data, autolog):
    dtrain = xgb.DMatrix(*data)
    with mlflow.start_run() as run:
        booster = xgb.train(classifier.get_xgb_params(), dtrain, 5, evals=[(dtrain, "train")])
    assert len(mlflow.MlflowClient().get_metric_history(run.info.run_id, "train-logloss")) == 5
    assert mlflow.get_run(run.info.run_id).inputs.dataset_inputs
    loaded = mlflow.pyfunc.load_model(mlflow.last_logged_model().model_uri)
    assert_allclose(loaded.predict(data[0]), booster.predict(dtrain), atol=1e-6)


def test_a_saved_model_loads_without_shardwood(classifier, data):
    X, y = data
    classifier.fit(X, y)
    # MLflow stores the name of the class, and imports that again.
    model = classifier if type(classifier) is xgb.XGBClassifier else classifier.to_xgboost()
    mlflow.xgboost.save_model(model, "model", pip_requirements=["xgboost"])
    np.save("rows.npy", X)
    command = [sys.executable, "-c", LOAD_WITHOUT_SHARDWOOD, "model"]
    subprocess.run(command, env=os.environ | {"SHARDWOOD_IMPORT": "0"}, check=True)
    assert_allclose(np.load("probabilities.npy"), classifier.predict_proba(X), atol=1e-6)
