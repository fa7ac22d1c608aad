"""Predicts from a plain NumPy or CuPy matrix, in as few steps of Python as can be.

For a few rows, Python takes longer than the trees.
"""

import ctypes
import sys
from typing import Any

import numpy as np
import xgboost

from ._compat import check_call
from ._interrupt import interruptible
from ._library import LIBRARY


class _DenseRows(ctypes.Structure):
    """ShardwoodDenseRows."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("cell_size", ctypes.c_uint64),
        ("n_rows", ctypes.c_uint64),
        ("n_columns", ctypes.c_uint64),
        ("missing", ctypes.c_float),
        ("output_margin", ctypes.c_int),
        ("iteration_begin", ctypes.c_int),
        ("iteration_end", ctypes.c_int),
    )


_FLOAT32 = np.dtype(np.float32)
_DTYPES = (_FLOAT32, np.dtype(np.float64))
_ROUNDS = range(2**31)
# So many rows are one chunk, and watching for Ctrl-C would only add to their time.
_FEW_HOST_ROWS = 100
_FEW_GPU_ROWS = 8192

_get_width = LIBRARY.ShardwoodPredictionWidth
_from_host = LIBRARY.ShardwoodPredictFromDense
_from_gpu = LIBRARY.ShardwoodPredictFromCudaDense
_from_gpu.argtypes = (
    ctypes.c_void_p,
    ctypes.POINTER(_DenseRows),
    ctypes.c_int,
    ctypes.c_void_p,
    ctypes.c_void_p,
)
_many_from_host = interruptible(_from_host)
_many_from_gpu = interruptible(_from_gpu)


def has_plain_type(data: Any) -> bool:
    """Whether `data` is an array of NumPy or CuPy, and not of a subclass."""
    kind = type(data)
    return kind is np.ndarray or kind is getattr(sys.modules.get("cupy"), "ndarray", None)


def predict_if_plain(
    booster: xgboost.Booster,
    data: Any,
    *,
    iteration_range: tuple[int, int] = (0, 0),
    predict_type: str = "value",
    missing: float = np.nan,
    validate_features: bool = True,
    base_margin: Any = None,
    strict_shape: bool = False,
) -> Any:
    """Do `inplace_predict` for the usual call on Shardwood. For any other, return None.

    `data` must pass `has_plain_type`. After None the general code takes the call, and so gives the
    error for a wrong argument too.
    """
    if base_margin is not None or strict_shape or not isinstance(missing, float):
        return None
    shape = data.shape
    if len(shape) != 2 or 0 in shape or data.dtype not in _DTYPES or not data.flags.c_contiguous:
        return None
    begin, end = int(iteration_range[0]), int(iteration_range[1])
    is_margin = predict_type == "margin"
    width = ctypes.c_uint64()
    failed = _get_width(booster.handle, is_margin, ctypes.byref(width))
    if failed or not width.value or begin not in _ROUNDS or end not in _ROUNDS:
        return None
    on_host = type(data) is np.ndarray
    address = data.ctypes.data if on_host else data.data.ptr
    if address % data.itemsize:
        return None
    n_rows, n_columns = shape
    rows = _DenseRows(address, data.itemsize, n_rows, n_columns, missing, is_margin, begin, end)
    out_shape = (n_rows, width.value) if width.value > 1 else (n_rows,)
    if on_host:
        out = np.empty(out_shape, _FLOAT32)
        predict = _from_host if n_rows <= _FEW_HOST_ROWS else _many_from_host
        result = ctypes.byref(ctypes.c_float.from_buffer(out))
        failed = predict(booster.handle, ctypes.byref(rows), result)
    else:
        cupy = sys.modules["cupy"]
        device = data.data.device_id
        if device != cupy.cuda.runtime.getDevice():  # The result would be made on the wrong GPU.
            return None
        out = cupy.ndarray(out_shape, _FLOAT32)
        predict = _from_gpu if n_rows <= _FEW_GPU_ROWS else _many_from_gpu
        stream = cupy.cuda.get_current_stream(device).ptr
        failed = predict(booster.handle, rows, device, stream, out.data.ptr)
    if failed:
        # The library has refused wrong columns already, but XGBoost has a ValueError for them.
        if validate_features and n_columns != booster.num_features():
            return None
        check_call(failed)
    return out
