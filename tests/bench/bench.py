"""Measures this machine, tomod, and the peers that are installed. docs/performance.md has the method."""

import argparse
import itertools
import json
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from workbench import time_workbench

from compare import KERNEL_WRONG, compare, error_of, truth_of
from machine import Client, command, free_loopback_endpoints, has_gpu, output_of, results_of, running_daemon
from projector import cone_of, time_calls, time_kernels
from python_client import FEEDING, READING, RECON, compare_clients
from volumes import compress, laminograph_at, read_slice, renew

# Noise and edges make some error. A slice with more than this is wrong, whatever its time.
WRONG = 0.15
FEED_CONNECTIONS = 8
CHECKED_SLICES = 12
TILT_DEG = 20
BATCH_SCANS = 8
TWIN_DIFFERS = 5e-3  # relative L2, from float64 at some voxels
FILES_DIFFER = 1e-3  # of the largest value: a slice may depend a little on how the job was cut


def show(name: str, value: str, error: float | None = None) -> None:
    print(f"  {name:<62} {value}" + (f"   error {error:.3f}" if error is not None else ""), flush=True)
    if error is not None and name.startswith("tomod") and not error < WRONG:
        raise SystemExit("that output is wrong")


def show_projector(name: str, unit: str, result: dict[str, Any]) -> None:
    forward, back = (result[f"{way}_{unit.lower()}"] for way in ("forward", "transposed"))
    errors = f"off float64 by {result['error']}, mismatch {result['mismatch']}"
    show(name, f"forward {forward:.3g} {unit}, transposed {back:.3g}; {errors}")


def iteration_error(devices: str, folder: Path) -> float:
    """The relative L2 distance of the two precisions' SIRT slices, on a noisy phantom of 512 columns."""
    scan, slices = folder / "small.h5", []
    output_of("tomoctl", "phantom", "--force", output=scan, width=512, height=32, noise=1)
    settings = {
        "method": "sirt",
        "iterations": 100,
        "center": 255.5,
        "rows": "0:32" if has_gpu() else "16:17",
    }
    for precision in ("mixed", "single"):
        volume = folder / f"{precision}.h5"
        output_of(
            "tomoctl",
            "recon",
            scan,
            "--quiet",
            output=volume,
            devices=devices,
            precision=precision,
            **settings,
        )
        with h5py.File(volume) as file:
            slices.append(file["exchange/data"][:])
    return float(np.linalg.norm(slices[0] - slices[1]) / np.linalg.norm(slices[1]))


