"""Scans, and cutting what is sent to them into chunks."""

import ctypes
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, TypeGuard

import numpy as np
from numpy.typing import NDArray

from tomod._arrays import Data, Stack, angles, numbers
from tomod._errors import InvalidError
from tomod._handle import Closing, Handle, patiently
from tomod._job import Job, JobInput
from tomod._library import DTYPES, CChunk, CScanShape, array_at, call, call_for_json, library
from tomod._motion import address_of, checked_shifts
from tomod._options import c_options, encode, whole

if TYPE_CHECKING:
    from tomod._client import Client

STACKS = ("projections", "flats", "darks")
ORDERS = ("projection", "sinogram")
MOST_CHUNK_FRAMES = 65536  # keeps their angles well inside a header
LARGEST_READ_BYTES = 32 << 20


def steps(whole_range: range, step: int) -> Iterator[range]:
    return (whole_range[at : at + step] for at in range(0, len(whole_range), step))


def as_slice(part: range, origin: int = 0) -> slice:
    return slice(part.start - origin, part.stop - origin)


class Scan(Closing):
    """Raw frames in the daemon. Closing waits for chunks on their way, and leaves the scan there as it is."""

    def __init__(self, client: "Client", pointer: ctypes.c_void_p) -> None:
        self._client = client
        self._inputs: list[JobInput] = []
        shape = CScanShape.from_address(library().tomod_scan_get_shape(pointer))
        self.id: int = library().tomod_scan_id(pointer)
        self.name: str = library().tomod_scan_name(pointer).decode()
        self.frames: int = shape.frames
        self.rows: int = shape.rows
        self.columns: int = shape.columns
        self.dtype: np.dtype[Any] = DTYPES[max(shape.type, 0)]  # a scan that is gone has none
        self.flats: int = shape.flats
        self.darks: int = shape.darks
        self.window_rows: int = library().tomod_scan_window_rows(pointer)
        super().__init__(Handle("scan", pointer, library().tomod_scan_close, client._handle))

    def __repr__(self) -> str:
        return (
            f"<tomod.Scan {self.id} {self.name!r}: {self.frames} x {self.rows} x {self.columns} {self.dtype}>"
        )

    def describe(self) -> dict[str, Any]:
        """What the daemon said of the scan when this object was made."""
        return self._handle.ask(lambda scan: call_for_json(library().tomod_scan_describe, scan))

    def keep(self) -> None:
        """Closing this watched scan will leave it for whoever watches under the same name next."""
        self._handle.ask(library().tomod_scan_keep)

    def send(
        self,
        block: Data,
        *,
        first_frame: int = 0,
        first_row: int = 0,
        stack: Literal["projections", "flats", "darks"] = "projections",
        order: Literal["projection", "sinogram"] = "projection",
        theta: Data | None = None,
        timeout: float | None = None,
    ) -> None:
        """Sends [frame, row, column] or one frame; in sinogram order, [row, frame, column] or one sinogram.

        The block is yours again on return, and a refusal by the daemon fails a later call. `theta` has its
        frames' angles, if the scan was opened without. A streamed scan makes room only as its slices are
        read, so read them on another thread. `timeout` limits each wait for room; the block may then be
        sent again, whole.
        """
        if stack not in STACKS or order not in ORDERS:
            raise InvalidError(
                f"stack must be one of {STACKS} and order of {ORDERS}, not {stack!r} and {order!r}"
            )
        by_rows = order == "sinogram"
        first_frame, first_row = whole("first_frame", first_frame), whole("first_row", first_row)
        if theta is None and self._is_one_chunk(block):
            pixels = block[None] if block.ndim == 2 else block
            self._send(pixels, self.dtype, stack, by_rows, first_frame, first_row, None, timeout)
            return
        source = Stack("a block", block, "[row, frame, column]" if by_rows else "[frame, row, column]", (0,))
        if source.shape[2] != self.columns:
            raise InvalidError(f"the block has {source.shape[2]} columns, but the scan has {self.columns}")
        if (
            stack == "projections"
            and self.dtype.kind != "f"
            and not np.can_cast(source.data.dtype, self.dtype)
        ):
            raise InvalidError(
                f"the scan's {self.dtype} cannot hold {source.data.dtype}: convert the block, or open the "
                "scan as float32"
            )
        frames = range(first_frame, first_frame + source.shape[by_rows])
        rows = range(first_row, first_row + source.shape[not by_rows])
        if rows.start < 0 or rows.stop > self.rows:
            raise InvalidError(f"the block has rows {rows.start}:{rows.stop}, but the scan has {self.rows}")
        angles_rad = None if theta is None else numbers("theta", theta, len(frames))
        for some_frames, some_rows in self._cut(source, by_rows, frames, rows, stack == "projections"):
            keys = as_slice(some_frames, first_frame), as_slice(some_rows, first_row)
            pixels = source.read(keys[by_rows], keys[not by_rows])
            dtype = self.dtype if stack == "projections" else source.dtype
            some_angles = None if angles_rad is None else angles_rad[keys[0]]
            self._send(
                pixels, dtype, stack, by_rows, some_frames.start, some_rows.start, some_angles, timeout
            )

    def _is_one_chunk(self, block: Data) -> TypeGuard[NDArray[Any]]:
        """For a detector's small frames, checking and cutting would take longer than sending."""
        return (
            type(block) is np.ndarray
            and 2 <= block.ndim <= 3
            and block.dtype == self.dtype
            and block.shape[-1] == self.columns
            and 0 < block.nbytes <= self._client._chunk_bytes
            and self.window_rows == self.rows
        )

    def _cut(
        self, source: Stack, by_rows: bool, frames: range, rows: range, windowed: bool = True
    ) -> Iterator[tuple[range, range]]:
        """The frames and rows of each block to read, band of rows by band."""
        line_bytes = self.columns * source.data.dtype.itemsize
        lines = max(1, min(MOST_CHUNK_FRAMES, self._client._chunk_bytes // line_bytes))
        # What was stored in one piece is read in one.
        stored_rows, most_lines = source.chunks[not by_rows], max(1, LARGEST_READ_BYTES // line_bytes)
        stored_frames = min(source.chunks[by_rows], len(frames), most_lines)
        band = lines // len(frames) if by_rows else lines // stored_frames
        band = max(1, band // stored_rows * stored_rows, min(stored_rows, most_lines // stored_frames))
        for some_rows in self._bands(rows, band, stored_rows > 1) if windowed else steps(rows, band):
            count = stored_frames * max(1, lines // len(some_rows) // stored_frames)
            for some_frames in steps(frames, count):
                yield some_frames, some_rows

    def _bands(self, rows: range, band: int, by_passes: bool) -> Iterator[range]:
        """A band must fit a streamed scan's window beside the rows that earlier slices still need.

        Unless it takes a pass over a file, it also leaves the devices rows to work on meanwhile.
        """
        if self.window_rows == self.rows:
            return steps(rows, band)
        first_end = min((each.first_row for each in self._inputs), default=0) + self.window_rows
        room = self.window_rows + 1 - max((each.rows_per_slice for each in self._inputs), default=self.rows)
        if not by_passes:
            band = max(1, min(band, self.window_rows // 4))
        border = max(0, first_end - rows.start)
        return itertools.chain(steps(rows[:border], band), steps(rows[border:], max(1, min(band, room))))

    def _send(
        self,
        pixels: NDArray[Any],
        dtype: np.dtype[Any],
        stack: str,
        by_rows: bool,
        first_frame: int,
        first_row: int,
        angles_rad: NDArray[np.float64] | None = None,
        timeout: float | None = None,
    ) -> None:
        """Sends one block that was read."""
        chunk = CChunk(
            *(ctypes.sizeof(CChunk), STACKS.index(stack), by_rows, DTYPES.index(dtype)),
            *(first_frame, pixels.shape[by_rows], first_row, pixels.shape[not by_rows]),
            None if angles_rad is None else angles_rad.ctypes.data,
        )
        if pixels.shape[2] != self.columns:
            raise InvalidError(f"slicing gave {pixels.shape[2]} columns, not {self.columns}")
        if pixels.size * dtype.itemsize > self._client._chunk_bytes:
            pixels = np.ascontiguousarray(pixels, dtype)  # for the library to cut

        def copy(scan: int, timeout_ms: int) -> None:
            call(library().tomod_scan_send, scan, ctypes.byref(chunk), pixels.ctypes.data, 0, timeout_ms)

        def convert(scan: int, timeout_ms: int) -> None:
            space = ctypes.c_void_p()
            try:
                call(library().tomod_scan_reserve, scan, ctypes.byref(chunk), ctypes.byref(space), timeout_ms)
                np.copyto(array_at(space, pixels.shape, dtype), pixels, casting="unsafe")
            except BaseException:
                if space:
                    library().tomod_scan_discard(scan, space)
                raise
            call(library().tomod_scan_commit, scan, space)

        send = copy if pixels.dtype == dtype and pixels.flags.c_contiguous else convert
        patiently(lambda ms: self._handle.use(lambda scan: send(scan, ms)), timeout)

    def flush(self, timeout: float | None = None) -> None:
        """Waits until the daemon has stored all that was sent."""
        patiently(
            lambda ms: self._handle.use(lambda scan: call(library().tomod_scan_flush, scan, ms)), timeout
        )

    def end(self) -> None:
        """Flushes, and ends the scan. Frames that were not sent count as missing."""
        self.flush()
        self._handle.ask(lambda scan: call(library().tomod_scan_end, scan, -1))

    def set_angles(self, theta: Data) -> None:
        """Replaces the angles of all the frames. No job may be running on the scan."""
        values = angles(theta, self.frames)
        self._handle.ask(lambda scan: call(library().tomod_scan_set_angles, scan, values.ctypes.data))

    def set_shifts(self, shifts: Data) -> None:
        """Likewise says how far each picture lies beyond its place: [view], or [view, (columns, rows)].

        With rows, no job may be open on the scan.
        """
        values = checked_shifts(shifts, self.frames)
        function = library().tomod_scan_set_shifts_2d if len(values) == 2 else library().tomod_scan_set_shifts
        self._handle.ask(lambda scan: call(function, scan, *map(address_of, values)))

    def abort(self, reason: str | None = None) -> None:
        """Fails the scan's unfinished jobs, and frees its memory."""
        text = None if reason is None else encode("reason", reason)
        self._handle.ask(lambda scan: call(library().tomod_scan_abort, scan, text))

    def delete(self) -> None:
        """Fails the scan's unfinished jobs, and removes it from the daemon."""
        self._handle.ask(lambda scan: call(library().tomod_scan_delete, scan))

    def open_job(self, *, mask_from: "Scan | int | None" = None, **settings: Any) -> Job:
        """Asks for slices, of a scan that may still be empty. `mask_from` is a held, ended uint8 volume."""
        mask = mask_from.id if isinstance(mask_from, Scan) else mask_from
        return self._open_job(None, {"mask_from": mask, **settings})

    def open_projection(self, theta: Data, *, columns: int | None = None, **settings: Any) -> Job:
        """Projects a scan whose `content` is "volume". Each of the job's slices is [angle, column]."""
        return self._open_job(angles(theta), {"detector_columns": columns, **settings})

    def _open_job(self, angles_rad: NDArray[np.float64] | None, settings: dict[str, Any]) -> Job:
        def open_job(scan: int) -> Job:
            job = ctypes.c_void_p()
            with c_options(settings) as options:
                if angles_rad is None:
                    call(library().tomod_job_open, ctypes.byref(job), scan, options)
                else:
                    frames = len(angles_rad), angles_rad.ctypes.data
                    call(library().tomod_job_open_projection, ctypes.byref(job), scan, *frames, options)
            return Job(self._client, job)

        job = self._handle.ask(open_job)
        if self.window_rows < self.rows:
            self._inputs.append(job.input)
        return job
