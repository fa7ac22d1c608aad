"""Tells which estimators run on Shardwood: those that ask for it, and the accelerator's."""

from xgboost import XGBModel, collective

accelerator_is_on = False


def accelerator_applies() -> bool:
    """The accelerator leaves a distributed job alone, since the other workers may not have it."""
    return accelerator_is_on and not collective.is_distributed()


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
    return asks_for_shardwood(estimator) or (
        accelerator_applies()
        and tree_method_of(estimator) in ("auto", "hist")
        and not updater_of(estimator)
        and estimator.booster != "gblinear"
        and not (estimator.device or "").startswith("sycl")
    )
