"""Feeds the chunks of a ShardedDMatrix to the library, through callbacks."""

import contextlib
import ctypes
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import xgboost
from tqdm import tqdm

from ._chunks import Chunk
from ._compat import check_call
from ._library import LIBRARY
from ._passes import Passes

_PROGRESS_DELAY_SECONDS = 2.0
_ROWS_WORTH_A_THREAD = 100_000
_ChunkCallback = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_uint64, ctypes.POINTER(ctypes.c_char_p)
)
_ProgressCallback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_uint64)


class Filler:
    """Answers the callbacks of `ShardwoodDMatrixFill`, through which no exception can pass."""

    def __init__(self, passes: Passes, beside: Callable[[], None]) -> None:
        """`beside` is run from the first chunk on, when the library has read the fields."""
        self._passes = passes
        self._beside: Callable[[], None] | None = beside  # None once it has been started.
        self._thread: threading.Thread | None = None
        self._chunks: Iterator[Chunk] = iter(())
        self._current: tuple[Chunk, bytes] | None = None
        self._errors: list[BaseException] = []
        self._is_guarded = False

    def _start_beside(self) -> None:
        work, self._beside = self._beside, None
        if work is None:
            return

        def run() -> None:
            try:
                work()
            except Exception as error:
                self._errors.append(error)

        if sum(self._passes.rows) < _ROWS_WORTH_A_THREAD:
            return run()
        # An executor would refuse the work once the main thread has ended, as in some servers.
        thread = threading.Thread(target=run)
        thread.start()
        self._thread = thread
        return None

    def _describe(self, index: int, out: Any) -> None:
        self._current = None
        self._start_beside()
        if index == 0:
            self._chunks = iter(self._passes)
        if (chunk := next(self._chunks, None)) is not None:
            self._current = (chunk, chunk.json())
            out[0] = self._current[1]

    def _guarded(self, function: Callable[..., Any]) -> Callable[..., int]:
        def call(_: Any, *arguments: Any) -> int:
            try:
                self._is_guarded = True
                function(*arguments)
                self._is_guarded = False
            except BaseException as error:
                self._is_guarded = False
                self._errors.append(error)
            return len(self._errors)

        return call

    @contextlib.contextmanager
    def _keeping_ctrl_c(self) -> Iterator[None]:
        """Keep the exception of a Ctrl-C that comes while the library runs.

        Python raises it on entering the next callback, before its `try`, and ctypes would drop it.
        """
        handler = signal.getsignal(signal.SIGINT)
        if not callable(handler) or threading.current_thread() is not threading.main_thread():
            yield
            return

        def handle(number: int, frame: Any) -> None:
            try:
                handler(number, frame)
            except BaseException as error:
                if self._is_guarded:
                    raise
                self._errors.append(error)

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)

    def fill(self, handle: ctypes.c_void_p, ref: xgboost.DMatrix | None, n_readings: int) -> None:
        """`n_readings` is how often the library will read each cell, for the progress bar."""
        bar = tqdm(
            desc="ShardedDMatrix",
            total=n_readings * sum(self._passes.rows) * self._passes.header.n_columns,
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            delay=_PROGRESS_DELAY_SECONDS,
            leave=False,
            disable=None if xgboost.get_config()["verbosity"] > 0 else True,
        )
        with bar, self._keeping_ctrl_c():
            status = LIBRARY.ShardwoodDMatrixFill(
                handle,
                None if ref is None else ref.handle,
                _ChunkCallback(self._guarded(self._describe)),
                _ProgressCallback(self._guarded(lambda n: bar.update(min(n, bar.total - bar.n)))),
                None,
            )
            if status == 0:
                self._start_beside()  # The library may have needed no chunk.
            if self._thread is not None:
                self._thread.join()
        if self._errors:
            raise self._errors.pop(0)
        check_call(status)
