"""What users have stored keeps opening, and loading never drops `shard_hist` in silence."""

import json
import pickle
import struct
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb

import shardwood
from predict_support import assert_same, by_plugin
from support import REFERENCE, SHARED, counting, make_regression, model_of, on, shard_param, train

# XGBoost's own warning about a pickle of another version.
pytestmark = pytest.mark.filterwarnings("ignore:(?s).*serialized model")

STORED = Path(__file__).parent / "stored"
RELEASED = SHARED / "released"
IS_THEIR_VERSION = xgb.__version__ == "3.4.1"
LOSS = r'(?s)ignores .*another version.*set_param\(\{"tree_method": "shard_hist"'
ESTIMATORS = [xgb.XGBRegressor, shardwood.XGBRegressor]
X, Y = make_regression(300)


def config_of(booster):
    return json.loads(booster.save_config())["learner"]


def tree_param(booster):
    return config_of(booster)["gradient_booster"]["tree_train_param"]


def load_checking_the_warning(load, argument):
    if not IS_THEIR_VERSION:
        with pytest.warns(UserWarning, match=LOSS):
            return load(argument)
    with warnings.catch_warnings(action="error"):
        return load(argument)


def check_folder(folder, settings, max_depth):
    """`settings` holds a part of each pickle's `shard_param`."""
    rows = pd.read_csv(folder / "rows.csv", dtype={"k": "category"})
    features = rows[["a", "b", "c", "k"]]

    def check(booster, name, predict):
        assert shard_param(booster).items() >= settings[name].items()
        assert_same(by_plugin(predict, features), rows[name].to_numpy(np.float32))

    for name in ("own_classifier", "xgboost_regressor"):
        model = load_checking_the_warning(pickle.loads, (folder / f"{name}.pickle").read_bytes())
        booster = model.get_booster()
        is_classifier = name == "own_classifier"
        predict = (lambda x, m=model: m.predict_proba(x)[:, 1]) if is_classifier else model.predict
        check(booster, name, predict)
        assert tree_param(booster)["max_depth"] == str(max_depth)
        train({}, xgb.DMatrix(features, rows["label"]), 1, xgb_model=booster)

    unpickled = load_checking_the_warning(pickle.loads, (folder / "booster.pickle").read_bytes())
    configured = xgb.Booster(model_file=folder / "booster.ubj")
    load_checking_the_warning(configured.load_config, (folder / "config.json").read_text())
    for booster in (unpickled, configured):
        if IS_THEIR_VERSION:
            assert tree_param(booster)["max_depth"] == str(max_depth)
        else:
            assert shard_param(booster) is None
            # XGBoost's own sigmoid may differ from ours in the last bit.
            np.testing.assert_allclose(booster.inplace_predict(features), rows["booster"], 1e-6)
            booster.set_param({"tree_method": "shard_hist", **settings["booster"]})
        check(booster, "booster", booster.inplace_predict)


def test_the_files_of_an_earlier_shardwood_open():
    own = {"n_gpus": "0", "n_shards": "4", "bootstrap": "True", "shard_timeout": "41"}
    check_folder(STORED, dict.fromkeys(["booster", "own_classifier", "xgboost_regressor"], own), 2)


@pytest.mark.skipif(not RELEASED.exists(), reason=f"{RELEASED} is not there")
def test_the_released_files_open():
    estimator = {"n_gpus": "0", "n_shards": "2"}
    booster = {"n_gpus": "0", "n_shards": "3", "bootstrap": "True", "shard_timeout": "77"}
    settings = {"booster": booster, "own_classifier": estimator, "xgboost_regressor": estimator}
    check_folder(RELEASED, settings, 3)


@pytest.mark.filterwarnings("ignore:XGBoost .* ignores")
def test_a_stored_estimator_keeps_its_metrics_and_constraints():
    booster = pickle.loads((STORED / "own_classifier.pickle").read_bytes()).get_booster()
    assert [metric["name"] for metric in config_of(booster)["metrics"]] == ["auc", "error"]
    assert tree_param(booster)["monotone_constraints"] == "(1,0,0,0)"


