"""The estimators of ``xgboost.dask``, on Shardwood's matrix and training."""

import types
from typing import Any, Self

import xgboost.dask as stock

from ..sklearn import _PARAMETERS, _OnShards
from ._matrix import DaskDMatrix
from ._predict import inplace_predict, predict
from ._train import train_async


def _with_names(function: Any, **names: Any) -> Any:
    """Return a copy of `function` that finds `names` in place of its module's.

    XGBoost's estimators have no hook for the matrix type or the training function.
    """
    copy = types.FunctionType(
        function.__code__,
        function.__globals__ | names,
        argdefs=function.__defaults__,
        closure=function.__closure__,
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


_matrices = _with_names(
    stock._async_wrap_evaluation_matrices, DaskDMatrix=DaskDMatrix, _can_use_qdm=lambda *_: False
)


def _ours(method: Any) -> Any:
    return _with_names(
        method,
        _async_wrap_evaluation_matrices=_matrices,
        _train_async=train_async,
        DaskDMatrix=DaskDMatrix,
        predict=predict,
        inplace_predict=inplace_predict,
    )


class _Base(stock.DaskScikitLearnBase):
    """Comes after XGBoost's estimator among the bases, where its `super()` calls arrive."""

    _predict_async = _ours(stock.DaskScikitLearnBase._predict_async)
    _apply_async = _ours(stock.DaskScikitLearnBase._apply_async)


class DaskXGBRegressor(_OnShards, stock.DaskXGBRegressor, _Base):  # type: ignore[misc]
    __doc__ = "A boosted regressor, trained on a cluster." + _PARAMETERS
    _fit_async = _ours(stock.DaskXGBRegressor._fit_async)


class DaskXGBClassifier(_OnShards, stock.DaskXGBClassifier, _Base):  # type: ignore[misc]
    __doc__ = "A boosted classifier, trained on a cluster." + _PARAMETERS
    _fit_async = _ours(stock.DaskXGBClassifier._fit_async)


class DaskXGBRFRegressor(_OnShards, stock.DaskXGBRFRegressor, _Base):  # type: ignore[misc]
    __doc__ = "A random forest regressor, trained on a cluster." + _PARAMETERS
    _fit_async = DaskXGBRegressor._fit_async


class DaskXGBRFClassifier(_OnShards, stock.DaskXGBRFClassifier, _Base):  # type: ignore[misc]
    __doc__ = "A random forest classifier, trained on a cluster." + _PARAMETERS
    _fit_async = DaskXGBClassifier._fit_async


class DaskXGBRanker(_OnShards, stock.DaskXGBRanker, _Base):  # type: ignore[misc]
    __doc__ = "A boosted ranker, trained on a cluster. It never splits a query." + _PARAMETERS
    _fit_async = _ours(stock.DaskXGBRanker._fit_async)

    def fit(self, X: Any, y: Any, **options: Any) -> Self:  # type: ignore[override]
        """Fit as :py:meth:`xgboost.dask.DaskXGBRanker.fit` does, on arrays or data frames."""
        # The matrix keeps queries whole, so XGBoost's shuffle is not needed.
        allowed, self.allow_group_split = self.allow_group_split, True
        try:
            return super().fit(X, y, **options)  # type: ignore[return-value]
        finally:
            self.allow_group_split = allowed
