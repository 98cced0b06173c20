"""Drifting flats, zingers, dead pixels and beam hardening."""

import numpy as np
import pytest

from support.flaws import WHITE, one_slice
from support.scans import disc_scan, disc_sinogram, half_turn, relative_error

ANGLES = half_turn(150)
CENTER = 49.3
SAME = 3e-3


@pytest.mark.parametrize("frames", ["all", "20:140"])
def test_flats_are_interpolated_by_frame(each_client, frames):
    rng = np.random.default_rng(0)
    scan = disc_scan(ANGLES, 3, 97, CENTER)
    early, late = rng.uniform(900, 1100, (3, 97)), rng.uniform(600, 900, (3, 97))
    beam = early + (late - early) * np.linspace(0, 1, 150)[:, None, None]
    counts = (beam * np.exp(-scan) + 50).astype(np.float32)
    stacks = {
        "flats": np.float32([early + 10, early - 10, late, late + 5, late - 5]) + 50,
        "darks": np.full((1, 3, 97), 50, np.float32),
    }
    settings = {"center": CENTER, "frames": frames}
    wanted, _ = each_client.reconstruct(scan, ANGLES, **settings)
    found, _ = each_client.reconstruct(counts, ANGLES, **stacks, flats_before=2, **settings)
    assert relative_error(found, wanted) < SAME
    assert relative_error(each_client.reconstruct(counts, ANGLES, **stacks, **settings)[0], wanted) > 0.1


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("more", [{}, {"bin": 2}, {"delta_beta": 50}])
def test_zingers_and_dead_pixels_go(each_client, interlaced, more):
    rng = np.random.default_rng(1)
    angles = ANGLES[np.arange(150) * 49 % 150] if interlaced else ANGLES
    counts = (WHITE * np.exp(-disc_scan(angles, 4, 97, CENTER))).astype(np.uint16)
    flats = np.full((4, 4, 97), WHITE, np.uint16)
    settings = {"center": CENTER, "energy": "20keV", "distance": "1cm", "pixel_size": "1um", **more}
    wanted, _ = each_client.reconstruct(counts, angles, flats, **settings)
    for frame, row, column in rng.integers(0, [150, 4, 97], (40, 3)):
        counts[frame, row, column : column + 2] = 60000
    counts[:, 1, 50] = 100
    flats[2, 3, 30] = 60000
    assert relative_error(each_client.reconstruct(counts, angles, flats, **settings)[0], wanted) > 0.08
    found, _ = each_client.reconstruct(counts, angles, flats, zingers=0.25, **settings)
    assert relative_error(found, wanted) < 0.03


def test_beam_hardening_is_a_polynomial_without_a_constant(each_client):
    sinogram = disc_sinogram(ANGLES, 97, CENTER)
    wanted = one_slice(
        each_client, 0.9 * sinogram + 0.2 * sinogram**2 - 0.03 * sinogram**3, ANGLES, center=CENTER
    )
    found = one_slice(each_client, sinogram, ANGLES, center=CENTER, beam_hardening="0.9, 0.2,-3e-2")
    assert relative_error(found, wanted) < SAME


@pytest.mark.parametrize("shape", [(1, 1, 2), (3, 2, 5), (37, 9, 71)])
@pytest.mark.parametrize("rings", ["vo", "wavelet"])
@pytest.mark.parametrize("values", ["attenuation", "transmission"])
def test_the_worst_pixels_leave_the_output_finite_and_are_counted_once(each_client, shape, rings, values):
    rng = np.random.default_rng(2)
    scan = rng.choice(np.float32([0.5, 0.7, 0.9, 1e20, 1e-30, np.nan]), shape)
    phase = {"delta_beta": 100, "energy": "20keV", "distance": "2cm", "pixel_size": "1um"}
    for more in ({}, phase, {**phase, "bin": 2}):
        found, report = each_client.reconstruct(
            scan,
            half_turn(shape[0]),
            center=1,
            values=values,
            rings=rings,
            zingers=0.3,
            beam_hardening="1,1e6,1e6",
            center_slope=0.1,
            bad_frames="keep",
            **more,
        )
        assert np.isfinite(found).all()
        assert report["repaired_pixels"] == np.isnan(scan).sum()