def from_another_patch_release(stored):
    """Return the pickle that an XGBoost whose last version number is 99 would have written."""
    major, minor, patch = (int(part) for part in xgb.__version__.split("."))
    start = b"version[#L" + struct.pack(">q", 3) + b"i%ci%ci" % (major, minor)
    pickled = pickle.dumps(stored)
    assert pickled.count(start + bytes([patch])) == 2  # In the model and in the configuration.
    return pickled.replace(start + bytes([patch]), start + bytes([99]))


def test_a_bare_booster_of_another_patch_release_warns_at_the_callers_line():
    booster = train(REFERENCE, xgb.DMatrix(X, Y))
    with pytest.warns(UserWarning, match=LOSS) as caught:
        twin = pickle.loads(from_another_patch_release(booster))
    assert [each.filename for each in caught if "set_param" in str(each.message)] == [__file__]
    assert_same(twin.inplace_predict(X), booster.inplace_predict(X))


def test_what_never_used_shardwood_loads_as_in_stock():
    estimator = xgb.XGBRegressor(n_estimators=2, max_depth=2).fit(X, Y)
    config = json.loads(estimator.get_booster().save_config()) | {"version": [3, 0, 0]}
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "XGBoost .* ignores")
        booster = pickle.loads(from_another_patch_release(estimator)).get_booster()
        booster.load_config(json.dumps(config))
    assert shard_param(booster) is None
    assert tree_param(booster)["max_depth"] == "6"


def largest_error(labels, predictions):
    return np.abs(labels - predictions).max()


@pytest.mark.filterwarnings("ignore:.*updater")
@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    "params",
    [
        {"subsample": 0.6, "bootstrap": True, "random_state": 3, "max_gpu_memory": 1e9},
        {"eval_metric": ["mae", largest_error], "interaction_constraints": [["a", "b"], ["c"]]},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8], "base_score": 0.25},
        {"multi_strategy": "multi_output_tree", "num_parallel_tree": 2},
        {"tree_method": None, "updater": "grow_shard_hist"},
    ],
    ids=lambda params: next(iter(params)),
)
def test_an_estimator_of_another_patch_release_goes_on_as_before(backend, kind, params):
    frame = pd.DataFrame(X, columns=list("abcd"))
    labels = np.c_[Y, -Y] if "multi_strategy" in params else Y
    estimator = kind(n_estimators=3, max_depth=3, **on(backend, 3) | params).fit(frame, labels)
    with pytest.warns(UserWarning, match="sets its parameters again"):
        twin = pickle.loads(from_another_patch_release(estimator))
    assert twin.get_xgb_params() == estimator.get_xgb_params()
    assert shard_param(twin.get_booster()) == shard_param(estimator.get_booster())
    assert_same(by_plugin(twin.predict, frame, backend=backend), estimator.predict(frame))
    continued = [
        model_of(train({}, xgb.DMatrix(frame, labels), 2, xgb_model=each.get_booster()))
        for each in (twin, estimator)
    ]
    assert continued[0] == continued[1]


@pytest.mark.filterwarnings("ignore:.*updater", "ignore:XGBoost .* ignores")
def test_an_estimator_that_refreshed_a_model_keeps_its_trees():
    first = shardwood.XGBRegressor(n_estimators=3, n_gpus=0).fit(X, Y)
    options = {"process_type": "update", "updater": "refresh"}
    second = shardwood.XGBRegressor(n_estimators=3, n_gpus=0, **options).fit(X, -Y, xgb_model=first)
    twin = pickle.loads(from_another_patch_release(second))
    assert twin.get_booster().num_boosted_rounds() == 3
    assert_same(by_plugin(twin.predict, X), second.predict(X))


