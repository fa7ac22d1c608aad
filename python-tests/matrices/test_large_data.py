"""Data beyond max_gpu_memory, and the memory that building a matrix takes."""

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from ranks import on_ranks
from sharded_support import Batches, assert_same_cuts, batches_of, sharded
from support import (
    REFERENCE,
    bytes_held,
    counting,
    make_frame,
    make_regression,
    make_sparse,
    model_of,
    on,
    set_switch,
    switches,
    train,
)

BUDGET = 2 << 20
PARAMS = {"max_depth": 3, "max_bin": 64}


def build(kind, X, y, backend, folder):
    batches = batches_of(X, y, 10_000, 10_001)
    if kind == "sharded":
        return sharded(
            backend, Batches(lambda _: batches), n_shards=1, max_bin=64, max_gpu_memory=BUDGET
        )
    if kind == "plain":
        return xgb.DMatrix(X, y)
    if kind == "quantile":
        return xgb.QuantileDMatrix(Batches(lambda _: batches), max_bin=64)
    cached = Batches(lambda _: batches, cache_prefix=str(folder / "cache"), on_host=False)
    return xgb.DMatrix(cached) if kind == "paged" else xgb.ExtMemQuantileDMatrix(cached, max_bin=64)


@pytest.mark.parametrize("kind", ["sharded", "plain", "paged", "quantile", "external"])
def test_a_budget_is_kept_from_the_start_and_changes_nothing(backend, kind, tmp_path):
    X, y = make_regression(60_000, 20, missing=0.05)
    bytes_held()
    before = shardwood.stats()["gpu_bytes_held"]
    set_switch("reset_peaks", 1)
    with switches(cpu_spills=1), counting() as rise:
        matrix = build(kind, X, y, backend, tmp_path)
        booster = train(on(backend) | PARAMS | {"max_gpu_memory": BUDGET}, matrix, 2)
        assert any(shard.get("streamed") for shard in shardwood.placement(matrix))
        assert shardwood.stats()["peak_gpu_bytes_held"] <= max(BUDGET, before)
        np.testing.assert_array_equal(booster.predict(matrix), booster.inplace_predict(X))
    assert rise["bytes_streamed"] > 0
    reference = matrix if kind in ("quantile", "external") else xgb.DMatrix(X, y)
    assert model_of(booster) == model_of(train(REFERENCE | PARAMS, reference, 2))


def test_sparse_rows_are_streamed(backend):
    X, y = make_sparse(40_000, 200, 8)
    with switches(cpu_spills=1), counting() as rise:
        matrix = sharded(backend, X, y, n_shards=1, max_bin=64, max_gpu_memory=BUDGET)
        booster = train(on(backend) | PARAMS | {"max_gpu_memory": BUDGET}, matrix, 2)
    assert rise["bytes_streamed"] > 0
    assert model_of(booster) == model_of(train(REFERENCE | PARAMS, xgb.DMatrix(X, y), 2))


def test_the_values_are_never_all_on_the_shards(backend):
    n_rows, n_columns = 150_000, 256
    X = np.random.default_rng(0).integers(0, 100, (n_rows, n_columns), np.uint8)
    before = bytes_held()
    set_switch("reset_peaks", 1)
    matrix = sharded(backend, X, n_shards=1)
    assert shardwood.stats()["peak_bytes_held"] - before <= n_rows * (2 * n_columns + 48)
    assert_same_cuts(matrix, sharded(backend, X[:5000]))


def test_workers_build_one_matrix_together():
    frame, y = make_frame(600)
    parts = [slice(0, 0), slice(0, 250), slice(250, 600)]

    def together(rank):
        matrix = sharded("cpu", frame[parts[rank]], y[parts[rank]], n_shards=1 + rank, max_bin=64)
        booster = train(REFERENCE | PARAMS, matrix)
        # XGBoost copies these only from a matrix that has rows.
        booster.feature_names, booster.feature_types = matrix.feature_names, matrix.feature_types
        return model_of(booster)

    assert on_ranks(3, together) == [model_of(train(REFERENCE | PARAMS, xgb.DMatrix(frame, y)))] * 3
    apart = [sharded("cpu", frame[rows], y[rows]) for rows in parts[1:]]
    for error in on_ranks(2, lambda rank: xgb.train(REFERENCE, apart[rank])):
        assert "different cuts" in str(error)


@pytest.mark.parametrize("n_columns", [1, 17, 33, 48, 72])
def test_training_holds_two_bytes_a_cell_and_48_a_row_at_any_width(backend, n_columns):
    n_rows = 100_000
    X = np.random.default_rng(0).integers(0, 4, (n_rows, n_columns), np.uint8)
    before = bytes_held()
    matrix = sharded(backend, X, X[:, 0], weight=X[:, 0] + 1, n_shards=1)
    booster = xgb.Booster(on(backend) | {"max_depth": 3}, [matrix])
    booster.update(matrix, 0)
    assert n_rows * 2 * n_columns < bytes_held() - before <= n_rows * (2 * n_columns + 48)
