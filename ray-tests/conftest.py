"""Starts one Ray node on loopback, with everything off that would contact another host."""

import os
import socket
import tempfile
from pathlib import Path

# Ray's files and results. pytest's own folders would make the paths of its sockets too long.
HOME = tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True)
# Even with usage statistics off, Ray asks the metadata servers of three clouds where it runs,
# unless this file tells it.
Path(HOME.name, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
os.environ.update(
    HOME=HOME.name,
    OMP_WAIT_POLICY="passive",
    RAY_USAGE_STATS_ENABLED="0",
    # Makes 127.0.0.1 the node's address, on Linux too. Otherwise Ray opens a socket towards a
    # public DNS server to find its own.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.2",  # Each round's report waits for one such check.
)
for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS", "RAY_REDIS_ADDRESS"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
import ray  # noqa: E402

import shardwood  # noqa: E402, F401

# Ray's workers must get Shardwood from the training function, as they would on another machine.
del os.environ["SHARDWOOD_IMPORT"]


@pytest.fixture(scope="session", autouse=True)
def cluster():
    with HOME, socket.socket() as reserved:
        # Even without a dashboard, Ray Train would poll the dashboard's port, which may be another
        # program's. If that port is taken, Ray starts no API server and has nothing to poll.
        reserved.bind(("127.0.0.1", 0))
        ray.init(
            address="local",
            num_cpus=4,
            num_gpus=0,
            resources={"TPU": 0},  # If it found one, it would ask a metadata server about it.
            object_store_memory=200 << 20,
            include_dashboard=False,
            dashboard_host="127.0.0.1",
            dashboard_port=reserved.getsockname()[1],
            _temp_dir=HOME.name,
        )
        try:
            yield
        finally:
            ray.shutdown()
