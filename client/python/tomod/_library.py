"""tomod.h in ctypes, which releases the GIL for each call."""

import ctypes
import functools
import json
import math
import mmap
import os
import weakref
from ctypes import c_char, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tomod._errors import Error, make_error

# Where a wheel has the library, the daemon and its worker.
BUNDLE = Path(__file__).parent / "bundle"
END, AGAIN, TIMEOUT = 1, 2, 3
DTYPES = [np.dtype(name) for name in ("float32", "float16", "uint16", "uint8", "uint32")]


def members(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class CError(ctypes.Structure):
    _fields_ = (("code", c_int), ("text", c_char * 512))


class CScanShape(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int64, "frames rows columns"),
        ("type", c_int),
        *members(c_int64, "flats darks"),
        *members(c_void_p, "angles_rad poses"),
    )


class CChunk(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int, "stack order type"),
        *members(c_int64, "first_frame frames first_row rows"),
        ("angles_rad", c_void_p),
    )


class CJobInput(ctypes.Structure):
    _fields_ = members(c_int64, "first_frame frames first_row rows rows_per_slice first_slice slices")


class CJobInfo(ctypes.Structure):
    _fields_ = (*members(c_int64, "first_slice slices width height"), ("type", c_int), ("center", c_double))


class CJobProgress(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("done", c_double),
        *members(c_int64, "iteration iterations"),
        ("residual", c_double),
    )


class CProjectorShape(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        *members(c_int64, "slices height width frames rows columns"),
        *members(c_void_p, "angles_rad poses"),
    )


class CSlice(ctypes.Structure):
    _fields_ = (
        *members(c_int64, "index width height"),
        ("type", c_int),
        ("pixels", c_void_p),
        *members(c_int64, "missing_frames repaired_pixels"),
        *members(c_char_p, "device kernel"),
    )


class CPicture(ctypes.Structure):
    _fields_ = (
        *members(c_int64, "width height"),
        ("pixels", c_void_p),
        *members(c_int64, "revision scan frames first_frame last_frame"),
        ("center", c_double),
        ("json", c_char_p),
    )


P = c_void_p
# The result, then the arguments.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "status_name": (c_char_p, c_int),
    "free": (None, P),
    "options_new": (P,),
    "options_free": (None, P),
    "options_set": (c_int, P, c_char_p, c_char_p),
    "connect": (c_int, P, c_char_p, P, P),
    "disconnect": (None, P),
    "get_status": (c_int, P, P, P),
    "scan_open": (c_int, P, P, P, P, P),
    "scan_find": (c_int, P, P, c_int64, c_char_p, P),
    "scan_resume": (c_int, P, P, c_char_p, P),
    "scan_describe": (c_int, P, P, P),
    "scan_keep": (None, P),
    "watch_as": (c_int, P, c_char_p, c_int, P),
    "unwatch": (c_int, P, c_char_p, P),
    "scan_close": (None, P),
    "scan_id": (c_int64, P),
    "scan_name": (c_char_p, P),
    "scan_get_shape": (P, P),
    "scan_window_rows": (c_int64, P),
    "scan_send": (c_int, P, P, P, c_size_t, c_int, P),
    "scan_reserve": (c_int, P, P, P, c_int, P),
    "scan_commit": (c_int, P, P, P),
    "scan_discard": (None, P, P),
    "scan_flush": (c_int, P, c_int, P),
    "scan_end": (c_int, P, c_int, P),
    "scan_set_angles": (c_int, P, P, P),
    "scan_set_shifts": (c_int, P, P, P),
    "scan_set_shifts_2d": (c_int, P, P, P, P),
    "scan_abort": (c_int, P, c_char_p, P),
    "scan_delete": (c_int, P, P),
    "watch_next": (c_int, P, P, c_int, P),
    "job_open": (c_int, P, P, P, P),
    "job_open_projection": (c_int, P, P, c_int64, P, P, P),
    "job_close": (None, P),
    "job_get_input": (P, P),
    "job_get_info": (c_int, P, P, c_int, P),
    "job_get_report": (c_int, P, P, P),
    "job_get_progress": (None, P, P),
    "job_read": (c_int, P, P, c_int, P),
    "job_release": (None, P, P),
    "job_place": (c_int, P, P, P),
    "projector_open": (c_int, P, P, P, P, P),
    "projector_close": (None, P),
    "projector_start": (c_int, P, c_int, c_int64, P, P),
    "projector_start_on_gpu": (c_int, P, c_int, c_int64, P, P, P),
    "projector_finish": (c_int, P, P, c_int, P),
    "gpu_memory_share": (c_int, P, P, c_int, c_int64, c_char_p, P),
    "gpu_memory_close": (None, P),
    "view_open": (c_int, P, P, c_int64, P, P),
    "view_change": (c_int, P, P, P),
    "view_close": (None, P),
    "view_read": (c_int, P, P, c_int, P),
    "view_release": (None, P, P),
}
# For this package alone, from client/lib.
UNPUBLISHED: dict[str, tuple[Any, ...]] = {
    "plan": (c_int, P, P, P, P, P),
    "is_private": (c_int, P),
    "join_sections": (c_int, c_char_p, P, P),
    "series": (c_int, P, c_int64, P, P),
    "sample": (c_int64, P, c_int64, c_int64, c_int64, P),
    "grey_range": (None, P, c_int64, P),
    "poses_angles": (c_int, P, c_int64, P, P),
    "glimpse_new": (c_int, P, P, P, c_int, P, P, P),
    "glimpse_add": (None, P, c_int, c_int64, c_int64, c_int64, P, c_int),
    "glimpse_free": (None, P),
    "look": (c_int, P, P, P),
    "miniature_new": (c_int, P, P, P, P, P, P, P),
    "miniature_add": (None, P, c_int, c_int64, c_int64, P, c_int64, c_int),
    "miniature_free": (None, P),
    "calibrate": (c_int, P, P, P),
    "flats_new": (P, c_int64),
    "flats_add": (None, P, P, c_int, c_int64, c_double),
    "flats_mean": (None, P, c_int64, c_double, P),
}


