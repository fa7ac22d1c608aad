"""XGBoost's scikit-learn estimators, with ``shard_hist`` as the default tree method.

A worker process, such as one of ``GridSearchCV(n_jobs=2)``, does not inherit imports. Unpickling
one of these classes there imports Shardwood, which XGBoost's own classes would not.
"""

import functools
import json
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xgboost

from ._chunks import to_host, unwrap
from ._compat import get_qid, keep_feature_weights_in_fit
from ._sharded_dmatrix import ShardedDMatrix
from ._stored_settings import uses_shardwood

__all__ = ["XGBClassifier", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker", "XGBRegressor"]

# XGBoost's `get_params` climbs to the first base that has a `get_params`, so the mixin has none.
if TYPE_CHECKING:
    _Estimator = xgboost.XGBModel
else:
    _Estimator = object

# From `_configure_fit` to `_create_dmatrix`, which one `fit` calls in that order: the parameters of
# a fit that grows a new model with `shard_hist`, and otherwise None.
_sharded_fit: ContextVar[dict[str, Any] | None] = ContextVar("sharded_fit", default=None)
_MATRIX_PARAMETERS = ("max_bin", "n_gpus", "gpu_ids", "n_shards", "max_gpu_memory", "device")

_PARAMETERS = """

    Takes every parameter of XGBoost's class of the same name, and these.

    Parameters
    ----------
    tree_method :
        ``"shard_hist"``, unless another is given.
    n_gpus :
        How many GPUs to use. 0 is the CPU. By default, as many as pay off.
    gpu_ids :
        Which GPUs to use, as ``"0,2"`` or a list.
    n_shards :
        How many shards to cut the rows into. By default, one for each GPU.
    bootstrap :
        Whether each tree draws its rows with replacement.
    """


class _BinaryLabels:
    """Shows XGBoost's classifier only the two classes.

    It would sort the labels to find them, which takes a fifth of a whole fit on a GPU.
    """

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        return np.arange(2)

    @classmethod
    def wrap(cls, y: Any) -> Any:
        """Return `y` itself unless it is an array of zeros and ones that has both."""
        if type(y) is not np.ndarray or y.dtype.kind not in "biuf":
            return y
        ones = np.count_nonzero(y == 1)
        return cls(y) if 0 < ones < y.size == ones + np.count_nonzero(y == 0) else y


class _OnShards(_Estimator):
    def __init__(
        self,
        *,
        tree_method: str | None = "shard_hist",
        n_gpus: int | None = None,
        gpu_ids: str | Sequence[int] | None = None,
        n_shards: int | None = None,
        bootstrap: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(tree_method=tree_method, **kwargs)
        self.n_gpus = n_gpus
        self.gpu_ids = gpu_ids
        self.n_shards = n_shards
        self.bootstrap = bootstrap

    def _configure_fit(self, booster: Any, params: dict[str, Any], *others: Any) -> Any:
        # An earlier model's thresholds and a stock updater need the values, not only their bins.
        takes_bins = (
            booster is None
            and params.get("tree_method") == "shard_hist"
            and params.get("booster") != "gblinear"
            and params.get("updater") is None
        )
        _sharded_fit.set({k: params.get(k) for k in _MATRIX_PARAMETERS} if takes_bins else None)
        return super()._configure_fit(booster, params, *others)

    def _create_dmatrix(self, ref: xgboost.DMatrix | None, **kwargs: Any) -> xgboost.DMatrix:
        if isinstance(kwargs.get("label"), _BinaryLabels):
            kwargs["label"] = kwargs["label"].labels
        if (settings := _sharded_fit.get()) is not None:
            return ShardedDMatrix(**kwargs, **settings, ref=ref, nthread=self.n_jobs)
        # XGBoost's own GPU code finds other cuts for a GPU array than for its copy on the host.
        is_stock_on_gpu = (
            not uses_shardwood(self)
            and (self.device or "").startswith(("cuda", "gpu"))
            and xgboost.build_info()["USE_CUDA"]
        )
        convert = unwrap if is_stock_on_gpu else to_host
        return super()._create_dmatrix(ref, **{k: convert(v) for k, v in kwargs.items()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An unpickled booster shrinks to this machine's GPUs. The estimator must follow it, or the
        # next `set_params` or `fit` would ask for the missing ones again.
        super().__setstate__(state)
        asked = [name for name in ("n_gpus", "gpu_ids") if getattr(self, name) is not None]
        if not asked or not self.__sklearn_is_fitted__():
            return
        config = json.loads(self.get_booster().save_config())["learner"]["gradient_booster"]
        for name, text in config.get("shard_param", {}).items():
            if name in asked and text != str(getattr(self, name)):
                setattr(self, name, int(text) if name == "n_gpus" else text)

    def __copy__(self) -> Self:
        # `get_params` copies the estimator, and must see what was asked for, unshrunk.
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin


@keep_feature_weights_in_fit
class XGBClassifier(_OnShards, xgboost.XGBClassifier):
    __doc__ = "A boosted classifier, trained on the shards." + _PARAMETERS

    @functools.wraps(xgboost.XGBClassifier.fit)
    def fit(self, X: Any, y: Any, *arguments: Any, **options: Any) -> Any:
        labels = _BinaryLabels.wrap(to_host(y))
        if options.get("eval_set"):
            # XGBoost builds no second matrix for a pair that is the training data itself.
            options["eval_set"] = [(a, labels if b is y else b) for a, b in options["eval_set"]]
        return super().fit(X, labels, *arguments, **options)


@keep_feature_weights_in_fit
class XGBRegressor(_OnShards, xgboost.XGBRegressor):
    __doc__ = "A boosted regressor, trained on the shards." + _PARAMETERS


@keep_feature_weights_in_fit
class XGBRanker(_OnShards, xgboost.XGBRanker):
    __doc__ = "A boosted ranker, trained on the shards." + _PARAMETERS

    def _create_ltr_dmatrix(
        self, ref: xgboost.DMatrix | None, data: Any, qid: Any, **kwargs: Any
    ) -> xgboost.DMatrix:
        # XGBoost's own method skips every subclass's `_create_dmatrix`.
        data, qid = get_qid(data, qid)
        if qid is None and kwargs.get("group") is None:
            raise ValueError("Either `group` or `qid` is required for ranking task")
        return self._create_dmatrix(ref, data=data, qid=qid, **kwargs)


@keep_feature_weights_in_fit
class XGBRFClassifier(_OnShards, xgboost.XGBRFClassifier):
    __doc__ = "A random forest classifier, trained on the shards." + _PARAMETERS

    @functools.wraps(xgboost.XGBRFClassifier.fit)
    def fit(self, X: Any, y: Any, *arguments: Any, **options: Any) -> Any:
        return super().fit(X, to_host(y), *arguments, **options)


@keep_feature_weights_in_fit
class XGBRFRegressor(_OnShards, xgboost.XGBRFRegressor):
    __doc__ = "A random forest regressor, trained on the shards." + _PARAMETERS
