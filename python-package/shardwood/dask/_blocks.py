"""Rows of one chunk, be it an array, a sparse matrix or a frame, on the host or on a GPU."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._chunks import unwrap
from .._compat import is_cudf_frame
from .._workers import Part, join, take, without_rows


def with_sliceable_rows(block: Any) -> Any:
    """Return a sparse chunk as CSR on the host, where the shards read it. Leave the others."""
    if type(block).__module__.startswith("cupyx"):
        block = unwrap(block)
    return sparse.csr_matrix(block) if sparse.issparse(block) else block


def take_part(part: Part, rows: slice | np.ndarray) -> Part:
    return {name: take(block, rows) for name, block in part.items()}


def join_parts(parts: Sequence[Part]) -> Part:
    return {name: join([part[name] for part in parts]) for name in parts[0]}


def outline(block: Any) -> tuple[int, Any]:
    """Return the number of rows, and the chunk without them, in host memory."""
    return block.shape[0], without_rows(block)


def categories_of(block: Any) -> dict[Any, pd.Index]:
    block = without_rows(block) if is_cudf_frame(block) else block
    dtypes = block.dtypes.items() if isinstance(block, pd.DataFrame) else ()
    return {
        name: dtype.categories for name, dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)
    }


def with_categories(frame: Any, categories: dict[Any, pd.Index]) -> Any:
    frame = frame.copy(deep=False)
    for name, known in categories.items():
        frame[name] = frame[name].astype("category").cat.set_categories(known)
    return frame
