"""Hands GPU arrays to the plugin, since a CPU build of XGBoost refuses them."""

import ctypes
import functools
import json
import sys
from typing import Any

import numpy as np
import xgboost
from xgboost._data_utils import cuda_array_interface_dict
from xgboost.compat import _is_cudf_df, _is_cudf_pandas, import_cupy
from xgboost.core import _deprecate_positional_args
from xgboost.data import _transform_pandas_df

from ._library import LIBRARY, check_call

_stock_inplace_predict = xgboost.Booster.inplace_predict


def _describe_array(array: Any) -> dict[str, Any]:
    interface = dict(cuda_array_interface_dict(array))
    # PyTorch leaves its stream out of the interface.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        interface["stream"] = torch.cuda.current_stream(array.device).cuda_stream
    return interface


def _arrays_of(data: Any) -> list[Any]:
    """Return a frame's columns, or else the array itself. They own what `_describe_array` names."""
    if not _is_cudf_df(data):
        return [data]
    columns = (data[name] for name in data.columns)
    return [column.cat.codes if column.dtype.name == "category" else column for column in columns]


def _is_on_gpu(data: Any) -> bool:
    return _is_cudf_df(data) or hasattr(data, "__cuda_array_interface__")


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
    shape = tuple(data.shape if _is_cudf_df(data) else data.__cuda_array_interface__["shape"])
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
    if _is_cudf_df(data):
        # Only the names of the columns and of their categories come to the host.
        header, names, _ = _transform_pandas_df(data.head(0).to_pandas(), enable_categorical=True)
        if validate_features:
            booster._validate_features(names)
        request["categories"] = header.array_interface().decode()
    arrays = _arrays_of(data)
    request["data"] = [_describe_array(array) for array in arrays]

    n_rows = shape[0] if shape else 0
    address = request["data"][0]["data"][0] if arrays else 0
    runtime = cupy.cuda.runtime
    device = runtime.pointerGetAttributes(address).device if address else -1
    request["device"] = device if device >= 0 else runtime.getDevice()
    with cupy.cuda.Device(request["device"]):
        if base_margin is not None:
            if not _is_on_gpu(base_margin):
                base_margin = cupy.asarray(np.asarray(base_margin, dtype=np.float32))
            margin_arrays = _arrays_of(base_margin)
            request["base_margin"] = [_describe_array(array) for array in margin_arrays]
        out = cupy.empty((n_rows, width) if strict_shape or width > 1 else n_rows, np.float32)
        request["out"] = out.__cuda_array_interface__
    check_call(LIBRARY.ShardwoodPredictFromCudaArray(booster.handle, json.dumps(request).encode()))
    return out if n_rows > 0 else out.reshape(0, 0)  # As XGBoost shapes an empty result.


@_deprecate_positional_args
@functools.wraps(_stock_inplace_predict)
def _inplace_predict(self: xgboost.Booster, data: Any, **options: Any) -> Any:
    if not isinstance(data, np.ndarray):
        on_gpu = data._fsproxy_fast if _is_cudf_pandas(data) else data
        if _is_on_gpu(on_gpu):
            width = ctypes.c_uint64()
            margin = options.get("predict_type") == "margin"
            check_call(LIBRARY.ShardwoodPredictionWidth(self.handle, margin, ctypes.byref(width)))
            if width.value > 0:
                return _predict_on_gpu(self, on_gpu, width.value, **options)
    return _stock_inplace_predict(self, data, **options)


# Other boosters, and host data, still go to XGBoost's own method.
xgboost.Booster.inplace_predict = _inplace_predict  # type: ignore[method-assign]
