"""Turns an estimator that uses Shardwood into one that needs only XGBoost."""

import copy
import json
from typing import Any

from xgboost import Booster, XGBModel

from ._choice import asks_for_shardwood
from ._progress import ProgressBar

OWN_PARAMETERS = (
    "n_gpus",
    "gpu_ids",
    "n_shards",
    "max_gpu_memory",
    "bootstrap",
    "shard_timeout",
    "exchange",
)
# In a pickle of XGBoost's own class, this attribute holds what `state_to_pickle` has taken out.
_SET_ASIDE = "_shardwood_parameters"


def _stock_method(tree_method: str | None) -> str | None:
    return "hist" if tree_method == "shard_hist" else tree_method


def _with_stock_parameters(attributes: dict[str, Any]) -> dict[str, Any]:
    def without_ours(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name not in OWN_PARAMETERS}

    attributes = without_ours(attributes) | {
        "tree_method": _stock_method(attributes["tree_method"])
    }
    if "kwargs" in attributes:
        kwargs = attributes["kwargs"] = without_ours(attributes["kwargs"])
        if updater := kwargs.get("updater"):
            kwargs["updater"] = updater.replace("grow_shard_hist", "grow_quantile_histmaker")
    return attributes


def _stock_booster(booster: Booster) -> Booster:
    config = json.loads(booster.save_config())
    for key in ("shard_param", "accel_param"):
        config["learner"]["gradient_booster"].pop(key, None)
    twin = Booster(model_file=booster.save_raw())
    twin.load_config(json.dumps(config))
    return twin


def to_xgboost(self: XGBModel) -> XGBModel:
    """Return a copy that is of XGBoost's own class, and has no trace of Shardwood.

    It has the same model, and ``tree_method="hist"`` in place of ``"shard_hist"``. Pickle this
    copy, or give it to MLflow or onnxmltools, to use the model where Shardwood is not installed.
    """
    kind = next(each for each in type(self).__mro__ if each.__module__.startswith("xgboost."))
    attributes = _with_stock_parameters(self.__dict__)
    if callbacks := attributes.get("callbacks"):
        attributes["callbacks"] = [c for c in callbacks if not isinstance(c, ProgressBar)] or None
    twin: XGBModel = object.__new__(kind)
    for name, value in attributes.items():
        if isinstance(value, Booster):
            value = _stock_booster(value)
        elif isinstance(value, dict | list):
            value = copy.copy(value)
        twin.__dict__[name] = value
    return twin


def state_to_pickle(estimator: XGBModel, state: dict[str, Any]) -> dict[str, Any]:
    """Let a fitted estimator of XGBoost's class work where XGBoost knows no `shard_hist`.

    An unfitted one stays as it is. It is on its way to be trained, which must not happen without
    Shardwood and in silence.
    """
    needs_package = any(
        each.__module__.startswith("shardwood.") for each in type(estimator).__mro__
    )
    if needs_package or not estimator.__sklearn_is_fitted__() or not asks_for_shardwood(estimator):
        return state
    portable = _with_stock_parameters(state)
    kept = portable.get("kwargs", {})
    changed = {
        name: value
        for name, value in state.get("kwargs", {}).items()
        if name not in kept or kept[name] is not value
    }
    return portable | {_SET_ASIDE: (state["tree_method"], changed)}


def restore_parameters(estimator: XGBModel) -> None:
    """Undo `state_to_pickle`, unless a process without Shardwood has chosen a tree method since."""
    if _SET_ASIDE not in vars(estimator):
        return
    tree_method, kwargs = estimator.__dict__.pop(_SET_ASIDE)
    if estimator.tree_method == _stock_method(tree_method):
        estimator.tree_method = tree_method
        if kwargs:
            estimator.kwargs = estimator.kwargs | kwargs
