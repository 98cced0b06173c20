"""The arrays of one reconstruction or projection, and how they are sent to a scan."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tomod._arrays import Data, Stack, transposed
from tomod._errors import InvalidError, warn
from tomod._home import on_host
from tomod._job import JobInput
from tomod._library import DTYPES, library
from tomod._motion import Motion, motion_of
from tomod._options import spell
from tomod._scan import Scan, as_slice, steps

PIECE_PIXELS = 1 << 20
CACHED_PIXELS = 1 << 17
BAND_ROWS = 32


def number(settings: dict[str, Any], name: str, default: float) -> float:
    """A setting's value where it is plainly a number. The plan refuses wrong ones."""
    with contextlib.suppress(ValueError):
        value = float(spell(name, settings.get(name, "")))
        return value if np.isfinite(value) else default
    return default


def runs_of(frames: Sequence[int], most: int) -> Iterator[range]:
    """Rising numbers, as ranges no longer than `most`."""
    for run in np.split(np.asarray(frames), np.flatnonzero(np.diff(frames) > 1) + 1):
        yield from steps(range(run[0], run[-1] + 1), most)


def mean_frame(
    stack: Stack, frames: Sequence[int], rows: range, no_data: float, zingers: float
) -> NDArray[Any]:
    """By the daemon's own rule."""
    mean = np.empty((1, len(rows), stack.shape[2]), np.float32)
    sums = library().tomodx_flats_new(mean.size)
    if not sums:
        raise MemoryError
    try:
        for some in runs_of(frames, max(1, PIECE_PIXELS // mean.size)):
            with np.errstate(all="ignore"):
                values = np.ascontiguousarray(stack.read(as_slice(some), as_slice(rows)), stack.dtype)
            for frame in values.reshape(len(some), mean.size):
                library().tomodx_flats_add(
                    sums, frame.ctypes.data, DTYPES.index(stack.dtype), mean.size, no_data
                )
        library().tomodx_flats_mean(sums, mean.size, zingers, mean.ctypes.data)
    finally:
        library().tomod_free(sums)
    return mean


@dataclass
class Source:
    """Projections with their motion, flats and darks; or a volume with the angles to project it at."""

    stack: Stack
    motion: Motion
    is_volume: bool = False
    # The daemon would keep every flat whole, so it gets their means: of each of these series.
    means: dict[str, tuple[Stack, Sequence[Sequence[int]]]] = field(default_factory=dict)
    mask: Stack | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """The scan's frames, rows and columns."""
        return self.stack.shape[self.is_volume], self.stack.shape[not self.is_volume], self.stack.shape[2]

    def count(self, name: str) -> int:
        return len(self.means[name][1]) if name in self.means else 0

    def tasks(self, scan: Scan, needed: JobInput, settings: dict[str, Any]) -> Iterator[Callable[[], None]]:
        """Each sends a piece. Any threads may do them, if they begin in this order."""

        def send_mean(name: str, index: int, rows: range) -> None:
            stack, series = self.means[name]
            zingers = number(settings, "zingers", np.nan) if name == "flats" else np.nan
            mean = mean_frame(stack, series[index], rows, number(settings, "no_data", np.nan), zingers)
            scan._send(mean, mean.dtype, name, False, index, rows.start)

        def send_block(frames: range, rows: range) -> None:
            keys = as_slice(frames), as_slice(rows)
            pixels = self.stack.read(keys[self.is_volume], keys[not self.is_volume])
            scan._send(pixels, scan.dtype, "projections", self.is_volume, frames.start, rows.start)

        rows = range(needed.first_row, needed.first_row + needed.rows)
        frames = range(needed.first_frame, needed.first_frame + needed.frames)
        for name, (stack, series) in self.means.items():
            # A file's frames may be decompressed anew for each band.
            pixels = CACHED_PIXELS if stack.in_memory else PIECE_PIXELS
            for index in range(len(series)):
                for band in steps(rows, max(1, pixels // scan.columns)):
                    yield functools.partial(send_mean, name, index, band)
        # The devices can begin only when some rows have all their frames.
        band_rows = max(BAND_ROWS, PIECE_PIXELS // (len(frames) * scan.columns))
        for band in steps(rows, band_rows) if self.stack.in_memory else [rows]:
            for block in scan._cut(self.stack, self.is_volume, frames, band):
                yield functools.partial(send_block, *block)

    def send_mask(self, scan: Scan) -> None:
        assert self.mask
        for some in steps(range(scan.rows), max(1, PIECE_PIXELS // (scan.frames * scan.columns))):
            scan.send(
                self.mask.read(as_slice(some), slice(None)) != 0, first_row=some.start, order="sinogram"
            )
        scan.end()


def scan_source(
    projections: Data, theta: Data | None, flats: Data | None, darks: Data | None, settings: dict[str, Any]
) -> Source:
    """Takes what is no setting of the daemon's out of `settings`: `transpose`, `poses` and `shifts`."""
    arrays = projections, theta, flats, darks, settings.pop("poses", None), settings.pop("shifts", None)
    projections, theta, flats, darks, poses, shifts = map(on_host, arrays)
    if settings.pop("transpose", False):
        projections = transposed("projections", projections)
        flats = None if flats is None else transposed("flats", flats)
        darks = None if darks is None else transposed("darks", darks)
    stack = Stack("projections", projections, "[angle, row, column], or a sinogram", (1,))
    if np.ndim(theta) == 1 and np.size(theta) != stack.shape[0]:  # type: ignore[arg-type]
        raise InvalidError(
            f"theta has {np.size(theta)} angles, but projections of shape {stack.data.shape} have "  # type: ignore[arg-type]
            f"{stack.shape[0]}: their first axis is the angle"
        )
    source = Source(stack, motion_of(stack.shape[0], theta, poses, shifts, settings))
    for name, frames in (("darks", darks), ("flats", flats)):
        if frames is None:
            continue
        # Beside a sinogram, two axes are [frame, column].
        is_lines = stack.shape[1] == 1
        given = Stack(name, frames, "[frame, row, column], or one frame", (1, 0) if is_lines else (0,))
        if given.shape[1:] != stack.shape[1:]:
            raise InvalidError(
                f"{name} have {given.shape[1]} rows and {given.shape[2]} columns, but the projections have "
                f"{stack.shape[1]} and {stack.shape[2]}"
            )
        if settings.get("values", "counts") != "counts":
            warn(f"{name} are not used, since values is {settings['values']!r}")
        elif name == "flats" and not np.isnan(number(settings, "white", np.nan)):
            warn("flats are not used, since white is given")
        else:
            every = range(given.shape[0])
            before = int(number(settings, "flats_before", 0)) if name == "flats" else 0
            source.means[name] = (
                given,
                [every[:before], every[before:]] if 0 < before < len(every) else [every],
            )
    has_light = flats is not None or any(
        str(settings.get(name, "none")) != "none" for name in ("white", "flats_from")
    )
    if settings.get("values", "counts") == "counts" and not has_light:
        raise InvalidError(
            "the scan has no flats: give flats=, or the open beam's counts as white=, or "
            'values="transmission" or values="attenuation" if it is already corrected'
        )
    return source
