"""The import joins every XGBoost that fits, and refuses any other with a remedy."""

import functools
import os
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import xgboost as xgb

import record_abi
from bare_xgboost import try_import, try_import_after_replacing_the_library, try_import_as_version
from shardwood import _abi, _trial, _trial_job
from shardwood._elf import ElfFile, LoadedLibrary
from shardwood._library import LIBRARY, XGBOOST_LIBRARY, check_call
from support import XGBOOST_RELEASE, in_child

RELEASE = _abi.release_of(XGBOOST_RELEASE)
LOADED = LoadedLibrary(XGBOOST_LIBRARY.XGBoostVersion)
REMEDY = 'pip uninstall -y xgboost xgboost-cpu\n    pip install "xgboost>=3.4,<3.6"'
GBTREE = "_ZTVN7xgboost3gbm6GBTreeE"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def installed():
    """The folder that holds the XGBoost of this process, if that came from a tested wheel."""
    if LOADED.build_id not in _abi.record_of(RELEASE)["tested_builds"]:
        pytest.skip("the installed XGBoost is not a tested build")
    return Path(xgb.__file__).parents[1]


@pytest.fixture
def copy_of(tmp_path, monkeypatch):
    """Give child processes a copy of the XGBoost in a folder, and return the copy's library."""
    site = tmp_path / "site"
    library = site / "xgboost/lib/libxgboost.so"

    def copy(folder):
        library.parent.mkdir(parents=True)
        library.write_bytes((folder / library.relative_to(site)).read_bytes())
        for path in [*folder.glob("xgboost*.libs"), *folder.glob("xgboost/*")]:
            if path.name != "lib":
                (site / path.relative_to(folder)).symlink_to(path)
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), *sys.path]))
        return library

    yield copy
    library.unlink(missing_ok=True)  # pytest keeps its folders, and this file takes up to 90 MB.


def overwrite(library, old, new):
    """Overwrite the beginning of the last occurrence of `old`."""
    position = library.read_bytes().rindex(old)
    with library.open("r+b") as file:
        file.seek(position)
        file.write(new)


def change_build_id(library):
    old = bytes.fromhex(ElfFile(library).build_id)
    overwrite(library, old, old[::-1])


def remove_build_id(library):
    note = struct.pack("=I4s", 3, b"GNU") + bytes.fromhex(ElfFile(library).build_id)
    overwrite(library, note, bytes(4))  # A note of no type.
    assert ElfFile(library).build_id is None


def strip(library):
    subprocess.run(["strip", "--strip-all", library], check=True)


@pytest.mark.parametrize("name", ["installed", "3.4", "cpu"])
def test_a_tested_build_needs_no_trial(name, installed, other_xgboost, cache):
    folder = installed if name == "installed" else other_xgboost(name)
    assert in_child(try_import, PYTHONPATH=os.pathsep.join([str(folder), *sys.path])) == [None, 0]
    assert not cache.exists()


@pytest.mark.parametrize("alter", [change_build_id, remove_build_id])
def test_another_build_is_tried_once(alter, copy_of, installed):
    alter(copy_of(installed))
    assert in_child(try_import) == [None, 1]
    assert in_child(try_import) == [None, 0]


def test_a_stripped_build_works_if_it_exports_its_symbols(copy_of, other_xgboost):
    library = copy_of(other_xgboost("cpu"))
    strip(library)
    change_build_id(library)
    assert in_child(try_import) == [None, 1]


def test_a_stripped_plain_wheel_is_refused(copy_of, installed):
    if hasattr(XGBOOST_LIBRARY, GBTREE):
        pytest.skip("the installed XGBoost exports its symbols")
    strip(copy_of(installed))
    refusal, _ = in_child(try_import)
    assert "It has been stripped" in refusal
    assert REMEDY in refusal


def test_a_build_of_3_4_with_sycl_is_refused(copy_of, other_xgboost):
    library = copy_of(other_xgboost("3.4"))
    change_build_id(library)
    unused = b"_ZTVN7xgboost6linear22ThriftyFeatureSelectorE"
    overwrite(library, unused, b"_ZTVN7xgboost4sycl9predictor9PredictorE\0")
    refusal, trials = in_child(try_import)
    assert ("built with SYCL" in refusal, trials) == (True, 0)


@pytest.mark.parametrize("version", [(2, 1, 4), (3, 3, 0), (3, 6, 0), (4, 4, 1)])
def test_an_unknown_release_is_refused(version):
    with pytest.raises(ImportError) as caught:
        _abi.release_of(version)
    assert "needs XGBoost 3.4.x or 3.5.x, not {}.{}.{}.".format(*version) in str(caught.value)
    assert REMEDY in str(caught.value)


