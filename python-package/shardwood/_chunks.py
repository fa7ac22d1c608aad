"""Turns each kind of input into what `ShardwoodChunkCallback` describes, without copying it."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from xgboost.compat import import_cupy

from ._compat import (
    REFUSES_MASKED_ARRAYS,
    column_interfaces,
    is_cudf_frame,
    is_cudf_pandas,
    is_cudf_series,
    is_dlpack,
    transform_dlpack,
    transform_frame,
)
from ._frames import Levels, as_frame, check_column_types, is_frame, levels_of, package_of
from ._gpu_arrays import arrays_of, describe_array, is_tensor, on_gpu_of

_STREAM_OF_EACH_THREAD = 2

type Recode = Callable[[Any], Any]  # Gives a frame the levels that its matrix has.


@dataclass
class Chunk:
    """Some rows of the features."""

    n_rows: int
    n_columns: int
    n_values: int  # At most.
    description: dict[str, Any]
    owners: Any  # Of the memory that `description` names.
    feature_names: Any
    feature_types: Any
    levels: Levels = field(default_factory=dict)

    def json(self) -> bytes:
        return json.dumps(self.description).encode()


def unwrap(data: Any) -> Any:
    """Strip what stands between an object and its array interface."""
    if is_tensor(data):
        data = data.detach()
        data = data.float() if str(data.dtype) == "torch.bfloat16" else data
        return data if data.is_cuda else data.numpy()
    if is_cudf_pandas(data):
        return data._fsproxy_fast
    if is_dlpack(data):
        return transform_dlpack(data)
    if package_of(data) == "cupyx":
        with on_gpu_of(data):
            return data.get()
    return data


def in_native_order(data: Any) -> Any:
    """Return `data`, or a copy if it is a NumPy array or a pandas frame with swapped bytes.

    FITS and HDF5 files give such data, and XGBoost 3.4 would read it as other numbers.
    """
    if isinstance(data, np.ndarray) and not data.dtype.isnative:
        return data.astype(data.dtype.newbyteorder("="))
    if package_of(data) == "pandas" and hasattr(data, "columns"):
        swapped = {
            name: dtype.newbyteorder("=")
            for name, dtype in data.dtypes.items()
            if isinstance(dtype, np.dtype) and not dtype.isnative
        }
        return data.astype(swapped) if swapped else data
    return data


def to_host(data: Any) -> Any:
    """Return `data`, or a copy that XGBoost can read in host memory."""
    data = unwrap(data)
    if is_cudf_frame(data) or is_cudf_series(data):
        return data.to_pandas()
    if is_tensor(data):
        return data.cpu().numpy()
    if hasattr(type(data), "__cuda_array_interface__"):
        with on_gpu_of(data):
            return import_cupy().asnumpy(data)
    return in_native_order(data)


def is_chunk_list(data: Any, n_dimensions: int) -> bool:
    """Tell a list of chunks, of at least `n_dimensions` each, from a list of rows or numbers."""
    if not isinstance(data, list | tuple) or not data:
        return False
    first = data[0]
    return package_of(first) == "pyarrow" or len(getattr(first, "shape", ())) >= n_dimensions


def _as_numbers(data: Any) -> np.ndarray:
    """Return an array that the library can read. Only unusual dtypes need a copy."""
    if REFUSES_MASKED_ARRAYS and np.ma.is_masked(data):
        raise ValueError("A masked array is not supported. Fill its masked cells with NaN.")
    array = np.asarray(data)
    if array.ndim != 2:
        raise ValueError(f"The features must have 2 dimensions, not the shape {array.shape}.")
    if array.dtype.kind in "biuf" and array.itemsize <= 8:
        return np.require(array, array.dtype.newbyteorder("="), "A")
    if array.dtype.kind not in "fO":
        raise ValueError(f"Column 0 has the dtype {array.dtype}, and not real numbers.")
    numbers = np.empty(array.shape, np.float32)
    for column in range(array.shape[1]):
        try:
            numbers[:, column] = array[:, column]
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {column} does not hold numbers: {error}") from error
    return numbers


def _describe_sparse(matrix: Any) -> tuple[dict[str, Any], Any]:
    csr = matrix.tocsr()
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    arrays = [
        np.require(csr.indptr, np.int64, ["C", "A"]),
        np.require(csr.indices, np.int32, ["C", "A"]),
        np.require(csr.data, np.float32, ["C", "A"]),
    ]
    return {"csr": [array.__array_interface__ for array in arrays]}, arrays


def describe_on_gpu(arrays: list[Any], n_rows: int) -> dict[str, Any]:
    description: dict[str, Any] = {"arrays": [describe_array(array) for array in arrays]}
    if n_rows > 0 and is_tensor(arrays[0]):
        description["device"] = arrays[0].device.index
    elif n_rows > 0 and arrays and (address := description["arrays"][0]["data"][0]):
        description["device"] = import_cupy().cuda.runtime.pointerGetAttributes(address).device
    return description


def read_gpu_labels(data: Any) -> Chunk | None:
    """Describe a GPU array for `ShardwoodDMatrixSetLabels` on any thread, or else return None."""
    if not (package_of(data) == "cupy" or (is_tensor(data) and data.is_cuda)):
        return None
    data = unwrap(data)
    size = math.prod(data.shape)
    if data.ndim not in (1, 2) or size == 0:
        return None
    description = describe_on_gpu([data], size)
    if description["arrays"][0].get("stream") == _STREAM_OF_EACH_THREAD:
        return None
    return Chunk(len(data), size // len(data), size, description, data, None, None)


def _categories_of(frame: Any) -> dict[str, str]:
    has_any = any(isinstance(column, tuple) for column in column_interfaces(frame))
    return {"categories": frame.array_interface().decode()} if has_any else {}


def _adapt_frame(data: Any, names: Any, types: Any, categorical: bool) -> tuple[Any, Any, Any]:
    check_column_types(data)
    if package_of(data) == "pandas":
        return transform_frame(data, names, types, categorical)
    # XGBoost would look the columns up by the new names.
    frame, own_names, types = transform_frame(data, None, types, categorical)
    return frame, own_names if names is None else names, types


def _read(data: Any, names: Any, types: Any, categorical: bool, recode: Recode) -> Chunk:
    data = unwrap(data)
    if is_cudf_series(data):
        data = data.to_frame()
    if is_frame(data):
        data = recode(in_native_order(as_frame(data)))
    owners: Any = data
    if sparse.issparse(data):
        shape = data.shape
        description, owners = _describe_sparse(data)
    elif is_cudf_frame(data):
        shape = data.shape
        # Only the names of the columns and of their categories come to the host.
        header, names, types = _adapt_frame(data.head(0).to_pandas(), names, types, categorical)
        arrays = arrays_of(data)
        description = describe_on_gpu(arrays, shape[0]) | _categories_of(header)
        owners = (arrays, header)
    elif is_frame(data):
        owners, names, types = _adapt_frame(data, names, types, categorical)
        interfaces = column_interfaces(owners)
        shape = owners.shape if interfaces else (0, 0)
        columns = [column[1] if isinstance(column, tuple) else column for column in interfaces]
        description = {"arrays": columns} | _categories_of(owners)
    elif hasattr(data, "__cuda_array_interface__"):
        shape = tuple(data.__cuda_array_interface__["shape"])
        description = describe_on_gpu([data], math.prod(shape))
    elif isinstance(data, list | tuple) or hasattr(data, "__array__"):
        owners = _as_numbers(data)
        shape = owners.shape
        description = {"arrays": [owners.__array_interface__]}
    else:
        raise TypeError(f"A ShardedDMatrix cannot be made from a {type(data).__name__}.")
    if len(shape) != 2:
        raise ValueError(f"The features must have 2 dimensions, not the shape {shape}.")
    n_values = int(data.nnz) if "csr" in description else math.prod(shape)
    levels = levels_of(data) if "categories" in description else {}
    return Chunk(int(shape[0]), int(shape[1]), n_values, description, owners, names, types, levels)


def read_chunk(
    index: int,
    data: Any,
    names: Any,
    types: Any,
    categorical: bool,
    recode: Recode = lambda frame: frame,
) -> Chunk:
    """Describe one chunk. `names` and `types` are the user's, and may be None."""
    try:
        return _read(data, names, types, categorical, recode)
    except TypeError as error:
        raise TypeError(f"Chunk {index}: {error}") from error
    except ValueError as error:
        raise ValueError(f"Chunk {index}: {error}") from error
