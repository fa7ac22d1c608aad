"""Keeps `shard_hist` where XGBoost forgets it on loading, or else says that it is lost.

A pickled booster holds a model and a configuration, which has the tree method and Shardwood's
settings. XGBoost ignores the configuration unless its version is exactly the running one.
"""

import json
import struct
import warnings
import weakref
from typing import Any

from xgboost import Booster, XGBModel

from . import _compat
from ._choice import asks_for_shardwood, runs_on_shardwood
from ._portable import OWN_PARAMETERS

# A pickled booster is UBJSON. These bytes are the running version, and the start of our settings.
_THIS_VERSION = b"version[#L" + struct.pack(">q", 3) + b"i%ci%ci%c" % _compat.VERSION
_SHARD_PARAM = b"shard_param{"

# The parameters that turn Shardwood on, and its settings.
_SETTINGS = ("tree_method", "updater", "device", *OWN_PARAMETERS)
# Set again, these would change a finished model: `process_type="update"` even takes its trees out.
_MODEL_PARAMETERS = ("objective", "booster", "base_score", "num_class", "process_type")

# The unpickled boosters whose configuration XGBoost has ignored.
_unconfigured: weakref.WeakSet[Booster] = weakref.WeakSet()


def _warn_of_loss(what: str, remedy: str) -> None:
    version = ".".join(map(str, _compat.VERSION))
    warnings.warn(
        f"XGBoost {version} ignores {what}, because another version of XGBoost saved it. With it "
        f'go tree_method="shard_hist" and Shardwood\'s settings. {remedy} '
        'set_param({"tree_method": "shard_hist", ...}) with the parameters that it had.',
        stacklevel=4,
    )


def after_loading_config(config: str) -> None:
    if '"shard_param"' in config and json.loads(config).get("version") != list(_compat.VERSION):
        _warn_of_loss("this configuration", "To run the booster on Shardwood, call")


def after_unpickling_booster(booster: Booster, snapshot: bytearray) -> None:
    if _THIS_VERSION in snapshot:
        return
    _unconfigured.add(booster)
    if _SHARD_PARAM in snapshot:
        # Pickle restores a booster before the estimator around it, so we cannot tell if one comes.
        _warn_of_loss(
            "the configuration of this pickled booster",
            "An estimator with that tree method sets its parameters again by itself. A bare "
            "booster runs without Shardwood until you call",
        )


def after_loading_model(estimator: XGBModel) -> None:
    """XGBoost's `load_model` makes a booster that has none of the estimator's parameters."""
    if runs_on_shardwood(estimator):
        params = estimator.get_xgb_params()
        estimator.get_booster().set_param({name: params.get(name) for name in _SETTINGS})


def after_unpickling_estimator(estimator: XGBModel) -> None:
    if not estimator.__sklearn_is_fitted__() or estimator.get_booster() not in _unconfigured:
        return
    booster = estimator.get_booster()
    _unconfigured.remove(booster)
    if asks_for_shardwood(estimator):
        _set_again(booster, estimator.get_xgb_params())


def _set_again(booster: Booster, params: dict[str, Any]) -> None:
    params = {k: v for k, v in params.items() if v is not None and k not in _MODEL_PARAMETERS}
    if isinstance(params.get("eval_metric"), list | tuple):
        params["eval_metric"] = [each for each in params["eval_metric"] if isinstance(each, str)]
    # `set_param` refuses GPUs that this machine lacks, while a stored choice shrinks to fit. So the
    # choice of GPUs goes in through the configuration.
    gpus = {"n_gpus": str(params.pop("n_gpus", -1)), "gpu_ids": str(params.pop("gpu_ids", ""))}
    pairs = _compat.configure_metrics(params | {"n_gpus": 0})
    booster.set_param(_compat.configure_constraints(booster, pairs))
    config = json.loads(booster.save_config())
    config["learner"]["gradient_booster"]["shard_param"].update(gpus)
    booster.load_config(json.dumps(config))
