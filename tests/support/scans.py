"""Analytic scans, and a float64 reconstruction, both written from docs/geometry.md alone."""

import h5py
import numpy as np

# (density, x, y, radius), with lengths as shares of the detector's width.
DISCS = [
    (0.01, 0.04, -0.03, 0.38),
    (0.02, -0.15, 0.12, 0.08),
    (-0.006, 0.2, -0.1, 0.06),
    (0.03, 0.1, 0.22, 0.03),
]


def half_turn(count):
    return np.arange(count) * np.pi / count


def disc_sinogram(angles_rad, columns, center, discs=DISCS, scale=None):
    """Line integrals, [frame, column], averaged over each pixel's width."""
    scale = scale or columns
    edges = np.arange(columns + 1) - 0.5 - center
    sinogram = np.zeros((len(angles_rad), columns))
    for density, x, y, radius in discs:
        middle = scale * (x * np.cos(angles_rad) + y * np.sin(angles_rad))
        across = np.clip((edges - middle[:, None]) / (scale * radius), -1, 1)
        area = (scale * radius) ** 2 * (across * np.sqrt(1 - across**2) + np.arcsin(across))
        sinogram += density * np.diff(area, axis=1)
    return sinogram


def disc_scan(angles_rad, rows, columns, center):
    """Attenuation as float32, [frame, row, column]. Each row is a little denser than the last."""
    sinogram = disc_sinogram(angles_rad, columns, center)
    return (sinogram[:, None, :] * (1 + np.arange(rows) / rows)[:, None]).astype(np.float32)


def grid(size):
    """The x and y of a slice's voxels."""
    return np.meshgrid(np.arange(size) - (size - 1) / 2, (size - 1) / 2 - np.arange(size))


def fbp(sinogram, angles_rad, center, padding="edge", mask=True, window=np.ones_like):
    """Filtered back-projection of an even half turn. The window takes shares of Nyquist's frequency."""
    columns = sinogram.shape[1]
    length = max(64, 1 << (2 * columns - 1).bit_length())
    left = (length - columns) // 2
    mode = "edge" if padding == "edge" else "constant"
    padded = np.pad(sinogram.astype(np.float64), ((0, 0), (left, length - columns - left)), mode)
    n = np.minimum(np.arange(length), length - np.arange(length))
    taps = np.where(n % 2, -1 / (np.pi * np.maximum(n, 1)) ** 2, 0.25 * (n == 0))
    filtered = np.fft.irfft(
        np.fft.rfft(padded) * np.fft.rfft(taps).real * window(2 * np.fft.rfftfreq(length))
    )
    x, y = grid(columns)
    total = sum(
        np.interp(left + center + x * np.cos(angle) + y * np.sin(angle), np.arange(length), row)
        for angle, row in zip(angles_rad, filtered, strict=True)
    )
    return total * np.pi / len(angles_rad) * (np.hypot(x, y) <= columns / 2 if mask else 1)


def relative_error(found, wanted):
    wanted = np.asarray(wanted, np.float64)
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def agree_but_for_rounding(found, wanted):
    """Where slices are not rows, float32's last bits depend on how a job was cut into slabs."""
    return found.shape == wanted.shape and np.abs(found - wanted).max() <= 2e-6 * np.abs(wanted).max()


def write_exchange(path, projections, angles_rad, flats=None, darks=None, **dataset_options):
    with h5py.File(path, "w") as file:
        for name, stack in (("data", projections), ("data_white", flats), ("data_dark", darks)):
            if stack is not None:
                file.create_dataset(f"exchange/{name}", data=stack, **dataset_options)
        file["exchange/theta"] = np.degrees(angles_rad)
    return path


def read_volume(path):
    with h5py.File(path) as file:
        return file["exchange/data"][:]
