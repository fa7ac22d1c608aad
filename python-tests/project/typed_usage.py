# mypy: warn-unused-ignores
"""What a type checker must accept and refuse. `make lint` checks this file, and nothing runs it."""

from typing import Any, assert_type

import xgboost

import shardwood
import shardwood.dask


def estimators(X: Any, y: Any) -> None:
    model = shardwood.XGBClassifier(max_depth=4, n_gpus=2, eta=0.1)
    assert_type(model.fit(X, y, eval_set=[(X, y)]), shardwood.XGBClassifier)
    assert_type(model.to_xgboost(), xgboost.XGBClassifier)
    assert_type(shardwood.XGBRanker().fit(X, y, qid=y), shardwood.XGBRanker)

    shardwood.XGBRegressor(max_depth="deep")  # type: ignore[arg-type]
    model.fit(X, y, early_stopping_rounds=3)  # type: ignore[call-arg]
    model.fit(X, y, qid=y)  # type: ignore[call-arg]
    model.predict(X, margin=True)  # type: ignore[call-arg]


def clusters(X: Any, y: Any) -> None:
    dtrain = shardwood.dask.DaskQuantileDMatrix(None, X, y, weight=y, max_bin=64)
    assert_type(shardwood.dask.DaskXGBRanker().fit(X, y, qid=y), shardwood.dask.DaskXGBRanker)

    shardwood.dask.DaskDMatrix(None, X, y, max_bin=64)  # type: ignore[call-arg]
    shardwood.dask.train(None, {}, dtrain, rounds=3)  # type: ignore[call-arg]
    shardwood.dask.DaskXGBRegressor().fit(X)  # type: ignore[call-arg]
