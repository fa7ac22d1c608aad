"""Every private name of XGBoost's Python package that Shardwood relies on.

They may change in any release, so the import checks that each is there. This is also the place for
what differs between the releases' Python packages.
"""

import functools
import importlib
import inspect
import operator
import re
import warnings
from typing import Any

import xgboost

from ._abi import version_range


def _find(module: str, name: str) -> Any:
    """Return `name`, which may have dots, from a module of the XGBoost package."""
    try:
        return operator.attrgetter(name)(importlib.import_module(f"xgboost.{module}"))
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"Shardwood needs xgboost.{module}.{name}, which this copy of XGBoost "
            f"{xgboost.__version__} lacks. Install a release that fits:\n"
            f'    pip install --force-reinstall --no-deps "xgboost{version_range()}"\n'
            "If you use xgboost-cpu, give that name in its place."
        ) from error


def _require(module: str, owner: str, *methods: str) -> None:
    """Check methods that Shardwood's subclasses override or call on themselves.

    An override of a method that is gone would never run, and nothing else would say so.
    """
    for method in methods:
        _find(module, f"{owner}.{method}")


# The native library.
XGBOOST_LIBRARY = _find("core", "_LIB")
check_call = _find("core", "_check_call")
VERSION: tuple[int, int, int] = _find("_c_api", "_lib_version")(XGBOOST_LIBRARY)

# Input.
Categories = _find("_data_utils", "Categories")
cuda_array_interface_dict = _find("_data_utils", "cuda_array_interface_dict")
from_array_interface = _find("_data_utils", "from_array_interface")
is_cudf_frame = _find("compat", "_is_cudf_df")
is_cudf_pandas = _find("compat", "_is_cudf_pandas")
is_cudf_series = _find("compat", "_is_cudf_ser")
is_dlpack = _find("data", "_is_dlpack")
require_keyword_args = _find("core", "require_keyword_args")
transform_dlpack = _find("data", "_transform_dlpack")
transform_frame = _find("data", "_proxy_transform")
transform_pandas_frame = _find("data", "_transform_pandas_df")
# The three above return a TransformedDf. Its `aitfs` holds the columns' array interfaces.
_require("_data_utils", "TransformedDf", "array_interface", "shape")
column_interfaces = operator.attrgetter("aitfs")
REFUSES_MASKED_ARRAYS = VERSION >= (3, 5)

# Boosters and training.
EMPTY_PREDICTIONS_KEEP_THEIR_SHAPE = VERSION >= (3, 5)  # Before, their shape is (0, 0).
stock_assign_features = _find("core", "Booster._assign_dmatrix_features")
allreduce_metric = _find("callback", "_allreduce_metric")
configure_constraints = _find("core", "Booster._configure_constraints")
configure_metrics = _find("core", "_configure_metrics")
deprecate_positional_args = _find("core", "_deprecate_positional_args")
validate_features = _find("core", "Booster._validate_features")
Folds = _find("training", "_PackedBooster")  # What `xgb.cv` trains.
stock_evaluate_folds = _find("training", "_PackedBooster.eval")
stock_update_folds = _find("training", "_PackedBooster.update")

# Estimators.
get_iteration_range = _find("sklearn", "XGBModel._get_iteration_range")
stock_configure_fit = _find("sklearn", "XGBModel._configure_fit")
stock_create_dmatrix = _find("sklearn", "XGBModel._create_dmatrix")
_FIT_TAKES_FEATURE_WEIGHTS = VERSION < (3, 5)


def assign_dmatrix_features(booster: xgboost.Booster, matrix: xgboost.DMatrix) -> None:
    booster._assign_dmatrix_features(matrix)


def is_objective_class(objective: Any) -> bool:
    """Whether a custom objective is of the classes of XGBoost 3.4, which take other arguments."""
    return VERSION < (3, 5) and isinstance(objective, _find("objective", "Objective"))


def keeps_base_matrices(estimator: xgboost.XGBModel) -> bool:
    """Whether an estimator's class leaves the building of its matrices to `XGBModel`."""
    return type(estimator)._create_dmatrix is xgboost.XGBModel._create_dmatrix


def configure_fit(
    estimator: Any, model: Any, feature_weights: Any
) -> tuple[Any, Any, dict[str, Any], Any]:
    """Return a fit's earlier booster, custom metric, parameters and feature weights."""
    params = estimator.get_xgb_params()
    if _FIT_TAKES_FEATURE_WEIGHTS:
        return estimator._configure_fit(model, params, feature_weights)
    return *estimator._configure_fit(model, params), estimator.feature_weights


