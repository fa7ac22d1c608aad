"""Carries the tasks' warnings to the driver, since few people read the logs of an executor."""

import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

# XGBoost begins a warning with the time and a place in its source.
_LOG_PREFIX = re.compile(r"^\[[\d:]+\] WARNING: \S+:\d+:\s*")


@contextlib.contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the text of each `UserWarning`. They are still shown at once."""
    noted: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def show_and_note(message: Any, category: type[Warning], *place: Any) -> None:
            show(message, category, *place)
            if issubclass(category, UserWarning):
                noted.append(_LOG_PREFIX.sub("", str(message)).strip())

        warnings.showwarning = show_and_note  # type: ignore[assignment]
        yield noted


def repeat_warnings(noted: Iterable[str]) -> None:
    for text in dict.fromkeys(noted):
        warnings.warn(f"In a Spark task: {text}", stacklevel=2)
