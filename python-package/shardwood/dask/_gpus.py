"""Deals the cluster's GPUs to its workers, for a training or a prediction.

The client asks each worker which GPUs it sees, and gives it some that no other gets.
"""

import asyncio
import threading
import weakref
from typing import Any

import distributed
from distributed import Client
from xgboost import Booster

from .._machine import gpu_uuids
from .._workers import WorkerError, deal_gpus, leaves_gpus_open
from ._cluster import survey

# The ordinals for each worker that needs some, by the worker's identity.
type DealtGpus = dict[str, list[int]]

# In a worker's process: the copies that `on_own_gpus` has made of each booster, by their `gpu_ids`.
_copies: weakref.WeakKeyDictionary[Booster, dict[str, Booster]] = weakref.WeakKeyDictionary()
_copies_lock = threading.Lock()


async def _look(dask_worker: distributed.Worker) -> tuple[str, list[bytes]]:
    # Starting CUDA can take seconds, during which the worker must go on answering the scheduler.
    return dask_worker.id, await asyncio.to_thread(gpu_uuids)


async def choose_gpus(client: Client, settings: dict[str, Any], deadline: float) -> DealtGpus:
    """Deal the cluster's GPUs to its workers, unless a booster's `settings` say where it runs.

    All workers count, also those without rows, so that each has the same GPUs in every call.
    """
    if not leaves_gpus_open(settings):
        return {}
    seen: dict[str, list[bytes]] = {}
    answers = await survey(client, _look, sorted(await client.nthreads()), deadline)
    for worker, answer in answers.items():
        if not isinstance(answer, BaseException):
            seen[answer[0]] = answer[1]
        elif worker in await client.nthreads():  # One that has left needs no GPU.
            raise WorkerError(f"Worker {worker} could not list its GPUs: {answer!r}", [worker])
    dealt = zip(seen, deal_gpus(list(seen.values())), strict=True)
    return {worker: ordinals for worker, ordinals in dealt if ordinals}


def own_gpus(dealt: DealtGpus) -> list[int]:
    """On a worker: return the ordinals that it was dealt, if any."""
    return dealt.get(distributed.get_worker().id, []) if dealt else []


def on_own_gpus(booster: Booster, params: dict[str, Any]) -> Booster:
    """On a worker: return a booster that predicts on the GPUs that `params` names, if any.

    Other tasks use the given booster at the same time, and Dask may send it on to other workers.
    So the setting goes into a copy, which is made once and freed with the original.
    """
    if not params:
        return booster
    with _copies_lock:
        copies = _copies.setdefault(booster, {})
        if params["gpu_ids"] not in copies:
            twin = booster.copy()
            twin.set_param(params)
            twin.num_boosted_rounds()  # Applies the parameter, before threads share the copy.
            copies[params["gpu_ids"]] = twin
        return copies[params["gpu_ids"]]
