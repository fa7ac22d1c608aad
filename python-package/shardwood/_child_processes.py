"""Passes Shardwood on to the processes that this one starts, such as joblib's workers.

A new process inherits no imports, but it inherits the environment, for _shardwood_startup.py.
"""

import os
import sys

IMPORT_VARIABLE = "SHARDWOOD_IMPORT"
ACCEL_VARIABLE = "SHARDWOOD_ACCEL"


def pass_on(variable: str, value: str = "1") -> None:
    if os.environ.get(variable) == value:
        return
    os.environ[variable] = value
    # joblib keeps its workers for as long as they are asked for with the same arguments. Without
    # its record of those, it starts new ones for the next job, and does not disturb a running one.
    if (executor := sys.modules.get("joblib.executor")) is not None:
        vars(executor)["_executor_args"] = {}
