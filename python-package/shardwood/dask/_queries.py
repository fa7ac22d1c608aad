"""Regroups parts so that the rows are sorted by query, and no query is in two parts."""

import itertools

import numpy as np
import pandas as pd
from distributed import Client, Future

from .._workers import Part
from ._blocks import join_parts, take_part


def _qid(part: Part) -> np.ndarray:
    return np.asarray(part["qid"]).ravel()


def _count(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """Return the part's queries in ascending order, and the rows of each."""
    codes, ids = pd.factorize(_qid(part), sort=True)
    if np.any(codes < 0):
        raise ValueError("`qid` must hold numbers or names, and none may be missing.")
    return ids, np.bincount(codes)


def _renumber(part: Part, numbers: np.ndarray) -> Part:
    """Replace the part's queries, in ascending order, with `numbers`."""
    return part | {"qid": numbers[pd.factorize(_qid(part), sort=True)[0]]}


def _ascends(part: Part) -> bool:
    return bool(np.all(_qid(part)[:-1] <= _qid(part)[1:]))


def _select(part: Part, first: int, last: int) -> Part:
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
    filled = [(part, ids) for part, (ids, _) in zip(parts, counted, strict=True) if len(ids)]
    if not filled:
        return parts, starts, True
    # XGBoost takes only unsigned integers, so each query gets its place among all as its number.
    which, _ = pd.factorize(np.concatenate([ids for _, ids in filled]), sort=True)
    numbers = np.split(which.astype(np.uint32), np.cumsum([len(ids) for _, ids in filled])[:-1])
    parts = client.map(_renumber, [part for part, _ in filled], numbers)
    sizes = np.bincount(which, np.concatenate([counts for _, counts in counted]))
    query_starts = np.concatenate([[0], np.cumsum(sizes.astype(np.int64))])
    cuts = np.unique(np.searchsorted(query_starts, starts))
    lows, highs = (np.array([own[end] for own in numbers]) for end in (0, -1))

    regrouped = []
    for begin, end in itertools.pairwise(cuts):
        first, last = int(begin), int(end) - 1
        pieces = [
            parts[index]
            if first <= lows[index] and highs[index] <= last
            else client.submit(_select, parts[index], first, last)
            for index in np.flatnonzero((lows <= last) & (first <= highs))
        ]
        regrouped.append(client.submit(_merge, pieces))
    each_ascends = await client.gather(client.map(_ascends, parts))
    return regrouped, query_starts[cuts], all(each_ascends) and all(highs[:-1] <= lows[1:])
