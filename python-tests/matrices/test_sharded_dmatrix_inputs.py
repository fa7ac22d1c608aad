"""However the values are typed or chunked, they train the model of a plain DMatrix."""

import json
import weakref

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import shardwood
from sharded_support import Batches, assert_trains_as, batches_of, cut, sharded
from shardwood._library import LIBRARY, check_call
from support import (
    XGBOOST_RELEASE,
    counting,
    make_frame,
    make_regression,
    make_sparse,
    model_of,
    on,
    train,
)


def unaligned(X):
    shifted = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted


ARRAYS = {
    "c": lambda X: X,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "big_endian": lambda X: X.astype(">f4"),
    "unaligned": unaligned,
    "lists": lambda X: X.tolist(),
    "row_list": list,
    "chunks": lambda X: cut(X, 0, 1, 700, 700),
    "mixed_chunks": lambda X: [X[:5].astype(float), np.asfortranarray(X[5:90]), X[90:]],
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_any_order_or_stride(backend, kind):
    X, y = make_regression(missing=0.1)
    with counting() as rise:
        matrix = sharded(backend, ARRAYS[kind](X), cut(y, 13, 1999))
    assert rise["sketches"] == 1
    assert len(shardwood.placement(matrix)) == 3
    assert_trains_as(matrix, xgb.DMatrix(X, y), backend)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_swapped_bytes_train_and_predict_as_their_values(backend, form):
    X, y = make_regression(missing=0.1)
    swapped_X, swapped_y = form(X.astype(">f4")), y.astype(">f8")
    matrix, plain = sharded(backend, swapped_X, swapped_y), xgb.DMatrix(form(X), y)
    assert_trains_as(matrix, plain, backend)
    booster = train(on(backend), plain, 2)
    with counting() as rise:
        margins = booster.inplace_predict(swapped_X, base_margin=swapped_y)
    assert rise["rows_predicted"] == len(X)
    np.testing.assert_array_equal(margins, booster.inplace_predict(form(X), base_margin=y))


@pytest.mark.parametrize("dtype", [*"?bhiqBHIQefdg", "O"])
def test_any_dtype(backend, dtype):
    X, y = make_regression()
    X = (np.abs(X) * 20 * (X > -0.5)).astype(dtype)
    plain = xgb.DMatrix(X.astype(np.float32), y, missing=7)
    assert_trains_as(sharded(backend, X, y, missing=7), plain, backend)


def test_a_masked_array_is_treated_as_xgboost_treats_it(backend):
    X, y = make_regression(missing=0.1)
    masked = np.ma.masked_invalid(X)
    if XGBOOST_RELEASE < (3, 5):
        assert_trains_as(sharded(backend, masked, y), xgb.DMatrix(masked, y), backend)
        return
    for kind in (xgb.DMatrix, shardwood.ShardedDMatrix):
        with pytest.raises(ValueError, match=r"(?i)masked array is not supported"):
            kind(masked, y)


def test_a_memory_map_is_not_kept(backend, tmp_path):
    X, y = make_regression()
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    matrix, alive = sharded(backend, mapped, y), weakref.ref(mapped)
    del mapped
    assert alive() is None
    assert_trains_as(matrix, xgb.DMatrix(X, y), backend)


@pytest.mark.parametrize("package", ["pandas", "pyarrow", "polars"])
@pytest.mark.parametrize("edges", [(), (0, 1, 701)])
def test_frames(backend, package, edges):
    library = pytest.importorskip(package)
    frame, y = make_frame()
    frame["steps"] = frame["steps"].astype("Int32").mask(frame["a"] > 1)
    data = frame
    if package == "pyarrow":
        data = library.Table.from_pandas(frame)
    if package == "polars":
        enums = {name: library.Enum(frame[name].cat.categories) for name in ("few", "many")}
        data = library.from_pandas(frame).cast(enums)
    matrix = sharded(backend, cut(data, *edges) if edges else data, pd.Series(y))
    assert matrix.feature_names == list(frame.columns)
    assert_trains_as(matrix, xgb.DMatrix(data, y), backend)


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "chunks", "with_dense", "iterator"])
@pytest.mark.parametrize("n_columns", [8, 200])
def test_sparse_matrices(backend, kind, n_columns):
    X, y = make_sparse(900, n_columns, 4)
    X.data[::17] = np.nan
    if kind == "iterator":
        matrix = sharded(backend, Batches(lambda _: batches_of(X, y, 1, 400, 400)))
    elif kind == "with_dense":
        head = np.where(X[:9].toarray() == 0, np.nan, X[:9].toarray())
        matrix = sharded(backend, [head, sparse.csr_array(X[9:])], y)
    else:
        matrix = sharded(backend, cut(X, 0, 333) if kind == "chunks" else X.asformat(kind), y)
    assert_trains_as(matrix, xgb.DMatrix(X, y), backend)


