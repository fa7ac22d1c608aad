"""Callbacks that run inside Spark's tasks. Spark must be given this file."""

import json
import os
import signal
import threading
from pathlib import Path

import psutil
import xgboost as xgb

import shardwood


class Mishap(xgb.callback.TrainingCallback):
    """The second worker raises, dies or stalls in round 2. Each leaves its process id."""

    def __init__(self, kind, folder):
        super().__init__()
        self.kind, self.folder = kind, Path(folder)

    def before_training(self, model):
        (self.folder / str(os.getpid())).touch()
        return model

    def after_iteration(self, model, epoch, evals_log):
        if epoch == 2 and xgb.collective.get_rank() == 1:
            if self.kind == "raise":
                raise KeyError("a callback's own")
            if self.kind == "kill executor":
                next(each for each in psutil.Process().parents() if each.name() == "java").kill()
            if self.kind == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            (self.folder / "stalled").touch()
            threading.Event().wait()
        return False


class OwnNcclHost(xgb.callback.TrainingCallback):
    """NCCL lets processes share a GPU if it takes them for different machines."""

    def before_training(self, model):
        os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_HOSTID=f"task{os.getpid()}")
        return model


class RecordStats(xgb.callback.TrainingCallback):
    """Each worker writes down its counters after a tenth of the rounds, and after the last."""

    def __init__(self, rounds, folder):
        super().__init__()
        self.names, self.folder = {rounds // 10: "early", rounds - 1: "late"}, Path(folder)

    def after_iteration(self, model, epoch, evals_log):
        if epoch in self.names:
            record = shardwood.stats() | {"resident": psutil.Process().memory_info().rss}
            path = self.folder / f"{self.names[epoch]}-{xgb.collective.get_rank()}"
            path.write_text(json.dumps(record))
        return False

    def read(self):
        """Return the early and the late record of each worker."""
        early, late = (
            [json.loads(path.read_text()) for path in sorted(self.folder.glob(f"{name}-*"))]
            for name in ("early", "late")
        )
        return list(zip(early, late, strict=True))
