"""Columns of float16, which Arrow and Polars hand over as they are, are read as their values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost as xgb

from predict_support import assert_same, by_plugin
from sharded_support import Batches, assert_trains_as, batches_of, sharded
from support import REFERENCE, make_regression, model_of, on, train

HAS_CUDA = xgb.build_info()["USE_CUDA"]
xgboost_reads_float16 = pytest.mark.skipif(not HAS_CUDA, reason="a CPU build refuses float16")

X, Y = make_regression(600, missing=0.1)
X = X.astype(np.float16)
X[:3, 0] = [6e-8, -0.0, 65504]  # The least above zero, and the largest.
SAME_AS_FLOAT32 = pd.DataFrame(X.astype(np.float32), columns=list("abcd"))


@pytest.fixture(params=["pyarrow", "polars"])
def frame(request):
    """A float16 column with NaN, one with nulls, and two wider ones."""
    table = pa.table(
        {
            "a": X[:, 0],
            "b": pa.array(X[:, 1], mask=np.isnan(X[:, 1])),
            "c": X[:, 2].astype(np.float32),
            "d": X[:, 3].astype(np.float64),
        }
    )
    if request.param == "pyarrow":
        return table
    polars = pytest.importorskip("polars")
    frame = polars.from_arrow(table)
    assert frame.dtypes[:2] == [polars.Float16] * 2
    return frame


@xgboost_reads_float16
def test_inplace_predict(backend, frame):
    booster = train(on(backend, 2), xgb.DMatrix(SAME_AS_FLOAT32, Y))
    expected = booster.inplace_predict(SAME_AS_FLOAT32)
    assert_same(by_plugin(booster.inplace_predict, frame, backend=backend), expected)


@pytest.mark.skipif(HAS_CUDA, reason="a CUDA build reads float16")
def test_a_cpu_build_of_xgboost_refuses_them_by_name(frame):
    booster = train(REFERENCE, xgb.DMatrix(SAME_AS_FLOAT32, Y))
    for read in (booster.inplace_predict, xgb.DMatrix):
        with pytest.raises(xgb.core.XGBoostError, match="Half type is not supported"):
            read(frame)


def test_a_sharded_dmatrix(backend, frame):
    assert_trains_as(sharded(backend, frame, Y), xgb.DMatrix(SAME_AS_FLOAT32, Y), backend)


@xgboost_reads_float16
@pytest.mark.parametrize("kind", ["DMatrix", "QuantileDMatrix", "ExtMemQuantileDMatrix", "pages"])
def test_xgboosts_matrices(backend, frame, kind, tmp_path):
    def build(data, name):
        if kind in ("DMatrix", "QuantileDMatrix"):
            return getattr(xgb, kind)(data, Y)
        batches = Batches(lambda _: batches_of(data, Y, 200), cache_prefix=str(tmp_path / name))
        return xgb.DMatrix(batches) if kind == "pages" else xgb.ExtMemQuantileDMatrix(batches)

    expected = train(REFERENCE, build(SAME_AS_FLOAT32, "float32"))
    matrix = build(frame, "float16")
    booster = train(on(backend, 2), matrix)
    assert model_of(booster) == model_of(expected)
    actual = by_plugin(booster.predict, build(frame, "again"), backend=backend)
    assert_same(actual, expected.inplace_predict(SAME_AS_FLOAT32))
