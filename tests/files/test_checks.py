"""The look at a scan in files and in the daemon, what files state of their frames, and `tomoctl check`."""

import json
import shutil

import h5py
import numpy as np
import pytest
import tifffile

from support import files, rods, scans
from support.programs import measured
from support.rods import DARK, HALF, WHITE, calibration, counts, sinogram
from support.scans import relative_error

ROWS, CENTER = 4, 45.25
# Each row is a little denser than the last.
ATTENUATION = sinogram(HALF, center=CENTER)[:, None] * (1 + np.arange(ROWS) / 4)[:, None]
DATA = (WHITE * np.exp(-ATTENUATION) + DARK).round().astype("uint16")
FLATS, DARKS = np.full((4, ROWS, 96), WHITE + DARK, "uint16"), np.full((4, ROWS, 96), DARK, "uint16")
TRUTH = np.array([scans.fbp(ATTENUATION[:, row], HALF, CENTER) for row in range(ROWS)])
DETECTOR = "instrument/detector/"


def exchange(tomoctl, data=DATA, flats=FLATS, darks=DARKS, name="scan.h5", **options):
    return scans.write_exchange(tomoctl.folder / name, data, HALF, flats, darks, **options)


def nxtomo(tomoctl, frames=None, keys=None, more=()):
    frames = np.concatenate([DARKS, FLATS, DATA]) if frames is None else frames
    keys = np.repeat([2, 1, 0], [4, 4, len(DATA)]) if keys is None else np.asarray(keys)
    degrees = np.zeros(len(keys))
    degrees[keys == 0] = np.degrees(HALF)
    parts = {"definition": "NXtomo", f"{DETECTOR}data": frames, f"{DETECTOR}image_key": keys}
    parts |= {"sample/rotation_angle": degrees, **dict(more)}
    (tomoctl.folder / "scan.nx").unlink(missing_ok=True)
    return files.write(tomoctl.folder / "scan.nx", {f"entry/{name}": part for name, part in parts.items()})


def error_of(tomoctl, path, *flags, center=CENTER, truth=TRUTH):
    return relative_error(tomoctl.volume(path, *flags, center=center), truth)


def codes(tomoctl):
    return tomoctl.report()["input"]["warning_codes"] + tomoctl.report()["warning_codes"]


@pytest.mark.parametrize("options", [{}, {"chunks": (2, ROWS, 96), "compression": "gzip"}])
def test_bad_frames_are_left_out_and_named(tomoctl, options):
    data, flats, darks = DATA.copy(), FLATS.copy(), DARKS.copy()
    data[40:42], flats[1], darks[3] = DARK, 0, FLATS[0]
    path = exchange(tomoctl, data, flats, darks, **options)
    volume = tomoctl.volume(path, center=CENTER)
    assert relative_error(volume, TRUTH) < 0.04 and "(40:42)" in tomoctl.stderr
    assert codes(tomoctl) == ["bad_projections", "bad_flats", "bad_darks"]
    assert tomoctl.report()["left_out"] == {"projections": [40, 41], "flats": [1], "darks": [3]}
    shutil.copy(tomoctl.folder / "volume.h5", tomoctl.folder / "first.h5")
    assert np.array_equal(tomoctl.volume(path, "--settings-from", "first.h5", center=CENTER), volume)
    assert error_of(tomoctl, path, "--bad-frames", "keep") > 0.2 and "bad_flats" in codes(tomoctl)


def test_swapped_flats_and_darks(tomoctl):
    assert error_of(tomoctl, exchange(tomoctl, flats=DARKS, darks=FLATS)) < 1e-3
    assert codes(tomoctl) == ["flats_darks_swapped"]


@pytest.mark.parametrize(("code", "scan"), rods.contradictions().items())
def test_a_geometry_that_the_data_contradict_is_named(tomoctl, code, scan):
    frames, theta, settings = scan
    path = scans.write_exchange(
        tomoctl.folder / "scan.h5", frames, theta, **calibration(rows=frames.shape[1])
    )
    tomoctl.run("recon", path, "-o", "volume.h5", *rods.flags_for(settings))
    assert codes(tomoctl) == [code]


