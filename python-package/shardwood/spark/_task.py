"""What each task of a training does."""

import contextlib
import dataclasses
import json
import pickle
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark import BarrierTaskContext
from xgboost import Booster
from xgboost.collective import CommunicatorContext, Config

from .. import _workers
from .._introspection import placement
from .._workers import Failure, Job, Share
from . import _compat
from ._batches import read_shares
from ._failure import fail_task
from ._gpus import training_gpus
from ._tracker import run_tracker
from ._warnings import noting_warnings

RESULT_SCHEMA = "piece binary, warning string"
_PIECE_BYTES = 4 << 20


@dataclasses.dataclass
class Plan:
    """What the driver tells every task."""

    job: Job
    options: dict[str, Any]  # For the matrices.
    config: Config
    n_tasks: int
    is_in_blocks: bool
    tracker_arguments: dict[str, Any] | None  # None if the first task runs the tracker.
    versions: str  # The driver's.


@dataclasses.dataclass
class Trained:
    """The first task's answer. A pickled booster would warn of the GPUs that the driver lacks."""

    raw_model: bytearray
    config: str
    history: dict[str, Any]
    devices: list[str]


@dataclasses.dataclass
class WrongCount:
    """Its answer if there are not as many tasks as planned. Two queries fill only two, say."""

    n_tasks: int


def _pack(booster: Booster, history: dict[str, Any]) -> Trained:
    devices = list(dict.fromkeys(shard["device"] for shard in placement(booster)))
    config = json.loads(booster.save_config())
    settings = config["learner"]["gradient_booster"]["shard_param"]
    if settings["n_gpus"] != "0":
        settings.update(n_gpus="-1", gpu_ids="")
    return Trained(booster.save_raw(), json.dumps(config), history, devices)


def _meet(
    context: BarrierTaskContext, shares: list[Share], tracker_arguments: dict[str, Any] | None
) -> dict[str, Any]:
    """Wait until all tasks have read their rows, and return the first one's tracker arguments."""
    own = {"has_rows": [bool(share.parts) for share in shares], "tracker": tracker_arguments}
    messages = [json.loads(text) for text in context.allGather(json.dumps(own))]
    has_rows = [any(each) for each in zip(*(m["has_rows"] for m in messages), strict=True)]
    if not has_rows[0]:
        raise ValueError("There are no rows to train on.")
    if not all(has_rows):
        raise ValueError("The validation indicator column is true for no row.")
    return next(message["tracker"] for message in messages if message["tracker"] is not None)


def _train(plan: Plan, context: BarrierTaskContext, batches: Iterator[pa.RecordBatch]) -> Any:
    if _workers.versions() != plan.versions:
        raise ValueError(f"It has {_workers.versions()}, but the driver has {plan.versions}.")
    gpus = training_gpus(plan.job.params, context)
    shares = read_shares(
        batches,
        plan.options,
        has_validation=len(plan.job.evals) > 1,
        is_in_blocks=plan.is_in_blocks,
    )
    with contextlib.ExitStack() as stack:
        arguments = plan.tracker_arguments
        runs_tracker = arguments is None and context.partitionId() == 0
        if runs_tracker:
            host = _compat.first_task_host(context)
            arguments = stack.enter_context(run_tracker(host, plan.n_tasks, plan.config))
        arguments = _meet(context, shares, arguments)
        arguments = plan.config.update_worker_args(plan.config.get_comm_config(arguments))
        # The tracker ranks the tasks by these names, which it sorts as text.
        communicator = CommunicatorContext(**arguments, dmlc_task_id=f"{context.partitionId():09}")
        outcome = _workers.train(
            plan.job, shares, communicator, n_threads=context.cpus(), gpus=gpus
        )
        if plan.tracker_arguments is None and not isinstance(outcome, Failure):
            context.barrier()  # The tracker must run until all tasks have left it.
    return _pack(**outcome) if isinstance(outcome, dict) else outcome


def _result_row(piece: bytes = b"", warning: str = "") -> pa.RecordBatch:
    return pa.record_batch({"piece": [piece], "warning": [warning]})


def run_task(plan: Plan, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Train together with the other tasks. Yield warnings, and the first task's pickled answer."""
    context = BarrierTaskContext.get()
    n_tasks = len(context.getTaskInfos())
    try:
        with noting_warnings() as noted:
            is_planned = n_tasks == plan.n_tasks
            answer = _train(plan, context, batches) if is_planned else WrongCount(n_tasks)
    except Exception as error:
        answer = Failure.of(error)
    if isinstance(answer, Failure):
        fail_task(context.partitionId(), answer)
    for text in dict.fromkeys(noted):
        yield _result_row(warning=text)
    if context.partitionId() == 0:
        pickled = pickle.dumps(answer)
        for begin in range(0, len(pickled), _PIECE_BYTES):
            yield _result_row(piece=pickled[begin : begin + _PIECE_BYTES])
