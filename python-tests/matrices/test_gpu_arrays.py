"""The library gets the right mask and the right stream of a GPU array.

Most tests need no GPU: their CuPy is a stand-in with two GPUs, whose arrays lie in host memory.
"""

import ctypes
import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import xgboost as xgb
from scipy import sparse

import shardwood
from cudf_stand_in import DataFrame, Series
from shardwood import _chunks, _inplace
from shardwood._gpu_arrays import arrays_of
from support import REFERENCE, make_frame, make_regression, model_of, on, train

STREAMS = {0: 100, 1: 101}  # The current stream of each GPU.
current_gpus = [0]  # The last is the current one.


class Device:
    def __init__(self, ordinal):
        self.id = ordinal

    def __enter__(self):
        current_gpus.append(self.id)

    def __exit__(self, *error):
        current_gpus.pop()


class Array:
    """As in CuPy, it uses the stream of the current GPU, whichever GPU it lies on."""

    __module__ = "cupy"

    def __init__(self, values, gpu=0):
        self.values, self.device = values, Device(gpu)
        self.shape, self.ndim = values.shape, values.ndim

    def __len__(self):
        return len(self.values)

    @property
    def __cuda_array_interface__(self):
        return self.values.__array_interface__ | {"stream": STREAMS[current_gpus[-1]]}

    def get(self):
        """On another stream, the copy runs before the values have been written."""
        return self.values if current_gpus[-1] == self.device.id else np.zeros_like(self.values)


class SparseArray:
    __module__ = "cupyx.scipy.sparse._csr"

    def __init__(self, values, gpu):
        self.data = Array(values, gpu)

    def get(self):
        return sparse.csr_matrix(self.data.get())