def test_the_daemon_looks_at_a_held_scan_that_no_client_has(each_client):
    data = (counts(sinogram(HALF)) - DARK).astype("uint16")
    data[17] = 3
    scan = each_client.open_scan(data, HALF)
    each_client.send(scan, data)
    each_client.call("end_scan", scan=scan)

    def run(**settings):
        return each_client.read(each_client.open_job(scan, center=47.5, **{"white": WHITE, **settings}))

    mended, report = run()
    assert "(17)" in report["warnings"][0] and report["left_out"]["projections"] == [17]
    assert run(white=2 * WHITE)[1]["warning_codes"] == ["bad_projections", "air_level"]
    assert run(checks="none")[1]["warning_codes"] == []
    volume, report = run(exclude_frames="17")
    assert report["warning_codes"] == [] and report["missing_frames"] == 0
    assert np.array_equal(mended, volume)
    normalized = run(exclude_frames="17", white=2 * WHITE, normalize="air")[0]
    assert relative_error(normalized, volume) < 0.02


def test_on_a_bare_streamed_scan_the_daemon_only_warns(client):
    data = (counts(sinogram(HALF)) - DARK).astype("uint16")
    data[17] = 3
    scan = client.open_scan(data, HALF, kind="streamed")
    job = client.open_job(scan, center=47.5, white=WHITE)
    client.send(scan, data)
    report = client.read(job)[1]
    assert report["warning_codes"] == ["bad_projections"] and report["settings"]["exclude_frames"] == "none"
    assert "(17)" in report["warnings"][0] and "exclude_frames" in report["warnings"][0]


def test_check_prints_the_scan_and_its_findings(tomoctl):
    assert "No findings." in tomoctl.run("check", exchange(tomoctl)).stdout
    path = exchange(tomoctl, flats=2 * FLATS)
    text = tomoctl.run("check", path).stdout
    assert "120 of 4 rows x 96 columns" in text and "air_level: " in text and "normalize air" in text
    found = json.loads(tomoctl.run("check", path, "--json").stdout)
    assert (found["flats"], found["beam"], found["warning_codes"]) == (4, "parallel", ["air_level"])
    assert found["center"] == pytest.approx(CENTER, abs=0.2)
    assert found["last_angle_deg"] == pytest.approx(178.5)


@pytest.mark.parametrize(
    ("name", "flags", "findings"),
    [
        ("aps-tooth/tooth.h5", "", []),
        ("neutron-360-rings/sinogram_360_neutron_image.tif", "--angles 0:360 --white 46900", []),
        ("dls-k11-nexus/k11-18014.nxs", "", ["air_level"]),
        # Its air is at 0.69 of its flat.
        (
            "dls-tiff-stack/tiffs",
            "--angles 0:182 --flats {0}/flat_00001.tiff --darks {0}/dark_00001.tiff",
            ["air_level"],
        ),
    ],
)
def test_measured_scans_lose_no_frame(tomoctl, name, flags, findings):
    path = measured(name)
    found = json.loads(tomoctl.run("check", path, "--json", *flags.format(path.parent).split()).stdout)
    assert found["left_out"] == {"projections": [], "flats": [], "darks": []}
    others = ("angles_guessed", "center_doubtful", "repaired_pixels")
    assert [code for code in found["warning_codes"] if code not in others] == findings


@pytest.mark.parametrize(
    ("stated", "flip"),
    [
        ({"x_flipped": True, "y_flipped": False}, "columns"),
        ({"y_flipped": True}, "rows"),
        ({"transformations/rx": 180, "transformations/ry": 0}, "rows"),
        ({"transformations/rx": 180, "transformations/ry": 180}, "both"),
        ({"transformations/ry": 0, "transformations/rz": 180}, "columns"),
    ],
)
def test_flips_are_undone(tomoctl, stated, flip):
    axes = {"columns": (2,), "rows": (1,), "both": (1, 2)}[flip]
    frames = np.concatenate([DARKS, FLATS, np.flip(DATA, axes)])
    path = nxtomo(tomoctl, frames, more={DETECTOR + name: value for name, value in stated.items()})
    center = 95 - CENTER if 2 in axes else CENTER
    assert error_of(tomoctl, path, center=center) < 1e-3 and codes(tomoctl) == []
    assert error_of(tomoctl, path, "--flip", "none", center=center) > 0.1
    first = 3 if 1 in axes else 0
    assert error_of(tomoctl, path, "--rows", "0:1", center=center, truth=TRUTH[first : first + 1]) < 1e-3
    assert tomoctl.report()["first_slice"] == first


