"""The four ways to start the accelerator, its report, and the workers that inherit Shardwood."""

import os
import re
import subprocess
import sys

import pytest

FIT = """
import sys
import numpy as np, xgboost as xgb

def fit(**params):
    matrix = xgb.DMatrix(np.eye(9), np.arange(9))
    xgb.train(params | {"nthread": 1}, matrix, 3).predict(matrix)
    return sys.modules["shardwood"].stats()["trees_grown"] if "shardwood" in sys.modules else None
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python in a folder that holds job.py, with `fit`, and script.py, with `script`."""
    (tmp_path / "job.py").write_text(FIT)

    def run(script, *arguments, status=0, **environment):
        (tmp_path / "script.py").write_text(script)
        child = subprocess.run(
            [sys.executable, *(arguments or ["script.py"])],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert child.returncode == status, child.stderr
        return child

    return run


def report_of(child):
    lines = child.stderr.partition("Shardwood's accelerator\n")[2].splitlines()
    rows = [re.split(r"\s{2,}", line.strip()) for line in lines if line.startswith(" ")]
    return {(what, where): int(count) for count, what, where in rows}


@pytest.mark.parametrize("program", [["script.py"], ["-m", "script"]], ids=" ".join)
def test_the_command_runs_a_program_as_python_would(python, program):
    script = "import job, sys\nprint(job.fit(), __name__, sys.argv[1:])\nsys.exit(7)"
    child = python(script, "-m", "shardwood.accel", *program, "--report", "-m", "x", status=7)
    assert child.stdout == "3 __main__ ['--report', '-m', 'x']\n" and report_of(child) == {}


def test_the_command_names_a_missing_script(python):
    assert "no file 'gone.py'" in python("", "-m", "shardwood.accel", "gone.py", status=2).stderr


@pytest.mark.parametrize(
    "start",
    [
        "import shardwood; shardwood.accel.install()",
        "import shardwood.accel as extension; extension.load_ipython_extension(None)",
    ],
)
def test_starting_it_from_code_after_xgboost_was_imported(python, start):
    assert python(f"import job\n{start}\nprint(job.fit())").stdout == "3\n"


@pytest.mark.parametrize(("value", "trees"), [("1", "3"), ("0", "None"), ("", "None")])
def test_the_environment_starts_it_only_once_xgboost_is_imported(python, value, trees):
    script = "import sys\nassert not {'xgboost', 'shardwood'} & set(sys.modules)\n"
    assert python(
        script + "import job; print(job.fit())", SHARDWOOD_ACCEL=value
    ).stdout.split() == [trees]


def test_another_value_in_the_environment_is_refused(python):
    child = python("import xgboost", status=1, SHARDWOOD_ACCEL="off")
    assert "SHARDWOOD_ACCEL is 'off', but must be 1 or 0" in child.stderr


def test_the_report_says_what_ran_where_also_in_workers(python):
    script = """
import job, joblib, numpy as np, xgboost as xgb
job.fit(device="cpu")
job.fit(tree_method="exact")
fit = joblib.delayed(job.fit)
joblib.Parallel(2)([fit(device="cpu"), fit(booster="gblinear")])
matrix = xgb.DMatrix(np.eye(9), np.arange(9))
xgb.train({"device": "cpu"}, matrix, 2, obj=lambda margins, _: (margins, np.ones(9)))
matrix.save_binary("rows")
xgb.DMatrix("rows")
"""
    report = report_of(python(script, "-m", "shardwood.accel", "--report", "script.py"))
    assert report.pop(("rows predicted or evaluated", "Shardwood, CPU")) >= 18
    assert report == {
        ("rounds", "Shardwood, cpu"): 8,
        ("rounds", "XGBoost: tree_method=exact"): 3,
        ("rounds", "XGBoost: booster=gblinear"): 3,
        ("predictions", "Shardwood"): 3,
        ("predictions", "XGBoost: tree_method=exact"): 1,
        ("predictions", "XGBoost: booster=gblinear"): 1,
        ("matrices", "Shardwood"): 5,
        ("matrices", "XGBoost: read from a file"): 1,
    }


@pytest.mark.parametrize(
    ("start", "params"),
    [("pass", {"tree_method": "shard_hist"}), ("shardwood.accel.install()", {})],
    ids=["import", "accelerator"],
)
def test_workers_get_what_their_parent_has(python, start, params):
    script = f"""
import functools, job, joblib, multiprocessing
fit = functools.partial(job.fit, **{params})
if __name__ == "__main__":
    workers = lambda call: joblib.Parallel(2)(joblib.delayed(call)() for _ in range(2))
    assert workers(job.fit) == [None, None]  # These workers are older than the import.
    import shardwood
    {start}
    assert min(workers(fit)) >= 3
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            assert pool.apply(fit) == 3
    print(shardwood.stats()["trees_grown"])
"""
    assert python(script).stdout == "0\n"


def test_a_thread_that_outlives_the_main_one_builds_matrices(python):
    script = """
import threading, numpy as np, xgboost as xgb
def serve():
    threading.main_thread().join()
    print(xgb.DMatrix(np.ones((200_000, 1)), np.ones(200_000)).get_label().sum())
threading.Thread(target=serve).start()
"""
    assert python(script, SHARDWOOD_ACCEL="1").stdout == "200000.0\n"


def test_a_search_with_xgboosts_class_in_workers(python):
    script = """
import shardwood, xgboost as xgb
from sklearn import datasets, model_selection
model = xgb.XGBRegressor(tree_method="shard_hist", n_gpus=0)
search = model_selection.GridSearchCV(model, {"n_estimators": [1, 5]}, cv=2, error_score="raise")
data, scores = datasets.load_diabetes(return_X_y=True), []
for n_jobs in (1, 2):
    scores.append(list(search.set_params(n_jobs=n_jobs).fit(*data).cv_results_["mean_test_score"]))
print(scores[0] == scores[1], len(set(scores[0])))
"""
    assert python(script).stdout == "True 2\n"


@pytest.mark.parametrize(
    ("tree_method", "training", "rounds"),
    [
        ("hist", "Shardwood", "Shardwood, cpu"),
        ("approx", "XGBoost: tree_method=approx", "XGBoost: tree_method=approx"),
    ],
)
def test_a_job_of_xgboosts_dask_is_reported(python, tree_method, training, rounds):
    script = f"""
import dask.array as da, distributed, xgboost.dask
if __name__ == "__main__":
    options = dict(threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with distributed.Client(n_workers=2, **options) as client:
        X = da.random.default_rng(0).random((400, 3), chunks=(50, 3))
        settings = dict(n_estimators=4, device="cpu", tree_method="{tree_method}")
        model = xgboost.dask.DaskXGBRegressor(**settings).fit(X, X[:, 0])
        print(abs(model.predict(X) - X[:, 0]).mean().compute() < 0.1)
"""
    child = python(script, "-m", "shardwood.accel", "--report", "script.py")
    report = report_of(child)
    assert child.stdout == "True\n"
    assert {key: n for key, n in report.items() if key[0] in ("rounds", "Dask trainings")} == {
        ("Dask trainings", training): 1,
        ("rounds", rounds): 8,
    }


@pytest.mark.parametrize(
    "imports",
    [
        "install(); assert not {'dask', 'pyspark'} & set(sys.modules); import xgboost.dask",
        "import xgboost.dask; install()",
        "install(); import shardwood.dask, xgboost.dask",
    ],
)
def test_xgboosts_dask_is_taken_over_whenever_it_is_imported(python, imports):
    script = f"import sys; from shardwood.accel import install\n{imports}\n"
    child = python(script + "print(xgboost.dask._train_async.__module__)")
    assert child.stdout == "shardwood.accel._dask\n"


def test_a_child_whose_xgboost_does_not_fit_goes_on_with_a_warning(python):
    script = "import sys; sys.modules['shardwood'] = None\nimport xgboost; print('went on')"
    child = python(script, SHARDWOOD_IMPORT="1")
    assert child.stdout == "went on\n" and "runs XGBoost without Shardwood" in child.stderr
    python(script, status=1, SHARDWOOD_ACCEL="1")
