"""Sends the trainings and predictions of `xgboost.dask` to `shardwood.dask`.

XGBoost's functions and estimators all end in three coroutines, which are replaced here. The
matrices and the estimators stay XGBoost's own. `shardwood.dask` is imported only in the calls,
because its own import may be the one that has led to `take_over`.
"""

import functools
from collections.abc import Callable
from typing import Any

import xgboost.dask

from .. import _choice, _tally
from .._compat import dask_names

_XGBOOST = dask_names()


async def _train(*, params: dict[str, Any], xgb_model: Any, **arguments: Any) -> Any:
    if not _choice.accelerator_is_on:
        return await _XGBOOST.stock_train_async(params=params, xgb_model=xgb_model, **arguments)
    # A model's file does not store a tree method.
    model = xgb_model if isinstance(xgb_model, xgboost.Booster) else None
    if reason := _choice.why_left_to_xgboost(params, model):
        _tally.count("Dask trainings", f"XGBoost: {reason}")
        return await _XGBOOST.stock_train_async(params=params, xgb_model=xgb_model, **arguments)
    from ..dask._train import train_async

    _tally.count("Dask trainings", "Shardwood")
    arguments.pop("dconfig", None)  # XGBoost 3.4 passes Dask's configuration, which we read too.
    method = params.get("tree_method") or _choice.stored_choice(model).get("tree_method", "auto")
    return await train_async(
        params=params | {"tree_method": method}, xgb_model=xgb_model, **arguments
    )


def _predictor(stock: Callable[..., Any], inplace: bool) -> Callable[..., Any]:
    async def predict(
        *, client: Any, global_config: dict[str, Any], model: Any, data: Any, **options: Any
    ) -> Any:
        if not _choice.accelerator_is_on:
            given = {"client": client, "global_config": global_config, "model": model, "data": data}
            return await stock(**given, **options)
        from ..dask._predict import predict_async

        return await predict_async(client, model, data, inplace, options, global_config)

    return predict


def _ending_on_interrupt(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        from ..dask._interrupt import cancelling_on_interrupt

        with cancelling_on_interrupt():
            return function(*arguments, **options)

    return call


def take_over() -> None:
    _XGBOOST.replace(
        train_async=_train,
        predict_async=_predictor(_XGBOOST.stock_predict_async, inplace=False),
        inplace_predict_async=_predictor(_XGBOOST.stock_inplace_predict_async, inplace=True),
        client_sync=_ending_on_interrupt(_XGBOOST.stock_client_sync),
    )
    xgboost.dask.train = _ending_on_interrupt(xgboost.dask.train)
