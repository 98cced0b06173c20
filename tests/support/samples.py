"""Samples of many grains, and their noisy scans along any path. Quicker than `Rig.scan` for small balls."""

import numpy as np


def grains(radius, height, count=40, size=0.06, seed=1, body=None, middle=(0, 0, 0)):
    """Balls in a cylinder, as (density, middle, radius, stretch along z). `body` is the stretch of a faint
    one about them all."""
    random = np.random.default_rng(seed)
    sizes = radius * size * random.uniform(0.4, 1.4, count)
    out, around = (radius - sizes) * np.sqrt(random.uniform(size=count)), random.uniform(0, 2 * np.pi, count)
    places = np.stack(
        [out * np.cos(around), out * np.sin(around), height * random.uniform(-0.5, 0.5, count)], 1
    )
    balls = [
        (random.uniform(0.05, 0.15) / r, place + middle, r, 1) for r, place in zip(sizes, places, strict=True)
    ]
    return balls + ([(0.4 / radius, np.array(middle, float), radius, body)] if body else [])


def shadows(rig, angles_rad, balls, shifts=0):
    """Attenuation as float32, [frame, row, column], on a flat detector."""
    poses = rig.poses(angles_rad, shifts).reshape(-1, 4, 3)
    frames = np.zeros((len(poses), rig.rows, rig.columns), np.float32)
    sizes, views = np.array([rig.columns, rig.rows]), np.arange(len(poses))[:, None, None]
    for density, place, radius, stretch in balls:
        source, middle, column, row = poses.transpose(1, 0, 2)
        beam = place - source if rig.source else source
        *falls, far = np.linalg.solve(np.stack([column, row, -beam], -1), (place - middle)[..., None])[
            ..., 0
        ].T
        reach = radius * max(1, stretch) * (1.1 * (1 + far.max()) / rig.pixel if rig.source else 1) + 2
        box = np.minimum(sizes, int(2 * reach) + 1)
        corner = np.clip(np.round(np.transpose(falls) + (sizes - box) / 2).astype(int), 0, sizes - box)
        u, v = corner[:, :1, None] + np.arange(box[0]), corner[:, 1:, None] + np.arange(box[1])[:, None]
        across, down = np.float32(u - (rig.columns - 1) / 2), np.float32(v - (rig.rows - 1) / 2)
        middle, column, row, source = (
            np.float32(part.T)[:, :, None, None]
            for part in (middle - place, column, row, -beam if rig.source else beam)
        )
        points = middle + across * column + down * row
        rays = points - source if rig.source else source
        rays = rays / np.sqrt((rays**2).sum(0))
        points[2] /= stretch
        rays[2] /= stretch
        squared = (rays**2).sum(0)
        nearest = points - rays * (points * rays).sum(0) / squared
        frames[views, v, u] += 2 * density * np.sqrt(np.maximum(0, radius**2 - (nearest**2).sum(0)) / squared)
    return frames


def noisy(frames, noise=0.02, seed=2):
    return frames + noise * np.random.default_rng(seed).standard_normal(frames.shape, np.float32)


def as_counts(frames, white=3000, seed=3):
    """Projections, flats and darks as uint16, with an uneven beam that flickers, stripes and a dead pixel."""
    random = np.random.default_rng(seed)
    beam = white * random.uniform(0.8, 1.2, frames.shape[1:]) * np.linspace(0.7, 1.1, frames.shape[2])
    beam[len(beam) // 2, frames.shape[2] // 3] = 0
    light = (
        beam
        * random.normal(1, 0.01, beam.shape)
        * random.normal(1, 0.003, (len(frames), 1, 1))
        * np.exp(-frames)
    )
    flats = np.broadcast_to(beam, (8, *beam.shape))
    return tuple(
        np.uint16(100 + part + np.sqrt(part) * random.standard_normal(part.shape, np.float32))
        for part in (light, flats, np.zeros((2, *beam.shape)))
    )


def wander(count, jitter=3, drift=0, seed=4):
    """Shifts as [frame, (columns, rows)]."""
    time = np.linspace(0, 1, count)[:, None]
    slow = np.hstack([np.sin(9 * time) + time**2, 2 * time - 1 + np.cos(7 * time) / 2])
    return np.random.default_rng(seed).uniform(-jitter, jitter, (count, 2)) + drift * slow


def unexplained(errors, angles_rad, tilt=0):
    """The RMS of shifts' errors along the columns and the rows, apart from a rigid motion of the sample."""
    c, s, lean = np.cos(angles_rad), np.sin(angles_rad), np.sin(np.radians(tilt))
    motions = np.array([np.r_[c, -s * lean], np.r_[s, c * lean], np.r_[0 * c, 0 * c + 1]]).T
    errors = errors.T.ravel()
    rest = errors - motions @ np.linalg.lstsq(motions, errors, rcond=None)[0]
    return np.sqrt((rest.reshape(2, -1) ** 2).mean(1))
