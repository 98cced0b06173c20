"""The Python package beside bench-client, doing the same work on the same daemon, turn by turn."""

import functools
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

from machine import BIN, Client, output_of, running_daemon

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client" / "python"))
os.environ["TOMOD_LIBRARY"] = str(BIN.parent / "lib" / "libtomod.so")
import tomod

STACKS: list[Literal["projections", "flats", "darks"]] = ["projections", "flats", "darks"]
TURNS = 5
RUNS = 3  # of a connection, whose first also makes its rings
# As many as tomod.recon has, each way.
THREADS = max(1, min(6, len(os.sched_getaffinity(0)) // 2))


class Case:
    """A phantom like bench-client's, in memory."""

    def __init__(self, columns: int, frames: int, rows: int, folder: Path) -> None:
        path = folder / "python.h5"
        output_of("tomoctl", "phantom", output=path, width=columns, height=rows, projections=frames, noise=1)
        with h5py.File(path) as file:
            self.stacks = [file["exchange"][name][:] for name in ("data", "data_white", "data_dark")]
            self.theta = np.deg2rad(file["exchange/theta"])
        path.unlink()
        self.sinograms = [np.ascontiguousarray(stack.transpose(1, 0, 2)) for stack in self.stacks]
        self.shape: dict[str, Any] = {"frames": frames, "rows": rows, "columns": columns}
        self.settings: dict[str, Any] = {"center": (columns - 1) / 2, "mask": "none"}

    def open_scan(self, client: tomod.Client) -> tomod.Scan:
        _, flats, darks = map(len, self.stacks)
        return client.open_scan(
            dtype="uint16", theta=self.theta, flats=flats, darks=darks, **self.shape, **self.settings
        )

    def send(self, scan: tomod.Scan) -> None:
        for stack, block in zip(STACKS, self.sinograms, strict=True):
            scan.send(block, stack=stack, order="sinogram")
        scan.end()

    def feed(self, client: tomod.Client) -> tomod.Scan:
        scan = self.open_scan(client)
        self.send(scan)
        return scan

    def feed_by_rows(self, client: tomod.Client) -> tomod.Scan:
        scan = self.open_scan(client)
        for row in range(scan.rows):
            for stack, block in zip(STACKS, self.sinograms, strict=True):
                scan.send(block[row], first_row=row, stack=stack, order="sinogram")
        scan.end()
        return scan

    def iterate(self, client: tomod.Client, borrows: bool = False) -> tomod.Scan:
        scan = self.open_scan(client)
        job = scan.open_job()
        self.send(scan)
        assert sum(1 for _ in (job.borrow() if borrows else job)) == scan.rows
        return scan

    def recon(self, client: tomod.Client) -> Any:
        projections, flats, darks = self.stacks
        return tomod.recon(projections, self.theta, flats=flats, darks=darks, client=client, **self.settings)


def time_python(server: str, work: Callable[[tomod.Client], Any]) -> list[float]:
    times = []
    with tomod.Client(server) as client:
        for _ in range(RUNS):
            start = time.perf_counter()
            result = work(client)
            times.append(time.perf_counter() - start)
            if isinstance(result, tomod.Scan):
                result.delete()
            del result
    return times[1:]


HELD = {"kind": "held", "senders": 1}
# bench-client's request, and the same in Python.
Ways = dict[str, tuple[dict[str, Any], Callable[[Case, tomod.Client], Any]]]
FEEDING: Ways = {
    "feeding a held scan, in one call": ({**HELD, "readers": 0}, Case.feed),
    "feeding it with three calls for each row, as C does": ({**HELD, "readers": 0}, Case.feed_by_rows),
}
READING: Ways = {
    "slice by slice, each copied": ({**HELD, "copy": "slice"}, Case.iterate),
    "slice by slice, in place": (HELD, functools.partial(Case.iterate, borrows=True)),
}
RECON: Ways = {
    "recon, with C filling a new volume": (
        {"senders": THREADS, "readers": THREADS, "copy": "volume"},
        Case.recon,
    )
}


def compare_clients(
    ways: Ways, devices: str, columns: int, frames: int, rows: int, folder: Path
) -> Iterator[tuple[str, float, float]]:
    """Each way's name, and the median seconds of C and of Python."""
    case = Case(columns, frames, rows, folder)
    c_client = Client(width=columns, height=rows, projections=frames)
    with running_daemon(devices=devices, memory=4 * rows * columns * (frames + 40) + (512 << 20)) as daemon:
        for name, (request, work) in ways.items():
            c_times, python_times = [], []
            for _ in range(TURNS):
                c_times += c_client.measure(server=daemon.local, runs=RUNS, **request)["seconds"][1:]
                python_times += time_python(daemon.local, functools.partial(work, case))
            yield name, statistics.median(c_times), statistics.median(python_times)
    c_client.close()
