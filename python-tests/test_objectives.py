import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest
import xgboost as xgb

from losses import (
    N_ROWS,
    assert_boosts_like_stock,
    assert_same_everywhere,
    base_score,
    fit,
    make_fields,
    make_matrix,
)
from support import REFERENCE, on

ALPHAS = [0.1, 0.5, 0.9]
CASES = [
    ("reg:squarederror", "real", {}),
    ("reg:squarederror", "reals", {}),
    ("reg:squarederror", "count", {"scale_pos_weight": 3}),
    ("reg:squaredlogerror", "count", {}),
    ("reg:pseudohubererror", "reals", {"huber_slope": 4}),
    ("reg:logistic", "share", {}),
    ("binary:logistic", "binary", {}),
    ("binary:logistic", "binaries", {"scale_pos_weight": 2.5}),
    ("binary:logitraw", "binary", {}),
    ("binary:logitraw", "binary", {"scale_pos_weight": 2.5}),
    ("binary:hinge", "binary", {}),
    ("count:poisson", "count", {}),
    ("count:poisson", "count", {"max_delta_step": 2}),
    ("reg:gamma", "positive", {}),
    ("reg:tweedie", "count", {"tweedie_variance_power": 1.2}),
    ("multi:softprob", "class", {"num_class": 5}),
    ("multi:softmax", "class", {"num_class": 4}),
    ("reg:absoluteerror", "reals", {}),
    ("reg:quantileerror", "real", {"quantile_alpha": ALPHAS}),
    ("reg:expectileerror", "real", {"expectile_alpha": ALPHAS}),
    ("survival:cox", "censored", {}),
    *[
        ("survival:aft", "bounds", {"aft_loss_distribution": d, "aft_loss_distribution_scale": 1.3})
        for d in ("normal", "logistic", "extreme")
    ],
]
each_case = pytest.mark.parametrize(("objective", "kind", "extra"), CASES)


@each_case
@pytest.mark.parametrize("weighted", [False, True])
def test_boosts_like_stock(objective, kind, extra, weighted):
    ours, stock = assert_boosts_like_stock(
        {"objective": objective, **extra}, make_matrix(kind, weighted)
    )
    saved = [json.loads(b.save_raw("json"))["learner"]["objective"] for b in (ours, stock)]
    assert saved[0] == saved[1]


@each_case
def test_same_bits_on_every_placement(objective, kind, extra, backend):
    assert_same_everywhere({"objective": objective, **extra}, make_matrix(kind, True), backend)


def test_hist_is_the_same_without_the_plugin(tmp_path):
    jobs = [
        ({"objective": objective, "nthread": 1, **extra}, *make_fields(kind))
        for objective, kind, extra in [*CASES, ("rank:ndcg", "degrees", {"lambdarank_unbiased": 1})]
    ]
    (tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    script = """
import pickle, xgboost as xgb
results = []
for params, X, fields in pickle.loads((folder / "jobs").read_bytes()):
    matrix = xgb.DMatrix(X, **fields)
    booster = xgb.train(params, matrix, 2)
    results.append((booster.save_raw(), booster.eval(matrix), booster.predict(matrix).tobytes()))
"""
    start = "import pathlib, sys; folder = pathlib.Path(sys.argv[1])"
    end = "sys.stdout.buffer.write(pickle.dumps(results))"
    alone = subprocess.check_output([sys.executable, "-c", start + script + end, tmp_path])
    here = {"folder": tmp_path}
    exec(script, here)
    assert here["results"] == pickle.loads(alone)


@pytest.mark.parametrize("n_rows", [1, 2, 9, 10, 1000])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantile_intercepts_are_stocks(n_rows, weighted, backend):
    X, fields = make_fields("real", n_rows=n_rows)
    matrix = xgb.DMatrix(X, weight=np.ones(n_rows) if weighted else None, **fields)
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0, 0.1, 0.33, 0.5, 0.9, 1]}
    ours = fit({**params, **on(backend, 3)}, matrix, 1)
    stock = fit({**params, "tree_method": "hist"}, matrix, 1)
    np.testing.assert_allclose(base_score(ours), base_score(stock), rtol=1e-6)


def test_intercept_survives_extreme_labels_and_weights(backend):
    X, fields = make_fields("real")
    labels = fields["label"].astype(np.float32)
    labels[[0, -1]] = 1e12, -1e12
    weights = np.logspace(-6, 6, N_ROWS, dtype=np.float32)
    weights[[0, -1]] = 1
    booster = fit(on(backend, 3), xgb.DMatrix(X, labels, weight=weights), 1)
    total = labels[1:-1].astype(float) @ weights[1:-1].astype(float)
    assert base_score(booster) == pytest.approx(total / weights.astype(float).sum(), rel=1e-6)


@pytest.mark.parametrize("noise", ["normal", "logistic", "extreme"])
@pytest.mark.parametrize("margin", [-800, -40, 40, 800])
def test_aft_pulls_far_margins_back(noise, margin, backend):
    X, fields = make_fields("bounds")
    matrix = xgb.DMatrix(X, base_margin=np.full(N_ROWS, margin), **fields)
    params = {"objective": "survival:aft", "aft_loss_distribution": noise, "min_child_weight": 0}
    moved = fit({**params, **on(backend)}, matrix, 1).predict(matrix, output_margin=True) - margin
    assert np.isfinite(moved).all()
    assert (moved * margin < 0).all()


