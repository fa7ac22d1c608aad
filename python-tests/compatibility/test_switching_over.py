"""XGBoost's own estimators with `shard_hist`, and the way back to plain XGBoost."""

import pickle
import signal

import numpy as np
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import shardwood
from bare_xgboost import refit_estimators, switch_an_older_booster
from support import (
    REFERENCE,
    bytes_held,
    counting,
    in_child,
    make_frame,
    make_regression,
    model_of,
    on,
    shard_param,
    train,
)

X, Y = make_regression(missing=0.1)
CPU = {"tree_method": "shard_hist", "n_gpus": 0, "n_estimators": 3}
NAMES = ["XGBClassifier", "XGBRegressor", "XGBRanker", "XGBRFClassifier", "XGBRFRegressor"]


def fitted(kind, **params):
    frame, y = make_frame()
    ranking = {"qid": np.arange(len(y)) // 30} if "Ranker" in kind.__name__ else {}
    return kind(**CPU | params).fit(frame, (y > 0).astype(int), **ranking), frame


@pytest.mark.parametrize("name", NAMES)
def test_xgboosts_estimators_build_no_matrix_of_xgboosts(name, monkeypatch):
    for kind in ("DMatrix", "QuantileDMatrix"):
        monkeypatch.setattr(xgb.sklearn, kind, type("CannotBeBuilt", (), {"__init__": None}))
    (theirs, frame), (ours, _) = fitted(getattr(xgb, name)), fitted(getattr(shardwood, name))
    assert model_of(theirs.get_booster()) == model_of(ours.get_booster())
    leaves = ours.get_booster().predict(xgb.DMatrix(frame), pred_leaf=True)
    assert_array_equal(theirs.apply(frame), leaves)


@pytest.mark.parametrize("package", [xgb, shardwood])
def test_an_evaluation_set_may_hold_a_category_coded_minus_one(package):
    codes = np.arange(300.0)[:, None] % 6
    labels = codes[:, 0] % 2
    model = package.XGBRegressor(**CPU, feature_types=["c"])
    model.fit(codes, labels, eval_set=[(codes - 1, labels)], verbose=False)
    expected = np.sqrt(np.mean((model.predict(codes - 1) - labels) ** 2))
    assert_allclose(model.evals_result()["validation_0"]["rmse"][-1], expected, rtol=1e-5)


@pytest.mark.parametrize("package", [xgb, shardwood])
def test_an_estimator_takes_what_only_xgboost_reads(package, tmp_path):
    xgb.DMatrix(X).save_binary(path := str(tmp_path / "rows"))
    model = package.XGBRegressor(**CPU).fit(path, Y, eval_set=[(X, Y)], verbose=False)
    history = model.evals_result()
    assert model.fit(X, Y, eval_set=[(path, Y)], verbose=False).evals_result() == history
    assert_array_equal(model.apply(path), model.apply(X))
    assert model_of(model.get_booster()) == model_of(train(REFERENCE, xgb.DMatrix(X, Y), 3))


def test_a_callback_of_xgboosts_estimator_may_change_max_bin():
    class Coarser(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, _):
            model.set_param("max_bin", 8)

    model = xgb.XGBRegressor(**CPU, callbacks=[Coarser()]).fit(X, Y)
    expected = train(REFERENCE, xgb.DMatrix(X, Y), 3, callbacks=[Coarser()])
    assert model_of(model.get_booster()) == model_of(expected)


def test_an_estimator_from_the_parameters_of_xgboosts():
    model = clone(shardwood.XGBRegressor(**xgb.XGBRegressor(n_estimators=3).get_params(), n_gpus=0))
    assert model.tree_method is None and len(shardwood.placement(model.fit(X, Y))) == 1


def test_a_booster_that_is_older_than_the_import():
    assert in_child(switch_an_older_booster) == {"trees_grown": 1, "rounds": 3, "same": True}


@pytest.mark.skipif(shardwood.visible_gpus() > 0, reason="needs a machine without a GPU")
def test_a_script_for_one_gpu_runs_on_a_machine_without_any():
    with pytest.warns(UserWarning, match="GPU"):
        model = xgb.XGBRegressor(tree_method="shard_hist", device="cuda:0").fit(X, Y)
    assert shardwood.placement(model) == [{"device": "cpu", "begin": 0, "end": len(X)}]


def test_ctrl_c_between_two_callbacks_of_a_matrix(monkeypatch):
    guard = shardwood._filler.Filler._guarded

    def interrupted_on_entry(self, function):
        guarded = guard(self, function)
        return lambda *arguments: signal.raise_signal(signal.SIGINT) or guarded(*arguments)

    monkeypatch.setattr(shardwood._filler.Filler, "_guarded", interrupted_on_entry)
    handler, before = signal.getsignal(signal.SIGINT), bytes_held()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            xgb.XGBRegressor(**CPU).fit(X, Y)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert bytes_held() == before


def test_the_placement_of_a_model(backend):
    dtrain = xgb.DMatrix(X, Y)
    booster = train(on(backend, 3), dtrain)
    shards = shardwood.placement(dtrain)
    train(on("cpu", 2), dtrain)
    assert len(shards) == 3 and shardwood.placement(booster) == shards
    assert shardwood.placement(booster[:2]) == shards
    for other in (pickle.loads(pickle.dumps(booster)), xgb.train({}, dtrain, 1), xgb.Booster()):
        assert shardwood.placement(other) == []
    assert shardwood.placement(shardwood.XGBRegressor()) == []


@pytest.mark.parametrize("package", [xgb, shardwood])
@pytest.mark.parametrize("name", NAMES)
def test_to_xgboost(package, name):
    own = {"n_shards": 2, "shard_timeout": 50}
    if "RF" not in name:
        own["callbacks"] = [shardwood.ProgressBar(3, disable=True)]
    model, frame = fitted(getattr(package, name), **own)
    plain = model.to_xgboost()
    assert type(plain) is getattr(xgb, name) and b"shard" not in pickle.dumps(plain)
    assert plain.get_params() == getattr(xgb, name)(n_estimators=3, tree_method="hist").get_params()
    assert model_of(plain.get_booster()) == model_of(model.get_booster())
    with counting() as rise:
        predictions = plain.predict(frame)
    assert rise["rows_predicted"] == 0
    assert_allclose(predictions, model.predict(frame), atol=1e-6)
    assert model.tree_method == "shard_hist" and shard_param(model.get_booster())["n_shards"] == "2"


@pytest.mark.filterwarnings("ignore:.*updater")
def test_a_pickle_of_xgboosts_estimator_works_with_and_without_shardwood(tmp_path):
    models = [
        xgb.XGBRegressor(**CPU, n_shards=2).fit(X, Y),
        xgb.XGBRegressor(n_estimators=3, n_gpus=0, updater="grow_shard_hist").fit(X, Y),
    ]
    path = tmp_path / "models.pickle"
    path.write_bytes(pickle.dumps(models))
    for model, loaded in zip(models, pickle.loads(path.read_bytes()), strict=True):
        assert vars(loaded).keys() == vars(model).keys() and loaded.kwargs == model.kwargs
        assert loaded.tree_method == model.tree_method

    assert in_child(refit_estimators, str(path)) == [3, 3]
    # That process has chosen "exact" for the first, and has pickled both again.
    first, second = pickle.loads(path.read_bytes())
    assert (first.tree_method, first.kwargs) == ("exact", {}) and second.kwargs == models[1].kwargs


def test_an_unfitted_estimator_keeps_its_tree_method_in_a_pickle():
    assert xgb.XGBRegressor(**CPU).__getstate__()["tree_method"] == "shard_hist"


def test_feature_names_are_not_decoded_in_each_round(monkeypatch):
    frame, y = make_frame()
    dtrain, calls = xgb.DMatrix(frame, y), []
    decode = xgb.core.from_cstr_to_pystr
    monkeypatch.setattr(xgb.core, "from_cstr_to_pystr", lambda *a: calls.append(1) or decode(*a))
    booster = train(on("cpu"), dtrain, 30, evals=[(dtrain, "train")])
    assert 0 < len(calls) < 15 and booster.feature_types == dtrain.feature_types
    with pytest.raises(ValueError, match="feature_names mismatch"):
        booster.update(xgb.DMatrix(frame.rename(columns=str.upper), y), 30)
