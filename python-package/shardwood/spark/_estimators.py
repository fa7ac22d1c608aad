"""XGBoost's Spark classes, with ``shard_hist`` as the default and with Shardwood's parameters.

They inherit `fit`, `transform` and saving, which _patches.py has replaced.
"""

from typing import TYPE_CHECKING, Any

from pyspark.ml.param import Param, Params, TypeConverters
from xgboost import spark

from .._choice import warn_if_left_on_hist
from .._portable import OWN_PARAMETERS
from .._signatures import ClassSignature

_ARGUMENTS = """

    Takes every argument of the class of the same name in ``xgboost.spark``, and Shardwood's own
    parameters, which count for each task. The tree method defaults to ``"shard_hist"``. The tasks
    use their GPUs unless you set ``device="cpu"`` or ``n_gpus=0``.
    """
_SIGNATURE = ClassSignature(
    n_gpus=int,
    gpu_ids=str,
    n_shards=int,
    bootstrap=bool,
    max_gpu_memory=float,
    exchange=str,
    shard_timeout=float,
)


def _param(name: str, doc: str, converter: Any = None) -> Any:
    return Param(Params._dummy(), name, doc, converter)


class OnShards(Params):
    n_gpus = _param("n_gpus", "How many GPUs each task uses. 0 is the CPU.", TypeConverters.toInt)
    gpu_ids = _param("gpu_ids", "Which GPUs each task uses, in place of those that Spark gives it.")
    n_shards = _param(
        "n_shards", "How many shards a task cuts its rows into.", TypeConverters.toInt
    )
    max_gpu_memory = _param("max_gpu_memory", "Bytes on each GPU.", TypeConverters.toFloat)
    bootstrap = _param(
        "bootstrap", "Whether each tree draws its rows with replacement.", TypeConverters.toBoolean
    )
    exchange = _param("exchange", "How a task's GPUs add up.", TypeConverters.toString)
    shard_timeout = _param(
        "shard_timeout", "The longest wait for another task, in seconds.", TypeConverters.toFloat
    )

    if not TYPE_CHECKING:  # Type checkers then see the parameters of XGBoost's constructor.

        def __init__(self, *arguments: Any, **params: Any) -> None:
            super().__init__(*arguments, **params)
            self._setDefault(tree_method="shard_hist", device=None, **dict.fromkeys(OWN_PARAMETERS))

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A saved estimator names its class, so that name must be a public one.
        if cls.__module__ == __name__:
            cls.__module__ = __name__.rpartition(".")[0]

    def _gen_xgb_params_dict(self, gen_xgb_sklearn_estimator_param: bool = False) -> dict[str, Any]:
        inherited = super()._gen_xgb_params_dict  # type: ignore[misc]
        params = {
            name: value
            for name, value in inherited(gen_xgb_sklearn_estimator_param).items()
            if value is not None or name not in OWN_PARAMETERS
        }
        return params | {"tree_method": params["tree_method"] or "shard_hist"}

    def _fit(self, dataset: Any) -> Any:
        warn_if_left_on_hist(self._gen_xgb_params_dict())
        return super()._fit(dataset)  # type: ignore[misc]


class SparkXGBClassifierModel(OnShards, spark.SparkXGBClassifierModel):
    """The model that `SparkXGBClassifier` fits."""


class SparkXGBRegressorModel(OnShards, spark.SparkXGBRegressorModel):
    """The model that `SparkXGBRegressor` fits."""


class SparkXGBRankerModel(OnShards, spark.SparkXGBRankerModel):
    """The model that `SparkXGBRanker` fits."""


class SparkXGBClassifier(OnShards, spark.SparkXGBClassifier):
    __doc__ = "A boosted classifier, trained by Spark's tasks." + _ARGUMENTS
    __signature__ = _SIGNATURE

    @classmethod
    def _pyspark_model_cls(cls) -> type[SparkXGBClassifierModel]:
        return SparkXGBClassifierModel


class SparkXGBRegressor(OnShards, spark.SparkXGBRegressor):
    __doc__ = "A boosted regressor, trained by Spark's tasks." + _ARGUMENTS
    __signature__ = _SIGNATURE

    @classmethod
    def _pyspark_model_cls(cls) -> type[SparkXGBRegressorModel]:
        return SparkXGBRegressorModel


class SparkXGBRanker(OnShards, spark.SparkXGBRanker):
    __doc__ = "A boosted ranker, trained by Spark's tasks." + _ARGUMENTS
    __signature__ = _SIGNATURE

    @classmethod
    def _pyspark_model_cls(cls) -> type[SparkXGBRankerModel]:
        return SparkXGBRankerModel