@pytest.mark.parametrize("objective", ["count:poisson", "reg:tweedie"])
def test_counts_that_are_all_zero_predict_zero(objective, backend):
    matrix = make_matrix("count", label=np.zeros(N_ROWS))
    booster = fit({"objective": objective, **on(backend, 2)}, matrix)
    assert not booster.predict(matrix).any()
    assert float(booster.eval(matrix).rsplit(":", 1)[1]) == pytest.approx(0, abs=1e-12)


def test_the_cases_cover_every_objective_of_the_host():
    with pytest.raises(xgb.core.XGBoostError) as unknown:
        xgb.train({"objective": "none"}, make_matrix("real"), 1)
    offered = set(re.findall(r"Objective candidate: (\S+)", str(unknown.value)))
    elsewhere = {"reg:linear", "rank:ndcg", "rank:map", "rank:pairwise"}
    assert offered == {objective for objective, _, _ in CASES} | elsewhere


def test_new_parameters_and_labels_take_effect(backend):
    def run(placement):
        matrix = make_matrix("real")
        params = {"objective": "reg:pseudohubererror", "huber_slope": 5, "max_depth": 12}
        booster = xgb.Booster({**params, **placement}, [matrix])
        booster.update(matrix, 0)
        booster.set_param("huber_slope", 2)
        booster.update(matrix, 1)
        booster.set_param("objective", "reg:absoluteerror")
        matrix.set_label(matrix.get_label() > 0)
        booster.update(matrix, 2)
        return booster.predict(matrix)

    np.testing.assert_allclose(run(on(backend, 2)), run({"tree_method": "hist"}), atol=1e-4)


def test_cox_follows_new_labels(backend):
    X, fields = make_fields("censored")
    params = {"objective": "survival:cox", "base_score": 1, **on(backend, 2)}
    matrix = xgb.DMatrix(X, **fields)
    booster = xgb.Booster(params, [matrix])
    booster.update(matrix, 0)
    fresh = booster.copy()
    matrix.set_label(fields["label"][::-1].copy())
    booster.update(matrix, 1)
    fresh.update(xgb.DMatrix(X, fields["label"][::-1].copy()), 1)
    assert booster.save_raw() == fresh.save_raw()


@pytest.mark.parametrize("given_score", [{}, {"base_score": 0.5}])
@pytest.mark.parametrize(
    ("params", "label", "message"),
    [
        ({"objective": "binary:logistic"}, 2, r"in \(0, 1\).*label 2"),
        ({"objective": "binary:logitraw"}, -1, r"in \(0, 1\).*label -1"),
        ({"objective": "reg:gamma"}, 0, "must be positive"),
        ({"objective": "count:poisson"}, -1, "non-negative"),
        ({"objective": "reg:tweedie"}, -1, "non-negative"),
        ({"objective": "reg:squaredlogerror"}, -1, "greater than -1"),
        ({"objective": "multi:softprob", "num_class": 3}, 3, r"\[0, num_class\).*label 3"),
        ({"objective": "multi:softmax", "num_class": 3}, 0.5, "discrete"),
    ],
)
def test_label_out_of_range_is_named_in_any_round(params, label, message, given_score, backend):
    X, _ = make_fields("real")
    good = np.ones(N_ROWS)
    bad = np.r_[good[1:], label]
    matrix = xgb.DMatrix(X, bad)
    booster = xgb.Booster({**params, **given_score, **on(backend, 3)}, [matrix])
    for done in range(2):
        matrix.set_label(bad)
        with pytest.raises(xgb.core.XGBoostError, match=message):
            booster.update(matrix, done)
        matrix.set_label(good)
        booster.update(matrix, done)
    assert booster.num_boosted_rounds() == 2


@pytest.mark.parametrize(
    ("params", "kind", "changes", "message"),
    [
        ({}, "real", {"label": None}, "no labels"),
        ({}, "real", {"weight": np.zeros(N_ROWS)}, "weights.*zero"),
        ({}, "degrees", {"weight": np.ones(11)}, "Number of weights"),
        ({"num_class": 3}, "class", {}, "3 output"),
        ({"objective": "reg:pseudohubererror", "huber_slope": 0}, "real", {}, "cannot be 0"),
        ({"objective": "survival:aft"}, "positive", {}, "label_lower_bound"),
        (
            {"objective": "survival:aft"},
            "bounds",
            {"label_upper_bound": np.ones(N_ROWS)},
            "no time",
        ),
    ],
)
def test_unfit_input_is_named(params, kind, changes, message, backend):
    params = {"objective": "reg:squarederror", **params, **on(backend, 2)}
    with pytest.raises(xgb.core.XGBoostError, match=message):
        xgb.train(params, make_matrix(kind, **changes), 1)


@pytest.mark.filterwarnings("ignore:.*Empty dataset")
def test_no_rows_is_named():
    with pytest.raises(xgb.core.XGBoostError, match="no rows"):
        xgb.train(REFERENCE, xgb.DMatrix(np.empty((0, 2)), np.empty(0)), 1)
