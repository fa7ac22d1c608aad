"""Runs unchanged XGBoost code on Shardwood.

Each booster with ``hist``, or with no tree method, then trains and predicts as with ``shard_hist``.
Start it in any of four ways:

- ``python -m shardwood.accel script.py``
- ``shardwood.accel.install()``
- ``%load_ext shardwood.accel``, in a notebook
- ``SHARDWOOD_ACCEL=1``, in the environment
"""

import functools
import importlib
import os
from typing import Any

from _shardwood_startup import after_import

from .. import _choice
from .._child_processes import ACCEL_VARIABLE, pass_on
from .._compat import check_call
from .._library import LIBRARY
from . import _folds, _matrices, _report
from ._report import report

__all__ = ["install", "report"]


def _take_over(module: str) -> None:
    importlib.import_module(module, __name__).take_over()


@functools.cache
def _await_cluster_packages() -> None:
    """Importing Dask or PySpark takes seconds, so each is taken over only if the program does."""
    after_import("xgboost.dask", lambda: _take_over("._dask"))
    after_import("xgboost.spark", lambda: _take_over("._spark"))


def _switch(is_on: bool) -> None:
    _matrices.replace_constructors()
    _folds.take_over()
    _await_cluster_packages()
    _choice.accelerator_is_on = is_on
    check_call(LIBRARY.ShardwoodSetAccelerator(is_on))


def install(*, report: bool = False) -> None:
    """Run `hist` and the default tree method on Shardwood, here and in the workers started later.

    Call it before you build any matrix or booster. A second call does no harm.

    Parameters
    ----------
    report :
        Whether to count what runs where, and print that to standard error when the process ends.
    """
    _switch(True)
    pass_on(ACCEL_VARIABLE)
    if report:
        _report.start()


def load_ipython_extension(_: Any) -> None:
    """IPython calls this for ``%load_ext shardwood.accel``."""
    install()


def _follow_environment() -> None:
    value = os.environ.get(ACCEL_VARIABLE, "")
    if value not in ("", "0", "1"):
        raise ValueError(f"{ACCEL_VARIABLE} is '{value}', but must be 1 or 0.")
    if value == "1":
        install()
        _report.join_parent()
