"""Describes the GPU arrays of CuPy, PyTorch and cuDF to the library."""

import contextlib
import sys
from typing import Any

from ._compat import cuda_array_interface_dict, is_cudf_frame, is_cudf_series


def _is_instance(value: Any, package: str, name: str) -> bool:
    """`isinstance` for a class of a package that need not be installed."""
    return isinstance(value, getattr(sys.modules.get(package), name, ()))


def is_tensor(data: Any) -> bool:
    return _is_instance(data, "torch", "Tensor")


def on_gpu_of(array: Any) -> contextlib.AbstractContextManager[Any]:
    """Make the GPU of a dense or sparse CuPy array the current one. Do nothing for other objects.

    CuPy has a current stream for each GPU. Both an array's interface and its copy to the host use
    that of the current GPU, even if the array is still being written on another.
    """
    if type(array).__module__.startswith("cupyx.scipy.sparse"):
        array = array.data
    return array.device if _is_instance(array, "cupy", "ndarray") else contextlib.nullcontext()


def describe_array(array: Any) -> dict[str, Any]:
    """Return the CUDA array interface, with the stream on which the array may still be written."""
    with on_gpu_of(array):
        interface = dict(cuda_array_interface_dict(array))
    if is_tensor(array):  # PyTorch leaves its stream out of the interface.
        interface["stream"] = sys.modules["torch"].cuda.current_stream(array.device).cuda_stream
    return interface


def with_aligned_mask(array: Any) -> Any:
    """Return `array`, or a copy if it is a cuDF column whose mask of nulls starts at another row.

    The interface of a slice points to the slice's values, but to the mask of the whole column, and
    has no field for the offset between them. A copy has a mask of its own.
    """
    is_shifted = is_cudf_series(array) and array.has_nulls and array._column.offset > 0
    return array.copy(deep=True) if is_shifted else array


def arrays_of(data: Any) -> list[Any]:
    """Return a frame's columns, or else the array itself.

    They may be copies, so keep them for as long as what `describe_array` says of them is in use.
    """
    if not is_cudf_frame(data):
        return [with_aligned_mask(data)]
    columns = (data[name] for name in data.columns)
    return [
        with_aligned_mask(column.cat.codes if column.dtype.name == "category" else column)
        for column in columns
    ]
