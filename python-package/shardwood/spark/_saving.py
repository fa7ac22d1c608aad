"""Saves a model in the format of `xgboost.spark`, so that it loads with and without Shardwood."""

import functools
from typing import Any

from .._portable import OWN_PARAMETERS
from ._compat import Model, ModelReader, ModelWriter
from ._estimators import OnShards
from ._params import model_for_driver, sklearn_params

_stock_load = ModelReader.load
_stock_write = Model.write

# XGBoost's reader refuses a parameter that it does not know. So Shardwood's are stored under this
# key in the default of `_EXTRAS`. XGBoost never reads that default, since it always sets a value.
_KEY = "shardwood"
_EXTRAS = "arbitrary_params_dict"


def _stock_class(kind: type) -> type:
    return next(
        each for each in kind.__mro__ if issubclass(each, Model) and not issubclass(each, OnShards)
    )


def _as_class(kind: type, model: Any) -> Any:
    """Return a copy of `model`, with those of its parameters that the class `kind` has."""
    twin = kind(model._xgb_sklearn_model, model.training_summary)
    return model._copyValues(twin._resetUid(model.uid))


def _put(model: Any, params: dict[str, Any]) -> None:
    """Set parameters. Those that the class lacks go among its extra ones, and None removes one."""
    extras = model.getOrDefault(_EXTRAS) | params
    extras = {name: v for name, v in extras.items() if v is not None and not model.hasParam(name)}
    model._set(**{name: v for name, v in params.items() if model.hasParam(name)})
    model._set(**{_EXTRAS: extras})


@functools.wraps(_stock_write)
def write(self: Any) -> Any:
    params = sklearn_params(self)
    own = {name: params[name] for name in OWN_PARAMETERS if name in params}
    stock: dict[str, Any] = dict.fromkeys(own)
    if params.get("tree_method") == "shard_hist":
        own["tree_method"], stock["tree_method"] = "shard_hist", "hist"
    if "grow_shard_hist" in (updater := params.get("updater", "")):
        own["updater"] = updater
        stock["updater"] = updater.replace("grow_shard_hist", "grow_quantile_histmaker")
    if not own and not isinstance(self, OnShards):
        return _stock_write(self)
    twin = _as_class(_stock_class(type(self)), self)
    _put(twin, stock)
    twin._setDefault(tree_method=None, device="cpu", **{_EXTRAS: {_KEY: own}})
    return ModelWriter(twin)


@functools.wraps(_stock_load)
def load(self: Any, path: str) -> Any:
    model = _stock_load(ModelReader(_stock_class(self.cls)).session(self.sparkSession), path)
    own = model._defaultParamMap[model.getParam(_EXTRAS)].get(_KEY, {})
    model._setDefault(**{_EXTRAS: {}})
    if issubclass(self.cls, OnShards):
        model = _as_class(self.cls, model)
        # XGBoost's own models come here too. Under the accelerator, they may have our parameters.
        extras = model.getOrDefault(_EXTRAS)
        own = {name: extras[name] for name in OWN_PARAMETERS if name in extras} | own
        own["tree_method"] = "shard_hist"
    if own:
        _put(model, own)
        model._xgb_sklearn_model = model_for_driver(model, model.get_booster().save_raw())
    return model
