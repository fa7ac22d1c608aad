"""``python -m shardwood`` describes the installation, and checks that it gives one model."""

import argparse
import hashlib
import platform
import sys

import numpy as np
import xgboost

from . import __version__, _scaling, placement, visible_gpus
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


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m shardwood", description=__doc__)
    parser.add_argument("--scaling", action="store_true", help="time 1, 2, ... GPUs instead")
    parser.add_argument("--rows", type=int, help="how many rows --scaling trains on")
    options = parser.parse_args()
    if options.rows is not None and not (options.scaling and options.rows > 0):
        parser.error("--rows needs --scaling, and a number above 0")
    return options


def main() -> int:
    options = _parse_arguments()
    has_cuda = call_for_json(LIBRARY.ShardwoodBuildInfo)["cuda"]
    _show("Shardwood", f"{__version__}, built {'with' if has_cuda else 'without'} CUDA")
    _show("Python", platform.python_version())
    _show("XGBoost", f"{xgboost.__version__}, {XGBOOST_LIBRARY._name}")
    gpus = dict(describe_gpus())
    for topic, text in gpus.items():
        _show(topic, text)
    _show("NCCL", describe_nccl())
    if options.scaling:
        return _scaling.main(options.rows)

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
