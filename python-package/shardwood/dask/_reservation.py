"""Keeps the workers and a tracker for one training, for no longer than its client lives.

Two trainings that each had some of the workers' threads would wait for each other. So a training
first takes a lock on each worker, the same one that ``xgboost.dask`` takes. A task on the scheduler
holds the locks and runs the tracker, because a client that is killed cannot give them back.
"""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from typing import Any

import dask
import distributed
import xgboost
from distributed import Client, Scheduler
from xgboost.collective import Config
from xgboost.tracker import RabitTracker

from .._compat import dask_names

_XGBOOST = dask_names()
_POLL_SECONDS = 0.2
# In the scheduler's process, by the name of each training: the task that holds its reservation, and
# the tracker's arguments for the workers, which are there once it is this training's turn.
_reservations: dict[str, tuple[asyncio.Task[None], asyncio.Future[dict[str, Any]]]] = {}


async def _free(tracker: RabitTracker) -> None:
    # One that still waits for a worker reports its own stopping as an error.
    with contextlib.suppress(xgboost.core.XGBoostError):
        await asyncio.to_thread(tracker.free)


async def _request(
    name: str,
    client_id: str,
    workers: list[str],
    tracker_options: dict[str, Any],
    dask_scheduler: Scheduler,
) -> None:
    locks = dask_scheduler.extensions["multi_locks"]
    granted: asyncio.Future[dict[str, Any]] = asyncio.Future()

    async def hold() -> None:
        async with contextlib.AsyncExitStack() as held:
            held.callback(granted.cancel)  # Ends a wait for a turn that will not come.
            held.callback(locks.release, id=name)
            await locks.acquire(locks=workers, id=name, num_locks=len(workers))
            try:
                tracker = RabitTracker(len(workers), sortby="task", **tracker_options)
                held.push_async_callback(_free, tracker)
                tracker.start()
                granted.set_result(tracker.worker_args())
            except Exception as error:
                granted.set_exception(error)
            while client_id in dask_scheduler.clients:
                await asyncio.sleep(_POLL_SECONDS)

    task = asyncio.create_task(hold())
    task.add_done_callback(lambda _: _reservations.pop(name))
    _reservations[name] = task, granted


async def _wait_for_turn(name: str) -> dict[str, Any] | None:
    """Return None if the reservation has ended first. Its client is then no longer listening."""
    _, granted = _reservations[name]
    await asyncio.wait([granted])
    return None if granted.cancelled() else granted.result()


async def _release(name: str) -> None:
    if name in _reservations:
        task, _ = _reservations[name]
        task.cancel()
        await asyncio.wait([task])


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
async def reserve(
    client: Client, workers: list[str], config: Config
) -> AsyncIterator[dict[str, Any]]:
    """Wait until no other training has these workers, and yield the tracker's arguments for them.

    The tracker that ``xgboost.dask`` starts cannot be stopped, and would outlive a failed training.
    """
    host, port = _chosen_address(config)
    if host is None:
        host = distributed.comm.get_address_host(client.scheduler.address).strip("/:")
    options = {"host_ip": host, "port": port, "timeout": config.tracker_timeout or 0}
    name = uuid.uuid4().hex
    request = asyncio.ensure_future(
        client.run_on_scheduler(_request, name, client.id, workers, options)
    )
    try:
        await asyncio.shield(request)
        yield config.get_comm_config(await client.run_on_scheduler(_wait_for_turn, name))
    finally:
        await asyncio.wait([request])  # After an interrupt, the release must not overtake it.
        await client.run_on_scheduler(_release, name)
