import optuna
import pytest
import xgboost as xgb
from optuna_integration import XGBoostPruningCallback
from sklearn.base import clone


@pytest.mark.parametrize("interface", ["fit", "cv"])
def test_pruning_stops_the_bad_trial(classifier, data, interface):
    X, y = data

    def loss(trial):
        model = clone(classifier).set_params(learning_rate=trial.suggest_float("rate", 0, 1))
        if interface == "cv":
            callbacks = [XGBoostPruningCallback(trial, "test-logloss")]
            table = xgb.cv(model.get_xgb_params(), xgb.DMatrix(X, y), 8, callbacks=callbacks)
            return table["test-logloss-mean"].iloc[-1]
        model.set_params(callbacks=[XGBoostPruningCallback(trial, "validation_0-logloss")])
        model.fit(X[:600], y[:600], eval_set=[(X[600:], y[600:])], verbose=False)
        return model.evals_result()["validation_0"]["logloss"][-1]

    study = optuna.create_study(pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
    for rate in (0.3, 0.001):
        study.enqueue_trial({"rate": rate})
    study.optimize(loss, n_trials=2)
    outcomes = [(trial.state.name, len(trial.intermediate_values)) for trial in study.trials]
    assert outcomes == [("COMPLETE", 8), ("PRUNED", 1)]
