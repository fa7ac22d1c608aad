"""Builds a worker's matrices from its parts."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import xgboost
from xgboost import collective

from .._chunks import to_host
from .._estimator_matrices import by_xgboost, has_foreign_callback
from .._passes import Passes
from .._sharded_dmatrix import ShardedDMatrix
from ._global_rows import GlobalRows, agree_on_rows
from ._job import Job, Share, runs_on_shardwood
from ._parts import Part, join


class _WorkerMatrix(ShardedDMatrix):
    """Knows its global rows before it is filled, so that its shards are laid out only once."""

    def __init__(self, rows: GlobalRows, data: list[Any], **options: Any) -> None:
        self._global_rows = rows
        super().__init__(data, **options)

    def _fill(self, passes: Passes, ref: xgboost.DMatrix | None) -> None:
        self._global_rows.declare(self)
        super()._fill(passes, ref)


class _WorkerQuantiles(_WorkerMatrix):
    """Answers what a `QuantileDMatrix` does, such as `get_data`, from its bins."""

    _keeps = "quantiles"


def _needs_values(job: Job, share: Share) -> bool:
    """Whether a training may ask more of its training matrix than bins can answer."""
    # An earlier model's thresholds lie between the cuts, and XGBoost's updaters read values.
    if job.arguments.get("xgb_model") is not None or job.params.get("updater"):
        return True
    if share.bins_only:
        return False
    # The user's functions get the matrix, and a callback may change max_bin or the tree method.
    is_evaluated = any(number == 0 for number, _ in job.evals)
    return bool(
        has_foreign_callback(job.arguments.get("callbacks"))
        or job.arguments.get("obj")
        or (job.arguments.get("custom_metric") and is_evaluated)
    )


def _feature_types(data: Any, given: Any, model: xgboost.Booster | None) -> Any:
    """Return the categories of the model to continue, if a frame must be recoded to them."""
    if model is None or not hasattr(data, "columns"):
        return given
    is_category = [str(dtype) == "category" for dtype in data.dtypes]
    # XGBoost takes the categories in place of the types, and then reads those from the frame.
    if given is not None and [kind == "c" for kind in given] != is_category:
        return given
    categories = model.get_categories()
    return categories if any(is_category) and not categories.empty() else given


def _on_host(parts: list[Part], name: str) -> Any:
    return join([to_host(part[name]) for part in parts])


def _stock_matrix(
    job: Job, rows: GlobalRows, parts: list[Part], options: dict[str, Any], bins_only: bool
) -> xgboost.DMatrix:
    """Build the matrix for one of XGBoost's own tree methods."""
    data = _on_host(parts, "data")
    is_hist = job.params.get("tree_method") in ("auto", "hist")
    all_have_rows = len({run.rank for run in rows.runs}) == collective.get_world_size()
    if bins_only and is_hist and all_have_rows and job.params.get("booster") != "gblinear":
        return xgboost.QuantileDMatrix(data, **options, max_bin=_max_bin(job))
    # Inside its communicator, XGBoost refuses a frame with categories but no rows. The communicator
    # belongs to this thread, so another one builds the matrix.
    with ThreadPoolExecutor(1) as outside:
        return outside.submit(by_xgboost, lambda: xgboost.DMatrix(data, **options)).result()


def _max_bin(job: Job) -> int:
    return int(job.params.get("max_bin", 256))


def _build(
    job: Job, share: Share, is_trained_on: bool, placement: dict[str, Any], n_threads: int
) -> tuple[xgboost.DMatrix, GlobalRows]:
    rows, parts = agree_on_rows(share)
    share.parts.clear()
    # XGBoost keeps the labels and the other fields in host memory.
    options = {name: _on_host(parts, name) for name in parts[0] if name != "data"}
    options |= share.options | {"nthread": n_threads}
    options["feature_types"] = _feature_types(
        parts[0]["data"], options.get("feature_types"), job.arguments.get("xgb_model")
    )
    # Evaluation walks the trees over values, so bins would only be turned back into those.
    bins_suffice = is_trained_on and not _needs_values(job, share)
    if runs_on_shardwood(job.params):
        options |= {"max_bin": _max_bin(job)} if bins_suffice else {"keep_values": True}
        kind = _WorkerQuantiles if share.bins_only else _WorkerMatrix
        return kind(rows, [part["data"] for part in parts], **options, **placement), rows
    matrix = _stock_matrix(job, rows, parts, options, bins_suffice and share.bins_only)
    rows.declare(matrix)  # A callback may yet switch to Shardwood.
    return matrix, rows


def build_matrices(
    job: Job, shares: list[Share], placement: dict[str, Any], n_threads: int
) -> list[tuple[xgboost.DMatrix, GlobalRows]]:
    """Return a matrix for each share. All workers must call this together."""
    return [
        _build(job, share, number == 0, placement, n_threads) for number, share in enumerate(shares)
    ]
