"""The files that the benchmark reads and writes, with h5py and NumPy alone."""

import shutil
from pathlib import Path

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


def renew(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder
