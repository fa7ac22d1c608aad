"""Whatever goes wrong ends in an error that names the cause, and the session stays usable."""

import concurrent.futures
import time

import psutil
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PythonException
from pyspark.sql import functions
from xgboost.collective import Config

from callbacks import Mishap
from frames import bytes_of, estimator, make_table, matrix_of, one_process, to_spark
from shardwood.spark import SparkXGBRanker, SparkXGBRegressor, WorkerError, _fit

TABLE = make_table(600)


def listening_ports():
    return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}


@pytest.fixture(autouse=True)
def no_tracker_is_left(spark):
    before = listening_ports()
    yield
    assert listening_ports() <= before


def wait_until(condition):
    """The test's timeout ends a wait that is in vain."""
    while not condition():
        time.sleep(0.1)


def assert_recovers(spark, folder):
    """No task of the failed training is left, and the next one is right."""
    workers = [int(path.name) for path in folder.glob("[0-9]*")]
    assert len(workers) == 2
    wait_until(lambda: not any(map(psutil.pid_exists, workers)))
    model = estimator(SparkXGBRegressor, num_workers=4).fit(to_spark(spark, TABLE))
    assert bytes_of(model) == one_process(matrix_of(TABLE)).save_raw()


def fit_with(spark, mishap, **params):
    return estimator(SparkXGBRegressor, callbacks=[mishap], **params).fit(to_spark(spark, TABLE))


def test_a_task_that_raises_is_named(spark, tmp_path):
    with pytest.raises(WorkerError, match=r"Worker 1 failed: KeyError.*a callback's own") as caught:
        fit_with(spark, Mishap("raise", tmp_path))
    assert caught.value.workers == ["1"]
    assert "after_iteration" in caught.value.__notes__[0]
    assert_recovers(spark, tmp_path)


def test_a_killed_task_is_an_error(spark, tmp_path):
    with pytest.raises((Py4JJavaError, WorkerError), match=r"exited unexpectedly|stalled or died"):
        fit_with(spark, Mishap("kill", tmp_path))
    assert_recovers(spark, tmp_path)


def test_a_stalled_task_is_an_error(spark, tmp_path):
    with pytest.raises(WorkerError, match="Another worker has stalled or died, and worker 0"):
        fit_with(spark, Mishap("stall", tmp_path), shard_timeout=5)
    assert (tmp_path / "stalled").exists()
    assert_recovers(spark, tmp_path)


def test_a_cancelled_job_ends_its_tasks(spark, tmp_path):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(fit_with, spark, Mishap("stall", tmp_path))
        wait_until(lambda: (tmp_path / "stalled").exists() or fitting.done())
        spark.sparkContext.cancelAllJobs()
        with pytest.raises(Py4JJavaError, match="cancelled"):
            fitting.result()
    assert_recovers(spark, tmp_path)


def test_another_version_on_the_executors_is_refused(spark, monkeypatch):
    monkeypatch.setattr(_fit, "versions", lambda: "Shardwood 9")
    with pytest.raises(WorkerError, match=r"It has Shardwood .* but the driver has Shardwood 9"):
        estimator(SparkXGBRegressor).fit(to_spark(spark, TABLE))


@pytest.mark.parametrize(
    ("columns", "params", "message"),
    [
        ({"label": "if(id = 500, null, label)"}, {}, "The label column holds a null"),
        ({"label": "if(id = 500, double('nan'), label)"}, {}, "Label contains NaN"),
        ({"features": "if(id = 7, array(a), array(a, b))"}, {}, "rows of 1 and of 2 values"),
        ({"held_out": "false"}, {"validation_indicator_col": "held_out"}, "true for no row"),
        ({"held_out": "true"}, {"validation_indicator_col": "held_out"}, "no rows to train on"),
        ({}, {"n_gpus": 999}, "999"),
        ({}, {"qid_col": "two", "weight_col": "w"}, r"rows of query \d have different weights"),
    ],
)
def test_a_task_reports_bad_input(spark, columns, params, message):
    frame = to_spark(spark, TABLE).withColumns({k: functions.expr(v) for k, v in columns.items()})
    with pytest.raises(WorkerError, match=message):
        estimator(SparkXGBRanker if "qid_col" in params else SparkXGBRegressor, **params).fit(frame)


