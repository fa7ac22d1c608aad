"""Cuts collections that are chunked in any way into parts that hold the same rows of each."""

import dataclasses
import itertools
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client, Future

from .._chunks import to_host
from .._workers import join, take
from ._blocks import categories_of, outline, with_categories, with_sliceable_rows


@dataclasses.dataclass
class Chunks:
    """One field on the cluster."""

    blocks: list[Future]
    starts: np.ndarray  # The first row of each block, and then the number of rows.
    heads: list[Any]  # Each block without its rows.

    def filled(self) -> list[int]:
        """Return the numbers of the blocks that have rows, or else of the first."""
        return np.flatnonzero(np.diff(self.starts)).tolist() or [0]


def _describe(head: Any) -> str:
    if isinstance(head, pd.DataFrame):
        return (
            f"the columns {list(head.columns)}, of which {list(categories_of(head))} are categories"
        )
    return f"a {type(head).__name__} with rows of shape {head.shape[1:]}"


def compute_blocks(client: Client, collection: Any) -> list[Future]:
    """Return the collection's chunks, each with all columns."""
    if isinstance(collection, da.Array) and collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    return client.compute(list(np.ravel(collection.to_delayed())))


async def survey_chunks(client: Client, name: str, computed: list[Future]) -> Chunks:
    # The features stay on their GPU. XGBoost keeps the other fields in host memory.
    blocks = client.map(with_sliceable_rows if name == "data" else to_host, computed)
    sizes, heads = zip(*await client.gather(client.map(outline, blocks)), strict=True)
    chunks = Chunks(blocks, np.cumsum([0, *sizes]), list(heads))
    first, *others = chunks.filled()
    for other in others:
        if _describe(heads[other]) != _describe(heads[first]):
            raise ValueError(
                f"The partitions of `{name}` differ: number {first} has {_describe(heads[first])}, "
                f"but number {other} has {_describe(heads[other])}."
            )
    return chunks


def unify_categories(client: Client, data: Chunks) -> None:
    """Where the partitions' categories differ, give all of them the sorted union."""
    found = [categories_of(data.heads[index]) for index in data.filled()]
    common = {}
    for name, first in found[0].items():
        others = [each[name] for each in found if len(each[name]) and not each[name].equals(first)]
        if others and not len(first):
            first = others[0]
        common[name] = first.append(others).unique().sort_values() if others else first
    for index, head in enumerate(data.heads):
        own = categories_of(head)
        if not all(name in own and own[name].equals(known) for name, known in common.items()):
            data.blocks[index] = client.submit(with_categories, data.blocks[index], common)
            data.heads[index] = with_categories(head, common)


def _rows_between(client: Client, chunks: Chunks, begin: int, end: int) -> Future:
    """Return the field's global rows from `begin` to `end`."""
    if begin == end:
        return client.submit(take, chunks.blocks[chunks.filled()[0]], slice(0))
    first = int(np.searchsorted(chunks.starts, begin, side="right")) - 1
    pieces = []
    for index in range(first, int(np.searchsorted(chunks.starts, end))):
        start, stop = chunks.starts[index : index + 2].tolist()
        piece = chunks.blocks[index]
        if start < begin or end < stop:
            piece = client.submit(take, piece, slice(max(begin - start, 0), end - start))
        pieces.append(piece)
    return pieces[0] if len(pieces) == 1 else client.submit(join, pieces)


def _pack(names: tuple[str, ...], *blocks: Any) -> dict[str, Any]:
    return dict(zip(names, blocks, strict=True))


def align(client: Client, fields: dict[str, Chunks]) -> list[Future]:
    """Return a part for each partition of "data", whose rows stay where they are."""
    starts = fields["data"].starts.tolist()
    for name, chunks in fields.items():
        if chunks.starts[-1] != starts[-1]:
            raise ValueError(f"`data` has {starts[-1]} rows, but `{name}` has {chunks.starts[-1]}.")
    return [
        client.submit(
            _pack,
            tuple(fields),
            *(_rows_between(client, chunks, begin, end) for chunks in fields.values()),
        )
        for begin, end in itertools.pairwise(starts)
    ]