def test_a_typed_flip_overrides_the_file_unless_it_is_auto(tomoctl):
    path = nxtomo(tomoctl, more={f"{DETECTOR}y_flipped": True})
    assert error_of(tomoctl, path, "--flip", "none") < 1e-3
    assert error_of(tomoctl, path, "--flip", "auto", truth=TRUTH[::-1]) < 1e-3
    assert json.loads(tomoctl.run("check", path, "--json").stdout)["flip"] == "rows"


def test_transpose(tomoctl):
    path = exchange(tomoctl, *(stack.transpose(0, 2, 1) for stack in (DATA, FLATS, DARKS)))
    assert error_of(tomoctl, path, "--transpose") < 1e-3


def test_gaps_and_masked_pixels_are_repaired(tomoctl):
    frames, mask = np.concatenate([DARKS, FLATS, DATA]), np.zeros((ROWS, 96), "uint32")
    frames[:, :, 70], frames[8:, 1, 20], mask[1, 20] = 65535, 9000, 16
    stated = {f"{DETECTOR}saturation_value": 60000, f"{DETECTOR}pixel_mask": mask}
    assert error_of(tomoctl, nxtomo(tomoctl, frames, more=stated)) < 0.02
    assert tomoctl.report()["repaired_pixels"] == (ROWS + 1) * len(DATA)
    tomoctl.volume("scan.nx", "--white", WHITE, center=CENTER)
    assert codes(tomoctl) == ["pixel_mask_ignored", "repaired_pixels"]
    tomoctl.volume(nxtomo(tomoctl, frames), "--no-data", 9000, center=CENTER)
    assert tomoctl.report()["repaired_pixels"] >= len(DATA)


def test_an_aborted_scan_gives_what_it_has(tomoctl):
    whole = tomoctl.volume(nxtomo(tomoctl), "--frames", "0:115", center=CENTER)
    path = nxtomo(tomoctl, np.concatenate([DARKS, FLATS, DATA[:115]]))
    assert error_of(tomoctl, path, truth=whole) == 0 and codes(tomoctl) == ["aborted_scan"]


def test_a_stage_that_moves_between_projections_is_named(tomoctl):
    away_for_flats = np.repeat([0, 5, 0], [4, 4, len(DATA)])
    tomoctl.volume(nxtomo(tomoctl, more={"sample/x_translation": away_for_flats}), center=CENTER)
    assert codes(tomoctl) == []
    tomoctl.volume(nxtomo(tomoctl, more={"sample/z_translation": np.arange(128)}), center=CENTER)
    assert codes(tomoctl) == ["translation_ignored"]


@pytest.mark.parametrize("by_monitor", [False, True])
def test_the_beam_is_followed_between_series_of_flats(tomoctl, by_monitor):
    keys = np.repeat([2, 1, 0, 1, 0, 1], [1, 2, 40, 2, 80, 2])
    time = np.cumsum(keys == 0) - np.where(keys == 0, 1, 0.5)
    pattern = (
        0.1 * np.sin(np.arange(96) / 3) * np.interp(time, [-0.5, 39.5, 119.5], [0, 1, -1])[:, None, None]
    )
    monitor = 1 + by_monitor * np.random.default_rng(1).uniform(-0.1, 0.1, len(keys))
    light = WHITE * (1 + pattern) * (monitor * (keys != 2))[:, None, None] * np.ones((ROWS, 1))
    light[keys == 0] *= np.exp(-ATTENUATION)
    path = nxtomo(tomoctl, (light + DARK).round().astype("uint16"), keys, {"control/data": monitor})
    flags = ["--normalize", "monitor"] * by_monitor
    assert error_of(tomoctl, path, *flags) < 1e-3 and codes(tomoctl) == []
    shutil.copy(tomoctl.folder / "volume.h5", tomoctl.folder / "first.h5")
    assert error_of(tomoctl, path, "--settings-from", "first.h5") < 1e-3
    assert error_of(tomoctl, path, "--flats-before", "none") > 0.01
    assert "control/data" in tomoctl.refusal(exchange(tomoctl), "--normalize", "monitor")


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("a.csv", "Projection,Angle (deg),Monitor", "{0},{1},41000"),
        ("a.csv", '"file";"theta [rad]"', "p{0}.tif;{2}"),
        ("a.txt", "# index  rotation (deg)  time (s)", "{0}  {1}  0.5"),
        ("a.ang", "Proj\tAngle(deg)", "{0}: {1}"),
        ("a_ctdata.txt", "Projections\tFrames\n120\t1\nProjection\tAngle(deg)\tTime(s)", "{0}\t{1}\t3"),
    ],
)
def test_angles_in_a_table(tomoctl, name, header, line):
    count = len(HALF) + (not name.startswith("a.") or name.endswith("ang"))  # Nikon's close the turn
    lines = [line.format(i + 1, 1.5 * i, np.radians(1.5 * i)) for i in range(count)]
    (tomoctl.folder / name).write_text("\r\n".join([header, *lines, ""]))
    assert error_of(tomoctl, exchange(tomoctl), "--angles", name) < 1e-3


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("Set angle,True angle\n0,0\n1,1\n", "2 of its columns"), ("No,Angle\n1,0\n2,1,5\n", "'2,1,5'")],
)
def test_a_table_in_doubt_is_refused(tomoctl, text, complaint):
    (tomoctl.folder / "a.csv").write_text(text)
    assert complaint in tomoctl.refusal(exchange(tomoctl), "--angles", "a.csv")


