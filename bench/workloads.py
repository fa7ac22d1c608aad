"""The shapes of well-known public data sets and of everyday jobs, and two real sets enlarged."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import everyday

REAL_DATA = Path(os.environ.get("SHARDWOOD_DATA", Path(__file__).parents[2] / "shared" / "data"))
# XGBoost 3.4 and 3.5 have different defaults for max_cat_to_onehot.
BASE_PARAMS = {"max_depth": 8, "max_bin": 256, "learning_rate": 0.1, "max_cat_to_onehot": 4}


@dataclass(frozen=True)
class Workload:
    rows: int
    columns: int
    classes: int = 2  # 0 means regression
    missing: float = 0.0
    few_valued: int = 0  # trailing columns that hold only a handful of values
    params: dict[str, Any] = field(default_factory=dict)
    eval_rows: int = 0  # the last rows, evaluated after each round
    heavy_tails: bool = False
    categorical: bool = False
    group_size: int = 0
    values_per_row: int = 0  # if set, the matrix is sparse
    real: str = ""  # a file in the folder of real data, repeated with jitter
    rounds: int = 100
    draw: everyday.Draw | None = None  # if set, this makes the data, and `params` has the objective
    last_categorical: int = 0  # with `draw`: trailing columns that are categories


def _job(rows: int, columns: int, draw: everyday.Draw, rounds: int, **params: Any) -> Workload:
    """An everyday job. It starts from XGBoost's defaults."""
    defaults = {"objective": "reg:squarederror", "max_depth": 6, "learning_rate": 0.3}
    return Workload(rows, columns, params=defaults | params, rounds=rounds, draw=draw)


_BINARY: dict[str, Any] = {"objective": "binary:logistic"}
_FRAUD = _BINARY | {"max_depth": 12, "subsample": 0.8, "colsample_bytree": 0.4}
_DEMAND: dict[str, Any] = {"objective": "reg:tweedie", "grow_policy": "lossguide", "max_depth": 0}
_FOREST: dict[str, Any] = {"max_depth": 10, "subsample": 0.7, "colsample_bynode": 0.3}

WORKLOADS = {
    "higgs": Workload(11_000_000, 28),
    "airline": Workload(50_000_000, 13, few_valued=5),
    "epsilon": Workload(400_000, 2_000),
    "bosch": Workload(1_000_000, 968, missing=0.8),
    "year": Workload(515_000, 90, classes=0),
    "covertype": Workload(581_000, 54, classes=7, few_valued=44),
    "small": Workload(10_000, 20),
    "higgs-lossguide": Workload(
        11_000_000, 28, params={"grow_policy": "lossguide", "max_leaves": 255, "max_depth": 0}
    ),
    "higgs-sampled": Workload(11_000_000, 28, params={"subsample": 0.5, "colsample_bytree": 0.5}),
    "higgs-auc": Workload(12_000_000, 28, params={"eval_metric": "auc"}, eval_rows=1_000_000),
    "higgs-deep": Workload(11_000_000, 28, params={"max_depth": 12}),
    "heavy-tails": Workload(11_000_000, 28, classes=0, heavy_tails=True),
    "categorical": Workload(5_000_000, 20, categorical=True),
    "ranking": Workload(2_000_000, 136, classes=0, group_size=100),
    "sparse": Workload(1_000_000, 20_000, values_per_row=50, rounds=10),
    "letter": Workload(2_000_000, 16, classes=26, real="letter.csv.gz", rounds=30),
    "housing": Workload(2_000_000, 8, classes=0, real="housing.csv.gz"),
    "medium": _job(100_000, 50, everyday.two_classes, 100, **_BINARY),
    "million": _job(1_000_000, 100, everyday.regression, 100),
    "fraud": _job(590_000, 430, everyday.fraud, 50, **_FRAUD, learning_rate=0.02),
    "clicks": replace(
        _job(10_000_000, 39, everyday.clicks, 20, **_BINARY, max_depth=8),
        last_categorical=len(everyday.CLICK_LEVELS),
    ),
    "demand": _job(
        20_000_000, 40, everyday.counts, 15, **_DEMAND, max_leaves=1023, learning_rate=0.05
    ),
    "pixels": _job(70_000, 784, everyday.pixels, 20, objective="multi:softprob", num_class=10),
    "targets": _job(200_000, 100, everyday.many_targets, 15),
    "vector-leaves": _job(
        200_000, 100, everyday.many_targets, 15, multi_strategy="multi_output_tree"
    ),
    "forest": _job(500_000, 60, everyday.regression, 10, **_FOREST, num_parallel_tree=20),
    "dart": _job(500_000, 50, everyday.two_classes, 60, **_BINARY, booster="dart", rate_drop=0.1),
}


