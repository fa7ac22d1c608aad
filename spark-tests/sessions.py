"""Starts Spark on loopback, and ends its Java process with it."""

import contextlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.sql import SparkSession

LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"}
SETTINGS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.execution.arrow.pyspark.enabled": "true",
    # So that each task gets several batches.
    "spark.sql.execution.arrow.maxRecordsPerBatch": "700",
    # Short jobs are over before the slow compiler would pay off.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}
# One machine with two executors, each a process of its own.
CLUSTER = "local-cluster[1,2,1200]"
CLUSTER_SETTINGS = {
    "spark.cores.max": "2",
    "spark.executor.cores": "1",
    "spark.executor.memory": "600m",
    "spark.executor.extraJavaOptions": SETTINGS["spark.driver.extraJavaOptions"],
    "spark.scheduler.minRegisteredResourcesRatio": "1",
}


def gpu_settings(folder, addresses, per_task):
    """Each Spark worker discovers `addresses`, and each executor gets the GPUs of one task."""
    script = folder / "discover.sh"
    script.write_text(f"#!/bin/sh\necho '{json.dumps({'name': 'gpu', 'addresses': addresses})}'\n")
    script.chmod(0o755)
    return {
        "spark.worker.resource.gpu.discoveryScript": str(script),
        "spark.worker.resource.gpu.amount": str(len(addresses)),
        "spark.executor.resource.gpu.amount": str(per_task),
        "spark.task.resource.gpu.amount": str(per_task),
        "spark.task.maxFailures": "1",
    }


@contextlib.contextmanager
def running_java():
    # Executors that are processes of their own need the last one to find their libraries.
    os.environ.update(LOOPBACK, PYSPARK_PYTHON=sys.executable, SPARK_SCALA_VERSION="2.13")
    SparkContext._ensure_initialized(conf=SparkConf().setAll(list(SETTINGS.items())))
    java = SparkContext._gateway.proc
    try:
        yield
    finally:
        java.stdin.close()  # It ends when its input does.
        java.wait(60)


@contextlib.contextmanager
def session_on(master, folder, settings=None):
    """Start a session inside `running_java`. It keeps its files in `folder`."""
    folders = {"spark.local.dir": str(folder), "spark.sql.warehouse.dir": str(folder / "tables")}
    builder = SparkSession.builder.master(master).config(map=SETTINGS | folders | (settings or {}))
    with builder.getOrCreate() as session:
        session.sparkContext.setLogLevel("OFF")
        session.sparkContext.addPyFile(str(Path(__file__).with_name("callbacks.py")))
        yield session


def run_python(*arguments, folder, settings=None):
    """Run a program that starts a Spark of its own, with the settings above."""
    settings = SETTINGS | (settings or {})
    options = [f"--conf {shlex.quote(f'{name}={value}')}" for name, value in settings.items()]
    variables = {
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_SUBMIT_ARGS": " ".join([*options, "pyspark-shell"]),
    }
    child = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | LOOPBACK | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert child.returncode == 0, child.stderr
    return child
