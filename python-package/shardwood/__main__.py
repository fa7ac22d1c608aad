"""``python -m shardwood`` describes the installation, and checks that it gives one model."""

import argparse
import hashlib
import platform
import sys

import numpy as np
import xgboost

from . import __version__, placement, visible_gpus
from ._library import LIBRARY, XGBOOST_LIBRARY, call_for_json, message_of
from ._machine import describe_gpus, describe_nccl


def _show(topic: str, text: str) -> None:
    print(f"{topic:<16}{text}", flush=True)


def _placements(n_gpus: int) -> dict[str, dict[str, int | str]]:
    found: dict[str, dict[str, int | str]] = {
        "CPU": {"n_gpus": 0},
        "CPU, 3 shards": {"n_gpus": 0, "n_shards": 3},
    }
    found |= {f"GPU {gpu}": {"gpu_ids": str(gpu)} for gpu in range(n_gpus)}
    if n_gpus > 1:
        found[f"All {n_gpus} GPUs"] = {"n_gpus": n_gpus}
    return found


def _fingerprint(matrix: xgboost.DMatrix, where: dict[str, int | str]) -> str:
    params = {"tree_method": "shard_hist", "objective": "binary:logistic", "subsample": 0.8}
    booster = xgboost.train(params | where, matrix, 10)
    return hashlib.sha256(booster.save_raw() + booster.predict(matrix).tobytes()).hexdigest()


def main() -> int:
    argparse.ArgumentParser(prog="python -m shardwood", description=__doc__).parse_args()
    has_cuda = call_for_json(LIBRARY.ShardwoodBuildInfo)["cuda"]
    _show("Shardwood", f"{__version__}, built {'with' if has_cuda else 'without'} CUDA")
    _show("Python", platform.python_version())
    _show("XGBoost", f"{xgboost.__version__}, {XGBOOST_LIBRARY._name}")
    gpus = dict(describe_gpus())
    for topic, text in gpus.items():
        _show(topic, text)
    _show("NCCL", describe_nccl())

    faults = []
    if "cuda:0" in gpus and visible_gpus() == 0:
        remedy = "Update the driver" if has_cuda else "Build it again with nvcc on the PATH"
        faults.append(f"This machine has a GPU that Shardwood cannot use. {remedy}.")
    X = np.random.default_rng(0).standard_normal((20_000, 8), dtype=np.float32)
    matrix = xgboost.DMatrix(X, X[:, 0] * X[:, 1] > X[:, 2])
    expected = None
    print()
    for name, where in _placements(visible_gpus()).items():
        try:
            found = _fingerprint(matrix, where)
        except xgboost.core.XGBoostError as error:
            faults.append(f"{name}: {message_of(error)}")
            continue
        devices = dict.fromkeys(shard["device"] for shard in placement(matrix))
        _show(name, f"model {found[:16]} on {', '.join(devices)}")
        expected = expected or found
        if found != expected:
            faults.append(f"{name}: the model or its predictions differ from the first.")
    print("\n".join(faults) or "All models and predictions are the same, byte for byte.")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
