"""Keeps the workers of one machine off each other's GPUs.

By default a process starts from the first GPU that it sees, and takes more as the data grows. So
workers that see the same GPUs would overlap, and NCCL refuses two ranks on one GPU.
"""

import collections
import json
from collections.abc import Hashable, Sequence
from typing import Any

from xgboost import Booster, collective

from .._estimator_matrices import PLACEMENT_PARAMETERS
from .._machine import gpu_uuids
from ._all_gather import all_gather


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


def asked_placement(params: dict[str, Any], model: Booster | None) -> dict[str, Any]:
    """Return what the user has asked for: in the parameters, or else in the model to continue."""
    stored = settings_of(model)
    if _names_gpus(params):
        stored.pop("n_gpus", None)  # As in a booster, a new list replaces the earlier count.
    return {name: v for name, v in (stored | params).items() if name in PLACEMENT_PARAMETERS}


def _names_gpus(settings: dict[str, Any]) -> bool:
    return bool(str(settings.get("gpu_ids", "")).strip("[]() "))


def leaves_gpus_open(settings: dict[str, Any]) -> bool:
    """A bad value counts as a choice, so that the booster gets to report it."""
    return (
        str(settings.get("n_gpus", -1)) == "-1"
        and not _names_gpus(settings)
        and settings.get("device", "") in ("", "cuda", "gpu")
    )


def gpu_params(settings: dict[str, Any], ordinals: Sequence[int]) -> dict[str, Any]:
    """Return the parameters that keep a booster with these `settings` on a worker's own GPUs."""
    if not ordinals:
        return {}
    if leaves_gpus_open(settings):
        # A booster refuses a list with more GPUs than it has shards.
        n_shards = str(settings.get("n_shards", 0))
        most = int(n_shards) if n_shards.isdecimal() else 0
        return {"gpu_ids": ",".join(map(str, ordinals[: most or None]))}
    n_gpus = str(settings.get("n_gpus"))
    if n_gpus.isdecimal() and int(n_gpus) > 0 and not _names_gpus(settings):
        return {"gpu_ids": ",".join(map(str, ordinals)), "n_gpus": n_gpus}
    return {}


def divide_gpus(settings: dict[str, Any], given: Sequence[int] | None) -> Sequence[int]:
    """Return this worker's ordinals. All workers must call this together.

    `given` are those that the cluster's manager has set aside for this worker, if any.
    """
    seen = all_gather(gpu_uuids() if leaves_gpus_open(settings) and not given else [])
    return given or deal_gpus(seen)[collective.get_rank()]
