"""Any sequence of calls gives, byte for byte, what the same sequence gives on one shard."""

import functools
import pickle

import numpy as np
import pytest
import xgboost as xgb
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import shardwood
from support import REFERENCE, counting, digest, make_frame, model_of, switches

SIZES = {"train": 240, "test": 60}
SETTINGS = [
    {"subsample": 0.7, "colsample_bynode": 0.7},
    {"objective": "binary:logistic", "eval_metric": ["logloss", "auc"], "bootstrap": True},
    {"objective": "multi:softprob", "num_class": 2, "grow_policy": "lossguide", "max_leaves": 5},
    {"objective": "multi:softprob", "num_class": 2, "multi_strategy": "multi_output_tree"},
    {"objective": "rank:ndcg", "eval_metric": ["ndcg@3", "map"]},
    {"objective": "reg:absoluteerror", "rate_drop": 0.5},
]
MATRICES = st.sampled_from(list(SIZES))
SEEDS = st.integers(0, 1000)


class World:
    """A booster and its matrices. Each method returns what a user would see."""

    def __init__(self, params, where):
        self.ranks = params.get("objective") == "rank:ndcg"
        self.n_outputs = params.get("num_class", 1)
        self.frames, self.matrices = {}, {}
        for seed, (name, n_rows) in enumerate(SIZES.items()):
            self.frames[name], y = make_frame(n_rows, seed)
            group = [n_rows // 12] * 12 if self.ranks else None
            self.matrices[name] = xgb.DMatrix(self.frames[name], y > 1, group=group)
        params = params | where | {"max_depth": 3}
        self.booster = xgb.Booster(params, list(self.matrices.values()))
        self.train("train")

    def train(self, name):
        self.booster.update(self.matrices[name], self.booster.num_boosted_rounds())

    def continue_training(self):
        self.booster = xgb.train({}, self.matrices["train"], 1, xgb_model=self.booster)

    def predict(self, name, options):
        return digest(self.booster.predict(self.matrices[name], **options))

    def predict_in_place(self, name):
        return digest(self.booster.inplace_predict(self.frames[name]))

    def evaluate(self):
        return self.booster.eval_set([(matrix, name) for name, matrix in self.matrices.items()])

    def set_field(self, name, field, seed):
        rng, matrix, n_rows = np.random.default_rng(seed), self.matrices[name], SIZES[name]
        if field == "label":
            matrix.set_label(rng.permutation(n_rows) % 2)
        elif field == "base_margin":
            matrix.set_base_margin(rng.standard_normal((n_rows, self.n_outputs)))
        elif field == "weight":
            n_weights = 12 if self.ranks else n_rows
            matrix.set_weight(
                rng.exponential(size=n_weights) * (np.arange(n_weights) > n_weights / 3)
            )
        elif self.ranks:
            matrix.set_group(1 + rng.multinomial(n_rows - 12, rng.dirichlet(np.ones(12))))

    def pickle(self):
        self.booster = pickle.loads(pickle.dumps(self.booster))

    def slice(self, begin, end):
        self.booster = self.booster[begin:end]


class Twins(RuleBasedStateMachine):
    """Two worlds that get the same calls. Only the second ever changes its placement."""

    def __init__(self, placements):
        super().__init__()
        self.placements = st.sampled_from(placements)
        self.worlds = []

    def both(self, method, *args):
        still, moving = (method(world, *args) for world in self.worlds)
        assert moving == still

    def rounds(self):
        return self.worlds[0].booster.num_boosted_rounds()

    @initialize(params=st.sampled_from(SETTINGS), data=st.data())
    def start(self, params, data):
        where = REFERENCE | {"nthread": 2} | data.draw(self.placements)
        self.worlds = [World(params, REFERENCE), World(params, where)]

    @rule(data=st.data())
    def change_count(self, data):
        self.worlds[1].booster.set_param(data.draw(self.placements))

    @rule(data=st.data(), name=MATRICES)
    def change_count_and_train(self, data, name):
        self.change_count(data)
        self.both(World.train, name)

    @rule()
    def train(self):
        self.both(World.train, "train")

    @rule()
    def continue_training(self):
        self.both(World.continue_training)

    @rule(
        name=MATRICES,
        options=st.sampled_from(
            [{}, {"output_margin": True}, {"pred_leaf": True}, {"iteration_range": (0, 1)}]
        ),
    )
    def predict(self, name, options):
        self.both(World.predict, name, options)

    @rule(name=MATRICES)
    def predict_in_place(self, name):
        self.both(World.predict_in_place, name)

    @rule()
    def evaluate(self):
        self.both(World.evaluate)

    @rule(
        name=MATRICES,
        field=st.sampled_from(["label", "weight", "base_margin", "group"]),
        seed=SEEDS,
    )
    def set_field(self, name, field, seed):
        self.both(World.set_field, name, field, seed)

    @rule()
    def pickle(self):
        self.both(World.pickle)

    @precondition(lambda self: self.rounds() > 1)
    @rule(begin=st.integers(0, 1))
    def slice(self, begin):
        self.both(World.slice, begin, begin + self.rounds() - 1)

    @invariant()
    def the_models_are_equal(self):
        self.both(lambda world: model_of(world.booster))


def explore(placements, **limits):
    with counting() as rise:
        run_state_machine_as_test(
            functools.partial(Twins, placements),
            # Shrinking would take minutes, and a sequence is short enough to read as it is.
            settings=settings(phases=[Phase.generate], **limits),
        )
    assert rise["reshards"] > 0
    assert rise["exchanges"] > 0
    return rise


def place(n_gpus=0, gpu_ids="", n_shards=0, budget=0):
    return {
        "gpu_ids": gpu_ids,
        "n_gpus": -1 if gpu_ids else n_gpus,
        "n_shards": n_shards,
        "max_gpu_memory": budget,
    }


def test_any_sequence_on_the_cpu():
    placements = [
        *(place(n_shards=n_shards) for n_shards in (3, 1, 2, 7, 70)),
        *(place(n_shards=n_shards, budget=1) for n_shards in (1, 5)),
    ]
    assert explore(placements, max_examples=60, stateful_step_count=25)["bytes_streamed"] > 0


@pytest.mark.gpu
def test_any_sequence_on_logical_gpus():
    placements = [
        *(place(n_gpus) for n_gpus in (3, 0, 1, 2, 4)),
        *(place(gpu_ids=ids) for ids in ("2,0", "3", "1,3,2")),
        *(place(n_gpus, n_shards=7) for n_gpus in (0, 1, 3)),
        *(place(n_gpus, n_shards=5, budget=1) for n_gpus in (1, 2)),
    ]
    assert explore(placements, max_examples=40, stateful_step_count=25)["bytes_streamed"] > 0


@pytest.mark.gpu
@pytest.mark.nccl
@pytest.mark.parametrize("n_ranks", [2, 3, 4])
def test_any_sequence_with_nccl(n_ranks):
    placements = [place(n_ranks), place(1), place(n_ranks, n_shards=7, budget=1), place(0)]
    with switches(shared_gpu_nccl=1):
        explore(placements, max_examples=8, stateful_step_count=20)
    assert shardwood.stats()["nccl_ranks"] == n_ranks
