"""Everything that importing Shardwood replaces in XGBoost's Python package.

Each replacement does what XGBoost's own code does for a booster that does not use `shard_hist`.
"""

import contextvars
import ctypes
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from xgboost import Booster, DMatrix, XGBClassifier, XGBModel, callback, collective
from xgboost.callback import CallbackContainer

from . import (
    _compat,
    _custom_objective,
    _estimator_matrices,
    _inplace,
    _plain_rows,
    _portable,
    _stored_settings,
)
from ._chunks import in_native_order, unwrap
from ._frames import as_frame, check_column_types, is_frame, package_of
from ._gpu_arrays import is_tensor
from ._interrupt import interruptible
from ._introspection import booster_info, configured_info
from ._levels import fitted_to, known_levels
from ._library import LIBRARY

_stock_after_iteration = CallbackContainer.after_iteration
_stock_inplace_predict = Booster.inplace_predict
_stock_load_config = Booster.load_config
_stock_set_param = Booster.set_param
_stock_unpickle_booster = Booster.__setstate__
_stock_load_estimator = XGBModel.load_model
_metrics_are_global = contextvars.ContextVar("metrics_are_global", default=False)
_metrics_are_ours = contextvars.ContextVar("metrics_are_ours", default=False)


def _mean_over_workers(score: Any) -> Any:
    """Keep a distributed job's metric values exact in `evals_result`.

    XGBoost's Python loop averages each value over the workers. Ours are global already, and the
    mean of three equal numbers can differ from them in the last bit.
    """
    if _metrics_are_ours.get():
        return score
    if _metrics_are_global.get():
        high, negated_low = collective.allreduce(np.array([score, -score]), collective.Op.MAX)
        if high == -negated_low:
            return float(high)
    return _compat.allreduce_metric(score)


@functools.wraps(_stock_after_iteration)
def _after_iteration(self: Any, model: Any, epoch: int, dtrain: Any, evals: Any) -> bool:
    is_shared = bool(evals) and collective.get_world_size() > 1
    is_ours = is_shared and self.metric is None and configured_info(model)["evaluates"]
    ours = _metrics_are_ours.set(is_ours)
    # The other values may still be the same on all workers, which takes an exchange to find out.
    token = _metrics_are_global.set(
        is_shared and not is_ours and '"shard_param"' in model.save_config()
    )
    try:
        return _stock_after_iteration(self, model, epoch, dtrain, evals)
    finally:
        _metrics_are_global.reset(token)
        _metrics_are_ours.reset(ours)


def _predict_in_place(booster: Booster, data: Any, options: dict[str, Any]) -> Any:
    result = _inplace.predict_if_on_gpu(booster, data, options)
    return _stock_inplace_predict(booster, data, **options) if result is None else result


def _predict_frame(booster: Booster, frame: Any, options: dict[str, Any]) -> Any:
    if package_of(frame) in ("polars", "pyarrow") and configured_info(booster)["predicts"]:
        frame = as_frame(frame)
    try:
        return _predict_in_place(booster, frame, options)
    except (ValueError, KeyError):  # XGBoost 3.4 has the second for an Arrow column of text.
        if not configured_info(booster)["predicts"]:
            raise
        # Few frames need these steps, which would slow down the predictions of all the others.
        frame = as_frame(frame)
        check_column_types(frame)
        if (fitted := fitted_to(known_levels(booster), frame)) is frame:
            raise
    return _predict_in_place(booster, fitted, options)


@_compat.deprecate_positional_args
@functools.wraps(_stock_inplace_predict)
def _inplace_predict_any(self: Booster, data: Any, **options: Any) -> Any:
    if configured_info(self)["predicts"]:
        data = unwrap(data) if is_tensor(data) else in_native_order(data)
        if "base_margin" in options:
            options["base_margin"] = in_native_order(options["base_margin"])
    return (_predict_frame if is_frame(data) else _predict_in_place)(self, data, options)


@functools.wraps(_stock_inplace_predict)
def _inplace_predict(self: Booster, data: Any, *arguments: Any, **options: Any) -> Any:
    if not arguments and _plain_rows.has_plain_type(data):
        result = _plain_rows.predict_if_plain(self, data, **options)
        if result is not None:
            return result
    return _inplace_predict_any(self, data, *arguments, **options)


@functools.wraps(_compat.stock_assign_features)
def _assign_features(self: Booster, data: DMatrix) -> None:
    """XGBoost would decode all names of the booster and of the matrix, twice in every round."""
    has_them = ctypes.c_int()
    if isinstance(data, DMatrix):
        _compat.check_call(
            LIBRARY.ShardwoodHasFeatureInfoOf(self.handle, data.handle, ctypes.byref(has_them))
        )
    if not has_them.value:
        _compat.stock_assign_features(self, data)


@functools.wraps(_stock_set_param)
def _set_param(self: Booster, params: Any, value: Any = None) -> None:
    if isinstance(params, str):
        pairs = [(params, value)]
    else:
        params = pairs = list(params.items() if isinstance(params, Mapping) else params)
    names = " ".join(str(given) for name, given in pairs if name in ("tree_method", "updater"))
    if "shard_hist" in names and booster_info(self)["predates"]:
        self.reset()  # XGBoost builds its booster again, and now gets the one that knows us.
    _stock_set_param(self, params, value)


@functools.wraps(_stock_load_config)
def _load_config(self: Booster, config: str) -> None:
    _stock_load_config(self, config)
    _stored_settings.after_loading_config(config)


