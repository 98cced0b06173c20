"""Reconstruction on a Dask cluster, where each worker uses its own node's daemon.

volume = tomod.dask.recon(projections, theta, flats=flats, darks=darks)
volume.to_zarr("volume.zarr")
"""

# mypy: allow-untyped-calls
import contextlib
import functools
import itertools
import uuid
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import compute
from dask.delayed import delayed

import tomod
from tomod._arrays import Data, Stack
from tomod._client import Client
from tomod._dask_batch import batch
from tomod._dask_worker import with_daemon
from tomod._errors import Error, InvalidError, warn
from tomod._grey_range import AS_FLOATS, grey_range, is_on_auto, sample
from tomod._look import survey
from tomod._options import whole
from tomod._recon import Report, find_axis, reconstruct, stated, warnings_with
from tomod._scan import steps
from tomod._series import plan_series
from tomod._source import Source, scan_source
from tomod._upload import Needs, Upload, plan

__all__ = ["batch", "find_center", "recon"]

# The warnings that a job gives without any of the scan's pixels.
OF_THE_GEOMETRY = (
    "missing_wedge",
    "short_arc",
    "tilt_without_turn",
    "coarse_voxels",
    "overhang",
    "offset_unused",
    "offset_without_turn",
)
# A GPU is slow on fewer slices at a time.
LEAST_SLICES = 32
LARGEST_CHUNK_BYTES = 1 << 30

# Of the projections, flats and darks: blocks with all the columns, in lists that share their frames.
Pieces = dict[str, list[list["Block"]]]
# The first frame, the first row, and the pixels.
Block = tuple[int, int, Any]


def joined(parts: list[Any], axis: int) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def within(wanted: slice, first: int) -> slice:
    return slice(max(0, wanted.start - first), max(0, wanted.stop - first))


@dataclass
class Band:
    """A stack of its full size, of which only some frames and rows are here. So they keep their numbers."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: list[list[Block]]

    def __getitem__(self, key: tuple[slice, slice, slice]) -> Any:
        frames, rows, _ = key
        cuts = [
            [part for f, r, block in blocks if (part := block[within(frames, f), within(rows, r)]).size]
            for blocks in self.pieces
        ]
        lines = sum(part.shape[0] * part.shape[1] for parts in cuts for part in parts)
        if lines != (frames.stop - frames.start) * (rows.stop - rows.start):
            raise Error(
                f"this daemon reads rows {rows.start}:{rows.stop} of frames {frames.start}:{frames.stop}, "
                "unlike the one that was asked: install the same release on all nodes"
            )
        return joined([joined(parts, 1) for parts in cuts if parts], 0)


@dataclass
class Reach:
    """What a task reads of the projections."""

    frames: range
    rows: range


def reach_of(needs: Needs) -> Reach:
    return Reach(needs.frames, needs.rows)


@dataclass
class Layout:
    """The volume's chunks: the slices of each, and what it reads."""

    slices: list[range]
    reaches: list[Reach]
    slice_shape: tuple[int, ...]
    dtype: np.dtype[Any]
    warnings: list[str]


