"""XGBoost's ways to drive a training: custom losses, cv, callbacks, continuation and updates."""

import pickle

import numpy as np
import pytest
import xgboost as xgb

from cases import CASES, dense, mixed
from support import REFERENCE, STOCK, counting, make_regression, model_of, on, rmse, train
from trees import trees_of

SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.7}


def squared_error(margins, dtrain):
    return margins - dtrain.get_label(), np.ones_like(margins)


def test_a_custom_objective_equals_the_built_in_one(backend):
    params = SAMPLED | on(backend, 3) | {"base_score": 0.5}
    custom, built_in = train(params, mixed(), obj=squared_error), train(params, mixed())
    assert custom.get_dump(with_stats=True) == built_in.get_dump(with_stats=True)


def test_a_custom_metric_sees_the_predictions_of_each_round(backend):
    dtest, history = dense(400), {}
    booster = train(
        on(backend, 3),
        dense(),
        evals=[(dtest, "test")],
        custom_metric=lambda predictions, d: ("mine", rmse(predictions, d.get_label())),
        evals_result=history,
    )
    wanted = [rmse(booster[: n + 1].predict(dtest), dtest.get_label()) for n in range(5)]
    assert history["test"]["mine"] == pytest.approx(wanted, abs=1e-6)
    assert history["test"]["rmse"] == pytest.approx(wanted, rel=1e-6)


def test_early_stopping_stops_where_the_held_out_loss_is_least(backend):
    X, y = make_regression(600)
    y = y + np.random.default_rng(1).standard_normal(600)
    dtrain, dtest = xgb.DMatrix(X[:300], y[:300]), xgb.DMatrix(X[300:], y[300:])
    booster = train(on(backend, 3), dtrain, 200, evals=[(dtest, "test")], early_stopping_rounds=4)
    n_rounds = booster.num_boosted_rounds()
    losses = [rmse(booster[: n + 1].predict(dtest), y[300:]) for n in range(n_rounds)]
    assert booster.best_iteration == np.argmin(losses) == n_rounds - 5


def test_cv_gives_one_table_and_stocks_losses(backend):
    with counting() as rise:
        table = xgb.cv(on(backend, 3), mixed(), 6, nfold=3)
    assert rise["trees_grown"] == 18
    assert table.equals(xgb.cv(REFERENCE, mixed(), 6, nfold=3))
    stock = xgb.cv(STOCK, mixed(), 6, nfold=3)
    np.testing.assert_allclose(table["test-rmse-mean"], stock["test-rmse-mean"], rtol=0.05)


def test_a_learning_rate_schedule_acts_as_in_stock(backend):
    dtrain = xgb.QuantileDMatrix(*make_regression())

    def predictions(trainer, where):
        schedule = xgb.callback.LearningRateScheduler([0.8, 0.0, 0.1, 0.5, 0.2])
        return trainer(where | {"max_depth": 3}, dtrain, 5, callbacks=[schedule]).predict(dtrain)

    ours, stock = predictions(train, on(backend, 3)), predictions(xgb.train, STOCK)
    np.testing.assert_allclose(ours, stock, atol=1e-4)


def test_tree_parameters_can_change_between_rounds(backend):
    changes = [
        {"max_depth": 2},
        {"max_depth": 7, "max_bin": 16},
        {"grow_policy": "lossguide", "max_leaves": 9},
        {"monotone_constraints": "(-1,0,0,0,0)", "max_bin": 300},
        {"gamma": 1e9},
    ]
    dtrain = dense()
    booster = xgb.Booster(on(backend, 3), [dtrain])
    so_far, rebuilt = {}, None
    for round_, change in enumerate(changes):
        booster.set_param(change)
        booster.update(dtrain, round_)
        so_far |= change
        rebuilt = train(so_far | REFERENCE, dense(), 1, xgb_model=rebuilt).save_raw()
        assert booster.save_raw() == rebuilt, change
    assert [len(tree.leaves) for tree in trees_of(booster)[::2]] == [4, 9, 1]


