"""Scans of rods and plates along the axis, as counts, in a parallel beam or a fan."""

import numpy as np

# (x, y, radius, attenuation across the field's radius), with lengths as shares of that radius.
RODS = [(0.04, -0.03, 0.8, 0.5), (0.35, 0.3, 0.16, 0.5), (-0.4, 0.1, 0.1, -0.4), (0.05, -0.5, 0.07, 1.0)]
WHITE, DARK = 30000, 100
HALF, FULL = np.arange(120) * np.pi / 120, np.arange(180) * np.pi / 90
CONE = {"beam": "cone", "source_axis": "15mm", "source_detector": "45mm", "pixel_size": "0.3mm"}
CONE_VOXELS = 150  # from the source to the axis


def rays(theta, columns, center, radius, source):
    """Each ray's direction across, and its distance from the axis as a share of the field's radius."""
    across = np.arange(columns) - ((columns - 1) / 2 if center is None else center)
    fan = np.arctan(across / source) if source else np.zeros(columns)
    return theta[:, None] - fan, across * np.cos(fan) / (radius or columns / 2)


def sinogram(theta, columns=96, center=None, radius=None, source=None, rods=RODS):
    angle, offset = rays(theta, columns, center, radius, source)
    return sum(
        2 * mu * np.sqrt(np.maximum(r**2 - (offset - x * np.cos(angle) - y * np.sin(angle)) ** 2, 0))
        for x, y, r, mu in rods
    )


def plate(theta, columns, half_length, half_thickness, mu, source=None):
    angle, offset = rays(theta, columns, None, None, source)
    wide, narrow = np.abs(np.cos(angle)) + 1e-9, np.abs(np.sin(angle)) + 1e-9
    slope = (half_length * wide + half_thickness * narrow - np.abs(offset)) / (wide * narrow)
    return mu * np.clip(slope, 0, 2 * np.minimum(half_length / narrow, half_thickness / wide))


def counts(attenuation, rows=3, white=WHITE, seed=1):
    mean = np.repeat(np.exp(-attenuation)[:, None], rows, 1) * white
    return (np.random.default_rng(seed).poisson(mean) + DARK).astype(np.uint16)


def contradictions():
    """Scans whose data contradict their geometry, by the code that they get: (frames, angles, settings)."""
    turns = np.arange(180) * np.pi / 60
    pore = sinogram(turns, rods=[(-0.2, 0.4, 0.2, 0.8)]) * np.linspace(0, 1, len(turns))[:, None]
    return {
        "overhang": (counts(sinogram(HALF, radius=80)), HALF, {}),
        "offset_without_turn": (counts(sinogram(HALF, center=24)), HALF, {"center": 24}),
        "turns_other_way": (counts(sinogram(-FULL, source=CONE_VOXELS)), FULL, CONE),
        "opposed_views_differ": (counts(sinogram(FULL / 2)), FULL, {}),
        "sample_changed": (counts(sinogram(turns) + pore), turns, {}),
        "axis_along_rows": (counts(sinogram(HALF), 96).transpose(0, 2, 1).copy(), HALF, {}),
    }


def flags_for(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in ({"center": 47.5} | settings).items()]


def calibration(columns=96, rows=3, white=WHITE, frames=8):
    darks = np.random.default_rng(3).normal(DARK, 2, (frames, rows, columns)).round().astype(np.uint16)
    return {"flats": counts(np.zeros((frames, columns)), rows, white, seed=2), "darks": darks}
