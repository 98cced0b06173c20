"""Tilts, helices, rolls, shifts and poses through tomoctl's commands."""

import functools
import json

import h5py
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from support import scans
from support.cones import turn
from support.files import exchange, report_of, write
from support.paths import Rig, check_balls
from support.programs import run

BALLS = ((0.02, (13.2, -9.4, 0.6), 6), (0.03, (-14.5, 8.3, -1.2), 6))
TURN, TURNS = turn(126), turn(1600, 16 * 360)
JITTER = np.random.default_rng(1).uniform(-3, 3, (len(TURN), 2))
CONE, HELIX = Rig(source=150), Rig(rows=15, source=140, pitch=9)
COLUMN = tuple((0.02, (15 * np.cos(2.4 * i), 15 * np.sin(2.4 * i), 13.3 * i - 53), 5) for i in range(9))
POSES = CONE.poses(TURN, JITTER)


def flags_of(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items() if value is not None]


@functools.cache
def frames_of(rig, is_shaken=False):
    return rig.scan(TURNS, COLUMN) if rig.pitch else rig.scan(TURN, BALLS, JITTER * is_shaken)


def write_scan(folder, rig, is_shaken=False):
    data = np.uint16(np.round(50000 * np.exp(-frames_of(rig, is_shaken))))
    flats, degrees = np.full((2, *data.shape[1:]), 50000, np.uint16), np.degrees(TURNS if rig.pitch else TURN)
    return exchange(folder / "scan.h5", data=data, data_white=flats, data_dark=None, theta=degrees)


def volume_of(tomoctl, *flags, name="volume.h5"):
    tomoctl.run("recon", "scan.h5", "-o", name, "--force", *flags)
    return scans.read_volume(tomoctl.folder / name)