@pytest.mark.filterwarnings("ignore:XGBoost .* ignores", "ignore:.*runs on the CPU")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_gpus_that_this_machine_lacks_shrink_when_parameters_are_set_again(kind):
    estimator = kind(n_estimators=2, tree_method="shard_hist", n_gpus=0).fit(X, Y)
    # As on a larger machine. `set_params` would ask this one for the GPUs.
    (vars(estimator) if kind is shardwood.XGBRegressor else estimator.kwargs)["n_gpus"] = 64
    with pytest.warns(UserWarning, match="stored with n_gpus=64"):
        twin = pickle.loads(from_another_patch_release(estimator))
        assert_same(by_plugin(twin.predict, X), estimator.predict(X))
    assert int(shard_param(twin.get_booster())["n_gpus"]) == shardwood.visible_gpus()


@pytest.fixture
def model_file(tmp_path):
    xgb.XGBRegressor(n_estimators=2).fit(X, Y).save_model(tmp_path / "model.ubj")
    return tmp_path / "model.ubj"


def settings_for(backend):
    return on(backend, 3) | {"bootstrap": True, "shard_timeout": 41, "max_gpu_memory": 10**9}


def assert_runs_on_shardwood(booster, backend, model_file):
    wanted = {name: str(value) for name, value in settings_for(backend).items()}
    assert (shard_param(booster) | {"tree_method": "shard_hist"}).items() >= wanted.items()
    stock = xgb.Booster(model_file=model_file)
    assert_same(by_plugin(booster.inplace_predict, X, backend=backend), stock.inplace_predict(X))
    dtrain = xgb.DMatrix(X, Y)
    with counting() as rise:
        booster.update(dtrain, 2)
    assert rise["trees_grown"] == 1
    assert rise["bootstrap_draws"] > 0
    assert len(shardwood.placement(dtrain)) == 3


@pytest.mark.parametrize("way", ["constructor", "set_param", "predicted", "trained", "twice"])
def test_a_booster_keeps_shard_hist_through_load_model(backend, model_file, way):
    if way == "trained":
        booster = train(settings_for(backend), xgb.DMatrix(X, -Y))
    elif way == "set_param":
        booster = xgb.Booster()
        booster.set_param(settings_for(backend))
    elif way == "predicted":
        booster = xgb.Booster(settings_for(backend), model_file=model_file)
        booster.inplace_predict(X)
    else:
        booster = xgb.Booster(settings_for(backend))
    booster.load_model(model_file)
    if way == "twice":
        booster.load_model(bytearray(model_file.read_bytes()))
    assert_runs_on_shardwood(booster, backend, model_file)


def test_a_configuration_without_shard_param_turns_shardwood_off(model_file):
    booster = xgb.Booster(REFERENCE, model_file=model_file)
    assert shard_param(booster) is not None
    booster.load_config(xgb.Booster(model_file=model_file).save_config())
    booster.load_model(model_file)
    with counting() as rise:
        booster.inplace_predict(X)
    assert (shard_param(booster), rise["rows_predicted"]) == (None, 0)


@pytest.mark.parametrize("form", ["path", "bytes", "booster"])
def test_train_continues_any_form_of_a_model_on_shardwood(backend, model_file, form):
    raw = bytearray(model_file.read_bytes())
    start = {"path": model_file, "bytes": raw, "booster": xgb.Booster(model_file=raw)}[form]
    booster = train(settings_for(backend), xgb.DMatrix(X, Y), 2, xgb_model=start)
    assert shard_param(booster)["shard_timeout"] == "41"
    expected = train(REFERENCE | {"bootstrap": True}, xgb.DMatrix(X, Y), 2, xgb_model=raw)
    assert model_of(booster) == model_of(expected)


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_keeps_shard_hist_through_load_model(backend, model_file, kind, is_fitted):
    estimator = kind(n_estimators=1, **settings_for(backend))
    if is_fitted:
        estimator.fit(X, -Y)
    estimator.load_model(model_file)
    by_plugin(estimator.predict, X, backend=backend)
    assert_runs_on_shardwood(estimator.get_booster(), backend, model_file)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_an_estimator_with_another_tree_method_loads_without_shardwood(model_file, kind):
    estimator = kind(tree_method="hist")
    estimator.load_model(model_file)
    assert shard_param(estimator.get_booster()) is None
