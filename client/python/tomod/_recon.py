"""From arrays to arrays, in one call."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from tomod._arrays import Data, Stack, angles
from tomod._client import Client
from tomod._errors import InvalidError, warn
from tomod._job import Progress
from tomod._source import Source, scan_source, span
from tomod._transfer import Transfer
from tomod._upload import Upload

Report = dict[str, Any]
Callback = Callable[[Progress], object]

# How many rows are sent for the daemon to find the centre in, unless center_rows is stated.
AXIS_ROWS = 32
# These only shape the slices of that job, which nobody looks at.
SHAPING = ("center", "bin", "roi", "delta_beta", "rings", "method", "iterations", "nonnegative", "kernel")
CONE_GRID = ("rows", "slice_range", "voxel_size", "volume_offset_x", "volume_offset_y", "volume_offset_z")


def stated(settings: dict[str, Any]) -> dict[str, Any]:
    """Without what is left to its default."""
    for name in ("kind", "content"):
        if name in settings:
            raise InvalidError(f"{name} is for Client.open_scan")
    return {
        name: value
        for name, value in settings.items()
        if value is not None and not (name in ("center", "center_rows") and str(value) == "auto")
    }


def check_apart(out: Any, source: Source) -> None:
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise InvalidError("out is read-only")
    if isinstance(out, np.ndarray) and source.stack.in_memory and np.may_share_memory(out, source.stack.data):
        raise InvalidError("out shares memory with the input, which is still being read while out is written")


def axis_settings(settings: dict[str, Any], scan_rows: int) -> dict[str, Any]:
    values = {name: value for name, value in settings.items() if name not in SHAPING} | {"size": 8}
    is_cone = settings.get("beam") == "cone"
    if not is_cone or settings.get("weighting") != "uniform":  # or too short an arc would be refused
        values.pop("weighting", None)
    if (span(settings, "center_rows", scan_rows) or range(0)).stop > scan_rows:
        raise InvalidError(f"center_rows reaches beyond the scan's {scan_rows} rows")
    if is_cone:  # the slice in the central ray's plane, whatever is asked for
        return {name: value for name, value in values.items() if name not in CONE_GRID} | {"slices": 1}
    if "center_rows" in settings:
        return values | {"rows": settings["center_rows"]}
    rows = span(settings, "rows", scan_rows) if settings.get("rows", "all") != "all" else range(scan_rows)
    if not rows or rows.stop > scan_rows:  # the daemon says what is wrong
        return values
    return values | {"rows": rows[max(0, len(rows) - AXIS_ROWS) // 2 :][:AXIS_ROWS]}


def find_axis(upload: Upload, settings: dict[str, Any]) -> Report:
    """Has the daemon find the centre by a tiny job on a few rows, and returns that job's report."""
    source = upload.source
    upload.source = dataclasses.replace(source, mask=None)
    values = axis_settings(settings, source.shape[1])
    job = upload.open(values, wide=True)
    Transfer(upload, job, values, None).run(None)
    upload.source = source
    return job.report()


def reconstruct(
    upload: Upload, settings: dict[str, Any], out: Any, progress: Callback | None
) -> tuple[Any, Report]:
    # Each band of rows costs a pass over frames that were stored whole, so they get the widest window.
    wide = upload.source.stack.chunks[1] > AXIS_ROWS
    # The daemon would find the centre in the first window, whose rows may be above the sample.
    apart = "center" not in settings and ("center_rows" in settings or settings.get("beam") == "cone")
    job = None if apart else upload.open(settings, wide)
    axis = None
    if not job or ("center" not in settings and job.input.rows > upload.scan.window_rows):
        axis = find_axis(upload, settings)
        settings = settings | {name: axis["settings"][name] for name in ("center", "center_rows")}
        job = upload.open(settings, wide)
    volume = Transfer(upload, job, settings, out).run(progress)
    report = job.report()
    if axis:
        report["center_confidence"] = axis.get("center_confidence")
        report["warnings"] += [text for text in axis["warnings"] if "centre" in text]  # the others came again
    return volume, report


def conclude(result: Any, report: Report, return_report: bool) -> Any:
    for text in report["warnings"]:
        warn(text)
    return (result, report) if return_report else result