@dataclass
class Order:
    """All of a reconstruction but its pixels. Its methods are the tasks."""

    stacks: dict[str, tuple[tuple[int, ...], np.dtype[Any]]]
    theta: Any  # None with poses
    motion: dict[str, Any]  # poses and shifts, as tomod.recon takes them
    settings: dict[str, Any]

    def bands(self, pieces: Pieces) -> dict[str, Any]:
        return {name: Band(*self.stacks[name], pieces[name]) for name in self.stacks}

    def source(self, stacks: dict[str, Any] | None = None) -> Source:
        """Without stacks, of a scan of nothing but open beam."""
        stacks = stacks or {
            name: np.broadcast_to(np.array(name != "darks", dtype), shape)
            for name, (shape, dtype) in self.stacks.items()
        }
        return scan_source(
            stacks["projections"],
            self.theta,
            stacks.get("flats"),
            stacks.get("darks"),
            self.settings | self.motion,
        )

    def settings_for(self, slices: range) -> dict[str, Any]:
        """Only those that choose slices differ. The rest stay as the user gave them."""
        options = plan(self.source(), self.settings, slices=slices).options
        return self.settings | {name: options[name] for name in ("rows", "slice_range") if name in options}

    def center_reach(self, _: Client) -> Reach:
        return reach_of(plan(self.source(), self.settings, for_center=True))

    def center(self, pieces: Pieces, client: Client) -> Report:
        with contextlib.closing(Upload(self.source(self.bands(pieces)), None, client)) as upload:
            return find_axis(upload, self.settings)

    def layout(self, chunk_slices: int | None, chunk_bytes: int, client: Client) -> Layout:
        source = self.source()
        needs = plan(source, self.settings)
        # Only a job that has started knows the slices' shape, which depends on the centre and the angles.
        with contextlib.closing(Upload(source, None, client)) as upload:
            first, report = reconstruct(upload, self.settings_for(needs.slices[:1]), None, None)
        neighbours = needs.rows_per_slice // report["settings"]["bin"]
        wanted = max(chunk_bytes // first.nbytes, LEAST_SLICES, neighbours)
        thickness = chunk_slices or max(1, min(wanted, LARGEST_CHUNK_BYTES // first.nbytes))
        slices = list(steps(needs.slices, thickness))
        if needs.reverses_slices:
            slices.reverse()
        reaches = [reach_of(plan(source, self.settings, slices=some)) for some in slices]
        warnings = [text for code in OF_THE_GEOMETRY for text in warnings_with(code, report)]
        return Layout(slices, reaches, first.shape[1:], first.dtype, warnings + needs.whole["warnings"])

    def chunk(self, slices: range, pieces: Pieces, mask: Any, client: Client) -> Any:
        arguments = self.bands(pieces) | self.motion | self.settings_for(slices)
        return tomod.recon(theta=self.theta, mask_from=mask, client=client, **arguments)


def task(method: Any, *arguments: Any) -> Any:
    """Calls method(*arguments, client) on a worker."""
    key = f"tomod-{method.__name__}-{uuid.uuid4().hex}"
    return delayed(functools.partial(with_daemon, method))(*arguments, dask_key_name=key)


def as_input(order: Order) -> Any:
    """A task with this second input is not fused with a rechunk's, which could not go to another worker."""
    return delayed(order, traverse=False)


def as_dask(stack: Stack) -> Any:
    return da.expand_dims(da.asarray(stack.data), stack.absent) if stack.absent else da.asarray(stack.data)


def prepare(
    projections: Data,
    theta: Data | None,
    flats: Data | None,
    darks: Data | None,
    settings: dict[str, Any],
    for_center: bool = False,
) -> tuple[Order, dict[str, Any]]:
    """Checks, surveys and calibrates the scan, with no daemon. Returns the stacks in use as Dask arrays."""
    if "server" in settings or "client" in settings:
        raise InvalidError(
            "each Dask worker uses its own daemon: set TOMOD_SERVER in the workers' environment"
        )
    settings = stated(settings)
    theta = None if theta is None else np.asarray(theta)
    motion = {name: np.asarray(settings[name]) for name in ("poses", "shifts") if name in settings}
    settings |= motion
    source = scan_source(projections, theta, flats, darks, settings)
    source, settings, findings = survey(source, settings, for_center)
    for text in findings.warnings + findings.calibration.report.get("warnings", []):
        warn(text)
    if source.motion.shifts is not None:
        motion["shifts"] = source.motion.shifts.T
    arrays = {"projections": as_dask(source.stack)}
    for name, (stack, series) in source.means.items():
        kept = [frame for frames in series for frame in frames]
        arrays[name] = as_dask(stack) if len(kept) == stack.shape[0] else as_dask(stack)[kept]
    if "flats" in arrays and "flats_before" in settings:
        settings["flats_before"] = len(source.means["flats"][1][0])
    shapes = {name: (array.shape, array.dtype) for name, array in arrays.items()}
    return Order(shapes, theta, motion, settings), arrays


def edges_of(ranges: list[range]) -> list[int]:
    return sorted({edge for each in ranges for edge in (each.start, each.stop)})


def cut_stack(array: Any, reaches: list[Reach]) -> list[list[list[Block]]]:
    """The blocks for each reach. Reaches that overlap share blocks, so no pixel is read twice."""
    frames, rows = edges_of([each.frames for each in reaches]), edges_of([each.rows for each in reaches])
    sizes = [tuple(end - first for first, end in itertools.pairwise(edges)) for edges in (frames, rows)]
    blocks = array[frames[0] : frames[-1], rows[0] : rows[-1]].rechunk((*sizes, -1)).to_delayed()
    return [
        [
            [(frame, row, blocks[i, k, 0]) for k, row in enumerate(rows) if row in reach.rows]
            for i, frame in enumerate(frames)
            if frame in reach.frames
        ]
        for reach in reaches
    ]


def cut(arrays: dict[str, Any], reaches: list[Reach]) -> list[Pieces]:
    """Of flats and darks, each task has all the frames."""
    cuts = {
        name: cut_stack(
            array, reaches if name == "projections" else [Reach(range(len(array)), r.rows) for r in reaches]
        )
        for name, array in arrays.items()
    }
    return [{name: cuts[name][index] for name in arrays} for index in range(len(reaches))]


def settle_center(order: Order, arrays: dict[str, Any]) -> float:
    (pieces,) = cut(arrays, [task(order.center_reach).compute()])
    report = task(Order.center, as_input(order), pieces).compute()
    for text in warnings_with("center_doubtful", report):
        warn(text)
    return float(report["settings"]["center"])


def find_center(
    projections: Data,
    theta: Data | None = None,
    *,
    flats: Data | None = None,
    darks: Data | None = None,
    **settings: Any,
) -> float:
    """As tomod.find_center, but a worker reads the few rows that it takes, and asks its daemon."""
    if "center" in stated(settings):
        raise InvalidError("find_center finds the centre, so it does not take center")
    order, arrays = prepare(projections, theta, flats, darks, settings, for_center=True)
    return float(order.settings["center"]) if "center" in order.settings else settle_center(order, arrays)


def cut_mask(mask_from: Data | None, slices: list[range]) -> list[Any]:
    if mask_from is None:
        return [None] * len(slices)
    mask = as_dask(Stack("mask_from", mask_from, "[y, x] or [z, y, x]", (0,)))
    heights = tuple(map(len, slices))
    if len(mask) == 1:
        return [mask.rechunk(-1).to_delayed().item()] * len(slices)
    if len(mask) != sum(heights):
        raise InvalidError(
            f"mask_from has {len(mask)} slices, but must have 1 or the volume's {sum(heights)}"
        )
    return list(mask.rechunk((heights, -1, -1)).to_delayed().ravel())


def build_volume(order: Order, layout: Layout, arrays: dict[str, Any], masks: list[Any]) -> Any:
    parts = zip(layout.slices, cut(arrays, layout.reaches), masks, strict=True)
    shared, shape, dtype = as_input(order), layout.slice_shape, layout.dtype
    return da.concatenate(
        [
            da.from_delayed(task(Order.chunk, shared, slices, pieces, mask), (len(slices), *shape), dtype)
            for slices, pieces, mask in parts
        ]
    )


def build(order: Order, arrays: dict[str, Any], mask_from: Data | None, chunks: int | None) -> da.Array:
    series = plan_series(order.settings, len(arrays["projections"]))
    windows = series.windows if series else []
    orders = [
        replace(order, settings=order.settings | {"series": "none", "frames": window}) for window in windows
    ]
    chunk_bytes = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    layout = task((orders[0] if orders else order).layout, chunks, chunk_bytes).compute()
    for text in layout.warnings:
        warn(text)
    masks = cut_mask(mask_from, layout.slices)
    times = [
        build_volume(
            own, replace(layout, reaches=[Reach(window, each.rows) for each in layout.reaches]), arrays, masks
        )
        for own, window in zip(orders, windows, strict=True)
    ]
    volume: da.Array = da.stack(times) if series else build_volume(order, layout, arrays, masks)
    return volume


def find_grey_range(volume: Any) -> tuple[float, float]:
    planes = da.concatenate(list(volume)) if volume.ndim == 4 else volume
    firsts = itertools.accumulate(planes.chunks[0], initial=0)
    blocks = zip(planes.to_delayed().ravel(), firsts, strict=False)
    return grey_range(list(compute(*(delayed(sample)(block, first, len(planes)) for block, first in blocks))))


def recon(
    projections: Data,
    theta: Data | None = None,
    *,
    flats: Data | None = None,
    darks: Data | None = None,
    center: float | str | None = None,
    mask_from: Data | None = None,
    chunks: int | None = None,
    **settings: Any,
) -> da.Array:
    """As tomod.recon, but from Dask arrays of any chunking to a lazy volume, [z, y, x].

    `chunks` is the number of slices in each of its chunks, which is one task.
    Three things are computed at once: the checks and, unless it is given, the centre, each from a few rows;
    and the volume's shape, from none. With output_range="auto", so is the whole volume, for its percentiles.
    """
    if chunks is not None and whole("chunks", chunks) < 1:
        raise InvalidError(f"chunks must be 1 or more slices, not {chunks}")
    order, arrays = prepare(projections, theta, flats, darks, {"center": center, **settings})
    if "center" not in order.settings and "poses" not in order.motion:
        order = replace(order, settings=order.settings | {"center": settle_center(order, arrays)})
    if is_on_auto(order.settings):
        plan(order.source(), order.settings)  # which refuses a type that has no range
        floats = build(replace(order, settings=order.settings | AS_FLOATS), arrays, mask_from, chunks)
        order = replace(order, settings=order.settings | {"output_range": find_grey_range(floats)})
    return build(order, arrays, mask_from, chunks)
