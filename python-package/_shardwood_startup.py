"""Imports Shardwood right after XGBoost, in a process whose environment asks for that.

``shardwood.pth`` imports this module when Python starts. It stands outside the package, because
importing that would import XGBoost at once, also in a process that never needs it.
"""

import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def _import_shardwood() -> None:
    try:
        importlib.import_module("shardwood")
    except ImportError as error:
        if _is_set("SHARDWOOD_ACCEL"):
            raise
        # The process only descends from one that uses Shardwood, and may need just XGBoost.
        warnings.warn(f"This process runs XGBoost without Shardwood: {error}", stacklevel=1)


class _AfterXGBoost:
    """Finds XGBoost as Python's other finders do, and adds our import to the end of its own."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "xgboost":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        run_xgboost = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            run_xgboost(module)
            _import_shardwood()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


if _is_set("SHARDWOOD_IMPORT") or _is_set("SHARDWOOD_ACCEL"):
    sys.meta_path.insert(0, _AfterXGBoost())
