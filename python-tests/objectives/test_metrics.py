import ctypes
import re

import numpy as np
import pytest
import xgboost as xgb
from sklearn.metrics import roc_auc_score

from losses import N_ROWS, QUERY_SIZES, SINCE_3_5, evaluate, make_fields, needs_3_5, placements
from shardwood._library import LIBRARY
from support import REFERENCE, on

LOGISTIC = {"objective": "binary:logistic"}
LOG_LINK = {"objective": "count:poisson"}
CLASSES = {"objective": "multi:softmax", "num_class": 4}
AFT = {"objective": "survival:aft", "aft_loss_distribution_scale": 0.9}
NORMAL = {"objective": "reg:normal"}
ALPHAS = [0.2, 0.7]
CASES = [
    *[(name, "reals", 3, {}) for name in ("rmse", "mae", "mape")],
    ("mphe", "real", 1, {"huber_slope": 0.6}),
    ("rmsle", "count", 1, LOG_LINK),
    ("poisson-nloglik", "count", 1, LOG_LINK),
    ("tweedie-nloglik@1.3", "count", 1, LOG_LINK),
    ("gamma-deviance", "positive", 1, LOG_LINK),
    ("gamma-nloglik", "positive", 1, LOG_LINK),
    ("logloss", "share", 1, LOGISTIC),
    *[
        (name, kind, width, LOGISTIC)
        for name in ("logloss", "error", "error@0.7", "auc", "aucpr")
        for kind, width in (("binary", 1), ("binaries", 2))
    ],
    *[(name, "share", 1, {}) for name in ("auc", "aucpr")],
    *[(name, "class", 4, CLASSES) for name in ("merror", "mlogloss", "auc", "aucpr")],
    ("quantile", "real", 2, {"objective": "reg:quantileerror", "quantile_alpha": ALPHAS}),
    ("expectile", "real", 2, {"objective": "reg:expectileerror", "expectile_alpha": ALPHAS}),
    *[
        ("aft-nloglik", "bounds", 1, {**AFT, "aft_loss_distribution": noise})
        for noise in ("normal", "logistic", "extreme")
    ],
    ("interval-regression-accuracy", "bounds", 1, AFT),
    ("cox-nloglik", "censored", 1, {"objective": "survival:cox"}),
    ("ams@0", "binary", 1, {}),
    *[(name, "degrees", 1, {}) for name in ("ndcg", "ndcg@5", "ndcg@500-", "ndcg-", "auc")],
    ("ndcg@7", "degrees", 1, {"ndcg_exp_gain": False}),
    *[(name, "clicks", 1, {}) for name in ("map", "map@4", "map@150-", "pre", "pre@3", "aucpr")],
]
if SINCE_3_5:
    CASES += [
        ("normal-nloglik", "real", 2, NORMAL),
        ("rmsle", "count", 1, {"objective": "reg:squaredlog1perror"}),
        ("tweedie-nloglik@1", "count", 1, LOG_LINK),
    ]


def make_margins(width, ties=True):
    margins = np.random.default_rng(1).standard_normal((N_ROWS, width)) * 0.7
    return np.round(margins, 1) if ties else margins


def assert_like_stock_everywhere(params, X, fields, margins, backend):
    expected = evaluate({**params, **REFERENCE}, X, fields, margins)
    stock = evaluate({**params, "tree_method": "hist"}, X, fields, margins)
    assert expected == pytest.approx(stock, rel=2e-6)
    for placement in placements(backend):
        assert evaluate({**params, **placement}, X, fields, margins) == expected, placement


@pytest.mark.parametrize(("metric", "kind", "width", "extra"), CASES)
@pytest.mark.parametrize("weighted", [False, True])
def test_value_is_stocks_on_every_placement(metric, kind, width, extra, weighted, backend):
    # Softmax rounds equal margins of different rows differently, so its ties are not stock's.
    margins = make_margins(width, ties=kind != "class")
    params = {"eval_metric": metric, **extra}
    assert_like_stock_everywhere(params, *make_fields(kind, weighted), margins, backend)


def test_the_cases_cover_every_metric_of_xgboost():
    """The test above proves that each of the cases runs on the shards."""
    LIBRARY.ShardwoodRegisteredMetrics.restype = ctypes.c_char_p
    registered = set(LIBRARY.ShardwoodRegisteredMetrics().decode().split())
    assert registered == {re.sub(r"@.*|-$", "", metric) for metric, *_ in CASES}