@pytest.mark.parametrize(
    ("rig", "line"),
    [
        (Rig(tilt=1.5), "axis tilt    1.5 degrees"),
        (Rig(tilt=-1, source=150), "axis tilt    -1 degrees"),
        (Rig(roll=3), "roll         3 degrees"),
        (HELIX, "helix pitch  0.009m"),
    ],
    ids=["tilt", "tilted cone", "roll", "helix"],
)
def test_every_command_takes_the_geometry(tomoctl, tmp_path, rig, line):
    write_scan(tmp_path, rig)
    own = {"center": None} | ({} if rig.source else {"pixel_size": None})
    flags = flags_of(rig.settings(**own))
    volume = volume_of(tomoctl, *flags)
    check_balls(volume, *((COLUMN, 0.03) if rig.pitch else (BALLS,)))
    assert scans.agree_but_for_rounding(
        volume_of(tomoctl, "--settings-from", "volume.h5", name="again.h5"), volume
    )
    printed = tomoctl.run("check", "scan.h5", *flags).stdout
    assert line in printed and "No findings" in printed

    center = tomoctl.report()["settings"]["center"]
    tomoctl.run(
        "center", "scan.h5", *flags, "--sweep", f"{center - 2}:{center}", "--step", 1, "-o", "sweep.h5"
    )
    sweep, middle = scans.read_volume(tmp_path / "sweep.h5"), volume[len(volume) // 2]
    assert scans.relative_error(sweep[2], middle) < 1e-3 and scans.relative_error(sweep[0], middle) > 0.1
    tomoctl.run("recon", "scan.h5", "--settings-from", "volume.h5", "-o", "middle.png")
    assert (tmp_path / "middle.png").read_bytes().startswith(b"\x89PNG")


def test_a_typed_geometry_displaces_a_stored_one(tomoctl, tmp_path):
    write_scan(tmp_path, Rig())
    np.savetxt(tmp_path / "poses.txt", Rig().poses(TURN))
    volume_of(tomoctl, "--center", Rig().center, "--center-slope", 0.001)
    for flags in ["--axis-tilt", 0.1], ["--poses", "poses.txt"], ["--angles", "0:360"]:
        check_balls(volume_of(tomoctl, "--settings-from", "volume.h5", *flags), BALLS)
    volume_of(tomoctl, "--center", Rig().center, "--axis-tilt", 9)
    check_balls(volume_of(tomoctl, "--settings-from", "volume.h5", "--axis-tilt", 0), BALLS)


def test_every_command_takes_poses(tomoctl, tmp_path):
    write_scan(tmp_path, CONE, True)
    np.savetxt(tmp_path / "poses.txt", POSES)
    flags = ["--poses", "poses.txt", "--beam", "cone"]
    volume = volume_of(tomoctl, *flags, "--pixel-size", "2mm")
    check_balls(volume, BALLS)
    report = tomoctl.report()
    assert report["poses"] and report["input"]["options"]["poses"] == str(tmp_path / "poses.txt")
    assert np.allclose(volume_of(tomoctl, "--settings-from", "volume.h5", name="again.h5"), volume, atol=1e-6)
    binned = volume_of(tomoctl, "--settings-from", "volume.h5", "--bin", 2, name="again.h5")
    check_balls(binned, BALLS, within=0.02, voxel=2)
    checked = json.loads(tomoctl.run("check", "scan.h5", "--json", *flags).stdout)
    assert checked["poses"] and checked["warnings"] == []
    tomoctl.run("center", "scan.h5", *flags, "--sweep", "30:32", "-o", "sweep.h5", status=1)
    assert "no centre to try" in tomoctl.stderr


def lines_of(table, separator, first=None):
    rows = [([] if first is None else [first + i]) + list(row) for i, row in enumerate(table)]
    return "".join(separator.join(map(str, row)) + "\r\n" for row in rows)


def test_poses_as_they_are_saved(tomoctl, tmp_path):
    write(write_scan(tmp_path, CONE, True), {"vectors": POSES.reshape(-1, 4, 3)})
    flags = ["--beam", "cone", "--slices", 1]
    wanted = volume_of(tomoctl, "--poses", "::vectors", *flags)
    assert wanted.max() > 0.02
    for text in (
        "\ufeff# from the robot\r\nsx;sy;sz\r\n" + lines_of(POSES, ";", 1) + ";;;\r\n",
        "," + lines_of([range(12)], ",") + lines_of(POSES, ",", 0),
        json.dumps(POSES.tolist()),
    ):
        (tmp_path / "poses.csv").write_text(text)
        assert scans.agree_but_for_rounding(volume_of(tomoctl, "--poses", "poses.csv", *flags), wanted)


def test_shifts_as_they_are_saved(tomoctl, tmp_path):
    write(write_scan(tmp_path, Rig(), True), {"moves": JITTER})
    flags = ["--center", Rig().center]
    wanted = volume_of(tomoctl, "--shifts", "::moves", *flags)
    check_balls(wanted, BALLS)
    for text in lines_of(JITTER, ","), "frame\tshift_y\tshift_x\n" + lines_of(JITTER[:, ::-1], "\t", 0):
        (tmp_path / "shifts.csv").write_text(text)
        assert np.array_equal(volume_of(tomoctl, "--shifts", "shifts.csv", *flags), wanted)
    assert "up to 2.99 columns and 2.97 rows" in tomoctl.run("check", "scan.h5", "--shifts", "::moves").stdout


@pytest.mark.parametrize(
    ("flag", "text", "said"),
    [
        ("--poses", lines_of(POSES[1:], " "), "has 125 poses for 126 projections"),
        ("--poses", lines_of(POSES[:, 3:], " "), "has 9 numbers to a line, but a pose has 12"),
        ("--poses", lines_of(POSES, " ") + "1 2", "line 127 has 2 numbers, but line 1 has 12"),
        ("--poses", lines_of(POSES, ";").replace(".", ","), "decimal commas"),
        ("--poses", lines_of(np.ones((126, 12)), " "), "not across each other"),
        ("--shifts", lines_of(JITTER[:, :1], " ").replace(".", ","), "may have one number or two"),
        ("--shifts", lines_of(JITTER.T, " "), "has 126 numbers to a line"),
        ("--shifts", "angle,shift\n" + lines_of(JITTER, ","), "names an angle"),
        ("--shifts", "x,y\nnan,0.5\n" + lines_of(JITTER, ","), "line 2 does not begin with a number"),
    ],
    ids=range(9),
)
def test_bad_tables_are_refused(tomoctl, tmp_path, flag, text, said):
    (tmp_path / "table.txt").write_text(text)
    assert said in tomoctl.refusal(write_scan(tmp_path, Rig()), flag, "table.txt")


def test_a_helix_in_sections_has_one_volume_and_one_report(tomoctl, tmp_path):
    with h5py.File(write_scan(tmp_path, HELIX), "a") as file:
        file["exchange/data"][::100, 7, 0] = 0
    flags = flags_of(HELIX.settings(center=None, slices=180))
    wanted, whole = volume_of(tomoctl, *flags), tomoctl.report()
    small = ["--devices", "host", "--memory", "3MiB"]
    run("tomoctl", "recon", "scan.h5", "-o", "cut.h5", *small, *flags, cwd=tmp_path)
    assert scans.relative_error(scans.read_volume(tmp_path / "cut.h5"), wanted) < 1e-5
    report = report_of(tmp_path / "cut.h5")
    assert (
        sorted(report["warning_codes"])
        == sorted(whole["warning_codes"])
        == ["repaired_pixels", "unseen_slices"]
    )
    assert whole["warnings"][whole["warning_codes"].index("unseen_slices")] in report["warnings"]
    assert f"{report['repaired_pixels']} pixels were repaired" in str(report["warnings"])
    for name in "first_slice", "slices", "settings", "center_confidence", "input":
        assert report[name] == whole[name]


LENGTHS = ["--beam", "cone", "--source-axis", "300mm", "--source-detector", "600mm", "--pixel-size", "2mm"]
SHAPE = ["--width", 64, "--height", 48]


def smooth_error(volume, wanted):
    """The phantom's pixels are points, so its edges depend on where they fall."""
    return scans.relative_error(gaussian_filter(volume, 1), gaussian_filter(wanted, 1))


def phantom_of(folder, *flags):
    run("tomoctl", "phantom", "-o", "scan.h5", "--force", *SHAPE, *flags, cwd=folder)
    with h5py.File(folder / "scan.h5") as file:
        return file["exchange/data"][()].astype(int)


@pytest.mark.parametrize("cone", [[], LENGTHS], ids=["parallel", "cone"])
def test_the_phantoms_settings_are_the_pages_poses(tomoctl, tmp_path, cone):
    rig = Rig(source=300 if cone else None, tilt=25, roll=-7, pitch=20, off_column=0)
    angles_rad = turn(126, 720)
    np.savetxt(tmp_path / "poses.txt", rig.poses(angles_rad, JITTER * (1, 0)))
    np.savetxt(tmp_path / "rows.txt", JITTER * (0, 1))
    np.savetxt(tmp_path / "both.txt", JITTER)
    flags = [
        "--axis-tilt=25",
        "--detector-roll=-7",
        "--helix-pitch=20mm",
        "--angles=0:720",
        "--shifts=both.txt",
    ]
    by_settings = phantom_of(tmp_path, *(cone or ["--pixel-size", "1mm"]), *flags)
    by_poses = phantom_of(tmp_path, *cone[:2], "--poses", "poses.txt", "--shifts", "rows.txt")
    assert (
        scans.relative_error(by_poses, by_settings) < 0.01 < scans.relative_error(by_poses[::-1], by_settings)
    )


@pytest.mark.parametrize("cone", [[], LENGTHS], ids=["parallel", "cone"])
def test_a_phantom_brings_its_geometry(tomoctl, tmp_path, cone):
    views = ["--angles", "0:360", "--projections", 126]
    phantom_of(tmp_path, *cone, *views)
    wanted = volume_of(tomoctl, "--center", 31.5)[12:36]
    np.savetxt(tmp_path / "poses.txt", Rig(source=300 if cone else None).poses(TURN, JITTER))
    for flags in (
        [*cone, *views, "--detector-roll", 8, "--jitter", 3, "--axis-tilt", 2, "--center", 33],
        [*cone[:2], "--poses", "poses.txt"],
    ):
        phantom_of(tmp_path, *flags)
        assert smooth_error(volume_of(tomoctl)[12:36], wanted) < 0.03
        assert tomoctl.report()["input"]["warnings"] == []


def test_a_helical_phantom_is_as_long_as_its_helix(tomoctl, tmp_path):
    phantom_of(tmp_path, "--pixel-size", "1mm", "--helix-pitch", "-30mm", "--projections", 480)
    assert len(volume_of(tomoctl)) > 4 * 30 and tomoctl.report()["warnings"] == []
    volume = volume_of(tomoctl, "--slices", 120)
    phantom_of(tmp_path, "--height", 48 + 4 * 30, "--projections", 60)
    assert smooth_error(volume, volume_of(tomoctl, "--center", 31.5)[24:-24]) < 0.03
