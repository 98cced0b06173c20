"""Forward projection, SIRT, CGLS and support masks, through the daemon."""

import os
import signal

import numpy as np
import pytest

from support.programs import wait_until
from support.scans import disc_scan, disc_sinogram, grid, half_turn, relative_error
from support.volumes import open_volume, project, shepp_logan
from support.wire import Refused


def disc_voxels(size, x, y, radius):
    """A disc of density one, with each voxel's share of it."""
    across, up = grid(8 * size)
    inside = np.hypot(across / 8 - x, up / 8 - y) <= radius
    return inside.reshape(size, 8, size, 8).mean((1, 3)).astype(np.float32)


@pytest.mark.parametrize("precision", ["mixed", "single"])
def test_a_disc_projects_as_it_should_at_every_angle(each_client, precision):
    angles = np.radians([0, 7, 30, 44.9, 45, 45.1, 90, 135, 200, 315, -100])
    volume = disc_voxels(128, 9.3, -5.6, 45)[None]
    found, report = project(each_client, volume, angles, 150, center=70.7, precision=precision)
    wanted = disc_sinogram(angles, 150, 70.7, [(1, 9.3, -5.6, 45)], scale=1)
    assert found.shape == (1, 11, 150) and report["kernels"] == ["joseph"] and report["warnings"] == []
    assert max(relative_error(*view) for view in zip(found[0], wanted, strict=True)) < 0.01


def test_projection_takes_rows_units_senses_and_types(each_client):
    volume = np.random.default_rng(1).integers(0, 200, (7, 21, 34), np.uint8)
    angles = half_turn(9)
    wanted, _ = project(each_client, volume.astype(np.float32), angles, precision="single")
    assert wanted[:, 0] == pytest.approx(volume.sum(1), rel=1e-6)
    settings = {"rows": "2:5", "unit": "1/cm", "pixel_size": "20um", "output_type": "float16"}
    found, report = project(each_client, volume, -angles, rotation="ccw", precision="single", **settings)
    assert report["first_slice"] == 2 and found.dtype == np.float16
    assert relative_error(found, wanted[2:5] * 0.002) < 5e-4


def test_a_voxel_without_a_value_is_repaired(each_client):
    volume = np.ones((2, 9, 9), np.float32)
    volume[1, 4, 4] = np.nan
    found, report = project(each_client, volume, [0])
    assert report["repaired_pixels"] == 1 and found == pytest.approx(9)


@pytest.mark.parametrize(("blur", "shortfall"), [(0, 0.063), (3, 0.0011)], ids=["noise", "smooth"])
def test_projection_and_plain_back_projection_are_nearly_adjoint(each_client, blur, shortfall):
    """As docs/iterative.md states it: <x, By> over <Ax, y>, with y = Ax so that neither is small."""
    angles = half_turn(100)
    spectrum = np.fft.fft2(np.random.default_rng(1).normal(size=(96, 96)))
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(96)] * 2))
    x = np.fft.ifft2(spectrum * np.exp(-2 * (np.pi * blur * frequency) ** 2)).real.astype(np.float32)
    y, _ = project(each_client, x[None], angles)
    back, _ = each_client.reconstruct(y.transpose(1, 0, 2), angles, center=47.5, filter="none", mask="none")
    ratio = np.vdot(x, back[0] * len(angles) / np.pi) / np.vdot(y, y)
    assert 1 - ratio == pytest.approx(shortfall, rel=0.2)


def test_sirt_halves_the_error_of_fbp_from_45_views(each_client):
    angles = half_turn(45)
    truth, sinogram = shepp_logan(256, angles)
    fbp, _ = each_client.reconstruct(sinogram[:, None], angles, center=127.5)
    settings = {"center": 127.5, "method": "sirt", "iterations": 200, "nonnegative": True}
    sirt, report = each_client.reconstruct(sinogram[:, None], angles, **settings)
    assert relative_error(sirt[0], truth) < 0.5 * relative_error(fbp[0], truth)
    assert sirt.min() == 0
    again, _ = project(each_client, sirt, angles)
    assert len(report["residuals"]) == 200
    assert report["residuals"][-1] == pytest.approx(relative_error(again[0], sinogram), rel=0.02)


