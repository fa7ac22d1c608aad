"""Many rounds on random labels and a column of 33 categories: it ends, and memory stays flat."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

pytest.importorskip("distributed")

import dask.dataframe as dd
import psutil

import shardwood
from clusters import cluster_of, train_on
from shardwood import dask as sdask

MIB = 2**20


class FlatMemory(xgb.callback.TrainingCallback):
    """Compares the last round with the one after a tenth of them, on each worker."""

    def __init__(self, rounds):
        super().__init__()
        self.rounds = rounds

    def after_iteration(self, model, epoch, evals_log):
        if epoch not in (self.rounds // 10, self.rounds - 1):
            return False
        held, resident = shardwood.stats()["bytes_held"], psutil.Process().memory_info().rss
        if epoch == self.rounds // 10:
            self.held, self.resident = held, resident
            return False
        print(
            f"Held {self.held} then {held}, resident {self.resident} then {resident}.", flush=True
        )
        model_bytes = len(model.save_raw())
        assert held <= self.held + MIB
        assert resident <= self.resident + 2 * model_bytes + 16 * MIB
        return False


@pytest.mark.parametrize(
    ("n_workers", "n_rows", "rounds"),
    [
        (2, 4_999, 60),
        pytest.param(2, 499_983, 3000, marks=pytest.mark.slow),
        pytest.param(4, 499_983, 3000, marks=pytest.mark.slow),
    ],
)
def test_memory_stays_flat(backend, n_workers, n_rows, rounds):
    rng = np.random.default_rng(0)
    levels = pd.Categorical.from_codes(rng.integers(0, 33, n_rows), [f"l{i}" for i in range(33)])
    frame = pd.DataFrame({"level": levels, "number": rng.random(n_rows, np.float32)})
    frame = dd.from_pandas(frame.assign(y=rng.integers(0, 2, n_rows)), npartitions=2 * n_workers)
    params = {"objective": "binary:logistic", "eta": 0.02, "n_gpus": int(backend == "gpu")}
    with cluster_of(n_workers) as client:
        matrix = sdask.DaskDMatrix(client, frame[["level", "number"]], frame["y"])
        result = train_on(client, params, matrix, rounds, callbacks=[FlatMemory(rounds)])
    assert result["booster"].num_boosted_rounds() == rounds
