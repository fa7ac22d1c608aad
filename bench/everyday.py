"""Synthetic data for the workloads that stand for everyday jobs, and not for a public data set.

Each function takes NumPy or CuPy, a random generator of it and a shape, and returns `(X, y)`.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

type Shape = tuple[int, int]
type Draw = Callable[[ModuleType, Any, Shape], tuple[Any, Any]]

# The levels of each of the last columns of `clicks`.
CLICK_LEVELS = (3_000, 20_000, 5, 30, 300) * 5 + (3_000,)


def regression(xp: ModuleType, rng: Any, shape: Shape) -> tuple[Any, Any]:
    """Eight causes drive the columns and the label. Some columns are skewed, and some coarse."""
    n_rows, n_columns = shape

    def normal(*size: int) -> Any:
        return rng.standard_normal(size, dtype=xp.float32)

    causes = normal(8, n_rows)
    X = normal(n_rows, n_columns)
    X += causes.T @ (normal(8, n_columns) / 3)
    skewed, coarse = X[:, ::3], X[:, 1::4]
    xp.exp(skewed, out=skewed)
    xp.rint(2 * coarse, out=coarse)
    return X, causes[0] + causes[1] * causes[2] + abs(causes[3]) - 1 + normal(n_rows) / 2


def two_classes(xp: ModuleType, rng: Any, shape: Shape) -> tuple[Any, Any]:
    X, score = regression(xp, rng, shape)
    return X, score > 0


def fraud(xp: ModuleType, rng: Any, shape: Shape) -> tuple[Any, Any]:
    """Few rows are positive, and 40% of the values are missing."""
    X, score = regression(xp, rng, shape)
    return xp.where(rng.random(shape, dtype=xp.float32) < 0.4, xp.float32("nan"), X), score > 3


def clicks(xp: ModuleType, rng: Any, shape: Shape) -> tuple[Any, Any]:
    """Most columns are categories, whose low codes are the commonest."""
    X, score = regression(xp, rng, shape)
    for column, n_levels in enumerate(CLICK_LEVELS, start=shape[1] - len(CLICK_LEVELS)):
        codes = (n_levels ** rng.random(len(X), dtype=xp.float32)).astype(xp.int32) - 1
        X[:, column] = codes
        score += (rng.standard_normal(n_levels, dtype=xp.float32) / 6)[codes]
    return X, score > 1.5


def counts(xp: ModuleType, rng: Any, shape: Shape) -> tuple[Any, Any]:
    """Whole numbers from 0 to 20, most of them small."""
    X, score = regression(xp, rng, shape)
    return X, xp.exp(score / 2).clip(0, 20) // 1


def pixels(xp: ModuleType, rng: Any, shape: Shape) -> tuple[Any, Any]:
    """Grey values from 0 to 255, most of them 0, and ten classes."""
    X, _ = regression(xp, rng, shape)
    blocks = X[:, :120].reshape(len(X), 10, 12)
    return (90 * X - 90).clip(0, 255) // 1, blocks[:, :, [2, 5]].sum(axis=2).argmax(axis=1)


def many_targets(xp: ModuleType, rng: Any, shape: Shape) -> tuple[Any, Any]:
    """A target for every second column. All of them also follow one common score."""
    X, score = regression(xp, rng, shape)
    own = xp.tanh(X[:, 1::2])
    return X, own + xp.outer(score, rng.standard_normal(own.shape[1], dtype=xp.float32))