@functools.cache
def library() -> ctypes.CDLL:
    """$TOMOD_LIBRARY, or the wheel's, or the system's."""
    bundled = BUNDLE / "libtomod.so"
    try:
        loaded = ctypes.CDLL(
            os.environ.get("TOMOD_LIBRARY") or (str(bundled) if bundled.exists() else "libtomod.so.1")
        )
    except OSError as error:
        raise Error(
            f"libtomod cannot be loaded ({error}): install this package with pip, or set TOMOD_LIBRARY"
        ) from None
    for prefix, prototypes in (("tomod", PROTOTYPES), ("tomodx", UNPUBLISHED)):
        for name, (result, *arguments) in prototypes.items():
            function = getattr(loaded, f"{prefix}_{name}")
            function.restype, function.argtypes = result, arguments
    return loaded


def call(function: Any, *arguments: Any) -> None:
    """Makes a call whose last argument is a tomod_error, and raises that."""
    error = CError()
    if status := function(*arguments, ctypes.byref(error)):
        code = library().tomod_status_name(TIMEOUT if status == AGAIN else status).decode()
        raise make_error(code, error.text.decode(errors="replace"))


def call_for_json(function: Any, *arguments: Any) -> dict[str, Any]:
    text = c_char_p()
    try:
        call(function, *arguments, ctypes.byref(text))
        return dict(json.loads(text.value or b""))
    finally:
        library().tomod_free(text)


def array_at(address: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The library's own memory, which must never reach a user: not by a traceback's variables either."""
    memory: Any = ctypes.cast(address, ctypes.POINTER(c_char * (1 << 46))).contents
    return np.ndarray(shape, dtype, memory)


@functools.cache
def libc() -> ctypes.CDLL:
    loaded = ctypes.CDLL(None)
    loaded.mremap.restype, loaded.mremap.argtypes = ctypes.c_ssize_t, (c_size_t, c_size_t, c_size_t, c_int)
    loaded.munmap.argtypes = c_size_t, c_size_t
    return loaded


def alias_at(address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Read-only, and safe to keep: a second mapping of shared memory, or else a copy."""
    may_move, before = 1, address % mmap.PAGESIZE
    size = before + math.prod(shape) * dtype.itemsize
    start = libc().mremap(address - before, 0, size, may_move)
    if start == -1:
        array = array_at(address, shape, dtype).copy()
    else:
        memory: Any = (c_char * size).from_address(start)
        weakref.finalize(memory, libc().munmap, start, size).atexit = False
        array = np.ndarray(shape, dtype, memory, before)
    array.flags.writeable = False
    return array
