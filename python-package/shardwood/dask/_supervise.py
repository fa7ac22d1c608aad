"""Watches a training's tasks, and tells which worker is to blame if it fails."""

import asyncio
import time
from typing import Any

from distributed import Client, Future

from .._workers import Failure, WorkerError, blame, name_workers
from ._cluster import evict

POLL_SECONDS = 0.5
GRACE_SECONDS = 5.0  # For the other workers to notice a failure and leave.


async def _outcome(task: Future) -> Any:
    try:
        return await task
    except (Exception, asyncio.CancelledError) as error:  # Dask could not run it.
        return Failure(f"{type(error).__name__}: {error}")


async def _watch(client: Client, tasks: dict[str, Future]) -> tuple[dict[str, Any], list[str]]:
    """Return the outcomes in the order of their arrival, and the workers that died."""
    waiting = {asyncio.ensure_future(_outcome(task)): worker for worker, task in tasks.items()}
    outcomes: dict[str, Any] = {}
    dead: list[str] = []
    give_up = float("inf")
    try:
        while waiting and time.monotonic() < give_up:
            done, _ = await asyncio.wait(
                waiting, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            outcomes |= {waiting.pop(each): each.result() for each in done}
            if not done:
                alive = await client.nthreads()
                for each in [each for each, worker in waiting.items() if worker not in alive]:
                    dead.append(waiting.pop(each))
                    each.cancel()
            if dead or outcomes:
                failed = dead or any(isinstance(each, Failure) for each in outcomes.values())
                give_up = min(give_up, time.monotonic() + GRACE_SECONDS) if failed else give_up
    finally:
        for each in waiting:
            each.cancel()
        await client.cancel(list(tasks.values()))
    return outcomes, dead


async def supervise(client: Client, tasks: dict[str, Future], deadline: int) -> bytes:
    """Return the first rank's result, or raise `WorkerError`."""
    outcomes, dead = await _watch(client, tasks)
    if dead:
        message = f"{name_workers(dead)} died or left the cluster during the training."
        raise WorkerError(message, dead)
    failures = {worker: each for worker, each in outcomes.items() if isinstance(each, Failure)}
    if not failures:
        return next(each for each in outcomes.values() if each is not None)

    if error := blame(failures):
        raise error
    first = next(iter(failures.values()))
    silent = [worker for worker in tasks if worker not in outcomes]
    blamed = silent or list(outcomes)[-1:]
    message = (
        f"{name_workers(blamed)} stalled, or could not be reached: the others waited up to "
        f"{deadline} seconds. shard_timeout sets that deadline."
    )
    if silent and first.connected:
        # A thread cannot be stopped, and any later task might queue behind it.
        await client.run_on_scheduler(evict, silent, GRACE_SECONDS)
        message += " What had stalled has been removed from the cluster."
    raise first.as_error(message, blamed)
