"""Keeps a forked child from hanging in OpenMP.

GCC's OpenMP keeps the threads of a parallel loop for the next one. A forked child has none of those
threads, and its first parallel loop would wait for them for ever. So they are ended before each
fork, and parent and child start new ones when they need them.

Each thread that runs parallel loops has a pool of its own, and only the thread that forks lives on
in the child. Only its pool is ended, so the fork neither waits for other threads nor disturbs them.
"""

import ctypes
import functools
import os

from ._library import LIBRARY, XGBOOST_LIBRARY

_OMP_PAUSE_SOFT = 1  # Ends the threads, but keeps OpenMP's settings.


def end_openmp_threads_before_forks() -> None:
    # XGBoost's wheel and ours may each bring a copy of OpenMP, and a copy in the global namespace
    # takes the place of both. Looking a name up in a library also searches what that depends on.
    for library in (XGBOOST_LIBRARY, LIBRARY, ctypes.CDLL(None)):
        if pause := getattr(library, "omp_pause_resource_all", None):
            os.register_at_fork(before=functools.partial(pause, _OMP_PAUSE_SOFT))
