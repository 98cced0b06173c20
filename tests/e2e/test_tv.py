"""Total variation, and the iterative methods where rays cross slices."""

import os
import signal

import h5py
import numpy as np
import pytest

from support.paths import Rig
from support.programs import DATA, wait_until
from support.scans import disc_sinogram, fbp, grid, half_turn, relative_error
from support.volumes import open_volume, shepp_logan
from support.voxels import ball_voxels
from support.wire import Refused

BALLS = [(0.02, (0.5, -1, 0.5), 11), (0.03, (4, 3, 2), 4), (-0.012, (-4.5, -2, -2), 4)]
SIRT = {"method": "sirt", "nonnegative": True}


def noisy(scan, share=0.02):
    return np.float32(scan + share * scan.max() * np.random.default_rng(1).normal(size=scan.shape))


def errors(client, scan, angles, truth, *kinds, **settings):
    return [relative_error(client.reconstruct(scan, angles, **settings, **kind)[0], truth) for kind in kinds]


@pytest.mark.parametrize("projector", ["joseph", "fourier"])
def test_24_noisy_views_of_balls(each_client, projector):
    rig, angles = Rig(32, 16), half_turn(24)
    scan, truth = noisy(rig.scan(angles, BALLS)), ball_voxels((16, 32, 32), BALLS)
    own = {"projector": projector}
    tv, sirt, other = errors(
        each_client, scan, angles, truth, own | {"method": "tv"}, SIRT, own | SIRT, center=rig.center
    )
    assert tv < 0.75 * sirt and other < 1.5 * sirt


def test_60_views_of_the_shepp_logan_phantom(each_client):
    angles = half_turn(60)
    truth, sinogram = shepp_logan(192, angles)
    for scan in sinogram[:, None], noisy(sinogram[:, None], 0.01):
        tv, sirt = errors(each_client, scan, angles, truth, {"method": "tv"}, SIRT, center=95.5)
        assert tv < 0.75 * sirt


@pytest.mark.slow
@pytest.mark.skipif(not (DATA / "aps-tooth").exists(), reason="no measured scans")
def test_every_fourth_view_of_the_tooth(each_client):
    with h5py.File(DATA / "aps-tooth/tooth.h5") as file:
        data, flat, dark = (file["exchange"][name][:, :1] for name in ("data", "data_white", "data_dark"))
        angles = np.radians(file["exchange/theta"][:])
    scan = np.float32(-np.log((data - dark.mean(0)) / (flat.mean(0) - dark.mean(0))))
    full = fbp(scan[:, 0], angles, 295.9)
    tv, *others = errors(each_client, scan[::4], angles[::4], full, {"method": "tv"}, {}, SIRT, center=295.9)
    assert tv < 0.9 * min(others)


def test_slabs_leave_no_seam_and_the_weight_follows_the_noise(each_client):
    rig, angles = Rig(32, 24), half_turn(24)
    scan = noisy(rig.scan(angles, BALLS))
    settings = {"center": rig.center, "method": "tv"}
    whole, report = each_client.reconstruct(scan, angles, **settings)
    parts = [
        each_client.reconstruct(scan, angles, rows=rows, **settings)[0] for rows in (":9", "9:10", "10:")
    ]
    assert np.abs(np.concatenate(parts) - whole).max() < 0.01 * BALLS[0][0]
    assert report["kernels"] == ["joseph"] and len(report["residuals"]) == 60
    low, high = report["tv_weights"]
    assert 0.7 < low / (0.8 * 0.02 * scan.max() * np.sqrt(24)) < 1 and low < high < 2 * low

    one = {"rows": "12:13", "iterations": 20, **settings}
    usual, rough = (each_client.reconstruct(scan, angles, tv_weight=weight, **one) for weight in (high, 0))
    assert rough[1]["tv_weights"] == [0, 0]
    assert np.abs(np.diff(usual[0])).sum() < 0.5 * np.abs(np.diff(rough[0])).sum()
    for scale in (1e-8, 0, 1e8):
        found, _ = each_client.reconstruct(scan * np.float32(scale), angles, tv_weight=high * scale, **one)
        assert np.abs(found - scale * usual[0]).max() <= scale * 1e-4


