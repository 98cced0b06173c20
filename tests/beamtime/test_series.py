"""A volume for each window of a scan of many turns."""

import json

import h5py
import numpy as np
import pytest
import SimpleITK
import tifffile
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader

from support import scans
from support.files import Tomoctl, report_of
from support.night import STATES, TURNS, VIEWS, check_state, moving_scan, summary
from support.programs import run, wait_until
from support.service import Save

SCAN = moving_scan()
PLAIN = ["--values", "attenuation"]
SETTINGS = {"values": "attenuation"}


@pytest.fixture
def scan(tmp_path):
    return scans.write_exchange(tmp_path / "scan.h5", SCAN, TURNS)


@pytest.mark.threads
def test_each_state_is_in_its_place_with_one_centre_and_one_range(each_daemon, scan, tmp_path):
    tomoctl = Tomoctl(each_daemon, tmp_path)
    series = tomoctl.volume(
        scan, *PLAIN, "--series", VIEWS, "--output-type", "uint16", "--output-range", "auto", center="auto"
    )
    report = tomoctl.report()
    low, high = report["settings"]["output_range"]
    assert series.shape == (STATES, 3, 48, 48) and report["warning_codes"] == []
    assert report["settings"]["center"] == pytest.approx(23.8, abs=0.1) and report["series"] == {
        "first_frame": 0,
        "frames": VIEWS,
        "step": VIEWS,
    }
    for state, volume in enumerate(series):
        check_state(volume, state, low, (high - low) / 65535)


@pytest.mark.parametrize(
    "flags", ["--series 48:20 --frames 7:200", "--series 48:96 --rows 1:", "--series 96 --mask-from mask.tif"]
)
def test_a_window_is_what_its_frames_alone_would_give(tomoctl, tmp_path, flags):
    counts = np.round(30000 * np.exp(-SCAN)).astype(np.uint16)
    counts[100] = 0
    flats = np.repeat(np.uint16([29000, 31000]), 3 * 48).reshape(2, 3, 48)
    scan = scans.write_exchange(tmp_path / "scan.h5", counts, TURNS, flats)
    tifffile.imwrite(tmp_path / "mask.tif", np.tri(48, dtype=np.uint8))
    flags = [*flags.split(), "--flats-before", 1]
    series = tomoctl.volume(scan, *flags, center=23.8)
    assert tomoctl.report()["left_out"]["projections"] == [100]
    windows = tomoctl.report()["series"]
    with h5py.File(tmp_path / "volume.h5") as file:
        firsts = file["exchange/t"][:].astype(int)
    assert list(firsts) == list(
        range(windows["first_frame"], 241 - windows["frames"] - 40 * ("--frames" in flags), windows["step"])
    )
    for first, volume in zip(firsts, series, strict=True):
        alone = tomoctl.volume(
            scan, *flags, "--series", "none", "--frames", f"{first}:{first + windows['frames']}", center=23.8
        )
        assert scans.relative_error(volume, alone) < 1e-5


def test_frames_are_sent_once_if_there_is_room_and_else_for_each_window(start_daemon, tmp_path):
    scan = scans.write_exchange(tmp_path / "scan.h5", moving_scan(rows=40), TURNS)
    results = []
    for memory in "16MiB", "1MiB":
        tomoctl = Tomoctl(start_daemon(memory=memory), tmp_path)
        results.append(
            (tomoctl.volume(scan, *PLAIN, "--series", "48:24", center=23.8), tomoctl.report()["scan"])
        )
    assert np.allclose(results[0][0], results[1][0], atol=1e-7) and [
        scans_opened for _, scans_opened in results
    ] == [1, 9]


def read_nrrd(path):
    return np.moveaxis(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)), -1, 0)


def read_tiff(path):
    with tifffile.TiffFile(path) as file:
        assert file.series[0].axes == "TZYX"
        return file.asarray()


def read_zarr(path):
    (image,) = Reader(parse_url(path))()
    assert [axis["name"] for axis in image.metadata["axes"]] == list("tzyx") and image.data[1].shape == (
        STATES,
        2,
        24,
        24,
    )
    assert np.allclose(
        image.data[1][3, 0],
        np.asarray(image.data[0][3, :2]).reshape(2, 24, 2, 24, 2).mean((0, 2, 4)),
        atol=1e-8,
    )
    return np.asarray(image.data[0])


def read_folder(path):
    return tifffile.imread(sorted(path.iterdir())).reshape(STATES, 3, 48, 48)


