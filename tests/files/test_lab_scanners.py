"""Nikon's and Bruker's folders."""

import numpy as np
import pytest
import tifffile

from support import scans
from support.lab_scans import (
    BALLS,
    COLUMNS,
    PIXEL,
    ROWS,
    SOURCE_AXIS,
    SOURCE_DETECTOR,
    TALL_BALLS,
    TALL_ROWS,
    VIEWS,
    about_z,
    bruker,
    bruker_file,
    check_balls,
    error_of,
    nikon,
    nikon_file,
)

MIDDLE = (COLUMNS - 1) / 2
MAGNIFICATION = SOURCE_DETECTOR / SOURCE_AXIS
NIKON_AXES, BRUKER_AXES = np.diag([1, -1, -1]), np.diag([-1, 1, -1])


def volume_of(tomoctl, source, *flags):
    tomoctl.run("recon", source, "-o", "volume.h5", "--force", "--unit", "1/mm", *flags)
    return scans.read_volume(tomoctl.folder / "volume.h5")


def settings_of(tomoctl, source, *flags):
    volume_of(tomoctl, source, "--size", 8, *flags)
    return tomoctl.report()["settings"]


def seen_past(axis_x):
    """Angles count from the line between the source and the axis."""
    return NIKON_AXES @ about_z(np.degrees(np.arctan2(axis_x, SOURCE_AXIS)))


@pytest.fixture(scope="module")
def plain_folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("lab")
    return nikon(root / "nikon").parent, bruker(root / "bruker").parent


@pytest.fixture
def folder(plain_folders, tmp_path):
    """Both makers' images, with no scan file yet."""
    (tmp_path / "scan").mkdir()
    for image in [*plain_folders[0].glob("*.tif"), *plain_folders[1].glob("*.tif")]:
        (tmp_path / "scan" / image.name).hardlink_to(image)
    return tmp_path / "scan"


@pytest.mark.parametrize("style", ["object", "detector"])
def test_nikon_offset_and_roll_are_applied(tomoctl, tmp_path, style):
    offset, roll, height = 0.17, 1.5, 0.44
    reach = np.tan(np.radians(roll)) * TALL_ROWS * height / 2
    keys = {
        "object": {"ObjectOffsetX": offset, "ObjectRoll": roll, "ObjectTilt": 0.0},
        "detector": {
            "CentreOfRotationTop": offset * MAGNIFICATION - reach,
            "CentreOfRotationBottom": offset * MAGNIFICATION + reach,
        },
    }[style] | {"DetectorPixelSizeY": height, "DetectorPixelsY": TALL_ROWS}
    keys |= {"SrcToObject": 10 * SOURCE_AXIS, "SrcToDetector": 10 * SOURCE_DETECTOR}
    path = nikon(tmp_path / "scan", keys, axis_x=-offset, roll_deg=roll, height=height, tall=True)
    rolled = volume_of(tomoctl, path)
    check_balls(rolled, NIKON_AXES, TALL_BALLS)
    assert tomoctl.report()["metadata"] == {"sample": "part 1", "scanner": "Nikon"}
    assert tomoctl.report()["input"]["projections"] == VIEWS

    # A full turn keeps the centroids whatever the roll, so that is told by the edges.
    ignored = volume_of(tomoctl, path, "--center-slope", 0)
    assert 3 * error_of(rolled, NIKON_AXES, TALL_BALLS) < error_of(ignored, NIKON_AXES, TALL_BALLS)


@pytest.mark.parametrize(("roll", "tilt"), [(-7, 0), (-3, 4), (5, -4)])
def test_nikon_large_roll_and_tilt_are_applied(tomoctl, tmp_path, roll, tilt):
    keys = {"ObjectOffsetX": 0.01, "ObjectRoll": roll, "ObjectTilt": tilt}
    path = nikon(tmp_path / "scan", keys, axis_x=-0.01, roll_deg=roll, tilt_deg=tilt)
    volume = volume_of(tomoctl, path)
    check_balls(volume, NIKON_AXES)
    settings = tomoctl.report()["settings"]
    for name in ["detector_roll"] + ["axis_tilt"] * (tilt != 0):
        other = volume_of(tomoctl, path, f"--{name.replace('_', '-')}={-settings[name]}")
        assert 1.2 * error_of(volume, NIKON_AXES, BALLS) < error_of(other, NIKON_AXES, BALLS)


