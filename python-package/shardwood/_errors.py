"""Tells the errors of a distributed job apart."""

import ctypes
import enum
from typing import NamedTuple

import xgboost

from . import _compat
from ._library import LIBRARY


class ErrorCode(enum.IntEnum):
    """The numbers that `ShardwoodLastErrorCode` returns."""

    OTHER = 0
    WORKER_LOST = 1  # Another worker has died or stalled.
    WORKER_FAILED = 2  # A worker has had an error, and has told all the others.


class Diagnosis(NamedTuple):
    code: ErrorCode
    rank: int | None = None  # With WORKER_FAILED, the worker that has had the error.


def diagnose(error: Exception) -> Diagnosis:
    """Classify the error that this thread has just caught."""
    if not isinstance(error, xgboost.core.XGBoostError):
        return Diagnosis(ErrorCode.OTHER)
    rank = ctypes.c_int()
    code = ErrorCode(LIBRARY.ShardwoodLastErrorCode(ctypes.byref(rank)))
    if code is ErrorCode.WORKER_FAILED:
        return Diagnosis(code, rank.value)
    if code is ErrorCode.OTHER and _compat.is_communicator_error(error):
        return Diagnosis(ErrorCode.WORKER_LOST)
    return Diagnosis(code)
