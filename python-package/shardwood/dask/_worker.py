"""One worker's part in a training."""

import contextlib
import ctypes
import dataclasses
import pickle
import traceback
from typing import Any

import distributed
import numpy as np
import xgboost
from xgboost import collective
from xgboost.dask import CommunicatorContext
from xgboost.dask.utils import get_n_threads

from .._compat import check_call
from .._errors import ErrorCode, diagnose
from .._library import LIBRARY, message_of
from ._blocks import Part, join_parts
from ._gpus import GpuIds, own_gpus
from ._matrix import Share


@dataclasses.dataclass
class Job:
    """What is the same on all workers."""

    params: dict[str, Any]
    evals: list[tuple[int, str]]  # A matrix's number and its name. Number 0 is trained on.
    arguments: dict[str, Any]  # The others of `xgboost.train`.
    global_config: dict[str, Any]
    config: collective.Config
    tracker: dict[str, Any]
    gpus: GpuIds


@dataclasses.dataclass
class Failure:
    message: str
    trace: str
    connected: bool
    is_consequence: bool  # Of another worker's failure.
    names_worker: bool = False  # The message says on which worker the error arose.


class _PeerFailedError(Exception):
    pass


class _NameFeatures(xgboost.callback.TrainingCallback):
    """XGBoost leaves the model of a worker without rows unnamed, and that may be the one kept."""

    def __init__(self, matrix: xgboost.DMatrix) -> None:
        super().__init__()
        self._matrix = matrix

    def before_training(self, model: Any) -> Any:
        model.feature_names = model.feature_names or self._matrix.feature_names
        model.feature_types = model.feature_types or self._matrix.feature_types
        return model


def _build(share: Share, parts: list[Part], n_threads: int) -> xgboost.DMatrix:
    matrix = xgboost.DMatrix(**join_parts([share.head, *parts]), **share.options, nthread=n_threads)
    runs = ctypes.c_uint64 * len(share.sizes)
    check_call(
        LIBRARY.ShardwoodSetGlobalRows(
            matrix.handle, runs(*share.begins), runs(*share.sizes), ctypes.c_uint64(len(parts))
        )
    )
    return matrix


def _train(
    job: Job, shares: list[Share], parts: list[list[Part]], joined: contextlib.ExitStack
) -> Any:
    n_threads = get_n_threads(job.params, distributed.get_worker())
    params = {name: value for name, value in job.params.items() if name != "n_jobs"}
    joined.enter_context(xgboost.config_context(**job.global_config | {"nthread": n_threads}))
    # Outside the communicator, building a matrix waits for nobody.
    error = None
    try:
        matrices = [_build(*each, n_threads) for each in zip(shares, parts, strict=True)]
    except Exception as caught:
        error = caught
    joined.enter_context(CommunicatorContext(**job.config.update_worker_args(job.tracker)))
    if collective.allreduce(np.array([error is not None], np.int32), collective.Op.MAX)[0]:
        raise error or _PeerFailedError("Another worker could not build its matrix.")

    history: dict[str, Any] = {}
    callbacks = [_NameFeatures(matrices[0]), *(job.arguments.get("callbacks") or ())]
    booster = xgboost.train(
        params | {"nthread": n_threads} | own_gpus(job.gpus),
        matrices[0],
        evals=[(matrices[index], name) for index, name in job.evals],
        evals_result=history,
        **job.arguments | {"callbacks": callbacks},
    )
    return {"booster": booster, "history": history} if collective.get_rank() == 0 else None


def run_job(worker_id: str, pickled: bytes, parts: list[list[Part]]) -> bytes | Failure | None:
    """Train. The first rank returns the pickled result."""
    if distributed.get_worker().id != worker_id:
        return Failure("It died and was restarted.", "", connected=False, is_consequence=False)
    joined = contextlib.ExitStack()
    try:
        job, shares = pickle.loads(pickled)
        result = _train(job, shares, parts, joined)
        joined.close()
        if result and own_gpus(job.gpus):
            # The user did not choose these GPUs, and the model's next use must choose anew.
            result["booster"].set_param("gpu_ids", "")
        return result and pickle.dumps(result)
    except Exception as error:
        message = message_of(error)
        if not isinstance(error, xgboost.core.XGBoostError):
            message = f"{type(error).__name__}: {message}"
        code, failed_rank = diagnose(error)
        return Failure(
            message,
            traceback.format_exc(),
            connected=collective.is_distributed(),
            is_consequence=isinstance(error, _PeerFailedError)
            or code is ErrorCode.WORKER_LOST
            or failed_rank not in (None, collective.get_rank()),
            names_worker=code is ErrorCode.WORKER_FAILED,
        )
    finally:
        # Leaving closes the connections, which releases the others. It fails if they are broken.
        with contextlib.suppress(xgboost.core.XGBoostError):
            joined.close()
