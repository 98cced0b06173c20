"""Rolls, tilts, shifts and centres that are found from noisy scans, by a worker and by tomoctl."""

import json
from dataclasses import replace

import numpy as np
import pytest

from support import files
from support.cones import turn
from support.paths import Rig
from support.programs import measured
from support.samples import as_counts, grains, noisy, shadows, unexplained, wander
from support.scans import read_volume, relative_error
from support.wire import Refused

AUTO = "auto"
HALF, TURN = turn(100, 180), turn(121)
SMALL = Rig(columns=96, rows=48, off_column=4.3)
GRAINS = grains(36, 34, 30, 0.12)
WIDE = grains(90, 60, 120, 0.04, body=8, middle=(9, 4, 0))
SHEET = grains(110, 8, 150, 0.025)
DOUBTS = {"center_doubtful", "roll_doubtful", "tilt_doubtful", "align_doubtful"}


def hold(client, frames, angles_rad, shifts=None):
    scan = client.open_scan(frames, angles_rad, settings={"values": "attenuation"})
    if shifts is not None:
        client.call(
            "set_shifts", scan=scan, shifts_columns=list(shifts[:, 0]), shifts_rows=list(shifts[:, 1])
        )
    client.send(scan, frames)
    client.call("end_scan", scan=scan)
    return scan


def found(client, frames, angles_rad, rig, /, shifts=None, **settings):
    """The report of a job for a few voxels."""
    settings = rig.settings(center=AUTO, size=8) | settings
    return client.read(client.open_job(hold(client, frames, angles_rad, shifts), **settings))[1]


def check(report, rig, **within):
    truth = {"center": rig.center, "detector_roll": rig.roll, "axis_tilt": rig.tilt}
    for name, tolerance in within.items():
        assert report["settings"][name] == pytest.approx(truth[name], abs=tolerance), name
        assert report[f"{name}_confidence"] > 0.5, name
    assert not DOUBTS & set(report["warning_codes"])


def shift_errors(report, rig, shifts, angles_rad, used=...):
    total = np.transpose([report["shifts_columns"], report["shifts_rows"]])
    total[:, 0] += report["settings"]["center"] - rig.center
    return unexplained((total - shifts)[used], angles_rad[used], rig.tilt)


@pytest.mark.parametrize("angles_rad", [turn(120, 180), TURN], ids=["half", "full"])
@pytest.mark.slow
def test_a_roll_is_found_within_three_hundredths_of_a_degree(client, angles_rad):
    rig = Rig(columns=512, rows=40, off_column=-7.4, roll=0.7)
    frames = noisy(shadows(rig, angles_rad, grains(200, 40, 60, 0.04)))
    check(found(client, frames, angles_rad, rig, detector_roll=AUTO), rig, center=0.1, detector_roll=0.03)


@pytest.mark.parametrize(
    ("rig", "angles_rad", "balls"),
    [
        (replace(SMALL, roll=-14), HALF, GRAINS),
        (replace(SMALL, roll=1.5, source=250), TURN, GRAINS),
        (replace(SMALL, roll=-2, source=250, off_row=3), -turn(110, 206, 30), GRAINS),
        (replace(SMALL, roll=1), turn(200), WIDE),
        (replace(SMALL, roll=1, off_column=-33.4), turn(200), WIDE),
        (replace(SMALL, roll=1), np.arange(150) * np.pi * (3 - 5**0.5), GRAINS),
        (replace(SMALL, roll=1, rows=24, pitch=-30), turn(240, 900), grains(36, 100, 70, 0.12)),
    ],
    ids=["large", "cone", "short cone", "overhang", "offset", "golden", "helix"],
)
def test_a_roll_and_the_centre_are_found_together(client, rig, angles_rad, balls):
    frames = noisy(shadows(rig, angles_rad, balls), 0.01)
    check(found(client, frames, angles_rad, rig, detector_roll=AUTO), rig, center=0.1, detector_roll=0.16)


@pytest.mark.parametrize(
    ("rig", "angles_rad", "balls"),
    [
        (replace(SMALL, rows=64, tilt=-20, roll=0.8), TURN, SHEET),
        (replace(SMALL, rows=64, tilt=32, source=400), TURN, SHEET),
        (replace(SMALL, rows=80, tilt=55), TURN, grains(36, 6, 30, 0.1, body=0.2)),
        (replace(SMALL, tilt=2.5), HALF, GRAINS),
        (SMALL, TURN, GRAINS),
    ],
    ids=["sheet", "cone", "disc", "half turn", "none"],
)
def test_a_tilt_is_found(client, rig, angles_rad, balls):
    frames = noisy(shadows(rig, angles_rad, balls), 0.01)
    roll = AUTO if rig.roll else 0
    report = found(client, frames, angles_rad, rig, axis_tilt=AUTO, detector_roll=roll, slices=1)
    check(report, rig, center=0.1, axis_tilt=0.3, **({"detector_roll": 0.16} if rig.roll else {}))