def make(
    name: str, xp: ModuleType = np, scale: float = 1.0, seed: int = 0
) -> tuple[Any, Any, dict[str, Any]]:
    """Return `(X, y, params)`. `xp` is NumPy or CuPy, which draw different numbers."""
    shape = WORKLOADS[name]
    rows, columns = int(shape.rows * scale), shape.columns
    if shape.values_per_row or shape.real:
        X, y, own = (_sparse if shape.values_per_row else _real)(shape, rows, seed)
        return X, y, BASE_PARAMS | own
    rng = xp.random.default_rng(seed)
    if shape.draw:
        X, y = shape.draw(xp, rng, (rows, columns))
        return X, y.astype(xp.float32), BASE_PARAMS | shape.params
    X = rng.standard_normal((rows, columns), dtype=xp.float32)
    if shape.categorical:  # The score below is of each category's random effect.
        levels = xp.asarray(np.geomspace(10, 1000, columns).round())
        codes = (rng.random(X.shape, dtype=xp.float32) * levels).astype(xp.int32)
        X = rng.standard_normal((1000, columns), dtype=xp.float32)[codes, xp.arange(columns)]
    if shape.few_valued:
        X[:, -shape.few_valued :] = xp.floor(X[:, -shape.few_valued :])

    def noisy_score() -> Any:
        weights = rng.standard_normal((columns, 3), dtype=xp.float32)
        weights /= xp.sqrt(xp.arange(1, columns + 1, dtype=xp.float32))[:, None]
        a, b, c = (X @ (weights / xp.linalg.norm(weights, axis=0))).T
        return a + b * c + xp.sin(2 * b) + rng.standard_normal(rows, dtype=xp.float32)

    params = BASE_PARAMS | shape.params
    if shape.classes == 0:
        y, params["objective"] = noisy_score(), "reg:squarederror"
    elif shape.classes == 2:
        y, params["objective"] = noisy_score() > 0, "binary:logistic"
    else:
        y = xp.stack([noisy_score() for _ in range(shape.classes)]).argmax(axis=0)
        params.update(objective="multi:softprob", num_class=shape.classes)
    if shape.heavy_tails:
        y = y + 1 / (rng.random(rows) - 0.5)
    if shape.group_size:
        y, params["objective"] = xp.clip(xp.round(y), 0, 4), "rank:ndcg"
    if shape.categorical:
        X = codes.astype(xp.float32)
    if shape.missing:
        X[rng.random(X.shape, dtype=xp.float32) < shape.missing] = xp.nan
    return X, y.astype(xp.float32), params


def matrix_arguments(name: str, rows: int) -> dict[str, Any]:
    """What a DMatrix of this workload needs beside `X` and `y`."""
    shape = WORKLOADS[name]
    if n_categorical := shape.columns if shape.categorical else shape.last_categorical:
        types = ["q"] * (shape.columns - n_categorical) + ["c"] * n_categorical
        return {"feature_types": types, "enable_categorical": True}
    if shape.group_size:
        rng = np.random.default_rng(0)
        return {"qid": np.sort(rng.integers(rows // shape.group_size, size=rows))}
    return {}


def _sparse(shape: Workload, rows: int, seed: int) -> tuple[Any, Any, dict[str, Any]]:
    rng = np.random.default_rng(seed)
    # One value in each band of columns. The first columns of a band are the commonest.
    band = shape.columns // shape.values_per_row
    columns = (band * rng.random((rows, shape.values_per_row)) ** 3).astype(np.int32)
    columns += band * np.arange(shape.values_per_row, dtype=np.int32)
    values = rng.standard_normal(columns.size, dtype=np.float32)
    starts = np.arange(rows + 1) * shape.values_per_row
    X = sparse.csr_matrix((values, columns.ravel(), starts), (rows, shape.columns))
    score = X @ rng.standard_normal(shape.columns) + rng.standard_normal(rows)
    return X, (score > 0).astype(np.float32), {"objective": "binary:logistic"}


def _real(shape: Workload, rows: int, seed: int) -> tuple[Any, Any, dict[str, Any]]:
    rng = np.random.default_rng(seed)
    frame = pd.read_csv(REAL_DATA / shape.real)
    if shape.classes:
        y = frame.pop("letter").astype("category").cat.codes
        params = {"objective": "multi:softprob", "num_class": shape.classes}
    else:
        y, params = frame.pop("median_house_value"), {"objective": "reg:squarederror"}
    X = frame.select_dtypes("number").to_numpy(np.float32)
    picks = rng.integers(len(X), size=rows)
    jitter = 0.05 * np.nanstd(X, axis=0) * rng.standard_normal((rows, X.shape[1]), dtype=np.float32)
    return X[picks] + jitter, y.to_numpy(np.float32)[picks], params
