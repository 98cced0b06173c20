"""From arrays to arrays, in one call."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from tomod._arrays import Data, Stack, angles
from tomod._client import Client
from tomod._errors import InvalidError, NoMemoryError, warn
from tomod._gpu_volume import GpuVolume, gpu_volume_for
from tomod._grey_range import AS_FLOATS, Sampler, grey_range, is_on_auto
from tomod._home import on_host
from tomod._job import Progress
from tomod._library import call_for_json, library
from tomod._look import survey
from tomod._motion import Motion
from tomod._scan import steps
from tomod._series import OneTime, Series, plan_series
from tomod._source import Source, scan_source
from tomod._transfer import Transfer
from tomod._upload import Needs, Upload, plan

Report = dict[str, Any]
Callback = Callable[[Progress], object]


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


def warnings_with(code: str, report: Report) -> list[str]:
    """A daemon of release 1.0 gives no codes, and then none is left out."""
    codes = report.get("warning_codes") or [code] * len(report["warnings"])
    return [text for own, text in zip(codes, report["warnings"], strict=True) if own == code]


def find_axis(upload: Upload, settings: dict[str, Any]) -> Report:
    """Has the daemon find the centre by a tiny job on a few rows, and returns that job's report."""
    source = upload.source
    upload.source = dataclasses.replace(source, mask=None)
    try:
        needs = upload.plan(settings, for_center=True)
        if "center" in settings:  # a calibration has found it, and the job only says what follows from it
            needs.options["center"] = settings["center"]
        job = upload.open(needs)
        Transfer(upload, job, settings, None).run(None)
    finally:
        upload.source = source
    return job.report()


def with_center(settings: dict[str, Any], axis: Report) -> dict[str, Any]:
    return settings | {name: axis["settings"][name] for name in ("center", "center_rows")}


def add_center(report: Report, axis: Report | None) -> None:
    """Says how it was found, if a job of its own did that."""
    if axis:
        report["center_confidence"] = axis.get("center_confidence")
        for text in warnings_with("center_doubtful", axis):  # the others came again
            report["warnings"].append(text)
            report.get("warning_codes", []).append("center_doubtful")


def run_sections(
    upload: Upload, settings: dict[str, Any], needs: Needs, out: Any, progress: Callback | None
) -> tuple[Any, Report]:
    """Makes a long helix by a job for each section, whose scan has only that section's frames."""
    whole = range(needs.whole["first_slice"], needs.whole["first_slice"] + len(needs.slices))
    earlier: list[Report] = []

    def show(section: range, own: Progress) -> None:
        done = (section.start - needs.slices.start + own.done * len(section)) / len(whole)
        if progress:
            progress(dataclasses.replace(own, done=done))

    for section in steps(needs.slices, needs.section_slices):
        job = upload.open(upload.plan(settings, slices=section), out)
        out = Transfer(upload, job, settings, out, whole).run(functools.partial(show, section))
        parts = json.dumps([job.report(), needs.whole, *earlier]).encode()
        earlier = [call_for_json(library().tomodx_join_sections, parts)]
    return out, earlier[0]


def reconstruct(
    upload: Upload, settings: dict[str, Any], out: Any, progress: Callback | None
) -> tuple[Any, Report]:
    needs, axis, given = upload.plan(settings), None, settings
    if needs.center_first:
        axis = find_axis(upload, settings)
        settings = with_center(settings, axis)
        needs = upload.plan(settings)
    if 0 < needs.section_slices < len(needs.slices):
        volume, report = run_sections(upload, settings, needs, out, progress)
    else:
        try:
            job = upload.open(needs, out)
        except NoMemoryError:  # another client may have taken the room meanwhile, or it may be in pieces
            if upload.is_frugal or not needs.window_rows:
                raise
            upload.is_frugal = True
            return reconstruct(upload, given, out, progress)
        volume = Transfer(upload, job, settings, out).run(progress)
        report = job.report()
    add_center(report, axis)
    return volume, report


