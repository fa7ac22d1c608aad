"""Training on a cluster, as the client sees it."""

import asyncio
import json
import os
import pickle
from collections.abc import Sequence
from typing import Any

import xgboost
import xgboost.dask as stock
from distributed import Client
from distributed.protocol.pickle import dumps
from xgboost.callback import TrainingCallback
from xgboost.collective import Config

from .. import _choice
from .._compat import dask_names
from .._signatures import also_by_position
from .._workers import (
    Job,
    WorkerError,
    asked_placement,
    runs_on_shardwood,
    versions,
    with_defaults,
)
from ._cluster import get_client, introduce, load_plugin, survey
from ._gpus import choose_gpus
from ._interrupt import cancellable, cancelling_on_interrupt
from ._matrix import DaskDMatrix, adopt
from ._reservation import reserve
from ._supervise import supervise
from ._worker import Assignment, run_job

_XGBOOST = dask_names()


async def _check_workers(client: Client, deadline: int) -> dict[str, str]:
    """Return the identity of each worker, by address, if all can take part."""
    workers = sorted(await client.nthreads())
    if not workers:
        raise WorkerError("The cluster has no workers. Client.wait_for_workers waits for some.")
    identities = {}
    for worker, answer in (await survey(client, introduce, workers, deadline)).items():
        if isinstance(answer, BaseException):
            problem = f"did not load Shardwood within {deadline} seconds: {answer!r}"
            raise WorkerError(f"Worker {worker} {problem}", [worker])
        identities[worker], found = answer
        if found != versions():
            problem = f"has {found}, but the client has {versions()}."
            raise WorkerError(f"Worker {worker} {problem}", [worker])
    await asyncio.wait_for(load_plugin(client), deadline)
    return identities


def _max_bin(params: dict[str, Any], model: xgboost.Booster | None) -> int:
    """A booster that is trained further keeps the value that `params` does not replace."""
    stored = {}
    if model is not None:
        config = json.loads(model.save_config())["learner"]["gradient_booster"]
        stored = config.get("tree_train_param", {})
    return int((stored | params).get("max_bin", 256))


def _check_matrices(matrices: list[Any], max_bin: int) -> None:
    for matrix in matrices:
        if not isinstance(matrix, stock.DaskDMatrix):
            raise TypeError(f"Training on Dask takes a DaskDMatrix, not a {type(matrix).__name__}.")
        if not isinstance(matrix, stock.DaskQuantileDMatrix):
            continue
        if _XGBOOST.reference_id(matrix) not in (None, id(matrices[0])):
            raise ValueError("The `ref` of a DaskQuantileDMatrix must be the training matrix.")
        if matrix.max_bin not in (None, max_bin):
            raise ValueError(
                f"A DaskQuantileDMatrix has max_bin={matrix.max_bin}, but the training has "
                f"max_bin={max_bin}, from its parameters or by default. Give both the same."
            )


async def _run(client: Client, job: Job, matrices: list[DaskDMatrix], config: Config) -> Any:
    deadline = config.timeout
    assert deadline is not None
    identities = await _check_workers(client, deadline)
    gpus = {}
    if runs_on_shardwood(job.params):
        asked = asked_placement(job.params, job.arguments["xgb_model"])
        gpus = await choose_gpus(client, asked, deadline)
    deals = [await matrices[0]._deal(client, list(identities))]
    workers = [worker for worker, indices in deals[0].items() if indices]
    deals += [await matrix._deal(client, workers) for matrix in matrices[1:]]
    async with reserve(client, workers, config) as tracker:
        inputs = {}
        for worker in workers:
            own = [each._share(deal[worker]) for each, deal in zip(matrices, deals, strict=True)]
            shares, parts = map(list, zip(*own, strict=True))
            assignment = Assignment(job, shares, config, tracker, gpus.get(identities[worker], []))
            # As bytes, since a booster that the scheduler unpickled would shrink to its GPUs.
            inputs[worker] = dumps(assignment), parts
        tasks = {
            worker: client.submit(run_job, identities[worker], *own, workers=[worker], pure=False)
            for worker, own in inputs.items()
        }
        return pickle.loads(await supervise(client, tasks, deadline))


async def train_async(
    *,
    client: Client,
    global_config: dict[str, Any],
    params: dict[str, Any],
    dtrain: stock.DaskDMatrix,
    evals: Sequence[tuple[stock.DaskDMatrix, str]] | None,
    coll_cfg: Config | None,
    **arguments: Any,
) -> dict[str, Any]:
    _XGBOOST.check_distributed_params(params)
    if isinstance(arguments["xgb_model"], str | os.PathLike | bytearray):
        # The workers may not see the file.
        arguments["xgb_model"] = xgboost.Booster(model_file=arguments["xgb_model"])
    _choice.warn_if_left_on_hist(params)
    # The workers may have no accelerator, so they are asked for Shardwood by name.
    asked = params.get("tree_method")
    is_accelerated = (
        _choice.accelerator_is_on
        and asked in ("auto", "hist")
        and not _choice.why_left_to_xgboost(params, arguments["xgb_model"])
    )
    params, config = with_defaults(
        params | {"tree_method": "shard_hist"} if is_accelerated else params, coll_cfg
    )
    given = [dtrain, *(matrix for matrix, _ in evals or ())]
    _check_matrices(given, _max_bin(params, arguments["xgb_model"]))
    given = list(dict.fromkeys(given))
    numbered = [(given.index(matrix), name) for matrix, name in evals or ()]
    job = Job(params, numbered, arguments, global_config)
    with cancellable():
        result = await _run(client, job, [await adopt(client, each) for each in given], config)
    if is_accelerated:
        result["booster"].set_param("tree_method", asked)
    return result


@also_by_position
def train(
    client: Client | None,
    params: dict[str, Any],
    dtrain: stock.DaskDMatrix,
    num_boost_round: int = 10,
    *,
    evals: Sequence[tuple[stock.DaskDMatrix, str]] | None = None,
    obj: Any = None,
    early_stopping_rounds: int | None = None,
    xgb_model: xgboost.Booster | str | os.PathLike[str] | None = None,
    verbose_eval: int | bool = True,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Any = None,
    coll_cfg: Config | None = None,
) -> Any:
    """Train on the workers that the cluster has now, as :py:func:`xgboost.dask.train` does.

    The tree method defaults to ``"shard_hist"``, whose model is that of a single process.

    Returns
    -------
    dict
        The ``"booster"``, and the ``"history"`` of the metrics.

    Raises
    ------
    WorkerError
        If a worker raises, dies, or keeps the others waiting for `shard_timeout` seconds.
    """
    client = get_client(client)
    with cancelling_on_interrupt():
        return client.sync(train_async, global_config=xgboost.get_config(), **locals())
