"""Picks the columns to train on, numbers the rows, and deals them to the tasks."""

import dataclasses
from typing import Any

from pyspark.sql import Column, DataFrame, functions, types

from ._compat import column_alias
from ._params import value_of

# The columns that the tasks get beside the fields of a DMatrix, such as "data" and "label".
ROW = "row"
IS_VALIDATION = "is_validation"
# With repartition_random_shuffle, the rows travel in blocks of 2**10 neighbours.
BLOCK_BITS = 10

_NUMERIC_FIELDS = {"label": "labelCol", "weight": "weightCol", "base_margin": "base_margin_col"}


@dataclasses.dataclass
class TrainingFrame:
    rows: DataFrame
    # The names and types of the features, if each has a column of its own.
    options: dict[str, Any]


def _numbers(dataset: DataFrame, field: str, name: str) -> Column:
    kind = dataset.select(name).schema[0].dataType
    element = kind
    if field == "base_margin" and isinstance(kind, types.ArrayType):  # One for each class.
        element = kind.elementType
    if not isinstance(element, types.NumericType | types.BooleanType):
        raise TypeError(f"The {field} column '{name}' holds {kind.simpleString()}, not numbers.")
    return functions.col(name).cast("float" if element is kind else "array<float>").alias(field)


def _features(estimator: Any, dataset: DataFrame) -> tuple[Column, dict[str, Any]]:
    """Return one column with all features: an array, or the struct of a sparse vector."""
    columns, layout = estimator._prepare_input_columns_and_feature_prop(dataset)
    features = columns[1:]  # They come after the label, and before the other fields.
    if layout.enable_sparse_data_optim:
        _, size, indices, values = features[:4]
        named = size.alias("size"), indices.alias("indices"), values.alias("values")
        return functions.struct(*named), {}
    if not (names := layout.features_cols_names):
        return features[0], {}
    is_whole = [isinstance(dataset.schema[name].dataType, types.IntegralType) for name in names]
    return functions.array(*(column.cast("float") for column in features[: len(names)])), {
        "feature_names": names,
        "feature_types": ["int" if each else "float" for each in is_whole],
    }


def select(estimator: Any, dataset: DataFrame) -> TrainingFrame:
    """Return the columns that the tasks need, with the place of each row in `dataset`."""
    features, options = _features(estimator, dataset)
    columns = [features.alias("data"), functions.monotonically_increasing_id().alias(ROW)]
    for field, param in _NUMERIC_FIELDS.items():
        if name := value_of(estimator, param):
            columns.append(_numbers(dataset, field, name))
    for field, param in (("qid", "qid_col"), (IS_VALIDATION, "validationIndicatorCol")):
        if name := value_of(estimator, param):
            columns.append(functions.col(name).alias(field))
    rows = dataset.select(*columns)
    if IS_VALIDATION in rows.columns and rows.schema[IS_VALIDATION].dataType != types.BooleanType():
        raise TypeError("The validation indicator must be a boolean column.")
    return TrainingFrame(rows, options)


def labels_for_xgboost(rows: DataFrame) -> DataFrame:
    """Return the frame in which XGBoost's classifier counts the classes."""
    return rows.select(functions.col("label").alias(column_alias.label))


def deal(estimator: Any, rows: DataFrame, n_tasks: int) -> tuple[DataFrame, bool]:
    """Return at most `n_tasks` partitions, each in order, and whether they consist of blocks.

    If they do not, each partition's rows come after those of the one before.
    """
    if "qid" in rows.columns:
        # Even the right number of partitions may cut a query in two.
        return rows.repartitionByRange(n_tasks, "qid").sortWithinPartitions("qid", ROW), False
    if not estimator._repartition_needed(rows):
        return rows, False
    if estimator.getOrDefault("repartition_random_shuffle"):
        block = functions.shiftright(ROW, BLOCK_BITS)
        return rows.repartition(n_tasks, block).sortWithinPartitions(ROW), True
    return rows.repartitionByRange(n_tasks, ROW).sortWithinPartitions(ROW), False
