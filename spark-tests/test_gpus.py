"""Two executors, to each of which Spark gives two GPUs. The GPUs are made up.

So these tests end where a task asks for its GPUs, and is told that there are none such.
"""

import types

import pytest
from pyspark import BarrierTaskContext, TaskContext

from frames import bytes_of, column, estimator, make_table, matrix_of, one_process, to_spark
from sessions import CLUSTER, CLUSTER_SETTINGS, gpu_settings, session_on
from shardwood.spark import SparkXGBRegressor, WorkerError, _gpus

TABLE = make_table(600)


@pytest.fixture(scope="module")
def spark(java, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    settings = gpu_settings(folder, ["70", "71", "72", "73"], per_task=2)
    with session_on(CLUSTER, folder, CLUSTER_SETTINGS | settings) as session:
        yield session


def test_each_task_finds_its_own_two_gpus(spark):
    def look(_):
        yield _gpus.training_gpus({}, BarrierTaskContext.get())
        yield _gpus.prediction_gpus({}, TaskContext.get())

    found = spark.sparkContext.parallelize([], 2).barrier().mapPartitions(look).collect()
    assert found[0::2] == found[1::2]
    assert [len(own) for own in found] == [2] * 4
    assert sorted(found[0] + found[2]) == [70, 71, 72, 73]


@pytest.mark.parametrize("params", [{}, {"device": "cuda"}, {"n_gpus": 1}])
def test_a_training_insists_on_those_gpus_also_by_default(spark, params):
    with pytest.raises(WorkerError, match=r"GPU 7[0-3]"):
        SparkXGBRegressor(num_workers=2, **params).fit(to_spark(spark, TABLE))


def test_only_an_explicit_cpu_turns_them_off(spark):
    frame = to_spark(spark, TABLE)
    model = estimator(SparkXGBRegressor, n_gpus=None, device="cpu").fit(frame)
    expected = one_process(matrix_of(TABLE))
    assert bytes_of(model) == expected.save_raw()
    assert (
        column(model.transform(frame), "prediction") == expected.predict(matrix_of(TABLE))
    ).all()
    model.clear(model.device)
    with pytest.raises(Exception, match=r"GPU 7[0-3]"):
        model.transform(frame).collect()


def pretend_session(**settings):
    names = {
        "executor": _gpus.EXECUTOR_GPUS,
        "task": _gpus.TASK_GPUS,
        "cores": "spark.executor.cores",
    }
    conf = {names[name]: value for name, value in settings.items()}
    return types.SimpleNamespace(conf=conf | {"spark.master": "yarn"})


def test_the_training_asks_for_a_whole_gpu_where_other_tasks_share_it(spark):
    session = pretend_session(executor="1", task="0.25", cores="4")
    profile = _gpus.training_profile(SparkXGBRegressor(), {}, session)
    assert profile.taskResources["gpu"].amount == 1
    assert _gpus.training_profile(SparkXGBRegressor(), {"n_gpus": 0}, session) is None


@pytest.mark.parametrize(
    ("settings", "params", "message"),
    [
        ({"executor": "2", "cores": "4"}, {}, "its tasks would get none"),
        ({}, {"device": "cuda"}, "needs Spark's setting spark.executor.resource.gpu.amount"),
    ],
)
def test_settings_that_give_a_task_no_gpu_are_refused(settings, params, message):
    with pytest.raises(ValueError, match=message):
        _gpus.training_profile(SparkXGBRegressor(), params, pretend_session(**settings))


def pretend_task(partition, hosts=(), addresses=None):
    return types.SimpleNamespace(
        partitionId=lambda: partition,
        getTaskInfos=lambda: [types.SimpleNamespace(address=f"{host}:1") for host in hosts],
        resources=lambda: {"gpu": types.SimpleNamespace(addresses=addresses)} if addresses else {},
    )


def test_without_an_assignment_the_tasks_of_a_machine_take_turns(monkeypatch):
    monkeypatch.setattr(_gpus, "visible_gpus", lambda: 4)
    tasks = [pretend_task(partition, "aba") for partition in range(3)]
    assert [_gpus.training_gpus({"n_gpus": 2}, task) for task in tasks] == [[0, 1], [0, 1], [2, 3]]
    assert _gpus.training_gpus({}, tasks[2]) == []  # The workers then divide them by their UUIDs.
    assert [_gpus.prediction_gpus({}, pretend_task(n)) for n in (0, 3, 5)] == [[0], [3], [1]]


def test_an_address_that_is_no_ordinal_is_refused():
    with pytest.raises(ValueError, match=r"\['MIG-1'\].*CUDA ordinals"):
        _gpus.prediction_gpus({}, pretend_task(0, addresses=["MIG-1"]))
