"""Rounds with a custom objective, whose margins and gradients need not pass through XGBoost."""

import ctypes
import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
from xgboost import Booster, DMatrix
from xgboost.compat import import_cupy

from . import _compat
from ._chunks import describe_on_gpu, to_host, unwrap
from ._compat import check_call
from ._gpu_arrays import with_aligned_mask
from ._introspection import configured_info
from ._library import LIBRARY

_stock_boost = Booster.boost
_stock_update = Booster.update


class gpu_objective:
    """Wraps a custom objective, which then gets its margins as a CuPy array.

    In `xgboost.train`, `xgboost.cv` and `Booster.update`, Shardwood's margins go there without
    visiting the host. An estimator's objective also gets its labels and weights on the GPU.
    """

    def __init__(self, objective: Callable[..., Any]) -> None:
        self._objective = objective
        functools.update_wrapper(self, objective)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        def on_gpu(value: Any) -> Any:
            return import_cupy().asarray(value) if isinstance(value, np.ndarray) else value

        return self._objective(
            *map(on_gpu, arguments), **{k: on_gpu(v) for k, v in options.items()}
        )


def _grows_on_shards(booster: Booster, dtrain: Any) -> bool:
    """XGBoost's own call gives the error for anything but a matrix with rows."""
    has_rows = isinstance(dtrain, DMatrix) and dtrain.num_row() > 0
    return has_rows and configured_info(booster)["grows"]


def _describe(**arrays: Any) -> bytes | None:
    """Return the request for arrays that lie in one place and can be read there, or else None."""
    request: dict[str, Any] = {}
    devices = set()
    for name, array in arrays.items():
        if type(array) is np.ndarray:
            if array.dtype not in (np.float32, np.float64) or not array.flags.aligned:
                return None
            request[name], device = array.__array_interface__, None
        elif hasattr(array, "__cuda_array_interface__"):
            description = describe_on_gpu([array], len(array))
            request[name], device = description["arrays"][0], description.get("device")
        else:
            return None
        devices.add(device)
    return json.dumps(request | {"device": devices.pop()}).encode() if len(devices) == 1 else None


def _training_margins(booster: Booster, dtrain: DMatrix, on_gpu: bool) -> Any:
    if booster.num_boosted_rounds() == 0:
        # XGBoost settles the intercept and the number of outputs at a booster's first prediction.
        return booster.predict(dtrain, output_margin=True, training=True)
    width = ctypes.c_uint64()
    check_call(LIBRARY.ShardwoodPredictionWidth(booster.handle, True, ctypes.byref(width)))
    shape = (dtrain.num_row(), width.value) if width.value > 1 else dtrain.num_row()
    margins = (import_cupy() if on_gpu else np).empty(shape, np.float32)
    check_call(
        LIBRARY.ShardwoodTrainingMargins(booster.handle, dtrain.handle, _describe(out=margins))
    )
    return margins


@functools.wraps(_stock_update)
def update(self: Booster, dtrain: DMatrix, iteration: int, fobj: Any = None) -> None:
    if fobj is None or _compat.is_objective_class(fobj) or not _grows_on_shards(self, dtrain):
        return _stock_update(self, dtrain, iteration, fobj)
    _compat.assign_dmatrix_features(self, dtrain)
    grad, hess = fobj(_training_margins(self, dtrain, isinstance(fobj, gpu_objective)), dtrain)
    return self.boost(dtrain, iteration, grad=grad, hess=hess)


@functools.wraps(_stock_boost)
def boost(self: Booster, dtrain: DMatrix, iteration: int, **given: Any) -> None:
    if given.keys() != {"grad", "hess"} or not _grows_on_shards(self, dtrain):
        return _stock_boost(self, dtrain, iteration, **given)
    grad, hess = (with_aligned_mask(unwrap(given[name])) for name in ("grad", "hess"))
    shapes = {tuple(getattr(array, "shape", ())) for array in (grad, hess)}
    fits = all(shape[:1] == (dtrain.num_row(),) and len(shape) <= 2 for shape in shapes)
    if not (request := fits and len(shapes) == 1 and _describe(grad=grad, hess=hess)):
        # XGBoost converts the rarer forms, such as a flat array for several classes.
        return _stock_boost(self, dtrain, iteration, grad=to_host(grad), hess=to_host(hess))
    _compat.assign_dmatrix_features(self, dtrain)
    step = ctypes.c_int(iteration)
    return check_call(LIBRARY.ShardwoodTrainOneIter(self.handle, dtrain.handle, step, request))
