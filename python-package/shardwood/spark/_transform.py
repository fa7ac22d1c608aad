"""Predicts in each task, from host memory, on that task's GPUs. It needs neither cuDF nor CuPy."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
from pyspark import TaskContext
from pyspark.sql import DataFrame, functions
from xgboost import XGBModel

from .._workers import gpu_params
from . import _compat
from ._gpus import TASK_GPUS, leaves_choice, prediction_gpus, spark_assigns_gpus
from ._params import on_own_gpus, sklearn_params, value_of

_LOG = _compat.get_logger("shardwood.spark")


def _refuse_nulls(what: str, column: pd.Series) -> None:
    if column.isna().any():
        raise ValueError(f"The {what} column holds a null.")


def _values(what: str, column: pd.Series) -> Any:
    """Read a column of numbers, or of arrays."""
    _refuse_nulls(what, column)
    return _compat.stack_series(column) if column.dtype == object else column


@dataclasses.dataclass
class _Predictor:
    """What the driver sends to every task. Unpickling it imports Shardwood there."""

    kind: type[XGBModel]
    params: dict[str, Any]
    raw_model: bytearray
    predict: Callable[..., Any]  # XGBoost's, which gives the columns of the result.
    is_sparse: bool
    feature_columns: list[str] | None
    has_margin: bool

    def _features(self, batch: pd.DataFrame) -> Any:
        if self.is_sparse:
            _refuse_nulls("features", batch.iloc[:, 0])  # Each vector's type: dense or sparse.
            return _compat.read_sparse_vectors(batch)
        if self.feature_columns is not None:
            return batch.iloc[:, : len(self.feature_columns)]
        return _values("features", batch.iloc[:, 0])

    def run(self, batches: Iterator[pd.DataFrame]) -> Iterator[Any]:
        context = TaskContext.get()
        assert context is not None
        params = self.params | gpu_params(self.params, prediction_gpus(self.params, context))
        model = self.kind(**params, n_jobs=context.cpus())
        model.load_model(self.raw_model)
        for batch in batches:
            margin = _values("base_margin", batch.iloc[:, -1]) if self.has_margin else None
            yield self.predict(model, self._features(batch), margin)


def transform(model: Any, dataset: DataFrame) -> DataFrame:
    """Add the predictions of `model`, which may be of XGBoost's class or ours."""
    spark = dataset.sparkSession
    params = sklearn_params(model)
    _compat.check_distributed_params(params)
    params = on_own_gpus(params) | {"tree_method": "shard_hist"}
    if leaves_choice(params) and spark_assigns_gpus(spark) and not spark.conf.get(TASK_GPUS, None):
        if int(params.get("n_gpus", -1)) > 0:
            raise ValueError(f"n_gpus is {params['n_gpus']}, but Spark's {TASK_GPUS} is not set.")
        # The GPUs that a task sees may belong to others.
        _LOG.warning("Predicting on the CPU, because Spark's %s is not set.", TASK_GPUS)
        params["n_gpus"] = 0

    columns, feature_columns = model._get_feature_col(dataset)
    if margin := value_of(model, "base_margin_col"):
        columns = [*columns, functions.col(margin).alias(_compat.column_alias.margin)]
    predictor = _Predictor(
        kind=model._xgb_cls(),
        params=params,
        raw_model=model.get_booster().save_raw(),
        predict=model._get_predict_func(),
        is_sparse=model.getOrDefault("enable_sparse_data_optim"),
        feature_columns=feature_columns,
        has_margin=bool(margin),
    )

    # Spark tells the kind of function from these annotations.
    def predict(batches: Iterator[pd.DataFrame]) -> Iterator[pd.Series]:
        return predictor.run(batches)

    _, schema = model._out_schema()
    udf = functions.pandas_udf(predict, schema)  # type: ignore[call-overload]
    return model._post_transform(dataset, udf(functions.struct(*columns)))
