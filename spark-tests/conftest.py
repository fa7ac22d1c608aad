"""All tests share one Java process, and those of one file share a Spark session."""

import os

# OpenMP reads this when it loads. Spinning threads would starve Spark's tasks.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import pytest

import shardwood.spark  # noqa: F401
from sessions import running_java, session_on

# Spark's tasks must get Shardwood from the job itself, as they would on another machine.
del os.environ["SHARDWOOD_IMPORT"]


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the full-size cases")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: a full-size case, which runs only with --slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


@pytest.fixture(scope="session")
def java():
    with running_java():
        yield


@pytest.fixture(scope="module")
def spark(java, tmp_path_factory):
    with session_on("local[4]", tmp_path_factory.mktemp("spark")) as session:
        yield session
