"""The files that the benchmark reads and writes, with h5py and NumPy alone."""

import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from machine import output_of
from peers import Floats

FIRST_TIFF_PIXEL = 4096


def compress(scan: Path, packed: Path) -> None:
    """Copies a scan, with its projections as bitshuffle-LZ4."""
    output_of("bench-compress", input=f"{scan}::/exchange/data", output=packed)
    with h5py.File(scan) as plain, h5py.File(packed, "a") as file:
        for name in set(plain["exchange"]) - {"data"}:
            plain.copy(f"exchange/{name}", file["exchange"])


def read_slice(volume: Path, index: int, size: int) -> Floats:
    if volume.suffix == ".h5":
        with h5py.File(volume) as file:
            image: Floats = file["exchange/data"][index]
        return image
    if volume.suffix == ".zarr":
        path, offset = volume / f"0/{index}/0/0", 0
    else:
        path, offset = volume / f"slice_{index:05}.tif", FIRST_TIFF_PIXEL
    return np.fromfile(path, np.float32, size * size, offset=offset).reshape(size, size)


def laminograph_at(scan: Path, tilt_deg: float, slices: Any, rows: Any, columns: Any) -> Any:
    """Those voxels in float64, of a whole turn of square frames whose axis is in the middle."""
    with h5py.File(scan) as file:
        data, angles = file["exchange/data"], np.radians(file["exchange/theta"])
        white, dark = (np.mean(file[f"exchange/data_{name}"], axis=0) for name in ("white", "dark"))
        size, tilt = data.shape[2], np.radians(tilt_deg)
        middle, half = (size - 1) / 2, size // 2
        x, y, z = np.broadcast_arrays(columns - middle, middle - rows, slices - middle)
        n = np.fft.fftfreq(2 * size, 1 / (2 * size))
        ramp = np.fft.rfft(np.where(n % 2, -1 / (np.pi * np.maximum(1, abs(n))) ** 2, (n == 0) / 4))
        total = 0
        for frame, angle in zip(data, angles, strict=True):
            across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
            row = np.clip(middle + z * np.cos(tilt) + along * np.sin(tilt), 0, size - 1 - 1e-9).reshape(-1, 1)
            above, below = (
                -np.log((frame[at] - dark[at]) / (white[at] - dark[at]))
                for at in row.astype(int).T + np.array([[0], [1]])
            )
            lines = np.pad(above + row % 1 * (below - above), ((0, 0), (half, size - half)), mode="edge")
            lines = np.fft.irfft(np.fft.rfft(lines) * ramp)
            column = (half + middle + across).reshape(-1, 1)
            left, right = (np.take_along_axis(lines, column.astype(int) + k, 1) for k in (0, 1))
            total += left + column % 1 * (right - left)
    return np.reshape(total, x.shape) * np.cos(tilt) * np.pi / len(angles)


def renew(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
