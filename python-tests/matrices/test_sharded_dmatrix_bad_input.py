"""Bad input gets an error that says where it is, and leaves nothing behind."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from scipy import sparse

import shardwood
from sharded_support import Batches, assert_trains_as, batches_of, cut, sharded
from support import bytes_held, counting, make_frame, make_regression, make_sparse, switches

X, Y = make_regression(300)
FRAME = make_frame(300)[0]
SPARSE = make_sparse(300, 100, 4)[0]


def spoilt(data, value):
    data = data.copy()
    data[207, 0 if sparse.issparse(data) else 2] = value
    return data


def changing(later, first=X):
    return Batches(lambda n: batches_of(first, Y, 100, 200) if n < 2 else later)


def raising(in_pass):
    def make(number):
        yield from batches_of(X, Y, 100)[:1]
        if number == in_pass:
            raise ValueError("The disk is gone")

    return Batches(make)


def with_categories(names):
    return [FRAME[:9], FRAME[9:].assign(few=FRAME["few"].cat.rename_categories(names))]


CASES = {
    "Chunk 1 has 3 columns": lambda: {"data": [X, X[:, :3]]},
    "Chunk 1, column 1 is named 'z'": lambda: {"data": [FRAME, FRAME.rename(columns={"b": "z"})]},
    "Chunk 1, column 4 .* not categorical": lambda: {"data": [FRAME, FRAME.assign(few=1.0)]},
    "Chunk 1: Column 4 .'few'. has other categories.* 1, where those have 'p'": lambda: {
        "data": with_categories([1, 2, 3])
    },
    "300 rows, but its label has 299": lambda: {"data": X, "label": cut(Y[1:], 7)},
    "300 rows, but its label has 600": lambda: {"data": X, "label": np.tile(Y, 2)},
    "300 rows, but its weight has 3": lambda: {"data": X, "weight": [1, 1, 1]},
    "Chunk 1 has 5 rows, but its label has 4": lambda: {
        "data": Batches(lambda _: [{"data": X, "label": Y}, {"data": X[:5], "label": Y[:4]}])
    },
    "Chunk 1 has the fields": lambda: {
        "data": Batches(lambda _: [{"data": X, "label": Y}, {"data": X}])
    },
    "Chunk 2, column 2 holds inf in its row 7": lambda: {"data": cut(spoilt(X, np.inf), 1, 200)},
    "Chunk 0, column 2 holds -inf": lambda: {"data": spoilt(X.astype(float), -1e300)},
    "Chunk 1, column 0 holds inf": lambda: {"data": cut(spoilt(SPARSE, np.inf), 200)},
    "Chunk 1, column 2 holds -1 ": lambda: {
        "data": cut(spoilt(np.abs(X), -1), 200),
        "feature_types": list("qqcq"),
    },
    "less than 16777216": lambda: {"data": spoilt(np.abs(X), 2**24), "feature_types": list("qqcq")},
    "(?s)Chunk 1: .*city": lambda: {"data": [FRAME.assign(city=0), FRAME.assign(city="Oslo")]},
    "Chunk 0: Column 2 does not hold numbers": lambda: {"data": spoilt(X.astype(object), "Oslo")},
    "Chunk 0: Column 'city'": lambda: {
        "data": pytest.importorskip("pyarrow").table({"city": ["a"]})
    },
    "Chunk 0: .* 2 dimensions": lambda: {"data": np.zeros((2, 2, 2))},
    "has 0 columns": lambda: {"data": pd.DataFrame()},
    "chunk 1 has other values in column 2": lambda: {
        "data": changing(batches_of(np.where((X[150, 2] == X), 0, X), Y, 100, 200))
    },
    "chunk 2 has other values": lambda: {
        "data": changing(batches_of(spoilt(SPARSE, 9), Y, 100, 200), SPARSE)
    },
    "chunk 1 has 50 rows, but had 100": lambda: {"data": changing(batches_of(X, Y, 100, 150))},
    "chunk 2 is missing": lambda: {"data": changing(batches_of(X, Y, 100, 200)[:2])},
    "chunk 3 has 100 rows, but was not": lambda: {"data": changing(batches_of(X, Y, 100, 200) * 2)},
    "disk is gone\nThe iterator raised this at chunk 1": lambda: {"data": raising(0)},
    "disk is gone": lambda: {"data": raising(2)},
    "given no batch": lambda: {"data": Batches(lambda _: [])},
    "label must be given with each batch": lambda: {"data": raising(9), "label": Y},
    "max_bin is 1": lambda: {"data": X, "max_bin": 1},
    "ref has 3 columns": lambda: {"data": X, "ref": xgb.DMatrix(X[:, :3])},
    "ref has max_bin=256": lambda: {"data": X, "ref": sharded("cpu", X), "max_bin": 8},
    "for gpu_ids": lambda: {"data": X, "gpu_ids": "first"},
}


@pytest.mark.parametrize("message", CASES)
def test_the_error_names_the_place(backend, message):
    arguments = CASES[message]()
    before = bytes_held()
    with pytest.raises(ValueError, match=message) as kept_traceback:
        sharded(backend, **arguments)
    assert bytes_held() == before, kept_traceback


def test_limits_are_checked_before_any_allocation(backend):
    with switches(fail_after=1):
        with pytest.raises(ValueError, match="limit is 2147483647"):
            sharded("cpu", np.broadcast_to(np.float32(1), (2**31, 1)), n_shards=1)
        with pytest.raises(ValueError, match="from 1 to 1073741824"):
            sharded(backend, sparse.csr_matrix((1, 2**30 + 1)))


@pytest.mark.parametrize("row", [-1, 300, 2**32])
def test_a_slice_must_stay_inside(backend, row):
    with pytest.raises(ValueError, match=f"Cannot slice row {row}"):
        sharded(backend, X).slice([0, row])


def test_a_failure_at_any_step_leaks_nothing(backend):
    before = bytes_held()
    failures = 0
    with counting() as rise:
        for step in range(1, 10_000, 7):
            try:
                with switches(fail_after=step):
                    matrix = sharded(backend, cut(X, 100), Y, weight=np.abs(Y), n_shards=2)
                break
            except xgb.core.XGBoostError:
                failures += 1
                assert shardwood.stats()["bytes_held"] == before
    assert failures > 5 and rise["sketches"] == 1
    assert_trains_as(matrix, xgb.DMatrix(X, Y, weight=np.abs(Y)), backend)
