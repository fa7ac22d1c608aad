"""The demo and the example of docs/spark.md run, and `help` shows the real parameters."""

import inspect
import re

import pytest
import xgboost as xgb

from frames import bytes_of
from manual import ROOT, examples_of
from sessions import run_python
from shardwood import spark as ours


def test_the_demo_gets_one_model(tmp_path):
    printed = run_python(ROOT / "demo/spark_cluster.py", folder=tmp_path).stdout
    digests = re.findall(r"model (\w{16})", printed)
    assert (len(digests), len(set(digests))) == (4, 1)


def test_the_example_gives_the_model_of_one_process(spark):
    names = {"spark": spark}
    for example in examples_of(ROOT / "docs/spark.md", "spark"):
        exec(example.text, names)

    table = names["rows"].toPandas()
    train, valid = (
        xgb.DMatrix(rows[["a", "b"]].to_numpy(), rows.label)
        for rows in (table[~table.held_out], table[table.held_out])
    )
    params = {"tree_method": "shard_hist", "objective": "binary:logistic", "n_gpus": 0}
    expected = xgb.train(params, train, 100, evals=[(valid, "v")], early_stopping_rounds=3)
    assert bytes_of(names["model"].stages[-1]) == expected.save_raw()


@pytest.mark.parametrize("task", ["Classifier", "Regressor", "Ranker"])
def test_an_estimator_shows_its_parameters(task):
    shown = inspect.signature(getattr(ours, f"SparkXGB{task}")).parameters
    assert {"features_col", "num_workers", "n_gpus", "shard_timeout"} <= set(shown)
