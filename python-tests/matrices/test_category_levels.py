"""Categories are matched by name, whichever levels each chunk or frame happens to know."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost as xgb
from numpy.testing import assert_allclose, assert_array_equal

import shardwood
from sharded_support import Batches, sharded
from support import REFERENCE, counting, in_child, model_of, on, train

WORTH = {"birch": 1, "fir": 5, "larch": 2, "épicéa": 9, None: 4}
# The first chunk is not in sorted order, and the third has no level at all.
CHUNKS = [["larch", "fir"] * 20, ["épicéa", None, "fir"] * 10, [None] * 8, [], ["birch"] * 12]
NAMES = [name for chunk in CHUNKS for name in chunk]
FIT = {"eta": 1, "lambda": 0, "max_cat_to_onehot": 2}


def worth(names):
    return np.array([WORTH[name] for name in names], np.float32)


def in_order_of_appearance(names):
    return list(dict.fromkeys(filter(None, names)))


def in_pandas(names, levels=None):
    return pd.DataFrame({"tree": pd.Categorical(names, levels), "zero": np.zeros(len(names))})


def in_polars(names, dtype):
    return pl.DataFrame({"tree": pl.Series(names, dtype=dtype), "zero": np.zeros(len(names))})


def in_arrow(column):
    return pa.table({"tree": column, "zero": np.zeros(len(column))})


def encoded(names):
    return pa.array(names, pa.string()).dictionary_encode()


def with_odd_dictionary(names):
    """A slice of a dictionary that has a null, and each name twice."""
    dictionary = [*dict.fromkeys(names)] * 2
    codes = [dictionary.index(name) + i % 2 * len(dictionary) // 2 for i, name in enumerate(names)]
    values = pa.array(["oak", *dictionary], pa.large_string())[1:]
    return in_arrow(pa.DictionaryArray.from_arrays(pa.array(codes, pa.int8()), values))


FRAMES = {
    "pandas": lambda names: in_pandas(names, in_order_of_appearance(names)),
    "polars categorical": lambda names: in_polars(["oak", *names], pl.Categorical)[1:],
    "polars enum": lambda names: in_polars(names, pl.Enum(in_order_of_appearance(names))),
    "arrow": lambda names: in_arrow(pa.chunked_array([encoded(names[:1]), encoded(names[1:])])),
    "arrow, odd dictionary": with_odd_dictionary,
}


@pytest.fixture(params=FRAMES)
def frame_of(request):
    return FRAMES[request.param]


@pytest.fixture(scope="module")
def whole():
    """The model of all rows in one frame, as XGBoost reads that."""
    return train(REFERENCE | FIT, xgb.DMatrix(in_pandas(NAMES), worth(NAMES)), 3)


@pytest.mark.parametrize("keep_values", [False, True])
@pytest.mark.parametrize("source", ["list", "iterator"])
def test_chunks_give_the_model_of_one_frame(backend, whole, frame_of, source, keep_values):
    frames = [frame_of(names) for names in CHUNKS]
    if source == "list":
        matrix = sharded(backend, frames, worth(NAMES), keep_values=keep_values)
    else:
        batches = [{"data": a, "label": worth(b)} for a, b in zip(frames, CHUNKS, strict=True)]
        matrix = sharded(backend, Batches(lambda _: batches), keep_values=keep_values)
    assert model_of(train(on(backend) | FIT, matrix, 3)) == model_of(whole)


def test_chunks_may_come_from_different_packages_and_stay_unchanged(whole):
    frames = [make(names) for make, names in zip(FRAMES.values(), CHUNKS, strict=True)]
    matrix = sharded("cpu", frames, worth(NAMES))
    assert model_of(train(REFERENCE | FIT, matrix, 3)) == model_of(whole)
    assert list(frames[0]["tree"].cat.categories) == ["larch", "fir"]


def test_levels_on_which_all_chunks_agree_keep_their_order():
    frame = in_pandas(NAMES, in_order_of_appearance(NAMES))
    matrix = sharded("cpu", [frame[:9], frame[9:]], worth(NAMES))
    expected = train(REFERENCE | FIT, xgb.DMatrix(frame, worth(NAMES)))
    assert model_of(train(REFERENCE | FIT, matrix)) == model_of(expected)


@pytest.mark.parametrize("convert", [lambda frame: frame, pa.table], ids=["pandas", "arrow"])
def test_numbers_are_levels_too(convert):
    parts = [[70, -3] * 9, [5, 70] * 9]
    matrix = sharded("cpu", [convert(in_pandas(part)) for part in parts], parts[0] + parts[1])
    booster = train(REFERENCE | FIT, matrix)
    assert_allclose(booster.inplace_predict(convert(in_pandas([70, 5]))), [70, 5], atol=1e-4)


@pytest.mark.parametrize("names", [["épicéa", "birch", None], [None, None]])
def test_a_frame_is_predicted_by_its_names(whole, frame_of, names):
    with counting() as rise:
        assert_allclose(whole.inplace_predict(frame_of(names)), worth(names), atol=1e-5)
    assert rise["rows_predicted"] == len(names)


@pytest.mark.parametrize("keep_values", [False, True])
def test_an_evaluation_set_is_matched_to_its_ref(backend, frame_of, keep_values):
    dtrain = sharded(backend, in_pandas(NAMES), worth(NAMES))
    for parts in ([["épicéa"], ["fir", None]], [[None]]):
        labels = np.concatenate([worth(names) for names in parts])
        frames = [frame_of(names) for names in parts]
        dvalid = sharded(backend, frames, labels, ref=dtrain, keep_values=keep_values)
        log = {}
        booster = train(on(backend) | FIT, dtrain, evals=[(dvalid, "valid")], evals_result=log)
        assert log["valid"]["rmse"][-1] < 1e-5
        assert_allclose(booster.predict(dvalid), labels, atol=1e-5)


@pytest.mark.parametrize(
    "frame",
    [
        in_polars(["fir"], pl.Enum(["oak", "fir"])),
        in_arrow(encoded(["oak", "fir"])[1:]),
    ],
    ids=["polars", "arrow"],
)
def test_an_unknown_level_that_no_row_has_does_no_harm(whole, frame):
    assert_allclose(whole.inplace_predict(frame), [5], atol=1e-5)
    matrix = sharded("cpu", frame, ref=xgb.DMatrix(in_pandas(NAMES)))
    assert_allclose(whole.predict(matrix), [5], atol=1e-5)


def test_a_row_with_an_unknown_level_is_refused_by_name(whole, frame_of):
    frame, ref = frame_of(["fir", "yew"]), sharded("cpu", in_pandas(NAMES))
    with pytest.raises(ValueError, match=r"not in the training set.*yew"):
        whole.inplace_predict(frame)
    with pytest.raises(ValueError, match=r"not in the training set.*yew"):
        whole.predict(sharded("cpu", frame, ref=ref))


def test_an_iterator_may_not_bring_a_new_level_later():
    def batches(number):
        return [{"data": in_pandas([name])} for name in ("fir", "yew" if number else "larch")]

    with pytest.raises(ValueError, match=r"changed between two passes.*'yew'"):
        sharded("cpu", Batches(batches))


@pytest.mark.parametrize("kind", [shardwood.XGBRegressor, xgb.XGBRegressor])
def test_an_estimator_fits_evaluates_and_continues_by_name(frame_of, kind):
    model = kind(**REFERENCE, learning_rate=1, reg_lambda=0, n_estimators=3)
    some = ["épicéa", "birch"]
    evals = [(frame_of(names), worth(names)) for names in (some, [None])]
    with counting() as rise:
        model.fit(frame_of(NAMES), worth(NAMES), eval_set=evals, verbose=False)
        assert all(log["rmse"][-1] < 1e-5 for log in model.evals_result().values())
        leaves = model.apply(frame_of([*some, None]))
        assert_array_equal(model.apply(frame_of([None])), leaves[2:])
        model.fit(frame_of(some), worth(some) + 1, xgb_model=model.get_booster())
    assert rise["trees_grown"] == 6
    assert_allclose(model.predict(frame_of(some[::-1])), worth(some[::-1]) + 1, atol=1e-4)


def test_a_polars_categorical_gives_the_model_of_pandas(whole):
    frame = FRAMES["polars categorical"](NAMES)
    for data in (frame, frame.lazy()):
        assert model_of(train(REFERENCE | FIT, sharded("cpu", data, worth(NAMES)), 3)) == model_of(
            whole
        )


def accelerated_models():
    shardwood.accel.install()
    frame_of = FRAMES["polars categorical"]
    batches = [{"data": frame_of(names), "label": worth(names)} for names in CHUNKS]
    matrices = (
        xgb.DMatrix(frame_of(NAMES), worth(NAMES)),
        xgb.QuantileDMatrix(Batches(lambda _: batches)),
    )
    boosters = [train(FIT | {"device": "cpu"}, matrix, 3) for matrix in matrices]
    return [(model_of(each), each.inplace_predict(frame_of(["fir"])).item()) for each in boosters]


def test_the_accelerator_matches_levels_too(whole):
    assert in_child(accelerated_models) == [[model_of(whole), pytest.approx(5)]] * 2
