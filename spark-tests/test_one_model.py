"""Spark's tasks give the bytes of one process, whatever their number and whatever the input."""

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions
from scipy import sparse
from xgboost.collective import Config

from callbacks import RecordStats
from frames import (
    FEATURES,
    ROUNDS,
    bytes_of,
    column,
    estimator,
    make_table,
    matrix_of,
    one_process,
    to_spark,
)
from shardwood.spark import SparkXGBClassifier, SparkXGBRanker, SparkXGBRegressor

TABLE = make_table()
RANKING = {"objective": "rank:ndcg"}


@pytest.mark.parametrize("n_workers", [1, 2, 3])
def test_a_sampled_model_does_not_depend_on_the_workers(spark, tmp_path, n_workers):
    recorder = RecordStats(ROUNDS, tmp_path)
    regressor = estimator(SparkXGBRegressor, num_workers=n_workers, callbacks=[recorder])
    model = regressor.fit(to_spark(spark, TABLE))
    grown = [late["trees_grown"] - early["trees_grown"] for early, late in recorder.read()]
    assert grown == [ROUNDS - 1] * n_workers
    assert bytes_of(model) == one_process(matrix_of(TABLE)).save_raw()
    stock = one_process(matrix_of(TABLE), params={"tree_method": "hist", "n_gpus": None})
    assert bytes_of(model) != stock.save_raw()


@pytest.mark.parametrize(
    "params",
    [
        {"repartition_random_shuffle": True, "force_repartition": True},
        {"launch_tracker_on_driver": False, "coll_cfg": Config(retry=2, timeout=120)},
    ],
    ids=["blocks", "tracker in a task"],
)
def test_nor_on_how_the_rows_travel_or_the_tasks_meet(spark, params):
    table = make_table(9_000)
    model = estimator(SparkXGBRegressor, num_workers=3, **params).fit(to_spark(spark, table))
    assert bytes_of(model) == one_process(matrix_of(table)).save_raw()


def test_sorting_fixes_the_order_of_the_rows(spark):
    shuffled = to_spark(spark, TABLE).repartition(5, "a")
    model = estimator(SparkXGBRegressor).fit(shuffled.orderBy("id"))
    assert bytes_of(model) == one_process(matrix_of(TABLE)).save_raw()


def test_partitions_that_fit_stay_as_they_are_even_if_empty(spark):
    frame = to_spark(spark, TABLE).repartition(3, "two")
    sizes = frame.groupBy(functions.spark_partition_id()).count().collect()
    assert len(sizes) < frame.rdd.getNumPartitions() == 3
    in_order = TABLE.iloc[[row.id for row in frame.select("id").collect()]]
    model = estimator(SparkXGBRegressor, num_workers=3).fit(frame)
    assert bytes_of(model) == one_process(matrix_of(in_order)).save_raw()


def test_rows_are_dealt_anew_if_their_partitions_were_miscounted(spark, tmp_path, monkeypatch):
    def is_forced(self, _):
        return self.getOrDefault("force_repartition")

    monkeypatch.setattr(SparkXGBRegressor, "_repartition_needed", is_forced)
    recorder = RecordStats(ROUNDS, tmp_path)
    regressor = estimator(SparkXGBRegressor, callbacks=[recorder])
    model = regressor.fit(to_spark(spark, TABLE).repartition(1).orderBy("id"))
    assert len(recorder.read()) == 2
    assert bytes_of(model) == one_process(matrix_of(TABLE)).save_raw()


def test_a_union_with_as_many_partitions_as_workers(spark):
    first = to_spark(spark, TABLE[:900]).coalesce(1)
    frame = first.union(to_spark(spark, TABLE[900:]).coalesce(2))
    assert frame.rdd.getNumPartitions() == 3
    model = estimator(SparkXGBRegressor, num_workers=3).fit(frame)
    assert bytes_of(model) == one_process(matrix_of(TABLE)).save_raw()


def test_a_custom_metric_sees_the_rows_of_all_workers(spark):
    def median_error(predictions, matrix):
        return "median", float(np.median(np.abs(predictions - matrix.get_label())))

    matrix, history = matrix_of(TABLE), {}
    one_process(matrix, evals=[(matrix, "all")], evals_result=history, custom_metric=median_error)
    model = estimator(SparkXGBRegressor, custom_metric=median_error).fit(to_spark(spark, TABLE))
    assert model.training_summary.train_objective_history["median"] == history["all"]["median"]


def test_validation_rows_weights_and_margins_stop_at_the_same_round(spark):
    train, valid = (
        matrix_of(rows, "two", weight=rows.w, base_margin=rows.margin)
        for rows in (TABLE[~TABLE.held_out], TABLE[TABLE.held_out])
    )
    history = {}
    expected = one_process(
        train,
        200,
        {"objective": "binary:logistic", "eval_metric": ["logloss", "auc"], "learning_rate": 1},
        evals=[(train, "training"), (valid, "validation")],
        evals_result=history,
        early_stopping_rounds=3,
    )
    frame = to_spark(spark, TABLE)
    model = estimator(
        SparkXGBClassifier,
        num_workers=3,
        n_estimators=200,
        learning_rate=1,
        eval_metric=["logloss", "auc"],
        early_stopping_rounds=3,
        label_col="two",
        weight_col="w",
        base_margin_col="margin",
        validation_indicator_col="held_out",
    ).fit(frame)
    assert expected.best_iteration + 4 == expected.num_boosted_rounds() < 200
    assert bytes_of(model) == expected.save_raw()
    assert model.training_summary.train_objective_history == history["training"]
    assert model.training_summary.validation_objective_history == history["validation"]
    margins = expected.predict(
        matrix_of(TABLE, base_margin=TABLE.margin),
        output_margin=True,
        iteration_range=(0, expected.best_iteration + 1),
    )
    np.testing.assert_array_equal(column(model.transform(frame), "rawPrediction")[:, 1], margins)


