"""Volumes in the daemon, and the Shepp-Logan phantom."""

import numpy as np

from support.scans import grid

# Shepp and Logan's head (1974): density, half axes, middle and turn in degrees, with Toft's higher contrast.
HEAD = [
    (1, 0.69, 0.92, 0, 0, 0),
    (-0.8, 0.6624, 0.874, 0, -0.0184, 0),
    (-0.2, 0.11, 0.31, 0.22, 0, -18),
    (-0.2, 0.16, 0.41, -0.22, 0, 18),
    (0.1, 0.21, 0.25, 0, 0.35, 0),
    (0.1, 0.046, 0.046, 0, 0.1, 0),
    (0.1, 0.046, 0.046, 0, -0.1, 0),
    (0.1, 0.046, 0.023, -0.08, -0.605, 0),
    (0.1, 0.023, 0.023, 0, -0.605, 0),
    (0.1, 0.023, 0.046, 0.06, -0.605, 0),
]


def shepp_logan(size, angles_rad, parts=4):
    """Its voxels and its exact sinogram, as float32, each averaged over `parts` points a side."""
    half = size / 2
    x, y = (place / parts / half for place in grid(parts * size))
    voxels, sinogram = np.zeros_like(x), np.zeros((len(angles_rad), parts * size))
    angles = np.asarray(angles_rad)[:, None]
    for density, a, b, x0, y0, turn_deg in HEAD:
        c, s = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
        voxels += density * (
            np.hypot(((x - x0) * c + (y - y0) * s) / a, ((y - y0) * c - (x - x0) * s) / b) <= 1
        )
        width = np.hypot(a * np.cos(angles - np.radians(turn_deg)), b * np.sin(angles - np.radians(turn_deg)))
        across = x[0] - x0 * np.cos(angles) - y0 * np.sin(angles)
        sinogram += 2 * half * density * a * b * np.sqrt(np.maximum(0, width**2 - across**2)) / width**2
    return (
        voxels.reshape(size, parts, size, parts).mean((1, 3)).astype(np.float32),
        sinogram.reshape(-1, size, parts).mean(2).astype(np.float32),
    )


def open_volume(client, volume):
    """Sends [slice, row, column] whole, and returns the scan's id."""
    lines = volume.transpose(1, 0, 2)
    scan = client.open_scan(lines, content="volume")
    client.send(scan, lines, order="sinogram")
    client.call("end_scan", scan=scan)
    return scan


def project(client, volume, angles_rad, columns=None, **settings):
    """(sinograms, report), as [slice, angle, column]."""
    scan = open_volume(client, volume)
    angles = list(map(float, angles_rad))
    job = client.call("open_job", scan=scan, angles_rad=angles, detector_columns=columns, settings=settings)[
        "job"
    ]
    client.call("read_job", job=job)
    result = client.read(job)
    client.call("delete_scan", scan=scan)
    return result
