"""Turns the Arrow batches of one task into its shares of the training and validation rows."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from .._workers import Part, Share, join
from ._frames import BLOCK_BITS, IS_VALIDATION, ROW


def _require_no_null(what: str, column: pa.Array) -> None:
    if column.null_count > 0:
        raise ValueError(f"The {what} column holds a null.")


def _common_length(what: str, lengths: np.ndarray) -> int:
    shortest, longest = int(lengths.min()), int(lengths.max())
    if shortest != longest:
        raise ValueError(f"The {what} column has rows of {shortest} and of {longest} values.")
    return longest


def _dense(what: str, column: pa.Array) -> np.ndarray:
    """Read a column of numbers, or of arrays. A null inside an array becomes NaN."""
    _require_no_null(what, column)
    if pa.types.is_floating(column.type):
        return column.to_numpy()
    width = _common_length(what, column.value_lengths().to_numpy())
    return column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), width)


def _sparse(vectors: pa.StructArray) -> sparse.csr_matrix:
    """Read Spark's vectors. A dense one has neither a size nor indices."""
    sizes, listed, values = (vectors.field(name) for name in ("size", "indices", "values"))
    _require_no_null("features", values)
    counts = values.value_lengths().to_numpy()
    is_sparse = listed.is_valid().to_numpy(zero_copy_only=False)
    width = _common_length("features", np.where(is_sparse, sizes.fill_null(0).to_numpy(), counts))
    starts = np.concatenate([[0], np.cumsum(counts)])
    indices = (np.arange(starts[-1]) - np.repeat(starts[:-1], counts)).astype(np.int32)
    indices[np.repeat(is_sparse, counts)] = listed.flatten().to_numpy()
    return sparse.csr_matrix((values.flatten().to_numpy(), indices, starts), (len(vectors), width))


def _read(batch: pa.RecordBatch) -> Part:
    features = batch["data"]
    is_sparse = pa.types.is_struct(features.type)
    part: Part = {"data": _sparse(features) if is_sparse else _dense("features", features)}
    for field in ("label", "weight", "base_margin"):
        if field in batch.schema.names:
            part[field] = _dense(field, batch[field])
    if "qid" in batch.schema.names:
        _require_no_null("qid", batch["qid"])
        part["qid"] = batch["qid"].to_numpy(zero_copy_only=False)
    return part


def _cut_into_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        blocks = batch[ROW].to_numpy() >> BLOCK_BITS
        _, starts, sizes = np.unique(blocks, return_index=True, return_counts=True)
        yield from map(batch.slice, starts, sizes)


def _as_queries(parts: list[Part]) -> Part:
    """Join a ranker's parts, since a batch may end inside a query, with one weight a query."""
    part = {field: join([each[field] for each in parts]) for field in parts[0]}
    ids = part["qid"]
    is_first = np.concatenate([[True], ids[1:] != ids[:-1]])
    part["qid"] = (np.cumsum(is_first) - 1).astype(np.uint32)  # XGBoost's ids have only 32 bits.
    if "weight" in part:
        by_row, part["weight"] = part["weight"], part["weight"][is_first]
        if (differs := by_row != part["weight"][part["qid"]]).any():
            raise ValueError(
                f"The rows of query {ids[differs][0]} have different weights, but a ranker takes "
                "one weight for each query."
            )
    return part


def read_shares(
    batches: Iterable[pa.RecordBatch],
    options: dict[str, Any],
    *,
    has_validation: bool,
    is_in_blocks: bool,
) -> list[Share]:
    """Return the share to train on and, with a validation column, the share to evaluate."""
    parts: list[list[Part]] = [[] for _ in range(1 + has_validation)]
    first_rows: list[list[int]] = [[] for _ in parts]
    for batch in _cut_into_blocks(batches) if is_in_blocks else batches:
        pieces = [batch]
        if has_validation:
            _require_no_null("validation indicator", batch[IS_VALIDATION])
            marked = batch[IS_VALIDATION].to_numpy(zero_copy_only=False)
            pieces = [batch.filter(~marked), batch.filter(marked)]
        for index, piece in enumerate(pieces):
            if piece.num_rows > 0:
                parts[index].append(_read(piece))
                first_rows[index].append(piece[ROW][0].as_py())
    if widths := [part["data"].shape[1] for own in parts for part in own]:
        _common_length("features", np.array(widths))
    for own in parts:
        if own and "qid" in own[0]:
            own[:] = [_as_queries(own)]
    # Like XGBoost's tasks, these keep only the bins of the training rows.
    return [
        Share(own, numbers if is_in_blocks else None, options, bins_only=True)
        for own, numbers in zip(parts, first_rows, strict=True)
    ]
