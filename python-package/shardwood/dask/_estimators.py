"""The estimators of ``xgboost.dask``, on Shardwood's matrix and training.

XGBoost's have no hook for the matrix type or the training function. So these inherit the public
methods, and override the coroutines that those call.
"""

import functools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Self

import dask.dataframe as dd
import numpy as np
import xgboost
import xgboost.dask as stock
from distributed import Client

from .. import _signatures
from .._compat import (
    configure_fit,
    dask_names,
    deprecate_positional_args,
    keep_feature_weights_in_fit,
)
from .._estimator_matrices import has_foreign_callback
from .._workers import Part
from ..sklearn import _PARAMETERS, _OnShards
from ._cluster import get_client
from ._interrupt import cancelling_on_interrupt
from ._matrix import DaskDMatrix, DaskQuantileDMatrix
from ._predict import inplace_predict, predict
from ._train import train_async

_XGBOOST = dask_names()


def _labels_in(part: Part) -> np.ndarray:
    return np.unique(np.asarray(part["label"]))


class _Predicts(stock.DaskScikitLearnBase):
    """Comes after XGBoost's estimator among the bases, where its `super()` calls arrive."""

    @property
    def client(self) -> Client:
        """The client that was assigned, or else the default one."""
        return get_client(self._client)

    @client.setter
    def client(self, client: Client) -> None:
        vars(stock.DaskScikitLearnBase)["client"].fset(self, client)

    def _client_sync(self, func: Callable[..., Any], **arguments: Any) -> Any:
        with cancelling_on_interrupt():
            return _XGBOOST.stock_client_sync(self, func, **arguments)

    async def _predict_async(  # type: ignore[override]
        self, data: Any, *, output_margin: bool, iteration_range: Any, **options: Any
    ) -> Any:
        values = await inplace_predict(
            self.client,
            self.get_booster(),
            data,
            predict_type="margin" if output_margin else "value",
            iteration_range=self._get_iteration_range(iteration_range),
            missing=self.missing,
            **options,
        )
        if not isinstance(values, dd.DataFrame):
            return values
        array = values.to_dask_array()
        return array.persist() if _XGBOOST.must_persist_predictions else array

    async def _apply_async(self, X: Any, iteration_range: Any = None) -> Any:
        options = {"missing": self.missing, "feature_types": self.feature_types}
        matrix = await DaskDMatrix(self.client, X, **options)  # type: ignore[arg-type]
        rounds = self._get_iteration_range(iteration_range)
        return await predict(
            self.client, self.get_booster(), matrix, pred_leaf=True, iteration_range=rounds
        )


class _Fits(_OnShards):
    """Comes before XGBoost's estimator among the bases."""

    client: Any
    coll_cfg: Any

    def _fit_async(
        self, *, xgb_model: Any, feature_weights: Any = None, verbose: Any, **fields: Any
    ) -> Awaitable[Self]:
        # This runs within `fit`. With an asynchronous client, the rest runs after it has returned.
        model, metric, params, feature_weights = configure_fit(self, xgb_model, feature_weights)
        return self._train(
            params,
            fields | {"feature_weights": feature_weights},
            xgb_model=model,
            custom_metric=metric,
            verbose_eval=verbose,
        )

    async def _train(self, params: dict[str, Any], fields: dict[str, Any], **options: Any) -> Self:
        # A callback may change max_bin or the tree method, and then needs the values.
        kind = DaskDMatrix if has_foreign_callback(self.callbacks) else DaskQuantileDMatrix
        dtrain, evals = _XGBOOST.wrap_evaluation_matrices(
            create_dmatrix=lambda ref, **arguments: kind(self.client, **arguments),
            missing=self.missing,
            enable_categorical=self.enable_categorical,
            feature_types=self.feature_types,
            **dict.fromkeys(["group", "qid", "eval_group", "eval_qid"]) | fields,
        )
        for matrix in dict.fromkeys([dtrain, *(matrix for matrix, _ in evals)]):
            await matrix
        is_custom = callable(self.objective)
        result = await train_async(
            client=self.client,
            global_config=xgboost.get_config(),
            params=params | await self._task_params(params, dtrain),
            dtrain=dtrain,
            num_boost_round=self.get_num_boosting_rounds(),
            evals=evals,
            obj=_XGBOOST.objective_decorator(self.objective) if is_custom else None,
            early_stopping_rounds=self.early_stopping_rounds,
            callbacks=self.callbacks,
            coll_cfg=self.coll_cfg,
            **options,
        )
        _XGBOOST.set_booster(self, result["booster"])
        self._set_evaluation_result(result["history"])
        return self

    async def _task_params(self, params: dict[str, Any], dtrain: DaskDMatrix) -> dict[str, Any]:
        """Return the parameters that follow from the labels."""
        return {}


