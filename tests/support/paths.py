"""Exact scans of balls along any trajectory, written from docs/trajectories.md alone.

Lengths are in voxels of 1 mm, and a pixel is a voxel when it is scaled to the axis."""

from dataclasses import dataclass

import numpy as np

from support.cones import measure, voxel_places


@dataclass(frozen=True)
class Rig:
    columns: int = 64
    rows: int = 48
    source: float | None = None  # from the axis; None for a parallel beam
    tilt: float = 0
    pitch: float = 0
    roll: float = 0
    off_column: float = 0.3  # of the centre from the detector's middle
    off_row: float = 0
    detector: str = "flat"

    @property
    def pixel(self):
        return 2 if self.source else 1

    @property
    def center(self):
        return (self.columns - 1) / 2 + self.off_column

    def settings(self, **others):
        own = {
            "center": self.center,
            "center_row": (self.rows - 1) / 2 + self.off_row,
            "pixel_size": f"{self.pixel}mm",
            "axis_tilt": self.tilt,
            "helix_pitch": f"{self.pitch}mm",
            "detector_roll": self.roll,
        }
        if self.source:
            own |= {"beam": "cone", "detector": self.detector}
            own |= {"source_axis": f"{self.source}mm", "source_detector": f"{2 * self.source}mm"}
        return own | others

    def poses(self, angles_rad, shifts=0):
        """[frame, 12]. `shifts` are [frame, (columns, rows)]."""
        c, s, zero = np.cos(angles_rad), np.sin(angles_rad), np.zeros(len(angles_rad))
        tilt, roll, z = np.radians(self.tilt), np.radians(self.roll), np.array([0, 0, 1])
        a, b = np.stack([c, s, zero], -1), np.stack([-s, c, zero], -1)
        height, depth = z * np.cos(tilt) + b * np.sin(tilt), b * np.cos(tilt) - z * np.sin(tilt)
        turns = (angles_rad - (angles_rad[0] + angles_rad[-1]) / 2) / (2 * np.pi)
        origin = z * self.pitch * turns[:, None]
        column = self.pixel * (a * np.cos(roll) + height * np.sin(roll))
        row = self.pixel * (height * np.cos(roll) - a * np.sin(roll))
        off = np.broadcast_to(np.add(shifts, (self.off_column, self.off_row)), (len(c), 2))
        middle = origin + (self.source or 0) * depth - off[:, :1] * column - off[:, 1:] * row
        return np.hstack([origin - self.source * depth if self.source else depth, middle, column, row])

    def scan(self, angles_rad, balls, shifts=0):
        return self.trace(self.poses(angles_rad, shifts), balls)

    def trace(self, poses, balls, parts=2):
        """Attenuation as float32, [frame, row, column], of balls (density, middle, radius)."""
        u, v = ((np.arange(count * parts) + 0.5) / parts - count / 2 for count in (self.columns, self.rows))
        u, v = np.float32(u), np.float32(v)[:, None]
        densities, places, radii = (np.float32(part) for part in zip(*balls, strict=True))
        frames = np.zeros((len(poses), v.size, u.size), np.float32)
        for frame, pose in zip(frames, np.float32(poses).reshape(-1, 4, 3, 1, 1), strict=True):
            source, middle, column, row = pose
            across = u * column
            if self.detector == "arc":
                ahead = middle + self.off_column * column + self.off_row * row - source
                fan = (u - self.off_column) / self.source
                across = (np.sin(fan) * self.source + self.off_column) * column + (np.cos(fan) - 1) * ahead
            points = (middle + across + v * row).reshape(3, -1)
            rays = points - source[:, 0] if self.source else source[:, 0].copy()
            rays /= np.sqrt((rays**2).sum(0))
            nearest = points - (points * rays).sum(0) * rays
            inside = 2 * places @ nearest - (nearest**2).sum(0) + (places @ rays) ** 2
            inside += (radii**2 - (places**2).sum(1))[:, None]
            frame.flat = 2 * densities @ np.sqrt(np.maximum(0, inside))
        return sum(frames[:, i::parts, k::parts] for i in range(parts) for k in range(parts)) / parts**2


def check_balls(volume, balls, within=0.01, reads=1, voxel=1):
    """Densities are right within a share, and places within 0.1 voxel."""
    places = voxel_places(volume.shape, voxel)
    for density, middle, radius in balls:
        found, place = measure(volume, places, middle, radius)
        assert abs(found / voxel / (reads * density) - 1) < within, (middle, found / voxel / density)
        assert np.abs(place - middle).max() < 0.1 * voxel, (middle, place)
