"""What the plugin tells a user: the self-check, the log of verbosity=2 and the progress bar."""

import io
import pickle
import re
import subprocess
import sys
from unittest import mock

import pytest
import xgboost as xgb

import shardwood
from shardwood import __main__ as self_check
from shardwood import _scaling
from shardwood._machine import describe_gpus
from support import LOGICAL_GPUS, counting, make_regression, on, switches, train


@pytest.fixture
def dtrain():
    return xgb.DMatrix(*make_regression(900))


def test_the_self_check_passes(backend, monkeypatch):
    if backend == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    child = subprocess.run([sys.executable, "-m", "shardwood"], capture_output=True, text=True)
    assert (child.returncode, child.stderr) == (0, "")
    assert f"XGBoost         {xgb.__version__}" in child.stdout
    assert len(set(re.findall(r"model (\w{16}) on", child.stdout))) == 1
    assert ("on cuda:0" in child.stdout) == ("Peer access" in child.stdout) == (backend == "gpu")


@pytest.fixture
def check(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["shardwood"])
    return lambda: (self_check.main(), capsys.readouterr().out)


@pytest.mark.gpu
def test_the_self_check_compares_one_gpu_with_all(check):
    status, output = check()
    assert status == 0
    n_gpus = max(LOGICAL_GPUS, shardwood.visible_gpus())
    assert re.search(f"All {n_gpus} GPUs .* on cuda:0, cuda:1", output)


def test_the_self_check_reports_a_failed_training(check):
    with switches(fail_after=20):
        status, output = check()
    assert status == 1
    assert re.search("^CPU: ", output, re.MULTILINE)
    assert "byte for byte" not in output


def test_the_self_check_reports_another_model(check, monkeypatch):
    wrong = {"one": {"n_gpus": 0}, "other": {"n_gpus": 0, "seed": 1}}
    monkeypatch.setattr(self_check, "_placements", lambda _: wrong)
    status, output = check()
    assert status == 1
    assert "other: the model or its predictions differ" in output


def test_scaling_times_each_count_and_names_the_default(backend, capsys):
    placements = {str(k): {"n_gpus": on(backend, k)["n_gpus"], "n_shards": k} for k in (1, 2, 3)}
    with counting() as rise:
        assert _scaling.time_placements(3000, placements) == []
    output = capsys.readouterr().out
    rows = [
        line.strip("| ").split(" | ") for line in output.splitlines() if re.match(r"\| \d", line)
    ]
    assert [row[0] for row in rows] == list(placements) and len({row[-1] for row in rows}) == 1
    assert rows[0][2] == "100%" and [bool(row[3]) for row in rows] == [False, True, True]
    assert rise["reshards"] >= 2 and "the default n_gpus=-1 picks" in output.splitlines()[-1]


def test_scaling_reports_another_model_and_a_failure():
    placements = {"1": {"n_gpus": 0}, "2": {"n_gpus": 0, "n_shards": 2}, "3": {"n_gpus": 999}}
    train_well = _scaling._train

    def train_badly(matrix, before, where):
        return train_well(matrix, before, where | {"eta": 1 / where.get("n_shards", 1)})

    with mock.patch.object(_scaling, "_train", train_badly):
        differs, fails = _scaling.time_placements(500, placements)
    assert differs.startswith("2: the model") and fails.startswith("3: ") and "999" in fails


def test_the_scaling_command(check, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["shardwood", "--scaling", "--rows", "1000"])
    status, output = check()
    assert status == 0 and "1,000 rows" in output and "byte for byte" in output


@pytest.mark.skipif(next(describe_gpus()) != ("Driver", "none"), reason="needs no NVIDIA driver")
def test_a_missing_driver_is_called_that(dtrain):
    with pytest.raises(xgb.core.XGBoostError, match=r"no NVIDIA driver|built without CUDA"):
        xgb.train({"tree_method": "shard_hist", "n_gpus": 1}, dtrain, 1)


def test_verbosity_2_prints_placement_memory_and_phases(backend, dtrain, capsys):
    quiet = train(on(backend, 3), dtrain, 2)
    assert capsys.readouterr().out == ""
    with xgb.config_context(verbosity=2):
        loud = train(on(backend, 3), dtrain, 2)
    lines = [line for line in capsys.readouterr().out.splitlines() if "Shardwood round" in line]
    assert len(lines) == 2
    device = "cuda:0" if backend == "gpu" else "cpu"
    assert f"round 1: 3 shard(s); 300 rows on {device};" in lines[1]
    assert re.search(r"MB held.*ms: shards [\d.]+ gradients [\d.]+ bins [\d.]+ trees", lines[1])
    assert loud.save_raw() == quiet.save_raw()


def test_the_progress_bar_shows_rounds_and_metrics(dtrain):
    screen, history = io.StringIO(), {}
    bar = shardwood.ProgressBar(4, file=screen)
    train(on("cpu"), dtrain, 4, evals=[(dtrain, "own")], evals_result=history, callbacks=[bar])
    last = screen.getvalue().split("\r")[-1]
    assert "4/4" in last
    assert f"own-rmse={history['own']['rmse'][-1]:.5g}" in last


def test_the_progress_bar_serves_cv_and_estimators(dtrain, capsys):
    xgb.cv(on("cpu"), dtrain, 3, callbacks=[shardwood.ProgressBar(3)])
    assert re.search("3/3.*test-rmse=", capsys.readouterr().err)
    model = shardwood.XGBRegressor(n_estimators=2, n_gpus=0, callbacks=[shardwood.ProgressBar(2)])
    for _ in range(2):
        model = pickle.loads(pickle.dumps(model.fit(*make_regression(200))))
        assert "2/2" in capsys.readouterr().err