@functools.wraps(_stock_unpickle_booster)
def _unpickle_booster(self: Booster, state: dict[str, Any]) -> None:
    snapshot = state["handle"]  # XGBoost puts the new handle in its place.
    _stock_unpickle_booster(self, state)
    if snapshot is not None:
        _stored_settings.after_unpickling_booster(self, snapshot)


def _pickle_estimator(self: Any) -> dict[str, Any]:
    return _portable.state_to_pickle(self, super(XGBModel, self).__getstate__())


def _unpickle_estimator(self: Any, state: dict[str, Any]) -> None:
    # XGBoost leaves this to scikit-learn's base class, or to Python if that is not installed.
    getattr(super(XGBModel, self), "__setstate__", vars(self).update)(state)
    _portable.restore_parameters(self)
    _stored_settings.after_unpickling_estimator(self)


@functools.wraps(_stock_load_estimator)
def _load_estimator(self: XGBModel, fname: Any) -> None:
    _stock_load_estimator(self, fname)
    _stored_settings.after_loading_model(self)


def _with_notice(setter: Any) -> Any:
    """Tell Shardwood of each new label or weight, so that no round has to hash them to find out."""

    def set_field(matrix: Any, *arguments: Any) -> int:
        return LIBRARY.ShardwoodFieldWillChange(matrix) or setter(matrix, *arguments)

    return set_field


def _noting_reference(create: Any) -> Any:
    """Tell Shardwood which quantile matrices were made with `ref=`. XGBoost keeps no record."""

    def create_matrix(iterator: Any, proxy: Any, ref: Any, *rest: Any) -> int:
        status = create(iterator, proxy, ref, *rest)
        if status != 0 or not ref:
            return status
        made = ctypes.cast(rest[-1], ctypes.POINTER(ctypes.c_void_p)).contents
        return LIBRARY.ShardwoodDMatrixNoteReference(made)

    return create_matrix


# Python's package calls only the first, but other packages reach the rest through its library.
_FIELD_SETTERS = [
    f"XGDMatrixSet{kind}" for kind in ("InfoFromInterface", "FloatInfo", "UIntInfo", "DenseInfo")
]
_PREDICTORS = [f"XGBoosterPredictFrom{kind}" for kind in ("DMatrix", "Dense", "Columnar", "CSR")]
_QUANTILE_CONSTRUCTORS = [f"XG{kind}QuantileDMatrixCreateFromCallback" for kind in ("", "ExtMem")]
_REPLACEMENTS: list[tuple[Any, str, Any]] = [
    # The same calls, but a shard_hist booster's margins stay on the GPUs.
    (_compat.XGBOOST_LIBRARY, "XGBoosterUpdateOneIter", LIBRARY.ShardwoodUpdateOneIter),
    (_compat.XGBOOST_LIBRARY, "XGBoosterEvalOneIter", LIBRARY.ShardwoodEvalOneIter),
    # The same call, but it does not save and load a shard_hist booster's trees.
    (_compat.XGBOOST_LIBRARY, "XGBoosterReset", LIBRARY.ShardwoodBoosterReset),
    # The same call, but it also knows the cuts that Shardwood has found.
    (_compat.XGBOOST_LIBRARY, "XGDMatrixGetQuantileCut", LIBRARY.ShardwoodDMatrixGetQuantileCut),
    # The same call, but it also writes a ShardedDMatrix that keeps its values.
    (_compat.XGBOOST_LIBRARY, "XGDMatrixSaveBinary", LIBRARY.ShardwoodDMatrixSaveBinary),
    *(
        (_compat.XGBOOST_LIBRARY, name, _with_notice(getattr(_compat.XGBOOST_LIBRARY, name)))
        for name in _FIELD_SETTERS
    ),
    *(
        (_compat.XGBOOST_LIBRARY, name, interruptible(getattr(_compat.XGBOOST_LIBRARY, name)))
        for name in _PREDICTORS
    ),
    *(
        (_compat.XGBOOST_LIBRARY, name, _noting_reference(getattr(_compat.XGBOOST_LIBRARY, name)))
        for name in _QUANTILE_CONSTRUCTORS
    ),
    (callback, "_allreduce_metric", _mean_over_workers),
    (CallbackContainer, "after_iteration", _after_iteration),
    (Booster, "update", _custom_objective.update),
    (Booster, "boost", _custom_objective.boost),
    (Booster, "_assign_dmatrix_features", _assign_features),
    (Booster, "set_param", _set_param),
    (Booster, "inplace_predict", _inplace_predict),
    (Booster, "load_config", _load_config),
    (Booster, "__setstate__", _unpickle_booster),
    (XGBModel, "__getstate__", _pickle_estimator),
    (XGBModel, "__setstate__", _unpickle_estimator),
    (XGBModel, "load_model", _load_estimator),
    (XGBModel, "_configure_fit", _estimator_matrices.configure_fit),
    (XGBModel, "_create_dmatrix", _estimator_matrices.create_dmatrix),
    (XGBModel, "apply", _estimator_matrices.apply),
    (XGBClassifier, "fit", _estimator_matrices.fit_classifier),
    (XGBModel, "to_xgboost", _portable.to_xgboost),  # The only addition.
]
for _owner, _name, _replacement in _REPLACEMENTS:
    setattr(_owner, _name, _replacement)
LIBRARY.ShardwoodPromiseFieldNotices()
