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
    SINCE_3_5,
    assert_boosts_like_stock,
    assert_same_everywhere,
    base_score,
    evaluate,
    fit,
    ignore_old_names,
    make_fields,
    make_matrix,
    needs_3_5,
)
from support import REFERENCE, STOCK, counting, on

pytestmark = ignore_old_names
ALPHAS = [0.1, 0.5, 0.9]
CASES = [
    ("reg:squarederror", "real", {}),
    ("reg:squarederror", "reals", {}),
    ("reg:squarederror", "count", {"scale_pos_weight": 3}),
    ("reg:squaredlogerror", "count", {}),
    ("reg:pseudohubererror", "reals", {"huber_slope": 4}),
    ("reg:pseudohubererror", "real", {"huber_slope": -0.5, "max_delta_step": 1}),
    ("reg:logistic", "share", {}),
    ("binary:logistic", "binary", {}),
    ("binary:logistic", "binaries", {"scale_pos_weight": 2.5}),
    ("binary:logitraw", "binary", {}),
    ("binary:logitraw", "binary", {"scale_pos_weight": 2.5}),
    ("binary:hinge", "binary", {}),
    ("binary:hinge", "binaries", {}),
    ("count:poisson", "count", {}),
    ("count:poisson", "count", {"max_delta_step": 2}),
    ("reg:gamma", "positive", {}),
    ("reg:gamma", "positive", {"scale_pos_weight": 3}),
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
if SINCE_3_5:
    CASES += [
        ("reg:squaredlog1perror", "count", {}),
        ("reg:squaredlog1perror", "binaries", {}),
        ("reg:normal", "real", {}),
        ("reg:normal", "positive", {"multi_strategy": "multi_output_tree"}),
    ]
each_case = pytest.mark.parametrize(("objective", "kind", "extra"), CASES)


@each_case
@pytest.mark.parametrize("weighted", [False, True])
def test_boosts_like_stock(objective, kind, extra, weighted):
    matrix = make_matrix(kind, weighted)
    ours, stock = assert_boosts_like_stock({"objective": objective, **extra}, matrix)
    saved = [json.loads(b.save_raw("json"))["learner"]["objective"] for b in (ours, stock)]
    assert saved[0] == saved[1]
    names, values = zip(*(b.eval(matrix).rsplit(":", 1) for b in (ours, stock)), strict=True)
    assert names[0] == names[1]
    if objective != "survival:aft":  # XGBoost's default metric forgets the scale.
        assert float(values[0]) == pytest.approx(float(values[1]), rel=1e-3)


def test_the_default_aft_metric_keeps_the_scale(backend):
    matrix = make_matrix("bounds")
    params = {"objective": "survival:aft", "aft_loss_distribution_scale": 1.3}
    booster = fit({**params, **on(backend, 2)}, matrix)
    margins = booster.predict(matrix, output_margin=True)
    stock = evaluate(
        {**params, "eval_metric": "aft-nloglik", **STOCK}, *make_fields("bounds"), margins
    )
    assert float(booster.eval(matrix).rsplit(":", 1)[1]) == pytest.approx(stock, rel=1e-6)


@each_case
def test_each_rows_newton_step_is_stocks(objective, kind, extra, backend):
    """The trees are deep enough to give each row its own step, -gradient / hessian."""
    n_rows = 24
    X, (_, fields) = np.arange(n_rows)[:, None], make_fields(kind, True, n_rows)
    params = {"objective": objective, **extra, "multi_strategy": "one_output_per_tree"}
    params.update(max_depth=0, min_child_weight=0, reg_lambda=0, eta=1, max_delta_step=0)
    matrix = xgb.DMatrix(X, **fields)
    shape = fit({**params, **STOCK}, matrix, 1).predict(matrix, output_margin=True).shape
    margins = np.random.default_rng(3).uniform(-0.5, 0.5, shape)
    matrix = xgb.DMatrix(X, base_margin=margins, **fields)

    boosters = [fit({**params, **where}, matrix, 1) for where in (on(backend, 3), STOCK)]
    steps = [b.predict(matrix, output_margin=True) - margins for b in boosters]
    np.testing.assert_allclose(*steps, rtol=1e-3, atol=1e-4)
    hessians = [b.trees_to_dataframe().query("Node == 0")["Cover"] for b in boosters]
    np.testing.assert_allclose(*hessians, rtol=1e-4)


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


@needs_3_5
@pytest.mark.parametrize(
    ("params", "labels", "weights"),
    [
        *[({"objective": "binary:hinge"}, [0, 1, 1], [w, 1, 1]) for w in (1, 2, 3)],
        *[({"objective": "binary:logitraw"}, [y, y], None) for y in (0, 1)],
        ({"objective": "binary:logistic", "scale_pos_weight": 0}, [1, 1], None),
        ({"objective": "reg:logistic", "scale_pos_weight": 9}, [0, 0.5, 1], [1, 2, 3]),
        ({"objective": "reg:absoluteerror"}, [[1, 9], [2, -8], [3, 7], [4, -6]], None),
        ({"objective": "reg:absoluteerror"}, [1, 2, 3, 4], [1, 0, 0, 1]),
        *[
            ({"objective": "reg:quantileerror", "quantile_alpha": [0, 1]}, [1, 2, 3, 4], weights)
            for weights in ([0, 1, 1, 0], [1e-30, 1, 1, 1e-30])
        ],
        ({"objective": "reg:squaredlog1perror"}, [1e-20, 3e-20], None),
        ({"objective": "reg:squaredlog1perror"}, [-1 + 2**-24] * 2, None),
        ({"objective": "reg:squaredlog1perror"}, [np.finfo(np.float32).max] * 2, None),
        ({"objective": "reg:normal"}, [5, 5], None),
        ({"objective": "reg:normal"}, [-1e30, 3e30], [1, 2]),
    ],
)
def test_intercepts_of_ties_and_extremes_are_stocks(params, labels, weights, backend):
    matrix = xgb.DMatrix(np.zeros((len(labels), 1)), np.array(labels), weight=weights)
    ours, stock = (fit({**params, **where}, matrix, 1) for where in (on(backend, 3), STOCK))
    np.testing.assert_allclose(base_score(ours), base_score(stock), rtol=1e-6)


@needs_3_5
@pytest.mark.parametrize("log_variance", [-1000, -60, 60])
def test_normal_recovers_from_a_far_variance_like_stock(log_variance, backend):
    matrix = make_matrix("real", base_margin=np.tile([0, log_variance], (N_ROWS, 1)))
    params = {"objective": "reg:normal", "max_depth": 1, "gamma": 3e38}
    ours, stock = (fit({**params, **where}, matrix, 2) for where in (on(backend, 3), STOCK))
    np.testing.assert_allclose(ours.predict(matrix), stock.predict(matrix), rtol=1e-5, atol=1e-6)
    assert (np.abs(ours.predict(matrix)[:, 1]) < abs(log_variance) - 0.5).all()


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
    if SINCE_3_5:  # It raises the intercept to 1e-6.
        stock = fit({"objective": objective, **STOCK}, matrix)
        np.testing.assert_allclose(booster.predict(matrix), stock.predict(matrix), rtol=1e-5)
        assert booster.predict(matrix).max() <= 1.001e-6
    else:
        assert not booster.predict(matrix).any()
        assert float(booster.eval(matrix).rsplit(":", 1)[1]) == pytest.approx(0, abs=1e-12)


def test_every_objective_of_xgboost_has_a_case_and_runs_on_the_shards(backend):
    with pytest.raises(xgb.core.XGBoostError) as unknown:
        xgb.train({"objective": "none"}, make_matrix("real"), 1)
    registered = set(re.findall(r"Objective candidate: (\S+)", str(unknown.value)))
    # test_ranking.py compares the ranking objectives with XGBoost's.
    others = [(f"rank:{name}", "clicks", {}) for name in ("ndcg", "map", "pairwise")]
    cases = {objective: rest for objective, *rest in [*CASES, *others, ("reg:linear", "real", {})]}
    assert registered == set(cases)
    for objective, (kind, extra) in cases.items():
        matrix = make_matrix(kind)
        with counting() as rise:
            fit(
                {"objective": objective, **extra, **on(backend, 2)},
                matrix,
                1,
                evals=[(matrix, "m")],
            )
        assert (rise["gradients"], rise["metrics"]) == (1, 1), objective


@pytest.mark.gpu
@pytest.mark.skipif(not xgb.build_info()["USE_CUDA"], reason="XGBoost was built without CUDA")
@pytest.mark.parametrize("objective", ["binary:logistic", "count:poisson"])
def test_device_cuda_starts_from_the_margins_of_the_cpu(objective):
    """There are 200 intercepts, since CUDA's logarithm often has the CPU's bits anyway."""
    matrix = xgb.DMatrix(np.zeros((2, 1)), np.random.default_rng(4).random((2, 200)))
    margins = [
        fit({"objective": objective, "eta": 0, **where}, matrix, 1).predict(
            matrix, output_margin=True
        )
        for where in (REFERENCE, {"tree_method": "shard_hist", "device": "cuda"})
    ]
    np.testing.assert_array_equal(*margins)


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
        pytest.param({"objective": "binary:hinge"}, 0.5, "0 or 1.*label 0.5", marks=needs_3_5),
        pytest.param(
            {"objective": "reg:squaredlog1perror"}, -1, "greater than -1", marks=needs_3_5
        ),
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
        pytest.param({"objective": "reg:normal"}, "reals", {}, "single response", marks=needs_3_5),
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
