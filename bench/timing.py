"""What the benchmarks share."""

import time
from collections.abc import Callable
from typing import Any

import xgboost


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


def stock_parameters(device: str) -> dict[str, Any]:
    """The baseline's. An XGBoost without CUDA would run on the CPU, with only a warning."""
    if device == "cuda" and not xgboost.build_info()["USE_CUDA"]:
        raise SystemExit(
            "The baseline needs the plain xgboost wheel: this XGBoost has no CUDA code."
        )
    return {"tree_method": "hist", "device": device}