@pytest.mark.parametrize("rise", [1, -1])
def test_nikon_helix_goes_the_way_of_its_pictures(tomoctl, tmp_path, rise):
    degrees, pitch = 40 + 5.0 * np.arange(3 * VIEWS), 1.6
    travel = (0.3, 0, rise * pitch * np.ptp(degrees) / 360)
    nikon(tmp_path / "scan", degrees=degrees, roll_deg=0.01, travel=travel).unlink()
    keys = {"Projections": len(degrees), "Pitch": pitch, "ObjectRoll": 0.01}
    keys |= {"ObjectOffsetXStart": 0.15, "ObjectOffsetXEnd": -0.15}
    nikon_file(tmp_path / "scan" / "part 1.xtekhelixct", keys, section="XTekHelixCT")
    check_balls(volume_of(tomoctl, "scan"), NIKON_AXES)
    assert tomoctl.report()["input"]["warning_codes"] == ["direction_found"]


def test_nikon_offset_along_the_beam_is_named(tomoctl, folder):
    check_balls(volume_of(tomoctl, nikon_file(folder / "a.xtekct", {"ObjectOffsetY": 0.6})), NIKON_AXES)
    assert "lengths may be 5% out" in tomoctl.stderr


@pytest.mark.parametrize("axis_x", [0, 0.01])
def test_nikon_detector_offsets_are_applied(tomoctl, tmp_path, axis_x):
    keys = {"DetectorOffsetX": 2 * PIXEL, "DetectorOffsetY": -1.5 * PIXEL, "ObjectOffsetX": -axis_x}
    center_row = (ROWS - 1) / 2 - 1.5
    path = nikon(tmp_path / "scan", keys, axis_x=axis_x, shift=-2, center_row=center_row)
    check_balls(volume_of(tomoctl, path), seen_past(axis_x))
    settings = tomoctl.report()["settings"]
    assert settings["center_row"] == pytest.approx(center_row)
    assert settings["center"] == pytest.approx(MIDDLE - 2 - axis_x * MAGNIFICATION / PIXEL, abs=0.15)


def test_nikon_axis_that_was_not_measured_is_found(tomoctl, tmp_path):
    nikon(tmp_path / "scan", {"CentreOfRotationTop": 0.0, "CentreOfRotationBottom": 0.0}, axis_x=0.2)
    check_balls(volume_of(tomoctl, "scan"), seen_past(0.2))
    assert tomoctl.report()["settings"]["center"] == pytest.approx(MIDDLE - 2, abs=0.15)


def test_nikon_angle_file_counts_only_if_the_scan_says_so(tomoctl, tmp_path):
    degrees = 100 + np.arange(VIEWS) * 360 / VIEWS + 2 * np.sin(np.arange(VIEWS))
    path = nikon(tmp_path / "scan", degrees=degrees, angle_file=True)
    assert "part 1.ang" in tomoctl.refusal(path)

    def write(angles):
        lines = "".join(f"{i}: {angle % 360:.4f}\r\n" for i, angle in enumerate(angles, 1))
        path.with_suffix(".ang").write_text("Proj Angle(deg)\r\n" + lines)

    write(degrees[:-1])
    assert f"no angle for projection {VIEWS}" in tomoctl.refusal(path)
    write(200 - degrees)
    check_balls(volume_of(tomoctl, path, "--center", MIDDLE), NIKON_AXES)
    assert tomoctl.report()["input"]["warning_codes"] == ["angles_reversed"]
    write(degrees)
    check_balls(volume_of(tomoctl, path, "--center", MIDDLE), NIKON_AXES)
    nikon_file(path, {"InitialAngle": 100})
    write(-degrees)
    check_balls(volume_of(tomoctl, path, "--center", MIDDLE), NIKON_AXES)


def test_nikon_may_do_without_its_angle_file(tomoctl, tmp_path):
    path = nikon(tmp_path / "scan", angle_file=True)
    path.write_bytes(
        path.read_bytes().replace(b"AngleFile_Use", b"AngleFile_IgnoreErrors=True\nAngleFile_Use")
    )
    check_balls(volume_of(tomoctl, path, "--center", MIDDLE), NIKON_AXES)
    assert tomoctl.report()["input"]["warning_codes"] == ["angle_file_missing"]


@pytest.mark.parametrize(
    ("write", "keys"),
    [
        (nikon_file, {"ObjectTilt": 0.1, "DetectorOffsetX": 0.01}),
        (bruker_file, {"Image Rotation": "0.10000"}),
    ],
)
def test_what_moves_nothing_by_a_tenth_of_a_pixel_is_passed_over(tomoctl, folder, write, keys):
    path = write(folder / ("a.xtekct" if write is nikon_file else "a.log"), keys)
    assert settings_of(tomoctl, path)["center_slope"] == 0


