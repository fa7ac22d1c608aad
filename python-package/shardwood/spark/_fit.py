"""A training, as the driver sees it."""

import contextlib
import json
import pickle
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from xgboost.collective import Config

from .. import _choice
from .._workers import Job, versions, with_defaults
from . import _compat, _frames
from ._failure import worker_error
from ._gpus import training_profile
from ._params import asked_device, model_for_driver, on_own_gpus, value_of
from ._task import RESULT_SCHEMA, Plan, Trained, WrongCount, run_task
from ._tracker import run_tracker
from ._warnings import repeat_warnings

_LOG = _compat.get_logger("shardwood.spark")
# Spark's refusal to run a barrier stage straight on the result of `union` or `coalesce`.
_NEEDS_SHUFFLE = "BarrierJobUnsupportedRDDChainException"


def _check_slots(spark: SparkSession, n_tasks: int) -> None:
    n_slots = _compat.max_concurrent_tasks(spark)
    if n_tasks <= n_slots:
        return
    problem = f"num_workers is {n_tasks}, but Spark can run only {n_slots} task(s) at once."
    if _compat.is_local(spark):  # Spark would wait ten minutes for executors that cannot come.
        raise ValueError(f"{problem} Lower it, or start Spark with more, as in local[{n_tasks}].")
    _LOG.warning("%s The training waits for more executors.", problem)


def _tracker_on_driver(
    estimator: Any, spark: SparkSession, n_tasks: int, config: Config
) -> contextlib.AbstractContextManager[dict[str, Any] | None]:
    is_on_driver = value_of(estimator, "launch_tracker_on_driver")
    if is_on_driver or (is_on_driver is None and not _compat.is_connect(spark)):
        host = config.tracker_host_ip or spark.conf.get("spark.driver.host", None)
        return run_tracker(host, n_tasks, config)
    if config.tracker_host_ip is not None:
        raise ValueError(
            "coll_cfg sets tracker_host_ip, which needs launch_tracker_on_driver=True."
        )
    return contextlib.nullcontext()


def _run_tasks(
    plan: Plan, partitions: DataFrame, profile: Any, *, is_dealt: bool
) -> Trained | WrongCount | None:
    """Return None if partitions that were not dealt turn out to need it."""

    def train(batches: Any) -> Any:
        return run_task(plan, batches)

    try:
        rows = partitions.mapInArrow(train, RESULT_SCHEMA, barrier=True, profile=profile).collect()
    except Exception as error:
        if not is_dealt and _NEEDS_SHUFFLE in str(error):
            return None
        if (reported := worker_error(error)) is None:
            raise
        raise reported from None
    if not rows:  # Spark starts no task for a frame that it knows to be empty.
        raise ValueError("There are no rows to train on.")
    repeat_warnings(row.warning for row in rows if row.warning)
    answer = pickle.loads(b"".join(row.piece for row in rows))
    # Adaptive execution may change the number of partitions after they were counted.
    return None if isinstance(answer, WrongCount) and not is_dealt else answer


def _train(estimator: Any, dataset: DataFrame) -> Trained:
    spark = dataset.sparkSession
    n_tasks = estimator.getOrDefault("num_workers")
    _check_slots(spark, n_tasks)
    frame = _frames.select(estimator, dataset)
    params, arguments, options = estimator._get_xgb_parameters(
        _frames.labels_for_xgboost(frame.rows)
    )
    params["device"] = asked_device(estimator)
    _compat.check_distributed_params(params)
    if "updater" not in params:
        params["tree_method"] = "shard_hist"  # Under the accelerator, it may have been "hist".
    params, config = with_defaults(params, value_of(estimator, "coll_cfg"))
    profile = training_profile(estimator, params, spark)
    evals = [(0, "training")]
    if _frames.IS_VALIDATION in frame.rows.columns:
        evals.append((1, "validation"))
    job = Job(on_own_gpus(params), evals, arguments)

    while True:
        partitions, is_in_blocks = _frames.deal(estimator, frame.rows, n_tasks)
        with _tracker_on_driver(estimator, spark, n_tasks, config) as tracker_arguments:
            plan = Plan(
                job,
                frame.options | options,
                config,
                n_tasks,
                is_in_blocks,
                tracker_arguments,
                versions(),
            )
            answer = _run_tasks(plan, partitions, profile, is_dealt=partitions is not frame.rows)
        if isinstance(answer, Trained):
            if devices := ", ".join(answer.devices):  # There are none if no tree was grown.
                _LOG.info("Trained on %d worker(s). The first used %s.", n_tasks, devices)
            return answer
        if answer is None:
            estimator = estimator.copy({estimator.force_repartition: True})
        else:
            _LOG.warning("The rows fill only %d of the %d workers.", answer.n_tasks, n_tasks)
            n_tasks = answer.n_tasks


def fit(estimator: Any, dataset: DataFrame) -> Any:
    """Return the fitted model of `estimator`, which may be of XGBoost's class or ours."""
    # XGBoost's checks of the GPUs know only one for each task. `training_profile` has ours.
    estimator.copy({estimator.device: "cpu"})._validate_params(dataset.sparkSession)
    trained = _train(estimator, dataset)

    sklearn_model = model_for_driver(estimator, trained.raw_model)
    config = json.loads(trained.config)
    if not _choice.asks_for_shardwood(sklearn_model):
        # The accelerator's boosters keep their settings under a key that turns nothing on.
        settings = config["learner"]["gradient_booster"]
        settings["accel_param"] = settings.pop("shard_param")
    sklearn_model.get_booster().load_config(json.dumps(config))
    summary = _compat.TrainingSummary.from_metrics(trained.history)
    model = estimator._create_pyspark_model(sklearn_model, summary)
    # By Spark's convention, a model has the id and the parameters of its estimator.
    return estimator._copyValues(model._resetUid(estimator.uid))