@pytest.mark.parametrize(
    ("output", "read"),
    [
        ("v.nrrd", read_nrrd),
        ("v.tif", read_tiff),
        ("v.ome.tif", read_tiff),
        ("v.zarr --pyramid", read_zarr),
        ("v/", read_folder),
        ("v.h5 --compress", scans.read_volume),
    ],
)
def test_formats_hold_it_and_convert_reads_it(tomoctl, scan, tmp_path, output, read):
    wanted = tomoctl.volume(scan, *PLAIN, "--series", VIEWS, center=23.8)
    name, *flags = output.split()
    run("tomoctl", "convert", "volume.h5", "-o", name, *flags, cwd=tmp_path)
    assert np.array_equal(read(tmp_path / name), wanted)
    run("tomoctl", "convert", name, "-o", "back.h5", "--slice-range", "1:", cwd=tmp_path)
    assert np.array_equal(scans.read_volume(tmp_path / "back.h5"), wanted[:, 1:])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--series 300", "windows of 300 frames, but there are 240"),
        ("--series 48:0", "series must be"),
        ("--series half", "series must be"),
        ("--series 48 --parts", "cannot hold a series"),
        ("--series 48 --helix-pitch 1um --pixel-size 1um", "takes no series"),
    ],
)
def test_mistakes(tomoctl, scan, flags, said):
    assert said in tomoctl.refusal(scan, *PLAIN, *flags.split())


def test_more_frames_than_one_job_takes(tomoctl, tmp_path):
    angles = np.arange(70000) * np.pi / 700
    frames = np.tile(scans.disc_scan(angles[:1400], 1, 16, 7.5), (50, 1, 1))
    scan = scans.write_exchange(tmp_path / "long.h5", frames, angles)
    series = tomoctl.volume(scan, *PLAIN, "--series", "700:34650", center="auto")
    assert len(series) == 3 and scans.relative_error(series[2], series[0]) < 0.01


def test_save_makes_a_series_of_a_held_scan_by_its_own_settings(client, daemon, tmp_path):
    with Save(daemon.endpoint, tmp_path, "--count", 1, "--report") as save:
        settings = SETTINGS | {
            "series": str(VIEWS),
            "output_type": "uint16",
            "output_range": "auto",
            "center": 23.8,
        }
        scan = client.open_scan(SCAN, TURNS, name="foam", settings=settings)
        client.send(scan, SCAN)
        client.call("end_scan", scan=scan)
        assert save.process.wait(60) == 0, save.log()
    low, high = report_of(tmp_path / "foam.h5")["settings"]["output_range"]
    for state, volume in enumerate(scans.read_volume(tmp_path / "foam.h5")):
        check_state(volume, state, low, (high - low) / 65535)
    assert (
        summary(tmp_path)["foam"]["status"] == "ok"
        and (tmp_path / "index.html").read_text().count("<img") == 3
    )


def send_state(client, ring, state):
    frames = slice(state * VIEWS, (state + 1) * VIEWS)
    client.send(ring, SCAN[frames], frames.start, angles_rad=list(TURNS[frames]))


def test_save_writes_each_window_of_a_ring_once_even_if_it_is_killed(client, daemon, tmp_path):
    flags = ["--series", VIEWS, "--output-type", "uint16", "--output-range", "-0.01:0.06"]
    with Save(daemon.endpoint, tmp_path, *flags) as save:
        ring = client.open_scan(SCAN[: 3 * VIEWS], kind="ring", name="foam", settings=SETTINGS)
        for state in range(2):
            send_state(client, ring, state)
            save.wait_for("wrote", state + 1)
    send_state(client, ring, 2)
    with Save(daemon.endpoint, tmp_path, *flags, "--count", 3) as save:
        for state in range(3, STATES):
            save.wait_for("wrote", state - 2)
            send_state(client, ring, state)
        assert save.process.wait(60) == 0, save.log()
        assert save.written() == [f"foam_t{state:06}" for state in range(STATES)]
    centers = {report_of(path)["settings"]["center"] for path in tmp_path.glob("*.h5")}
    assert len(centers) == 1 and centers.pop() == pytest.approx(23.8, abs=0.1)
    for state in range(STATES):
        check_state(scans.read_volume(tmp_path / f"foam_t{state:06}.h5"), state, -0.01, 0.07 / 65535)


def test_windows_that_a_ring_has_lost_are_named(client, daemon, tmp_path):
    flags = ["--series", VIEWS, "--center", 23.8, "--output-type", "uint8", "--output-range", "auto"]
    ring = client.open_scan(SCAN[:VIEWS], kind="ring", name="foam", settings=SETTINGS)
    send_state(client, ring, 0)
    with Save(daemon.endpoint, tmp_path, *flags) as save:
        wait_until(save.written)
    for state in range(1, 4):
        send_state(client, ring, state)
    with Save(daemon.endpoint, tmp_path, *flags, "--count", 3) as save:
        assert save.process.wait(60) == 1 and "2 windows are not saved, from number 1" in save.log()
        assert save.written() == ["foam_t000000", "foam_t000003"]
    assert (
        len({json.dumps(report_of(path)["settings"]["output_range"]) for path in tmp_path.glob("*.h5")}) == 1
    )
