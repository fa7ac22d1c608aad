"""Turns the errors of all workers into one that names the cause."""

import dataclasses
import traceback
from typing import Self

from xgboost import collective
from xgboost.core import XGBoostError

from .._errors import ErrorCode, diagnose
from .._library import message_of


class WorkerError(XGBoostError):
    """A training has failed because of the workers whose addresses are in `workers`."""

    def __init__(self, message: str, workers: list[str] | None = None) -> None:
        super().__init__(message)
        self.workers = workers or []


@dataclasses.dataclass
class Failure:
    """How a training has ended on one worker."""

    message: str
    trace: str = ""
    connected: bool = False  # The worker had joined the communicator.
    is_consequence: bool = False  # Of another worker's failure.
    names_worker: bool = False  # The message says on which worker the error arose.

    @classmethod
    def of(cls, error: Exception) -> Self:
        """Describe the error that this thread has just caught, before it leaves the others."""
        message = message_of(error)
        if not isinstance(error, XGBoostError):
            message = f"{type(error).__name__}: {message}"
        code, failed_rank = diagnose(error)
        is_elsewhere = failed_rank not in (None, collective.get_rank())
        return cls(
            message,
            "".join(traceback.format_exception(error)),
            connected=collective.is_distributed(),
            is_consequence=code is ErrorCode.WORKER_LOST or is_elsewhere,
            names_worker=code is ErrorCode.WORKER_FAILED,
        )

    def as_error(self, message: str, workers: list[str]) -> WorkerError:
        error = WorkerError(message, workers)
        error.add_note(f"On a worker:\n{self.trace}")
        return error


def name_workers(workers: list[str]) -> str:
    return f"Worker {workers[0]}" if len(workers) == 1 else f"Workers {', '.join(workers)}"


def blame(failures: dict[str, Failure]) -> WorkerError | None:
    """Return the first failure that is no consequence of another, with all workers that had it."""
    causes = {worker: each for worker, each in failures.items() if not each.is_consequence}
    if not causes:
        return None
    first = next(iter(causes.values()))
    blamed = [worker for worker, each in causes.items() if each.message == first.message]
    prefix = "" if first.names_worker else f"{name_workers(blamed)} failed: "
    return first.as_error(prefix + first.message, blamed)
