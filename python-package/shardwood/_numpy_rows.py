"""Predicts from a plain NumPy matrix without XGBoost's Python, which outlasts a few rows' work."""

import ctypes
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


_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))
_ROUNDS = range(2**31)
_FEW_ROWS = 100  # These are one chunk, so watching for Ctrl-C would only add to their time.
_predict_many_rows = interruptible(LIBRARY.ShardwoodPredictFromDense)


def predict_if_plain(
    booster: xgboost.Booster,
    data: np.ndarray,
    *,
    iteration_range: tuple[int, int] = (0, 0),
    predict_type: str = "value",
    missing: float = np.nan,
    validate_features: bool = True,
    base_margin: Any = None,
    strict_shape: bool = False,
) -> np.ndarray | None:
    """Do `inplace_predict` for the usual call on Shardwood. For any other, return None.

    XGBoost's own code then takes the call, and so gives the error for a wrong argument too.
    """
    is_plain = data.ndim == 2 and data.size > 0 and data.dtype in _DTYPES
    if not (is_plain and data.flags.c_contiguous and data.flags.aligned):
        return None
    begin, end = int(iteration_range[0]), int(iteration_range[1])
    if base_margin is not None or strict_shape or not isinstance(missing, float):
        return None
    is_margin = predict_type == "margin"
    width = ctypes.c_uint64()
    failed = LIBRARY.ShardwoodPredictionWidth(booster.handle, is_margin, ctypes.byref(width))
    if failed or not width.value or begin not in _ROUNDS or end not in _ROUNDS:
        return None
    n_rows, n_columns = data.shape
    if validate_features and n_columns != booster.num_features():
        return None
    out = np.empty((n_rows, width.value) if width.value > 1 else n_rows, np.float32)
    address = data.ctypes.data
    rows = _DenseRows(address, data.itemsize, n_rows, n_columns, missing, is_margin, begin, end)
    result = ctypes.byref(ctypes.c_float.from_buffer(out))
    predict = LIBRARY.ShardwoodPredictFromDense if n_rows <= _FEW_ROWS else _predict_many_rows
    check_call(predict(booster.handle, ctypes.byref(rows), result))
    return out
