"""Small trainings that between them use every feature of the trees."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xgboost as xgb

from support import (
    REFERENCE,
    XGBOOST_RELEASE,
    digest,
    make_frame,
    make_regression,
    make_sparse,
    train,
)


def dense(n_rows=1500, n_columns=5, missing=0.0, **fields):
    return xgb.DMatrix(*make_regression(n_rows, n_columns, missing), **fields)


def mixed(label=lambda y: y, kind=xgb.DMatrix, **fields):
    frame, y = make_frame()
    return kind(frame, label(y), **fields)


def weighted():
    weights = np.random.default_rng(1).exponential(size=1500)
    weights[:600] = 0  # Whole shards.
    return mixed(weight=weights)


def three_targets():
    return mixed(lambda y: np.column_stack([y, np.cos(y), np.abs(y)]))


def ten_targets():
    return mixed(lambda y: np.column_stack([np.cos(k + 0.2 * k * y) + y for k in range(10)]))


def three_classes():
    return mixed(lambda y: np.digitize(y, [0, 1.5]))


def outlier():
    return mixed(lambda y: np.where(np.arange(len(y)) == 700, 1e12, y))


def queries():
    sizes = [1, 400, 7, 92, *[20] * 50]
    return mixed(lambda y: np.digitize(y, [0, 1, 2]), group=sizes)


def pseudo_huber(margins, dtrain):
    residuals = margins - dtrain.get_label().reshape(margins.shape)
    scale = np.sqrt(1 + residuals * residuals)
    return residuals / scale, 1 / (scale * scale * scale)


def splits_from_first_target():
    """Squared error with reduced gradients, which only XGBoost 3.4 takes from an objective."""
    from xgboost.objective import TreeObjective

    class SplitsFromFirstTarget(TreeObjective):
        def __call__(self, iteration, y_pred, dtrain):
            return y_pred - dtrain.get_label().reshape(y_pred.shape), np.ones_like(y_pred)

        def split_grad(self, iteration, grad, hess):
            return np.ascontiguousarray(grad[:, :1]), np.ascontiguousarray(hess[:, :1])

    return SplitsFromFirstTarget()


class Case(NamedTuple):
    matrix: Callable
    params: dict
    objective: Callable | None = None


# Gives the feature `few` one-hot splits, and `many` partitions. XGBoost 3.5 has no default limit.
BOTH_CATEGORY_SPLITS = {"max_cat_to_onehot": 4}
LOSSGUIDE = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 25}
VECTOR = {"multi_strategy": "multi_output_tree"}
COLUMNS = {"colsample_bytree": 0.9, "colsample_bylevel": 0.8, "colsample_bynode": 0.7}
CLASSES = {"objective": "multi:softprob", "num_class": 3}
MONOTONE = {"monotone_constraints": "(1,-1,0,1,0,0)"}
GRADIENT_BASED = {"subsample": 0.4, "sampling_method": "gradient_based"}

CASES = {
    "dense": Case(dense, {}),
    "missing": Case(lambda: dense(missing=0.3), {}),
    "one feature": Case(lambda: dense(n_columns=1), {}),
    "70 features": Case(lambda: dense(600, 70, missing=0.05), {"max_depth": 4}),
    "sparse": Case(lambda: xgb.DMatrix(*make_sparse(1500, 40, 8)), {}),
    "wide sparse": Case(lambda: xgb.DMatrix(*make_sparse(800, 5000, 10)), {"max_depth": 4}),
    "quantile matrix": Case(lambda: mixed(kind=xgb.QuantileDMatrix), {}),
    "weights": Case(weighted, {}),
    "base margin": Case(lambda: mixed(base_margin=np.linspace(-1, 1, 1500)), {}),
    "regularised": Case(
        mixed,
        {"alpha": 2, "lambda": 7, "gamma": 1, "min_child_weight": 9, "max_delta_step": 0.6},
    ),
    "wide fixed point": Case(outlier, {"base_score": 0}),
    "logistic": Case(lambda: mixed(lambda y: y > 1), {"objective": "binary:logistic"}),
    "classes": Case(three_classes, CLASSES),
    "ranking": Case(queries, {"objective": "rank:ndcg"}),
    "custom objective": Case(mixed, {}, pseudo_huber),
    "stumps": Case(mixed, {"max_depth": 1}),
    "depth 13": Case(mixed, {"max_depth": 13}),
    "any depth": Case(mixed, {"max_depth": 0}),
    "depthwise max_leaves": Case(mixed, {"max_leaves": 11}),
    "lossguide": Case(mixed, LOSSGUIDE),
    "lossguide with a depth": Case(mixed, LOSSGUIDE | {"max_depth": 5}),
    "lossguide without limits": Case(mixed, LOSSGUIDE | {"max_leaves": 0, "gamma": 0.5}),
    "2 bins": Case(mixed, {"max_bin": 2}),
    "17 bins": Case(weighted, {"max_bin": 17}),
    "1000 bins": Case(mixed, {"max_bin": 1000}),
    "one-hot": Case(mixed, {"max_cat_to_onehot": 32}),
    "partitions": Case(mixed, {"max_cat_to_onehot": 1, "max_cat_threshold": 4, "max_bin": 8}),
    "monotone": Case(mixed, MONOTONE),
    "monotone lossguide": Case(mixed, MONOTONE | LOSSGUIDE),
    "interactions": Case(mixed, {"interaction_constraints": "[[0, 1], [1, 3, 5], [4]]"}),
    "columns": Case(mixed, COLUMNS),
    "columns lossguide": Case(mixed, COLUMNS | LOSSGUIDE),
    "feature weights": Case(lambda: mixed(feature_weights=[4, 3, 0, 1, 1, 2]), COLUMNS),
    "subsample": Case(mixed, {"subsample": 0.6, "seed": 5}),
    "gradient based": Case(weighted, GRADIENT_BASED),
    "bootstrap": Case(mixed, {"bootstrap": True, "num_parallel_tree": 3}),
    "weighted bootstrap": Case(weighted, {"bootstrap": True, "subsample": 0.7}),
    "forest": Case(three_classes, CLASSES | COLUMNS | {"num_parallel_tree": 2, "subsample": 0.7}),
    "dropout": Case(mixed, {"rate_drop": 0.4, "one_drop": True}),
    "tree per target": Case(three_targets, {"max_depth": 4}),
    "vector leaves": Case(three_targets, VECTOR),
    "vector classes": Case(three_classes, VECTOR | CLASSES | COLUMNS | {"subsample": 0.8}),
    "vector lossguide": Case(three_targets, VECTOR | LOSSGUIDE | MONOTONE),
    "vector gradient based": Case(three_targets, VECTOR | GRADIENT_BASED),
}
if XGBOOST_RELEASE >= (3, 5):
    HALF = VECTOR | {"multi_projection_ratio": 0.5}
    CASES |= {
        "reduced gradients": Case(three_targets, HALF),
        "projected forest": Case(ten_targets, HALF | GRADIENT_BASED | {"num_parallel_tree": 2}),
        "projected custom objective": Case(ten_targets, HALF | LOSSGUIDE, pseudo_huber),
    }
else:
    CASES["reduced gradients"] = Case(three_targets, VECTOR, splits_from_first_target())
CASES = {
    name: case._replace(params=BOTH_CATEGORY_SPLITS | case.params) for name, case in CASES.items()
}


def outcome(case, where, dtrain=None):
    """Everything that must not depend on `where`: the model, the metrics and the predictions."""
    dtrain = case.matrix() if dtrain is None else dtrain
    history = {}
    booster = train(
        case.params | where,
        dtrain,
        3,
        obj=case.objective,
        evals=[(dtrain, "train")],
        evals_result=history,
    )
    return {
        "model": digest(booster.save_raw()),
        "metrics": history,
        "predictions": digest(booster.predict(dtrain)),
    }


@functools.cache
def expected(name):
    return outcome(CASES[name], REFERENCE)
