"""What Shardwood does on the scheduler, and on the workers outside a training."""

import asyncio
import contextlib
import uuid
from collections.abc import Callable
from typing import Any

import distributed
from distributed import Client

from .._workers import versions


def get_client(client: Client | None) -> Client:
    """Unlike XGBoost's function, this needs a default client only if none is given."""
    if not isinstance(client, Client | None):
        raise TypeError(f"`client` must be a distributed.Client or None, not {type(client)}.")
    return client or distributed.get_client()


class _Loader(distributed.WorkerPlugin):
    """Unpickling this imports Shardwood."""

    name = "shardwood"
    idempotent = True


def load_plugin(client: Client | None = None) -> Any:
    """Load Shardwood on every worker, and on those that join later.

    The functions of this package call it themselves. ``xgboost.dask`` needs it before it can use
    ``tree_method="shard_hist"``. With an asynchronous client, await the result.
    """
    return get_client(client).register_plugin(_Loader())


def introduce(dask_worker: distributed.Worker) -> tuple[str, str]:
    return dask_worker.id, versions()


async def survey(
    client: Client, question: Callable[..., Any], workers: list[str], deadline: float
) -> dict[str, Any]:
    """Run `question` on each worker. Return its answer, or the exception that came instead."""

    async def ask(worker: str) -> Any:
        answers = await asyncio.wait_for(client.run(question, workers=[worker]), deadline)
        return answers[worker]

    answers = await asyncio.gather(*map(ask, workers), return_exceptions=True)
    return dict(zip(workers, answers, strict=True))


async def evict(workers: list[str], patience: float, dask_scheduler: distributed.Scheduler) -> None:
    """On the scheduler: close workers, after moving their data if they still answer."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(dask_scheduler.retire_workers(workers, close_workers=True), patience)
    for worker in workers:
        await dask_scheduler.remove_worker(worker, stimulus_id=f"shardwood-{uuid.uuid4().hex}")
