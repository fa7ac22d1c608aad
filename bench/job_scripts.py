"""Whole jobs as people write them for XGBoost. Nothing here knows of Shardwood.

Each function makes its data, which is synthetic, and returns the work that is to be timed.
"""

import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import xgboost as xgb
from sklearn.model_selection import GridSearchCV

type Work = Callable[[], Any]


@dataclass(frozen=True)
class Setting:
    params: dict[str, Any]  # The tree method and the device.
    arrays: ModuleType  # CuPy, or NumPy in its place on a machine without a GPU.
    scale: float  # A factor for the rows.

    def rows(self, n_rows: int, n_columns: int) -> tuple[Any, Any]:
        """Return float32 columns of `arrays`, some skewed and some coarse, and a noisy score."""
        xp = self.arrays
        rng = xp.random.default_rng(0)
        X = rng.standard_normal((int(n_rows * self.scale), n_columns), dtype=xp.float32)
        X[:, 1:] += X[:, :1] / 2
        score = X[:, 2] * X[:, 3] + xp.sin(2 * X[:, 4]) + X[:, 5:25].sum(axis=1) / 10
        X[:, 0::4] = xp.exp(X[:, 0::4])
        X[:, 1::5] = xp.rint(3 * X[:, 1::5])
        return X, score + rng.standard_normal(len(X), dtype=xp.float32)

    def host_rows(self, n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
        to_host = getattr(self.arrays, "asnumpy", np.asarray)
        X, score = self.rows(n_rows, n_columns)
        return to_host(X), to_host(score)

    def frame(self, n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Return 45 float64 columns and 5 categorical ones, and two classes."""
        X, score = self.host_rows(n_rows, 50)
        frame = pd.DataFrame(X, dtype=np.float64).add_prefix("column_")
        coarse = frame.columns[1:26:5]
        frame[coarse] = frame[coarse].astype(int).astype("category")
        return frame, (score > 0).astype(int)


def estimator(setting: Setting) -> Work:
    X, y = setting.frame(2_000_000)
    cut = len(y) * 4 // 5
    model = xgb.XGBClassifier(n_estimators=300, learning_rate=0.1, **setting.params)
    return lambda: model.fit(X[:cut], y[:cut], eval_set=[(X[cut:], y[cut:])], verbose=False)


def train_on_matrix(setting: Setting, kind: str, on_host: bool) -> Work:
    X, y = (setting.host_rows if on_host else setting.rows)(5_000_000, 40)
    return lambda: xgb.train(setting.params, getattr(xgb, kind)(X, y), 200)


def cupy_estimator(setting: Setting) -> Work:
    X, y = setting.rows(5_000_000, 40)
    return lambda: xgb.XGBRegressor(n_estimators=200, **setting.params).fit(X, y)


def custom_objective(setting: Setting) -> Work:
    X, y = setting.rows(5_000_000, 40)
    dtrain, hessian = xgb.QuantileDMatrix(X, y), setting.arrays.ones_like(y)

    def squared_error(margins: np.ndarray, _: xgb.DMatrix) -> tuple[Any, Any]:
        return setting.arrays.asarray(margins) - y, hessian

    return lambda: xgb.train(setting.params, dtrain, 100, obj=squared_error)


def cross_validation(setting: Setting) -> Work:
    X, score = setting.host_rows(500_000, 50)
    rows = xgb.DMatrix(X, score > 0)
    params = setting.params | {"objective": "binary:logistic", "learning_rate": 0.1}
    return lambda: xgb.cv(params, rows, 200, nfold=5, metrics=["auc"])


def search(setting: Setting, n_threads: int) -> Work:
    X, score = setting.host_rows(125_000, 50)
    cut = len(X) * 4 // 5
    dtrain, dvalid = (xgb.DMatrix(X[s], score[s] > 0) for s in (slice(cut), slice(cut, None)))
    fixed = {"objective": "binary:logistic", "eval_metric": "auc", "learning_rate": 0.05}
    trials = [
        setting.params | fixed | {"max_depth": 4 + number % 5, "subsample": (6 + number % 4) / 10}
        for number in range(24)
    ]

    def try_one(params: dict[str, Any]) -> None:
        xgb.train(params, dtrain, 200, evals=[(dvalid, "valid")], verbose_eval=False)

    def work() -> None:
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(try_one, trials))

    try_one(trials[0])  # XGBoost's matrices may be shared by threads only once they are binned.
    return work


def grid_search(setting: Setting) -> Work:
    X, y = setting.frame(100_000)
    grid = {"max_depth": [4, 6, 8], "learning_rate": [0.1, 0.3]}
    model = xgb.XGBClassifier(**setting.params)
    return lambda: GridSearchCV(model, grid, cv=5, error_score="raise").fit(X, y)


JOBS: dict[str, Callable[[Setting], Work]] = {
    "estimator": estimator,
    "dmatrix": functools.partial(train_on_matrix, kind="DMatrix", on_host=True),
    "quantile-dmatrix": functools.partial(train_on_matrix, kind="QuantileDMatrix", on_host=True),
    "cupy-dmatrix": functools.partial(train_on_matrix, kind="DMatrix", on_host=False),
    "cupy-estimator": cupy_estimator,
    "custom-objective": custom_objective,
    "cv": cross_validation,
    "search": functools.partial(search, n_threads=1),
    "search-threads": functools.partial(search, n_threads=8),
    "grid-search": grid_search,
}
