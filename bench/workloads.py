"""Synthetic data in the shapes of well-known public data sets."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

BASE_PARAMS = {"max_depth": 8, "max_bin": 256, "learning_rate": 0.1}


@dataclass(frozen=True)
class Workload:
    rows: int
    columns: int
    classes: int = 2  # 0 means regression
    missing: float = 0.0
    few_valued: int = 0  # trailing columns that hold only a handful of values
    params: dict[str, Any] = field(default_factory=dict)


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
}


def make(
    name: str, xp: ModuleType = np, scale: float = 1.0, seed: int = 0
) -> tuple[Any, Any, dict[str, Any]]:
    """Return `(X, y, params)`. `xp` is NumPy or CuPy, which draw different numbers."""
    shape = WORKLOADS[name]
    rows, columns = int(shape.rows * scale), shape.columns
    rng = xp.random.default_rng(seed)
    X = rng.standard_normal((rows, columns), dtype=xp.float32)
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
    if shape.missing:
        X[rng.random(X.shape, dtype=xp.float32) < shape.missing] = xp.nan
    return X, y.astype(xp.float32), params
