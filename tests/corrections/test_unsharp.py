"""The unsharp mask."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from support.scans import half_turn, relative_error
from support.wire import Refused

SCAN = np.random.default_rng(0).uniform(0.5, 0.9, (21, 45, 53)).astype(np.float32)
ANGLES = half_turn(21)
PHASE = {
    "values": "transmission",
    "delta_beta": 20,
    "energy": "20keV",
    "distance": "20mm",
    "pixel_size": "1um",
}


def sharpened(frames, amount, sigma):
    return frames + amount * (frames - gaussian_filter(frames, (0, sigma, sigma), mode="nearest"))


@pytest.mark.parametrize(("others", "tolerance"), [({}, 2e-5), (PHASE, 1e-4)])
def test_is_the_filter_in_two_dimensions_in_any_slab(each_client, others, tolerance):
    settings = {"center": 25, "precision": "single", **others}
    wanted, _ = each_client.reconstruct(sharpened(SCAN, 0.8, 1.5), ANGLES, **settings)
    found, _ = each_client.reconstruct(SCAN, ANGLES, unsharp="0.8:1.5", **settings)
    assert relative_error(found, wanted) < tolerance
    part, _ = each_client.reconstruct(SCAN, ANGLES, unsharp="0.8:1.5", rows="20:23", **settings)
    assert relative_error(part, wanted[20:23]) < tolerance


def test_sigma_counts_in_the_detectors_pixels(client):
    binned = SCAN[:, :44, :52].reshape(21, 22, 2, 26, 2).mean((2, 4))
    wanted, _ = client.reconstruct(sharpened(binned, 2, 1), ANGLES, center=12)
    found, _ = client.reconstruct(SCAN[:, :44, :52], ANGLES, center=24.5, bin=2, unsharp="2:2")
    assert relative_error(found, wanted) < 2e-5


@pytest.mark.parametrize("text", ["1", "1:0", "-1:2", ":2", "1:2x", "nan:1", "1:101"])
def test_a_wrong_setting_is_refused(client, text):
    with pytest.raises(Refused, match="AMOUNT:SIGMA"):
        client.reconstruct(SCAN, ANGLES, center=25, unsharp=text)
