"""The workbench's pictures are those of recon, whatever was asked for before."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import files, flaws, night, samples, scans
from support.programs import run, wait_until
from support.workbench import RefusedError, Workbench

PHASE = {"delta_beta": 30, "energy": "25keV", "distance": "20mm", "pixel_size": "2um"}
SHAPE = ["--width", 48, "--height", 24, "--noise", 1, "--rings", 0.01, "--center", 24.25]
CONE = ["--beam", "cone", "--source-axis", "60mm", "--source-detector", "120mm", "--pixel-size", "0.5mm"]


def flags_of(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def recon(daemon, scan, settings):
    output = scan.parent.parent / "wanted.h5"
    daemon.tomoctl("recon", scan, "-o", output, "--force", *flags_of(settings))
    return scans.read_volume(output), files.report_of(output)


def phantom(folder, *flags):
    run("tomoctl", "phantom", "-o", folder / "scan.h5", *SHAPE, *flags)
    return folder / "scan.h5"


def assert_alike(found, wanted, within=2e-4):
    """The pictures have 16 bits."""
    assert found.shape == wanted.shape and np.abs(found - wanted).max() < within * np.ptp(wanted)


def index_of(header):
    step = header["level_step"]
    return (header["position"] // abs(step) * abs(step) - header["top_level"]) // step


def check_slice(bench, daemon, scan, settings, within=2e-4, **fields):
    header, found = bench.draw(scan, settings, **fields)
    volume, report = recon(daemon, scan, settings)
    assert_alike(found[0], volume[index_of(header)], within)
    assert header["settings"]["center"] == pytest.approx(report["settings"]["center"], abs=1e-9), settings
    assert set(header["warning_codes"]) == set(report["warning_codes"]), settings
    return volume


STEPS = [
    {},
    {"center": 22},
    {"center": 22, "filter": "hann", "rings": "vo"},
    {"rings": "auto"},
    {"rings": "auto", "rings_size": 5},
    {"rings": "sorting", "rings_size": 5, **PHASE},
    {"beam_hardening": "1,0.3"},
    {"zingers": 0.02},
    {},
    {"bin": 2, "rows": "3:20", "flip": "both"},
    {"normalize": "air", "flats_before": 4, "frames": "0:44"},
    {"method": "fourier", "roi": "5:30,9:40", "unit": "1/mm", "pixel_size": "2um"},
    {"method": "cgls", "iterations": 3},
    {"center": "auto", "center_slope": 0.02},
    {"detector_roll": 1, "center": 24},
    {"detector_roll": 1},
    {"axis_tilt": 3, "center": 24},
]


@pytest.mark.slow
@pytest.mark.parametrize("whole", ["held", "too_large"])
def test_each_slice_of_a_long_tuning_is_that_of_recon(start_web, each_daemon, start_daemon, folder, whole):
    scan = phantom(folder, "--height", 700 if whole == "too_large" else 24)
    devices = each_daemon.status()["devices"][0]["name"]
    own = (
        each_daemon
        if whole == "held"
        else start_daemon("--gpu-memory", "2GiB", devices=devices, memory="6MiB")
    )
    bench = start_web(own.endpoint, folder, kind=Workbench)
    within = 2e-4 if devices.startswith("host") else 2e-3
    for settings in STEPS if whole == "held" else STEPS[:9]:
        rows = {"rows": "340:360"} if whole == "too_large" else {}
        check_slice(bench, each_daemon, scan, rows | settings, within)
        bench.wait_for_whole(scan, whole)


@pytest.mark.parametrize(
    ("made", "settings"),
    [
        ([], {"flip": "rows", "bin": 2, "roi": "2:20,3:19", "rows": "4:21"}),
        (CONE, {"flip": "both", "slice_range": "3:17"}),
        (["--axis-tilt", 20], {"center": 24.25}),
        ([], {"method": "cgls", "iterations": 3}),
        (CONE, {"method": "cgls", "iterations": 3, "flip": "rows", "slice_range": "2:20"}),
        ([*CONE, "--helix-pitch", "3mm", "--height", 16], {"center": 24.25}),
    ],
    ids=["parallel", "cone", "tilt", "cgls", "cgls_cone", "helix"],
)
def test_the_three_planes_and_the_volume_of_any_geometry(bench, daemon, folder, made, settings):
    scan = phantom(folder, *made)
    volume = check_slice(bench, daemon, scan, settings, 2e-3, position=7)
    top, left = (2, 3) if "roi" in settings else (0, 0)
    assert_alike(bench.draw(scan, settings, view="xz", position=11)[1][:, 0], volume[:, 11 - top], 2e-3)
    assert_alike(
        bench.draw(scan, settings, view="yz", position=14)[1][:, :, 0], volume[:, :, 14 - left], 2e-3
    )
    assert_alike(bench.draw(scan, settings, view="volume")[1], volume, 2e-3)


def test_a_large_volume_is_binned(bench, daemon, folder):
    scan = phantom(
        folder, "--width", 600, "--height", 6, "--projections", 200, "--center", 299.5, "--rings", 0
    )
    settings = {"size": 540, "unit": "1/mm", "pixel_size": "1um", "center": 299.5, "filter": "hann"}
    binned = recon(daemon, scan, settings)[0].reshape(2, 3, 180, 3, 180, 3).mean((1, 3, 5))
    assert scans.relative_error(bench.draw(scan, settings, view="volume")[1], binned) < 0.15
    (scan.parent.parent / "wanted.h5").rename(folder / "volume.h5")
    thinned = scans.read_volume(folder / "volume.h5")[1::3].reshape(2, 180, 3, 180, 3).mean((2, 4))
    assert_alike(bench.draw(folder / "volume.h5", is_volume=True, view="volume")[1], thinned)
    stored = scans.read_volume(folder / "volume.h5")[3]
    header, small = bench.draw(folder / "volume.h5", is_volume=True, max_size=135)
    assert (header["step"], header["full_shape"]) == (4, [1, 540, 540])
    assert_alike(small[0], stored.reshape(135, 4, 135, 4).mean((1, 3)))


@pytest.mark.parametrize("name", ["v.h5", "v.zarr", "v.nrrd", "v.vgi", "v.tif", "slices"])
def test_a_volume_of_any_format_is_listed_and_shown(bench, daemon, folder, name):
    scan = night.write_scan(folder / "scan.h5")
    grey = ["--output-type", "uint16", "--output-range", "-0.1:0.2"]
    daemon.tomoctl("recon", scan, "-o", folder / name, "--center", night.CENTER, "--rows", "1:6", *grey)
    assert {it["name"]: it["kind"] for it in bench.ask("folder", path=folder)["entries"]} == {
        "scan.h5": "scan",
        name: "volume",
    }
    wanted = night.wanted()[1:]
    for view, position, part in (
        ("xy", 4, wanted[3:4]),
        ("xz", 9, wanted[:, 9:10]),
        ("yz", 20, wanted[:, :, 20:21]),
    ):
        header, found = bench.draw(folder / name, is_volume=True, view=view, position=position)
        assert_alike(found, part, 2e-3)
    assert header["levels"] == [1, 6] and header["input"]["path"] == str(scan)


def test_each_time_of_a_series(bench, daemon, folder):
    scan = scans.write_exchange(folder / "scan.h5", night.moving_scan(), night.TURNS)
    settings = {"series": night.VIEWS, "values": "attenuation", "center": 23.8}
    daemon.tomoctl("recon", scan, "-o", folder / "series.h5", *flags_of(settings))
    for time in (3, 0):
        for header, found in (
            bench.draw(scan, settings, time=time),
            bench.draw(folder / "series.h5", is_volume=True, time=time),
        ):
            night.check_state(found, time)
            assert header["times"] == night.STATES


def test_projections_and_sinograms_are_transmission(bench, folder):
    scan, dark = files.exchange(folder / "scan.h5"), files.DARKS.mean(0)
    wanted = (files.DATA - dark) / (files.FLATS.mean(0) - dark)
    header, found = bench.draw(scan, view="projection", position=10)
    assert_alike(found[0], wanted[10])
    assert (header["angle_deg"], header["quantity"]) == (pytest.approx(45), "transmission")
    assert_alike(bench.draw(scan, view="sinogram", position=2)[1][0], wanted[:, 2])
    assert_alike(
        bench.draw(scan, view="sinogram", options={"flats": "none"}, settings={"white": 1e5})[1][0],
        files.DATA[:, 3],
    )


def test_the_findings_are_those_of_check(bench, daemon, folder):
    rng, angles = np.random.default_rng(0), scans.half_turn(90)
    counts = flaws.counts(scans.disc_scan(angles, 4, 96, 47.5), rng) * rng.normal(1, 0.1, (90, 1, 1))
    counts[30] = 1
    scan = scans.write_exchange(
        folder / "scan.h5", np.float32(counts), angles, np.full((2, 4, 96), flaws.WHITE, "f4")
    )
    checked, header = json.loads(daemon.tomoctl("check", scan, "--json").stdout), bench.draw(scan)[0]
    assert {"flicker", "bad_projections"} <= set(checked["warning_codes"])
    assert set(header["warnings"] + header["input"]["warnings"]) == set(checked["warnings"])
    assert "flicker" not in bench.draw(scan, {"normalize": "air"})[0]["warning_codes"]


@pytest.mark.slow
def test_what_a_calibration_finds_is_that_of_recon(bench, daemon, folder):
    scan = phantom(folder, "--width", 96, "--height", 64, "--center", 48, "--detector-roll", 2, "--rings", 0)
    for settings in ({}, {"filter": "hann"}, {"center": 47}, {}):
        check_slice(bench, daemon, scan, {"detector_roll": "auto"} | settings)


def test_a_file_that_changes_is_read_again_and_a_refusal_costs_nothing(bench, folder):
    scan, settings = night.write_scan(folder / "scan.h5"), {"center": night.CENTER}
    assert_alike(bench.draw(scan, settings)[1][0], night.wanted()[3], 2e-3)
    bench.wait_for_whole(scan)
    for wrong, said in (
        ({"centre": 3}, "unknown setting"),
        ({"rows": "9:12"}, "rows"),
        ({"delta_beta": 9}, "energy"),
    ):
        with pytest.raises(RefusedError, match=f"400 .*{said}"):
            bench.draw(scan, wrong)
    assert_alike(bench.draw(scan, settings)[1][0], night.wanted()[3], 2e-3)
    os.replace(night.write_scan(folder / "new.h5", density=2), scan)
    assert_alike(bench.draw(scan, settings)[1][0], night.wanted(2)[3], 2e-3)
    for quarters in (0, 1):
        np.savetxt(folder / "angles.txt", np.degrees(night.ANGLES) + 90 * quarters)
        found = bench.draw(scan, settings, options={"angles": "angles.txt"})[1][0]
        assert_alike(found, np.rot90(night.wanted(2)[3], quarters), 2e-3)


def test_a_scan_that_was_evicted_or_lost_with_its_daemon_is_sent_again(start_web, start_daemon, folder):
    daemon = start_daemon(memory="8MiB")
    bench, scan = start_web(daemon.endpoint, folder, kind=Workbench), phantom(folder, "--height", 300)
    first = bench.draw(scan)[1]
    bench.wait_for_whole(scan)
    assert np.array_equal(bench.draw(scan)[1], first)
    client, shape = daemon.client(), {"frames": 100, "rows": 100, "columns": 250, "pixel_type": "uint16"}
    opened = client.call("open_scan", **shape)
    assert opened["evicted"]
    client.call("delete_scan", scan=opened["scan"])
    assert np.array_equal(bench.draw(scan)[1], first)
    daemon.process.kill()
    bench.wait_for_health(503)
    with pytest.raises(RefusedError, match="503"):
        bench.draw(scan)
    start_daemon("--listen", daemon.endpoint, memory="8MiB")
    bench.wait_for_health(200)
    assert np.array_equal(bench.draw(scan)[1], first)


@pytest.mark.threads
def test_a_change_cancels_the_one_before(bench, daemon, folder):
    scan = phantom(folder, "--width", 256, "--center", 128)
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(
            bench.draw, scan, {"method": "sirt", "iterations": 10000, "size": 1000}, channel="a"
        )
        wait_until(
            lambda: any(job["state"] == "running" and job["slices"] == 1 for job in daemon.status()["jobs"])
        )
        assert bench.draw(scan, channel="a")[0]["settings"]["method"] == "fbp"
        with pytest.raises(RefusedError, match="409"):
            endless.result()


def test_a_live_scan_has_true_slices(bench, daemon):
    rig, client = samples.noisy(scans.disc_scan(night.ANGLES, 12, 32, 16.25)), daemon.client()
    scan = client.open_scan(rig, night.ANGLES, settings={"values": "attenuation"})
    client.send(scan, rig)
    client.call("end_scan", scan=scan)
    header, found = bench.draw(scan=scan, settings={"rings": "sorting", "rings_size": 5}, position=1)
    volume, report = client.reconstruct(
        rig, night.ANGLES, values="attenuation", rings="sorting", rings_size=5
    )[:2]
    assert_alike(found[0], volume[1])
    assert header["settings"]["center"] == pytest.approx(report["settings"]["center"], abs=1e-9)


def test_tuning_a_live_scan_leaves_the_centre_of_later_jobs_alone(bench, daemon):
    frames, client = scans.disc_scan(night.ANGLES, 12, 64, 34.25), daemon.client()
    scan = client.open_scan(frames, night.ANGLES, settings={"values": "attenuation"})
    client.send(scan, frames)
    client.call("end_scan", scan=scan)
    assert bench.draw(scan=scan, settings={"columns": "0:24", "rows": "0:2"})[0]["settings"]["center"] < 24
    job = client.call("open_job", scan=scan)["job"]
    client.call("read_job", job=job)
    assert client.event()[0]["settings"]["center"] == pytest.approx(34.25, abs=0.2)