def run_windows(
    upload: Upload, settings: dict[str, Any], series: Series, out: Any, progress: Callback | None
) -> tuple[Any, Report]:
    """Makes a series by a job for each window. They share the centre, and the first one's size."""
    times = len(series.windows)
    if (
        out is not None
        and not isinstance(out, Sampler | GpuVolume)
        and tuple(getattr(out, "shape", ()))[:-3] != (times,)
    ):
        raise InvalidError(f"out must be [t, z, y, x], with {times} times")
    axis = None if "center" in settings or "poses" in settings else find_axis(upload, settings)
    settings = (with_center(settings, axis) if axis else settings) | {"series": "none"}
    earlier: list[Report] = []

    def show(time: int, own: Progress) -> None:
        if progress:
            progress(dataclasses.replace(own, done=(time + own.done) / times))

    for time, window in enumerate(series.windows):
        if isinstance(out, Sampler):
            own: Any = dataclasses.replace(out, times=times, time=time)
        elif isinstance(out, GpuVolume):
            own = GpuVolume(out.home)
        else:
            own = None if out is None else out[time] if isinstance(out, np.ndarray) else OneTime(out, time)
        volume, report = reconstruct(
            upload, settings | {"frames": window}, own, functools.partial(show, time)
        )
        if isinstance(out, GpuVolume):
            out.add(volume.array[None], time, times)
        elif out is None:
            out = np.empty((times, *volume.shape), volume.dtype)
            out[0] = volume
        settings["size"] = report["settings"]["size"]
        earlier = [
            call_for_json(
                library().tomodx_join_sections, json.dumps([report, series.whole, *earlier]).encode()
            )
        ]
    add_center(earlier[0], axis)
    return out, earlier[0]


def run_passes(
    upload: Upload, settings: dict[str, Any], out: Any, progress: Callback | None
) -> tuple[Any, Report]:
    series = plan_series(settings, upload.source.shape[0])
    if is_on_auto(settings):
        plan(upload.source, settings)  # which refuses a type that has no range
        sampler = Sampler()
        run_passes(upload, settings | AS_FLOATS, sampler, progress)
        settings = settings | {"output_range": grey_range(sampler.samples)}
    if series:
        return run_windows(upload, settings, series, out, progress)
    return reconstruct(upload, settings, out, progress)


def conclude(result: Any, report: Report, return_report: bool) -> Any:
    for text in report["warnings"]:
        warn(text)
    return (result, report) if return_report else result


@overload
def recon(
    projections: Data,
    theta: Data | None = None,
    *,
    poses: Data | None = None,
    shifts: Data | None = None,
    flats: Data | None = None,
    darks: Data | None = None,
    center: float | str | None = None,
    server: str | None = None,
    client: Client | None = None,
    mask_from: Data | None = None,
    out: Any = None,
    like: Any = None,
    progress: Callback | None = None,
    return_report: Literal[False] = False,
    **settings: Any,
) -> Any: ...
@overload
def recon(
    projections: Data, theta: Data | None = None, *, return_report: Literal[True], **arguments: Any
) -> tuple[Any, Report]: ...
def recon(
    projections: Data,
    theta: Data | None = None,
    *,
    poses: Data | None = None,
    shifts: Data | None = None,
    flats: Data | None = None,
    darks: Data | None = None,
    center: float | str | None = None,
    server: str | None = None,
    client: Client | None = None,
    mask_from: Data | None = None,
    out: Any = None,
    like: Any = None,
    progress: Callback | None = None,
    return_report: bool = False,
    **settings: Any,
) -> Any:
    """Reconstructs a scan, and returns the volume as [z, y, x], or with `series` as [t, z, y, x].

    projections    [angle, row, column], or one sinogram. Anything with a shape, a dtype and slicing will do,
                   such as an HDF5 dataset: it is read in blocks.
    theta          Their angles, in radians.
    poses          In place of theta, [view, 12] or [view, 4, 3]: the source (or a parallel beam's direction),
                   the detector's middle, and its steps to the next column and row, in voxels.
    shifts         By how many pixels each picture lies beyond its place: [view], or [view, (columns, rows)].
    flats, darks   [frame, row, column], or one frame. Without flats, give the open beam's counts as `white`,
                   or say `values="transmission"` or `values="attenuation"`.
    center         The rotation axis's column, where the middle of N is (N - 1) / 2. By default it is found.
    server         A daemon's endpoint. With none named or running, a private one is started for this call.
    client         A Client to use instead, which saves that start.
    mask_from      [y, x] or [z, y, x]: voxels stay zero where it is.
    out            An array or a dataset to fill and return.
    like           A CuPy or PyTorch array on a GPU. The volume is then of its kind, and is made in that GPU's
                   memory. By default it is like the projections.
    progress       Is called with a Progress about ten times a second, on the caller's thread.
    return_report  Return (volume, report). The centre that was used is report["settings"]["center"].
    settings       Any of the daemon's, such as filter="hann", rows=(100, 200) or pixel_size="0.65um".
                   Also transpose=True, for a rotation axis that lies along the frames' rows.
    """
    settings = stated({"center": center, "poses": poses, "shifts": shifts, **settings})
    on_gpu = gpu_volume_for(out, projections if like is None else like)
    source = scan_source(projections, theta, flats, darks, settings)
    if mask_from is not None:
        source.mask = Stack("mask_from", on_host(mask_from), "[y, x] or [z, y, x]", (0,))
    check_apart(out, source)
    source, settings, findings = survey(source, settings)
    with contextlib.closing(Upload(source, server, client)) as upload:
        volume, report = run_passes(upload, settings, on_gpu or out, progress)
    findings.add_to(report)
    return conclude(on_gpu.array if on_gpu else volume, report, return_report)


