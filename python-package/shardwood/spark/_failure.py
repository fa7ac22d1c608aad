"""Carries a task's failure to the driver.

A task must raise, because only then does Spark end the others, which may be stalled. Of that
exception the driver gets just the text, so the text holds the failure as JSON.
"""

import dataclasses
import json
import time
from typing import NoReturn

from .._workers import Failure, WorkerError, blame

_MARK = "Shardwood's task has failed: "
# Spark reports only the first task to fail. One that fails because another has waits this long.
_SECONDS_FOR_THE_CAUSE = 5.0


def fail_task(partition: int, failure: Failure) -> NoReturn:
    if failure.is_consequence:
        time.sleep(_SECONDS_FOR_THE_CAUSE)
    raise RuntimeError(_MARK + json.dumps([partition, dataclasses.asdict(failure)])) from None


def worker_error(error: Exception) -> WorkerError | None:
    """Return what a task has reported inside Spark's `error`, or None if the error is Spark's."""
    _, _, report = str(error).partition(_MARK)
    try:
        (partition, fields), _ = json.JSONDecoder().raw_decode(report)
    except json.JSONDecodeError:  # There is no mark, or Spark has cut the text short.
        return None
    failure = Failure(**fields)
    return blame({str(partition): failure}) or failure.as_error(
        f"Another worker has stalled or died, and worker {partition} gave up: {failure.message}", []
    )
