"""CatBoost and LightGBM, set up as nearly like a workload's XGBoost parameters as they allow."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

from workloads import WORKLOADS, Workload


class Trainer(NamedTuple):
    train: Callable[[int], Any]  # From the rounds to a model.
    predict: Callable[[Any], Any]  # From a model to its predictions for the training rows.
    depth: Callable[[Any], int]  # Of the model's deepest tree.


def is_comparable(name: str) -> bool:
    """Their ranking, categories, sampling and AUC differ too much from XGBoost's to compare."""
    shape = WORKLOADS[name]
    plain = not (shape.group_size or shape.categorical or shape.values_per_row)
    return plain and set(shape.params) <= {"max_depth"}


def _objective(shape: Workload, regression: str, binary: str, multiclass: str) -> str:
    return {0: regression, 2: binary}.get(shape.classes, multiclass)


def catboost(shape: Workload, X: Any, y: Any, params: dict[str, Any], on_gpu: bool) -> Trainer:
    """Its default, symmetric trees, which are its quickest."""
    import catboost

    own = {
        "loss_function": _objective(shape, "RMSE", "Logloss", "MultiClass"),
        "task_type": "GPU" if on_gpu else "CPU",
        "devices": "0",
        "depth": params["max_depth"],
        "learning_rate": params["learning_rate"],
        "boosting_type": "Plain",
        "bootstrap_type": "No",
        "allow_writing_files": False,
        "verbose": False,
    }
    pool = catboost.Pool(X, y)
    pool.quantize(border_count=params["max_bin"] - 2)
    kind = "Probability" if shape.classes else "RawFormulaVal"
    return Trainer(
        lambda rounds: catboost.train(pool, own, iterations=rounds),
        lambda model: model.predict(X, prediction_type=kind),
        lambda model: int(max(model.get_tree_leaf_counts())).bit_length() - 1,
    )


def lightgbm(shape: Workload, X: Any, y: Any, params: dict[str, Any], on_gpu: bool) -> Trainer:
    import lightgbm

    own = {
        "objective": _objective(shape, "regression", "binary", "multiclass"),
        "num_class": params.get("num_class", 1),
        "device_type": "cuda" if on_gpu else "cpu",
        "max_depth": params["max_depth"],
        "num_leaves": 2 ** params["max_depth"],
        "max_bin": params["max_bin"] - 1,
        "learning_rate": params["learning_rate"],
        "lambda_l2": 1,
        "min_data_in_leaf": 1,
        "min_sum_hessian_in_leaf": 1,
        "verbose": -1,
    }
    dataset = lightgbm.Dataset(X, y, params=own).construct()
    return Trainer(
        lambda rounds: lightgbm.train(own, dataset, rounds),
        lambda model: model.predict(X),
        lambda model: int(model.trees_to_dataframe()["node_depth"].max()) - 1,
    )


RIVALS = {"catboost": catboost, "lightgbm": lightgbm}


def loss(shape: Workload, y: Any, predictions: Any) -> float:
    """The default metric of XGBoost's objective."""
    measure = log_loss if shape.classes else root_mean_squared_error
    return float(measure(y, np.asarray(predictions, np.float64)))
