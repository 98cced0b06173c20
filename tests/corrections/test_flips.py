"""Mirrored frames give the volume of those that are not."""

import numpy as np
import pytest

from support.cones import Cone, turn
from support.scans import relative_error

CONE = Cone(columns=48, rows=20, pixel=2, center=22.25, center_row=8.5, slope=0.01)
BALLS = [(0.02, (4, -3, 1), (6, 8, 5)), (0.03, (-8, 6, -2), (3, 3, 3))]
ANGLES = turn(60, 240, start_deg=20)
SCAN = CONE.scan(ANGLES, BALLS, parts=1)
AXES = {"columns": (2,), "rows": (1,), "both": (1, 2)}


def as_stored(settings, flip):
    """Settings count in the frames as they are stored."""
    stored = {**settings, "flip": flip}
    if flip != "rows":
        stored |= {"center": 47 - settings["center"], "center_slope": -stored["center_slope"]}
    if flip != "columns":
        stored |= {"center_row": 19 - settings["center_row"], "center_slope": -stored["center_slope"]}
    return stored


@pytest.mark.parametrize("flip", AXES)
@pytest.mark.parametrize(
    "settings",
    [
        {"center": 22.25, "center_row": 8.5, "center_slope": 0.01, "roi": "3:30,10:41"},
        {"center": 22.25, "center_row": 8.5, "center_slope": 0, "method": "fourier", "rotation": "ccw"},
        CONE.settings(),
        CONE.settings(slice_range="3:12", roi="3:30,10:41", volume_offset_y="2mm", rotation="ccw"),
    ],
)
def test_a_flip_is_undone(each_client, flip, settings):
    settings = {**settings, "precision": "single"}
    wanted, report = each_client.reconstruct(SCAN, ANGLES, **settings)
    found, flipped = each_client.reconstruct(np.flip(SCAN, AXES[flip]), ANGLES, **as_stored(settings, flip))
    assert relative_error(found, wanted) < 3e-4
    assert (flipped["first_slice"], flipped["settings"]["flip"]) == (report["first_slice"], flip)


def test_the_centre_of_a_mirrored_cone_is_found(client):
    angles = turn(90)
    mirrored = CONE.scan(angles, BALLS)[:, :, ::-1]
    report = client.reconstruct(
        mirrored, angles, **as_stored(CONE.settings(), "columns") | {"center": "auto"}
    )[1]
    assert report["settings"]["center"] == pytest.approx(47 - CONE.center, abs=0.15)
    assert report["warning_codes"] == []
