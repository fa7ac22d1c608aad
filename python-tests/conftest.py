import os

# OpenMP reads these when it loads. Spinning threads would starve each other under pytest-xdist.
os.environ.setdefault("OMP_NUM_THREADS", "2")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest
from hypothesis import HealthCheck, settings

import shardwood
from support import LOGICAL_GPUS, set_switch

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

HAS_GPU = shardwood.visible_gpus() > 0
# Shards go to several devices even on a small machine: see docs/testing.md.
set_switch("cpu_devices", 3)
set_switch("cpu_spills", 1)  # It acts only on boosters that set max_gpu_memory.
if 0 < shardwood.visible_gpus() < LOGICAL_GPUS:
    set_switch("logical_gpus", LOGICAL_GPUS)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the full-size cases")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")
    config.addinivalue_line("markers", "nccl: starts real NCCL ranks, which takes seconds")
    config.addinivalue_line("markers", "slow: a full-size case, which runs only with --slow")
    if os.environ.get("SHARDWOOD_TEST_REQUIRE_GPU") and not HAS_GPU:
        raise pytest.UsageError("The GPU tests were asked for, but Shardwood sees no GPU.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("no GPU")
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    return request.param
