"""Regroups parts so that the rows are sorted by query, and no query is in two parts."""

import itertools
from typing import Any

import numpy as np
from distributed import Client, Future

from ._blocks import Part, join_parts, take_part


def _qid(part: Part) -> np.ndarray:
    return np.asarray(part["qid"]).ravel()


def _count(part: Part) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(_qid(part), return_counts=True)


def _ascends(part: Part) -> bool:
    return bool(np.all(_qid(part)[:-1] <= _qid(part)[1:]))


def _select(part: Part, first: Any, last: Any) -> Part:
    return take_part(part, np.flatnonzero((first <= _qid(part)) & (_qid(part) <= last)))


def _merge(pieces: list[Part]) -> Part:
    part = join_parts(pieces)
    return part if _ascends(part) else take_part(part, np.argsort(_qid(part), kind="stable"))


async def keep_queries_whole(
    client: Client, parts: list[Future], starts: np.ndarray
) -> tuple[list[Future], np.ndarray, bool]:
    """Return the new parts and their starts, and whether the rows were sorted already.

    Each cut moves up to the end of its query. Of sorted rows, only that query's change their part.
    """
    counted = await client.gather(client.map(_count, parts))
    sources = [(part, ids) for part, (ids, _) in zip(parts, counted, strict=True) if len(ids)]
    if not sources:
        return parts, starts, True
    ids, which = np.unique(np.concatenate([ids for _, ids in sources]), return_inverse=True)
    if ids.dtype.kind not in "iuf" or np.isnan(ids).any():
        raise ValueError("`qid` must hold numbers, and none may be missing.")
    sizes = np.bincount(which, np.concatenate([counts for _, counts in counted]))
    query_starts = np.concatenate([[0], np.cumsum(sizes.astype(np.int64))])
    cuts = np.unique(np.searchsorted(query_starts, starts))
    lows, highs = (np.array([own[end] for _, own in sources]) for end in (0, -1))

    regrouped = []
    for begin, end in itertools.pairwise(cuts):
        first, last = ids[begin], ids[end - 1]
        pieces = [
            sources[index][0]
            if first <= lows[index] and highs[index] <= last
            else client.submit(_select, sources[index][0], first, last)
            for index in np.flatnonzero((lows <= last) & (first <= highs))
        ]
        regrouped.append(client.submit(_merge, pieces))
    each_ascends = await client.gather(client.map(_ascends, parts))
    return regrouped, query_starts[cuts], all(each_ascends) and all(highs[:-1] <= lows[1:])
