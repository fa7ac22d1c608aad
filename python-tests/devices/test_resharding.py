"""The GPU count is only a setting: it may change between any two calls."""

import concurrent.futures
import ctypes
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from cases import CASES, dense, expected, mixed, outcome, queries
from support import (
    REFERENCE,
    bytes_held,
    counting,
    digest,
    in_child,
    make_regression,
    model_of,
    on,
    pretend_several_devices,
    shard_param,
    train,
)

SAMPLED = {"subsample": 0.8, "colsample_bynode": 0.8}


def tour(backend):
    """Placements that grow, shrink and visit the CPU."""
    return [on(backend, 1), on(backend, 4), on("cpu", 2), on(backend, 7), on(backend, 2)]


def assert_placed(matrix, where):
    shards = shardwood.placement(matrix)
    n_gpus = where["n_gpus"]
    devices = [f"cuda:{i % n_gpus}" if n_gpus else "cpu" for i in range(where["n_shards"])]
    assert [shard["device"] for shard in shards] == devices
    ends = [shard["end"] for shard in shards]
    assert [shard["begin"] for shard in shards] == [0, *ends[:-1]]
    assert ends[-1] == matrix.num_row()


@pytest.mark.parametrize(
    "name",
    [
        "weights",
        "base margin",
        "ranking",
        "70 features",
        "sparse",
        "wide sparse",
        "1000 bins",
        "quantile matrix",
        "vector leaves",
    ],
)
def test_one_matrix_serves_any_count_without_a_new_sketch(backend, name):
    dtrain = CASES[name].matrix()
    wanted = expected(name)
    outcome(CASES[name], on(backend, 3), dtrain)
    for where in tour(backend):
        with counting() as rise:
            assert outcome(CASES[name], where, dtrain) == wanted, where
        assert (rise["reshards"], rise["sketches"]) == (1, 0)
        assert_placed(dtrain, where)


@pytest.mark.parametrize("name", ["weights", "ranking", "sparse", "1000 bins", "vector leaves"])
def test_rows_spill_and_come_back_as_the_budget_changes(backend, name):
    dtrain, wanted = CASES[name].matrix(), expected(name)
    outcome(CASES[name], on(backend), dtrain)
    for n_shards, budget in [(1, 1), (3, 30_000), (2, 0), (2, 1), (1, 10**12)]:
        with counting() as rise:
            where = on(backend, n_shards) | {"max_gpu_memory": budget}
            assert outcome(CASES[name], where, dtrain) == wanted, where
        assert (rise["bytes_streamed"] > 0, rise["sketches"]) == (0 < budget < 10**6, 0)


class Mover(xgb.callback.TrainingCallback):
    def __init__(self, placements):
        super().__init__()
        self.placements = placements

    def before_iteration(self, model, epoch, evals_log):
        model.set_param(self.placements[epoch])
        return False


def with_bounds():
    X, y = make_regression(900)
    upper = np.where(np.arange(900) % 4 == 0, np.inf, np.exp(y + 0.5))
    return xgb.DMatrix(X, label_lower_bound=np.exp(y), label_upper_bound=upper)


@pytest.mark.parametrize(
    ("matrix", "params"),
    [
        (CASES["weights"].matrix, SAMPLED),
        (CASES["base margin"].matrix, {"rate_drop": 0.3}),
        (CASES["classes"].matrix, CASES["classes"].params | {"eval_metric": ["mlogloss", "auc"]}),
        (queries, {"objective": "rank:ndcg", "lambdarank_pair_method": "mean"}),
        (with_bounds, {"objective": "survival:aft"}),
    ],
    ids=["weights", "base margin", "classes", "queries", "label bounds"],
)
def test_a_callback_moves_the_training_and_evaluation_sets(backend, matrix, params):
    def run(placements):
        dtrain, dtest, history = matrix(), matrix(), {}
        booster = train(
            params | REFERENCE,
            dtrain,
            evals=[(dtrain, "train"), (dtest, "test")],
            evals_result=history,
            callbacks=[Mover(placements)],
        )
        assert_placed(dtrain, placements[-1])
        assert_placed(dtest, placements[-1])
        return model_of(booster), history

    assert run(tour(backend)) == run([REFERENCE] * 5)


def test_the_count_can_change_between_training_and_prediction(backend):
    X, y = make_regression(missing=0.1)
    dtrain = xgb.DMatrix(X, y)
    booster = train(on(backend, 3), dtrain)
    wanted = digest(train(REFERENCE, xgb.DMatrix(X, y)).inplace_predict(X))
    for where in tour(backend):
        booster.set_param(where)
        for predictions in (booster.predict(dtrain), booster.inplace_predict(X)):
            assert digest(predictions) == wanted


