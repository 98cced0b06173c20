"""Opens a streamed scan and its job for a Source, with as much of a daemon's pool as the plan calls for."""

import contextlib
import ctypes
import math
from dataclasses import dataclass
from typing import Any

from tomod._client import Client, machine_bytes
from tomod._errors import Error, InvalidError
from tomod._gpu_pool import GpuPool
from tomod._gpu_volume import GpuVolume
from tomod._handle import HURRY_S, Errand, interrupted
from tomod._job import Job
from tomod._library import call_for_json, library
from tomod._options import c_options
from tomod._scan import Scan
from tomod._source import BAND_ROWS, Source


@dataclass
class Needs:
    """As in proto/plan/needs.h."""

    options: dict[str, Any]
    rows: range
    frames: range
    slices: range
    reverses_slices: bool
    rows_per_slice: int
    window_rows: int
    center_first: bool
    section_slices: int
    whole: dict[str, Any]  # as in proto/plan/sections.h
    pool_bytes: int
    slice_bytes: int


def question_of(source: Source, settings: dict[str, Any]) -> dict[str, Any]:
    """What the library's plan must know of the arrays."""
    question: dict[str, Any] = dict(zip(("frames", "rows", "columns"), source.shape, strict=True))
    question |= dict(
        zip(
            ("mask_slices", "mask_height", "mask_width"),
            source.mask.shape if source.mask else (),
            strict=False,
        )
    )
    return question | {
        "pixel_type": source.stack.dtype.name,
        "flats": source.count("flats") or int("flats_from" in settings),
        "darks": source.count("darks"),
        "no_data": settings.get("no_data"),
        "projected_views": len(source.motion.angles_rad) if source.is_volume else 0,
        "detector_columns": settings.get("detector_columns"),
        "by_passes": not source.is_volume and source.stack.chunks[1] > BAND_ROWS,
        "window_rows": settings.get("window_rows"),
        "machine_bytes": machine_bytes(),
    }


def plan(source: Source, settings: dict[str, Any], **question: Any) -> Needs:
    """Asks no daemon. The question may be about another job: `for_center=True`, or only some `slices`."""
    before = 1 if source.count("flats") == 2 else None
    sent = settings if source.is_volume else settings | {"flats_before": before}
    with c_options(question_of(source, settings) | question) as asked, c_options(sent) as options:
        answer = call_for_json(
            library().tomodx_plan, asked, options, ctypes.byref(source.motion.for_library())
        )
    return Needs(**answer | {name: range(*answer[name]) for name in ("rows", "frames", "slices")})


class Upload:
    """Has one scan and one job at a time. The first that it plans sizes a private daemon."""

    def __init__(self, source: Source, server: str | None, client: Client | None):
        if server and client:
            raise InvalidError("give server or client, not both")
        self.source, self.server = source, server
        self.client, self.owns_client = client, not client
        self.is_frugal = False  # whether to ask for no more of the pool than the job must have
        self.scans: list[Scan] = []
        self.job: Job | None = None

    @property
    def scan(self) -> Scan:
        return self.scans[-1]

    def close_scans(self) -> None:
        job, scans, self.job, self.scans = self.job, self.scans, None, []

        def discard() -> None:
            for scan in scans:
                with scan, contextlib.suppress(Error):  # one that was read to its end is gone
                    scan.delete()
            if job:
                job.close()

        if scans:
            Errand(discard).wait(HURRY_S if interrupted() else math.inf)

    def close(self) -> None:
        self.close_scans()
        if self.client and self.owns_client:
            self.client.close()
            self.client = None

    def plan(self, settings: dict[str, Any], **question: Any) -> Needs:
        """For the room that the daemon has, once this upload's scans are closed."""
        self.close_scans()
        if not self.client:
            needs = plan(self.source, settings, **question)
            self.client = Client(
                self.server, private_memory=needs.pool_bytes, private_slice_memory=needs.slice_bytes
            )
        room_bytes = 0 if self.is_frugal else self.client.status()["memory"]["scan_available_bytes"]
        return plan(self.source, settings, room_bytes=room_bytes, **question)

    def shared_pool(self, out: Any) -> GpuPool | None:
        """Through which the daemon can write to `out`."""
        if not self.client or not isinstance(out, GpuVolume) or out.home.gpu is None:
            return None
        pool = self.client._gpu_pool(out.home.gpu)
        return pool if pool.is_shared else None

    def open(self, needs: Needs, out: Any = None) -> Job:
        source, client = self.source, self.client
        assert client
        options: dict[str, Any] = {
            "name": "python",
            "window_rows": needs.window_rows or None,
            "kind": "streamed",
        }
        if source.is_volume:
            options["content"] = "volume"
            self.scans.append(client._open_scan(source.shape, source.stack.dtype, None, 0, 0, options))
            self.job = self.scan._open_job(source.motion.angles_rad, needs.options)
            return self.job
        # Before the scan, whose window may take all the room that is left. Once ended, it would give way.
        if source.mask:
            slices, height, width = source.mask.shape
            volume = {"name": "mask", "content": "volume"}
            self.scans.append(client._open_scan((height, slices, width), "uint8", None, 0, 0, volume))
        # The settings are the scan's defaults, from which the daemon sizes its window.
        flats, darks = source.count("flats"), source.count("darks")
        options |= needs.options | {"kept_frames": needs.frames if needs.section_slices else None}
        self.scans.append(
            client._open_scan(source.shape, source.stack.dtype, source.motion, flats, darks, options)
        )
        if source.motion.shifts is not None:
            self.scan.set_shifts(source.motion.shifts.T)
        if source.mask:
            source.send_mask(self.scans[0])
        self.job = self.scan.open_job(
            mask_from=self.scans[0] if source.mask else None, on_gpu=bool(self.shared_pool(out))
        )
        return self.job
