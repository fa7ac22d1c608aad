"""What the tests of ShardedDMatrix share."""

from itertools import pairwise

import numpy as np
import xgboost as xgb

from shardwood import ShardedDMatrix
from support import REFERENCE, model_of, on, train


class Batches(xgb.DataIter):
    """Gives `make(pass_number)`, a list of keyword arguments for input_data, in each pass."""

    def __init__(self, make, **options):
        super().__init__(**options)
        self.make, self.passes, self.left = make, 0, None

    def reset(self):
        self.left = None

    def next(self, input_data):
        if self.left is None:
            self.left = iter(self.make(self.passes))
            self.passes += 1
        batch = next(self.left, None)
        if batch is not None:
            input_data(**batch)
        return batch is not None


def cut(data, *edges):
    bounds = [0, *edges, data.shape[0]]
    rows = getattr(data, "iloc", data)
    return [rows[begin:end] for begin, end in pairwise(bounds)]


def batches_of(X, y, *edges):
    return [{"data": a, "label": b} for a, b in zip(cut(X, *edges), cut(y, *edges), strict=True)]


def sharded(backend, *arguments, n_shards=3, **options):
    n_gpus = on(backend, n_shards)["n_gpus"]
    return ShardedDMatrix(*arguments, n_gpus=n_gpus, n_shards=n_shards, **options)


def assert_same_cuts(a, b):
    for ours, theirs in zip(a.get_quantile_cut(), b.get_quantile_cut(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def assert_trains_as(matrix, plain, backend, **params):
    expected = train(REFERENCE | params, plain, 3)
    assert model_of(train(on(backend, 3) | params, matrix, 3)) == model_of(expected)
    assert_same_cuts(matrix, plain)
    assert matrix.num_nonmissing() == plain.num_nonmissing()
