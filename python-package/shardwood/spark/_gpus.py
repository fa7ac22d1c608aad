"""The GPUs that Spark gives a task: how the driver asks for them, and how the task finds them."""

from typing import Any

from pyspark import BarrierTaskContext, TaskContext
from pyspark.sql import SparkSession

from .._introspection import visible_gpus
from .._workers import gpu_params
from . import _compat

EXECUTOR_GPUS = "spark.executor.resource.gpu.amount"
TASK_GPUS = "spark.task.resource.gpu.amount"


def leaves_choice(params: dict[str, Any]) -> bool:
    """Whether the parameters name neither the CPU nor particular GPUs."""
    return bool(gpu_params(params, [0]))


def spark_assigns_gpus(spark: SparkSession) -> bool:
    return not _compat.is_local(spark) and spark.conf.get(EXECUTOR_GPUS, None) is not None


def training_profile(estimator: Any, params: dict[str, Any], spark: SparkSession) -> Any:
    """Return the resources for the training's tasks, or None if Spark's settings will do."""
    if not leaves_choice(params) or _compat.is_local(spark):
        return None
    if not spark_assigns_gpus(spark):
        if params.get("device") in ("cuda", "gpu"):
            raise ValueError(f'device="{params["device"]}" needs Spark\'s setting {EXECUTOR_GPUS}.')
        return None
    on_gpus = estimator.copy({estimator.device: "cuda"})
    profile = on_gpus._get_resource_profile_for_stage_level_scheduling(spark)
    if profile is None and spark.conf.get(TASK_GPUS, None) is None:
        raise ValueError(
            f"Spark's executors have GPUs, but its tasks would get none. Set {TASK_GPUS}, or "
            'train on the CPU with device="cpu".'
        )
    return profile


def _given_by_spark(context: TaskContext) -> list[int]:
    """Return the ordinals of the GPUs that Spark has given this task, if any."""
    given = context.resources().get("gpu")
    addresses = [address.strip() for address in given.addresses] if given else []
    if not all(address.isdecimal() for address in addresses):
        raise ValueError(
            f"Spark has given this task the GPUs {addresses}. Its discovery script must name "
            "them by their CUDA ordinals, such as 0 and 1."
        )
    return list(dict.fromkeys(map(int, addresses)))


def _in_turn(turn: int, count: int) -> list[int]:
    """Return `count` of the machine's GPUs, or none if it has fewer."""
    n_visible = visible_gpus()
    return [(turn * count + i) % n_visible for i in range(count)] if count <= n_visible else []


def training_gpus(params: dict[str, Any], context: BarrierTaskContext) -> list[int]:
    """Return a training task's ordinals. With none, the tasks divide the GPUs that they see."""
    if not leaves_choice(params):
        return []
    hosts = [info.address.rpartition(":")[0] for info in context.getTaskInfos()]
    turn = hosts[: context.partitionId()].count(hosts[context.partitionId()])
    return _given_by_spark(context) or _in_turn(turn, int(params.get("n_gpus", -1)))


def prediction_gpus(params: dict[str, Any], context: TaskContext) -> list[int]:
    """Return a predicting task's ordinals. Such tasks come and go, and cannot agree on anything."""
    if not leaves_choice(params):
        return []
    count = max(int(params.get("n_gpus", 1)), 1)
    return _given_by_spark(context) or _in_turn(context.partitionId(), count)
