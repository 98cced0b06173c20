"""Reads the frames from which the library finds a scan's roll, tilt, shifts and centre."""

import ctypes
import dataclasses
import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tomod._arrays import Stack
from tomod._library import DTYPES, call_for_json, library
from tomod._motion import address_of
from tomod._options import c_options
from tomod._scan import as_slice, steps
from tomod._source import PIECE_PIXELS, Source, mean_frame, number
from tomod._upload import question_of

READERS = 8
BLOCK_PIXELS = 1 << 23


@dataclass
class Calibration:
    """Empty if none was due."""

    settings: dict[str, Any] = field(default_factory=dict)  # that pass the values on
    report: dict[str, Any] = field(default_factory=dict)

    def mend(self, source: Source) -> Source:
        if "shifts_rows" not in self.report:
            return source
        shifts = np.array([self.report["shifts_columns"], self.report["shifts_rows"]])
        return dataclasses.replace(source, motion=dataclasses.replace(source.motion, shifts=shifts))

    def add_to(self, report: dict[str, Any]) -> None:
        for name, value in self.report.items():
            if name in ("warnings", "warning_codes"):
                report[name] = report.get(name, []) + value
            else:
                report[name] = report[name] | value if name == "settings" else value


def add(miniature: ctypes.c_void_p, slot: int, rows: range, pixels: NDArray[Any]) -> None:
    library().tomodx_miniature_add(
        miniature,
        slot,
        rows.start,
        len(rows),
        pixels.ctypes.data,
        pixels[0].nbytes,
        DTYPES.index(pixels.dtype),
    )


def add_frames(miniature: ctypes.c_void_p, stack: Stack, slots: dict[int, int], rows: range) -> None:
    """Frames that are stored together are read together, and so are rows."""
    together, columns = 1 if stack.in_memory else stack.chunks[0], stack.shape[2]
    least = 1 if stack.in_memory else stack.chunks[1]

    def add_block(wanted: list[int]) -> None:
        frames = range(wanted[0], wanted[-1] + 1)
        for band in steps(rows, least * max(1, BLOCK_PIXELS // (len(frames) * least * columns))):
            with np.errstate(all="ignore"):
                block = np.ascontiguousarray(stack.read(as_slice(frames), as_slice(band)), stack.dtype)
            for frame in wanted:
                add(
                    miniature,
                    slots[frame],
                    band,
                    block.reshape(len(frames), -1, columns)[frame - frames.start],
                )

    blocks = [list(wanted) for _, wanted in itertools.groupby(sorted(slots), lambda frame: frame // together)]
    if not stack.in_memory:  # which may not stand threads
        for wanted in blocks:
            add_block(wanted)
        return
    readers = ThreadPoolExecutor(READERS)
    try:
        list(readers.map(add_block, blocks))
    finally:
        readers.shutdown(cancel_futures=True)


def calibrate(source: Source, settings: dict[str, Any], for_center: bool = False) -> Calibration:
    # Borrowed flats are in the daemon alone.
    if "flats_from" in settings:
        return Calibration()
    own = settings | {"flats_before": 1 if source.count("flats") == 2 else None}
    shifts, miniature = source.motion.shifts, ctypes.c_void_p()
    try:
        with (
            c_options(question_of(source, settings) | {"for_center": for_center}) as asked,
            c_options(own) as options,
        ):
            wanted = call_for_json(
                library().tomodx_miniature_new,
                asked,
                options,
                ctypes.byref(source.motion.for_library()),
                address_of(shifts),
                ctypes.addressof(miniature),
            )
        if not wanted:
            return Calibration()
        rows, no_data = range(*wanted["rows"]), number(settings, "no_data", np.nan)
        for name, (stack, series) in source.means.items():
            zingers = number(settings, "zingers", np.nan) if name == "flats" else np.nan
            for index, frames in enumerate(series):
                for band in steps(rows, max(1, PIECE_PIXELS // stack.shape[2])):
                    add(
                        miniature,
                        wanted[name] + index,
                        band,
                        mean_frame(stack, frames, band, no_data, zingers)[0],
                    )
        add_frames(
            miniature, source.stack, {frame: slot for slot, frame in enumerate(wanted["frames"])}, rows
        )
        return Calibration(**call_for_json(library().tomodx_calibrate, miniature.value or 0))
    finally:
        library().tomodx_miniature_free(miniature)