@overload
def find_center(
    projections: Data,
    theta: Data | None = None,
    *,
    poses: Data | None = None,
    shifts: Data | None = None,
    flats: Data | None = None,
    darks: Data | None = None,
    server: str | None = None,
    client: Client | None = None,
    return_report: Literal[False] = False,
    **settings: Any,
) -> float: ...
@overload
def find_center(
    projections: Data, theta: Data | None = None, *, return_report: Literal[True], **arguments: Any
) -> tuple[float, Report]: ...
def find_center(
    projections: Data,
    theta: Data | None = None,
    *,
    poses: Data | None = None,
    shifts: Data | None = None,
    flats: Data | None = None,
    darks: Data | None = None,
    server: str | None = None,
    client: Client | None = None,
    return_report: bool = False,
    **settings: Any,
) -> Any:
    """The column of the rotation axis, as `recon` finds it with the same arguments.

    Besides the few rows of the checks, it reads only `center_rows`: by default the middle rows, or those
    about a cone's `center_row`. The report has `center_confidence`, from 0 to 1. With a tilt, a roll, a
    helix, shifts in rows or `align="auto"`, it reads whole frames, and the report has all that was on "auto".
    """
    settings = stated({"poses": poses, "shifts": shifts, **settings})
    if "center" in settings:
        raise InvalidError("find_center finds the centre, so it does not take center")
    source = scan_source(projections, theta, flats, darks, settings)
    source, settings, findings = survey(source, settings, for_center=True)
    with contextlib.closing(Upload(source, server, client)) as upload:
        report = find_axis(upload, settings)
    findings.add_to(report)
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
    middle. The settings are `rows`, `rotation`, `projector`, `precision`, `output_type`, `output_range`,
    and `unit` with `pixel_size`. The rest is as for `recon`, which undoes this with values="attenuation".
    For other geometries, for arrays on a GPU and for many calls, take a `Projector`.
    """
    settings = stated({"center": center, "detector_columns": columns, **settings})
    source = Source(
        Stack("volume", volume, "[z, y, x], or one slice", (0,)), Motion(angles(theta)), is_volume=True
    )
    check_apart(out, source)
    with contextlib.closing(Upload(source, server, client)) as upload:
        job = upload.open(upload.plan(settings))
        projections: NDArray[Any] = Transfer(upload, job, settings, out).run(progress)
        report = job.report()
    conclude(projections, report, False)
    return projections