@pytest.mark.parametrize(("method", "iterations"), [("sirt", 100), ("cgls", 20)])
def test_each_slice_converges_whatever_its_magnitude(each_client, method, iterations):
    angles = half_turn(60)
    scales = np.array([1, 1e-8, 0, 1e8, 3], np.float32)
    scan = disc_scan(angles, 1, 48, 22.7) * scales[:, None]
    volume, report = each_client.reconstruct(scan, angles, center=22.7, method=method)
    assert report["settings"]["iterations"] == iterations
    assert np.all(np.diff(report["residuals"]) <= 0) and report["residuals"][-1] < 0.02
    x, y = grid(48)
    assert volume[0][np.hypot(x - 1, y + 8) < 4].mean() == pytest.approx(0.01, rel=0.01)
    assert not volume[2].any() and not volume[0][np.hypot(x, y) > 24].any()
    for z in (1, 3, 4):
        assert relative_error(volume[z] / scales[z], volume[0]) < 0.01


def test_iterations_follow_the_corrections_and_the_output_settings(each_client):
    angles = half_turn(50)
    scan = np.concatenate([disc_scan(angles, 1, 64, 30 + 0.2 * row) for row in range(12)], 1)
    settings = {"center": 30, "center_row": 0, "center_slope": 0.2, "method": "cgls", "iterations": 8}
    plain, _ = each_client.reconstruct(scan, angles, **settings)
    assert relative_error(plain[11], plain[0]) < 0.02
    counts = (1000 * np.exp(-scan)).astype(np.float32)
    output = {"unit": "1/mm", "pixel_size": "10um", "output_type": "uint16", "output_range": "-5:5"}
    stored, _ = each_client.reconstruct(counts, angles, white=1000, **settings, **output)
    assert relative_error(stored / 6553.5 - 5, 100 * plain) < 2e-3


@pytest.mark.parametrize("method", ["fbp", "sirt", "cgls"])
def test_a_support_mask(each_client, method):
    angles = half_turn(6)
    truth = disc_voxels(40, 4, -3, 9)
    mask = np.stack([truth > 0, np.ones_like(truth, bool)]).astype(np.uint8) * 7
    projections = (
        disc_sinogram(angles, 40, 19.5, [(1, 4, -3, 9)], scale=1).astype(np.float32)[:, None].repeat(2, 1)
    )
    scan = each_client.open_scan(projections, angles, settings={"values": "attenuation", "center": 19.5})
    each_client.send(scan, projections)

    def make(support):
        job = each_client.call(
            "open_job", scan=scan, mask_from=open_volume(each_client, support), settings={"method": method}
        )
        each_client.call("read_job", job=job["job"])
        return each_client.read(job["job"])[0]

    masked, free = make(mask)
    assert not masked[truth == 0].any() and free[truth == 0].any()
    if method == "fbp":
        assert np.array_equal(masked[truth > 0], free[truth > 0])
    else:
        assert relative_error(masked, truth) < 0.5 * relative_error(free, truth)
    assert np.array_equal(make(mask[:1]), [masked, masked])
    for wrong, words in (
        (mask[:, :39], "the mask's slices are 39 x 40, but the job's are 40 x 40"),
        (mask[[0, 1, 1]], "the mask has 3 slices, but must have 1 or the job's 2"),
        (mask.astype(np.float32), "pixel_type uint8"),
    ):
        with pytest.raises(Refused, match=words):
            make(wrong)
    each_client.call("delete_scan", scan=scan)


