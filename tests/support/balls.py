"""A cone-beam scan of two balls, for the tests of tomoctl. Lengths are in mm."""

import numpy as np

SOURCE_AXIS, SOURCE_DETECTOR, PIXEL = 60, 120, 1
ROWS, COLUMNS, CENTER = 40, 48, 24.25
SETTINGS = {"beam": "cone", "source_axis": "60mm", "source_detector": "120mm", "pixel_size": "1mm"}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
# (attenuation per mm, x, y, z, radius)
BODY, BEAD = (0.02, 0.5, -0.5, 0, 8.5), (0.06, -3, 2.25, 3, 2.2)
FULL_TURN = np.arange(90) * 2 * np.pi / 90


def cone_scan(angles_rad=FULL_TURN, rows=ROWS, center_row=None):
    """Attenuation as float32, [frame, row, column]."""
    cos, sin = (f(angles_rad)[:, None, None] for f in (np.cos, np.sin))
    s = (np.arange(COLUMNS) - CENTER) * PIXEL
    t = (np.arange(rows)[:, None] - ((rows - 1) / 2 if center_row is None else center_row)) * PIXEL
    scan = 0
    for density, x, y, z, radius in (BODY, BEAD):
        across, depth = x * cos + y * sin, SOURCE_AXIS - x * sin + y * cos
        along = (across * s + depth * SOURCE_DETECTOR + z * t) / np.sqrt(s**2 + SOURCE_DETECTOR**2 + t**2)
        scan += 2 * density * np.sqrt(np.maximum(0, radius**2 - (across**2 + depth**2 + z**2 - along**2)))
    return scan.astype(np.float32)


def check_balls(volume, voxel=0.5):
    """Checks the bead's place and the body's density, in a whole volume of attenuation per voxel."""
    z, y, x = np.meshgrid(*((np.arange(n) - (n - 1) / 2) * voxel for n in volume.shape), indexing="ij")
    y = -y
    bead = np.maximum(0, volume / voxel - BODY[0] - BEAD[0] / 4)
    place = [(bead * axis).sum() / bead.sum() for axis in (x, y, z)]
    assert np.allclose(place, BEAD[1:4], atol=0.1), place
    density = volume[np.sqrt((x - 3) ** 2 + (y + 3) ** 2 + z**2) < 2].mean() / voxel
    assert abs(density / BODY[0] - 1) < 0.02, density
