"""XGBoost's scikit-learn estimators, with ``shard_hist`` as the default tree method."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import xgboost

from . import (
    _patches,  # noqa: F401  The classes below must inherit the replaced methods.
    _signatures,
)
from ._choice import tree_method_of
from ._chunks import to_host
from ._compat import keep_feature_weights_in_fit

__all__ = ["XGBClassifier", "XGBRFClassifier", "XGBRFRegressor", "XGBRanker", "XGBRegressor"]

_PARAMETERS = """

    Takes every parameter of XGBoost's class of the same name, and these.

    Parameters
    ----------
    tree_method :
        ``"shard_hist"``, unless another is given. ``None`` means ``"shard_hist"`` too.
        With ``"hist"``, XGBoost trains the model, and there is a warning.
    n_gpus :
        How many GPUs to use. 0 is the CPU. By default, as many as pay off.
    gpu_ids :
        Which GPUs to use, as ``"0,2"`` or a list.
    n_shards :
        How many shards to cut the rows into. By default, one for each GPU.
    bootstrap :
        Whether each tree draws its rows with replacement.
    max_gpu_memory :
        The bytes to hold on each GPU, by default what is free. Rows beyond that are streamed.
    exchange :
        How several GPUs add up their histograms: ``"auto"``, ``"nccl"`` or ``"copy"``.
    shard_timeout :
        The longest wait for a GPU or another worker, in seconds. By default 600.
    """


class _OnShards(_signatures.Estimator):
    _default_tree_method = "shard_hist"  # Also for tree_method=None, as another estimator has it.
    __signature__ = _signatures.ClassSignature(
        max_gpu_memory=float, exchange=str, shard_timeout=float
    )

    if not TYPE_CHECKING:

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

    def get_xgb_params(self) -> dict[str, Any]:
        return super().get_xgb_params() | {"tree_method": tree_method_of(self)}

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


def _score_takes_gpu_labels[Estimator: type[xgboost.XGBModel]](kind: Estimator) -> Estimator:
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return scikit-learn's score. The labels and weights may lie on a GPU."""
        inherited = super(kind, self).score  # type: ignore[arg-type]
        return inherited(X, to_host(y), to_host(sample_weight))

    kind.score = score  # type: ignore[attr-defined]
    return kind


@_score_takes_gpu_labels
@keep_feature_weights_in_fit
class XGBClassifier(_OnShards, xgboost.XGBClassifier):
    __doc__ = "A boosted classifier, trained by Shardwood." + _PARAMETERS

    if TYPE_CHECKING:

        def to_xgboost(self) -> xgboost.XGBClassifier: ...


@_score_takes_gpu_labels
@keep_feature_weights_in_fit
class XGBRegressor(_OnShards, xgboost.XGBRegressor):
    __doc__ = "A boosted regressor, trained by Shardwood." + _PARAMETERS

    if TYPE_CHECKING:

        def to_xgboost(self) -> xgboost.XGBRegressor: ...


@keep_feature_weights_in_fit
class XGBRanker(_OnShards, xgboost.XGBRanker):
    __doc__ = "A boosted ranker, trained by Shardwood." + _PARAMETERS

    if TYPE_CHECKING:
        fit = _signatures.fit_ranker

        def to_xgboost(self) -> xgboost.XGBRanker: ...


@_score_takes_gpu_labels
@keep_feature_weights_in_fit
class XGBRFClassifier(_OnShards, xgboost.XGBRFClassifier):
    __doc__ = "A random forest classifier, trained by Shardwood." + _PARAMETERS

    if TYPE_CHECKING:

        def to_xgboost(self) -> xgboost.XGBRFClassifier: ...


@_score_takes_gpu_labels
@keep_feature_weights_in_fit
class XGBRFRegressor(_OnShards, xgboost.XGBRFRegressor):
    __doc__ = "A random forest regressor, trained by Shardwood." + _PARAMETERS

    if TYPE_CHECKING:

        def to_xgboost(self) -> xgboost.XGBRFRegressor: ...
