"""Rows of one block, be it an array, a sparse matrix or a frame, on the host or on a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from xgboost.compat import concat

from .._chunks import to_host

# The blocks of "data", "label" and the other fields that hold the same rows.
type Part = dict[str, Any]


def count_rows(part: Part) -> int:
    return int(part["data"].shape[0])


def take(block: Any, rows: slice | np.ndarray) -> Any:
    return getattr(block, "iloc", block)[rows]


def without_rows(block: Any) -> Any:
    """Return the block's columns and types, in host memory."""
    if sparse.issparse(block):
        return sparse.csr_matrix((0, block.shape[1]), dtype=block.dtype)
    return to_host(take(block, slice(0))).copy()


def join(blocks: Sequence[Any]) -> Any:
    # An empty block's dtypes are often a guess, which must not spread to the others.
    filled = [block for block in blocks if block.shape[0] > 0] or blocks[:1]
    if isinstance(filled[0], np.ndarray) and filled[0].size == 0:
        return filled[0].copy()  # An unpickled one may be misaligned, which XGBoost refuses.
    return filled[0] if len(filled) == 1 else concat(filled)
