"""What Shardwood does on the scheduler, and on the workers outside a training."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator, Callable
from typing import Any

import dask
import distributed
import xgboost
from distributed import Client
from xgboost.collective import Config
from xgboost.tracker import RabitTracker

from .._compat import dask_names
from .._library import LIBRARY, call_for_json

_XGBOOST = dask_names()
DEFAULT_DEADLINE = 600  # The default of shard_timeout.
_trackers: dict[str, RabitTracker] = {}  # In the scheduler's process.


class WorkerError(xgboost.core.XGBoostError):
    """A training has failed because of the workers whose addresses are in `workers`."""

    def __init__(self, message: str, workers: list[str] | None = None) -> None:
        super().__init__(message)
        self.workers = workers or []


class _Loader(distributed.WorkerPlugin):
    """Unpickling this imports Shardwood."""

    name = "shardwood"
    idempotent = True


def load_plugin(client: Client | None = None) -> Any:
    """Load Shardwood on every worker, and on those that join later.

    The functions of this package call it themselves. ``xgboost.dask`` needs it before it can use
    ``tree_method="shard_hist"``. With an asynchronous client, await the result.
    """
    return _XGBOOST.get_client(client).register_plugin(_Loader())


def versions() -> str:
    own = call_for_json(LIBRARY.ShardwoodBuildInfo)["version"]
    return f"Shardwood {own} and XGBoost {xgboost.__version__}"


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


def _start_tracker(name: str, n_workers: int, host: str, port: int, timeout: int) -> dict[str, Any]:
    _trackers[name] = RabitTracker(n_workers, host, port, sortby="task", timeout=timeout)
    _trackers[name].start()
    return _trackers[name].worker_args()


async def _stop_tracker(name: str) -> None:
    # One that still waits for a worker reports its own stopping as an error.
    with contextlib.suppress(xgboost.core.XGBoostError):
        await asyncio.to_thread(_trackers.pop(name).free)


def _chosen_address(config: Config) -> tuple[str | None, int]:
    """Return the host and the port that the user wants for the tracker: None and 0 for any."""
    in_dask_config = dask.config.get("xgboost", default=None)
    if _XGBOOST.address_from_dask_config is not None:
        return _XGBOOST.address_from_dask_config(in_dask_config, config)
    if in_dask_config:
        raise ValueError(
            f"Dask's configuration has xgboost={in_dask_config}, which XGBoost 3.5 has removed. "
            "Remove it, and pass coll_cfg=xgboost.collective.Config(tracker_host_ip=...)."
        )
    return config.tracker_host_ip, config.tracker_port or 0


@contextlib.asynccontextmanager
async def tracker(client: Client, n_workers: int, config: Config) -> AsyncIterator[dict[str, Any]]:
    """Run XGBoost's tracker on the scheduler, and yield the arguments for its workers.

    The one that ``xgboost.dask`` starts cannot be stopped, and would outlive a failed training.
    """
    host, port = _chosen_address(config)
    if host is None:
        host = distributed.comm.get_address_host(client.scheduler.address).strip("/:")
    name = uuid.uuid4().hex
    timeout = config.tracker_timeout or 0
    arguments = await client.run_on_scheduler(_start_tracker, name, n_workers, host, port, timeout)
    try:
        yield config.get_comm_config(arguments)
    finally:
        await client.run_on_scheduler(_stop_tracker, name)


async def evict(workers: list[str], patience: float, dask_scheduler: distributed.Scheduler) -> None:
    """On the scheduler: close workers, after moving their data if they still answer."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(dask_scheduler.retire_workers(workers, close_workers=True), patience)
    for worker in workers:
        await dask_scheduler.remove_worker(worker, stimulus_id=f"shardwood-{uuid.uuid4().hex}")
