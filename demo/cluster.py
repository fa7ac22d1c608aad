"""Trains on a local Dask cluster of 1, 2 and 3 workers, and gets one process's model each time."""

import hashlib
import logging
import sys

import dask.array as da
import xgboost as xgb
from distributed import Client, LocalCluster
from sklearn.datasets import make_friedman1

import shardwood.dask

ROUNDS = 20
# On the CPU, because these workers would all share one GPU.
PARAMS = {"tree_method": "shard_hist", "n_gpus": 0, "max_depth": 5, "subsample": 0.8}


def report(where: str, booster: xgb.Booster, rmse: float) -> str:
    digest = hashlib.sha256(booster.save_raw()).hexdigest()
    print(f"{where:<12} rmse {rmse:.15f}  model {digest[:16]}")
    return digest


def main() -> int:
    X, y = make_friedman1(20_000, noise=1.0, random_state=0)
    whole = xgb.DMatrix(X, y)
    history: dict = {}
    booster = xgb.train(
        PARAMS, whole, ROUNDS, evals=[(whole, "train")], evals_result=history, verbose_eval=False
    )
    digests = {report("no cluster", booster, history["train"]["rmse"][-1])}

    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        # The features and the labels need not be chunked alike.
        matrix = shardwood.dask.DaskDMatrix(
            client, da.from_array(X, chunks=(3_000, -1)), da.from_array(y, chunks=7_000)
        )
        for n_workers in (1, 2, 3):
            cluster.scale(n_workers)
            client.wait_for_workers(n_workers)
            result = shardwood.dask.train(
                client, PARAMS, matrix, ROUNDS, evals=[(matrix, "train")], verbose_eval=False
            )
            rmse = result["history"]["train"]["rmse"][-1]
            digests.add(report(f"{n_workers} worker(s)", result["booster"], rmse))
    print("The models are the same, byte for byte." if len(digests) == 1 else "The models differ.")
    return int(len(digests) != 1)


if __name__ == "__main__":
    sys.exit(main())
