"""The accelerator runs an unchanged script for `xgboost.spark` on Shardwood."""

import json
import re

import numpy as np
import xgboost as xgb

from frames import FEATURES, ROUNDS, make_table, one_process
from sessions import run_python

TABLE = make_table(600)
SCRIPT = f"""
import json
import pandas as pd
from pyspark.sql import SparkSession
from xgboost.spark import SparkXGBRegressor, SparkXGBRegressorModel

PARAMS = dict(features_col={FEATURES}, n_estimators={ROUNDS}, num_workers=2, verbose=False)

with SparkSession.builder.master("local[2]").getOrCreate() as spark:
    rows = spark.createDataFrame(pd.read_parquet("table"))
    model = SparkXGBRegressor(**PARAMS, max_depth=4, subsample=0.7, colsample_bynode=0.8).fit(rows)
    model.get_booster().save_model("model.ubj")
    model.save("model")
    predicted = SparkXGBRegressorModel.load("model").transform(rows).collect()
    approx = SparkXGBRegressor(**PARAMS, tree_method="approx").fit(rows)
print(json.dumps([[row.prediction for row in predicted], approx.get_booster().save_config()]))
"""


def test_it_takes_over_hist_on_executors_that_do_not_have_it(tmp_path):
    TABLE.to_parquet(tmp_path / "table")
    (tmp_path / "script.py").write_text(SCRIPT)
    # Executors on other machines inherit nothing from the driver.
    settings = {f"spark.executorEnv.SHARDWOOD_{name}": "0" for name in ("ACCEL", "IMPORT")}
    arguments = ["-m", "shardwood.accel", "--report", "script.py"]
    child = run_python(*arguments, folder=tmp_path, settings=settings)

    matrix = xgb.DMatrix(TABLE[FEATURES], TABLE.label)
    expected = one_process(matrix)
    assert (tmp_path / "model.ubj").read_bytes() == expected.save_raw()
    predictions, approx_config = json.loads(child.stdout.splitlines()[-1])
    np.testing.assert_array_equal(predictions, expected.predict(matrix))
    assert "grow_histmaker" in approx_config
    assert re.findall(r"(\d+)  Spark (\w+) +(\w+)", child.stderr) == [
        ("1", "fits", "Shardwood"),
        ("1", "fits", "XGBoost"),
        ("1", "transforms", "Shardwood"),
    ]
    (metadata,) = (tmp_path / "model/metadata").glob("part-*")
    assert "shard" not in metadata.read_text()
