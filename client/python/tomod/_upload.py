"""Opens a streamed scan and its job for a Source, with as much of a daemon's pool as that calls for."""

import contextlib
import math
from typing import Any

from tomod._client import MIB, Client, machine_bytes
from tomod._errors import Error, InvalidError, NoMemoryError
from tomod._handle import HURRY_S, Errand, interrupted
from tomod._job import Job
from tomod._scan import Scan
from tomod._source import Source, number, span

# What a private daemon gets for rows.
WINDOW_BYTES = 1536 * MIB
WINDOW_ROWS = 512
LEAST_ROWS = 32
# Only the daemon knows how many neighbours a row needs for phase retrieval. This is usually enough.
PHASE_ROWS = 512
MOST_GROWTH = 4
WIDEST_FIELD = 0.9


def cone_spread_rows(source: Source, settings: dict[str, Any]) -> float:
    """About how many rows the outermost slice needs beyond its own."""
    _, rows, columns = source.shape
    distance = number(settings, "source_detector", 0)
    if settings.get("beam") != "cone" or distance <= 0:
        return 0
    share = min(WIDEST_FIELD, abs(number(settings, "pixel_size", 0)) * columns / 2 / distance)
    middle = number(settings, "center_row", rows / 2)
    return min(rows, max(middle, rows - middle) * (1 / (1 - share) - 1 / (1 + share)))


def private_sizes(source: Source, settings: dict[str, Any], growth: int) -> dict[str, int]:
    """Limits are the daemon's to state, so a wrong setting must not make a pool that cannot be had."""
    frames, rows, columns = source.shape
    row_bytes = frames * (columns * source.stack.dtype.itemsize + 9)
    binning = min(32, max(1, number(settings, "bin", 1)))
    asked = len(span(settings, "rows", rows) or span(settings, "slice_range", rows) or range(rows)) * binning
    spread = cone_spread_rows(source, settings)
    # Each of a cone's slabs filters its spread anew, so they had best be as thick.
    most = max(
        min(WINDOW_ROWS, WINDOW_BYTES / row_bytes), min(spread, machine_bytes() / 4 / row_bytes - spread)
    )
    neighbours = spread + 4 * binning + (PHASE_ROWS if number(settings, "delta_beta", 0) else 0)
    window = max(max(min(asked, most), LEAST_ROWS) + neighbours, number(settings, "window_rows", 0))
    # Slices go to the client's ring. This is for one that turns out too wide for it.
    if source.is_volume:
        slice_pixels = len(source.angles_rad) * min(
            32768, max(1, number(settings, "detector_columns", columns))
        )
    else:
        slice_pixels = min(4 * columns, max(1, number(settings, "size", 2 * columns))) ** 2
    slice_bytes = int(4 * slice_pixels + MIB) << growth
    mean_bytes = 3 * rows * (4 * columns + 64)
    mask = source.mask.shape if source.mask else (0, 0, 0)
    mask_bytes = mask[0] * (mask[1] * (mask[2] + 25) + 64)
    window_bytes = 1.4 * row_bytes * min(rows, window * 2**growth)
    total = math.ceil(mean_bytes + mask_bytes + window_bytes + slice_bytes) + 64 * frames + MIB
    return {"private_memory": total, "private_slice_memory": slice_bytes}


class Upload:
    """Has one scan and one job at a time. `settings` are the largest job's, to size a private daemon by."""

    def __init__(self, source: Source, settings: dict[str, Any], server: str | None, client: Client | None):
        if server and client:
            raise InvalidError("give server or client, not both")
        self.source, self.settings, self.server = source, settings, server
        self.client, self.owns_client = client, not client
        self.growth = 0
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

    def open(self, settings: dict[str, Any], wide: bool = False) -> Job:
        """If `wide`, the window holds as many of the job's rows as the pool allows."""
        while True:
            try:
                job = self.open_with_enough(settings)
                break
            except NoMemoryError:
                if self.server or not self.owns_client or self.growth == MOST_GROWTH:
                    raise
            self.close()
            self.growth += 1
        rows, enough = job.input.rows, self.scan.window_rows
        if not wide or rows <= enough or "window_rows" in settings:
            return job
        while rows > enough:
            with contextlib.suppress(NoMemoryError):
                return self.open_with_window(settings, rows)
            rows = rows * 3 // 4
        return self.open_with_window(settings, enough)

    def open_with_enough(self, settings: dict[str, Any]) -> Job:
        """Takes the daemon's own window, and widens it for as long as the job is refused for it."""
        rows = None
        while True:
            try:
                return self.open_with_window(settings, rows)
            except InvalidError as error:
                too_narrow = "but window_rows is" in str(error) and "window_rows" not in settings
                if not too_narrow or self.scan.window_rows == self.scan.rows:
                    raise
                rows = math.ceil(1.25 * self.scan.window_rows)

    def open_with_window(self, settings: dict[str, Any], window_rows: int | None) -> Job:
        self.close_scans()
        source = self.source
        client = self.client = self.client or Client(
            self.server, **private_sizes(source, self.settings, self.growth)
        )
        options: dict[str, Any] = {"name": "python", "window_rows": window_rows, "kind": "streamed"}
        if source.is_volume:
            options["content"] = "volume"
            self.scans.append(client._open_scan(source.shape, source.stack.dtype, None, 0, 0, options))
            self.job = self.scan._open_job(source.angles_rad, settings)
            return self.job
        # Before the scan, whose window may take all the room that is left. Once ended, it would give way.
        if source.mask:
            slices, height, width = source.mask.shape
            volume = {"name": "mask", "content": "volume"}
            self.scans.append(client._open_scan((height, slices, width), "uint8", None, 0, 0, volume))
        # The settings are the scan's defaults, from which the daemon sizes its window.
        flats, darks = source.count("flats"), source.count("darks")
        options |= {**settings, "flats_before": 1 if flats == 2 else None}
        self.scans.append(
            client._open_scan(source.shape, source.stack.dtype, source.angles_rad, flats, darks, options)
        )
        if source.mask:
            source.send_mask(self.scans[0])
        self.job = self.scan.open_job(mask_from=self.scans[0] if source.mask else None)
        return self.job