def test_three_classes_with_a_margin_for_each_and_the_bootstrap(spark):
    margins = TABLE[["margin", "w", "d"]].to_numpy()
    matrix = matrix_of(TABLE, "three", base_margin=margins)
    expected = one_process(
        matrix, params={"objective": "multi:softprob", "num_class": 3, "bootstrap": True}
    )
    frame = to_spark(spark, TABLE).withColumn("margins", functions.array("margin", "w", "d"))
    model = estimator(
        SparkXGBClassifier,
        label_col="three",
        base_margin_col="margins",
        bootstrap=True,
        pred_contrib_col="shap",
    ).fit(frame)
    assert bytes_of(model) == expected.save_raw()
    result = model.transform(frame).cache()
    raw = expected.predict(matrix, output_margin=True)
    np.testing.assert_array_equal(column(result, "rawPrediction"), raw)
    np.testing.assert_array_equal(column(result, "prediction"), raw.argmax(axis=1))
    shap = expected.predict(matrix, pred_contribs=True)
    np.testing.assert_array_equal(column(result, "shap"), shap)


def test_columns_with_categories_nulls_and_the_names_of_fields(spark):
    levels = np.random.default_rng(1).integers(0, 12, len(TABLE))
    table = TABLE.assign(weight=TABLE.a, qid=levels, label=TABLE.label + levels % 3)
    frame = spark.createDataFrame(table).withColumn(
        "qid", functions.when(functions.col("id") >= 50, functions.col("qid"))
    )
    features = table[["weight", "qid"]].assign(qid=table.qid.where(table.id >= 50))
    for types, stored in ((["q", "c"], ["q", "c"]), (None, ["float", "int"])):
        matrix = xgb.DMatrix(features, table.label, feature_types=stored)
        expected = one_process(matrix, params={"max_cat_to_onehot": 1})
        model = estimator(
            SparkXGBRegressor,
            features_col=["weight", "qid"],
            feature_types=types,
            max_cat_to_onehot=1,
        ).fit(frame)
        assert bytes_of(model) == expected.save_raw()
        assert ("[qid:{" in "".join(expected.get_dump())) == (types is not None)
        predictions = column(model.transform(frame), "prediction")
        np.testing.assert_array_equal(predictions, expected.predict(matrix))


@pytest.mark.parametrize("stays_sparse", [True, False])
def test_sparse_and_dense_vectors_in_one_column(spark, stays_sparse):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_600, 30)) * (rng.random((1_600, 30)) < 0.1)
    y = X[:, :5].sum(axis=1)
    vectors = [
        Vectors.sparse(30, np.flatnonzero(row), row[row != 0]) if i % 7 else Vectors.dense(row)
        for i, row in enumerate(X)
    ]
    rows = zip(range(len(y)), vectors, y.tolist(), strict=True)
    frame = spark.createDataFrame(list(rows), ["id", "features", "label"])
    options = {"enable_sparse_data_optim": True, "missing": 0.0} if stays_sparse else {}
    model = estimator(SparkXGBRegressor, **options).fit(frame)
    matrix = xgb.DMatrix(sparse.csr_matrix(X) if stays_sparse else X, y)
    expected = one_process(matrix)
    assert bytes_of(model) == expected.save_raw()
    predictions = column(model.transform(frame), "prediction")
    np.testing.assert_array_equal(predictions, expected.predict(matrix))


def ranking_matrix(table):
    """The queries in the order of their ids, and the rows of each in their own order."""
    table = table.sort_values("query", kind="stable")
    queries = table.groupby("query")
    return matrix_of(table, "three", group=queries.size(), weight=queries.w.first())


@pytest.mark.parametrize("n_workers", [1, 3])
def test_a_ranker_gathers_scattered_queries_with_large_ids(spark, n_workers):
    numbers = np.random.default_rng(1).integers(0, 90, len(TABLE))
    table = TABLE.assign(query=numbers << 32, w=1.0 + numbers % 4, held_out=numbers % 5 == 0)
    train, valid = ranking_matrix(table[~table.held_out]), ranking_matrix(table[table.held_out])
    history = {}
    expected = one_process(train, params=RANKING, evals=[(valid, "v")], evals_result=history)
    frame = to_spark(spark, table)
    model = estimator(
        SparkXGBRanker,
        num_workers=n_workers,
        label_col="three",
        qid_col="query",
        weight_col="w",
        validation_indicator_col="held_out",
    ).fit(frame)
    assert bytes_of(model) == expected.save_raw()
    assert model.training_summary.validation_objective_history == history["v"]
    predictions = column(model.transform(frame), "prediction")
    np.testing.assert_array_equal(predictions, expected.predict(matrix_of(table)))


def test_fewer_queries_than_workers(spark):
    table = TABLE[:200].assign(query=pd.Series(["north", "south"] * 100), w=1.0)
    model = estimator(
        SparkXGBRanker, num_workers=4, label_col="three", qid_col="query", weight_col="w"
    ).fit(to_spark(spark, table))
    assert bytes_of(model) == one_process(ranking_matrix(table), params=RANKING).save_raw()


def test_a_model_is_trained_further_with_named_and_weighted_features(spark):
    described = {"feature_names": FEATURES, "feature_weights": [4.0, 1.0, 2.0, 0.5]}
    first = one_process(matrix_of(TABLE, **described))
    model = estimator(SparkXGBRegressor, xgb_model=first, **described).fit(to_spark(spark, TABLE))
    assert bytes_of(model) == one_process(matrix_of(TABLE, **described), 2 * ROUNDS).save_raw()
