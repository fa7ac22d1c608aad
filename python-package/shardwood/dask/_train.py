"""Training on a cluster, as the client sees it."""

import asyncio
import dataclasses
import math
import os
import pickle
from collections.abc import Sequence
from typing import Any

import distributed
import xgboost
from distributed import Client
from distributed.protocol.pickle import dumps
from xgboost.callback import TrainingCallback
from xgboost.collective import Config

from .._compat import dask_names
from ._cluster import (
    DEFAULT_DEADLINE,
    WorkerError,
    introduce,
    load_plugin,
    survey,
    tracker,
    versions,
)
from ._gpus import GpuIds, choose_gpus, settings_of
from ._matrix import DaskDMatrix
from ._supervise import supervise
from ._worker import Job, run_job

_XGBOOST = dask_names()


def _deadline(params: dict[str, Any], config: Config) -> int:
    given = params.get("shard_timeout")
    if given is None:
        return config.timeout or DEFAULT_DEADLINE
    if not 0 < float(given) <= 1e9:
        raise ValueError(f"shard_timeout must be a positive number of seconds, not {given}.")
    return config.timeout or math.ceil(float(given))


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


async def _gpus_for(
    client: Client, params: dict[str, Any], model: xgboost.Booster | None, deadline: int
) -> GpuIds:
    given = {name: value for name, value in params.items() if value is not None}
    is_ours = "shard_hist" in f"{given['tree_method']} {given.get('updater')}"
    if not is_ours or given.get("booster") == "gblinear":
        return {}
    # A booster that is trained further keeps the settings that `params` does not replace.
    return await choose_gpus(client, settings_of(model) | given, deadline)


async def train_async(
    *,
    client: Client,
    global_config: dict[str, Any],
    params: dict[str, Any],
    dtrain: DaskDMatrix,
    evals: Sequence[tuple[DaskDMatrix, str]] | None,
    coll_cfg: Config | None,
    **arguments: Any,
) -> dict[str, Any]:
    matrices = list(dict.fromkeys([dtrain, *(matrix for matrix, _ in evals or ())]))
    for matrix in matrices:
        if not isinstance(matrix, DaskDMatrix):
            kind = f"{type(matrix).__module__}.{type(matrix).__name__}"
            raise TypeError(f"shardwood.dask trains on a shardwood.dask.DaskDMatrix, not a {kind}.")
    numbered = [(matrices.index(matrix), name) for matrix, name in evals or ()]
    _XGBOOST.check_distributed_params(params)
    params = dict(params)
    if params.get("tree_method") is None:
        params["tree_method"] = "shard_hist"
    if isinstance(arguments["xgb_model"], str | os.PathLike):  # The workers may not see the file.
        arguments["xgb_model"] = xgboost.Booster(model_file=arguments["xgb_model"])
    config = coll_cfg or Config()
    deadline = _deadline(params, config)
    config = dataclasses.replace(config, timeout=deadline)
    if params["tree_method"] == "shard_hist" and params.get("shard_timeout") is None:
        params["shard_timeout"] = deadline

    identities = await _check_workers(client, deadline)
    gpus = await _gpus_for(client, params, arguments["xgb_model"], deadline)
    deals = [await dtrain._deal(client, list(identities))]
    workers = [worker for worker, indices in deals[0].items() if indices]
    deals += [await matrix._deal(client, workers) for matrix in matrices[1:]]
    # Two trainings that each had some of the workers' threads would wait for each other.
    async with (
        distributed.MultiLock(workers, client),
        tracker(client, len(workers), config) as tracker_arguments,
    ):
        job = Job(params, numbered, arguments, global_config, config, tracker_arguments, gpus)
        inputs = {}
        for worker in workers:
            own = [each._share(deal[worker]) for each, deal in zip(matrices, deals, strict=True)]
            # As bytes, since a booster that the scheduler unpickled would shrink to its GPUs.
            inputs[worker] = dumps((job, [share for share, _ in own])), [parts for _, parts in own]
        tasks = {
            worker: client.submit(run_job, identities[worker], *own, workers=[worker], pure=False)
            for worker, own in inputs.items()
        }
        return pickle.loads(await supervise(client, tasks, deadline))


def train(
    client: Client | None,
    params: dict[str, Any],
    dtrain: DaskDMatrix,
    num_boost_round: int = 10,
    *,
    evals: Sequence[tuple[DaskDMatrix, str]] | None = None,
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
    client = _XGBOOST.get_client(client)
    return client.sync(train_async, global_config=xgboost.get_config(), **locals())
