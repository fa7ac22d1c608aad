"""Counts what ran where, for the accelerator's report. It counts nothing until `start`."""

import json
import os
import threading
from collections import Counter
from pathlib import Path

from ._introspection import stats
from ._library import message_of

type Counts = Counter[tuple[str, str]]  # By what was done, and by who did it or why.


class Tally:
    """The counts of one process. A worker keeps them in a file of `folder`, for its parent."""

    def __init__(self, folder: Path, is_worker: bool) -> None:
        self.folder = folder
        self.is_worker = is_worker
        self._lock = threading.Lock()
        self._counts: Counts = Counter()
        self._stats_at_start = stats()

    def add(self, what: str, where: str) -> None:
        with self._lock:
            self._counts[what, where] += 1
            # A worker may be killed when its work is done, so it cannot wait for its exit.
            if self.is_worker:
                self._save()

    def _own(self) -> Counts:
        rise = {name: value - self._stats_at_start[name] for name, value in stats().items()}
        on_gpu, what = rise["gpu_rows_predicted"], "rows predicted or evaluated"
        rows = {"Shardwood, GPU": on_gpu, "Shardwood, CPU": rise["rows_predicted"] - on_gpu}
        return self._counts + Counter({(what, where): count for where, count in rows.items()})

    def _save(self) -> None:
        draft = self.folder / f"{os.getpid()}.draft"
        try:
            draft.write_text(json.dumps(list(self._own().items())))
            draft.replace(draft.with_suffix(".json"))
        except FileNotFoundError:
            pass  # The parent has printed its report, and has removed the folder.

    def with_workers(self) -> Counts:
        with self._lock:
            total = self._own()
        for path in () if self.is_worker else self.folder.glob("*.json"):
            total.update({(what, where): n for (what, where), n in json.loads(path.read_text())})
        return total


current: Tally | None = None


def start(folder: Path, is_worker: bool) -> None:
    global current
    current = Tally(folder, is_worker)


def count(what: str, where: str) -> None:
    if current is not None:
        current.add(what, where)


def count_matrix(where: str) -> None:
    count("matrices", where)


def count_refused_matrix(error: Exception) -> None:
    count_matrix(f"XGBoost: Shardwood could not read the input. {message_of(error)}")


def _start_in_forked_child() -> None:
    if current is not None:
        start(current.folder, is_worker=True)


os.register_at_fork(after_in_child=_start_in_forked_child)