@overload
def recon(
    projections: Data,
    theta: Data,
    *,
    flats: Data | None = None,
    darks: Data | None = None,
    center: float | str | None = None,
    server: str | None = None,
    client: Client | None = None,
    mask_from: Data | None = None,
    out: Any = None,
    progress: Callback | None = None,
    return_report: Literal[False] = False,
    **settings: Any,
) -> NDArray[Any]: ...
@overload
def recon(
    projections: Data, theta: Data, *, return_report: Literal[True], **arguments: Any
) -> tuple[NDArray[Any], Report]: ...
def recon(
    projections: Data,
    theta: Data,
    *,
    flats: Data | None = None,
    darks: Data | None = None,
    center: float | str | None = None,
    server: str | None = None,
    client: Client | None = None,
    mask_from: Data | None = None,
    out: Any = None,
    progress: Callback | None = None,
    return_report: bool = False,
    **settings: Any,
) -> Any:
    """Reconstructs a scan, and returns the volume as [z, y, x].

    projections    [angle, row, column], or one sinogram. Anything with a shape, a dtype and slicing will do,
                   such as an HDF5 dataset: it is read in blocks.
    theta          Their angles, in radians.
    flats, darks   [frame, row, column], or one frame. Without flats, give the open beam's counts as `white`,
                   or say `values="transmission"` or `values="attenuation"`.
    center         The rotation axis's column, where the middle of N is (N - 1) / 2. By default it is found.
    server         A daemon's endpoint. With none named or running, a private one is started for this call.
    client         A Client to use instead, which saves that start.
    mask_from      [y, x] or [z, y, x]: voxels stay zero where it is.
    out            An array or a dataset to fill and return.
    progress       Is called with a Progress about ten times a second, on the caller's thread.
    return_report  Return (volume, report). The centre that was used is report["settings"]["center"].
    settings       Any of the daemon's, such as filter="hann", rows=(100, 200) or pixel_size="0.65um".
    """
    settings = stated({"center": center, **settings})
    source = scan_source(projections, theta, flats, darks, settings)
    if mask_from is not None:
        source.mask = Stack("mask_from", mask_from, "[y, x] or [z, y, x]", (0,))
    check_apart(out, source)
    with contextlib.closing(Upload(source, settings, server, client)) as upload:
        volume, report = reconstruct(upload, settings, out, progress)
    return conclude(volume, report, return_report)


@overload
def find_center(
    projections: Data,
    theta: Data,
    *,
    flats: Data | None = None,
    darks: Data | None = None,
    server: str | None = None,
    client: Client | None = None,
    return_report: Literal[False] = False,
    **settings: Any,
) -> float: ...
@overload
def find_center(
    projections: Data, theta: Data, *, return_report: Literal[True], **arguments: Any
) -> tuple[float, Report]: ...
def find_center(
    projections: Data,
    theta: Data,
    *,
    flats: Data | None = None,
    darks: Data | None = None,
    server: str | None = None,
    client: Client | None = None,
    return_report: bool = False,
    **settings: Any,
) -> Any:
    """The column of the rotation axis, as `recon` finds it with the same arguments.

    It reads only `center_rows`: by default the middle rows, or those about a cone's `center_row`.
    The report has `center_confidence`, from 0 to 1.
    """
    settings = stated(settings)
    if "center" in settings:
        raise InvalidError("find_center finds the centre, so it does not take center")
    source = scan_source(projections, theta, flats, darks, settings)
    largest = {"rows": (0, AXIS_ROWS)} | axis_settings(settings, source.shape[1])
    with contextlib.closing(Upload(source, largest, server, client)) as upload:
        report = find_axis(upload, settings)
    return conclude(float(report["settings"]["center"]), report, return_report)


def project(
    volume: Data,
    theta: Data,
    *,
    columns: int | None = None,
    center: float | None = None,
    server: str | None = None,
    client: Client | None = None,
    out: Any = None,
    progress: Callback | None = None,
    **settings: Any,
) -> NDArray[Any]:
    """Projects [z, y, x], or one slice, in a parallel beam, to line integrals as [angle, row, column].

    A column is as wide as a voxel. By default there are as many as the volume is wide, with the axis in their
    middle. The settings are `rows`, `rotation`, `precision`, `output_type`, `output_range`, and `unit` with
    `pixel_size`. The rest is as for `recon`, which undoes this with values="attenuation".
    """
    settings = stated({"center": center, "detector_columns": columns, **settings})
    source = Source(Stack("volume", volume, "[z, y, x], or one slice", (0,)), angles(theta), is_volume=True)
    check_apart(out, source)
    with contextlib.closing(Upload(source, settings, server, client)) as upload:
        job = upload.open(settings)
        projections: NDArray[Any] = Transfer(upload, job, settings, out).run(progress)
        report = job.report()
    conclude(projections, report, False)
    return projections