@pytest.mark.parametrize("patch", [0, 1, 12])
def test_every_patch_release_gets_its_adapter(patch):
    assert [_abi.release_of((3, minor, patch)) for minor in (4, 5)] == ["3_4", "3_5"]


def test_xgboost_still_works_after_a_refused_import():
    refusal, _ = in_child(try_import_as_version, 2, 0, 0)
    assert "not 2.0.0" in refusal


def test_a_library_that_claims_the_other_release_is_refused():
    other = (3, 5) if XGBOOST_RELEASE == (3, 4) else (3, 4)
    refusal, _ = in_child(try_import_as_version, *other, 0)
    assert "built from other sources" in refusal
    assert REMEDY in refusal


@pytest.mark.parametrize("replacement", ["nothing", "another library", "another build id"])
def test_a_library_replaced_after_loading_is_refused(replacement, copy_of, installed):
    change_build_id(copy_of(installed))
    path = {"nothing": None, "another library": LIBRARY._name, "another build id": LOADED.path}
    refusal, _ = in_child(try_import_after_replacing_the_library, path[replacement])
    assert "since Python loaded it. Restart Python." in refusal


def test_a_replacement_is_noticed_without_a_build_id(copy_of, other_xgboost, tmp_path):
    library = copy_of(other_xgboost("cpu"))
    remove_build_id(library)
    replacement = tmp_path / "replacement.so"
    replacement.write_bytes(library.read_bytes())
    overwrite(replacement, b"Unknown objective function", b"u")
    refusal, _ = in_child(try_import_after_replacing_the_library, str(replacement))
    assert "Restart Python." in refusal


@pytest.fixture
def record(monkeypatch):
    """The record of the installed release, for a test to alter. It lists no build as tested."""
    record = _abi.record_of(RELEASE) | {"tested_builds": {}}
    monkeypatch.setattr(_abi, "record_of", lambda _: record)
    return record


require_pass = functools.partial(_trial.require_pass, LOADED, RELEASE, LIBRARY._name)


def test_virtual_functions_that_have_changed_places_are_refused(record):
    slots = record["vtables"][GBTREE]
    slots[2], slots[3] = slots[3], slots[2]
    with pytest.raises(ImportError, match=f"slot 2 of {GBTREE} is"):
        require_pass()


def test_a_further_virtual_function_is_refused(record):
    count = len(record["vtables"][GBTREE])
    record["vtables"][GBTREE].pop()
    with pytest.raises(ImportError, match=f"{GBTREE} has {count} slots, not {count - 1}"):
        require_pass()


def test_other_results_are_refused_and_not_remembered(record, cache):
    record["trial_hash"] = "0" * 64
    with pytest.raises(ImportError, match="its results differ"):
        require_pass()
    assert not cache.exists()


@pytest.fixture
def trial_does(tmp_path, monkeypatch):
    """Put a shell command in the place of the trial's Python."""

    def install(command):
        script = tmp_path / "python"
        script.write_text(f"#!/bin/sh\n{command}\n")
        script.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(script))

    return install


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("ulimit -c 0; kill -SEGV $$", r"it crashed \(Segmentation fault\)"),
        ("echo Traceback >&2; echo GBTree has another size >&2; exit 1", ": GBTree has another"),
        ("echo 1234 5678", "loads another libxgboost"),
    ],
)
def test_a_failed_trial_is_refused_with_its_cause(command, message, record, trial_does):
    trial_does(command)
    with pytest.raises(ImportError, match=message) as caught:
        require_pass()
    assert REMEDY in str(caught.value)


@pytest.fixture
def count_trials(record, trial_does, tmp_path):
    log = tmp_path / "trials"
    trial_does(f"echo >> {log}; echo {LOADED.identity} {record['trial_hash']}")
    return lambda: log.read_text().count("\n")


def test_a_verdict_holds_for_one_build_of_shardwood(count_trials):
    require_pass()
    require_pass()
    assert count_trials() == 1
    _trial.require_pass(LOADED, RELEASE, LOADED.path)  # Stands for another build of the adapter.
    assert count_trials() == 2


def test_a_cache_that_cannot_be_written_only_repeats_the_trial(count_trials, cache):
    cache.write_text("Not even root can make a folder inside a file.")
    require_pass()
    require_pass()
    assert count_trials() == 2


def test_the_hash_of_the_trial_does_not_depend_on_earlier_training():
    assert _trial_job.hash_of_results() == _trial_job.hash_of_results()


def test_the_record_of_this_release_is_up_to_date():
    stale = "Run `make abi`, if the change was intended."
    record = _abi.record_of(RELEASE)
    check_call(LIBRARY.ShardwoodCheckClassSizes())
    assert _trial_job.hash_of_results() == record["trial_hash"], stale
    assert list(record["vtables"]) == record_abi.vtables_of(RELEASE), stale
    _abi.check_layout(LOADED, RELEASE, record)
