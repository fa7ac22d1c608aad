"""Loads the adapter for the libxgboost that Python has loaded, and links the two."""

import ctypes
import json
import os
import sys
from importlib import resources
from pathlib import Path
from typing import Any

# These two are not taken from _compat.py, which may be imported only once the release is accepted.
from xgboost.core import _LIB as XGBOOST_LIBRARY
from xgboost.core import _check_call as check_call

from . import _abi, _trial
from ._elf import LoadedLibrary

__all__ = [
    "LIBRARY",
    "XGBOOST_LIBRARY",
    "call_for_json",
    "check_call",
    "message_of",
    "set_test_switch",
]


def _xgboost_version() -> tuple[int, ...]:
    parts = [ctypes.c_int() for _ in range(3)]
    XGBOOST_LIBRARY.XGBoostVersion(*map(ctypes.byref, parts))
    return tuple(part.value for part in parts)


def _path_of(library: str) -> str:
    return str(resources.files(__package__) / f"lib{library}.so")


def _fill_bridge(bridge: ctypes.CDLL, xgboost: LoadedLibrary) -> None:
    """Tell the bridge where XGBoost's symbols are. cmake/write_bridge.cmake says why."""
    bridge.ShardwoodBridgeNames.restype = ctypes.c_char_p
    bridge.ShardwoodBridgeOptionalNames.restype = ctypes.c_char_p
    bridge.ShardwoodBridgeAddresses.restype = ctypes.POINTER(ctypes.c_size_t)
    required = bridge.ShardwoodBridgeNames().decode().split()
    optional = bridge.ShardwoodBridgeOptionalNames().decode().split()
    symbols = _abi.require_symbols(xgboost, required, optional)
    addresses = bridge.ShardwoodBridgeAddresses()
    for index, name in enumerate(required + optional):
        if name in symbols:
            addresses[index] = xgboost.base + symbols[name].address


def _point_to_nccl() -> None:
    """Name the NCCL that pip has installed, if any: its folder is not on the loader's path."""
    for folder in sys.path:
        library = Path(folder, "nvidia", "nccl", "lib", "libnccl.so.2")
        if library.exists():
            os.environ.setdefault("SHARDWOOD_NCCL_LIBRARY", str(library))
            return


def _load() -> ctypes.CDLL:
    release = _abi.release_of(_xgboost_version())
    xgboost = LoadedLibrary(XGBOOST_LIBRARY.XGBoostVersion)
    adapter = _path_of(f"shardwood_{release}")
    _fill_bridge(ctypes.CDLL(_path_of(f"shardwood_bridge_{release}")), xgboost)
    # Loading the adapter runs code that registers it with XGBoost, so all checks come first.
    _trial.require_pass(xgboost, release, adapter)
    _point_to_nccl()
    return ctypes.CDLL(adapter)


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
    """Set one of the tests' switches, and return its old value."""
    old = ctypes.c_int64()
    check_call(
        LIBRARY.ShardwoodSetTestSwitch(name.encode(), ctypes.c_int64(value), ctypes.byref(old))
    )
    return old.value