class Bench:
    def __init__(self, size: int, rows: int, folder: Path, file_settings: list[str], file_runs: int) -> None:
        self.size, self.rows, self.folder = size, rows, folder
        self.file_settings, self.file_runs = file_settings, file_runs
        self.scan_bytes, self.slice_bytes = 2 * size * size * rows, 4 * size * size
        self.devices = "cuda:0" if has_gpu() else "host"
        self.ring = {"output_ring_bytes": str(min(384, rows) * self.slice_bytes)}
        self.client: Client | None = None

    def measure(self, **request: object) -> dict[str, Any]:
        self.client = self.client or Client(width=self.size, height=self.rows, projections=self.size)
        return self.client.measure(**request)

    def release_client(self) -> None:
        if self.client:
            self.client.close()
        self.client = None

    def ceilings(self) -> None:
        """Ceilings, in GB/s"""
        for program in ["bench-pcie"] * has_gpu() + ["bench-ceilings"]:
            for name, rate in results_of(program)[0].items():
                show(name, f"{rate:.1f}")

    def slices(self) -> None:
        """One slice, with the data where it is computed, in ms"""
        for columns in (
            (self.size // 2, self.size, 2 * self.size, 4 * self.size) if has_gpu() else (self.size,)
        ):
            print(f" {columns} columns and angles")
            for name, time_ms, error in compare(columns, self.folder):
                if isinstance(time_ms, str):
                    show(name, time_ms)
                else:
                    show(name, f"{time_ms:.3g}", error)

    def kernels(self, size: int, *flags: str, **options: object) -> dict[str, Any]:
        """The kernel that auto takes, with the data on the device."""
        program = f"bench-kernels-{'cuda' if has_gpu() else 'host'}"
        results = results_of(program, *flags, columns=size, angles=size, runs=3, samples=20, **options)
        result = next(result for result in results if result["chosen"])
        if not result.get("error", 0) < KERNEL_WRONG:
            raise SystemExit(f"{result['kernel']} is off float64 by {result['error']}")
        return result

    def host(self) -> None:
        """The host's cores: 32 rows from client to client after a first job, in s"""
        client = Client(width=self.size, height=32, projections=self.size)
        with running_daemon(devices="host", memory=64 * self.slice_bytes + (64 << 20)) as daemon:
            for method in ("fbp", "fourier"):
                result = client.measure(server=daemon.local, settings={"method": method}, runs=2)
                show(f"tomod, {method}", f"{result['seconds'][1]:.3f}", result["error"])
        client.close()

    def cones(self) -> None:
        """Whole volumes of cones and other trajectories, with the data where it is computed, in GUPS"""
        size = self.size // 2
        cone = ["--beam=cone", f"--source-axis={3 * size}mm", f"--source-detector={3 * size}mm"]
        helix = [*cone, "--turns=3"]
        for name, flags in {
            "flat": cone,
            "arc": [*cone, "--detector=arc"],
            "irregular angles": [*cone, "--irregular"],
            "shaken poses": [*cone, "--poses"],
            "helix": [*helix, f"--helix-pitch={0.75 * size}mm"],
            "steep helix": [*helix, f"--helix-pitch={1.25 * size}mm"],
            "laminography, parallel": ["--axis-tilt=20"],
            "laminography, cone": [*cone, "--axis-tilt=20"],
        }.items():
            result = self.kernels(size, *flags, pixel_size="1mm")
            show(
                f"{size} cubed, {name}",
                f"{result['chain_gups']:.4g}; the kernel alone {result['kernel_gups']:.4g}",
            )

    def iteration(self) -> None:
        """Projection and iteration, with the data where it is computed, in ms per slice"""
        for precision in ("mixed", "single"):
            for projector in ("joseph", "fourier"):
                show_projector(
                    f"{precision}, {projector}",
                    "ms",
                    time_kernels(self.size, 32 if has_gpu() else 8, projector=projector, precision=precision),
                )
            sirt = self.kernels(self.size, method="sirt", iterations=5, precision=precision)
            show(f"{precision}: an iteration of SIRT", f"{sirt['chain_ms']:.3g}")
        for projector, memory in (("joseph", "auto"), ("fourier", "auto"), ("fourier", "70GiB"))[
            : 2 + has_gpu()
        ]:
            options = {} if has_gpu() else {"slices": 4}
            tv = self.kernels(
                self.size,
                method="tv",
                iterations=5,
                projector=projector,
                mask="circle",
                overhang="none",
                gpu_memory=memory,
                **options,
            )
            each = tv["chain_ms"] * tv["slices"] / tv["solved_slices"]
            show(
                f"an iteration of TV, {projector}, gpu_memory {memory}",
                f"{each:.3g}; with the halo of {tv['slices']} slices, {tv['chain_ms']:.3g}",
            )
        side = self.size // 2 if has_gpu() else self.size // 4
        for name, settings in (("cone", cone_of(side)), ("laminography", {"axis_tilt": TILT_DEG})):
            show_projector(f"{name}, {side} cubed", "GUPS", time_kernels(side, side, runs=1, **settings))
        for name, value in time_calls(self.size) if has_gpu() else ():
            show(name, value)
        show(
            "mixed against single, after 100 iterations: error",
            f"{iteration_error(self.devices, self.folder):.2g}",
        )

    def bus_seconds(self) -> float:
        """The scan goes up beside as many bytes of slices, and the rest of them come down alone.

        Other machines on the same host can slow the bus for a while, so the best of three counts.
        """
        runs = [results_of("bench-pcie")[0] for _ in range(3)]
        both, down = (max(run[name] for run in runs) for name in ("PCIe, each way at once", "PCIe, down"))
        alone = self.rows * self.slice_bytes - self.scan_bytes
        return float(1e-9 * (self.scan_bytes / both + alone / down))

    def clients(self) -> None:
        """Client to client"""
        memory = 2 * self.scan_bytes
        with running_daemon(
            devices=self.devices, memory=memory, heat_shapes=f"{self.size}x{self.size}"
        ) as daemon:
            bus_s = self.bus_seconds() if has_gpu() else None
            for method, checks in itertools.product(("fourier", "fbp"), ("all", "none")):
                settings = {"method": method, "checks": checks}
                result = self.measure(server=daemon.local, options=self.ring, runs=10, settings=settings)
                times, median = result["seconds"], statistics.median(result["seconds"])
                show(
                    f"tomod, shared memory, {method}, checks {checks}",
                    f"{median:.3f} s ({min(times)} to {max(times)})",
                    result["error"],
                )
                if bus_s:
                    show("over what PCIe needs", f"{median / bus_s:.2f}")
                show("the first job, over the tenth", f"{times[0] / times[9]:.3f}")
            variants: dict[str, dict[str, object]] = {
                "every voxel read": {"read_all": True, "readers": 4},
                "float16 slices": {"settings": {"output_type": "float16"}},
            }
            for name, request in variants.items():
                result = self.measure(server=daemon.local, options=self.ring, runs=3, **request)
                show(
                    f"tomod, shared memory, {name}",
                    f"{statistics.median(result['seconds']):.3f} s",
                    result["error"],
                )
            result = self.measure(server=daemon.local, options=self.ring, kind="held", retries=11)
            show(
                "tomod, one row of a held scan again",
                f"{1e3 * statistics.median(result['retry_seconds']):.1f} ms",
                result["error"],
            )
            result = self.measure(server=daemon.tcp, options=self.ring, runs=3, senders=3)
            seconds = statistics.median(result["seconds"])
            show(
                "tomod, loopback TCP",
                f"{seconds:.2f} s, {1e-9 * result['bytes'] / seconds:.1f} GB/s",
                result["error"],
            )

    def python(self) -> None:
        """The Python package beside the C client, in ms"""
        self.release_client()
        few = max(8, self.rows // 8)
        for ways, columns, frames, rows in (
            (FEEDING, 2048, self.size, min(self.rows, 256)),
            (RECON, self.size, self.size, few),
            (RECON | READING, 2048, 8, few),  # the devices have little to do, so the client's speed shows
        ):
            print(f" {columns} columns x {frames} angles x {rows} rows")
            for name, c_s, python_s in compare_clients(
                ways, self.devices, columns, frames, rows, self.folder
            ):
                show(name, f"C {1e3 * c_s:.1f}, Python {1e3 * python_s:.1f}: {python_s / c_s:.2f} times that")

    def memory(self) -> None:
        """A scan ten times the pool, with 4 GiB of GPU memory"""
        pool = self.scan_bytes // 10
        with running_daemon(devices=self.devices, memory=pool, gpu_memory="4GiB") as daemon:
            result = self.measure(
                server=daemon.local, options={"output_ring_bytes": str(96 * self.slice_bytes)}
            )
            show("tomod, shared memory", f"{result['seconds'][0]:.2f} s", result["error"])
            show("the daemon's peak, and its pool", f"{daemon.peak_bytes() >> 20} MiB, {pool >> 20} MiB")
            if has_gpu():
                query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader"]
                show("in use on the GPU", subprocess.check_output(query, text=True).strip())

    def scan_file(self) -> Path:
        self.release_client()
        path = self.folder / "scan.h5"
        if not path.exists():
            output_of("tomoctl", "phantom", output=path, width=self.size, height=self.rows, noise=1)
        return path

    def corrections(self) -> None:
        """What corrections add to the chain, in ms per slice"""
        if has_gpu():
            result = results_of("bench-corrections-cuda")[0]
            show("zingers, Vo's rings and Paganin together", f"{result['added_ms']:.2f}")
            show("a detector roll of 1 degree", f"{result['roll_ms']:.3f}")
        else:
            show("not measured", "it needs a GPU")

    def with_state(self, scans: int) -> dict[str, Any]:
        """A daemon's flags. Its pool shares the folder with the scan's file, so it has little to spare."""
        shutil.rmtree(self.folder / "state", ignore_errors=True)
        for_slices = self.scan_bytes // 4
        return {
            "devices": self.devices,
            "heat_shapes": f"{self.size}x{self.size}",
            "state": self.folder / "state",
            "memory": scans * (self.scan_bytes + 100 * self.size * self.rows) + for_slices + (8 << 20),
            "slice_memory": for_slices,
        }

    def restart(self) -> None:
        """A daemon with state is killed while it holds the scan: seconds from then until"""
        flags = self.with_state(1)
        with running_daemon(**flags) as daemon:
            self.measure(server=daemon.local, kind="held", keep=True, options=self.ring)
            killed_at = time.perf_counter()
            os.kill(daemon.pid, signal.SIGKILL)
        with running_daemon(**flags) as daemon:
            show("the next daemon is ready", f"{time.perf_counter() - killed_at:.2f}")
            self.measure(server=daemon.local, find=True, keep=True, readers=0, retries=1)
            show("a client has one slice", f"{time.perf_counter() - killed_at:.2f}")
            result = self.measure(server=daemon.local, find=True)
            show(
                "tomod, another has the whole volume, and has checked it",
                f"{time.perf_counter() - killed_at:.2f}",
                result["error"],
            )
        shutil.rmtree(flags["state"])

    def live(self) -> None:
        """Live: two scans back to back, fed into a daemon with state, with three views and a reader"""
        scan, rate_hz, scans = self.scan_file(), 1000 if has_gpu() else 100, 2
        with running_daemon(**self.with_state(scans)) as daemon:
            ports = free_loopback_endpoints(FEED_CONNECTIONS)
            settings = {
                "center": (self.size - 1) / 2,
                "projections": self.size,
                "angles": "0:180",
                "count": scans,
            }
            feed = command(
                "tomoctl", "feed", *(f"--connect={port}" for port in ports), server=daemon.local, **settings
            )
            watch = command(
                "bench-live",
                server=daemon.local,
                scans=scans,
                rate_hz=rate_hz,
                ring_bytes=self.ring["output_ring_bytes"],
            )
            with subprocess.Popen(watch, stdout=subprocess.PIPE) as watcher, subprocess.Popen(feed):
                assert watcher.stdout and watcher.stdout.readline()
                output_of(
                    "tomoctl",
                    "replay",
                    scan,
                    "--flats-once",
                    *(f"--bind={port}" for port in ports),
                    rate_hz=rate_hz,
                    repeat=scans,
                )
                results = [json.loads(line) for line in watcher.stdout]
        shutil.rmtree(self.folder / "state")
        for number, result in enumerate(results, 1):
            print(f" scan {number}, sent at {rate_hz} frames a second")
            show("the feed", f"{result['feed_gb_s']} GB/s, {result['missing_frames']} frames lost")
            show(
                "the slowest of three views; the slowest move",
                f"{result['slowest_view_hz']} Hz; {result['slowest_move_ms']} ms",
            )
            show("tomod, the whole volume after the last frame", f"{result['volume_s']} s", result["error"])

    def time_recon(self, scan: Path, volume: Path, *flags: str) -> float:
        renew(volume.parent)
        start = time.perf_counter()
        output_of("tomoctl", "recon", scan, "--quiet", *flags, output=volume)
        return time.perf_counter() - start

    def files(self) -> None:
        """File to file with tomoctl recon and a running daemon, in s for each run"""
        scan, packed, outputs = self.scan_file(), self.folder / "packed.h5", self.folder / "outputs"
        compress(scan, packed)
        ratio = scan.stat().st_size / packed.stat().st_size
        ways = [
            ("to a TIFF folder", scan, "slices", []),
            ("to Zarr", scan, "volume.zarr", []),
            ("to HDF5 in parts", scan, "volume.h5", ["--parts"]),
            ("to one HDF5 file", scan, "volume.h5", []),
            (f"from bitshuffle-LZ4 ({ratio:.2f} to 1) to a TIFF folder", packed, "slices", []),
        ]
        truth, first = truth_of(self.size, self.rows, self.rows // 2), None
        rows = [self.rows // 2, *np.linspace(0, self.rows - 1, CHECKED_SLICES, dtype=int)]
        # Three quarters of the pool hold scans, and a compressed one is read once only if all of it fits.
        pool = 3 * self.scan_bytes // 2 + 16 * self.slice_bytes
        shape = f"{self.size}x{self.size}"
        with running_daemon(devices=self.devices, memory=pool, heat_shapes=shape) as daemon:
            flags = [f"--server={daemon.local}", f"--center={(self.size - 1) / 2}", "--mask=none"]
            flags += [f"--{setting}" for setting in self.file_settings]
            for name, source, output, own in ways:
                times = []
                for _ in range(self.file_runs):
                    times.append(f"{self.time_recon(source, outputs / output, *flags, *own):.2f}")
                    slices = [read_slice(outputs / output, row, self.size) for row in rows]
                    first = first or slices
                    if not np.abs(np.subtract(slices, first)).max() <= FILES_DIFFER * np.abs(first).max():
                        raise SystemExit(f"the slices {name} differ from the first run's")
                show(f"tomod, {name}", ", ".join(times), error_of(slices[0], truth))
        renew(outputs)
        packed.unlink()

    def workbench(self) -> None:
        """The workbench's routes: the median and the longest time"""
        truth = truth_of(self.size, self.rows, self.rows // 2)
        for room, flags in (("its usual memory", {}), ("too little", {"memory": self.scan_bytes * 3 // 4})):
            print(f" with {room}")
            for name, figure, picture in time_workbench(
                self.scan_file(), self.size, self.rows, devices=self.devices, **flags
            ):
                show(f"tomod, {name}", figure, None if picture is None else error_of(picture, truth))

    def batch(self) -> None:
        """Eight scans in a batch beside one of all their rows, and a pyramid, with a running daemon, in s"""
        scan, night, outputs = self.scan_file(), self.folder / "night", self.folder / "outputs"
        rows = self.rows // BATCH_SCANS
        renew(night)
        output_of("tomoctl", "phantom", output=night / "0.h5", width=self.size, height=rows, noise=1)
        for number in range(1, BATCH_SCANS):
            shutil.copy(night / "0.h5", night / f"{number}.h5")
        pool = self.scan_bytes // 2 + 16 * self.slice_bytes
        with running_daemon(
            devices=self.devices, memory=pool, heat_shapes=f"{self.size}x{self.size}"
        ) as daemon:
            flags = [f"--server={daemon.local}", "--mask=none", *(f"--{each}" for each in self.file_settings)]
            ways = [
                ("one scan to Zarr", "recon", scan, "0.zarr", []),
                ("the batch to Zarr", "batch", night, "{name}.zarr", []),
                ("one scan to Zarr with a pyramid", "recon", scan, "0.zarr", ["--pyramid"]),
                ("one scan to one HDF5 file", "recon", scan, "0.h5", []),
                ("the batch to HDF5 files", "batch", night, "{name}.h5", []),
            ]
            for name, verb, source, output, own in ways:
                times, height = [], self.rows if verb == "recon" else rows
                for _ in range(self.file_runs):
                    renew(outputs)
                    start = time.perf_counter()
                    output_of("tomoctl", verb, source, "--quiet", *flags, *own, output=outputs / output)
                    times.append(f"{time.perf_counter() - start:.2f}")
                truth = truth_of(self.size, height, height // 2)
                volumes = outputs.glob(f"[0-9]*{Path(output).suffix}")
                error = max(error_of(read_slice(path, height // 2, self.size), truth) for path in volumes)
                show(f"tomod, {name}", ", ".join(times), error)
        renew(outputs)
        renew(night)

    def laminography(self) -> None:
        """Laminography with a tilt of 20 degrees, file to file with a running daemon, in s for each run"""
        self.release_client()
        size, scan, outputs = self.size // 2, self.folder / "tilted.h5", self.folder / "outputs"
        print(f" {size} views of {size} x {size}, to {size} cubed, with no mask")
        output_of("tomoctl", "phantom", output=scan, width=size, height=size, noise=1, axis_tilt=TILT_DEG)
        slices = np.linspace(0, size - 1, CHECKED_SLICES, dtype=int)
        rows, columns = np.random.default_rng(1).integers(
            size // 6, size - size // 6, (2, CHECKED_SLICES, 12)
        )
        twin = laminograph_at(scan, TILT_DEG, slices[:, None], rows, columns)
        pool = 3 * size**3 + 64 * size**2 + (16 << 20)
        with running_daemon(devices=self.devices, memory=pool, heat_shapes=f"{size}x{size}") as daemon:
            flags = [f"--server={daemon.local}", "--mask=none", *(f"--{each}" for each in self.file_settings)]
            for name, output in ("to a TIFF folder", "slices"), ("to one HDF5 file", "volume.h5"):
                times = []
                for _ in range(self.file_runs):
                    times.append(f"{self.time_recon(scan, outputs / output, *flags):.2f}")
                    found = [
                        read_slice(outputs / output, z, size)[rows[i], columns[i]]
                        for i, z in enumerate(slices)
                    ]
                    error = float(np.linalg.norm(found - twin) / np.linalg.norm(twin))
                    if not error < (WRONG if self.file_settings else TWIN_DIFFERS):
                        raise SystemExit(f"the voxels {name} are off float64 by {error:.2g}")
                show(f"tomod, {name}", f"{', '.join(times)}; off float64 by {error:.2g}")
        renew(outputs)
        scan.unlink()


def main() -> None:
    parts = [
        "ceilings",
        "slices",
        "host",
        "corrections",
        "cones",
        "iteration",
        "clients",
        "python",
        "memory",
        "files",
        "batch",
        "workbench",
        "laminography",
        "live",
        "restart",
    ]
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument(
        "--size", type=int, help="columns and angles: 2048 with a GPU, which needs 90 GiB of memory, else 512"
    )
    parser.add_argument("--rows", type=int, help="2048 with a GPU, else 128")
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path("/dev/shm"),
        help="a tmpfs, for the files and the state: %(default)s",
    )
    parser.add_argument(
        "--set",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="flags for the parts that write files, such as filter=hann",
    )
    parser.add_argument(
        "--runs", type=int, default=2, help="of each way in the parts that write files: %(default)s"
    )
    arguments = parser.parse_args()
    size, rows = (
        arguments.size or (2048 if has_gpu() else 512),
        arguments.rows or (2048 if has_gpu() else 128),
    )
    print(f"{size} columns x {size} angles x {rows} rows, on {'the GPU' if has_gpu() else 'the host'}")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(size, rows, Path(folder), arguments.set, arguments.runs)
        for part in arguments.only:
            measure = getattr(bench, part)
            print(f"\n{measure.__doc__}", flush=True)
            measure()
        bench.release_client()


if __name__ == "__main__":
    main()
