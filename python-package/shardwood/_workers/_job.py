"""What the driver tells the workers."""

import dataclasses
import math
from typing import Any

import xgboost
from xgboost.collective import Config

from .._library import LIBRARY, call_for_json
from ._parts import Part

DEFAULT_TIMEOUT = 600  # The default of shard_timeout.


@dataclasses.dataclass
class Job:
    """What is the same on all workers."""

    params: dict[str, Any]
    # A share's number and its name.
    evals: list[tuple[int, str]] = dataclasses.field(default_factory=list)
    # The other arguments of `xgboost.train`. A custom metric sees the rows of all workers.
    arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    global_config: dict[str, Any] = dataclasses.field(default_factory=xgboost.get_config)


@dataclasses.dataclass
class Share:
    """One worker's rows of one matrix."""

    # Training empties this list once it has built the matrix, so that the parts can be freed.
    parts: list[Part]
    # Each part's place among those of all workers, as anything that can be sorted. Parts with equal
    # numbers, or with none, come by rank, and then as they are listed.
    numbers: list[Any] | None = None
    # Arguments of `DMatrix` that are not cut by rows, such as `missing` and `feature_types`.
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    # Whether the user's functions may ask no more of the matrix than of a `QuantileDMatrix`.
    bins_only: bool = False


def versions() -> str:
    own = call_for_json(LIBRARY.ShardwoodBuildInfo)["version"]
    return f"Shardwood {own} and XGBoost {xgboost.__version__}"


def runs_on_shardwood(params: dict[str, Any]) -> bool:
    is_named = "shard_hist" in f"{params.get('tree_method')} {params.get('updater')}"
    return is_named and params.get("booster") != "gblinear"


def with_defaults(params: dict[str, Any], config: Config | None) -> tuple[dict[str, Any], Config]:
    """Return copies with a tree method, and with a timeout for Shardwood and the communicator."""
    params = {name: value for name, value in params.items() if value is not None}
    config = config or Config()
    given = params.get("shard_timeout", DEFAULT_TIMEOUT)
    if not 0 < float(given) <= 1e9:
        raise ValueError(f"shard_timeout must be a positive number of seconds, not {given}.")
    timeout = config.timeout or math.ceil(float(given))
    if params.setdefault("tree_method", "shard_hist") == "shard_hist":
        params.setdefault("shard_timeout", timeout)
    return params, dataclasses.replace(config, timeout=timeout)
