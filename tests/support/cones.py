"""Exact cone-beam scans of ellipsoids, written from docs/cone.md alone. Lengths are in millimetres."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cone:
    columns: int = 96
    rows: int = 48
    source_axis: float = 50
    source_detector: float = 132
    pixel: float = 1  # which makes the fan 40 degrees wide
    pixel_height: float | None = None
    detector: str = "flat"
    center: float | None = None
    center_row: float | None = None
    slope: float = 0

    def __post_init__(self):
        defaults = {
            "pixel_height": self.pixel,
            "center": (self.columns - 1) / 2,
            "center_row": (self.rows - 1) / 2,
        }
        for name, value in defaults.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, value)

    @property
    def voxel(self):
        return self.pixel * self.source_axis / self.source_detector

    def settings(self, **others):
        lengths = {
            "source_axis": self.source_axis,
            "source_detector": self.source_detector,
            "pixel_size": self.pixel,
            "pixel_height": self.pixel_height,
        }
        return {
            "beam": "cone",
            "detector": self.detector,
            "center": self.center,
            "center_row": self.center_row,
            "center_slope": self.slope,
            **{name: f"{length}mm" for name, length in lengths.items()},
            **others,
        }

    def rays(self, parts):
        """Unit directions (across, along, z) from the source, for parts x parts points of each pixel."""
        column, row = np.meshgrid(
            (np.arange(self.columns * parts) + 0.5) / parts - 0.5 - self.center,
            (np.arange(self.rows * parts) + 0.5) / parts - 0.5 - self.center_row,
        )
        roll = np.arctan(self.slope * self.pixel / self.pixel_height)
        u, v = column * self.pixel, row * self.pixel_height
        s, t = u * np.cos(roll) - v * np.sin(roll), u * np.sin(roll) + v * np.cos(roll)
        d = self.source_detector
        rays = (d * np.sin(s / d), d * np.cos(s / d), t) if self.detector == "arc" else (s, d + 0 * s, t)
        return np.array(rays) / np.linalg.norm(rays, axis=0)

    def scan(self, angles_rad, ellipsoids, parts=2):
        """Attenuation as float32, [frame, row, column], of (density per mm, middle, half axes)."""
        across, along, z = self.rays(parts)
        frames = np.zeros((len(angles_rad), *z.shape))
        for frame, angle in zip(frames, angles_rad, strict=True):
            c, s = np.cos(angle), np.sin(angle)
            rays = np.stack([across * c - along * s, across * s + along * c, z], -1)
            for density, middle, axes in ellipsoids:
                start, step = (self.source_axis * np.array([s, -c, 0]) - middle) / axes, rays / axes
                square = (step**2).sum(-1)
                miss = (np.cross(start, step) ** 2).sum(-1) / square
                frame += 2 * density * np.sqrt(np.maximum(0, 1 - miss) / square)
        pixels = frames.reshape(-1, self.rows, parts, self.columns, parts)
        return pixels.mean((2, 4)).astype(np.float32)


def turn(count, degrees=360, start_deg=0):
    return np.radians(start_deg + np.arange(count) * degrees / count)


def voxel_places(shape, voxel, offset=(0, 0, 0)):
    """The (x, y, z) of each voxel of a volume, along the last axis."""
    z, row, col = np.meshgrid(*(np.arange(count) - (count - 1) / 2 for count in shape), indexing="ij")
    return np.stack([col, -row, z], -1) * voxel + offset


def measure(volume, places, middle, axes):
    """The density well inside an ellipsoid, and the centroid of all that is in and just around it."""
    radius = np.linalg.norm((places - middle) / axes, axis=-1)
    density = volume[radius < 0.55].mean()
    weights = np.where(radius < 1.6, np.clip(volume / density - 0.25, 0, 0.5), 0)
    return density, (places * weights[..., None]).sum((0, 1, 2)) / weights.sum()
