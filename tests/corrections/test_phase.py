"""Paganin's phase retrieval."""

import numpy as np
import pytest

from support.scans import grid, half_turn, relative_error

WAVELENGTH, PIXEL, DISTANCE, DELTA_BETA = 1.23984198e-9 / 20, 1e-6, 0.02, 200
PHASE = {"delta_beta": DELTA_BETA, "energy": "20keV", "distance": "20mm", "pixel_size": "1um"}
MU = 4e-4  # per pixel


def propagated_ball(angles, size=96, radius=26, place=(9, -6), fine=3):
    """The transmission behind a ball, by Fresnel diffraction on a finer grid than the detector's."""
    axis = (np.arange(size * fine) + 0.5) / fine - size / 2
    frequency = np.fft.fftfreq(size * fine, PIXEL / fine)
    squared = frequency[:, None] ** 2 + frequency**2
    attenuation = 2 * MU * np.sqrt(np.maximum(0, radius**2 - axis[:, None] ** 2 - axis**2))
    wave = np.fft.fft2(np.exp(-attenuation / 2 * (1 + 1j * DELTA_BETA)))
    image = np.fft.fft2(
        np.abs(np.fft.ifft2(wave * np.exp(-1j * np.pi * WAVELENGTH * DISTANCE * squared))) ** 2
    )
    moves = PIXEL * (place[0] * np.cos(angles) + place[1] * np.sin(angles))
    frames = (np.fft.ifft2(image * np.exp(-2j * np.pi * frequency * move)).real for move in moves)
    return np.float32([frame.reshape(size, fine, size, fine).mean(axis=(1, 3)) for frame in frames])


@pytest.mark.parametrize("factor", [1, 2])
def test_recovers_the_density_of_a_ball(each_client, factor):
    angles = half_turn(60)
    scan = propagated_ball(angles)
    settings = {"center": 47.5, "values": "transmission", "rows": "32:50", "bin": factor}
    found = each_client.reconstruct(scan, angles, **settings, **PHASE)[0] / factor
    x, y = grid(96 // factor)
    heights = (np.arange(len(found)) + 0.5) * factor - 16
    distance = np.sqrt((x * factor - 9) ** 2 + (y * factor + 6) ** 2 + heights[:, None, None] ** 2)
    print("density over the true one:", found[distance < 22].mean() / MU)
    for inner, outer in [(0, 10), (10, 18), (18, 22)]:
        assert found[(distance >= inner) & (distance < outer)].mean() == pytest.approx(MU, rel=0.02)
    assert abs(found[(distance > 30) & (distance < 34)].mean()) < 0.02 * MU
    fringed = each_client.reconstruct(scan, angles, **settings)[0] / factor
    assert np.abs(fringed).max() > 5 * MU


def textured(shape):
    return np.random.default_rng(0).uniform(0.3, 1, shape).astype(np.float32)


def test_is_the_filter_in_two_dimensions(each_client):
    scan, angles, pad = textured((21, 45, 53)), half_turn(21), 60
    padded = np.pad(scan.astype(float), ((0, 0), (pad, pad), (pad, pad)), "edge")
    down, across = (2 - 2 * np.cos(2 * np.pi * np.fft.fftfreq(count)) for count in padded.shape[1:])
    area = DELTA_BETA * WAVELENGTH * DISTANCE / (4 * np.pi * PIXEL**2)
    smooth = np.fft.ifft2(np.fft.fft2(padded) / (1 + area * (down[:, None] + across))).real
    wanted, _ = each_client.reconstruct(-np.log(np.float32(smooth[:, pad:-pad, pad:-pad])), angles, center=25)
    found, _ = each_client.reconstruct(scan, angles, center=25, values="transmission", **PHASE)
    assert relative_error(found, wanted) < 3e-3


@pytest.mark.parametrize("factor", [1, 3])
def test_slices_do_not_depend_on_where_slabs_are_cut(each_client, factor):
    scan, angles = textured((19, 200, 41)), half_turn(19)
    settings = {
        "center": 20,
        "values": "transmission",
        "precision": "single",
        "zingers": 0.5,
        "bin": factor,
        **PHASE,
    }
    whole, _ = each_client.reconstruct(scan, angles, **settings)
    for first, end in [(0, 3), (63, 66), (96, 135), (198, 200)]:
        part, _ = each_client.reconstruct(scan, angles, rows=f"{first}:{end}", **settings)
        assert relative_error(part, whole[first // factor :][: len(part)]) < 2e-5
