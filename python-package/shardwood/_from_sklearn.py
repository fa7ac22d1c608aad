"""Converts scikit-learn's tree ensembles."""

from typing import Any

import numpy as np
import xgboost

from ._model_file import Tree, make_booster

_IDENTITY = {"objective": "reg:squarederror", "base_score": 0}
_SIGMOID = {"objective": "binary:logistic", "base_score": 0.5}
# By scikit-learn's link: parameters that start at a margin of 0, and the factor for its scores.
_LINKS: dict[str, tuple[dict[str, Any], float]] = {
    "IdentityLink": (_IDENTITY, 1),
    "LogLink": ({"objective": "count:poisson", "base_score": 1}, 1),
    "LogitLink": (_SIGMOID, 1),
    "HalfLogitLink": (_SIGMOID, 2),
    "MultinomialLogit": ({"objective": "multi:softprob", "base_score": 0}, 1),
}
_CATEGORY_LIMIT = 2**24


def _refuse(model: Any, reason: str) -> ValueError:
    return ValueError(f"from_sklearn cannot convert this {type(model).__name__}: {reason}.")


def _strict_threshold(threshold: np.ndarray, *, float64_input: bool) -> np.ndarray:
    """Return the float32 t with which `x < t` decides as scikit-learn's `x <= threshold` does."""
    with np.errstate(over="ignore"):
        nearest = threshold.astype(np.float32)
        is_above = nearest > threshold
        if float64_input:
            # A float64 value on the threshold is rounded to `nearest`, and must still go left.
            # Thresholds that were fitted to float32 data end in zeros, and keep the exact rule.
            is_above &= np.ascontiguousarray(threshold).view(np.uint64) % 2**16 == 0
        return np.where(is_above, nearest, np.nextafter(nearest, np.float32(np.inf)))


def _cart_tree(source: Any, value: np.ndarray) -> Tree:
    children = np.c_[source.children_left, source.children_right]
    loss = source.impurity * source.weighted_n_node_samples
    return Tree(
        children=children,
        feature=source.feature,
        threshold=_strict_threshold(source.threshold, float64_input=False),
        missing_left=source.missing_go_to_left,
        value=value,
        cover=source.weighted_n_node_samples,
        gain=loss - loss[children].sum(axis=1),
    )


def _forest_trees(model: Any) -> list[Tree]:
    is_classifier = hasattr(model, "classes_")
    if is_classifier and model.n_outputs_ > 1:
        raise _refuse(model, f"it classifies {model.n_outputs_} outputs. Fit one for each")
    trees = []
    for estimator in model.estimators_:
        value = estimator.tree_.value.reshape(estimator.tree_.node_count, -1)
        if is_classifier and model.n_classes_ == 2:
            value = value[:, 1:]
        trees.append(_cart_tree(estimator.tree_, value / len(model.estimators_)))
    return trees


def _gradient_boosting_rounds(model: Any) -> tuple[list[list[Tree]], np.ndarray]:
    if model.init not in (None, "zero"):
        raise _refuse(model, f"its init, a {type(model.init).__name__}, is not made of trees")
    rounds = [
        [_cart_tree(each.tree_, model.learning_rate * each.tree_.value[:, 0]) for each in stage]
        for stage in model.estimators_
    ]
    return rounds, model._raw_predict_init(np.zeros((1, model.n_features_in_), np.float32))[0]


