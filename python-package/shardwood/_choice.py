"""Tells what runs on Shardwood: whatever asks for it, and what the accelerator takes."""

import json
import warnings
from typing import Any

from xgboost import Booster, XGBModel, collective

accelerator_is_on = False


def accelerator_applies() -> bool:
    """The accelerator leaves a distributed job alone, since the other workers may not have it."""
    return accelerator_is_on and not collective.is_distributed()


def stored_choice(booster: Booster | None) -> dict[str, Any]:
    """Return the parameters of a booster that decide who grows its trees."""
    if booster is None:
        return {}
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    if config["name"] == "gblinear":
        return {"booster": "gblinear"}
    params = config["gbtree_train_param"]
    return {
        "tree_method": "shard_hist" if "shard_param" in config else params["tree_method"],
        "updater": params["updater_seq"] if config["specified_updater"] else None,
        "device": "sycl" if "sycl" in params["updater_seq"] else None,
    }


def why_left_to_xgboost(params: dict[str, Any], model: Booster | None = None) -> str | None:
    """Name the setting that the accelerator does not take: in `params`, or else in the model."""
    params = stored_choice(model) | {name: v for name, v in params.items() if v is not None}
    if params.get("booster") == "gblinear":
        return "booster=gblinear"
    if params.get("updater") and "grow_shard_hist" not in params["updater"]:
        return f"updater={params['updater']}"
    if params.get("tree_method", "auto") not in ("auto", "hist", "shard_hist"):
        return f"tree_method={params['tree_method']}"
    return "device=sycl" if str(params.get("device")).startswith("sycl") else None


def warn_if_left_on_hist(params: dict[str, Any]) -> None:
    """For Shardwood's own estimators and `train`, whose callers expect it to grow the trees.

    A script that has only changed its imports often still names XGBoost's method.
    """
    method = params.get("tree_method")
    decides = not params.get("updater") and params.get("booster") != "gblinear"
    if method in ("auto", "hist") and decides and not accelerator_is_on:
        warnings.warn(
            f'tree_method="{method}" has XGBoost train this model, and not Shardwood. To train '
            'on Shardwood, remove it or set tree_method="shard_hist".',
            stacklevel=2,
        )


def tree_method_of(estimator: XGBModel) -> str:
    return estimator.tree_method or getattr(estimator, "_default_tree_method", "auto")


def updater_of(estimator: XGBModel) -> str:
    return getattr(estimator, "kwargs", {}).get("updater") or ""


def asks_for_shardwood(estimator: XGBModel) -> bool:
    """Tell whether an estimator's parameters, be it XGBoost's or ours, name Shardwood."""
    is_named = tree_method_of(estimator) == "shard_hist" or "grow_shard_hist" in updater_of(
        estimator
    )
    return is_named and estimator.booster != "gblinear"


def runs_on_shardwood(estimator: XGBModel) -> bool:
    """The same rule as the booster's, which does not exist yet when a fit builds its matrices."""
    params = {
        "booster": estimator.booster,
        "updater": updater_of(estimator),
        "tree_method": tree_method_of(estimator),
        "device": estimator.device,
    }
    return asks_for_shardwood(estimator) or (
        accelerator_applies() and not why_left_to_xgboost(params)
    )
