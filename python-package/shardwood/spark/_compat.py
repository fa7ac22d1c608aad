"""Every private name of `xgboost.spark` that Shardwood relies on, checked at import."""

import importlib
from typing import Any

from .._compat import _find, _require

try:
    importlib.import_module("pyspark.ml")
    importlib.import_module("pyarrow")
    importlib.import_module("xgboost.spark")
except ImportError as error:
    raise ImportError(f'{error}. Run: pip install "shardwood[spark]"') from error

Estimator: Any = _find("spark.core", "_SparkXGBEstimator")
Model: Any = _find("spark.core", "_SparkXGBModel")
ModelReader: Any = _find("spark.core", "SparkXGBModelReader")
ModelWriter: Any = _find("spark.core", "SparkXGBModelWriter")
TrainingSummary = _find("spark.summary", "XGBoostTrainingSummary")

check_distributed_params = _find("core", "_check_distributed_params")
column_alias = _find("spark.data", "alias")
first_task_host = _find("spark.utils", "_get_host_ip")
get_logger = _find("spark.utils", "get_logger")
is_connect = _find("spark.utils", "_is_connect")
is_local = _find("spark.utils", "_is_local")
max_concurrent_tasks = _find("spark.utils", "_get_max_num_concurrent_tasks")
read_sparse_vectors = _find("spark.data", "_read_csr_matrix_from_unwrapped_spark_vec")
stack_series = _find("spark.data", "stack_series")

# The methods that this package calls on estimators and models, overrides or replaces.
_require(
    "spark.core",
    "_SparkXGBParams",
    "_gen_xgb_params_dict",
    "_validate_params",
    "_xgb_cls",
)
_require(
    "spark.core",
    "_SparkXGBEstimator",
    "_create_pyspark_model",
    "_fit",
    "_get_resource_profile_for_stage_level_scheduling",
    "_get_xgb_parameters",
    "_prepare_input_columns_and_feature_prop",
    "_pyspark_model_cls",
    "_repartition_needed",
)
_require(
    "spark.core",
    "_SparkXGBModel",
    "_get_feature_col",
    "_get_predict_func",
    "_out_schema",
    "_post_transform",
    "_transform",
)
