"""The estimators inside Spark's own tools, and their files with and without Shardwood."""

import json

import numpy as np
import pytest
import xgboost.spark
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import functions

import shardwood.spark
from frames import (
    FEATURES,
    bytes_of,
    column,
    estimator,
    make_table,
    matrix_of,
    one_process,
    to_spark,
)
from sessions import run_python
from shardwood.spark import SparkXGBClassifier, SparkXGBRanker, SparkXGBRegressor

TABLE = make_table(1_001).assign(query=lambda table: table.id // 20)
# The class, its arguments, and the label and parameters of one process.
KINDS = {
    "classifier": (SparkXGBClassifier, {}, "two", {"objective": "binary:logistic"}),
    "regressor": (SparkXGBRegressor, {}, "label", {}),
    "ranker": (SparkXGBRanker, {"qid_col": "query"}, "three", {"objective": "rank:ndcg"}),
}

WITHOUT_SHARDWOOD = """
import json, sys
import xgboost.spark
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession

with SparkSession.builder.master("local[1]").getOrCreate() as spark:
    rows = PipelineModel.load("pipeline").transform(spark.read.parquet("rows")).collect()
    booster = xgboost.spark.SparkXGBRegressorModel.load("model").get_booster()
    booster.save_model("again.ubj")
assert "shardwood" not in sys.modules
print(json.dumps([row.prediction for row in sorted(rows, key=lambda row: row.id)]))
"""


def pipeline_of(last):
    return Pipeline(stages=[VectorAssembler(inputCols=FEATURES, outputCol="features"), last])


def is_predicted_by_shardwood(model, frame):
    """Only Shardwood knows n_gpus, and refuses this many."""
    stage = model.copy()
    extras = {} if stage.hasParam("n_gpus") else {"n_gpus": 999}
    stage._set(arbitrary_params_dict=extras, **({} if extras else {"n_gpus": 999}))
    try:
        stage.transform(frame).collect()
    except Exception as error:
        return "n_gpus is 999" in str(error) or "999 GPU" in str(error)
    return False


@pytest.mark.parametrize("name", KINDS)
def test_a_cross_validator_tunes_a_pipeline(spark, name):
    kind, arguments, label, params = KINDS[name]
    last = estimator(kind, label_col=label, **arguments)
    validator = CrossValidator(
        estimator=pipeline_of(last),
        estimatorParamMaps=ParamGridBuilder().addGrid(last.bootstrap, [False, True]).build(),
        evaluator=RegressionEvaluator(labelCol=label),
        numFolds=2,
        foldCol="fold",
        parallelism=2,
    )
    fold = (functions.col("query") % 2).cast("int")
    tuned = validator.fit(spark.createDataFrame(TABLE).withColumn("fold", fold))

    def train(rows, bootstrap):
        matrix = matrix_of(rows, label, qid=rows["query"] if arguments else None)
        return one_process(matrix, params=params | {"bootstrap": bootstrap})

    def error(fold, bootstrap):
        is_tested = TABLE["query"] % 2 == fold
        predictions = train(TABLE[~is_tested], bootstrap).predict(matrix_of(TABLE[is_tested]))
        predictions = predictions > 0.5 if name == "classifier" else predictions
        return np.sqrt(np.mean((predictions - TABLE[is_tested][label].astype(float)) ** 2))

    errors = [np.mean([error(0, bootstrap), error(1, bootstrap)]) for bootstrap in (False, True)]
    assert tuned.avgMetrics == pytest.approx(errors, rel=1e-9)
    best = tuned.bestModel.stages[-1]
    assert type(best) is getattr(shardwood.spark, f"{kind.__name__}Model")
    assert bytes_of(best) == train(TABLE, bool(np.argmin(errors))).save_raw()


@pytest.fixture(scope="module")
def saved(spark, tmp_path_factory):
    """A folder with a fitted pipeline, its last stage and its rows, and that stage itself."""
    folder = tmp_path_factory.mktemp("saved")
    rows = spark.createDataFrame(TABLE)
    fitted = pipeline_of(estimator(SparkXGBRegressor, bootstrap=True, n_shards=2)).fit(rows)
    rows.write.parquet(str(folder / "rows"))
    fitted.save(str(folder / "pipeline"))
    fitted.stages[-1].save(str(folder / "model"))
    return folder, fitted.stages[-1]


def test_saved_models_load_and_predict_without_shardwood(saved):
    folder, model = saved
    printed = run_python("-c", WITHOUT_SHARDWOOD, folder=folder).stdout.splitlines()[-1]
    np.testing.assert_array_equal(
        json.loads(printed), model.get_booster().predict(matrix_of(TABLE))
    )
    assert (folder / "again.ubj").read_bytes() == bytes_of(model)


def test_a_saved_model_comes_back_with_shardwoods_parameters(spark, saved):
    folder, model = saved
    loaded = type(model).load(str(folder / "model"))
    assert (type(loaded), loaded.uid, bytes_of(loaded)) == (type(model), model.uid, bytes_of(model))
    for name in ("tree_method", "n_gpus", "n_shards", "bootstrap", "max_depth"):
        assert loaded.getOrDefault(name) == model.getOrDefault(name)
    frame = to_spark(spark, TABLE)
    expected = model.get_booster().predict(matrix_of(TABLE))
    np.testing.assert_array_equal(column(loaded.transform(frame), "prediction"), expected)
    assert is_predicted_by_shardwood(loaded, frame)


def test_a_loaded_pipeline_still_predicts_on_shardwood(spark, saved):
    stage = PipelineModel.load(str(saved[0] / "pipeline")).stages[-1]
    assert stage.getOrDefault("arbitrary_params_dict") == {
        "n_gpus": 0,
        "n_shards": 2,
        "bootstrap": True,
    }
    assert is_predicted_by_shardwood(stage, to_spark(spark, TABLE))


def test_a_saved_validator_keeps_shardwoods_estimator(spark, saved, tmp_path):
    original = estimator(SparkXGBRegressor, n_shards=2)
    grid = ParamGridBuilder().addGrid(original.bootstrap, [True]).build()
    tuned = CrossValidatorModel(saved[1], [0.0])._set(
        estimator=original, estimatorParamMaps=grid, evaluator=RegressionEvaluator()
    )
    tuned.save(str(tmp_path / "tuned"))
    loaded = CrossValidatorModel.load(str(tmp_path / "tuned"))
    assert type(loaded.getEstimator()) is SparkXGBRegressor
    again = loaded.getEstimator().fit(to_spark(spark, TABLE), loaded.getEstimatorParamMaps()[0])
    assert bytes_of(again) == bytes_of(loaded.bestModel) == bytes_of(saved[1])


def test_xgboosts_classes_are_left_alone_unless_they_ask(spark, tmp_path):
    frame = to_spark(spark, TABLE)
    kind = xgboost.spark.SparkXGBRegressor
    ours = one_process(matrix_of(TABLE)).save_raw()
    assert bytes_of(estimator(kind, tree_method="shard_hist").fit(frame)) == ours

    stock = estimator(kind, n_gpus=None).fit(frame)
    assert bytes_of(stock) != ours
    assert "shard_param" not in stock.get_booster().save_config()
    stock.save(str(tmp_path / "stock"))
    assert not is_predicted_by_shardwood(type(stock).load(str(tmp_path / "stock")), frame)
    adopted = shardwood.spark.SparkXGBRegressorModel.load(str(tmp_path / "stock"))
    assert bytes_of(adopted) == bytes_of(stock)
    assert is_predicted_by_shardwood(adopted, frame)
