"""Balls as voxels. Lengths are in voxels, from the volume's middle."""

import numpy as np

# (density, middle, radius), as support.paths takes them
BALLS = [(0.02, (0.5, -1, 0.5), 15), (0.03, (6, 4, 3), 5), (-0.012, (-6, -3, -2), 5.5)]


def ball_voxels(shape, balls, parts=3):
    """Each voxel has its share of them, as float32 [z, y, x]."""
    z, y, x = np.meshgrid(
        *(np.float32((np.arange(n * parts) + 0.5) / parts - n / 2) for n in shape), indexing="ij", sparse=True
    )
    fine = sum(
        np.float32(density) * ((x - a) ** 2 + (y + b) ** 2 + (z - c) ** 2 <= radius**2)
        for density, (a, b, c), radius in balls
    )
    return fine.reshape(shape[0], parts, shape[1], parts, shape[2], parts).mean((1, 3, 5))
