"""It is still XGBoost: files load without the plugin, and other boosters do not notice it."""

import json
import pickle
import warnings

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from bare_xgboost import load_without_plugin, train_stock_boosters
from cases import CASES, dense
from support import REFERENCE, STOCK, counting, in_child, model_of, on, shard_param, train


def test_model_files_and_pickles_work_without_the_plugin(backend, tmp_path):
    wanted = {}
    for name in ["missing", "classes", "partitions", "dropout", "vector leaves", "bootstrap"]:
        dtrain = CASES[name].matrix()
        booster = train(CASES[name].params | on(backend, 3), dtrain, 3)
        dtrain.save_binary(tmp_path / f"{name}.rows")
        booster.save_model(tmp_path / f"{name}.model.json")
        booster.save_model(tmp_path / f"{name}.model.ubj")
        (tmp_path / f"{name}.model.pickle").write_bytes(pickle.dumps(booster))
        wanted[name] = booster.predict(dtrain)

    predictions = in_child(load_without_plugin, str(tmp_path))
    assert len(predictions) == 3 * len(wanted)
    for file, values in predictions.items():
        np.testing.assert_allclose(values, wanted[file.split(".")[0]], rtol=1e-5, atol=1e-6)


def test_stock_boosters_give_the_same_bytes_with_and_without_the_import():
    assert in_child(train_stock_boosters, True) == in_child(train_stock_boosters, False)


@pytest.mark.filterwarnings("ignore:.*updater")
@pytest.mark.parametrize("name", ["dense", "classes", "subsample", "vector leaves"])
def test_naming_the_updater_equals_naming_the_tree_method(backend, name):
    case = CASES[name]
    where = on(backend, 2) | {"tree_method": None, "updater": "grow_shard_hist"}
    named = train(case.params | where, case.matrix())
    assert model_of(named) == model_of(train(case.params | REFERENCE, case.matrix()))


@pytest.mark.filterwarnings("ignore:.*updater")
def test_the_updater_can_be_chained_with_stocks_pruner(backend):
    where = on(backend, 2) | {"tree_method": None, "updater": "grow_shard_hist,prune"}
    chained, plain = train(where, dense()), train(REFERENCE, dense())
    np.testing.assert_allclose(chained.predict(dense()), plain.predict(dense()), atol=1e-5)


def test_the_configuration_holds_stock_values_and_a_shard_param(backend):
    where = on(backend, 5)
    with warnings.catch_warnings(action="error"):  # Such as "parameters are not used".
        booster = train(where | {"bootstrap": 1, "shard_timeout": 30}, dense())
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    assert config["gbtree_train_param"]["tree_method"] == "hist"
    assert [updater["name"] for updater in config["updater"]] == ["grow_quantile_histmaker"]
    wanted = {"n_gpus": str(where["n_gpus"]), "n_shards": "5", "bootstrap": "1"}
    assert shard_param(booster).items() >= (wanted | {"shard_timeout": "30"}).items()


def test_the_tree_method_survives_pickles_copies_and_slices_but_not_model_files(backend):
    dtrain = dense()
    booster = train(on(backend, 2), dtrain)
    configured = xgb.Booster(model_file=booster.save_raw())
    assert shard_param(configured) is None
    configured.load_config(booster.save_config())
    for twin in [pickle.loads(pickle.dumps(booster)), booster.copy(), booster[:3], configured]:
        assert shard_param(twin) == shard_param(booster)
        with counting() as rise:
            twin.update(dtrain, twin.num_boosted_rounds())
        assert rise["trees_grown"] == 1


def test_a_configuration_from_a_later_release_is_refused():
    booster = train(REFERENCE, dense())
    config = json.loads(booster.save_config())
    config["learner"]["gradient_booster"]["shard_param"]["shard_format"] = "99"
    with pytest.raises(xgb.core.XGBoostError, match="format 99"):
        booster.load_config(json.dumps(config))


def test_one_booster_can_switch_between_stock_and_the_plugin(backend):
    dtrain = dense()
    booster = xgb.Booster(STOCK, [dtrain])
    for round_, where in enumerate([STOCK, on(backend, 2), STOCK, on(backend, 3), STOCK]):
        booster.set_param(where)
        with counting() as rise:
            booster.update(dtrain, round_)
        assert rise["trees_grown"] == (where is not STOCK)
        uncached = xgb.Booster(model_file=booster.save_raw()).predict(dtrain)
        np.testing.assert_allclose(booster.predict(dtrain), uncached, atol=1e-6)


def test_placement_is_empty_until_the_plugin_has_used_the_matrix():
    dtrain = dense()
    xgb.train(STOCK, dtrain, 1)
    assert shardwood.placement(dtrain) == []
    train(REFERENCE, dtrain)
    assert shardwood.placement(dtrain) == [{"device": "cpu", "begin": 0, "end": 1500}]
    assert shardwood.placement(dtrain.slice([0, 1, 2])) == []