def test_transform_refuses_nulls(spark):
    frame = to_spark(spark, TABLE)
    model = estimator(SparkXGBRegressor, base_margin_col="margin").fit(frame)
    for name, value in {"features": "array(a, b, c, d)", "margin": "margin"}.items():
        holed = frame.withColumn(name, functions.expr(f"if(id = 5, null, {value})"))
        with pytest.raises(PythonException, match=f"{name} column holds a null"):
            model.transform(holed).collect()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({}, "vector_to_array requires a non-null input"),
        ({"enable_sparse_data_optim": True, "missing": 0.0}, "features column holds a null"),
    ],
)
def test_a_null_vector_is_named(spark, params, message):
    frame = to_spark(spark, TABLE)
    holed = frame.withColumn("features", functions.expr("if(id = 5, null, features)"))
    regressor = estimator(SparkXGBRegressor, **params)
    with pytest.raises((Py4JJavaError, WorkerError), match=message):
        regressor.fit(holed)
    with pytest.raises((Py4JJavaError, PythonException), match=message):
        regressor.fit(frame).transform(holed).collect()


def test_more_workers_than_task_slots_are_refused(spark):
    with pytest.raises(ValueError, match="num_workers is 5, but Spark can run only 4"):
        estimator(SparkXGBRegressor, num_workers=5).fit(to_spark(spark, TABLE))


def test_the_driver_repeats_the_warnings_of_the_tasks_once(spark):
    with pytest.warns(UserWarning) as caught:
        estimator(SparkXGBRegressor, max_dept=3).fit(to_spark(spark, TABLE))
    repeated = [str(each.message) for each in caught if "In a Spark task" in str(each.message)]
    assert repeated == ['In a Spark task: Parameters: { "max_dept" } are not used.']


def test_another_tree_method_is_left_to_xgboost_with_a_warning(spark):
    with (
        pytest.warns(UserWarning, match=r"\['n_gpus', 'bootstrap'\] are not used"),
        pytest.warns(UserWarning, match='"hist" has XGBoost train'),
    ):
        regressor = estimator(SparkXGBRegressor, tree_method="hist", bootstrap=True)
        model = regressor.fit(to_spark(spark, TABLE))
    assert "grow_quantile_histmaker" in model.get_booster().save_config()
    assert "shard_param" not in model.get_booster().save_config()


def test_a_frame_without_rows_is_refused(spark):
    with pytest.raises(ValueError, match="no rows to train on"):
        estimator(SparkXGBRegressor).fit(to_spark(spark, TABLE).filter("id < 0"))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"num_workers": 5}, "num_workers is 5, but Spark can run only 4"),
        ({"shard_timeout": 0}, "shard_timeout must be a positive number"),
        ({"label_col": "text"}, "The label column 'text' holds string"),
        ({"label_col": "pair"}, "The label column 'pair' holds array"),
        ({"validation_indicator_col": "two"}, "must be a boolean column"),
        ({"early_stopping_rounds": 2}, "validation_indicator_col"),
        ({"n_gpus": "many"}, "n_gpus"),
        ({"device": "cuda:1"}, "device ordinal"),
        (
            {"launch_tracker_on_driver": False, "coll_cfg": Config(tracker_host_ip="127.0.0.1")},
            "needs launch_tracker_on_driver",
        ),
    ],
)
def test_the_driver_refuses_bad_parameters(spark, params, message):
    frame = to_spark(spark, TABLE).selectExpr("*", "'x' as text", "array(a, b) as pair")
    with pytest.raises((TypeError, ValueError), match=message):
        estimator(SparkXGBRegressor, **params).fit(frame)
