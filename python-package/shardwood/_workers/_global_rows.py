"""The workers' agreement on one matrix: where each part lies among all rows, and the columns."""

import ctypes
import dataclasses
from typing import Any, NamedTuple, Self

import xgboost
from xgboost import collective

from .._compat import check_call
from .._library import LIBRARY
from ._all_gather import all_gather
from ._job import Share
from ._parts import Part, count_rows, take, without_rows


class Run(NamedTuple):
    """The rows of one part."""

    rank: int
    local_begin: int  # In that worker's matrix.
    global_begin: int
    size: int


@dataclasses.dataclass
class GlobalRows:
    runs: list[Run]  # Of all workers, in the global order.

    def declare(self, matrix: xgboost.DMatrix) -> None:
        """Tell Shardwood the global numbers of this worker's rows, which key the sampling."""
        own = [run for run in self.runs if run.rank == collective.get_rank()]
        array = ctypes.c_uint64 * len(own)
        begins, sizes = array(*(run.global_begin for run in own)), array(*(run.size for run in own))
        check_call(
            LIBRARY.ShardwoodSetGlobalRows(matrix.handle, begins, sizes, ctypes.c_uint64(len(own)))
        )

    def gather(self, block: Any) -> list[Any]:
        """Given a block with this worker's rows, return those of all workers as ordered pieces."""
        blocks = all_gather(block)
        return [
            take(blocks[rank], slice(begin, begin + size)) for rank, begin, _, size in self.runs
        ] or blocks[:1]

    @classmethod
    def of(cls, listed: list[list[tuple[Any, int]]]) -> Self:
        """`listed` has the number and the size of each part of each worker."""
        parts = [
            (number, rank, index, size)
            for rank, own in enumerate(listed)
            for index, (number, size) in enumerate(own)
        ]
        runs, local_rows, global_rows = [], [0] * len(listed), 0
        for _, rank, _, size in sorted(parts):
            runs.append(Run(rank, local_rows[rank], global_rows, size))
            local_rows[rank] += size
            global_rows += size
        return cls(runs)


def agree_on_rows(share: Share) -> tuple[GlobalRows, list[Part]]:
    """Return the global order, and this worker's parts in it. All workers must call this together.

    A worker without rows gets one empty part, with the columns and the fields of the others.
    """
    numbers = [0] * len(share.parts) if share.numbers is None else share.numbers
    numbered = sorted(zip(numbers, share.parts, strict=True), key=lambda pair: pair[0])
    filled = [(number, part) for number, part in numbered if count_rows(part) > 0]
    sizes = [(number, count_rows(part)) for number, part in filled]
    listed = all_gather((sizes, bool(numbered)))
    rows = GlobalRows.of([sizes for sizes, _ in listed])
    if all(sizes for sizes, _ in listed):
        return rows, [part for _, part in filled]

    # An empty part's types are often a guess, so one with rows is the better pattern.
    ranks = [run.rank for run in rows.runs] or [r for r, (_, has) in enumerate(listed) if has]
    if not ranks:
        raise ValueError("No worker has a partition of this matrix, so its columns are unknown.")
    head = None
    if collective.get_rank() == ranks[0]:
        head = {name: without_rows(block) for name, block in (filled or numbered)[0][1].items()}
    head = collective.broadcast(head, ranks[0])
    assert head is not None
    return rows, [part for _, part in filled] or [head]
