"""Ends a training whose caller has been interrupted, as by Ctrl-C in a notebook.

A blocking call of Dask's waits for a coroutine that runs on the client's own thread. Dask cancels
that after Ctrl-C, but not after another signal handler's exception, and never awaits its cleanup.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Iterator
from typing import Any

_CLEANUP_SECONDS = 10.0


class _Call:
    """What the caller's thread and the client's thread know of one blocking call."""

    def __init__(self) -> None:
        self.is_interrupted = False
        self.task: asyncio.Task[Any] | None = None  # While the training runs.
        self.has_ended = threading.Event()


def cancel_once(task: asyncio.Task[Any]) -> None:
    if not task.cancelling():  # A second cancellation would cut the cleanup short.
        task.cancel()


# Dask runs the coroutine in a copy of the caller's context.
_current: contextvars.ContextVar[_Call] = contextvars.ContextVar("dask_call")


@contextlib.contextmanager
def cancelling_on_interrupt() -> Iterator[None]:
    """Put this around the blocking call."""
    call = _Call()
    token = _current.set(call)
    try:
        yield
    except BaseException:
        call.is_interrupted = True
        if (task := call.task) is not None:
            task.get_loop().call_soon_threadsafe(cancel_once, task)
            call.has_ended.wait(_CLEANUP_SECONDS)
        raise
    finally:
        _current.reset(token)


@contextlib.contextmanager
def cancellable() -> Iterator[None]:
    """Put this around the training, inside the coroutine."""
    call = _current.get(_Call())
    call.task = asyncio.current_task()
    try:
        if call.is_interrupted:  # While an estimator's matrices were being computed.
            raise asyncio.CancelledError
        yield
    except asyncio.CancelledError:
        if not call.is_interrupted:
            raise
        # Nobody waits for this error. Dask drops it, while it would log a cancellation.
        raise InterruptedError("The training was interrupted.") from None
    finally:
        call.task = None
        call.has_ended.set()
