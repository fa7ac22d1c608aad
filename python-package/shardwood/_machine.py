"""Describes the GPUs and NCCL of this machine, for ``python -m shardwood`` and for Dask."""

import ctypes
import itertools
import os
from collections.abc import Iterator
from typing import Any

from ._introspection import visible_gpus

_COMPUTE_CAPABILITY = (75, 76)  # CUdevice_attribute: the major and the minor number


def _ask(function: Any, *arguments: int, kind: Any = ctypes.c_int) -> Any:
    """Call a function whose first argument receives the answer."""
    answer = kind()
    if status := function(ctypes.byref(answer), *arguments):
        raise OSError(f"{function.__name__} failed with code {status}")
    return answer.value


class _Uuid(ctypes.Structure):
    _fields_ = (("value", ctypes.c_ubyte * 16),)  # An array of c_char would end at a zero byte.


def gpu_uuids() -> list[bytes]:
    """Identify the visible GPUs, in order. Their ordinals differ from one process to the next."""
    if visible_gpus() == 0:  # This also starts the driver.
        return []
    driver = ctypes.CDLL("libcuda.so.1")
    gpus = range(_ask(driver.cuDeviceGetCount))
    return [bytes(_ask(driver.cuDeviceGetUuid_v2, gpu, kind=_Uuid)) for gpu in gpus]


def describe_gpus() -> Iterator[tuple[str, str]]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        yield "Driver", "none"
        return
    version = _ask(driver.cuDriverGetVersion)
    yield "Driver", f"CUDA {version // 1000}.{version % 1000 // 10}"
    if status := driver.cuInit(0):
        yield "GPUs", f"none: cuInit failed with code {status}"
        return
    gpus = range(_ask(driver.cuDeviceGetCount))
    for gpu in gpus:
        name = _ask(driver.cuDeviceGetName, 256, gpu, kind=ctypes.c_char * 256).decode()
        size = _ask(driver.cuDeviceTotalMem_v2, gpu, kind=ctypes.c_size_t)
        major, minor = (_ask(driver.cuDeviceGetAttribute, a, gpu) for a in _COMPUTE_CAPABILITY)
        yield f"cuda:{gpu}", f"{name}, sm_{major}{minor}, {size / 2**30:.0f} GiB"
    pairs = itertools.permutations(gpus, 2)
    links = [f"{a}>{b}" for a, b in pairs if _ask(driver.cuDeviceCanAccessPeer, a, b)]
    yield "Peer access", " ".join(links) or "none"


def describe_nccl() -> str:
    try:
        nccl = ctypes.CDLL(os.environ.get("SHARDWOOD_NCCL_LIBRARY", "libnccl.so.2"))
    except OSError as error:
        return f"none ({error})"
    version = _ask(nccl.ncclGetVersion)
    return f"{version // 10000}.{version // 100 % 100}.{version % 100}"
