"""Everything that importing `shardwood.spark` replaces in `xgboost.spark`.

An estimator or a model that does not run on Shardwood gets XGBoost's own code.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from .. import _tally
from .._portable import OWN_PARAMETERS
from . import _saving
from ._compat import Estimator, Model, ModelReader
from ._fit import fit
from ._params import runs_on_shardwood, sklearn_params
from ._transform import transform


def _ours_or_stock(what: str, ours: Callable[..., Any], stock: Callable[..., Any]) -> Any:
    @functools.wraps(stock)
    def method(self: Any, dataset: Any) -> Any:
        if runs_on_shardwood(self):
            _tally.count(what, "Shardwood")
            return ours(self, dataset)
        _tally.count(what, "XGBoost: it has another tree method or updater")
        if unused := [name for name in OWN_PARAMETERS if name in sklearn_params(self)]:
            warnings.warn(
                f"The parameters {unused} are not used, because this booster, tree method or "
                "updater does not run on Shardwood.",
                stacklevel=3,
            )
        return stock(self, dataset)

    return method


Estimator._fit = _ours_or_stock("Spark fits", fit, Estimator._fit)
Model._transform = _ours_or_stock("Spark transforms", transform, Model._transform)
Model.write = _saving.write
ModelReader.load = _saving.load
