"""Samples and detector flaws for the corrections' tests. Sinograms are [frame, column]."""

import numpy as np

from support.programs import measured

WHITE = 20000


def full_turn(count):
    return np.arange(count) * 2 * np.pi / count


def grains(rng, radius=0.35, count=25):
    """An off-centre disc with inclusions, for `disc_sinogram`, whose densities suit 256 columns."""
    discs = [(0.005, 0.05, -0.04, radius)]
    for _ in range(count):
        size = rng.uniform(0.01, 0.05)
        distance, angle = (radius - size) * np.sqrt(rng.uniform()), rng.uniform(0, 2 * np.pi)
        place = 0.05 + distance * np.cos(angle), -0.04 + distance * np.sin(angle)
        discs.append((rng.choice([-0.004, 0.006, 0.012]), *place, size))
    return discs


def counts(attenuation, rng, white=WHITE):
    return rng.poisson(white * np.exp(-attenuation)).astype(np.float32)


def with_stripes(sinogram, rng, white=WHITE):
    """Counts with uneven gains, and stripes that are strong, partial, wide, stuck and flickering."""
    frames, columns = sinogram.shape
    striped = sinogram * rng.normal(1, 0.01, columns)
    places = rng.permutation(np.arange(columns // 8, columns - columns // 8 - 8, columns // 24))
    for k in places[:5]:
        striped[:, k] *= 1 + rng.choice([-0.08, 0.08])
    for k in places[5:8]:
        striped[:, k] *= (sinogram[:, k] / white) ** 0.1
    striped[:, places[8] : places[8] + 7] *= 0.93
    striped[:, places[9]] = 0.5 * white
    striped[:, places[10]] *= rng.uniform(0.8, 1.2, frames)
    return striped.astype(np.float32)


def neutron_scan():
    """(counts as [frame, row, column], angles, the open beam's counts)"""
    import tifffile

    sinogram = tifffile.imread(measured("neutron-360-rings/sinogram_360_neutron_image.tif"))
    return sinogram[:, None, :], np.linspace(0, 2 * np.pi, len(sinogram)), float(sinogram[:, :30].mean())


def one_slice(client, sinogram, angles, **settings):
    return client.reconstruct(np.asarray(sinogram, np.float32)[:, None, :], angles, **settings)[0][0]