@pytest.mark.parametrize("name", CASES)
def test_a_continued_run_equals_the_unbroken_one(backend, name):
    case = CASES[name]

    def run(where, rounds, start=None):
        return train(
            case.params | where, case.matrix(), rounds, obj=case.objective, xgb_model=start
        )

    unbroken, half = model_of(run(REFERENCE, 4)), run(on(backend, 2), 2)
    for start in (half, half.save_raw()):
        assert model_of(run(on(backend, 3), 2, start)) == unbroken, type(start)


@pytest.mark.parametrize("as_pickle", [False, True])
def test_training_resumes_from_a_checkpoint(backend, tmp_path, as_pickle):
    saver = xgb.callback.TrainingCheckPoint(tmp_path, "point", as_pickle=as_pickle, interval=2)
    unbroken = train(SAMPLED | on(backend, 3), mixed(), 6, callbacks=[saver])
    path = min(tmp_path.iterdir())
    start = pickle.loads(path.read_bytes()) if as_pickle else xgb.Booster(model_file=path)
    params = {} if as_pickle else SAMPLED | on(backend)
    resumed = train(params, mixed(), 6 - start.num_boosted_rounds(), xgb_model=start)
    assert model_of(resumed) == model_of(unbroken)


def test_a_model_of_stocks_can_be_continued(backend):
    dtrain = xgb.QuantileDMatrix(*make_regression())
    start = xgb.train(STOCK | {"max_depth": 3}, dtrain, 3)
    ours = train(on(backend, 3), dtrain, 2, xgb_model=start)
    stock = xgb.train(STOCK, dtrain, 2, xgb_model=start)
    np.testing.assert_allclose(ours.predict(dtrain), stock.predict(dtrain), atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*updater")
@pytest.mark.parametrize(
    "update",
    [
        {"updater": "refresh", "refresh_leaf": True},
        {"updater": "refresh", "refresh_leaf": False},
        {"updater": "prune", "gamma": 5},
        {"updater": "refresh,prune", "max_depth": 2},
    ],
    ids=str,
)
def test_stocks_refresh_and_prune_work_on_our_models(backend, update):
    booster = train(on(backend, 3), dense())
    other = xgb.DMatrix(*make_regression(700, 5, seed=9))
    params = update | {"process_type": "update"}
    # A booster still asks for shard_hist when it is continued. A model file does not.
    ours = xgb.train(params, other, 5, xgb_model=booster)
    stock = xgb.train(params, other, 5, xgb_model=booster.save_raw())
    assert model_of(ours) != model_of(booster)
    for a, b in zip(trees_of(ours), trees_of(stock), strict=True):
        assert a.leaves == b.leaves
        np.testing.assert_allclose(a.cover, b.cover, rtol=1e-5)
    np.testing.assert_allclose(ours.predict(other), stock.predict(other), atol=1e-5)


@pytest.mark.parametrize(
    "objectives", [("reg:squarederror", "binary:logistic"), ("count:poisson", "reg:squarederror")]
)
def test_a_new_objective_starts_from_the_margins_that_the_model_predicts(backend, objectives):
    """Another link turns base_score into another margin. `hist` sees that only on a new matrix."""
    X, score = make_regression(200)
    labels = score > 0.6

    def margins(params, gets_a_new_matrix):
        dtrain = xgb.DMatrix(X, labels)
        booster = xgb.Booster(params | {"max_depth": 2}, [dtrain])
        for index, objective in enumerate(objectives):
            booster.set_param("objective", objective)
            dtrain = xgb.DMatrix(X, labels) if gets_a_new_matrix and index else dtrain
            booster.update(dtrain, index)
        return booster.predict(dtrain, output_margin=True)

    with counting() as rise:
        ours = margins(on(backend, 2), gets_a_new_matrix=False)
    assert rise["trees_grown"] == 2
    np.testing.assert_allclose(ours, margins(STOCK, gets_a_new_matrix=True), atol=1e-5)