def test_flags_supply_missing_keys(tomoctl, folder):
    path = nikon_file(folder / "a.xtekct", {"SrcToObject": None, "AngularStep": None})
    flags = ["--source-axis", f"{SOURCE_AXIS}mm", "--angles", "0:360"]
    assert "--angles" in tomoctl.refusal(path, *flags[:2])
    assert "--source-axis" in tomoctl.refusal(path, *flags[2:])
    whole = volume_of(tomoctl, nikon_file(folder / "b.xtekct"), *flags[2:])
    assert np.array_equal(volume_of(tomoctl, path, *flags), whole)


@pytest.mark.parametrize(("direction", "sense", "files"), [("CC", 1, VIEWS + 1), ("CW", -1, VIEWS)])
def test_bruker_folder(tomoctl, tmp_path, direction, sense, files):
    bruker(tmp_path / "scan", {"Rotation Direction": direction}, sense, files, shift=1.6)
    check_balls(volume_of(tomoctl, "scan"), BRUKER_AXES)
    report = tomoctl.report()
    assert report["settings"]["center"] == pytest.approx(MIDDLE + 1.6, abs=0.15)
    assert report["input"]["projections"] == files
    assert report["metadata"]["scanner"] == "SkyScan1272"


@pytest.mark.parametrize(("true", "stated", "used"), [(4, 4.1, 4.1), (-4, 4.1, -4.1), (0, -4, 0), (4, 1, 4)])
def test_bruker_image_rotation_goes_the_way_of_its_pictures(tomoctl, tmp_path, true, stated, used):
    bruker(tmp_path / "scan", {"Image Rotation": stated}, roll_deg=true, shift=1.6)
    volume, report = volume_of(tomoctl, "scan"), tomoctl.report()
    check_balls(volume, BRUKER_AXES)
    assert report["settings"]["detector_roll"] == pytest.approx(used, abs=0.4 if stated == 1 else 0)
    assert report["warning_codes"] == ["roll_chosen"] and f"roll of {abs(stated)} degrees" in tomoctl.stderr
    assert np.array_equal(volume_of(tomoctl, "scan", "--settings-from", "volume.h5"), volume)


def test_bruker_image_rotation_that_nothing_tells_or_that_the_user_settles(tomoctl, folder):
    path = bruker_file(folder / "a.log", {"Image Rotation": 2})
    (folder / "older.json").write_text('{"settings": {"center_slope": 0.01}}')
    for flags in ["--center-slope", 0.01], ["--settings-from", folder / "older.json"]:
        settings = settings_of(tomoctl, path, *flags)
        assert (settings["center_slope"], settings["detector_roll"]) == (
            0.01,
            0,
        ) and "roll" not in tomoctl.stderr
    for seed, image in enumerate(sorted(folder.glob("bone2????????.tif"))):
        image.unlink()
        tifffile.imwrite(image, np.uint16(np.random.default_rng(seed).poisson(50000, (ROWS, COLUMNS))))
    assert settings_of(tomoctl, path, "--center", MIDDLE)["detector_roll"] == 0
    assert "roll_ignored" in tomoctl.report()["warning_codes"]


def test_bruker_short_scan_of_an_older_model(tomoctl, tmp_path):
    keys = {"Number Of Files": None, "Number of Files": 44, "Reference Intensity": None, "Depth (bits)": 12}
    path = bruker(tmp_path / "scan", keys, files=44, white=4095, shift=-1.2)
    check_balls(volume_of(tomoctl, path, "--center", MIDDLE - 1.2), BRUKER_AXES)


def test_flags_override_the_file_and_flats_its_white_level(tomoctl, folder):
    path = nikon_file(folder / "a.xtekct", {"WhiteLevel": 9, "SrcToObject": 20, "ObjectOffsetX": 1})
    tifffile.imwrite(folder / "open.tif", np.full((ROWS, COLUMNS), 60000, np.uint16))
    flags = ["--flats", folder / "open.tif", "--source-axis", f"{SOURCE_AXIS}mm", "--center", MIDDLE]
    check_balls(volume_of(tomoctl, path, *flags), NIKON_AXES)


@pytest.mark.parametrize(
    ("write", "keys", "flag", "value"),
    [
        (bruker_file, {"Image Rotation": "-90.00000"}, "--detector-roll", 0),
        (bruker_file, {"Rotation Direction": "UP"}, "--rotation", "cw"),
    ],
)
def test_refusal_that_a_flag_lifts(tomoctl, folder, write, keys, flag, value):
    path = write(folder / ("a.xtekct" if write is nikon_file else "a.log"), keys)
    refusal = tomoctl.refusal(path)
    assert next(iter(keys)) in refusal and flag in refusal
    assert settings_of(tomoctl, path, flag, value)[flag[2:].replace("-", "_")] == value
    tomoctl.run("recon", path, "--settings-from", "volume.h5", "-o", "again.h5")


