import os
import re
from pathlib import Path

# OpenMP reads these when it loads. Spinning threads would starve each other under pytest-xdist.
os.environ.setdefault("OMP_NUM_THREADS", "2")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest
from hypothesis import HealthCheck, settings

import shardwood
from support import LOGICAL_GPUS, set_switch

# A test's child process starts with XGBoost alone, unless the test says otherwise.
del os.environ["SHARDWOOD_IMPORT"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

REQUIRE_GPU = bool(os.environ.get("SHARDWOOD_TEST_REQUIRE_GPU"))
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
    if REQUIRE_GPU and not HAS_GPU:
        raise pytest.UsageError("The GPU tests were asked for, but Shardwood sees no GPU.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("no GPU")
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


def fail_a_skipped_gpu_test(report):
    """Under `make test-gpu`, no test may be skipped for want of CuPy or of XGBoost's CUDA code."""
    if REQUIRE_GPU and report.skipped and isinstance(report.longrepr, tuple):
        *_, reason = report.longrepr
        if re.search("cupy|without CUDA", reason, re.IGNORECASE):
            report.outcome = "failed"
            report.longrepr = f"The GPU tests were asked for, but this one cannot run. {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_a_skipped_gpu_test((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_a_skipped_gpu_test((yield))


@pytest.fixture
def other_xgboost():
    """A function from "3.4" or "cpu" to the folder that holds that build, for PYTHONPATH."""
    parent = os.environ.get("SHARDWOOD_TEST_XGBOOSTS") or Path(__file__).parents[1] / ".venv"

    def find(name):
        folder = Path(parent, f"xgboost-{name}").resolve()
        if not folder.exists():
            pytest.skip(f"{folder} is not there")
        return folder

    return find


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    return request.param