def test_a_dense_array_that_is_mostly_missing(backend):
    X, y = make_regression(2000, 40, missing=0.95)
    assert_trains_as(sharded(backend, cut(X, 77), y), xgb.DMatrix(X, y), backend)


@pytest.mark.parametrize("n_codes", [300, 70_000])
def test_many_categories(backend, n_codes):
    X, y = make_regression()
    X[:, 2] = np.random.default_rng(0).integers(0, n_codes, len(X))
    options = {"feature_types": list("qqcq")}
    plain = xgb.DMatrix(X, y, **options)
    assert_trains_as(sharded(backend, X, y, **options), plain, backend, max_depth=2)


@settings(max_examples=25)
@given(
    n_rows=st.integers(1, 300),
    shares=st.lists(st.floats(0, 1), max_size=4),
    n_shards=st.integers(1, 7),
    max_bin=st.sampled_from([2, 16, 256, 300]),
)
def test_any_chunks_of_a_weighted_iterator(backend, n_rows, shares, n_shards, max_bin):
    X, y = make_regression(n_rows, 3, missing=0.2)
    weight = np.random.default_rng(1).integers(0, 4, n_rows) + (np.arange(n_rows) == 0)
    edges = sorted(int(share * n_rows) for share in shares)
    batches = batches_of(X, y, *edges)
    for batch, part in zip(batches, cut(weight, *edges), strict=True):
        batch["weight"] = part
    matrix = sharded(backend, Batches(lambda _: batches), n_shards=n_shards, max_bin=max_bin)
    assert_trains_as(matrix, xgb.DMatrix(X, y, weight=weight), backend, max_bin=max_bin)


def test_queries_may_span_chunks(backend):
    X, y = make_regression(600)
    y, qid = (y > 0).astype(int), np.arange(600) // 25
    weight = np.linspace(0.5, 2, 24)
    matrix = sharded(backend, cut(X, 110), y, qid=cut(qid, 310), weight=weight)
    assert_trains_as(
        matrix, xgb.DMatrix(X, y, qid=qid, weight=weight), backend, objective="rank:map"
    )


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["c", "fortran", "half", "chunks", "sparse", "torch", "iterator"])
def test_gpu_arrays(backend, kind):
    cupy = pytest.importorskip("cupy")
    X, y = make_regression(missing=0.1)
    X = X.astype(np.float16).astype(np.float32)
    there, label = cupy.asarray(X), cupy.asarray(y)
    if kind == "sparse":
        X, y = make_sparse(900, 200, 4)
        there, label = pytest.importorskip("cupyx.scipy.sparse").csr_matrix(X), y
    elif kind == "torch":
        torch = pytest.importorskip("torch")
        there = [torch.tensor(X[:50]), torch.tensor(X[50:], device="cuda", requires_grad=True)]
        label = torch.tensor(y, device="cuda")
    elif kind == "iterator":
        batches = batches_of(there, label, 0, 900)
        there, label = Batches(lambda _: batches), None
    elif kind == "chunks":
        there, label = [there[:0], there[:1], X[1:70], there[70:]], cut(label, 5)
    elif kind != "c":
        there = cupy.asfortranarray(there) if kind == "fortran" else there.astype(np.float16)
    assert_trains_as(sharded(backend, there, label), xgb.DMatrix(X, y), backend)


