"""Jobs, and their slices."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tomod._errors import Error, warn
from tomod._handle import Closing, Handle, patiently
from tomod._library import (
    DTYPES,
    CJobInfo,
    CJobInput,
    CJobProgress,
    CSlice,
    alias_at,
    array_at,
    call,
    call_for_json,
    library,
)

if TYPE_CHECKING:
    from tomod._client import Client


class JobInput(NamedTuple):
    """The part of the scan that a job reads: the rest need not be sent."""

    first_row: int
    rows: int
    rows_per_slice: int
    first_frame: int
    frames: int


@dataclass(frozen=True)
class JobInfo:
    first_slice: int
    slices: int
    height: int
    width: int
    dtype: np.dtype[Any]
    center: float

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.slices, self.height, self.width


@dataclass(frozen=True)
class Progress:
    """`done` runs from 0 to 1. The rest is an iterative method's last word on a slab, or 0, 0 and NaN."""

    done: float
    iteration: int
    iterations: int
    residual: float


@dataclass(frozen=True, eq=False)
class Slice:
    """`pixels` is [y, x]. In an unbinned parallel beam, `index` is the detector row."""

    index: int
    pixels: NDArray[Any]
    missing_frames: int
    repaired_pixels: int
    device: str
    kernel: str


def describe(lent: Any, get_pixels: Callable[[int, tuple[int, ...], np.dtype[Any]], NDArray[Any]]) -> Slice:
    found = lent.contents
    pixels = get_pixels(found.pixels, (found.height, found.width), DTYPES[found.type])
    names = found.device.decode(), found.kernel.decode()
    return Slice(found.index, pixels, found.missing_frames, found.repaired_pixels, *names)


class Job(Closing):
    """Iterating gives each slice once, in any order. Closing cancels what is left."""

    def __init__(self, client: "Client", pointer: ctypes.c_void_p) -> None:
        self._client = client
        self._has_warned = False
        given = CJobInput.from_address(library().tomod_job_get_input(pointer))
        self.input = JobInput(*(getattr(given, name) for name in JobInput._fields))
        self.first_slice: int = given.first_slice
        self.slices: int = given.slices
        super().__init__(Handle("job", pointer, library().tomod_job_close, client._handle))

    def __repr__(self) -> str:
        return f"<tomod.Job of slices {self.first_slice}:{self.first_slice + self.slices}>"

    def info(self, timeout: float | None = None) -> JobInfo:
        """Waits until the job has started, which takes its first rows and its centre."""

        def get(job: int, timeout_ms: int) -> JobInfo:
            found = ctypes.POINTER(CJobInfo)()
            call(library().tomod_job_get_info, job, ctypes.byref(found), timeout_ms)
            info = found.contents
            return JobInfo(
                info.first_slice, info.slices, info.height, info.width, DTYPES[info.type], info.center
            )

        return patiently(lambda ms: self._handle.use(lambda job: get(job, ms)), timeout)

    def report(self) -> dict[str, Any]:
        """Once the job has started, its `settings`. After the last slice, also totals and `warnings`."""
        return self._handle.use(lambda job: call_for_json(library().tomod_job_get_report, job))

    def progress(self) -> Progress:
        """Never waits."""
        now = CJobProgress(ctypes.sizeof(CJobProgress))
        self._handle.use(lambda job: library().tomod_job_get_progress(job, ctypes.byref(now)))
        return Progress(now.done, now.iteration, now.iterations, now.residual)

    def read(self, timeout: float | None = None) -> Slice | None:
        """The next slice, which is yours to keep. After the last it gives None, and any DataWarning."""
        found = self._read(timeout)
        if not found:
            self._conclude()
        return found

    def __iter__(self) -> Iterator[Slice]:
        return iter(self.read, None)

    def borrow(self, timeout: float | None = None) -> Iterator[Slice]:
        """Iterates without copying. A slice's pixels are read-only, and may change once the loop moves on."""
        while True:
            with self._lend(timeout) as lent:
                if not lent:
                    break
                yield self._handle.use(lambda _: describe(lent, alias_at))
        self._conclude()

    def _conclude(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            for text in self.report()["warnings"]:
                warn(text)

    def _read(
        self, timeout: float | None, place: Callable[[int], NDArray[Any]] | None = None
    ) -> Slice | None:
        """Copies the slice to where `place` says for its index, or else to a new array."""
        with self._lend(timeout) as lent:
            if not lent:
                return None

            def copy(address: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
                pixels = place(lent.contents.index) if place else np.empty(shape, dtype)
                np.copyto(pixels, array_at(address, shape, dtype))
                return pixels

            return self._handle.use(lambda _: describe(lent, copy))

    @contextlib.contextmanager
    def _lend(self, timeout: float | None) -> Iterator[Any]:
        """Points to the next CSlice, or is null after the last. Follow it only while using the handle."""
        lent = ctypes.POINTER(CSlice)()

        def take(timeout_ms: int) -> None:
            self._handle.use(lambda job: call(library().tomod_job_read, job, ctypes.byref(lent), timeout_ms))

        try:
            try:
                patiently(take, timeout)
            except Error as error:
                if error.code != "end":
                    raise
            yield lent
        finally:
            with contextlib.suppress(Error):  # closing has released it
                if lent:
                    self._handle.use(lambda job: library().tomod_job_release(job, lent))