def test_it_starts_from_fbp_and_takes_bounds_regions_and_output_settings(each_client):
    angles = half_turn(80)
    truth, sinogram = shepp_logan(64, angles)
    scan, settings = noisy(sinogram[:, None], 0.01), {"center": 31.5, "method": "tv", "iterations": 10}
    first, _ = each_client.reconstruct(scan, angles, **settings | {"iterations": 1})
    assert relative_error(first, each_client.reconstruct(scan, angles, center=31.5, filter="hann")[0]) < 0.2
    whole, _ = each_client.reconstruct(scan, angles, **settings)
    bounded, _ = each_client.reconstruct(scan, angles, nonnegative=True, **settings)
    assert whole.min() < 0 == bounded.min() and relative_error(bounded[0], truth) < relative_error(
        first[0], truth
    )
    output = {"unit": "1/mm", "pixel_size": "100um", "output_type": "uint16", "output_range": "-20:20"}
    part, _ = each_client.reconstruct(scan, angles, roi="5:30,21:60", **settings, **output)
    assert np.abs((part / 65535 * 40 - 20) / 10 - whole[:, 5:30, 21:60]).max() < 2e-3


@pytest.mark.parametrize(
    ("across", "up", "level"), [(30, 30, 0.15), (48, 48, 0.1), (60, 110, None), (400, 400, None)]
)
def test_a_sample_wider_than_the_field_does_not_pile_up(each_client, across, up, level):
    """An ellipse with a bead, where the field's radius is 24. Only a round one's grey level can be told."""
    angles = half_turn(48)
    reach = np.hypot(across * np.cos(angles), up * np.sin(angles))[:, None]
    sinogram = 0.02 * across * up * np.sqrt(reach**2 - (np.arange(48) - 23.5) ** 2) / reach**2
    scan = noisy((sinogram + disc_sinogram(angles, 48, 23.5, [(0.02, 5, 5, 4)], 1))[:, None], 1e-3)
    (volume,), _ = each_client.reconstruct(scan, angles, center=23.5, method="tv")
    x, y = grid(48)
    middle, rim = volume[np.hypot(x + 6, y + 6) < 5].mean(), volume[np.abs(np.hypot(x, y) - 22.5) < 1]
    assert np.abs(rim - middle).max() < 0.006 and abs(rim.mean() - middle) < 0.002
    assert volume[np.hypot(x - 5, y - 5) < 2].mean() - middle == pytest.approx(0.02, rel=0.15)
    assert level is None or middle == pytest.approx(0.01, rel=level)


TALL = [(0.012, (0, 0, z), 10) for z in range(-36, 37, 6)]
PATHS = {
    "cone": (Rig(32, 24, source=45), 2 * half_turn(20), BALLS),
    "tall sample": (Rig(32, 16, source=45, detector="arc"), 2 * half_turn(20), TALL),
    "offset axis": (Rig(22, 24, source=60, off_column=6), 2 * half_turn(36), BALLS),
    "laminography": (Rig(32, 26, tilt=25), 2 * half_turn(21), BALLS),
    "helix": (Rig(32, 12, source=50, pitch=9), np.arange(56) * np.pi / 8, BALLS),
}


@pytest.mark.parametrize(
    "name", [name if name == "cone" else pytest.param(name, marks=pytest.mark.slow) for name in PATHS]
)
def test_every_method_on_every_path(each_client, name):
    rig, angles, balls = PATHS[name]
    clean, settings = rig.scan(angles, balls), rig.settings(overhang="none")
    plain, _ = each_client.reconstruct(noisy(clean), angles, **settings)
    truth = ball_voxels(plain.shape, balls) * (plain != 0)
    kinds = {"method": "tv", "iterations": 30}, SIRT | {"iterations": 25}
    tv, sirt = errors(each_client, noisy(clean), angles, truth, *kinds, **settings)
    assert tv < 0.75 * sirt and sirt < 0.9 * relative_error(plain, truth)
    fitted, report = each_client.reconstruct(clean, angles, method="cgls", iterations=10, **settings)
    assert np.all(np.diff(report["residuals"]) < 0) and report["residuals"][-1] < 0.02
    assert relative_error(fitted, truth) < relative_error(plain, truth)


