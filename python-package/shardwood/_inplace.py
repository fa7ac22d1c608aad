"""Predicts from GPU arrays without XGBoost, whose CPU builds refuse them."""

import ctypes
import json
from typing import Any

import numpy as np
import xgboost
from xgboost.compat import import_cupy

from . import _compat
from ._compat import check_call, is_cudf_frame, is_cudf_pandas
from ._gpu_arrays import arrays_of, describe_array
from ._interrupt import interruptible
from ._library import LIBRARY

_predict_from_cuda_array = interruptible(LIBRARY.ShardwoodPredictFromCudaArray)


def _is_on_gpu(data: Any) -> bool:
    return is_cudf_frame(data) or hasattr(data, "__cuda_array_interface__")


def _predict_on_gpu(
    booster: xgboost.Booster,
    data: Any,
    width: int,
    *,
    iteration_range: tuple[int, int] = (0, 0),
    predict_type: str = "value",
    missing: float = np.nan,
    validate_features: bool = True,
    base_margin: Any = None,
    strict_shape: bool = False,
) -> Any:
    cupy = import_cupy()
    shape = tuple(data.shape if is_cudf_frame(data) else data.__cuda_array_interface__["shape"])
    if validate_features and len(shape) > 1 and shape[1] != booster.num_features():
        raise ValueError(
            f"Feature shape mismatch, expected: {booster.num_features()}, got {shape[1]}"
        )
    request: dict[str, Any] = {
        "type": int(predict_type == "margin"),
        "iteration_begin": int(iteration_range[0]),
        "iteration_end": int(iteration_range[1]),
        "missing": float(np.nan if missing is None else missing),
    }
    if is_cudf_frame(data):
        # Only the names of the columns and of their categories come to the host.
        no_rows = data.head(0).to_pandas()
        header, names, _ = _compat.transform_pandas_frame(no_rows, enable_categorical=True)
        if validate_features:
            _compat.validate_features(booster, names)
        request["categories"] = header.array_interface().decode()
    arrays = arrays_of(data)
    request["data"] = [describe_array(array) for array in arrays]

    n_rows = shape[0] if shape else 0
    address = request["data"][0]["data"][0] if arrays else 0
    runtime = cupy.cuda.runtime
    device = runtime.pointerGetAttributes(address).device if address else -1
    request["device"] = device if device >= 0 else runtime.getDevice()
    with cupy.cuda.Device(request["device"]):
        if base_margin is not None:
            if not _is_on_gpu(base_margin):
                base_margin = cupy.asarray(np.asarray(base_margin, dtype=np.float32))
            margin_arrays = arrays_of(base_margin)
            request["base_margin"] = [describe_array(array) for array in margin_arrays]
        out = cupy.empty((n_rows, width) if strict_shape or width > 1 else n_rows, np.float32)
        request["out"] = out.__cuda_array_interface__
    check_call(_predict_from_cuda_array(booster.handle, json.dumps(request).encode()))
    return out if n_rows > 0 or _compat.EMPTY_PREDICTIONS_KEEP_THEIR_SHAPE else out.reshape(0, 0)


def predict_if_on_gpu(booster: xgboost.Booster, data: Any, options: dict[str, Any]) -> Any:
    """Do `inplace_predict` for a `shard_hist` booster and a GPU array. Otherwise return None."""
    if isinstance(data, np.ndarray):
        return None
    data = data._fsproxy_fast if is_cudf_pandas(data) else data
    if not _is_on_gpu(data):
        return None
    width = ctypes.c_uint64()
    margin = options.get("predict_type") == "margin"
    check_call(LIBRARY.ShardwoodPredictionWidth(booster.handle, margin, ctypes.byref(width)))
    return _predict_on_gpu(booster, data, width.value, **options) if width.value > 0 else None