def test_an_estimator_refits_after_set_params(backend):
    X, y = make_regression()
    estimator = xgb.XGBRegressor(n_estimators=4, **REFERENCE).fit(X, y)
    wanted = model_of(estimator.get_booster()), digest(estimator.predict(X))
    for where in tour(backend):
        assert digest(estimator.set_params(**where).predict(X)) == wanted[1]
        booster = estimator.fit(X, y).get_booster()
        assert (model_of(booster), digest(estimator.predict(X))) == wanted
        assert shard_param(booster)["n_shards"] == str(where["n_shards"])


def test_shards_never_cut_a_query(backend):
    dtrain = queries()
    train({"objective": "rank:ndcg"} | on(backend, 7), dtrain, 1)
    ends = {shard["end"] for shard in shardwood.placement(dtrain)}
    assert len(ends) > 4
    assert ends <= set(dtrain.get_uint_info("group_ptr"))


def test_only_rows_that_change_device_are_moved(backend):
    def bytes_moved(before, after):
        dtrain = dense(12_000)
        train(before, dtrain, 1)
        with counting() as rise:
            train(after, dtrain, 1)
        return rise["bytes_moved"]

    assert bytes_moved(on(backend, 3), on(backend, 3)) == 0
    half = bytes_moved(on(backend, 1), on(backend, 2))
    assert half > 0
    assert bytes_moved(on(backend, 1), on(backend, 3)) == pytest.approx(half * 4 / 3, rel=0.01)


def memory_around_a_reshard(backend):

    pretend_several_devices()
    X = np.random.default_rng(0).standard_normal((100_000, 32), dtype=np.float32)
    dtest = xgb.DMatrix(X, X[:, 0])
    booster = xgb.train({"max_depth": 1}, dtest.slice(range(100)), 1)
    booster.set_param(on(backend, 1))
    booster.eval(dtest)
    before = bytes_held(), shardwood.stats()["peak_bytes_held"]
    booster.set_param(on(backend, 3))
    booster.eval(dtest)
    return before, (bytes_held(), shardwood.stats()["peak_bytes_held"])


def test_a_reshard_holds_no_more_than_the_old_and_the_new_shards(backend):
    (old, peak_before), (new, peak) = in_child(memory_around_a_reshard, backend)
    assert new == pytest.approx(old, rel=0.05)
    assert peak_before < peak <= old + new


@pytest.mark.parametrize("field", ["label", "weight", "base_margin", "group"])
def test_a_new_field_takes_effect_at_the_next_call(backend, field):
    # At most 256 distinct values, so that other weights would give the same cuts.
    rng = np.random.default_rng(0)
    X = rng.integers(0, 20, (600, 4))
    old = {"label": X[:, 0] % 3, "group": [20] * 30}
    new = {
        "label": X[:, 1] % 3,
        "weight": rng.uniform(0.1, 2, 30),
        "base_margin": rng.standard_normal(600),
        "group": [7, 293, 100, 200],
    }[field]
    params = {"objective": "rank:ndcg", "eval_metric": "ndcg@3"}

    def next_calls(booster, dtrain):
        seen = booster.eval(dtrain), digest(booster.predict(dtrain))
        booster.update(dtrain, 2)
        return seen, model_of(booster)

    dtrain = xgb.DMatrix(X, **old)
    booster = xgb.Booster(params | on(backend, 3), [dtrain])
    for round_ in range(2):
        booster.update(dtrain, round_)
    booster.eval(dtrain)
    stored = booster.save_raw()
    getattr(dtrain, f"set_{field}")(new)

    rebuilt, unchanged = (
        next_calls(xgb.Booster(params | REFERENCE, model_file=stored), xgb.DMatrix(X, **fields))
        for fields in (old | {field: new}, old)
    )
    assert next_calls(booster, dtrain) == rebuilt != unchanged


def test_one_changed_label_among_many_is_noticed(backend):
    # From this size on, a GPU starts the round while the fields are still being checked.
    X, y = make_regression(150_000)

    def run(where):
        dtrain, labels = xgb.DMatrix(X, y), y.copy()
        booster = xgb.Booster(where | {"max_depth": 3}, [dtrain])
        for round_ in range(5):
            if round_ in (2, 3):
                labels[-round_] = 1e4
                dtrain.set_label(labels)
            booster.update(dtrain, round_)
        return booster

    booster = run(on(backend, 2))
    assert model_of(booster) == model_of(run(REFERENCE))
    assert booster.inplace_predict(X[-2:-1])[0] > y[-2] + 0.05


