"""Imports Shardwood right after XGBoost, in a process whose environment asks for that.

``shardwood.pth`` imports this module when Python starts. It stands outside the package, because
importing that would import XGBoost at once, also in a process that never needs it.
The accelerator uses its `after_import` too.
"""

import importlib
import os
import sys
import warnings
from collections.abc import Callable, Sequence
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


class _AfterImport:
    """Finds a module as Python's other finders do, and adds an action to the end of its import."""

    def __init__(self) -> None:
        self.actions: dict[str, Callable[[], None]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        run_module = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            run_module(module)
            # Python would make the module an attribute of its package only after the action.
            package, _, attribute = name.rpartition(".")
            if package:
                setattr(sys.modules[package], attribute, module)
            self.actions[name]()

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


_FINDER = _AfterImport()


def after_import(name: str, action: Callable[[], None]) -> None:
    """Call `action` once the module `name` has been imported, or now if it has been.

    This does not import the module. The one that does may be only half run when `action` is called,
    so `action` should not import a module that itself imports `name`.
    """
    if sys.modules.get(name) is not None:
        return action()
    _FINDER.actions[name] = action
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    return None


# If XGBoost is there already, Shardwood is being imported, and has imported this module.
if "xgboost" not in sys.modules and (_is_set("SHARDWOOD_IMPORT") or _is_set("SHARDWOOD_ACCEL")):
    after_import("xgboost", _import_shardwood)
