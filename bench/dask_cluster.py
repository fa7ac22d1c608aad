"""The cluster on which the Dask benchmarks run."""

import contextlib
import logging
from collections.abc import Iterator

from distributed import Client, LocalCluster


@contextlib.contextmanager
def local_cluster(n_workers: int) -> Iterator[Client]:
    """Start processes of one thread each, on loopback. They never spill their partitions."""
    with (
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            memory_limit=0,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client
