"""Passes over the chunks of a ShardedDMatrix, from a list or from an iterator."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost

from ._chunks import Chunk, is_chunk_list, read_chunk, to_host
from ._compat import require_keyword_args
from ._levels import CommonLevels

ROW_FIELDS = ("label", "weight", "base_margin", "qid", "label_lower_bound", "label_upper_bound")


def joined(name: str, values: Any, n_rows: int) -> Any:
    """Return a field, which may be a list of chunks or lie on a GPU, as XGBoost takes it."""
    if not is_chunk_list(values, 1):
        return to_host(values)
    parts = [np.asarray(to_host(part)) for part in values]
    is_matrix = len(parts) == n_rows and {part.shape for part in parts} == {(parts[0].size,)}
    if is_matrix and name in ("label", "base_margin"):  # A list of rows, not of chunks.
        return np.stack(parts)
    width = max(parts, key=len).shape[1:]
    for index, part in enumerate(parts):
        if part.size and part.shape[1:] != width:
            raise ValueError(
                f"Chunk {index} of {name} has the shape {part.shape}, but others have rows of "
                f"the shape {width}."
            )
    return np.concatenate([part for part in parts if part.size] or parts)


def _signature(chunk: Chunk) -> list[tuple[Any, bool]]:
    """Each column's name, and whether it is categorical."""
    types = chunk.feature_types if isinstance(chunk.feature_types, list) else ()
    names = () if chunk.feature_names is None else chunk.feature_names
    return [(name, kind == "c") for name, kind in itertools.zip_longest(names, types)]


def _check_alike(index: int, chunk: Chunk, first: Chunk) -> None:
    if chunk.n_columns != first.n_columns:
        raise ValueError(
            f"Chunk {index} has {chunk.n_columns} columns, but those before have {first.n_columns}."
        )
    pairs = itertools.zip_longest(_signature(chunk), _signature(first), fillvalue=(None, False))
    for column, ((name, categorical), (their_name, their_categorical)) in enumerate(pairs):
        if None not in (name, their_name) and name != their_name:
            raise ValueError(
                f"Chunk {index}, column {column} is named {name!r}, but {their_name!r} in the "
                "chunks before."
            )
        if categorical != their_categorical:
            raise ValueError(
                f"Chunk {index}, column {column} ({name or their_name!r}) is "
                f"{'' if categorical else 'not '}categorical, unlike in the chunks before."
            )


class Passes:
    """Makes a first pass for the shapes and the fields, and further ones on demand."""

    def __init__(
        self,
        data: Any,
        fields: dict[str, Any],
        enable_categorical: bool,
        ref: xgboost.DMatrix | None,
    ) -> None:
        self.fields = {name: value for name, value in fields.items() if value is not None}
        self.iterator = data if isinstance(data, xgboost.DataIter) else None
        self.rows: list[int] = []
        self.n_values = 0
        self._categorical = enable_categorical
        self._names = self.fields.pop("feature_names", None)
        self._types = self.fields.pop("feature_types", None)
        self._listed: list[Chunk] = []
        self._pieces: dict[str, list[Any]] = defaultdict(list)
        self._first: Chunk | None = None
        self._levels = CommonLevels(ref)

        parts = data if is_chunk_list(data, 2) else [data]
        if self.iterator is None:
            for index, part in enumerate(parts):
                self._listed.append(self._read(index, part, {}))
                self._note(self._listed[-1], {})
        else:
            if self.fields:
                raise ValueError(
                    f"With an iterator, {', '.join(self.fields)} must be given with each batch."
                )
            for chunk, batch_fields in self._batches(self.iterator):
                self._note(chunk, batch_fields)
            self.fields |= self._pieces
        if self._first is None:
            raise ValueError("The iterator has given no batch.")
        self.header: Chunk = self._first
        self._levels.settle()
        for index in range(len(self._listed)) if self._levels.unions else ():
            self._listed[index] = self._read(index, parts[index], {})

    def is_on_gpu(self) -> bool:
        return any("device" in chunk.description for chunk in self._listed)

    def __iter__(self) -> Iterator[Chunk]:
        if self.iterator is None:
            yield from self._listed
            return
        batches = (chunk for chunk, _ in self._batches(self.iterator))
        for index, (chunk, n_rows) in enumerate(itertools.zip_longest(batches, self.rows)):
            if chunk is None or chunk.n_rows != n_rows:
                now = "is missing" if chunk is None else f"has {chunk.n_rows} rows"
                before = "was not there" if n_rows is None else f"had {n_rows} rows"
                raise ValueError(
                    f"The iterator has changed between two passes: chunk {index} {now}, but "
                    f"{before}. After each reset(), it must give the same chunks in the same order."
                )
            yield chunk

    def _read(self, index: int, data: Any, fields: dict[str, Any]) -> Chunk:
        names = fields.pop("feature_names", self._names)
        types = fields.pop("feature_types", self._types)
        chunk = read_chunk(index, data, names, types, self._categorical, self._levels.apply)
        if self._first is None:
            self._first = Chunk(
                0, chunk.n_columns, 0, {}, None, chunk.feature_names, chunk.feature_types
            )
        _check_alike(index, chunk, self._first)
        return chunk

    def _batches(self, iterator: xgboost.DataIter) -> Iterator[tuple[Chunk, dict[str, Any]]]:
        given: list[dict[str, Any]] = []

        @require_keyword_args(True)
        def input_data(*, data: Any, **fields: Any) -> None:
            given.append({k: v for k, v in fields.items() if v is not None} | {"data": data})

        iterator.reset()
        for index in itertools.count():
            try:
                if not iterator.next(input_data):
                    break
            except Exception as error:
                error.add_note(f"The iterator raised this at chunk {index}.")
                raise
            if len(given) != 1:
                raise ValueError(f"Chunk {index}: next() must call input_data exactly once.")
            fields = given.pop()
            yield self._read(index, fields.pop("data"), fields), fields
        iterator.reset()

    def _note(self, chunk: Chunk, fields: dict[str, Any]) -> None:
        index = len(self.rows)
        if "feature_weights" in fields:
            self.fields["feature_weights"] = fields.pop("feature_weights")
        if chunk.n_rows > 0 and any(self.rows) and set(fields) != set(self._pieces):
            raise ValueError(
                f"Chunk {index} has the fields {sorted(fields)}, but those before have "
                f"{sorted(self._pieces)}."
            )
        for name, values in fields.items() if chunk.n_rows > 0 else ():
            piece = np.array(to_host(values))  # The iterator may reuse its buffers.
            check_length(f"Chunk {index}", name, piece, chunk.n_rows, fields)
            self._pieces[name].append(piece)
        if chunk.n_rows > 0:
            self._levels.note(index, chunk.levels, chunk.feature_names)
        self.rows.append(chunk.n_rows)
        self.n_values += chunk.n_values


def check_length(where: str, name: str, values: Any, n_rows: int, fields: dict[str, Any]) -> None:
    """Raise unless a field that belongs to rows has `n_rows` of them."""
    per_query = name == "weight" and ("group" in fields or "qid" in fields)
    if name not in ROW_FIELDS or per_query or not hasattr(values, "__len__"):
        return
    flat_margins = name == "base_margin" and n_rows > 0 and len(values) % n_rows == 0
    if len(values) != n_rows and not flat_margins:
        raise ValueError(f"{where} has {n_rows} rows, but its {name} has {len(values)}.")
