"""Decides whether the loaded libxgboost is laid out as an adapter expects.

An adapter is compiled against one release's headers. It calls virtual functions by their slot
number and reads members by their offset, and the dynamic loader notices a change in neither. So
``abi/<release>.json`` records what the tested builds look like. ``make abi`` writes those files.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from ._elf import LoadedLibrary, Symbol

FOLDER = Path(__file__).with_name("abi")
# A build with SYCL has this vtable, and in release 3.4 it also has a further member in GBTree.
_SYCL_PREDICTOR = "_ZTVN7xgboost4sycl9predictor9PredictorE"


def releases() -> list[tuple[int, ...]]:
    """Return the major and minor version of each release that has an adapter, oldest first."""
    return sorted(tuple(map(int, path.stem.split("_"))) for path in FOLDER.glob("*.json"))


def version_range() -> str:
    """Return those releases as pip spells them."""
    (first_major, first_minor), (last_major, last_minor) = min(releases()), max(releases())
    return f">={first_major}.{first_minor},<{last_major}.{last_minor + 1}"


def refuse(problem: str) -> NoReturn:
    """Raise the ImportError for an XGBoost that does not fit."""
    raise ImportError(
        f"{problem}\nInstall an XGBoost that fits:\n"
        "    pip uninstall -y xgboost xgboost-cpu\n"
        f'    pip install "xgboost{version_range()}"'
    )


def release_of(version: tuple[int, ...]) -> str:
    """Return the name of a version's adapter, such as "3_4"."""
    if version[:2] not in releases():
        known = " or ".join(f"{major}.{minor}.x" for major, minor in releases())
        refuse(f"Shardwood needs XGBoost {known}, not {'.'.join(map(str, version))}.")
    return f"{version[0]}_{version[1]}"


def record_of(release: str) -> dict[str, Any]:
    return json.loads((FOLDER / f"{release}.json").read_text())


def require_symbols(
    xgboost: LoadedLibrary, names: list[str], optional: Sequence[str] = ()
) -> dict[str, Symbol]:
    found = xgboost.find_symbols([*names, *optional])
    if missing := [name for name in names if name not in found]:
        refuse(
            f"{xgboost.path} lacks {len(missing)} of the symbols that Shardwood needs, such as "
            f"{missing[0]}. It has been stripped, or built from other sources."
        )
    return found


def read_vtables(xgboost: LoadedLibrary, vtables: list[str]) -> dict[str, list[set[str]]]:
    """Return the names of the function in each slot of each vtable.

    One function can have several names. It has none if it is pure virtual, or if it is hidden in a
    stripped library.
    """
    found = require_symbols(xgboost, vtables)
    names: dict[int, set[str]] = defaultdict(set)
    for name, (address, size) in xgboost.all_symbols():
        # The compiler's own names for a function or a part of it have a suffix, as in ".cold".
        if size > 0 and "." not in name:
            names[address].add(name)
    return {
        # The functions come after an offset and a pointer to the type's description.
        vtable: [names[pointer] for pointer in xgboost.pointers_in(found[vtable])[2:]]
        for vtable in vtables
    }


def check_layout(xgboost: LoadedLibrary, release: str, record: dict[str, Any]) -> None:
    """Refuse a build that differs from the record in what can be seen without running it."""
    if release == "3_4" and xgboost.find_symbols([_SYCL_PREDICTOR]):
        refuse(f"{xgboost.path} was built with SYCL, which changes the classes of XGBoost 3.4.")
    differs = f"{xgboost.path} does not match Shardwood's adapter for its release:"
    for vtable, slots in read_vtables(xgboost, list(record["vtables"])).items():
        recorded = [set(slot.split()) for slot in record["vtables"][vtable]]
        if len(slots) != len(recorded):
            refuse(f"{differs} {vtable} has {len(slots)} slots, not {len(recorded)}.")
        for index, (found, wanted) in enumerate(zip(slots, recorded, strict=True)):
            if found and wanted and found.isdisjoint(wanted):
                refuse(f"{differs} slot {index} of {vtable} is {min(found)}, not {min(wanted)}.")