@pytest.mark.parametrize("kind", ["tilt", "roll", "shifts", "helix", "steep cone"])
def test_the_centre_is_found_where_rows_do_not_mirror_themselves(client, kind):
    rig, angles_rad, balls = {
        "tilt": (replace(SMALL, tilt=30), TURN, SHEET),
        "roll": (replace(SMALL, roll=9), HALF, GRAINS),
        "shifts": (SMALL, HALF, GRAINS),
        "helix": (replace(SMALL, rows=16, pitch=12), turn(500, 2500), grains(36, 90, 60, 0.12)),
        "steep cone": (
            replace(SMALL, rows=24, pitch=-26, source=260),
            turn(300, 1000),
            grains(36, 90, 60, 0.12),
        ),
    }[kind]
    shifts = wander(len(angles_rad), 5) if kind == "shifts" else None
    frames = noisy(shadows(rig, angles_rad, balls, 0 if shifts is None else shifts), 0.01)
    check(found(client, frames, angles_rad, rig, shifts), rig, center=0.1)


@pytest.mark.parametrize("flip", ["columns", "rows"])
@pytest.mark.slow
def test_values_describe_the_true_instrument_whatever_is_flipped_or_left_out(client, flip):
    rig = replace(SMALL, rows=64, tilt=20, roll=1.5, source=400)
    frames = np.flip(noisy(shadows(rig, -TURN, GRAINS), 0.01), 2 if flip == "columns" else 1).copy()
    frames[[7, 8, 60]] = frames[:, :, :4] = 5
    frames = np.concatenate([frames[::-1][:9], frames])
    settings = {
        "flip": flip,
        "rotation": "ccw",
        "columns": "4:96",
        "frames": "9:130",
        "exclude_frames": "16:18,69",
    }
    report = found(client, frames, np.r_[TURN[:9], TURN], rig, axis_tilt=AUTO, detector_roll=AUTO, **settings)
    stored = replace(rig, off_column=-rig.off_column) if flip == "columns" else rig
    check(report, stored, center=0.1, axis_tilt=0.3, detector_roll=0.16)


@pytest.mark.parametrize(
    ("rig", "angles_rad", "balls"),
    [
        (replace(SMALL, roll=1), HALF, GRAINS),
        (replace(SMALL, source=250), turn(300), GRAINS),
        (replace(SMALL, rows=64, tilt=25), TURN, SHEET),
    ],
    ids=["half turn", "cone", "laminography"],
)
@pytest.mark.slow
def test_drift_and_jitter_are_found_within_a_fifth_of_a_pixel(client, rig, angles_rad, balls):
    shifts = wander(len(angles_rad), 3, 1.5)
    frames = noisy(shadows(rig, angles_rad, balls, shifts), 0.01)
    others = {"detector_roll": AUTO} if rig.roll else {"axis_tilt": AUTO} if rig.tilt else {}
    report = found(client, frames, angles_rad, rig, align=AUTO, **others)
    assert shift_errors(report, rig, shifts, angles_rad).max() < 0.2
    assert report["align_confidence"] > 0.5 and report["settings"]["align"] == AUTO
    check(report, rig, **dict.fromkeys(others, 0.3))


@pytest.mark.parametrize(
    "kind", ["noise", "nothing", "rods", "two rows", "four frames", "drift in a wide sample"]
)
@pytest.mark.slow
def test_what_the_data_cannot_tell_is_doubted(client, kind):
    rig, angles_rad = (
        replace(SMALL, rows=2 if kind == "two rows" else 24),
        TURN[:4] if kind == "four frames" else HALF,
    )
    rods = [(density, middle, radius, 1e3) for density, middle, radius, _ in GRAINS[:4]]
    balls = {"noise": [], "nothing": [], "rods": rods, "drift in a wide sample": WIDE}.get(kind, GRAINS)
    frames = noisy(
        shadows(rig, angles_rad, balls, wander(100, 1, 3) if balls is WIDE else 0), 0.02 * (kind != "nothing")
    )
    setting, code = {
        "rods": ("axis_tilt", "tilt_doubtful"),
        "drift in a wide sample": ("align", "align_doubtful"),
    }.get(kind, ("detector_roll", "roll_doubtful"))
    report = found(client, frames, angles_rad, rig, **{setting: AUTO})
    assert report[f"{setting}_confidence"] < 0.5 and code in report["warning_codes"]
    assert setting == "align" or abs(report["settings"][setting]) < 0.01


