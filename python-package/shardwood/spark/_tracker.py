"""Runs XGBoost's tracker, through which the tasks of one training find each other."""

import contextlib
from collections.abc import Iterator
from typing import Any

from xgboost.collective import Config
from xgboost.core import XGBoostError
from xgboost.tracker import RabitTracker


@contextlib.contextmanager
def run_tracker(host: str | None, n_tasks: int, config: Config) -> Iterator[dict[str, Any]]:
    """Yield the arguments for the tasks' communicators.

    The tracker that `xgboost.spark` starts cannot be stopped, and would outlive a failed training.
    """
    port, timeout = config.tracker_port or 0, config.tracker_timeout or 0
    tracker = RabitTracker(n_tasks, host, port, sortby="task", timeout=timeout)
    tracker.start()
    try:
        yield tracker.worker_args()
    finally:
        with contextlib.suppress(XGBoostError):  # It complains if a task has not said goodbye.
            tracker.free()
