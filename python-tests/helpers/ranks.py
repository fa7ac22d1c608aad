"""A bare `xgboost.collective` job, with a thread for each rank."""

from concurrent.futures import ThreadPoolExecutor

import xgboost as xgb
from xgboost.tracker import RabitTracker


def on_ranks(n_ranks, work):
    """Return what `work(rank)` returns or raises on each rank."""
    tracker = RabitTracker(n_ranks, "127.0.0.1", sortby="task")
    tracker.start()
    arguments = tracker.worker_args() | {"dmlc_timeout": 60}

    def run(rank):
        with xgb.collective.CommunicatorContext(**arguments, dmlc_task_id=f"task{rank}"):
            assert (xgb.collective.get_rank(), xgb.collective.get_world_size()) == (rank, n_ranks)
            try:
                return work(rank)
            except xgb.core.XGBoostError as error:
                return error

    with ThreadPoolExecutor(n_ranks) as pool:
        results = list(pool.map(run, range(n_ranks)))
    tracker.wait_for(60)
    return results
