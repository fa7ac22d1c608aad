"""Keeps the workers and a tracker for one training, for no longer than its client lives.

Two trainings that each had some of the workers' threads would wait for each other. So a training
first takes a lock on each worker, the same one that ``xgboost.dask`` takes. A task on the scheduler
holds the locks and runs the tracker, because a client that is killed cannot give them back.
"""

import asyncio
import contextlib
import dataclasses
import uuid
from collections.abc import AsyncIterator
from typing import Any

import dask
import distributed
import xgboost
from distributed import Client, Scheduler
from tornado.ioloop import PeriodicCallback
from xgboost.collective import Config
from xgboost.tracker import RabitTracker

from .._compat import dask_names
from ._interrupt import cancel_once

_XGBOOST = dask_names()
_POLL_MILLISECONDS = 200
# How long the tracker outlives a training that was given up. A worker that finishes its round says
# goodbye to the tracker, and would retry for 12 seconds if that were gone. But only the tracker's
# end frees a worker that still waits for the others to join.
_LINGER_SECONDS = 5


@dataclasses.dataclass
class _Reservation:
    """One training's claim. It lives in the scheduler's process."""

    # The tracker's arguments for the workers, once it is this training's turn.
    granted: asyncio.Future[dict[str, Any]] = dataclasses.field(default_factory=asyncio.Future)
    holder: asyncio.Task[None] = dataclasses.field(init=False)
    workers_have_left: bool = False

    async def _stop(self, tracker: RabitTracker) -> None:
        # A tracker that still waits for a worker raises in both calls.
        if not self.workers_have_left:
            with contextlib.suppress(xgboost.core.XGBoostError):
                await asyncio.to_thread(tracker.wait_for, _LINGER_SECONDS)
        with contextlib.suppress(xgboost.core.XGBoostError):
            await asyncio.to_thread(tracker.free)

    async def hold(
        self, locks: Any, name: str, workers: list[str], tracker_options: dict[str, Any]
    ) -> None:
        """Take the locks and run the tracker, until this is cancelled."""
        async with contextlib.AsyncExitStack() as held:
            held.callback(locks.release, id=name)
            await locks.acquire(locks=workers, id=name, num_locks=len(workers))
            try:
                tracker = RabitTracker(len(workers), sortby="task", **tracker_options)
                held.push_async_callback(self._stop, tracker)
                tracker.start()
                self.granted.set_result(tracker.worker_args())
            except Exception as error:
                self.granted.set_exception(error)
            await asyncio.Event().wait()

    def end(self) -> None:
        self.granted.cancel()  # Ends a wait for a turn that will not come.
        cancel_once(self.holder)


_reservations: dict[str, _Reservation] = {}  # By the name of each training.


async def _request(
    name: str,
    client_id: str,
    workers: list[str],
    tracker_options: dict[str, Any],
    dask_scheduler: Scheduler,
) -> None:
    own = _reservations[name] = _Reservation()
    locks = dask_scheduler.extensions["multi_locks"]

    def end_without_client() -> None:
        if client_id not in dask_scheduler.clients:
            own.end()

    watch = PeriodicCallback(end_without_client, _POLL_MILLISECONDS)
    watch.start()
    own.holder = asyncio.create_task(own.hold(locks, name, workers, tracker_options))
    own.holder.add_done_callback(lambda _: watch.stop())
    own.holder.add_done_callback(lambda _: _reservations.pop(name))


async def _wait_for_turn(name: str) -> dict[str, Any] | None:
    """Return None if the reservation has ended first. Its client is then no longer listening."""
    granted = _reservations[name].granted
    await asyncio.wait([granted])
    return None if granted.cancelled() else granted.result()


async def _release(name: str, workers_have_left: bool) -> None:
    if own := _reservations.get(name):
        own.workers_have_left = workers_have_left
        own.end()
        if workers_have_left:
            await asyncio.wait([own.holder])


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
    is_given_up = False
    try:
        await asyncio.shield(request)
        yield config.get_comm_config(await client.run_on_scheduler(_wait_for_turn, name))
    except asyncio.CancelledError:
        is_given_up = True
        raise
    finally:
        await asyncio.wait([request])  # After an interrupt, the release must not overtake it.
        await client.run_on_scheduler(_release, name, not is_given_up)
