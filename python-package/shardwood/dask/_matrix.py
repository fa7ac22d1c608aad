"""A matrix on a cluster, whose partitions know their global rows."""

import asyncio
import inspect
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import xgboost.dask
from distributed import Client, Future

from .._chunks import to_host
from .._workers import Share
from ._align import align, compute_blocks, survey_chunks, unify_categories
from ._cluster import get_client
from ._queries import keep_queries_whole


class _MatrixOptions(TypedDict, total=False):
    """For type checkers, from which XGBoost's decorator hides the constructor's parameters."""

    weight: Any
    base_margin: Any
    missing: float | None
    silent: bool
    feature_names: Sequence[str] | None
    feature_types: Sequence[str] | None
    group: Any
    qid: Any
    label_lower_bound: Any
    label_upper_bound: Any
    feature_weights: Any
    enable_categorical: bool


class DaskDMatrix(xgboost.dask.DaskDMatrix):
    """Takes the arguments of :py:class:`xgboost.dask.DaskDMatrix`.

    The collections may be chunked differently: rows are matched by position. Categories that differ
    between partitions become their sorted union.
    With `qid`, training sorts the rows by it, stably. The matrix belongs to no set of workers, so
    they may change between two uses.
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            client: Client | None,
            data: Any,
            label: Any = None,
            **options: Unpack[_MatrixOptions],
        ) -> None: ...

    else:

        def __init__(self, client: Client | None, *arguments: Any, **options: Any) -> None:
            client = get_client(client)
            with client.as_current():  # XGBoost would fail if no client is the default.
                super().__init__(client, *arguments, **options)

    async def _map_local_data(  # type: ignore[override]
        self, *, client: Client, weights: Any, feature_weights: Any, **given: Any
    ) -> Self:
        given = {name: v for name, v in (given | {"weight": weights}).items() if v is not None}
        for name, value in given.items():
            if not isinstance(value, da.Array | dd.DataFrame | dd.Series):
                raise TypeError(f"`{name}` must be a Dask collection, not {type(value).__name__}.")
        # Together, so that what they have in common is computed once.
        for kind in (da.Array, dd.DataFrame | dd.Series):
            if alike := {name: value for name, value in given.items() if isinstance(value, kind)}:
                given.update(zip(alike, client.persist(list(alike.values())), strict=True))
        await self._arrange(client, {name: compute_blocks(client, v) for name, v in given.items()})
        if dask.is_dask_collection(feature_weights):
            feature_weights = to_host(await client.compute(feature_weights))
        self.feature_weights = feature_weights
        return self

    async def _arrange(self, client: Client, blocks: dict[str, list[Future]]) -> None:
        """Make the parts from the chunks of each field."""
        surveyed = await asyncio.gather(*(survey_chunks(client, *each) for each in blocks.items()))
        fields = dict(zip(blocks, surveyed, strict=True))
        unify_categories(client, fields["data"])
        self._parts, self._starts = align(client, fields), fields["data"].starts
        self._given = self._parts, self._starts  # Predictions come in this order.
        if "qid" in fields:
            self._parts, self._starts, in_order = await keep_queries_whole(client, *self._given)
            if in_order:
                self._given = self._parts, self._starts
        self.partition_order = {part.key: index for index, part in enumerate(self._parts)}
        self.worker_map = defaultdict(list)
        for part, holders in zip(self._parts, await self._locate(client), strict=True):
            self.worker_map[holders[0]].append(part)

    def num_row(self) -> int:
        """Return the number of rows in all partitions."""
        return int(self._starts[-1])

    async def _locate(self, client: Client) -> list[list[str]]:
        """Return each part's holders, once Dask has recomputed what was lost with a worker."""
        while True:
            # `distributed.wait` would hang on the event loop of the default client, if another.
            async for part in distributed.as_completed(self._parts, loop=client.loop):
                if part.status in ("error", "cancelled"):
                    await part  # Raises its error.
            found = await client.scheduler.who_has(keys=[part.key for part in self._parts])
            holders = [sorted(found[part.key]) for part in self._parts]
            if all(holders):
                return holders
            await asyncio.sleep(0.05)  # The client has not heard of the loss yet.

    async def _deal(self, client: Client, workers: list[str]) -> dict[str, list[int]]:
        """Return each worker's parts. They stay where they are, up to an even share of the rows."""
        holders = await self._locate(client)
        sizes = np.diff(self._starts).tolist()
        share = self.num_row() / len(workers)
        dealt: dict[str, list[int]] = {worker: [] for worker in workers}
        rows = dict.fromkeys(workers, 0)
        idle = len(workers)
        for done, index in enumerate(sorted(range(len(sizes)), key=lambda i: -sizes[i])):
            must_spread = len(sizes) - done <= idle
            fitting = [
                worker
                for worker in holders[index]
                if worker in dealt
                and (
                    not dealt[worker]
                    or (not must_spread and rows[worker] + sizes[index] / 2 < share)
                )
            ]
            worker = min(fitting or workers, key=lambda w: (rows[w], len(dealt[w])))
            idle -= not dealt[worker]
            dealt[worker].append(index)
            rows[worker] += sizes[index]
        return {worker: sorted(indices) for worker, indices in dealt.items()}

    def _options(self) -> dict[str, Any]:
        names = ("missing", "feature_names", "feature_types", "feature_weights")
        return {name: getattr(self, name) for name in (*names, "enable_categorical")}

    def _share(self, indices: list[int]) -> tuple[Share, list[Future]]:
        """Return a worker's share without its parts, and the parts."""
        share = Share([], indices, self._options(), bins_only=self.is_quantile)
        return share, [self._parts[index] for index in indices]


class DaskQuantileDMatrix(DaskDMatrix, xgboost.dask.DaskQuantileDMatrix):  # type: ignore[misc]
    """Takes the arguments of :py:class:`xgboost.dask.DaskQuantileDMatrix`.

    A new model's workers hold only the bins of its training rows, whatever its callbacks and
    functions. The model is that of a :py:class:`DaskDMatrix`.
    """

    if TYPE_CHECKING:

        def __init__(
            self,
            client: Client | None,
            data: Any,
            label: Any = None,
            *,
            max_bin: int | None = None,
            ref: DaskDMatrix | None = None,
            max_quantile_batches: int | None = None,
            **options: Unpack[_MatrixOptions],
        ) -> None: ...


# The constructor only passes its arguments on, so `help` and `inspect` should show XGBoost's.
for _kind in (DaskDMatrix, DaskQuantileDMatrix):
    _stock_signature = inspect.signature(getattr(xgboost.dask, _kind.__name__))
    _kind.__signature__ = _stock_signature  # type: ignore[attr-defined]


async def adopt(client: Client, matrix: xgboost.dask.DaskDMatrix) -> DaskDMatrix:
    """Return Shardwood's matrix for one of XGBoost's. They share the partitions' memory."""
    if isinstance(matrix, DaskDMatrix):
        return matrix
    parts = [part for own in matrix.worker_map.values() for part in own]
    parts.sort(key=lambda part: matrix.partition_order[part.key])
    names = await client.submit(list, parts[0])
    twin = object.__new__(DaskDMatrix)
    vars(twin).update(vars(matrix))
    await twin._arrange(
        client, {name: client.map(operator.itemgetter(name), parts) for name in names}
    )
    twin.feature_weights = to_host(matrix.feature_weights)
    return twin
