"""Scans whose files list how the sample moved, in either direction."""

import functools

import numpy as np
import pytest

from support import scans
from support.cones import turn
from support.files import exchange, write
from support.paths import Rig, check_balls

BALLS = ((0.02, (13.2, -9.4, 0.6), 6), (0.03, (-14.5, 8.3, -1.2), 6))
COLUMN = tuple((0.02, (15 * np.cos(2.4 * i), 15 * np.sin(2.4 * i), 11.3 * i - 22), 5) for i in range(5))
TURN, TURNS = turn(126), turn(500, 5 * 360)
JITTER = np.random.default_rng(1).uniform(-3, 3, (len(TURN), 2))
JITTER -= JITTER.mean(0)
DRIFT = np.linspace(-3, 3, len(TURN))[:, None] * (1, -1)
HELIX = Rig(rows=20, pitch=14)
RISE = 14 * TURNS / (2 * np.pi)
WOBBLE = np.stack([0 * TURNS, 1.5 * np.cos(7 * (TURNS - TURNS.mean()))], 1)


@functools.cache
def counts_of(name):
    """With noise, and a flat that is far from even."""
    frames = (
        HELIX.scan(TURNS, COLUMN, WOBBLE * (name == "wobbling helix"))
        if "helix" in name
        else Rig().scan(TURN, BALLS, {"jitter": JITTER, "drift": DRIFT, "still": 0}[name])
    )
    random = np.random.default_rng(2)
    flat = random.uniform(30000, 60000, (1, *frames.shape[1:]))
    return np.uint16(random.poisson(flat * np.exp(-frames))), np.uint16(flat)


def nxtomo(folder, data, flat, angles_rad, units, more=(), **translations):
    parts = {
        "definition": "NXtomo",
        "instrument/detector/data": np.concatenate([flat, data]),
        "instrument/detector/image_key": [1] + [0] * len(data),
        "instrument/detector/x_pixel_size": 2.0,
        "sample/rotation_angle": np.degrees([0, *angles_rad]) % 360,
        **{f"sample/{axis}_translation": [1e3, *places] for axis, places in translations.items()},
        **dict(more),
    }
    named = {f"{axis}_translation": units for axis in translations}
    return write(folder / "scan.nx", {f"entry/{k}": v for k, v in parts.items()}, x_pixel_size="um", **named)


def volume_of(tomoctl, path, *flags):
    return tomoctl.volume(path, *flags, center=Rig().center)


def codes(tomoctl):
    return tomoctl.report()["input"]["warning_codes"] + tomoctl.report()["warning_codes"]


@pytest.mark.parametrize(("name", "signs"), [("jitter", (1, -1)), ("jitter", (-1, 1)), ("drift", (-1, -1))])
def test_data_exchanges_shifts(tomoctl, tmp_path, name, signs):
    (data, flat), shifts = counts_of(name), {"jitter": JITTER, "drift": DRIFT}[name]
    parts = {"data": data, "data_white": flat, "data_dark": None, "theta": np.degrees(TURN)}
    path = exchange(
        tmp_path / "scan.h5",
        **parts,
        **dict(zip(("data_shift_x", "data_shift_y"), (shifts * signs).T, strict=True)),
    )
    volume = volume_of(tomoctl, path)
    assert codes(tomoctl) == ["direction_found"] * 2
    assert f"towards {'higher' if signs[1] > 0 else 'lower'} rows" in tomoctl.stderr
    np.savetxt(tmp_path / "true.txt", shifts)
    assert np.array_equal(volume_of(tomoctl, path, "--shifts", "true.txt"), volume) and codes(tomoctl) == []
    check_balls(volume, BALLS)


def test_shifts_that_the_pictures_do_not_show(tomoctl, tmp_path):
    data, flat = counts_of("still")
    parts = {"data": data, "data_white": flat, "data_dark": None, "theta": np.degrees(TURN)}
    path = exchange(tmp_path / "scan.h5", **parts, data_shift_x=np.full(126, 2.0), data_shift_y=JITTER[:, 1])
    check_balls(tomoctl.volume(path, center=Rig().center - 2), BALLS)
    assert codes(tomoctl) == ["shift_sign_assumed", "row_shifts_ignored"]


@pytest.mark.parametrize(
    ("name", "across", "up", "units", "scale"),
    [("jitter", "x", "y", "mm", 2e-3), ("jitter", "y", "z", "microns", -2), ("drift", "x", "z", "m", 2e-6)],
)
def test_a_stages_translations(tomoctl, tmp_path, name, across, up, units, scale):
    places = 7 + scale * {"jitter": JITTER, "drift": DRIFT}[name]
    path = nxtomo(tmp_path, *counts_of(name), TURN, units, **{across: places[:, 0], up: places[:, 1]})
    volume = volume_of(tomoctl, path)
    check_balls(volume, BALLS)
    assert codes(tomoctl) == ["direction_found"] * 2
    assert scans.relative_error(volume_of(tomoctl, path, "--shifts", "none"), volume) > 0.15


def test_a_stage_along_the_beam_is_not_applied(tomoctl, tmp_path):
    check_balls(
        volume_of(tomoctl, nxtomo(tmp_path, *counts_of("still"), TURN, "um", x=2 * JITTER[:, 0])), BALLS
    )
    assert codes(tomoctl) == ["translation_ignored"]


@pytest.mark.parametrize(
    ("name", "axis", "sign", "flags"),
    [
        ("helix", "z", 1, []),
        ("helix", "y", -1, ["--flip", "rows"]),
        ("helix", "z", -1, ["--rotation", "ccw"]),
        ("wobbling helix", "z", 1, []),
    ],
)
def test_a_steady_rise_is_a_helix(tomoctl, tmp_path, name, axis, sign, flags):
    data, flat = (np.flip(part, 1) if "rows" in flags else part for part in counts_of(name))
    sense, places = -1 if "ccw" in flags else 1, 2 * sign * (RISE - WOBBLE[:, 1] * (name != "helix"))
    path = nxtomo(tmp_path, data, flat, sense * TURNS, "um", **{axis: places})
    volume = volume_of(tomoctl, path, *flags)
    check_balls(volume, COLUMN, within=0.03)
    assert float(tomoctl.report()["settings"]["helix_pitch"][:-1]) == pytest.approx(28e-6)
    assert codes(tomoctl) == ["direction_found"]
    tomoctl.run("recon", path, "--settings-from", "volume.h5", "-o", "again.h5")
    assert scans.agree_but_for_rounding(scans.read_volume(tmp_path / "again.h5"), volume)
    assert scans.relative_error(volume_of(tomoctl, path, *flags, "--helix-pitch", "28um"), volume) < 1e-5


def test_a_helix_that_the_pictures_do_not_bear_out(tomoctl, tmp_path):
    path = nxtomo(tmp_path, *counts_of("helix"), TURNS, "um", z=2 * RISE)
    volume_of(tomoctl, path, "--pixel-size", "6um", "--slices", 2)
    assert codes(tomoctl)[0] == "pitch_assumed" and "--helix-pitch 0.028mm is assumed" in tomoctl.stderr
