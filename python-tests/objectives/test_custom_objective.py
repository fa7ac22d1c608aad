"""A custom objective's margins and gradients go straight between its arrays and the shards."""

import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_array_equal

import shardwood
from shardwood._custom_objective import _stock_boost
from support import REFERENCE, counting, make_regression, model_of, on, train

X, Y = make_regression(missing=0.1)
TARGETS = np.c_[Y, Y**2, -Y]
FORMS = {
    "float32": lambda values: values,
    "float64": lambda values: values.astype(np.float64),
    "by column": np.asfortranarray,
    "reversed": lambda values: values[::-1].copy()[::-1],
    "long double": lambda values: values.astype(np.longdouble),  # XGBoost converts this one.
}


def gradients_of(margins, labels):
    return margins - labels, 1 + labels * labels


def through_xgboost(params, labels, rounds=4):
    """Return the model and each round's margins, from XGBoost's own calls."""
    dtrain = xgb.DMatrix(X, labels)
    booster, seen = xgb.Booster(REFERENCE | params, [dtrain]), []
    for iteration in range(rounds):
        seen.append(booster.predict(dtrain, output_margin=True, training=True))
        grad, hess = gradients_of(seen[-1], labels)
        _stock_boost(booster, dtrain, iteration, grad=grad, hess=hess)
    return model_of(booster), seen


@pytest.mark.parametrize("labels", [Y, TARGETS], ids=["one target", "three targets"])
@pytest.mark.parametrize("form", FORMS)
def test_numpy_arrays_in_any_form(backend, labels, form):
    seen = []

    def objective(margins, _):
        seen.append(margins)
        return map(FORMS[form], gradients_of(margins, labels))

    with counting() as rise:
        booster = train(on(backend, 4), xgb.DMatrix(X, labels), 4, obj=objective)
    model, margins = through_xgboost({}, labels)
    assert model_of(booster) == model
    assert_array_equal(seen, margins, strict=True)
    assert rise["margin_downloads"] == 1  # Only the first round's margins pass through XGBoost.


@pytest.mark.parametrize(
    "params",
    [{"rate_drop": 0.5}, {"multi_strategy": "multi_output_tree"}, {"max_gpu_memory": 1e5}],
    ids=str,
)
def test_with_dropout_vector_leaves_and_streaming(backend, params):
    def objective(margins, _):
        return gradients_of(margins, TARGETS)

    booster = train(on(backend, 2) | params, xgb.DMatrix(X, TARGETS), 4, obj=objective)
    assert model_of(booster) == through_xgboost(params, TARGETS)[0]


@pytest.mark.parametrize(
    ("grad", "hess", "message"),
    [
        (Y[1:], Y[1:], "Mismatched size|reshape"),
        (Y, TARGETS, "Mismatched shape"),
        (TARGETS, TARGETS, "number of columns in gradient"),
        (Y * np.nan, Y * Y, "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_bad_gradients_are_refused_and_the_booster_goes_on(backend, grad, hess, message):
    dtrain = xgb.DMatrix(X, Y)
    booster = xgb.Booster(on(backend, 2), [dtrain])
    booster.update(dtrain, 0)
    with pytest.raises(ValueError, match=message):
        booster.boost(dtrain, 1, grad=grad, hess=hess)
    booster.update(dtrain, 1)
    assert model_of(booster) == model_of(train(REFERENCE, dtrain, 2))


@pytest.mark.gpu
@pytest.mark.parametrize("where", [on("gpu"), on("gpu", 4), on("cpu")], ids=str)
@pytest.mark.parametrize("labels", [Y, TARGETS], ids=["one target", "three targets"])
def test_cupy_margins_and_gradients(where, labels):
    cupy = pytest.importorskip("cupy")
    on_gpu, seen = cupy.asarray(labels), []

    @shardwood.gpu_objective
    def objective(margins, _):
        seen.append(margins.get())
        return margins - on_gpu, cupy.asarray(1 + labels * labels)

    booster = train(where, xgb.DMatrix(X, labels), 4, obj=objective)
    model, margins = through_xgboost({}, labels)
    assert model_of(booster) == model
    assert_array_equal(seen, margins, strict=True)


def test_tensors_of_bfloat16_that_require_gradients(backend):
    torch = pytest.importorskip("torch")

    def tensor(values):
        device = "cuda" if backend == "gpu" else "cpu"
        return torch.tensor(values, device=device).bfloat16().requires_grad_()

    def rounded(values):
        return tensor(values).detach().float().cpu().numpy()

    def fit(form):
        dtrain = shardwood.ShardedDMatrix(form(X), form(Y), keep_values=True)
        return train(on(backend), dtrain, obj=lambda p, _: map(form, gradients_of(p, Y)))

    booster = fit(tensor)
    assert model_of(booster) == model_of(fit(rounded))
    assert (
        booster.inplace_predict(tensor(X)).tolist() == booster.inplace_predict(rounded(X)).tolist()
    )