@pytest.fixture
def fake_cupy(monkeypatch):
    """The library reads an array on the host if its description names no device."""
    runtime = SimpleNamespace(pointerGetAttributes=lambda _: SimpleNamespace(device=None))
    cupy = SimpleNamespace(
        ndarray=Array,
        asnumpy=Array.get,
        empty=lambda *arguments: Array(np.empty(*arguments)),
        cuda=SimpleNamespace(Device=Device, runtime=runtime),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    for module in (_chunks, _inplace):
        monkeypatch.setattr(module, "import_cupy", lambda: cupy)
    return cupy


@pytest.fixture
def upload(request, backend):
    if backend == "gpu":
        return pytest.importorskip("cupy").asarray
    return request.getfixturevalue("fake_cupy").ndarray


@pytest.fixture
def on_prediction(fake_cupy, monkeypatch):
    """Puts a function of the request in place of the library's prediction, which needs a GPU."""
    fake_cupy.cuda.runtime.pointerGetAttributes = lambda _: SimpleNamespace(device=1)

    def replace(function):
        def predict(handle, request):
            function(json.loads(request))
            return 0

        monkeypatch.setattr(_inplace, "_predict_from_cuda_array", predict)

    return replace


def present_rows(interface):
    (n_rows,) = interface["shape"]
    if "mask" not in interface:
        return [True] * n_rows
    mask = np.frombuffer(ctypes.string_at(interface["mask"]["data"][0], -(-n_rows // 8)), np.uint8)
    return np.unpackbits(mask, count=n_rows, bitorder="little").astype(bool).tolist()


@pytest.mark.parametrize("offset", [0, 3, 64])
def test_a_sliced_frame_trains_with_its_own_nulls(backend, upload, offset):
    X, y = make_frame(400)
    matrix = shardwood.ShardedDMatrix(DataFrame(upload, X, offset), y[offset:], n_gpus=0)
    expected = train(REFERENCE, xgb.DMatrix(X[offset:], y[offset:]))
    assert model_of(train(on(backend), matrix)) == model_of(expected)


def test_a_sliced_frame_and_margin_are_predicted_with_their_own_nulls(on_prediction):
    X, y = make_frame(100)
    booster, found = train(REFERENCE, xgb.DMatrix(X, y)), []
    on_prediction(lambda r: found.extend(map(present_rows, r["data"] + r["base_margin"])))
    booster.inplace_predict(DataFrame(Array, X, 3), base_margin=DataFrame(Array, X, 3)["a"])
    assert found == [X[name][3:].notna().tolist() for name in [*X.columns, "a"]]


def test_a_sliced_gradient_keeps_its_own_nulls(fake_cupy, monkeypatch):
    X, y = make_regression(20)
    dtrain, found = xgb.DMatrix(X[3:], y[3:]), []
    booster = train(REFERENCE, dtrain)

    def train_one_round(handle, matrix, iteration, request):
        found.extend(present_rows(json.loads(request)[name]) for name in ("grad", "hess"))
        return 0

    monkeypatch.setattr(_inplace.LIBRARY, "ShardwoodTrainOneIter", train_one_round)
    present = np.arange(20) != 19
    column = Series(Array, y, present, offset=3)
    booster.boost(dtrain, 5, grad=column, hess=column)
    assert found == [present[3:].tolist()] * 2


@pytest.mark.parametrize(("null", "offset"), [(5, 0), (1, 3)])
def test_a_column_whose_mask_fits_or_is_not_needed_is_not_copied(null, offset):
    column = Series(Array, np.ones(9), np.arange(9) != null, offset)
    assert arrays_of(column)[0] is column


@pytest.mark.parametrize("gpu", [0, 1])
def test_features_labels_and_gradients_name_the_stream_of_their_own_gpu(fake_cupy, gpu):
    array = Array(np.ones((4, 2), np.float32), gpu)
    for description in (
        _chunks.read_chunk(0, array, None, None, False).description,
        _chunks.read_gpu_labels(array).description,
        _chunks.describe_on_gpu([array], 4),
    ):
        assert description["arrays"][0]["stream"] == STREAMS[gpu]
    assert current_gpus == [0]


def test_prediction_names_the_stream_of_the_arrays_gpu(on_prediction):
    X, y = make_regression(50)
    booster, request = train(REFERENCE, xgb.DMatrix(X, y)), {}
    on_prediction(request.update)
    booster.inplace_predict(Array(X, gpu=1), base_margin=Array(y, gpu=1))
    arrays = [*request["data"], *request["base_margin"], request["out"]]
    assert [array["stream"] for array in arrays] == [STREAMS[1]] * 3
    assert current_gpus == [0]


def test_copies_to_the_host_follow_the_stream_of_the_arrays_gpu(fake_cupy):
    X, _ = make_regression(5)
    np.testing.assert_array_equal(_chunks.to_host(Array(X, gpu=1)), X)
    np.testing.assert_array_equal(_chunks.to_host(SparseArray(X, gpu=1)).toarray(), X)


def test_dask_leaves_a_dense_chunk_on_its_gpu_and_fetches_a_sparse_one(request):
    # Dask must not meet the stand-in at its import.
    prepare = pytest.importorskip("shardwood.dask._blocks").with_sliceable_rows
    request.getfixturevalue("fake_cupy")
    X, _ = make_regression(5)
    dense = Array(X, gpu=1)
    assert prepare(dense) is dense
    np.testing.assert_array_equal(prepare(SparseArray(X, gpu=1)).toarray(), X)


@pytest.mark.gpu
def test_cupys_stream_is_that_of_the_arrays_gpu():
    cupy = pytest.importorskip("cupy")
    # Where there are several physical GPUs, the array is not on the current one.
    with cupy.cuda.Device(cupy.cuda.runtime.getDeviceCount() - 1):
        array, stream = cupy.ones((4, 2)), cupy.cuda.Stream(non_blocking=True)
        with stream, cupy.cuda.Device(0):
            description = _chunks.describe_on_gpu([array], 4)
            assert cupy.cuda.runtime.getDevice() == 0
    assert description["arrays"][0]["stream"] == stream.ptr
    assert description["device"] == array.device.id
