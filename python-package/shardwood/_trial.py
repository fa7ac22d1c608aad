"""Tries an untested build of XGBoost in a child process, where a crash does no harm."""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import _abi
from ._child_processes import ACCEL_VARIABLE
from ._elf import ElfFile, LoadedLibrary

# Set in the child, whose own import of Shardwood must not start another trial.
CHILD_VARIABLE = "SHARDWOOD_IN_TRIAL"
_TIMEOUT_SECONDS = 300


def _run_child() -> subprocess.CompletedProcess[str]:
    """Run _trial_job.py with this process's modules."""
    environment = {
        CHILD_VARIABLE: "1",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        ACCEL_VARIABLE: "0",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return subprocess.run(
        [sys.executable, "-P", "-m", f"{__package__}._trial_job"],
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )


def _find_fault(xgboost: LoadedLibrary, wanted_hash: str) -> str | None:
    try:
        child = _run_child()
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if child.returncode < 0:
        return f"it crashed ({signal.strsignal(-child.returncode)})."
    if child.returncode > 0:
        return child.stderr.strip().rpartition("\n")[2]
    if xgboost.identity not in child.stdout.split():
        return "a new Python process loads another libxgboost than this one."
    if wanted_hash not in child.stdout.split():
        return "its results differ from the known ones."
    return None


def _verdict_file(xgboost: LoadedLibrary, adapter: str, record: dict[str, Any]) -> Path:
    """Return the empty file that says that this very trial has been passed."""
    key = json.dumps([xgboost.identity, ElfFile(adapter).identity, record])
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "shardwood", f"passed-{hashlib.sha256(key.encode()).hexdigest()}")


def require_pass(xgboost: LoadedLibrary, release: str, adapter: str) -> None:
    """Refuse a build unless it is a tested one, has passed before, or passes now."""
    record = _abi.record_of(release)
    if CHILD_VARIABLE in os.environ or xgboost.build_id in record["tested_builds"]:
        return
    verdict = _verdict_file(xgboost, adapter, record)
    if os.path.exists(verdict):
        return
    _abi.check_layout(xgboost, release, record)
    if fault := _find_fault(xgboost, record["trial_hash"]):
        _abi.refuse(f"{xgboost.path} failed a trial run with Shardwood: {fault}")
    # Without a home that can be written to, each import repeats the trial.
    if verdict.is_absolute():
        with contextlib.suppress(OSError):
            verdict.parent.mkdir(parents=True, exist_ok=True)
            verdict.touch()
