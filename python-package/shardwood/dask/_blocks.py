"""Rows of one chunk, be it a NumPy array, a SciPy matrix or a pandas object."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from xgboost.compat import concat

from .._compat import is_cudf_frame, is_cudf_series
from .._gpu_arrays import on_gpu_of

# The chunks of "data", "label" and the other fields that hold the same rows.
type Part = dict[str, Any]


def to_host(block: Any) -> Any:
    """Return the chunk in a form that any build of XGBoost reads, and whose rows can be cut."""
    if is_cudf_frame(block) or is_cudf_series(block):
        return block.to_pandas()
    if type(block).__module__.startswith("cupy"):
        with on_gpu_of(block):
            block = block.get()
    return sparse.csr_matrix(block) if sparse.issparse(block) else block


def take(block: Any, rows: slice | np.ndarray) -> Any:
    return getattr(block, "iloc", block)[rows]


def join(blocks: Sequence[Any]) -> Any:
    # An empty chunk's dtypes are often a guess, which must not spread to the others.
    filled = [block for block in blocks if block.shape[0] > 0] or blocks[:1]
    if isinstance(filled[0], np.ndarray) and filled[0].size == 0:
        return filled[0].copy()  # An unpickled one may be misaligned, which XGBoost refuses.
    return filled[0] if len(filled) == 1 else concat(filled)


def take_part(part: Part, rows: slice | np.ndarray) -> Part:
    return {name: take(block, rows) for name, block in part.items()}


def join_parts(parts: Sequence[Part]) -> Part:
    return {name: join([part[name] for part in parts]) for name in parts[0]}


def outline(block: Any) -> tuple[int, Any]:
    """Return the number of rows, and the chunk without them."""
    return block.shape[0], take(block, slice(0)).copy()


def categories_of(block: Any) -> dict[Any, pd.Index]:
    dtypes = block.dtypes.items() if isinstance(block, pd.DataFrame) else ()
    return {
        name: dtype.categories for name, dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)
    }


def with_categories(frame: pd.DataFrame, categories: dict[Any, pd.Index]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for name, known in categories.items():
        frame[name] = frame[name].astype("category").cat.set_categories(known)
    return frame