@pytest.mark.threads
def test_progress_is_told_and_closing_cancels(start_daemon):
    """Left to run, the first job would outlast the test's patience many times."""
    angles = half_turn(512)
    projections = disc_scan(angles, 2, 512, 255.5)
    with start_daemon().client() as client:
        scan = client.open_scan(projections, angles, settings={"values": "attenuation", "center": 255.5})
        client.send(scan, projections)
        job = client.open_job(scan, method="sirt", iterations=10000)
        events = []
        while len(events) < 2:
            events += [event for event in [client.event()[0]] if event["type"] == "progress"]
        assert 0 < events[0]["done"] < events[1]["done"] < 1 and events[1]["iterations"] == 10000
        assert 1 > events[0]["residual"] > events[1]["residual"] > 0
        client.call("close_job", job=job)
        volume, _ = client.read(client.open_job(scan, size=8))
        assert volume.shape == (2, 8, 8)
        assert [device["restarts"] for device in client.call("status")["devices"]] == [0]


def test_progress_begins_again_after_a_worker_is_killed(start_daemon):
    client, angles = start_daemon(memory="8MiB").client(), half_turn(256)
    projections = disc_scan(angles, 1, 256, 127.5)
    scan = client.open_scan(projections, angles, settings={"values": "attenuation", "center": 127.5})
    client.send(scan, projections)
    job = client.open_job(scan, method="sirt", iterations=10000)
    while client.event()[0]["type"] != "progress":
        continue
    os.kill(client.call("status")["devices"][0]["pid"], signal.SIGKILL)
    wait_until(lambda: client.call("status")["devices"][0]["restarts"])
    client.events.clear()
    again = client.event()[0]
    assert again["done"] == again["iteration"] / 10000
    client.call("close_job", job=job)


def test_the_angles_of_many_projections_come_and_go(start_daemon):
    client = start_daemon("--max-scans", 1, memory="8MiB").client()
    volume = open_volume(client, np.ones((1, 4, 4), np.float32))
    free = client.call("status")["memory"]["scan_free_bytes"]
    jobs = [client.call("open_job", scan=volume, angles_deg=[0])["job"] for _ in range(20)]
    for job in jobs[::2] + jobs[1::2]:
        client.call("close_job", job=job)
    wait_until(lambda: client.call("status")["memory"]["scan_free_bytes"] == free)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"iterations": 5}, "iterations applies only to method sirt, cgls or tv"),
        (
            {"method": "cgls", "nonnegative": True},
            "nonnegative applies only to method sirt or tv, not to cgls",
        ),
        ({"method": "sirt", "roi": "1:4,1:4"}, "method sirt takes no roi"),
        ({"method": "art"}, "method must be fbp, sirt, cgls, fourier or tv"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(client, settings, words):
    with pytest.raises(Refused, match=words):
        client.reconstruct(np.ones((4, 1, 8), np.float32), half_turn(4), center=3.5, **settings)


def test_volumes_and_projections_are_not_taken_for_each_other(client):
    volume = np.ones((2, 5, 6), np.float32)
    held, scan = open_volume(client, volume), client.open_scan(volume, [0, 1])
    assert client.call("find_scan", scan=held)["content"] == "volume"
    for request, fields, words in (
        ("open_job", {"scan": held}, "holds a volume, so the job needs angles"),
        ("open_job", {"scan": scan, "angles_deg": [0]}, "only one with content volume can be projected"),
        ("open_job", {"scan": held, "angles_deg": []}, "takes 1 to 65000 angles"),
        ("open_job", {"scan": held, "angles_deg": [0], "settings": {"beam": "cone"}}, "not for a cone"),
        (
            "open_job",
            {"scan": held, "angles_deg": [0], "settings": {"bin": 2}},
            "does not take the setting bin",
        ),
        ("open_view", {"scan": held}, "the scan holds a volume"),
        ("set_angles", {"scan": held, "angles_deg": [0] * 5}, "a volume has neither angles nor shifts"),
    ):
        with pytest.raises(Refused, match=words):
            client.call(request, **fields)
    client.call("delete_scan", scan=scan)

    torn = client.open_scan(volume, content="volume")
    client.send(torn, volume[:1])
    client.call("end_scan", scan=torn)
    job = client.call("open_job", scan=torn, angles_deg=[0])["job"]
    client.call("read_job", job=job)
    with pytest.raises(Refused, match="the volume ended without all the lines"):
        client.read(job)
