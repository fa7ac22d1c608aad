"""The Dask task in which a worker trains."""

import dataclasses
import pickle
from typing import Any

import distributed
from xgboost.collective import Config
from xgboost.dask import CommunicatorContext
from xgboost.dask.utils import get_n_threads

from .. import _workers
from .._workers import Failure, Job, Part, Share


@dataclasses.dataclass
class Assignment:
    """What one worker needs beside its parts, which Dask brings to it."""

    job: Job
    shares: list[Share]  # Still without their parts.
    config: Config
    tracker: dict[str, Any]
    gpus: list[int]


def run_job(worker_id: str, pickled: bytes, parts: list[list[Part]]) -> bytes | Failure | None:
    """Train. The first rank returns the pickled result."""
    worker = distributed.get_worker()
    if worker.id != worker_id:
        return Failure("It died and was restarted.")
    task = worker.state.tasks[worker.get_current_task()]
    try:
        own: Assignment = pickle.loads(pickled)
        for share, its_parts in zip(own.shares, parts, strict=True):
            share.parts.extend(its_parts)
        outcome = _workers.train(
            own.job,
            own.shares,
            CommunicatorContext(**own.config.update_worker_args(own.tracker)),
            n_threads=get_n_threads(own.job.params, worker),
            gpus=own.gpus,
            divides_gpus=False,
            # Dask cannot stop a thread. It only marks a task that its client has cancelled, or
            # whose client is gone.
            is_cancelled=lambda: task.state == "cancelled",
        )
        return pickle.dumps(outcome) if isinstance(outcome, dict) else outcome
    except Exception as error:
        return Failure.of(error)