@pytest.mark.parametrize("kind", [xgb.DMatrix, shardwood.ShardedDMatrix])
def test_fields_are_hashed_only_after_a_setter(backend, kind):
    X, y = make_regression()
    dtrain, dvalid = kind(X, y), xgb.DMatrix(X, y)

    def hashes():
        with counting() as rise:
            booster = train(on(backend, 2), dtrain, evals=[(dtrain, "a"), (dvalid, "b")])
            train(on(backend, 2), dtrain, obj=lambda margins, _: (margins - y, y * y))
        return rise["field_hashes"], model_of(booster)

    assert [hashes()[0] for _ in range(2)] == [2, 0]
    dtrain.set_label(-y)
    assert hashes() == (1, model_of(train(REFERENCE, xgb.DMatrix(X, -y))))
    # Other packages call XGBoost's older setters through its library.
    address, size = ctypes.c_void_p(y.ctypes.data), ctypes.c_uint64(len(y))
    assert xgb.core._LIB.XGDMatrixSetFloatInfo(dtrain.handle, b"label", address, size) == 0
    assert hashes() == (1, model_of(train(REFERENCE, dvalid)))


@pytest.mark.parametrize("n_threads", [1, 2])
def test_two_boosters_with_different_counts_take_turns_on_one_matrix(backend, n_threads):
    dtrain = mixed()
    settings = [SAMPLED | {"seed": 1}, {"max_depth": 3, "eta": 0.5}]
    boosters = [
        xgb.Booster(params | on(backend, n_shards), [dtrain])
        for params, n_shards in zip(settings, (2, 5), strict=True)
    ]
    with concurrent.futures.ThreadPoolExecutor(n_threads) as pool:
        for round_ in range(12):
            list(pool.map(lambda booster, round_=round_: booster.update(dtrain, round_), boosters))
    for booster, params in zip(boosters, settings, strict=True):
        assert model_of(booster) == model_of(train(params | REFERENCE, mixed(), 12))


def test_whole_trainings_run_side_by_side_on_one_matrix(backend):
    dtrain = CASES["weights"].matrix()
    wanted = expected("weights")
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda where: outcome(CASES["weights"], where, dtrain), tour(backend) * 2)
        assert list(runs) == [wanted] * 10


@pytest.mark.parametrize(
    "stored", [{"n_gpus": "60", "n_shards": "0"}, {"gpu_ids": "0,61"}], ids=str
)
@pytest.mark.filterwarnings("ignore:.*runs on the CPU")
def test_a_count_from_a_larger_machine_shrinks_with_a_warning(stored):
    dtrain = dense()
    booster = train(REFERENCE, dtrain, 2)
    config = json.loads(booster.save_config())
    config["learner"]["gradient_booster"]["shard_param"] |= {"n_gpus": "-1"} | stored
    with pytest.warns(UserWarning, match="was stored with"):
        booster.load_config(json.dumps(config))
        booster.update(dtrain, 2)
    assert model_of(booster) == model_of(train(REFERENCE, dense(), 3))
    used = {shard["device"] for shard in shardwood.placement(dtrain)} - {"cpu"}
    assert len(used) == min(shardwood.visible_gpus(), int(stored.get("n_gpus", 1)))


def unpickle_and_refit(path):

    X, y = make_regression()
    with warnings.catch_warnings(record=True) as caught:
        estimator = pickle.loads(Path(path).read_bytes())
        predictions = digest(estimator.set_params(n_jobs=1).predict(X))
    assert any("was stored with n_gpus=3" in str(warning.message) for warning in caught)
    return predictions, model_of(estimator.fit(X, y).get_booster()), estimator.n_gpus


@pytest.mark.gpu
@pytest.mark.parametrize("n_visible", [0, 1])
def test_a_pickle_works_on_a_machine_with_fewer_gpus(tmp_path, n_visible):
    X, y = make_regression()
    estimator = shardwood.XGBRegressor(n_estimators=3, n_gpus=3).fit(X, y)
    (tmp_path / "pickle").write_bytes(pickle.dumps(estimator))
    result = in_child(
        unpickle_and_refit, str(tmp_path / "pickle"), CUDA_VISIBLE_DEVICES="0" * n_visible
    )
    assert result == [digest(estimator.predict(X)), model_of(estimator.get_booster()), n_visible]


def test_new_cuts_follow_weights_that_were_set_just_before(backend):
    # From 100,000 rows on, a GPU starts its round before the CPU has checked the weights.
    X, y = make_regression(120_000, 2)

    def model(where):
        dtrain = xgb.DMatrix(X, y, weight=np.ones(len(y)))
        booster = xgb.Booster(where | {"max_bin": 8, "max_depth": 2}, [dtrain])
        for iteration in range(2):
            booster.update(dtrain, iteration)
        dtrain.set_weight(np.exp(2 * X[:, 0]))
        booster.set_param({"max_bin": 4})
        with counting() as rise:
            booster.update(dtrain, 2)
        assert rise["sketches"] == 1
        return model_of(booster)

    assert model(on(backend)) == model(REFERENCE)