@pytest.mark.slow
def test_poses_flips_masks_and_a_short_arc(each_client):
    rig, angles = Rig(32, 24, source=45, off_column=0), half_turn(16) * 0.9
    scan, settings = rig.scan(angles, BALLS), {"method": "tv", "iterations": 15, "overhang": "none"}
    wanted, _ = each_client.reconstruct(scan, angles, **rig.settings(**settings))
    truth = ball_voxels(wanted.shape, BALLS) * (wanted != 0)
    assert relative_error(wanted, truth) < 0.3
    flipped, _ = each_client.reconstruct(
        scan[:, ::-1, ::-1].copy(), angles, **rig.settings(flip="both", **settings)
    )
    assert relative_error(flipped, wanted) < 0.03

    def make(frames, poses=(), mask=None, **own):
        shape = dict(zip(("frames", "rows", "columns"), frames.shape, strict=True))
        motion = {} if poses else {"angles_rad": list(angles)}
        held = each_client.call("open_scan", *poses, pixel_type="float32", **shape, **motion)["scan"]
        each_client.send(held, frames)
        each_client.call("end_scan", scan=held)
        mask = {} if mask is None else {"mask_from": open_volume(each_client, np.uint8(mask))}
        job = each_client.call("open_job", scan=held, settings=own | {"values": "attenuation"}, **mask)["job"]
        each_client.call("read_job", job=job)
        return each_client.read(job)[0]

    posed = make(scan, [rig.poses(angles).astype("<f8").tobytes()], beam="cone", **settings)
    assert relative_error(posed * (wanted != 0), wanted) < 0.03
    inside = ball_voxels(wanted.shape, BALLS) > 0
    for own in settings, {"weighting": "uniform"}:
        masked = make(scan[:, ::-1].copy(), mask=inside, **rig.settings(flip="rows", **own))
        assert np.array_equal(masked != 0, inside & (wanted != 0))
        assert own is not settings or relative_error(masked, truth) < 0.75 * relative_error(wanted, truth)


@pytest.mark.parametrize("devices", ["host,host", pytest.param("cuda:0,cuda:0", marks=pytest.mark.gpu)])
def test_a_whole_volume_is_solved_once_and_again_after_a_death(start_daemon, devices):
    """It has more slices than a slab, and its reader has room for only a few."""
    daemon = start_daemon("--gpu-memory", "4GiB", devices=devices, memory="64MiB")
    rig, angles, client = Rig(12, 150, source=400), 2 * half_turn(8), daemon.client()
    frames = rig.scan(angles, [(0.1, (1, 0, z), 4) for z in range(-70, 71, 7)])
    settings = rig.settings(method="cgls", iterations=3, values="attenuation", checks="none")
    wanted, report = client.reconstruct(frames, angles, **settings)
    assert len(wanted) == 150 and len(report["devices"]) == 1 and wanted[[20, 140]].any((1, 2)).all()
    scan = client.open_scan(frames, angles, settings=settings)
    client.send(scan, frames)
    job = client.call("open_job", scan=scan)["job"]
    client.call("read_job", job=job, space_bytes=20 * 4096)
    header, first = client.next_slice(acknowledge=False)
    for device in daemon.status()["devices"]:
        os.kill(device["pid"], signal.SIGKILL)
    wait_until(lambda: all(device["restarts"] for device in daemon.status()["devices"]))
    client.call("ack", job=job, slice=header["slice"])
    rest, _ = client.read(job)
    assert np.array_equal([first, *rest], wanted)


def test_a_volume_that_cannot_be_split_and_does_not_fit_is_refused(each_client):
    rig, angles = Rig(16, 16, source=60000), 2 * half_turn(4)
    settings = rig.settings(method="tv", voxel_size="1um", size=2000, slices=16000, checks="none")
    with pytest.raises(Refused, match=r"cannot be split, and its arrays need \S+ TiB, but .* set bin"):
        each_client.reconstruct(np.zeros((4, 16, 16), np.float32), angles, **settings)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tv_weight": 1}, "tv_weight applies only to method tv, not to fbp"),
        ({"projector": "fourier"}, "projector applies only to method sirt, cgls or tv"),
        ({"method": "tv", "tv_weight": -1}, "tv_weight is -1"),
        ({"method": "tv", "interpolation": "nearest"}, "method tv takes no interpolation"),
        (
            {"method": "tv", "projector": "fourier", "axis_tilt": 9},
            "projector fourier is for a parallel beam, not",
        ),
    ],
)
def test_settings_that_do_not_go_together_are_refused(client, settings, words):
    with pytest.raises(Refused, match=words):
        client.reconstruct(np.ones((4, 1, 8), np.float32), half_turn(4), center=3.5, **settings)
