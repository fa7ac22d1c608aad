"""What the tests on Dask share."""

import contextlib
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import xgboost as xgb
from distributed import Client, LocalCluster, WorkerPlugin

import shardwood
from shardwood import dask as sdask
from shardwood.dask import _reservation
from support import REFERENCE, model_of, train

CPU = {"tree_method": "shard_hist", "n_gpus": 0, "max_depth": 3, "shard_timeout": 60}
SAMPLED = CPU | {"subsample": 0.7, "bootstrap": True, "colsample_bynode": 0.8}


class OwnNcclHost(WorkerPlugin):
    """NCCL lets processes share a GPU if it takes them for different machines."""

    def setup(self, worker):
        os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_HOSTID=worker.id)


@contextlib.contextmanager
def cluster_of(n_workers):
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            memory_limit=0,
        ) as cluster,
        Client(cluster) as client,
    ):
        if shardwood.visible_gpus() > 0:
            client.register_plugin(OwnNcclHost())
        yield client


class WorldIs(xgb.callback.TrainingCallback):
    """Fails unless the world has this size, and the plugin grows trees on each of its workers."""

    def __init__(self, size):
        super().__init__()
        self.size = size

    def before_training(self, model):
        assert xgb.collective.get_world_size() == self.size
        self.trees = shardwood.stats()["trees_grown"]
        return model

    def after_training(self, model):
        assert shardwood.stats()["trees_grown"] > self.trees
        return model


def total(client, counter):
    """The sum of one of the plugin's counters over the workers."""
    return sum(each[counter] for each in client.run(shardwood.stats).values())


def count_reservations(client):
    """How many trainings have the cluster's workers, or wait for them."""
    return client.run_on_scheduler(lambda: len(_reservation._reservations))


def chunked(array, sizes):
    """A Dask array with row chunks of these sizes, empty ones too."""
    starts = np.cumsum([0, *sizes])
    assert starts[-1] == array.shape[0]
    blocks = [array[start : start + size] for start, size in zip(starts, sizes, strict=False)]
    name = f"chunked-{dask.base.tokenize(blocks)}"
    graph = {(name, i, *[0] * (array.ndim - 1)): block for i, block in enumerate(blocks)}
    return da.Array(graph, name, (tuple(sizes), *[(n,) for n in array.shape[1:]]), meta=array[:0])


def with_own_categories(frame, sizes):
    """A Dask frame in which each partition knows only the categories that it holds."""
    starts = np.cumsum([0, *sizes])
    pieces = [frame.iloc[start : start + size] for start, size in zip(starts, sizes, strict=False)]
    for name in frame.select_dtypes("category"):
        pieces = [p.assign(**{name: p[name].cat.remove_unused_categories()}) for p in pieces]
    meta = dd.utils.clear_known_categories(frame.iloc[:0])
    return dd.from_delayed(list(map(dask.delayed, pieces)), meta=meta, verify_meta=False)


def train_on(client, params, matrix, rounds=3, world=None, callbacks=(), **options):
    callbacks = [WorldIs(world or len(client.nthreads())), *callbacks]
    return sdask.train(
        client, params, matrix, rounds, callbacks=callbacks, verbose_eval=False, **options
    )


def assert_as_in_one_process(client, params, spread, whole, rounds=3, world=None, **options):
    """`spread` and `whole` are lists of the same matrices. The first is trained on."""
    names = [f"set{i}" for i in range(len(whole))]
    history = {}
    evals = list(zip(whole, names, strict=True))
    expected = train(
        params | REFERENCE, whole[0], rounds, evals=evals, evals_result=history, **options
    )
    evals = list(zip(spread, names, strict=True))
    result = train_on(client, params, spread[0], rounds, world, evals=evals, **options)
    assert model_of(result["booster"]) == model_of(expected)
    assert result["history"] == history
    return result["booster"]
