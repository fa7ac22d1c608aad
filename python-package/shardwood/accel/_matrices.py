"""Makes XGBoost's `DMatrix` and `QuantileDMatrix` put their features on the shards.

The objects stay of XGBoost's classes. Only the native matrix behind their handle is Shardwood's.
"""

import ctypes
import functools
import os
import weakref
from collections.abc import Callable
from typing import Any

from xgboost import DataIter, DMatrix, QuantileDMatrix

from .. import _choice, _compat
from .._estimator_matrices import wants_stock_matrix
from .._sharded_dmatrix import ShardedDMatrix
from .._tally import count_matrix, count_refused_matrix


class _Quantiles(ShardedDMatrix):
    _keeps = "quantiles"


def _why_stock(data: Any, options: dict[str, Any], is_quantile: bool) -> str | None:
    if not _choice.accelerator_applies():
        return "a distributed job"
    if isinstance(data, str | os.PathLike):
        return "read from a file"
    if isinstance(data, DataIter) and (data.cache_prefix is not None or not is_quantile):
        return "external memory"
    is_described = any(options.get(name) is not None for name in ("feature_names", "feature_types"))
    if isinstance(data, DataIter) and is_described:
        return "an iterator's features are described outside its batches"
    return None


def _build(data: Any, label: Any, options: dict[str, Any], is_quantile: bool) -> DMatrix | None:
    """Return None for input that is left to XGBoost, which reads it or gives its own error."""
    if reason := _why_stock(data, options, is_quantile):
        count_matrix(f"XGBoost: {reason}")
        return None
    try:
        if is_quantile:
            matrix: DMatrix = _Quantiles(data, label, **options)
        else:
            matrix = ShardedDMatrix(data, label, **options, keep_values=True)
    except (TypeError, ValueError) as error:
        count_refused_matrix(error)
        return None
    count_matrix("Shardwood")
    return matrix


def _constructor(stock_init: Callable[..., None], is_quantile: bool) -> Callable[..., None]:
    @_compat.deprecate_positional_args
    @functools.wraps(stock_init)
    def init(self: Any, data: Any, label: Any = None, **options: Any) -> None:
        is_taken = _choice.accelerator_is_on and not (
            isinstance(data, ctypes.c_void_p) or wants_stock_matrix.get()
        )
        matrix = _build(data, label, options, is_quantile) if is_taken else None
        if matrix is None:
            return stock_init(self, data, label, **options)
        # Given a handle, XGBoost only checks its arguments' names and sets its attributes.
        stock_init(self, matrix.handle, **options)
        del matrix.handle
        if options.get("ref") is not None:
            self.ref = weakref.ref(options["ref"])
        return None

    return init


@functools.cache
def replace_constructors() -> None:
    for kind in (DMatrix, QuantileDMatrix):
        init = _constructor(kind.__init__, is_quantile=kind is QuantileDMatrix)
        kind.__init__ = init  # type: ignore[method-assign]
