"""One worker's part in a training."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import xgboost
from xgboost import collective
from xgboost.callback import TrainingCallback

from ._custom_metric import on_all_rows
from ._failure import Failure
from ._gpus import asked_placement, divide_gpus, gpu_params
from ._job import Job, Share, runs_on_shardwood
from ._matrices import build_matrices


class _NameFeatures(TrainingCallback):
    """XGBoost leaves the model of a worker without rows unnamed, and that may be the one kept."""

    def __init__(self, matrix: xgboost.DMatrix) -> None:
        super().__init__()
        self._matrix = matrix

    def before_training(self, model: Any) -> Any:
        model.feature_names = model.feature_names or self._matrix.feature_names
        model.feature_types = model.feature_types or self._matrix.feature_types
        return model


class _StopIfCancelled(TrainingCallback):
    """Raises, because the other workers may not know yet, and would wait for this one."""

    def __init__(self, is_cancelled: Callable[[], bool]) -> None:
        super().__init__()
        self._is_cancelled = is_cancelled

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if self._is_cancelled():
            raise InterruptedError("The training was cancelled.")
        return False


def _with_loaded_model(job: Job) -> Job:
    model = job.arguments.get("xgb_model")
    if isinstance(model, xgboost.Booster | None):
        return job
    arguments = job.arguments | {"xgb_model": xgboost.Booster(model_file=model)}
    return dataclasses.replace(job, arguments=arguments)


def _boost(
    job: Job,
    shares: list[Share],
    n_threads: int,
    gpus: Sequence[int] | None,
    divides_gpus: bool,
    is_cancelled: Callable[[], bool],
) -> dict[str, Any]:
    asked = asked_placement(job.params, job.arguments.get("xgb_model"))
    chosen = {}
    if runs_on_shardwood(job.params):
        chosen = gpu_params(asked, divide_gpus(asked, gpus) if divides_gpus else gpus or ())
    built = build_matrices(job, shares, asked | chosen, n_threads)
    matrices = [matrix for matrix, _ in built]

    arguments = dict(job.arguments)
    own_callbacks = [_StopIfCancelled(is_cancelled), _NameFeatures(matrices[0])]
    arguments["callbacks"] = [*own_callbacks, *(arguments.get("callbacks") or ())]
    if callable(arguments.get("custom_metric")) and collective.get_world_size() > 1:
        arguments["custom_metric"] = on_all_rows(arguments["custom_metric"], built)
    params = {name: value for name, value in job.params.items() if name not in {"n_jobs", *chosen}}
    history: dict[str, Any] = {}
    booster = xgboost.train(
        params | chosen | {"nthread": n_threads},
        matrices[0],
        evals=[(matrices[number], name) for number, name in job.evals],
        evals_result=history,
        **arguments,
    )
    if chosen:  # This worker's GPUs mean nothing where the model goes next.
        booster.set_param(chosen | {"gpu_ids": ""})
    return {"booster": booster, "history": history}


def train(
    job: Job,
    shares: list[Share],
    communicator: contextlib.AbstractContextManager[Any],
    *,
    n_threads: int,
    gpus: Sequence[int] | None = None,
    divides_gpus: bool = True,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> dict[str, Any] | Failure | None:
    """Train together with the other workers. See the package's docstring.

    Parameters
    ----------
    n_threads :
        The CPU threads of this worker.
    gpus :
        The ordinals that the cluster's manager has set aside for this worker. Without any, workers
        that see the same GPUs divide them. `gpu_ids`, `n_gpus=0` and `device="cpu"` come first.
    divides_gpus :
        False if the driver has dealt the GPUs itself. A worker without any then takes the default.
    is_cancelled :
        Asked before each round. If it is true on any worker, the training fails on all.
    """
    joined = contextlib.ExitStack()
    try:
        joined.enter_context(xgboost.config_context(**job.global_config | {"nthread": n_threads}))
        job = _with_loaded_model(job)
        joined.enter_context(communicator)
        result = _boost(job, shares, n_threads, gpus, divides_gpus, is_cancelled)
        is_first = collective.get_rank() == 0
        joined.close()
        return result if is_first else None
    except Exception as error:
        return Failure.of(error)
    finally:
        # Leaving closes the connections, which releases the others. It fails if they are broken.
        with contextlib.suppress(xgboost.core.XGBoostError):
            joined.close()
