"""What the benchmarks share."""

import threading
import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import xgboost


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - start, result


class Watch:
    """Finds the peak of what `read` gives during a block: a number, or an array of them."""

    def __init__(self, read: Callable[[], Any]) -> None:
        self._read = read

    def __enter__(self) -> Self:
        self.start = self.peak = self._read()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._sample)
        self._thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._done.set()
        self._thread.join()

    def _sample(self) -> None:
        while not self._done.wait(0.002):
            self.peak = np.maximum(self.peak, self._read())


def watch_gpu_memory() -> Watch:
    """Its `peak` is the most bytes that the GPU had in use beyond those at this call."""
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    cupy.cuda.Device().synchronize()
    free_before = cupy.cuda.runtime.memGetInfo()[0]
    return Watch(lambda: free_before - cupy.cuda.runtime.memGetInfo()[0])


def stock_parameters(device: str) -> dict[str, Any]:
    """The baseline's. An XGBoost without CUDA would run on the CPU, with only a warning."""
    if device == "cuda" and not xgboost.build_info()["USE_CUDA"]:
        raise SystemExit(
            "The baseline needs the plain xgboost wheel: this XGBoost has no CUDA code."
        )
    return {"tree_method": "hist", "device": device}