def keep_feature_weights_in_fit[Estimator: type[xgboost.XGBModel]](kind: Estimator) -> Estimator:
    """Give an estimator's `fit` back its argument `feature_weights`, which XGBoost 3.5 removed."""
    if _FIT_TAKES_FEATURE_WEIGHTS:
        return kind

    def inherited_fit(self: Any, *arguments: Any, **options: Any) -> Any:
        # It is looked up in each call, because MLflow's autolog replaces it later.
        return super(kind, self).fit(*arguments, **options)  # type: ignore[arg-type]

    plain_fit = vars(kind).get("fit", inherited_fit)

    @functools.wraps(kind.fit)
    def fit(self: Any, *arguments: Any, feature_weights: Any = None, **options: Any) -> Any:
        if feature_weights is None:
            return plain_fit(self, *arguments, **options)
        if self.feature_weights is not None:
            raise ValueError("Give `feature_weights` to the constructor or to `fit`, not to both.")
        warnings.warn(
            "`feature_weights` in `fit` is deprecated. Give it to the constructor.", stacklevel=2
        )
        self.feature_weights = feature_weights
        try:
            return plain_fit(self, *arguments, **options)
        finally:
            self.feature_weights = None

    # scikit-learn reads the signature to tell what it may pass.
    signature = inspect.signature(kind.fit)
    added = inspect.Parameter("feature_weights", inspect.Parameter.KEYWORD_ONLY, default=None)
    parameters = sorted([*signature.parameters.values(), added], key=lambda each: each.kind)
    fit.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    kind.fit = fit  # type: ignore[method-assign]
    return kind


def is_communicator_error(error: Exception) -> bool:
    """Whether one of XGBoost's own collectives has failed.

    XGBoost's errors have no codes, but these name the source files of its communicator.
    """
    return bool(
        re.search(r"\[(allgather|allreduce|broadcast|comm|loop|socket)\.\w+:\d+", str(error))
    )


class DaskNames:
    """What only `shardwood.dask` needs. Making this imports Dask."""

    def __init__(self) -> None:
        importlib.import_module("xgboost.dask")  # Without Dask, this error names the cause.
        self.check_distributed_params = _find("core", "_check_distributed_params")
        self.direct_predict = _find("dask", "_direct_predict_impl")
        self.get_model_future = _find("dask", "_get_model_future")
        self.infer_predict_output = _find("dask", "_infer_predict_output")
        self.maybe_dataframe = _find("dask", "_maybe_dataframe")
        self.objective_decorator = _find("sklearn", "_objective_decorator")
        self.wrap_evaluation_matrices = _find("sklearn", "_wrap_evaluation_matrices")
        self.stock_client_sync = _find("dask", "DaskScikitLearnBase._client_sync")
        self.stock_inplace_predict_async = _find("dask", "_inplace_predict_async")
        self.stock_predict_async = _find("dask", "_predict_async")
        self.stock_train_async = _find("dask", "_train_async")
        _require("dask", "DaskDMatrix", "_map_local_data")
        _require("dask", "DaskScikitLearnBase", "_predict_async", "_apply_async")
        _require("dask", "DaskScikitLearnBase", "_get_iteration_range", "_set_evaluation_result")
        for estimator in ("DaskXGBRegressor", "DaskXGBClassifier", "DaskXGBRanker"):
            _require("dask", estimator, "_fit_async")
        # These releases of Dask lose the booster from the graph of an estimator's prediction.
        self.must_persist_predictions = (
            _find("dask.utils", "_DASK_2024_12_1")() and not _find("dask.utils", "_DASK_2025_3_0")()
        )
        # The classifier of 3.4 replaces the user's objective, and can predict with no other.
        self.classifier_keeps_objective = VERSION >= (3, 5)
        # Up to 3.4, Dask's own configuration may name the tracker's address too.
        self.address_from_dask_config = (
            _find("dask.utils", "get_address_from_user") if VERSION < (3, 5) else None
        )

    @staticmethod
    def replace(
        *, train_async: Any, predict_async: Any, inplace_predict_async: Any, client_sync: Any
    ) -> None:
        """Put other functions in the place of the four whose names here begin with `stock_`."""
        module: Any = importlib.import_module("xgboost.dask")
        module._train_async = train_async
        module._predict_async = predict_async
        module._inplace_predict_async = inplace_predict_async
        module.DaskScikitLearnBase._client_sync = client_sync

    @staticmethod
    def reference_id(matrix: Any) -> int | None:
        """Return the `id` of the `ref` that a `DaskQuantileDMatrix` was given."""
        return matrix._ref

    @staticmethod
    def set_booster(estimator: xgboost.XGBModel, booster: xgboost.Booster) -> None:
        estimator._Booster = booster


dask_names = functools.cache(DaskNames)
