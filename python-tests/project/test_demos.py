"""The demos run, and demo/train.py reads a user's file rightly or says why it cannot."""

import importlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support import ROOT, counting, make_frame

DEMOS = ROOT / "demo"


def run_script(name, backend, monkeypatch, *arguments):
    if backend == "cpu":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    command = [sys.executable, DEMOS / name, *arguments]
    child = subprocess.run(command, capture_output=True, text=True, timeout=240)
    assert (child.returncode, child.stderr) == (0, "")
    assert "byte for byte" in child.stdout
    assert ("cuda:" in child.stdout) == (backend == "gpu")
    return child.stdout.splitlines()


def test_the_training_demo_scores_like_stock_with_one_model(backend, monkeypatch):
    lines = run_script("train.py", backend, monkeypatch, "--rounds", "8")
    stock, one, four = (line.split() for line in lines if "accuracy" in line)
    assert float(one[-2]) == pytest.approx(float(stock[-2]), abs=0.02)
    assert float(one[-2]) > 0.9
    assert (one[2], four[2], one[-1]) == ("1", "4", four[-1])


def test_the_reshard_demo_grows_and_shrinks(backend, monkeypatch):
    lines = run_script("reshard.py", backend, monkeypatch)
    assert [line.count("[") for line in lines if line.startswith("round")] == [1, 2, 3, 4, 3, 2, 1]
    assert "Re-shards of the two matrices: 12. Sketches: 1." in lines


@pytest.fixture
def run_on(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(DEMOS)
    train_demo = importlib.import_module("train")

    def run(text, label="y", *options):
        path = tmp_path / "data.csv"
        if text is not None:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        arguments = ["--data", str(path), "--rounds", "3", *(["--label", label] if label else [])]
        monkeypatch.setattr(sys, "argv", ["train.py", *arguments, *options])
        with counting() as rise:
            train_demo.main()
        assert rise["trees_grown"] > 0
        return capsys.readouterr().out

    return run


def table(label=lambda y: y):
    frame, y = make_frame(200)
    return frame.assign(y=label(y)).rename(columns={"a": "a [m] < 3"})


@pytest.mark.parametrize(
    ("label", "objective"),
    [
        (lambda y: y, "reg:squarederror"),
        (lambda y: np.rint(100 * y), "reg:squarederror"),
        (lambda y: np.rint(y) / 2, "reg:squarederror"),
        (lambda y: np.where(y > 1, -1, 1), "binary:logistic"),
        (lambda y: y > 1, "binary:logistic"),
        (lambda y: np.where(y > 1, "yes", "no"), "binary:logistic"),
        (lambda y: 3 + 2 * np.digitize(y, [0, 1]), "multi:softmax"),
        (lambda y: pd.cut(y, 4, labels=list("wxyz")), "multi:softmax"),
    ],
)
def test_the_label_decides_the_task(run_on, label, objective):
    output = run_on(table(label).to_csv(index=False))
    assert f"200 rows, 6 features (2 categorical), {objective}" in output


@pytest.mark.parametrize(
    "save",
    [
        lambda t: t.to_csv(index=False, sep=";"),
        lambda t: t.to_csv(index=False, sep=";", decimal=","),
        lambda t: t.to_csv(index=False, sep="\t", lineterminator="\r\n"),
        lambda t: t.to_csv(index=False).encode("utf-8-sig"),
        lambda t: t.to_csv(index=False).replace(",", ", "),
        lambda t: t.to_csv(index=False, na_rep="?") + ",,,,,,\n\n",
    ],
)
def test_other_spellings_of_a_file_give_the_same_model(run_on, save):
    def hashes(output):
        return [line.split()[-1] for line in output.splitlines() if "RMSE" in line]

    assert hashes(run_on(save(table()))) == hashes(run_on(table().to_csv(index=False))) != []


def test_rows_without_a_label_are_left_out_with_a_note(run_on):
    output = run_on(table(lambda y: np.where(np.arange(200) < 7, np.nan, y)).to_csv(index=False))
    assert "Leaving out 7 rows" in output
    assert "193 rows, 6 features" in output


def test_the_options_settle_what_a_file_leaves_open(run_on):
    text = "code;day;x;y\n" + "007;01/02/2024;1,234;1\n12;03/02/2024;2,345;0\n" * 9
    output = run_on(text, "y", "--text", "code", "--dates", "dmy", "--decimal", ",")
    assert "3 features (1 categorical)" in output
    assert "'01/02/2024' is 01 February 2024" in output
    assert "'1,234' is 1.234" in output


ROWS = "".join(f"{i},{i % 3}\n" for i in range(200))


@pytest.mark.parametrize(
    ("text", "label", "message"),
    [
        (None, "y", "No such file"),
        ("", "y", "not a CSV table"),
        (f"x,y\n{ROWS}", None, "Name the label column.*'x', 'y'"),
        (f"x,y\n{ROWS}", "z", "column 'z'.*'x', 'y'"),
        (f"x,y\n{ROWS}".encode("utf-16"), "y", "UTF-8"),
        (f"x,y\n{ROWS}1,2,3\n", "y", "line 202"),
        (f"x,y\n{ROWS}oops,1\n", "y", "Column 'x'.*row 202 has 'oops'"),
        (f"x,y\n{ROWS}1,inf\n", "y", "Column 'y'.*row 202 has 'inf'"),
        ("x;y\n" + "1,234;1\n2,345;0\n" * 9, "y", "'x'.*'1,234'.*--decimal"),
        ("x,y\n", "y", "needs 10 labelled rows"),
        ("x,y\n1,2\n3,4\n", "y", "needs 10 labelled rows"),
        ("x,y\n" + "1,a\n" * 20, "y", "'a' in every row"),
        ("x,y\n" + "".join(f"1,id{i}\n" for i in range(200)), "y", "200 different values"),
    ],
    ids=range(13),
)
def test_a_file_that_cannot_be_used_gets_a_message(run_on, text, label, message):
    with pytest.raises(SystemExit, match=message):
        run_on(text, label)
