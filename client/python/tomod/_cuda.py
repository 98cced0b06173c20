"""Memory on a GPU that another process can map, from CUDA's driver, and its export by DLPack."""

import contextlib
import ctypes
import functools
import os
import uuid
import weakref
from collections.abc import Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from tomod._errors import make_error

# From cuda.h and dlpack.h.
ERROR_CODES = {2: "no_memory", 800: "unsupported", 801: "unsupported"}
PINNED, FILE_DESCRIPTOR, ON_DEVICE, READ_WRITE = 1, 1, 1, 3
DL_CUDA = 2
DL_DEVICE_OFFSET = ctypes.sizeof(c_void_p)


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def call(name: str, *arguments: Any) -> None:
    if result := getattr(driver(), name)(*arguments):
        text = ctypes.c_char_p()
        driver().cuGetErrorString(result, byref(text))
        raise make_error(ERROR_CODES.get(result, "device"), f"CUDA's {name}: {(text.value or b'').decode()}")


class Gpu:
    """By its number in this process, with the context that CuPy and PyTorch use."""

    def __init__(self, index: int) -> None:
        self.index, self.context = index, c_void_p()
        device, name = c_int(), ctypes.create_string_buffer(16)
        call("cuInit", 0)
        call("cuDeviceGet", byref(device), index)
        call("cuDeviceGetUuid_v2", name, device)
        call("cuDevicePrimaryCtxRetain", byref(self.context), device)
        self.uuid = f"GPU-{uuid.UUID(bytes=name.raw)}"

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        call("cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def synchronize(self) -> None:
        """Waits for all of this process's streams."""
        with self.current():
            call("cuCtxSynchronize")


gpu_at = functools.cache(Gpu)


class Allocation:
    """It lasts as long as this object, which arrays over it keep alive."""

    def __init__(self, gpu: Gpu, least_bytes: int) -> None:
        properties = (c_int * 8)(PINNED, FILE_DESCRIPTOR, ON_DEVICE, gpu.index)
        step, handle, address, fd = c_size_t(), c_uint64(), c_uint64(), c_int()
        with gpu.current(), contextlib.ExitStack() as undo:
            call("cuMemGetAllocationGranularity", byref(step), properties, 0)
            size, none = c_size_t(-(-least_bytes // step.value) * step.value), c_uint64()
            call("cuMemCreate", byref(handle), size, properties, none)
            undo.callback(call, "cuMemRelease", handle)
            call("cuMemAddressReserve", byref(address), size, none, none, none)
            undo.callback(call, "cuMemAddressFree", address, size)
            call("cuMemMap", address, size, none, handle, none)
            undo.callback(call, "cuMemUnmap", address, size)
            call("cuMemSetAccess", address, size, (c_int * 3)(ON_DEVICE, gpu.index, READ_WRITE), c_size_t(1))
            call("cuMemExportToShareableHandle", byref(fd), handle, FILE_DESCRIPTOR, none)
            undo.callback(os.close, fd.value)
            weakref.finalize(self, release, gpu, undo.pop_all(), os.getpid()).atexit = False
        self.gpu, self.address, self.bytes, self.fd = gpu, address.value, size.value, fd.value


def release(gpu: Gpu, undo: contextlib.ExitStack, pid: int) -> None:
    if pid == os.getpid():  # a forked child has no CUDA
        with gpu.current(), undo:
            call("cuCtxSynchronize")


@functools.cache
def capsule_pointer() -> Any:
    return ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )


class Exported:
    """The start of an allocation, for from_dlpack. It lives as long as the arrays that are made from it."""

    def __init__(self, allocation: Allocation, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.allocation = allocation
        self.__array_interface__ = {
            "version": 3,
            "data": (allocation.address, False),
            "shape": shape,
            "typestr": dtype.str,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        return DL_CUDA, self.allocation.gpu.index

    def __dlpack__(self, **_: Any) -> Any:
        """NumPy makes the capsule, and never reads the memory. Its deleter is safe on any thread."""
        capsule = np.asarray(self).__dlpack__()
        (c_int * 2).from_address(capsule_pointer()(capsule, b"dltensor") + DL_DEVICE_OFFSET)[:] = [
            *self.__dlpack_device__()
        ]
        return capsule
