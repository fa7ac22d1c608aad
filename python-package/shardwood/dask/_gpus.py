"""Keeps the workers of one machine off each other's GPUs.

By default a process starts from the first GPU that it sees, and takes more as the data grows. So
workers that see the same GPUs would overlap, and NCCL refuses two ranks on one GPU. Here the client
asks each worker which GPUs it sees, and gives it a `gpu_ids` of its own.
"""

import asyncio
import collections
import json
import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import distributed
from distributed import Client
from xgboost import Booster

from .._machine import gpu_uuids
from ._cluster import WorkerError, survey

# The value of `gpu_ids` for each worker that needs one, by the worker's identity.
type GpuIds = dict[str, str]

# In a worker's process: the copies that `on_own_gpus` has made of each booster, by their `gpu_ids`.
_copies: weakref.WeakKeyDictionary[Booster, dict[str, Booster]] = weakref.WeakKeyDictionary()
_copies_lock = threading.Lock()


def deal_gpus(seen: Sequence[Sequence[Hashable]]) -> list[list[int]]:
    """Given the UUIDs that each worker sees, in its order, return the ordinals that it should use.

    No GPU is dealt twice. An empty list leaves a worker to the default: either nobody else sees its
    GPUs, or there are more workers than GPUs and none is left.
    """
    seen_by = collections.Counter(gpu for own in seen for gpu in own)
    first_for = collections.Counter(own[0] for own in seen if own)
    contested = [index for index, own in enumerate(seen) if any(seen_by[gpu] > 1 for gpu in own)]
    dealt: list[list[int]] = [[] for _ in seen]
    taken: set[Hashable] = set()
    # Those with the least choice go first.
    for index in sorted(contested, key=lambda i: (len(seen[i]), first_for[seen[i][0]])):
        own = seen[index]
        # dask-cuda shows each worker all GPUs, with the one that is meant for it first.
        has_own_first = first_for[own[0]] == 1
        count = 1 if has_own_first else max(1, len(own) // max(seen_by[gpu] for gpu in own))
        dealt[index] = [ordinal for ordinal, gpu in enumerate(own) if gpu not in taken][:count]
        taken.update(own[ordinal] for ordinal in dealt[index])
    return dealt


def settings_of(booster: Booster | None) -> dict[str, Any]:
    """Return Shardwood's parameters as the booster stores them. A stock booster has none."""
    if booster is None:
        return {}
    return json.loads(booster.save_config())["learner"]["gradient_booster"].get("shard_param", {})


def _leaves_gpus_open(settings: dict[str, Any]) -> bool:
    """A bad value counts as a choice, so that the booster gets to report it."""
    return (
        str(settings.get("n_gpus", -1)) == "-1"
        and not str(settings.get("gpu_ids", "")).strip("[]() ")
        and settings.get("device", "") in ("", "cuda", "gpu")
    )


async def _look(dask_worker: distributed.Worker) -> tuple[str, list[bytes]]:
    # Starting CUDA can take seconds, during which the worker must go on answering the scheduler.
    return dask_worker.id, await asyncio.to_thread(gpu_uuids)


async def choose_gpus(client: Client, settings: dict[str, Any], deadline: float) -> GpuIds:
    """Deal the cluster's GPUs to its workers, unless a booster's `settings` say where it runs.

    All workers count, also those without rows, so that each has the same GPUs in every call.
    """
    if not _leaves_gpus_open(settings):
        return {}
    seen: dict[str, list[bytes]] = {}
    answers = await survey(client, _look, sorted(await client.nthreads()), deadline)
    for worker, answer in answers.items():
        if not isinstance(answer, BaseException):
            seen[answer[0]] = answer[1]
        elif worker in await client.nthreads():  # One that has left needs no GPU.
            raise WorkerError(f"Worker {worker} could not list its GPUs: {answer!r}", [worker])
    # A booster refuses a list with more GPUs than it has shards.
    n_shards = str(settings.get("n_shards", 0))
    most = int(n_shards) if n_shards.isdecimal() else 0
    return {
        worker: ",".join(map(str, ordinals[: most or None]))
        for worker, ordinals in zip(seen, deal_gpus(list(seen.values())), strict=True)
        if ordinals
    }


def own_gpus(dealt: GpuIds) -> dict[str, str]:
    """On a worker: return the parameter that names its GPUs, if it was dealt any."""
    gpu_ids = dealt.get(distributed.get_worker().id) if dealt else None
    return {"gpu_ids": gpu_ids} if gpu_ids else {}


def on_own_gpus(booster: Booster, dealt: GpuIds) -> Booster:
    """On a worker: return a booster that predicts on this worker's GPUs.

    Other tasks use the given booster at the same time, and Dask may send it on to other workers.
    So the setting goes into a copy, which is made once and freed with the original.
    """
    params = own_gpus(dealt)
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
