"""What a worker of a cluster does in a training. Dask and Spark share it, and it imports neither.

The driver starts XGBoost's tracker, and sends each worker the same `Job`. Each worker then calls::

    outcome = train(job, shares, communicator, n_threads=..., gpus=..., is_cancelled=...)

`Job(params, evals, arguments, global_config)`
    What is the same on all workers. `with_defaults(params, config)` prepares its parameters and the
    communicator's timeout on the driver.
`Share(parts, numbers, options, bins_only)`
    This worker's rows of one matrix. `shares[0]` is trained on. A `Part` is a dict of "data",
    "label" and the other fields, for the same rows, on the host or a GPU. A share may have no part.
    `numbers` puts the parts of all workers in order, and the model is that of one process with the
    rows in that order. No query may lie on two workers.
`communicator`
    An `xgboost.collective.CommunicatorContext` that has not been entered. `train` enters it, and
    always leaves it, which frees the other workers after a failure.
`outcome`
    On rank 0, a dict of the "booster" and the "history" of the metrics. On other ranks, None.
    An error is not raised, but returned as a `Failure`, which can be pickled.

One worker's error makes the others fail too. On the driver, `blame({worker's name: Failure})` finds
the cause, and returns the `WorkerError` to raise. It returns None if all failures are consequences:
a worker has then died or stalled.

Inside the communicator, `all_gather(value)` returns every worker's value. `versions()` must be the
same on the driver and on the workers. A driver that can ask its workers for their GPUs beforehand,
as Dask's does, may deal them itself with `deal_gpus`.
"""

from ._all_gather import all_gather
from ._failure import Failure, WorkerError, blame, name_workers
from ._gpus import asked_placement, deal_gpus, gpu_params, leaves_gpus_open, settings_of
from ._job import DEFAULT_TIMEOUT, Job, Share, runs_on_shardwood, versions, with_defaults
from ._parts import Part, join, take, without_rows
from ._train import train

__all__ = [
    "DEFAULT_TIMEOUT",
    "Failure",
    "Job",
    "Part",
    "Share",
    "WorkerError",
    "all_gather",
    "asked_placement",
    "blame",
    "deal_gpus",
    "gpu_params",
    "join",
    "leaves_gpus_open",
    "name_workers",
    "runs_on_shardwood",
    "settings_of",
    "take",
    "train",
    "versions",
    "with_defaults",
    "without_rows",
]
