"""Measures a Dask worker's peak memory beyond its partitions, beside xgboost.dask. Needs Linux."""

import argparse
import ctypes
import gc
import re
import sys
from pathlib import Path
from typing import Any

import dask.array as da
import distributed
import numpy as np
import xgboost.dask
from distributed import Client

import shardwood.dask
from dask_cluster import local_cluster

OURS = {"tree_method": "shard_hist", "n_gpus": 0}
# The first is what the others are held against.
CONTENDERS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "xgboost.dask.DaskQuantileDMatrix": (xgboost.dask, "DaskQuantileDMatrix", {}),
    "shardwood.dask.DaskQuantileDMatrix": (shardwood.dask, "DaskQuantileDMatrix", OURS),
    "shardwood.dask.DaskDMatrix": (shardwood.dask, "DaskDMatrix", OURS),
}


def status_mb(field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found is not None
    return int(found[1]) * 1024 / 1e6


def restart_peak() -> float:
    """Return this process's resident memory, and let the kernel's peak start there."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that is reused would not count as growth.
    Path("/proc/self/clear_refs").write_text("5")
    return status_mb("VmRSS")


def features(seed: int, shape: tuple[int, int]) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def labels(X: np.ndarray) -> np.ndarray:
    return (X[:, 0] * X[:, 1] + X[:, 2] > 0).astype(np.float32)


def partitions(client: Client, n_rows: int, options: argparse.Namespace) -> list[da.Array]:
    """Make `n_rows` rows on each worker, and return the features and the labels."""
    shape = (n_rows // options.partitions, options.columns)
    homes = sorted(client.nthreads()) * options.partitions
    Xs = [client.submit(features, seed, shape, workers=[home]) for seed, home in enumerate(homes)]
    ys = [client.submit(labels, X, workers=[home]) for X, home in zip(Xs, homes, strict=True)]
    distributed.wait(ys)
    return [
        da.concatenate([da.from_delayed(block, size, "f4") for block in blocks])
        for blocks, size in ((Xs, shape), (ys, shape[:1]))
    ]


def peak_mb(contender: str, n_rows: int, options: argparse.Namespace) -> float:
    """Return the most that a worker of a new cluster grows by, in the matrix or a round."""
    module, kind, params = CONTENDERS[contender]
    params = params | {"objective": "binary:logistic", "max_depth": options.depth}
    with local_cluster(options.workers) as client:
        # A small training first, so that imports do not count.
        for rows in (100 * options.partitions, n_rows):
            X, y = partitions(client, rows, options)
            n_valid = int(rows * options.valid)
            valid = [partitions(client, n_valid, options)] if n_valid else []
            before = client.run(restart_peak)
            matrix = getattr(module, kind)(client, X, y)
            ref = {"ref": matrix} if matrix.is_quantile else {}
            evals = [(getattr(module, kind)(client, *each, **ref), "valid") for each in valid]
            module.train(client, params, matrix, options.rounds, evals=evals, verbose_eval=False)
        if {len(own) for own in matrix.worker_map.values()} != {options.partitions}:
            sys.exit(f"Dask has moved partitions of {contender} between the workers. Run it again.")
        return max(peak - before[worker] for worker, peak in client.run(status_mb, "VmHWM").items())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rows", type=int, nargs="+", default=[250_000, 2_500_000], help="on each worker"
    )
    parser.add_argument("--valid", type=float, default=0, help="validation rows for each row")
    parser.add_argument("--columns", type=int, default=28)
    parser.add_argument("--partitions", type=int, default=5, help="on each worker")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    is_larger = False
    for n_rows in options.rows:
        size = n_rows * (1 + options.valid) * (options.columns + 1) * 4 / 1e6
        print(f"{n_rows:,} x {options.columns} on each worker, whose partitions take {size:.0f} MB")
        peaks = []
        for contender in CONTENDERS:
            peaks.append(peak_mb(contender, n_rows, options))
            print(f"  {contender:<36}{peaks[-1]:8.0f} MB more at the peak", flush=True)
        is_larger |= max(peaks) > peaks[0]
    print("Shardwood needs more." if is_larger else "Shardwood needs no more than XGBoost.")
    return int(is_larger)


if __name__ == "__main__":
    sys.exit(main())
