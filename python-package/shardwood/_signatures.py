"""What `help` and type checkers show of the estimators.

Each constructor names a few parameters and hands the rest on as ``**kwargs``, and XGBoost's
decorators hide the parameters of its methods from type checkers. Nothing here changes a call.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import xgboost

from ._compat import deprecate_positional_args


def also_by_position[Function: Callable[..., Any]](function: Function) -> Function:
    """Take keyword-only arguments by position too, with XGBoost's warning."""
    return deprecate_positional_args(function)


def _whole_signature(kind: type, others: dict[str, Any]) -> inspect.Signature:
    """Join the parameters of a class's constructors. The first to name one gives its default."""
    named: dict[str, inspect.Parameter] = {}
    for base in kind.__mro__:
        init = vars(base).get("__init__")
        if init is None or not base.__module__.startswith(("shardwood.", "xgboost.")):
            continue
        for name, parameter in inspect.signature(init).parameters.items():
            if parameter.kind is parameter.KEYWORD_ONLY:
                named.setdefault(name, parameter)
    if "XGBRF" in kind.__name__:  # A forest's constructor refuses these.
        del named["callbacks"], named["early_stopping_rounds"]
    for name, annotation in others.items():
        own = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        named.setdefault(name, own.replace(annotation=annotation | None))
    rest = inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD, annotation=Any)
    return inspect.Signature([*named.values(), rest], return_annotation=None)


class ClassSignature:
    """As a class's ``__signature__``, it lists all that the constructor takes by name.

    Parameters
    ----------
    others
        The types of the parameters that no constructor names, because they travel in ``**kwargs``.
    """

    def __init__(self, **others: Any) -> None:
        self._others = others

    def __get__(self, instance: object, kind: type) -> inspect.Signature | None:
        # For None, `inspect` reads the constructor, which is right for a user's own subclass.
        is_ours = instance is None and kind.__module__.startswith("shardwood.")
        return _whole_signature(kind, self._others) if is_ours else None


if TYPE_CHECKING:
    # A test compares these with the installed XGBoost's.
    class Estimator(xgboost.XGBModel):
        n_gpus: int | None
        gpu_ids: str | Sequence[int] | None
        n_shards: int | None
        bootstrap: bool | None

        def __init__(
            self,
            *,
            tree_method: str | None = "shard_hist",
            n_gpus: int | None = None,
            gpu_ids: str | Sequence[int] | None = None,
            n_shards: int | None = None,
            bootstrap: bool | None = None,
            max_gpu_memory: float | None = None,
            exchange: str | None = None,
            shard_timeout: float | None = None,
            n_estimators: int | None = None,
            objective: Any = ...,
            eval_metric: Any = None,
            early_stopping_rounds: int | None = None,
            callbacks: Sequence[xgboost.callback.TrainingCallback] | None = None,
            learning_rate: float | None = ...,
            max_depth: int | None = None,
            max_leaves: int | None = None,
            max_bin: int | None = None,
            grow_policy: str | None = None,
            gamma: float | None = None,
            min_child_weight: float | None = None,
            max_delta_step: float | None = None,
            reg_alpha: float | None = None,
            reg_lambda: float | None = ...,
            subsample: float | None = ...,
            sampling_method: str | None = None,
            colsample_bytree: float | None = None,
            colsample_bylevel: float | None = None,
            colsample_bynode: float | None = ...,
            feature_weights: Any = None,
            scale_pos_weight: float | None = None,
            base_score: float | Sequence[float] | None = None,
            monotone_constraints: dict[str, int] | Sequence[int] | str | None = None,
            interaction_constraints: Sequence[Sequence[str]] | str | None = None,
            booster: str | None = None,
            num_parallel_tree: int | None = None,
            multi_strategy: str | None = None,
            missing: float = ...,
            enable_categorical: bool = True,
            feature_types: Sequence[str] | None = None,
            max_cat_to_onehot: int | None = None,
            max_cat_threshold: int | None = None,
            importance_type: str | None = None,
            random_state: Any = None,
            device: str | None = None,
            n_jobs: int | None = None,
            verbosity: int | None = None,
            validate_parameters: bool | None = None,
            **kwargs: Any,
        ) -> None: ...

        def fit(
            self,
            X: Any,
            y: Any,
            *,
            sample_weight: Any = None,
            base_margin: Any = None,
            eval_set: Sequence[tuple[Any, Any]] | None = None,
            verbose: bool | int | None = True,
            xgb_model: xgboost.Booster | xgboost.XGBModel | str | None = None,
            sample_weight_eval_set: Sequence[Any] | None = None,
            base_margin_eval_set: Sequence[Any] | None = None,
            feature_weights: Any = None,
        ) -> Self: ...

        def predict(
            self,
            X: Any,
            *,
            output_margin: bool = False,
            validate_features: bool = True,
            base_margin: Any = None,
            iteration_range: tuple[Any, Any] | None = None,
        ) -> Any: ...

        def to_xgboost(self) -> xgboost.XGBModel: ...

    def fit_ranker[Ranker](
        self: Ranker,
        X: Any,
        y: Any,
        *,
        group: Any = None,
        qid: Any = None,
        eval_set: Sequence[tuple[Any, Any]] | None = None,
        eval_group: Sequence[Any] | None = None,
        eval_qid: Sequence[Any] | None = None,
        sample_weight: Any = None,
        sample_weight_eval_set: Sequence[Any] | None = None,
        base_margin: Any = None,
        base_margin_eval_set: Sequence[Any] | None = None,
        feature_weights: Any = None,
        xgb_model: xgboost.Booster | xgboost.XGBModel | str | None = None,
        verbose: bool | int | None = False,
    ) -> Ranker: ...

else:
    # XGBoost's `get_params` climbs to the first base that has a `get_params`, so a mixin has none.
    Estimator = object
