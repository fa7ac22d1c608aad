"""Data for the tests of objectives and metrics."""

import json

import numpy as np
import pytest
import xgboost as xgb

from support import REFERENCE, XGBOOST_RELEASE, counting, on

N_ROWS = 600
QUERY_SIZES = [1, 40, 2, 3, 75, 17, 33, 129, 5, 95, 200]
SHARD_COUNTS = (2, 3, 7)
SINCE_3_5 = XGBOOST_RELEASE >= (3, 5)
needs_3_5 = pytest.mark.skipif(not SINCE_3_5, reason="new in XGBoost 3.5")
# XGBoost warns of deprecated objectives, and of a scale_pos_weight that only 3.4 would use.
ignore_old_names = pytest.mark.filterwarnings(
    "ignore:.*is now deprecated", r"ignore:(?s).*scale_pos_weight. } are not used"
)


def make_fields(kind, weighted=False, n_rows=N_ROWS, seed=0):
    """Features and the keyword arguments of a DMatrix, with labels of this kind."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 6, (n_rows, 2)).astype(np.float32)
    signal = X[:, 0] / 3 - X[:, 1] / 4 + rng.standard_normal(n_rows)
    times = np.round(np.exp(signal), 1) + 0.1
    censoring = rng.integers(0, 4, n_rows)
    degrees = np.digitize(signal, [0, 0.8, 1.5])
    fields = {
        "real": {"label": signal},
        "reals": {"label": np.column_stack([signal, 3 * signal**2, -X[:, 0] + signal])},
        "binary": {"label": signal > 0.5},
        "binaries": {"label": np.column_stack([signal > 0.5, signal < -0.5])},
        "share": {"label": 1 / (1 + np.exp(-signal))},
        "positive": {"label": times},
        "count": {"label": np.floor(times)},
        "class": {"label": degrees},
        "censored": {"label": np.where(censoring == 0, -times, times)},
        "bounds": {
            "label_lower_bound": np.where(censoring == 1, 0, times),
            "label_upper_bound": np.choose(censoring, [times, times, 2 * times, np.inf]),
        },
        "degrees": {"label": degrees, "group": QUERY_SIZES},
        "clicks": {"label": signal > 0.8, "group": QUERY_SIZES},
    }[kind]
    if weighted:
        fields["weight"] = rng.uniform(1, 3, len(fields.get("group", X)))
    return X, fields


def make_matrix(kind, weighted=False, **changes):
    X, fields = make_fields(kind, weighted)
    return xgb.DMatrix(X, **{**fields, **changes})


def base_score(booster):
    config = json.loads(booster.save_config())
    return np.array(json.loads(config["learner"]["learner_model_param"]["base_score"]))


def placements(backend):
    """Placements whose results must equal those of REFERENCE."""
    return [{**on(backend, n), "nthread": 2} for n in (1, *SHARD_COUNTS)]


def fit(params, matrix, rounds=3, **kwargs):
    """Train, with proof that the shards made the gradients if and only if they were asked to."""
    with counting() as rise:
        booster = xgb.train({"nthread": 1, **params}, matrix, rounds, verbose_eval=False, **kwargs)
    assert (rise["gradients"] >= rounds) == (params["tree_method"] == "shard_hist")
    return booster


def assert_boosts_like_stock(params, matrix, rounds=3):
    """With few distinct rows both grow the same leaves, which show the sums of the gradients."""
    params = {"max_depth": 12, "min_child_weight": 0, "reg_lambda": 0.01, **params}
    ours = fit({**params, **REFERENCE}, matrix, rounds)
    stock = fit({**params, "tree_method": "hist"}, matrix, rounds)
    np.testing.assert_allclose(base_score(ours), base_score(stock), rtol=1e-5, atol=1e-6)
    for margin in (True, False):
        np.testing.assert_allclose(
            ours.predict(matrix, output_margin=margin),
            stock.predict(matrix, output_margin=margin),
            rtol=1e-3,
            atol=1e-3,
        )
    covers = [b.trees_to_dataframe().query("Node == 0")["Cover"] for b in (ours, stock)]
    np.testing.assert_allclose(*covers, rtol=1e-3)
    return ours, stock


def assert_same_everywhere(params, matrix, backend):
    def run(placement):
        history = {}
        booster = fit({**params, **placement}, matrix, evals=[(matrix, "m")], evals_result=history)
        return booster.save_raw(), booster.predict(matrix).tobytes(), history

    expected = run(REFERENCE)
    for placement in placements(backend):
        assert run(placement) == expected, placement


def evaluate(params, X, fields, margins):
    """The value of params["eval_metric"] for a model without trees at these margins."""
    matrix = xgb.DMatrix(X, base_margin=margins, **fields)
    booster = xgb.Booster({"nthread": 1, "base_score": 0.5, **params}, [matrix])
    booster.predict(matrix, training=True)  # Sets up the model, which XGBoost 3.5's eval does not.
    with counting() as rise:
        value = float(booster.eval(matrix).rsplit(":", 1)[1])
    assert rise["metrics"] == (params["tree_method"] == "shard_hist")
    return value
