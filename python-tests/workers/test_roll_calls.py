"""Once nothing changes, the workers of a round go ahead without asking each other."""

import itertools
import threading

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import shardwood
from ranks import on_ranks
from support import REFERENCE, make_regression, model_of, set_switch

X, Y = make_regression(600, missing=0.1)
CLASSES = np.argsort(np.argsort(Y)) % 7
PARAMS = REFERENCE | {"max_depth": 3, "max_bin": 16, "subsample": 0.7}
SEVEN = {"objective": "multi:softprob", "num_class": 7, "eval_metric": ["mlogloss", "merror"]}
N_WORKERS = 3


def rows_of(rank):
    return slice(200 * rank, 200 * (rank + 1))


@pytest.mark.parametrize(
    ("params", "fields"),
    [
        ({"eval_metric": ["rmse", "mae"]}, {"label": Y}),
        (SEVEN, {"label": CLASSES}),
        (SEVEN | {"multi_strategy": "multi_output_tree"}, {"label": CLASSES}),
        ({"objective": "binary:logistic", "eval_metric": "auc"}, {"label": CLASSES % 2}),
        ({"objective": "rank:ndcg"}, {"label": CLASSES, "qid": np.arange(600) // 20}),
        ({"grow_policy": "lossguide", "max_leaves": 6, "n_shards": 3}, {"label": Y}),
    ],
    ids=["one class", "seven classes", "vector leaves", "auc", "ranking", "lossguide"],
)
def test_a_round_takes_one_roll_call_and_its_evaluation_another(monkeypatch, params, fields):
    readings = []
    meeting = threading.Barrier(
        N_WORKERS, lambda: readings.append(shardwood.stats()["world_calls"]), timeout=60
    )
    monkeypatch.delattr(xgb.collective, "allreduce")  # XGBoost's loop would call it for each value.

    class Meter(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            meeting.wait()
            return False

    def work(rank, names):
        own = {name: values[rows_of(rank)] for name, values in fields.items()}
        matrix = xgb.DMatrix(X[rows_of(rank)], **own)
        evals = [(matrix, name) for name in names]
        xgb.train(PARAMS | params, matrix, 5, evals=evals, callbacks=[Meter()], verbose_eval=False)

    for names, expected in [([], 1), (["first", "second"], 2)]:
        readings.clear()
        assert on_ranks(N_WORKERS, lambda rank, names=names: work(rank, names)) == [None] * 3
        assert list(np.diff(readings)) == [expected * N_WORKERS] * 4


def train_with_a_change(rows, change):
    matrix = xgb.DMatrix(X[rows], Y[rows])
    booster = xgb.Booster(PARAMS, [matrix])
    scores = []
    for round_ in range(6):
        if round_ == 2:
            change(booster, matrix, 1.0)
        booster.update(matrix, round_)
        if round_ == 4:
            change(booster, matrix, 2.0)
        scores.append(booster.eval(matrix))
    return model_of(booster), scores


@pytest.mark.parametrize("odd", range(N_WORKERS))
def test_new_labels_on_one_worker_take_effect_at_the_next_call(odd):
    def run(rows):
        shifted = np.zeros(600)
        shifted[rows_of(odd)] = 1

        def change(booster, matrix, amount):
            if shifted[rows].any():
                matrix.set_label((Y + amount * shifted)[rows])

        return train_with_a_change(rows, change)

    assert on_ranks(N_WORKERS, lambda rank: run(rows_of(rank))) == [run(slice(600))] * N_WORKERS


def test_a_new_parameter_on_all_workers_takes_effect():
    def run(rows):
        return train_with_a_change(rows, lambda booster, _, n: booster.set_param("eta", n / 4))

    assert on_ranks(N_WORKERS, lambda rank: run(rows_of(rank))) == [run(slice(600))] * N_WORKERS


@pytest.mark.parametrize("param", [("max_depth", 5), ("seed", 7), ("eval_metric", "mae")])
def test_a_new_parameter_on_one_worker_is_named(param):
    def work(rank):
        def change(booster, matrix, amount):
            booster.set_param(*(param if rank == 1 else ("verbosity", 1)))

        return train_with_a_change(rows_of(rank), change)

    errors = on_ranks(N_WORKERS, work)
    assert all(isinstance(each, xgb.core.XGBoostError) for each in errors), errors
    name, value = param
    words = "the same calls" if name == "eval_metric" else f"worker 1 (task1) has {name}={value}"
    assert all(words in str(each) for each in errors), errors


def test_a_configuration_loaded_on_one_worker_is_named():
    def work(rank):
        def change(booster, matrix, amount):
            depth = '"max_depth":"5"' if rank == 1 else '"max_depth":"3"'
            booster.load_config(booster.save_config().replace('"max_depth":"3"', depth))

        return train_with_a_change(rows_of(rank), change)

    errors = on_ranks(N_WORKERS, work)
    assert all("worker 1 (task1) has max_depth=5" in str(each) for each in errors), errors


def test_other_names_of_categories_on_one_worker_are_refused():
    def work(rank):
        colours = pd.Categorical(["blue", "green" if rank == 1 else "red"] * 100)
        matrix = xgb.DMatrix(pd.DataFrame({"colour": colours}), Y[rows_of(rank)])
        return xgb.train(PARAMS, matrix, 2)

    errors = on_ranks(N_WORKERS, work)
    assert all("hash of the category names" in str(each) for each in errors), errors


def test_a_fault_at_any_point_of_a_round_discards_it_on_all_workers():
    points = itertools.count(1)
    meeting = threading.Barrier(N_WORKERS, lambda: set_switch("fail_after", next(points)), 60)

    def work(rank):
        matrix = xgb.DMatrix(X[rows_of(rank)], Y[rows_of(rank)])
        booster = xgb.Booster(PARAMS, [matrix])
        errors = []
        for round_ in itertools.count():
            booster.update(matrix, round_)  # The next one finds nothing changed.
            meeting.wait()
            try:
                booster.update(matrix, round_ + 1)
            except xgb.core.XGBoostError as error:
                errors.append(str(error).partition("Stack trace")[0])
            else:
                return model_of(booster), errors

    try:
        first, *others = on_ranks(N_WORKERS, work)
    finally:
        set_switch("fail_after", 0)
    assert others == [first] * 2
    model, errors = first
    assert model == model_of(xgb.train(PARAMS, xgb.DMatrix(X, Y), len(errors) + 2))
    assert len(errors) > 30 and all("Shardwood failed on worker" in each for each in errors)