def _categories(model: Any) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """By column: the names of its codes in XGBoost, and that code for each of scikit-learn's."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    columns = np.flatnonzero(model.is_categorical_).tolist()
    result = {}
    for column, known in zip(columns, model._preprocessor["encoder"].categories_, strict=True):
        names = np.array([name for name in known if name is not None and name == name])
        if names.dtype.kind == "U" and hasattr(model, "feature_names_in_"):
            result[column] = names, np.arange(len(names))
        elif names.dtype.kind in "iuf" and all(
            0 <= x < _CATEGORY_LIMIT and x % 1 == 0 for x in names
        ):
            result[column] = np.arange(int(names.max(initial=0)) + 1), names.astype(int)
        else:
            raise _refuse(
                model,
                f"the categories of column {column} are neither a data frame's strings nor "
                f"whole numbers from 0 to {_CATEGORY_LIMIT - 1}",
            )
    return result


def _histogram_tree(source: Any, columns: np.ndarray, categories: dict[int, Any]) -> Tree:
    nodes = source.nodes
    children = np.c_[nodes["left"], nodes["right"]].astype(int)
    tree = Tree(
        children=np.where(nodes["is_leaf"][:, None], -1, children),
        feature=columns[nodes["feature_idx"]],
        threshold=_strict_threshold(nodes["num_threshold"], float64_input=True),
        missing_left=nodes["missing_go_to_left"].copy(),
        value=nodes["value"][:, None].copy(),
        cover=nodes["count"],
        gain=nodes["gain"],
    )
    for node in np.flatnonzero(nodes["is_categorical"] & (nodes["is_leaf"] == 0)).tolist():
        codes = categories[tree.feature[node]][1]
        words = source.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
        goes_left = np.unpackbits(words.view(np.uint8), bitorder="little")[: len(codes)]
        # Unknown codes go left in XGBoost, and with the missing values in scikit-learn.
        if not tree.missing_left[node]:
            tree.children[node] = tree.children[node, ::-1]
        others = codes[goes_left != tree.missing_left[node]]
        tree.right_categories[node] = others.tolist()
        tree.missing_left[node] = 1
    return tree


def _histogram_rounds(model: Any) -> tuple[list[list[Tree]], np.ndarray]:
    categories = _categories(model)
    # scikit-learn moves the categorical columns to the front.
    columns = np.array(sorted(range(model.n_features_in_), key=lambda i: i not in categories))
    rounds = [
        [_histogram_tree(each, columns, categories) for each in stage]
        for stage in model._predictors
    ]
    return rounds, model._baseline_prediction.ravel()


def _example(model: Any, n_targets: int) -> xgboost.DMatrix:
    """Return one row with the model's columns."""
    row: Any = np.zeros((1, model.n_features_in_))
    label = np.zeros((1, n_targets))
    categories = _categories(model)
    if not hasattr(model, "feature_names_in_"):
        types = ["c" if i in categories else "q" for i in range(model.n_features_in_)]
        return xgboost.DMatrix(row, label, feature_types=types)

    import pandas as pd

    row = pd.DataFrame(row, columns=model.feature_names_in_)
    for column, (names, _) in categories.items():
        row[row.columns[column]] = pd.Categorical.from_codes([0], names)
    return xgboost.DMatrix(row, label)


def from_sklearn(model: Any) -> xgboost.Booster:
    """Convert a fitted scikit-learn ensemble to a booster with ``tree_method="shard_hist"``.

    Parameters
    ----------
    model
        A RandomForest, ExtraTrees, GradientBoosting or HistGradientBoosting classifier or
        regressor.

    Returns
    -------
    xgboost.Booster
        It predicts what a regressor's ``predict`` or a classifier's ``predict_proba`` does. For two
        classes, that is only the second one's probability.

    Raises
    ------
    TypeError
        For any other kind of model.
    ValueError
        For a model that trees cannot represent. The message names the cause.
    """
    from sklearn import ensemble
    from sklearn.utils.validation import check_is_fitted

    kinds = ("RandomForest", "ExtraTrees", "GradientBoosting", "HistGradientBoosting")
    for kind in kinds:
        if isinstance(
            model, getattr(ensemble, f"{kind}Classifier") | getattr(ensemble, f"{kind}Regressor")
        ):
            break
    else:
        raise TypeError(
            f"from_sklearn cannot convert a {type(model).__name__}. It takes the classifiers and "
            f"regressors of {', '.join(kinds)}."
        )
    check_is_fitted(model)

    if kind in ("RandomForest", "ExtraTrees"):
        rounds = [_forest_trees(model)]
        params = {**_IDENTITY, "multi_strategy": "multi_output_tree"}
    else:
        link = type(model._loss.link).__name__
        if link not in _LINKS:
            raise _refuse(model, f"XGBoost has no objective with its {link}")
        params, factor = _LINKS[link]
        read = _gradient_boosting_rounds if kind == "GradientBoosting" else _histogram_rounds
        rounds, intercepts = read(model)
        # Through base_score, an intercept would pass the link twice and lose digits.
        for tree, intercept in zip(rounds[0], intercepts, strict=True):
            tree.value += intercept
        for tree in (tree for trees in rounds for tree in trees):
            tree.value *= factor
        if len(intercepts) > 1:
            params = {**params, "num_class": len(intercepts)}
    booster = make_booster(rounds, params, _example(model, rounds[0][0].value.shape[1]))
    booster.set_param({"tree_method": "shard_hist"})
    return booster
