"""A progress bar for training."""

import warnings
from typing import Any

import xgboost
from tqdm import TqdmWarning, tqdm


def _start_bar(options: dict[str, Any]) -> tqdm:
    """Return a widget in a notebook that has ipywidgets, and a bar of text anywhere else."""
    # In a notebook without ipywidgets, this import warns.
    with warnings.catch_warnings(action="ignore", category=TqdmWarning):
        from tqdm import auto
    return auto.tqdm(**options)


class ProgressBar(xgboost.callback.TrainingCallback):
    """Shows the rounds done and the latest metrics. Give `xgb.train` ``verbose_eval=False``.

    Parameters
    ----------
    rounds
        How many rounds there will be, which XGBoost does not tell a callback. Without it, the bar
        only counts.
    options
        For :py:class:`tqdm.tqdm`.
    """

    def __init__(self, rounds: int | None = None, **options: Any) -> None:
        super().__init__()
        self._options = {"total": rounds, "unit": "round"} | options
        self._bar: tqdm | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bar": None}  # An estimator is pickled with its callbacks.

    def before_training(self, model: Any) -> Any:
        silent = {"disable": True} if xgboost.collective.get_rank() != 0 else {}
        self._bar = _start_bar(self._options | silent)
        return model

    def after_iteration(
        self, model: Any, epoch: int, evals_log: xgboost.callback.TrainingCallback.EvalsLog
    ) -> bool:
        assert self._bar is not None
        # xgb.cv logs a mean and a deviation.
        latest = {
            f"{name}-{metric}": score[0] if isinstance(score := scores[-1], tuple) else score
            for name, metrics in evals_log.items()
            for metric, scores in metrics.items()
        }
        self._bar.set_postfix({name: f"{score:.5g}" for name, score in latest.items()}, False)
        self._bar.update()
        return False

    def after_training(self, model: Any) -> Any:
        assert self._bar is not None
        self._bar.close()
        return model