@pytest.mark.parametrize("settings", [{"detector_roll": AUTO}, {"align": AUTO}, {"axis_tilt": 20}])
def test_a_streamed_scan_is_refused(client, settings):
    scan = client.open_scan(np.ones((100, 48, 96), np.float32), HALF, kind="streamed")
    with pytest.raises(Refused, match="auto needs a held scan, or a client that calibrates"):
        client.open_job(scan, values="attenuation", **settings)


def test_a_live_view_takes_what_is_found(client):
    rig = replace(SMALL, roll=3)
    scan = hold(client, noisy(shadows(rig, HALF, GRAINS), 0.01), HALF)
    view = client.call("open_view", scan=scan, options={"detector_roll": AUTO})["view"]
    header = {"center_is_provisional": True}
    while header["center_is_provisional"]:
        client.call("read_view", view=view)
        header, _ = client.event()
        assert header["type"] == "picture", header
    assert header["settings"]["detector_roll"] == pytest.approx(3, abs=0.16)
    assert header["settings"]["center"] == pytest.approx(rig.center, abs=0.1)


def write_counts(path, frames, angles_rad):
    data, flats, darks = as_counts(frames, 10000)
    return files.exchange(path, data=data, data_white=flats, data_dark=darks, theta=np.degrees(angles_rad))


def test_tomoctl_center_prints_what_is_on_auto(daemon, tmp_path):
    rig = replace(SMALL, rows=64, tilt=-25, roll=1)
    scan = write_counts(tmp_path / "scan.h5", shadows(rig, TURN, SHEET), TURN)
    lines = daemon.tomoctl("center", scan, "--axis-tilt", AUTO, "--detector-roll", AUTO).stdout.splitlines()
    assert float(lines[0]) == pytest.approx(rig.center, abs=0.1)
    others = {name: float(value) for name, value in map(str.split, lines[1:])}
    assert others == pytest.approx({"detector_roll": 1, "axis_tilt": -25}, abs=0.16)
    for command in "center", "check":
        result = json.loads(
            daemon.tomoctl(command, scan, "--axis-tilt=-25", "--detector-roll", 1, "--json").stdout
        )
        assert result["center"] == pytest.approx(rig.center, abs=0.1) and result["center_confidence"] > 0.9


def test_a_file_and_a_held_scan_are_aligned_alike_and_the_record_repeats_it(daemon, client, tmp_path):
    shifts, tomoctl = wander(100), files.Tomoctl(daemon, tmp_path)
    frames, known = noisy(shadows(SMALL, HALF, GRAINS, shifts), 0.01), np.round(shifts / 2, 2)
    frames[40] = 0.3
    files.exchange(tmp_path / "scan.h5", data=frames, data_white=None, data_dark=None, theta=np.degrees(HALF))
    np.savetxt(tmp_path / "shifts.txt", known)
    flags = "--values", "attenuation", "--shifts", "shifts.txt", "--exclude-frames", 40, "--align", AUTO
    volume, report = tomoctl.volume("scan.h5", *flags, center=SMALL.center), tomoctl.report()
    assert shift_errors(report, SMALL, shifts, HALF, np.arange(100) != 40).max() < 0.2
    assert [report["shifts_columns"][40], report["shifts_rows"][40]] == list(known[40])

    scan = hold(client, frames, HALF, known)
    for _ in range(2):  # the second takes what the scan has kept
        held, own = client.read(client.open_job(scan, center=SMALL.center, exclude_frames="40", align=AUTO))
        assert (
            np.allclose(own["shifts_rows"], report["shifts_rows"], atol=1e-3)
            and relative_error(held, volume) < 1e-3
        )

    tomoctl.run("recon", "scan.h5", "-o", "again.h5", "--settings-from", "volume.h5")
    assert np.array_equal(read_volume(tmp_path / "again.h5"), volume)
    assert files.report_of(tmp_path / "again.h5")["shifts_columns"] == report["shifts_columns"]


def test_the_tooth_is_found_to_be_steady(daemon):
    result = json.loads(
        daemon.tomoctl("center", measured("aps-tooth/tooth.h5"), "--align", AUTO, "--json").stdout
    )
    assert 294.5 < result["center"] < 296.5 and np.std(result["shifts_columns"]) < 0.5
    assert not any(result["shifts_rows"])
