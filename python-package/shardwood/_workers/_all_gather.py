"""Passes Python objects between the workers."""

import pickle

import numpy as np
from xgboost import collective


def all_gather[T](value: T) -> list[T]:
    """Return each worker's `value`, by rank. All workers must call this together."""
    # XGBoost's Python package has no all-gather. So each worker fills its own stretch of an array
    # of zeros, and the arrays are added up.
    rank, own = collective.get_rank(), np.frombuffer(pickle.dumps(value), np.uint8)
    sizes = np.zeros(collective.get_world_size(), np.int64)
    sizes[rank] = own.size
    ends = np.cumsum(collective.allreduce(sizes, collective.Op.SUM))
    joined = np.zeros(ends[-1], np.uint8)
    joined[ends[rank] - own.size : ends[rank]] = own
    joined = collective.allreduce(joined, collective.Op.SUM)
    return [pickle.loads(piece.data) for piece in np.split(joined, ends[:-1])]
