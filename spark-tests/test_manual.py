"""The demo and the example of docs/spark.md run."""

import re
from pathlib import Path

import xgboost as xgb

from frames import bytes_of
from sessions import run_python

ROOT = Path(__file__).resolve().parents[1]


def test_the_demo_gets_one_model(tmp_path):
    printed = run_python(ROOT / "demo/spark_cluster.py", folder=tmp_path).stdout
    digests = re.findall(r"model (\w{16})", printed)
    assert (len(digests), len(set(digests))) == (4, 1)


def test_the_example_gives_the_model_of_one_process(spark):
    # Its fence says "py", since the examples that say "python" are run without PySpark.
    example = (ROOT / "docs/spark.md").read_text().split("```")[1].removeprefix("py")
    names = {"spark": spark}
    exec(example, names)

    table = names["rows"].toPandas()
    train, valid = (
        xgb.DMatrix(rows[["a", "b"]].to_numpy(), rows.label)
        for rows in (table[~table.held_out], table[table.held_out])
    )
    params = {"tree_method": "shard_hist", "objective": "binary:logistic", "n_gpus": 0}
    expected = xgb.train(params, train, 100, evals=[(valid, "v")], early_stopping_rounds=3)
    assert bytes_of(names["model"].stages[-1]) == expected.save_raw()
