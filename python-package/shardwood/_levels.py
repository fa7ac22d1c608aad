"""Matches the levels of categorical columns by name: between chunks, and to those of a model.

The library turns a frame's codes into a model's. For that, all chunks of a matrix must have the
same levels, each column must have some, and the model must know every one, even if no row has it.
This file changes the frames that fall short of that.
"""

import ctypes
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from xgboost import Booster, DMatrix

from ._compat import XGBOOST_LIBRARY, check_call, from_array_interface
from ._frames import Levels, levels_of, package_of, used_levels, with_levels


def _decoded(interface: dict[str, Any]) -> np.ndarray:
    if "offsets" not in interface:
        return from_array_interface(interface)
    text = from_array_interface(interface["values"]).tobytes()
    bounds = itertools.pairwise(from_array_interface(interface["offsets"]))
    return np.array([text[begin:end].decode(errors="replace") for begin, end in bounds], object)


def known_levels(owner: Booster | DMatrix) -> Levels:
    """Return the levels of a model or a matrix. Unlike `get_categories`, this needs no PyArrow."""
    kind = "Booster" if isinstance(owner, Booster) else "DMatrix"
    export = getattr(XGBOOST_LIBRARY, f"XG{kind}GetCategoriesExportToArrow")
    handle, text = ctypes.c_void_p(), ctypes.c_char_p()
    check_call(export(owner.handle, None, ctypes.byref(handle), ctypes.byref(text)))
    try:
        columns = json.loads(text.value or b"[]")
        return {position: _decoded(each) for position, each in enumerate(columns) if each}
    finally:
        if handle:
            check_call(XGBOOST_LIBRARY.XGBCategoriesFree(handle))


def fitted_to(known: Levels, frame: Any) -> Any:
    """Give the `known` levels to each column that has none, or has unknown ones that no row uses.

    Return `frame` itself if there is no such column. A row with an unknown level is left as it is,
    so that a prediction fails with that level's name. So is an unknown level of pandas or cuDF,
    which XGBoost refuses too. Only Polars and Arrow have levels that are left over from other data.
    """
    has_leftovers = package_of(frame) in ("polars", "pyarrow")
    changes = {}
    for position, own in levels_of(frame).items() if known else ():
        names = set(known.get(position, ()))
        is_unfit = len(own) == 0 or (has_leftovers and not names.issuperset(own))
        if names and is_unfit and names.issuperset(used_levels(frame, position)):
            changes[position] = known[position]
    return with_levels(frame, changes)


class CommonLevels:
    """The levels of all chunks of a matrix. Where they differ, a column gets their sorted union.

    That is the order which pandas would give the whole column, so the model does not depend on
    where the rows were cut into chunks.
    """

    def __init__(self, ref: DMatrix | None) -> None:
        self._ref = ref
        self._of_ref: Levels | None = None  # Read when the first frame comes.
        self._seen: Levels = {}
        self._differing: set[int] = set()
        self.unions: Levels = {}  # Empty until `settle`.

    def note(self, index: int, levels: Levels, column_names: Sequence[Any] | None) -> None:
        """Take in the levels of one chunk."""
        for position, own in levels.items():
            seen = self._seen.setdefault(position, own)
            if np.array_equal(seen, own):
                continue
            self._differing.add(position)
            if len(seen) == 0 or len(own) == 0:
                self._seen[position] = max(seen, own, key=len)
            elif (seen.dtype == object) == (own.dtype == object):
                self._seen[position] = np.union1d(seen, own)
            else:
                name = "" if column_names is None else f" ({column_names[position]!r})"
                raise ValueError(
                    f"Chunk {index}: Column {position}{name} has other categories than the chunks "
                    f"before: such as {own.item(0)!r}, where those have {seen.item(0)!r}. Name "
                    "them by text in all chunks, or by numbers in all."
                )

    def settle(self) -> None:
        """Call this when all chunks have been noted."""
        self.unions = {position: self._seen[position] for position in self._differing}

    def apply(self, frame: Any) -> Any:
        """Return a chunk with the levels that the matrix has, as far as those are known yet."""
        if self._of_ref is None:
            self._of_ref = {} if self._ref is None else known_levels(self._ref)
        frame = fitted_to(self._of_ref, frame)
        own = levels_of(frame) if self.unions and frame.shape[0] > 0 else {}
        changes = {position: self.unions[position] for position in own.keys() & self.unions.keys()}
        for position, names in changes.items():
            if new := set(own[position].tolist()).difference(names):
                raise ValueError(
                    f"The iterator has changed between two passes: column {position} has the new "
                    f"category {new.pop()!r}. After each reset(), it must give the same chunks."
                )
        return with_levels(frame, changes)
