"""Loads libshardwood against the very libxgboost that Python has loaded."""

import ctypes
import json
import os
import sys
from importlib import resources
from pathlib import Path
from typing import Any

from xgboost.core import _LIB as HOST
from xgboost.core import _check_call as check_call

__all__ = ["HOST", "LIBRARY", "call_for_json", "check_call", "message_of", "set_test_switch"]

# The vtable of xgboost::gbm::GBTree, which the plugin subclasses.
_NEEDED_SYMBOL = "_ZTVN7xgboost3gbm6GBTreeE"
_REMEDY = (
    "Install a host that fits:\n"
    "    pip uninstall -y xgboost xgboost-cpu\n"
    '    pip install "xgboost-cpu>=3.4.1,<3.5"\n'
    "Shardwood brings its own GPU code, so the CPU wheel loses nothing."
)


def _check_host(host: ctypes.CDLL) -> None:
    """Raise ImportError for a host that the library would fail to link with, or crash in."""
    parts = [ctypes.c_int() for _ in range(3)]
    host.XGBoostVersion(*map(ctypes.byref, parts))
    version = tuple(part.value for part in parts)
    if version[:2] != (3, 4):
        found = ".".join(map(str, version))
        raise ImportError(f"Shardwood needs XGBoost 3.4.x, not {found}. {_REMEDY}")
    if not hasattr(host, _NEEDED_SYMBOL):
        raise ImportError(
            f"{host._name} hides the C++ symbols that a plugin needs, as the plain `xgboost` "
            f"wheel does. {_REMEDY}"
        )


def _point_to_nccl() -> None:
    """Name the NCCL that pip has installed, if any: its folder is not on the loader's path."""
    for folder in sys.path:
        library = Path(folder, "nvidia", "nccl", "lib", "libnccl.so.2")
        if library.exists():
            os.environ.setdefault("SHARDWOOD_NCCL_LIBRARY", str(library))
            return


def _load() -> ctypes.CDLL:
    _check_host(HOST)
    _point_to_nccl()
    library = ctypes.CDLL(str(resources.files(__package__) / "libshardwood.so"))
    # The same calls, but a shard_hist booster's margins stay on the GPUs.
    HOST.XGBoosterUpdateOneIter = library.ShardwoodUpdateOneIter  # type: ignore[attr-defined]
    HOST.XGBoosterEvalOneIter = library.ShardwoodEvalOneIter  # type: ignore[attr-defined]
    # The same call, but it also knows the cuts that Shardwood has found.
    HOST.XGDMatrixGetQuantileCut = library.ShardwoodDMatrixGetQuantileCut  # type: ignore[attr-defined]
    return library


LIBRARY = _load()


def call_for_json(function: Any, *arguments: Any) -> Any:
    """Call a C function whose last argument receives a JSON string, and parse that."""
    text = ctypes.c_char_p()
    check_call(function(*arguments, ctypes.byref(text)))
    return json.loads(text.value or b"")


def message_of(error: Exception) -> str:
    """Return an error's text without the native stack trace that XGBoost appends."""
    return str(error).partition("Stack trace:")[0].strip()


def set_test_switch(name: str, value: int) -> int:
    """Set one of the switches of docs/testing.md, and return its old value."""
    old = ctypes.c_int64()
    check_call(
        LIBRARY.ShardwoodSetTestSwitch(name.encode(), ctypes.c_int64(value), ctypes.byref(old))
    )
    return old.value
