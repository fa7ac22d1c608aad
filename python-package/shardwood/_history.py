"""Keeps a distributed job's metric values exact in `evals_result`.

XGBoost's Python loop averages each value over the workers. Ours are global already, and the mean of
three equal numbers can differ from them in the last bit.
"""

import contextvars
import functools
from typing import Any

import numpy as np
from xgboost import callback, collective

_stock_mean = callback._allreduce_metric
_stock_after_iteration = callback.CallbackContainer.after_iteration
_is_ours = contextvars.ContextVar("is_ours", default=False)


def _mean(score: Any) -> Any:
    if _is_ours.get():
        high, negated_low = collective.allreduce(np.array([score, -score]), collective.Op.MAX)
        if high == -negated_low:
            return float(high)
    return _stock_mean(score)


@functools.wraps(_stock_after_iteration)
def _after_iteration(self: Any, model: Any, epoch: int, dtrain: Any, evals: Any) -> bool:
    is_shared = bool(evals) and collective.get_world_size() > 1
    token = _is_ours.set(is_shared and '"shard_param"' in model.save_config())
    try:
        return _stock_after_iteration(self, model, epoch, dtrain, evals)
    finally:
        _is_ours.reset(token)


callback._allreduce_metric = _mean
callback.CallbackContainer.after_iteration = _after_iteration  # type: ignore[method-assign]
