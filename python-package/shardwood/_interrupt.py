"""Lets Ctrl-C end a long prediction, during which Python cannot run its signal handlers."""

from collections.abc import Callable
from typing import Any

from ._library import LIBRARY


def interruptible(predict: Callable[..., int]) -> Callable[..., int]:
    """Wrap a C function that predicts, so that it returns at its next chunk after a SIGINT.

    Python then runs the handler, which by default raises `KeyboardInterrupt`. If it raises nothing,
    the call starts again, as Python does with an interrupted system call.
    """

    def call(*arguments: Any) -> int:
        while True:
            try:
                LIBRARY.ShardwoodStartWatchingSigint()
                status = predict(*arguments)
            finally:
                has_come = LIBRARY.ShardwoodStopWatchingSigint()
            if status == 0 or not has_come:
                return status

    return call