def test_the_c_function_for_labels_checks_them_before_it_sets_them():
    def set_labels(matrix, values):
        text = json.dumps({"arrays": [values.__array_interface__]})
        check_call(LIBRARY.ShardwoodDMatrixSetLabels(matrix.handle, text.encode()))

    X, y = make_regression()
    matrix = shardwood.ShardedDMatrix(X, n_gpus=0)
    set_labels(matrix, y.astype(np.float64))
    for target, values, message in [
        (matrix, y[1:], r"2000 rows, but its label has the shape \(1999, 1\)"),
        (matrix, np.append(y[1:], np.inf), "Label contains NaN"),
        (xgb.DMatrix(X), y, "needs a matrix from ShardwoodDMatrixCreate"),
    ]:
        with pytest.raises(xgb.core.XGBoostError, match=message):
            set_labels(target, values)
    assert_trains_as(matrix, xgb.DMatrix(X, y), "cpu")


@pytest.mark.gpu
def test_gpu_labels_of_any_type_and_shape_arrive_whole():
    cupy = pytest.importorskip("cupy")
    values = cupy.arange(3 * 800_000, dtype=np.float64).reshape(-1, 3) / 3
    X = values[:, :1]
    for label in (values, values[::-1, 1], values[:, 0] > 9, values[:, :2].astype(np.int64)):
        actual = shardwood.ShardedDMatrix(X, label, n_gpus=1).get_label()
        np.testing.assert_array_equal(actual.reshape(label.shape), label.get().astype(np.float32))
    for bad in (np.nan, np.inf, 1e300):
        values[-1, -1] = bad
        with pytest.raises(xgb.core.XGBoostError, match="Label contains NaN"):
            shardwood.ShardedDMatrix(X, values)
    with pytest.raises(ValueError, match="800000 rows, but its label has 5"):
        shardwood.ShardedDMatrix(X, values[:5])


@pytest.mark.gpu
@pytest.mark.parametrize("stream", ["cupy", "cupy's per thread", "torch"])
def test_the_stream_of_gpu_labels_is_awaited(stream):
    cupy, torch = pytest.importorskip("cupy"), pytest.importorskip("torch")
    X, y = make_regression()
    there, source = cupy.asarray(X), torch.tensor(y, device="cuda")
    shardwood.ShardedDMatrix(there, source)  # The first call's set-up would outlast the delay.
    label = torch.zeros_like(source)
    view = cupy.asarray(label)
    own = cupy.cuda.Stream.ptds if "thread" in stream else cupy.cuda.Stream(non_blocking=True)
    delay = cupy.RawKernel(
        'extern "C" __global__ void delay(float* to, float const* from) {'
        "  for (long long start = clock64(); clock64() - start < 400000000;) {}"
        f" for (int i = 0; i < {len(y)}; ++i) to[i] = from[i]; }}",
        "delay",
    )
    arguments = (view, cupy.asarray(source))
    torch.cuda.synchronize()
    with own:
        delay((1,), (1,), arguments)
    with torch.cuda.stream(torch.cuda.ExternalStream(own.ptr)) if stream == "torch" else own:
        matrix = shardwood.ShardedDMatrix(there, label if stream == "torch" else view)
    np.testing.assert_array_equal(matrix.get_label(), y)


@pytest.mark.gpu
@pytest.mark.parametrize("package", ["cupy", "torch"])
def test_estimators_fit_gpu_arrays(package):
    library = pytest.importorskip(package)
    move = library.asarray if package == "cupy" else lambda a: library.tensor(a, device="cuda")
    X, y = make_regression()
    y = (y > 0).astype(np.int32)
    first = shardwood.XGBClassifier(n_estimators=2).fit(move(X), move(y), eval_set=[(move(X), y)])
    second = shardwood.XGBClassifier(n_estimators=2).fit(move(X), move(y), xgb_model=first)
    params = {"tree_method": "shard_hist", "objective": "binary:logistic"}
    expected = train(params, xgb.DMatrix(X, y), 4)
    assert model_of(second.get_booster()[:]) == model_of(expected[:])


def test_a_list_of_label_rows_is_not_a_list_of_chunks(backend):
    X, y = make_regression(50)
    labels = np.stack([y, -y], axis=1)
    for given_as in (list(labels), cut(labels, 0, 7)):
        np.testing.assert_array_equal(sharded(backend, X, given_as).get_label(), labels)
