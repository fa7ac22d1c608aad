"""Executors that are processes of their own, as on a real cluster."""

import ipaddress

import psutil
import pytest
from py4j.protocol import Py4JJavaError

from callbacks import Mishap
from frames import bytes_of, estimator, make_table, matrix_of, one_process, to_spark
from sessions import CLUSTER, CLUSTER_SETTINGS, session_on
from shardwood.spark import SparkXGBRegressor, WorkerError

TABLE = make_table(600)


@pytest.fixture(scope="module")
def spark(java, tmp_path_factory):
    with session_on(CLUSTER, tmp_path_factory.mktemp("cluster"), CLUSTER_SETTINGS) as session:
        yield session


def test_spark_listens_on_loopback_only(spark):
    addresses = [
        ipaddress.ip_address(each.laddr.ip.removeprefix("::ffff:"))
        for process in psutil.Process().children(recursive=True)
        for each in process.net_connections()
        if each.status == "LISTEN"
    ]
    assert addresses and all(address.is_loopback for address in addresses)
    assert spark.sparkContext.uiWebUrl is None


def test_a_killed_executor_is_an_error_and_its_successor_trains(spark, tmp_path):
    frame = to_spark(spark, TABLE)
    doomed = estimator(SparkXGBRegressor, callbacks=[Mishap("kill executor", tmp_path)])
    with pytest.raises((Py4JJavaError, WorkerError), match=r"ExecutorLostFailure|stalled or died"):
        doomed.fit(frame)
    model = estimator(SparkXGBRegressor).fit(frame)
    assert bytes_of(model) == one_process(matrix_of(TABLE)).save_raw()
