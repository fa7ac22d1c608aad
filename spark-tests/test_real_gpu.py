"""Spark's tasks share the machine's first GPU as real NCCL ranks, and give the CPU's bytes."""

import numpy as np
import pytest
from pyspark import TaskContext

import shardwood
from callbacks import OwnNcclHost, RecordStats
from frames import ROUNDS, bytes_of, column, estimator, make_table, matrix_of, one_process, to_spark
from sessions import CLUSTER_SETTINGS, gpu_settings, session_on
from shardwood.spark import SparkXGBClassifier, SparkXGBRegressor

pytestmark = pytest.mark.skipif(shardwood.visible_gpus() == 0, reason="no GPU")

TABLE = make_table()


def fit_over_nccl(spark, folder, kind, n_workers, **params):
    recorder = RecordStats(ROUNDS, folder)
    own = {"num_workers": n_workers, "n_gpus": None, "callbacks": [OwnNcclHost(), recorder]}
    model = estimator(kind, **own | params).fit(to_spark(spark, TABLE))
    records = [late for _, late in recorder.read()]
    assert [each["nccl_ranks"] for each in records] == [n_workers] * n_workers
    assert all(each["gpu_bytes_held"] > 0 for each in records)
    return model


def check_a_regressor(spark, folder, n_workers, **params):
    model = fit_over_nccl(spark, folder, SparkXGBRegressor, n_workers, **params)
    expected = one_process(matrix_of(TABLE))
    assert bytes_of(model) == expected.save_raw()
    predictions = column(model.transform(to_spark(spark, TABLE)), "prediction")
    np.testing.assert_array_equal(predictions, expected.predict(matrix_of(TABLE)))


class TestLocalMode:
    @pytest.fixture(scope="class")
    def spark(self, java, tmp_path_factory):
        with session_on("local[3]", tmp_path_factory.mktemp("spark")) as session:
            yield session

    @pytest.mark.parametrize("n_workers", [2, 3])
    def test_a_regressor(self, spark, tmp_path, n_workers):
        check_a_regressor(spark, tmp_path, n_workers, gpu_ids="0")

    def test_three_classes(self, spark, tmp_path):
        model = fit_over_nccl(spark, tmp_path, SparkXGBClassifier, 2, label_col="three", n_gpus=1)
        three = {"objective": "multi:softprob", "num_class": 3}
        assert bytes_of(model) == one_process(matrix_of(TABLE, "three"), params=three).save_raw()


def test_tasks_take_the_gpu_that_spark_gives_them(java, tmp_path):
    # Each of two Spark workers takes that GPU for its own.
    settings = CLUSTER_SETTINGS | gpu_settings(tmp_path, ["0"], per_task=1)
    with session_on("local-cluster[2,1,1200]", tmp_path, settings) as spark:
        tasks = spark.sparkContext.parallelize([0, 1], 2)
        given = tasks.map(lambda _: TaskContext.get().resources()["gpu"].addresses).collect()
        assert given == [["0"], ["0"]]
        check_a_regressor(spark, tmp_path, 2)
