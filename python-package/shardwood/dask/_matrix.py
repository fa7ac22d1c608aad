"""A matrix on a cluster, whose partitions know their global rows."""

import asyncio
import dataclasses
from collections import defaultdict
from typing import Any, Self

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import xgboost.dask
from distributed import Client, Future

from ._align import align, compute_chunks, unify_categories
from ._blocks import Part, to_host
from ._queries import keep_queries_whole


@dataclasses.dataclass
class Share:
    """What a worker needs, beside its parts, to build its own DMatrix."""

    begins: list[int]
    sizes: list[int]
    head: Part  # The fields without their rows.
    options: dict[str, Any]


class DaskDMatrix(xgboost.dask.DaskDMatrix):
    """Takes the arguments of :py:class:`xgboost.dask.DaskDMatrix`.

    The collections may be chunked differently: rows are matched by position. Categories that differ
    between partitions become their sorted union.
    With `qid`, training sorts the rows by it, stably. The matrix belongs to no set of workers, so
    they may change between two uses.
    """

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
        computed = await asyncio.gather(*(compute_chunks(client, *each) for each in given.items()))
        fields = dict(zip(given, computed, strict=True))
        unify_categories(client, fields["data"])
        self._head = {name: chunks.heads[chunks.filled()[0]] for name, chunks in fields.items()}
        self._parts, self._starts = align(client, fields), fields["data"].starts
        self._given = self._parts, self._starts  # Predictions come in this order.
        if "qid" in fields:
            self._parts, self._starts, in_order = await keep_queries_whole(client, *self._given)
            if in_order:
                self._given = self._parts, self._starts
        if dask.is_dask_collection(feature_weights):
            feature_weights = to_host(await client.compute(feature_weights))
        self.feature_weights = feature_weights
        self.partition_order = {part.key: index for index, part in enumerate(self._parts)}
        self.worker_map = defaultdict(list)
        for part, holders in zip(self._parts, await self._locate(client), strict=True):
            self.worker_map[holders[0]].append(part)
        return self

    def num_row(self) -> int:
        """Return the number of rows in all partitions."""
        return int(self._starts[-1])

    async def _locate(self, client: Client) -> list[list[str]]:
        """Return each part's holders, once Dask has recomputed what was lost with a worker."""
        while True:
            await distributed.wait(self._parts)
            for part in self._parts:
                if part.status != "finished":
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
        begins, sizes = self._starts[indices].tolist(), np.diff(self._starts)[indices].tolist()
        return Share(begins, sizes, self._head, self._options()), [self._parts[i] for i in indices]
