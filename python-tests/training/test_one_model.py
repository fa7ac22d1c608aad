"""The same data, parameters and seed give the same bytes, wherever they are computed."""

import numpy as np
import pytest
import xgboost as xgb

import shardwood
from cases import CASES, Case, dense, expected, outcome
from support import (
    REFERENCE,
    bytes_held,
    counting,
    digest,
    make_regression,
    make_sparse,
    on,
    switches,
    train,
)
from trees import trees_of

NEVER = 1 << 60
CODE_PATHS = [
    {"planner": 1},
    {"planner": 2, "marks": 2},
    {"histogram_bytes": 1},
    {"head_start_values": 2000},
    {"histogram_bytes": 200_000},
    {"scatter_bytes": 1, "overlap_bytes": NEVER},
    {"scatter_bytes": NEVER, "overlap_bytes": 1},
    {"scatter_bytes": 1, "overlap_bytes": 1, "histogram_bytes": 200_000, "planner": 1},
]


@pytest.mark.parametrize("name", CASES)
def test_any_shard_count_gives_one_model(backend, name):
    for n_shards in (1, 2, 3, 7):
        dtrain = CASES[name].matrix()
        assert outcome(CASES[name], on(backend, n_shards), dtrain) == expected(name), n_shards
        devices = [shard["device"] for shard in shardwood.placement(dtrain)]
        assert [device != "cpu" for device in devices] == [backend == "gpu"] * n_shards


@pytest.mark.parametrize("name", CASES)
def test_every_code_path_gives_one_model(backend, name):
    for n_shards, paths in [(1, CODE_PATHS[:4]), (4, CODE_PATHS)]:
        dtrain = CASES[name].matrix()
        for path in paths:
            with switches(**path):
                actual = outcome(CASES[name], on(backend, n_shards), dtrain)
            assert actual == expected(name), (n_shards, path)


@pytest.mark.parametrize("name", CASES)
def test_streamed_shards_give_one_model(backend, name):
    # With the first budget the device keeps copies of pages, and in most cases some resident rows.
    # With the second it keeps nothing.
    for n_shards, budget in [(1, bytes_held() + 75_000), (4, 1)]:
        with counting() as rise:
            actual = outcome(CASES[name], on(backend, n_shards) | {"max_gpu_memory": budget})
        assert actual == expected(name), n_shards
        assert rise["bytes_streamed"] > 0


@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 8},
        {"max_depth": 8, "max_cached_hist_node": 9},
        {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 40},
        {"subsample": 0.5, "colsample_bylevel": 0.5, "min_child_weight": 0, "lambda": 0},
        {"interaction_constraints": "[[0, 1], [0, 2, 3]]", "monotone_constraints": "(1,)"},
    ],
    ids=str,
)
def test_wide_sparse_data_marks_its_bins_and_gives_one_model(backend, params):
    case = Case(lambda: xgb.DMatrix(*make_sparse(12_000, 3000, 10)), params | {"max_bin": 16})
    with switches(marks=1), counting() as rise:
        unmarked = outcome(case, REFERENCE)
    assert rise["marked_trees"] == 0
    with switches(cpu_devices=1), counting() as rise:
        for n_shards in (1, 3):
            assert outcome(case, on(backend) | {"n_shards": n_shards, "nthread": 5}) == unmarked
    assert rise["marked_trees"] == rise["trees_grown"]


@pytest.mark.gpu
@pytest.mark.parametrize("shared_bytes", [65_536, 102_400])
@pytest.mark.parametrize("name", ["70 features", "1000 bins", "wide fixed point", "vector leaves"])
def test_a_gpu_with_less_shared_memory_gives_the_same_bytes(name, shared_bytes):
    case, rows = CASES[name], range(50)

    def contributions(where):
        booster = train(case.params | where, case.matrix(), 3)
        return digest(booster.predict(case.matrix().slice(rows), pred_contribs=True))

    with switches(shared_bytes=shared_bytes):
        assert outcome(case, on("gpu", 2)) == expected(name)
        assert contributions(on("gpu")) == contributions(REFERENCE)


@pytest.mark.parametrize("name", ["dense", "lossguide", "subsample", "weighted bootstrap"])
def test_threads_and_reruns_give_one_model_on_many_rows(backend, name):
    case = CASES[name]._replace(matrix=lambda: dense(120_000, 6, missing=0.1))
    first = outcome(case, REFERENCE)
    for nthread, n_shards in [(2, 1), (2, 1), (5, 1), (6, 2)]:
        where = on(backend, n_shards) | {"nthread": nthread}
        assert outcome(case, where) == first, where


def test_the_two_fixed_point_widths_are_both_among_the_cases(backend):
    for name, n_wide in [("dense", 0), ("wide fixed point", 3)]:
        with counting() as rise:
            outcome(CASES[name], on(backend))
        assert rise["wide_trees"] == n_wide


@pytest.mark.parametrize("name", ["weights", "vector leaves"])
def test_both_kinds_of_category_split_are_among_the_cases(backend, name):
    trees = trees_of(train(CASES[name].params | on(backend), CASES[name].matrix(), 3))
    sizes = {
        (tree.feature[node], len(categories) > 1)
        for tree in trees
        for node, categories in tree.categories.items()
    }
    few, many = 4, 5
    assert {(few, False), (many, True)} <= sizes


@pytest.mark.parametrize("name", ["columns", "subsample", "gradient based", "bootstrap"])
def test_another_seed_gives_another_model(name):
    assert outcome(CASES[name], REFERENCE | {"seed": 99})["model"] != expected(name)["model"]


@pytest.mark.parametrize("n_rows", [1, 2, 5, 33])
@pytest.mark.parametrize("params", [{}, {"bootstrap": True}, {"grow_policy": "lossguide"}], ids=str)
def test_empty_shards_change_nothing(backend, n_rows, params):
    case = Case(lambda: dense(n_rows), params | {"base_score": 0})
    for n_shards in (7, 40):
        assert outcome(case, on(backend, n_shards)) == outcome(case, REFERENCE)


def test_a_feature_that_only_one_shard_has_is_found(backend):
    X, y = make_regression(900)
    X[:600, 0] = np.nan
    case = Case(lambda: xgb.DMatrix(X, y), {})
    assert outcome(case, on(backend, 3)) == outcome(case, REFERENCE)
    assert "f0" in xgb.train(on(backend, 3), case.matrix(), 1).get_score()


@pytest.mark.gpu
@pytest.mark.nccl
@pytest.mark.parametrize("n_gpus", [2, 3, 4])
def test_nccl_ranks_give_one_model(n_gpus):
    where = {"tree_method": "shard_hist", "n_gpus": n_gpus}
    for name, path in [
        ("missing", {}),
        ("lossguide", {}),
        ("vector leaves", {"overlap_bytes": 1}),
        ("70 features", {"scatter_bytes": 1}),
    ]:
        with switches(shared_gpu_nccl=1, **path):
            assert outcome(CASES[name], where) == expected(name), name
        assert shardwood.stats()["nccl_ranks"] == n_gpus