@pytest.mark.parametrize("metric", ["ams@0.15", "ndcg@20", "map@600", "pre@50", "auc", "aucpr"])
def test_one_order_over_all_rows(metric, backend):
    margins = make_margins(1, ties=False)
    assert_like_stock_everywhere({"eval_metric": metric}, *make_fields("binary"), margins, backend)


@pytest.mark.parametrize("metric", ["ndcg", "ndcg@3", "ndcg-", "map", "pre"])
def test_weighted_queries_without_relevant_rows(metric, backend):
    X, fields = make_fields("clicks", weighted=True)
    fields["label"][: sum(QUERY_SIZES[:5])] = False
    assert_like_stock_everywhere({"eval_metric": metric}, X, fields, make_margins(1), backend)


@pytest.mark.parametrize("metric", ["poisson-nloglik", "tweedie-nloglik@1"])
def test_an_infinite_count_has_an_infinite_loss(metric, backend):
    params = {"eval_metric": metric, **LOG_LINK, **on(backend, 2)}
    assert evaluate(params, *make_fields("count"), np.full(N_ROWS, 100)) == np.inf


@needs_3_5
def test_normal_nloglik_of_exact_means_with_vanishing_variance(backend):
    X, fields = make_fields("real")
    margins = np.column_stack([fields["label"], np.full(N_ROWS, -1000)])
    params = {"eval_metric": "normal-nloglik", **NORMAL}
    assert_like_stock_everywhere(params, X, fields, margins, backend)


def test_unweighted_auc_has_stocks_bits(backend):
    for seed in range(10):
        job = (*make_fields("binary", seed=seed), make_margins(1))
        stock = evaluate({"eval_metric": "auc", "tree_method": "hist"}, *job)
        assert evaluate({"eval_metric": "auc", **on(backend, 3)}, *job) == stock


def test_auc_with_weights_over_twelve_decades(backend):
    X, fields = make_fields("binary")
    weights = np.where(fields["label"], 1e-6, np.logspace(-6, 6, N_ROWS)).astype(np.float32)
    margins = make_margins(1)
    params = {"eval_metric": "auc", **on(backend, 7)}
    value = evaluate(params, X, {**fields, "weight": weights}, margins)
    exact = roc_auc_score(fields["label"], margins, sample_weight=weights.astype(float))
    assert value == pytest.approx(exact, rel=1e-12)


def test_rmse_beyond_the_range_of_floats(backend):
    X, fields = make_fields("real")
    labels = (fields["label"] * 1e25).astype(np.float32)
    value = evaluate({"eval_metric": "rmse", **on(backend, 3)}, X, {"label": labels}, 0 * labels)
    assert value == pytest.approx(np.sqrt(np.mean(labels.astype(float) ** 2)), rel=1e-14)


@pytest.mark.parametrize("metric", ["auc", "aucpr"])
def test_auc_of_one_class_is_nan_with_a_warning(metric, backend):
    X, _ = make_fields("binary")
    params = {"eval_metric": metric, **on(backend, 2)}
    with pytest.warns(UserWarning, match="only positive or negative"):
        assert np.isnan(evaluate(params, X, {"label": np.ones(N_ROWS)}, make_margins(1)))


@pytest.mark.parametrize(
    ("params", "kind", "width", "message"),
    [
        ({"eval_metric": "rmse", **CLASSES}, "class", 4, "size not match"),
        ({"eval_metric": "rmse"}, "degrees", 1, "query group weights"),
        ({"eval_metric": "rmse"}, "bounds", 1, "no labels"),
        ({"eval_metric": "mlogloss", **CLASSES}, "count", 4, r"\[0, num_class\)"),
        ({"eval_metric": "auc"}, "class", 1, "labels from 0 to 1"),
        ({"eval_metric": "aucpr"}, "degrees", 1, "binary relevance"),
        ({"eval_metric": "map"}, "degrees", 1, "binary labels"),
        ({"eval_metric": "pre"}, "degrees", 1, "binary labels"),
        ({"eval_metric": "ndcg"}, "share", 1, "ndcg_exp_gain"),
        ({"eval_metric": "ndcg"}, "class", 1, "number of query groups"),
        ({"eval_metric": "aft-nloglik"}, "real", 1, "label_lower_bound"),
        pytest.param(
            {"eval_metric": "normal-nloglik"}, "real", 1, "two predictions", marks=needs_3_5
        ),
    ],
)
def test_unfit_input_is_named(params, kind, width, message, backend):
    with pytest.raises(xgb.core.XGBoostError, match=message):
        evaluate({**params, **on(backend, 2)}, *make_fields(kind, True), make_margins(width))