class _FitsClasses(_Fits):
    async def _task_params(self, params: dict[str, Any], dtrain: DaskDMatrix) -> dict[str, Any]:
        labels = await self.client.gather(self.client.map(_labels_in, dtrain._parts))
        self.n_classes_ = len(np.unique(np.concatenate(labels)))
        chosen = params.get("objective") if _XGBOOST.classifier_keeps_objective else None
        task: dict[str, Any]
        if self.n_classes_ > 2:
            objective = chosen if chosen == "multi:softmax" else "multi:softprob"
            task = {"objective": objective, "num_class": self.n_classes_}
        else:
            fits = chosen is not None and not chosen.startswith("multi:")
            task = {"objective": chosen if fits else "binary:logistic"}
        if not callable(self.objective):
            self.objective = task["objective"]
        return task


def _with_positional_parameters[Estimator: type[Any]](kind: Estimator) -> Estimator:
    """Let the constructor take by position what XGBoost's does, with the same warning."""
    stock_init, plain_init = getattr(stock, kind.__name__).__init__, kind.__init__

    @deprecate_positional_args
    @functools.wraps(stock_init)
    def by_position(self: Any, **options: Any) -> None:
        plain_init(self, **options)

    @functools.wraps(plain_init)  # scikit-learn reads the parameters from this signature.
    def init(self: Any, *arguments: Any, **options: Any) -> None:
        by_position(self, *arguments, **options)

    kind.__init__ = init
    return kind


@keep_feature_weights_in_fit
class DaskXGBRegressor(_Fits, stock.DaskXGBRegressor, _Predicts):  # type: ignore[misc]
    __doc__ = "A boosted regressor, trained on a cluster." + _PARAMETERS


@keep_feature_weights_in_fit
class DaskXGBClassifier(_FitsClasses, stock.DaskXGBClassifier, _Predicts):  # type: ignore[misc]
    __doc__ = "A boosted classifier, trained on a cluster." + _PARAMETERS


@_with_positional_parameters
@keep_feature_weights_in_fit
class DaskXGBRFRegressor(_Fits, stock.DaskXGBRFRegressor, _Predicts):  # type: ignore[misc]
    __doc__ = "A random forest regressor, trained on a cluster." + _PARAMETERS


@_with_positional_parameters
@keep_feature_weights_in_fit
class DaskXGBRFClassifier(_FitsClasses, stock.DaskXGBRFClassifier, _Predicts):  # type: ignore[misc]
    __doc__ = "A random forest classifier, trained on a cluster." + _PARAMETERS


@_with_positional_parameters
@keep_feature_weights_in_fit
class DaskXGBRanker(_Fits, stock.DaskXGBRanker, _Predicts):  # type: ignore[misc]
    __doc__ = "A boosted ranker, trained on a cluster. It never splits a query." + _PARAMETERS

    if TYPE_CHECKING:
        fit = _signatures.fit_ranker
    else:

        @functools.wraps(stock.DaskXGBRanker.fit, assigned=())  # For its signature.
        def fit(self, X: Any, y: Any, *others: Any, **options: Any) -> Self:
            """Fit as :py:meth:`xgboost.dask.DaskXGBRanker.fit` does, on arrays or data frames."""
            # The matrix keeps queries whole, so XGBoost's shuffle is not needed.
            allowed, self.allow_group_split = self.allow_group_split, True
            try:
                return super().fit(X, y, *others, **options)
            finally:
                self.allow_group_split = allowed

    def _set_evaluation_result(self, evals_result: Any) -> None:
        self.evals_result_ = evals_result  # As in XGBoost's ranker, it may be empty.