@pytest.mark.parametrize(
    ("write", "keys", "words"),
    [
        (nikon_file, {"ObjectTilt": 89}, "ObjectTilt cannot be right"),
        (nikon_file, {"Increment": 2}, "Increment is 2"),
        (nikon_file, {"Units": "in"}, "Units is 'in'"),
        (nikon_file, {"SrcToObject": None}, "[XTekCT] has no SrcToObject"),
        (nikon_file, {"SrcToObject": "12,5"}, "SrcToObject is '12,5', not a number"),
        (nikon_file, {"SrcToObject": 1e300}, "SrcToObject cannot be right"),
        (nikon_file, {"srctoobject": 13}, "SrcToObject is given twice"),
        (nikon_file, {"ObjectRoll": "nan"}, "ObjectRoll is 'nan'"),
        (nikon_file, {"DetectorPixelSizeY": 0}, "DetectorPixelSizeY must be above 0"),
        (nikon_file, {"AngularStep": 0}, "AngularStep is 0"),
        (nikon_file, {"Projections": 2.5}, "Projections must be a whole number"),
        (nikon_file, {"Projections": 80}, "part 1_0074.tif is missing"),
        (nikon_file, {"DetectorPixelsX": 96}, "36 rows and 96 columns, but they have 36 and 48"),
        (bruker_file, {"Number of connected scans": 3}, "Number of connected scans is 3"),
        (bruker_file, {"Scanning Trajectory": "SPIRAL"}, "Scanning Trajectory is SPIRAL"),
        (bruker_file, {"Number Of Horizontal Offset Positions": 2}, "Horizontal Offset Positions is 2"),
        (bruker_file, {"Flat Field Correction": "OFF"}, "--flats"),
        (bruker_file, {"Filename Prefix": "other"}, "other00000000.tif is missing"),
    ],
)
def test_refusal_names_the_key(tomoctl, folder, write, keys, words):
    assert words in tomoctl.refusal(write(folder / ("a.xtekct" if write is nikon_file else "a.log"), keys))


def test_other_files_are_refused(tomoctl, folder):
    nikon_file(folder / "a.xtekhelixct", section="XTekHelixCT")
    assert "has no Pitch: give --helix-pitch" in tomoctl.refusal(folder)
    assert "save it as UTF-8" in tomoctl.refusal(nikon_file(folder / "b.xtekct", encoding="utf-16"))
    assert "2 scan files: name one, from a.xtekhelixct, b.xtekct" in tomoctl.refusal(folder)
    (folder / "c.log").write_text("3 files copied\n")
    assert "not a SkyScan log" in tomoctl.refusal(folder / "c.log")


def test_a_lost_projection_does_not_shift_the_angles(tomoctl, folder):
    (folder / "bone200000030.tif").unlink()
    assert "bone200000030.tif is missing" in tomoctl.refusal(bruker_file(folder / "a.log"))


def test_one_part_of_connected_scans(tomoctl, folder):
    for image in folder.glob("bone2*.tif"):
        image.rename(folder / image.name.replace("bone2", "bone2~01"))
    keys = {"Filename Prefix": "bone2~01", "Number of connected scans": 2}
    assert "NAME~00.log" in tomoctl.refusal(bruker_file(folder / "bone2.log", keys))
    assert settings_of(tomoctl, bruker_file(folder / "bone2~01.log", keys, "1.0030"))["center_row"] == 16
    assert "one of 2 connected scans" in tomoctl.stderr and "Camera X/Y Ratio is 1.003" in tomoctl.stderr


def test_names_in_a_code_page_and_files_in_a_subfolder(tomoctl, folder):
    (folder / "views").mkdir()
    for image in folder.glob("part*.tif"):
        image.rename(folder / "views" / image.name.replace("part 1", "Stück").replace(".tif", ".TIF"))
    keys = {"Name": "Stück", "InputFolderName": "views", "CoefX2": 0.25}
    for encoding in "latin-1", "utf-8-sig":
        path = nikon_file(folder / "Stück.XTEKCT", keys, encoding=encoding)
        assert settings_of(tomoctl, path, "--center", MIDDLE)["white"] == 60000
        assert "CoefX1" in tomoctl.stderr
    assert pytest.approx(tomoctl.report()["voxel_size_m"]) == PIXEL / MAGNIFICATION / 1000
