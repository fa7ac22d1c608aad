"""Writes the files in python-package/shardwood/abi/, which _abi.py explains. `make abi` runs this.

Each argument is a folder that holds a tested build of XGBoost, as `pip install --target` leaves it.
The file of each release among them is written anew.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "python-package" / "shardwood" / "abi"
# One class for each interface that an adapter implements, or whose virtual functions it calls.
VTABLES = [
    "_ZTVN7xgboost10JsonObjectE",
    "_ZTVN7xgboost10collective4CollE",
    "_ZTVN7xgboost10collective9RabitCommE",
    "_ZTVN7xgboost11LearnerImplE",
    "_ZTVN7xgboost3gbm11GBTreeModelE",
    "_ZTVN7xgboost3gbm6GBTreeE",
    "_ZTVN7xgboost3obj20SoftmaxMultiClassObjE",
    "_ZTVN7xgboost4data12DMatrixProxyE",
    "_ZTVN7xgboost4data13SimpleDMatrixE",
    "_ZTVN7xgboost4data23SimpleBatchIteratorImplINS_10SparsePageEEE",
    "_ZTVN7xgboost4tree17QuantileHistMakerE",
    "_ZTVN7xgboost6metric7EvalAMSE",
    "_ZTVN7xgboost7RegTreeE",
]
FURTHER_VTABLES = {"3_4": ["_ZTVN7xgboost9predictor12CPUPredictorE"]}


def vtables_of(release):
    return VTABLES + FURTHER_VTABLES.get(release, [])


def describe_this_build():
    import xgboost

    from shardwood import _abi, _elf, _library, _trial_job

    release = "_".join(xgboost.__version__.split(".")[:2])
    library = _elf.LoadedLibrary(_library.XGBOOST_LIBRARY.XGBoostVersion)
    vtables = _abi.read_vtables(library, vtables_of(release))
    return {
        "release": release,
        "build_id": library.build_id,
        "trial_hash": _trial_job.hash_of_results(),
        "vtables": {name: [sorted(slot) for slot in slots] for name, slots in vtables.items()},
    }


def describe_build_in(folder):
    path = [str(folder.resolve()), str(Path(__file__).parent), *sys.path]
    # As in a trial, the import must not compare the build with the record that is being replaced.
    environment = {"PYTHONPATH": os.pathsep.join(path), "SHARDWOOD_IN_TRIAL": "1"}
    code = "import json, record_abi; print(json.dumps(record_abi.describe_this_build()))"
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    (metadata,) = folder.glob("xgboost*.dist-info")
    return json.loads(output) | {"name": metadata.stem}


def record_of(builds):
    hashes = {build["trial_hash"] for build in builds}
    if len(hashes) > 1:
        sys.exit(f"{[build['name'] for build in builds]} differ in the results of the trial.")
    vtables = {}
    for name in builds[0]["vtables"]:
        slots = zip(*(build["vtables"][name] for build in builds), strict=True)
        vtables[name] = [" ".join(sorted(set().union(*slot))) for slot in slots]
    return {
        "tested_builds": dict(sorted((build["build_id"], build["name"]) for build in builds)),
        "trial_hash": hashes.pop(),
        "vtables": vtables,
    }


def main():
    builds = [describe_build_in(Path(folder)) for folder in sys.argv[1:]]
    for release in {build["release"] for build in builds}:
        record = record_of([build for build in builds if build["release"] == release])
        (FOLDER / f"{release}.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main()
