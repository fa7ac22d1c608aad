"""Contributions and interactions."""

import json

import numpy as np
import pytest
import scipy.sparse
import xgboost as xgb

from predict_support import KINDS, assert_same, by_plugin, case, sharded
from support import XGBOOST_RELEASE, on, real_data

MODES = {
    "contributions": {"pred_contribs": True},
    "interactions": {"pred_interactions": True},
    "approximate": {"pred_contribs": True, "approx_contribs": True},
}
APPROXIMATE_INTERACTIONS = {"pred_interactions": True, "approx_contribs": True}
if XGBOOST_RELEASE < (3, 5):
    MODES["approximate interactions"] = APPROXIMATE_INTERACTIONS


def check_against_stock(stock, booster, matrix, **options):
    margins = stock.predict(
        matrix,
        output_margin=True,
        strict_shape=True,
        iteration_range=options.get("iteration_range", (0, 0)),
    )
    actual = by_plugin(booster.predict, matrix, **options)
    scale = np.abs(margins).max()
    expected = stock.predict(matrix, **options)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * scale, strict=True)
    totals = actual.reshape(*margins.shape, -1).sum(axis=-1, dtype=np.float64)
    np.testing.assert_allclose(totals, margins, rtol=0, atol=1e-5 * scale)
    return actual


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("kind", KINDS)
def test_values_match_stock_add_up_and_have_the_same_bits_everywhere(backend, kind, mode):
    stock, X = case(kind)
    booster, matrix, options = sharded(stock), xgb.DMatrix(X[:70]), MODES[mode]
    if kind == "vector" and "approximate" in mode:
        with pytest.raises(xgb.core.XGBoostError, match="needs scalar leaves"):
            sharded(stock, backend).predict(matrix, **options)
        return
    expected = check_against_stock(stock, booster, matrix, **options)
    for n_shards in (1, 2, 3, 7):
        booster.set_param(on(backend, n_shards))
        assert_same(by_plugin(booster.predict, matrix, backend=backend, **options), expected)


@pytest.mark.parametrize("mode", MODES)
def test_ranges_base_margins_and_other_matrices(backend, mode):
    stock, X = case("softprob")
    booster, X = sharded(stock, backend, 2), X[:70]
    for matrix in (
        xgb.DMatrix(X, base_margin=np.random.default_rng(0).random((70, 3))),
        xgb.QuantileDMatrix(X),
        xgb.DMatrix(scipy.sparse.csr_matrix(np.where(X > 1.5, X, 0))),
    ):
        check_against_stock(
            stock, booster, matrix, iteration_range=(0, 5), strict_shape=True, **MODES[mode]
        )


@pytest.mark.skipif(XGBOOST_RELEASE < (3, 5), reason="XGBoost 3.4 has them")
def test_approximate_interactions_are_refused_as_in_stock(backend):
    stock, X = case("regression")
    for booster in (stock, sharded(stock, backend)):
        with pytest.raises(xgb.core.XGBoostError, match="no longer supported"):
            booster.predict(xgb.DMatrix(X[:70]), **APPROXIMATE_INTERACTIONS)


def test_deep_trees_on_real_data(backend):
    frame = real_data("higgs").head(3000)
    X, y = frame.iloc[:, 1:], frame.iloc[:, 0]
    stock = xgb.train({"max_depth": 14, "nthread": 1}, xgb.DMatrix(X, y), 5)
    for mode in ("contributions", "interactions"):
        check_against_stock(stock, sharded(stock, backend, 2), xgb.DMatrix(X[:64]), **MODES[mode])


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_precision_does_not_depend_on_the_size_of_the_leaves(backend, scale):
    stock, X = case("regression")
    model = json.loads(stock.save_raw("json"))
    for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
        leaves = np.array(tree["left_children"]) == -1
        tree["split_conditions"] = (tree["split_conditions"] * np.where(leaves, scale, 1)).tolist()
    scaled = xgb.Booster(model_file=bytearray(json.dumps(model), "ascii"))
    matrix = xgb.DMatrix(X[:70])
    actual = by_plugin(sharded(scaled, backend).predict, matrix, pred_contribs=True)[:, :-1]
    expected = stock.predict(matrix, pred_contribs=True)[:, :-1]
    np.testing.assert_allclose(actual / scale, expected, rtol=0, atol=1e-5)


def test_a_negative_cover_is_refused_and_margins_still_work(backend):
    stock, X = case("regression")
    model = json.loads(stock.save_raw("json"))
    model["learner"]["gradient_booster"]["model"]["trees"][2]["sum_hessian"][1] = -1.0
    booster = sharded(xgb.Booster(model_file=bytearray(json.dumps(model), "ascii")), backend)
    with pytest.raises(xgb.core.XGBoostError, match="tree 2 has a sum_hessian of -1"):
        booster.predict(xgb.DMatrix(X), pred_contribs=True)
    assert_same(booster.inplace_predict(X), stock.inplace_predict(X))