def test_names_with_an_angle_and_a_running_number(tomoctl):
    order = np.arange(len(HALF)) * 49 % len(HALF)
    (tomoctl.folder / "scan").mkdir()
    for number, view in enumerate(order):
        tifffile.imwrite(tomoctl.folder / f"scan/run7_{view / 4}_{number:03}.tif", DATA[view] - DARK)
    np.savetxt(tomoctl.folder / "angles.txt", 1.5 * order)
    flags = ["--white", WHITE, "--angles"]
    assert "--sort-by number" in tomoctl.refusal("scan", *flags, "angles.txt")
    assert error_of(tomoctl, "scan", *flags, "angles.txt", "--sort-by", "number") < 1e-3
    assert error_of(tomoctl, "scan", *flags, "0:180", "--sort-by", "name") < 1e-3


@pytest.mark.parametrize("options", [{}, {"bigtiff": True, "byteorder": ">"}])
def test_compressed_pages_are_found_and_their_orientation_named(tomoctl, options):
    turned = [(274, "H", 1, 4, False)]
    tifffile.imwrite(
        tomoctl.folder / "scan.tif",
        DATA - DARK,
        photometric="minisblack",
        compression="zlib",
        extratags=turned,
        **options,
    )
    assert error_of(tomoctl, "scan.tif", "--white", WHITE, "--angles", "0:180") < 1e-3
    assert codes(tomoctl) == ["orientation_ignored"]


def test_a_format_that_is_not_read_is_named(tomoctl):
    (tomoctl.folder / "scan.txrm").write_bytes(bytes(range(100)))
    assert "ZEISS" in tomoctl.refusal("scan.txrm")


def test_another_scan_takes_only_what_was_chosen(tomoctl):
    narrow = scans.write_exchange(
        tomoctl.folder / "narrow.h5", counts(sinogram(HALF, 64)), HALF, **calibration(64)
    )
    wide = exchange(tomoctl)
    for path, size in ((narrow, 0.65), (wide, 1.3)):
        files.write(path, {"measurement/instrument/detector/pixel_size": size}, pixel_size="um")
    tomoctl.run("recon", narrow, "-o", "tuned.h5", "--filter", "hann")
    tuned = files.report_of(tomoctl.folder / "tuned.h5")

    def settings(source, stored):
        tomoctl.run("recon", source, "-o", "volume.h5", "--force", "--settings-from", stored)
        return tomoctl.report()["settings"]

    used = settings(wide, "tuned.h5")
    assert (used["filter"], used["size"], used["rows"], used["pixel_size"]) == ("hann", 96, "0:4", "1.3e-06m")
    assert used["center"] == pytest.approx(CENTER, abs=0.2)
    assert tomoctl.report()["input"]["chosen"] == {"filter": "hann"}
    # The same scan is known under another name.
    assert settings(narrow.rename(tomoctl.folder / "moved.h5"), "tuned.h5") == tuned["settings"]
    assert "center_confidence" not in tomoctl.report()

    del tuned["input"]["chosen"], tuned["input"]["fingerprint"]
    with h5py.File(tomoctl.folder / "older.h5", "w") as file:
        file["process/tomod/report"] = json.dumps(tuned)
    assert settings(wide, "older.h5")["size"] == 64
    assert tomoctl.report()["input"]["warning_codes"] == 3 * ["stored_crops"] + ["stored_overrides"]
