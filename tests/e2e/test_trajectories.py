"""Tilts, helices, rolls, shifts and poses through the daemon, against exact scans of balls."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation

from support.cones import turn, voxel_places
from support.paths import Rig, check_balls
from support.scans import relative_error
from support.wire import Refused

BALLS = ((0.02, (13.2, -9.4, 0.6), 6), (0.03, (-14.5, 8.3, -1.2), 6), (0.01, (3.1, 17.6, 0.3), 5.5))
TURN, HALF = turn(126), turn(90, 180)
PARALLEL, CONE = Rig(), Rig(source=150)
BOTH = pytest.mark.parametrize("rig", [PARALLEL, CONE], ids=["parallel", "cone"])
ASKEW = Rotation.from_rotvec([0.9, 0.5, 0.3])
JITTER = np.random.default_rng(1).uniform(-3, 3, (len(TURN), 2))


@functools.cache
def scan_of(rig):
    return rig.scan(TURN, BALLS)


def hold(client, frames, angles_rad=None, poses=None, shifts=None, **fields):
    shape = dict(zip(("frames", "rows", "columns"), frames.shape, strict=True))
    fields |= {} if angles_rad is None else {"angles_rad": list(angles_rad)}
    fields["settings"] = {"values": "attenuation"} | fields.get("settings", {})
    second = [] if poses is None else [np.asarray(poses, "<f8").tobytes()]
    scan = client.call("open_scan", *second, pixel_type="float32", **shape, **fields)["scan"]
    if shifts is not None:
        client.call(
            "set_shifts", scan=scan, shifts_columns=list(shifts[:, 0]), shifts_rows=list(shifts[:, 1])
        )
    client.send(scan, frames)
    client.call("end_scan", scan=scan)
    return scan


def by_poses(client, frames, poses, rig, **settings):
    scan = hold(client, frames, poses=poses)
    return client.read(client.open_job(scan, beam="cone" if rig.source else "parallel", **settings))


@BOTH
@pytest.mark.parametrize("tilt", [1.5, -20, 35])
def test_laminography_reads_the_cosine_of_a_density(each_client, rig, tilt):
    rig = replace(rig, tilt=tilt)
    volume, report = each_client.reconstruct(scan_of(rig), TURN, **rig.settings())
    assert volume.shape == (48, 64, 64) and report["warnings"] == []
    # Alone, since the missing cone of frequencies carries each ball's shadow to the others.
    for ball in BALLS[:2]:
        volume, _ = each_client.reconstruct(rig.scan(TURN, [ball]), TURN, **rig.settings(mask="none"))
        check_balls(volume, [ball], reads=np.cos(np.radians(tilt)))


def twin(rig, frames, angles_rad):
    """Laminography in float64, by the page's formulas."""
    x, y, z = np.moveaxis(voxel_places((rig.rows, rig.columns, rig.columns), 1)[14:34:3], -1, 0)
    n = np.fft.fftfreq(256, 1 / 256)
    ramp = np.fft.rfft(np.where(n % 2, -1 / (np.pi * np.maximum(1, abs(n))) ** 2, (n == 0) / 4))
    s, t = np.arange(rig.columns) - rig.center, np.arange(rig.rows)[:, None] - (rig.rows - 1) / 2
    source, tilt = rig.source or np.inf, np.radians(rig.tilt)
    weighted = np.pad(frames / np.sqrt(1 + (s**2 + t**2) / source**2), ((0, 0), (0, 0), (96, 96)))
    volume = 0
    for frame, angle in zip(np.fft.irfft(np.fft.rfft(weighted) * ramp), angles_rad, strict=True):
        a, b = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        near = 1 / (1 + (b * np.cos(tilt) - z * np.sin(tilt)) / source)
        place = [(z * np.cos(tilt) + b * np.sin(tilt)) * near - t[0], a * near + rig.center + 96]
        volume += near**2 * map_coordinates(frame, place, order=1, mode="nearest")
    return volume * np.cos(tilt) * np.pi / len(angles_rad)


@BOTH
def test_laminography_matches_its_twin(each_client, rig):
    rig = replace(rig, tilt=30)
    wanted = twin(rig, scan_of(rig), TURN)
    for precision, within in ("single", 1e-4), ("mixed", 2e-3):
        settings = rig.settings(mask="none", precision=precision)
        volume, _ = each_client.reconstruct(scan_of(rig), TURN, **settings)
        assert relative_error(volume[14:34:3], wanted) < within


def test_a_slight_tilt_takes_half_a_turn_but_laminography_warns(client):
    rig = Rig(tilt=2)
    volume, report = client.reconstruct(rig.scan(HALF, BALLS), HALF, **rig.settings())
    check_balls(volume, BALLS)
    assert report["warnings"] == []
    _, report = client.reconstruct(rig.scan(HALF, BALLS), HALF, **rig.settings(axis_tilt=20))
    assert report["warning_codes"] == ["tilt_without_turn"]


def test_the_mask_keeps_what_every_view_of_a_laminograph_sees(client):
    rig = Rig(tilt=30, rows=24)
    volume, _ = client.reconstruct(scan_of(rig), TURN, **rig.settings())
    x, y, z = np.moveaxis(voxel_places(volume.shape, 1), -1, 0)
    assert np.array_equal(volume != 0, abs(z) * np.cos(np.pi / 6) + np.hypot(x, y) / 2 <= 12)


# A cone of 3 degrees to either side, and a fan of 13.
HELIX = Rig(columns=64, rows=15, source=140)
COLUMN = tuple(
    (0.02, (r * np.cos(2.4 * i), r * np.sin(2.4 * i), 7.3 * i - 22), 5)
    for i, r in enumerate([22, 9, 23, 0, 21, 15, 22])
)


def helix_angles(rig, height=72):
    return turn(int(height / abs(rig.pitch) * 100), int(height / abs(rig.pitch) * 100) * 3.6, 25)


@functools.cache
def helix_of(rig):
    return rig.scan(helix_angles(rig), COLUMN)


@pytest.mark.parametrize(
    "rig",
    [
        replace(HELIX, pitch=5),
        replace(HELIX, pitch=-10.5),
        replace(HELIX, pitch=15),
        replace(HELIX, pitch=-21),
        replace(HELIX, pitch=15, detector="arc", off_row=1.5),
        replace(HELIX, pitch=9, roll=2),
        replace(HELIX, pitch=7, source=None),
        replace(HELIX, pitch=-27, source=None),
    ],
    ids=["fine", "one turn", "steep", "steepest", "arc", "rolled", "parallel", "steepest parallel"],
)
@pytest.mark.slow
def test_a_helix_is_right_throughout(each_client, rig):
    volume, report = each_client.reconstruct(helix_of(rig), helix_angles(rig), **rig.settings())
    assert report["warnings"] == [] and 58 <= len(volume) <= 84
    check_balls(volume, COLUMN, within=0.03)


@pytest.mark.parametrize("pitch", [6, 13, 18])
def test_a_helix_is_exact_for_what_does_not_change_along_it(each_client, pitch):
    rig = replace(HELIX, pitch=pitch)
    angles_rad = helix_angles(rig, 30)
    fan = np.arctan((np.arange(64) - rig.center) / 140)
    slope = np.hypot(1, (np.arange(15)[:, None] - 7) * np.cos(fan) / 140)
    miss = 140 * np.sin(fan) - 3 * np.cos(angles_rad[:, None, None] - fan)
    frames = np.float32(2 * np.sqrt(np.maximum(0, 27**2 - miss**2)) * slope)
    volume, _ = each_client.reconstruct(frames, angles_rad, **rig.settings(filter="hann"))
    x, y, _ = np.moveaxis(voxel_places(volume.shape, 1), -1, 0)
    assert abs(volume[np.hypot(x - 3, y) < 22] - 1).max() < 0.01


def test_an_offset_helix_sees_twice_the_field(client):
    rig = Rig(columns=40, rows=15, source=140, pitch=8, off_column=-12.2)
    volume, report = client.reconstruct(helix_of(rig), helix_angles(rig), **rig.settings())
    assert report["settings"]["weighting"] == "offset" and report["warnings"] == []
    check_balls(volume, COLUMN, within=0.03)


def test_a_helix_may_have_wrapped_angles_and_lose_frames(client):
    rig = replace(HELIX, pitch=15)
    angles_rad = helix_angles(rig)
    whole, _ = client.reconstruct(helix_of(rig), angles_rad, **rig.settings())
    wrapped, _ = client.reconstruct(helix_of(rig), angles_rad % (2 * np.pi), **rig.settings())
    assert relative_error(wrapped, whole) < 1e-4
    volume, _ = client.reconstruct(helix_of(rig), angles_rad, **rig.settings(exclude_frames="100:102,317"))
    check_balls(volume, COLUMN, within=0.03)


def test_slices_beyond_a_helix_are_zero_and_named(client):
    rig = replace(HELIX, pitch=15)
    frames = helix_of(rig) + np.float32(0.01)
    usual, _ = client.reconstruct(frames, helix_angles(rig), **rig.settings())
    volume, report = client.reconstruct(frames, helix_angles(rig), **rig.settings(slices=len(usual) + 60))
    assert usual[0].any() and usual[-1].any()
    assert report["warning_codes"] == ["unseen_slices"]
    assert report["warnings"][0].startswith(f"{(~volume.any((1, 2))).sum()} slices are zero")
    assert not volume[:29].any() and not volume[-29:].any()
    assert relative_error(volume[30:-30], usual) < 1e-5


def test_a_helix_reads_only_the_frames_of_its_slices(each_client):
    rig = replace(HELIX, pitch=5)
    frames, angles_rad = helix_of(rig), helix_angles(rig)
    whole, _ = each_client.reconstruct(frames, angles_rad, **rig.settings())
    settings = rig.settings(values="attenuation", slice_range="30:36")
    scan = each_client.open_scan(
        frames, angles_rad, kind="streamed", kept_frames="300:1000", settings=settings
    )
    with pytest.raises(Refused, match="but kept_frames is 300:1000"):
        each_client.open_job(scan, slice_range="0:36")
    with pytest.raises(Refused, match="beyond kept_frames"):
        each_client.send(scan, frames[299:301], 299)
    job = each_client.call("open_job", scan=scan)
    each_client.call("read_job", job=job["job"])
    assert job["frames"] < 460
    each_client.send(scan, frames[job["first_frame"] :][: job["frames"]], job["first_frame"])
    part, report = each_client.read(job["job"])
    assert report["warnings"] == [] and relative_error(part, whole[30:36]) < 1e-3


@pytest.mark.parametrize(
    ("rig", "settings", "said"),
    [
        (HELIX, {"helix_pitch": "24mm"}, "a pitch of 24 mm leaves gaps: these rows cover at most 21"),
        (replace(HELIX, source=None), {"helix_pitch": "-30mm"}, "leaves gaps"),
        (
            replace(HELIX, source=None),
            {"helix_pitch": "3mm", "pixel_size": None},
            "helix_pitch needs pixel_size",
        ),
        (HELIX, {"helix_pitch": "9mm", "frames": "0:60"}, "but one slice needs"),
        (HELIX, {"helix_pitch": "9mm", "rows": "3:5"}, "set slice_range"),
        (HELIX, {"axis_tilt": 9, "center_slope": 0.01}, "set detector_roll to 0.5729"),
        (HELIX, {"detector_roll": 1, "center_slope": 0.01}, "give one of them"),
        (HELIX, {"axis_tilt": 9, "detector": "arc"}, "needs a flat detector"),
        (replace(HELIX, source=40), {"axis_tilt": 70, "slices": 90, "size": 9}, "source would be inside"),
        (
            replace(HELIX, source=None),
            {"axis_tilt": 9, "method": "fourier"},
            "not for a parallel beam with a tilt",
        ),
    ],
)
def test_what_cannot_be_done_is_refused(client, rig, settings, said):
    with pytest.raises(Refused, match=said):
        client.reconstruct(np.ones((126, 15, 64), np.float32), TURN, **rig.settings(**settings))


@pytest.mark.parametrize(
    ("rig", "method"),
    [(Rig(roll=4, off_row=-2), "fbp"), (Rig(roll=-1.2), "fourier"), (replace(CONE, roll=-12), "fbp")],
)
def test_a_roll_is_a_true_rotation(each_client, rig, method):
    volume, report = each_client.reconstruct(scan_of(rig), TURN, **rig.settings(method=method))
    assert report["warnings"] == [] and "poses" not in report["kernels"]
    check_balls(np.roll(volume, -rig.off_row, 0), BALLS)


def test_a_turned_slice_does_not_depend_on_its_slab(each_client):
    rig = Rig(roll=4)
    settings = rig.settings(rings="sorting", zingers=0.5, precision="single", kernel="auto")
    whole, _ = each_client.reconstruct(scan_of(rig), TURN, **settings)
    for rows in (0, 1), (22, 27):
        part, _ = each_client.reconstruct(scan_of(rig), TURN, **settings, rows=rows)
        assert np.allclose(part, whole[slice(*rows)], atol=1e-6)


@pytest.mark.parametrize(
    "rig", [PARALLEL, replace(CONE, roll=3), Rig(tilt=1)], ids=["parallel", "rolled cone", "tilted"]
)
def test_shifts_move_rows_too(each_client, rig):
    scan = hold(each_client, rig.scan(TURN, BALLS, JITTER), TURN, shifts=JITTER)
    volume, report = each_client.read(each_client.open_job(scan, **rig.settings()))
    assert report["warnings"] == []
    check_balls(volume, BALLS)
    still, _ = each_client.reconstruct(scan_of(rig), TURN, **rig.settings())
    assert relative_error(volume[8:-8], still[8:-8]) < 0.08
    binned, _ = each_client.read(each_client.open_job(scan, **rig.settings(bin=2)))
    check_balls(binned, BALLS[:2], within=0.02, voxel=2)


def test_rings_go_before_the_frames_are_moved(client):
    frames = PARALLEL.scan(TURN, BALLS, JITTER)
    volumes = []
    for stripe in 0, 0.3:
        frames[:, 24, 40] += stripe
        scan = hold(client, frames, TURN, shifts=JITTER)
        volumes.append(
            client.read(client.open_job(scan, **PARALLEL.settings(rings="sorting", rings_size=5)))[0]
        )
    assert relative_error(*volumes) < 0.01


@pytest.mark.parametrize("flip", ["columns", "rows", "both"])
@pytest.mark.parametrize(
    "rig",
    [
        Rig(roll=3),
        Rig(tilt=20, roll=2),
        replace(CONE, tilt=-15),
        replace(HELIX, pitch=15),
        replace(HELIX, pitch=7, source=None),
    ],
    ids=["roll", "tilt", "tilted cone", "steep helix", "parallel helix"],
)
@pytest.mark.slow
def test_flips_come_before_the_geometry(client, rig, flip):
    frames, angles_rad = (helix_of(rig), helix_angles(rig)) if rig.pitch else (scan_of(rig), TURN)
    mirrored = np.flip(frames, {"columns": 2, "rows": 1, "both": (1, 2)}[flip])
    center = rig.center if flip == "rows" else rig.columns - 1 - rig.center
    wanted, _ = client.reconstruct(frames, angles_rad, **rig.settings())
    volume, _ = client.reconstruct(mirrored, angles_rad, **rig.settings(flip=flip, center=center))
    assert relative_error(volume, wanted) < 1e-4
    wanted, _ = by_poses(client, frames, rig.poses(angles_rad), rig)
    volume, _ = by_poses(client, mirrored, rig.poses(angles_rad), rig, flip=flip)
    assert relative_error(volume, wanted) < 1e-4


@pytest.mark.parametrize(
    ("rig", "angles_rad"),
    [
        (PARALLEL, HALF),
        (CONE, TURN),
        (CONE, -turn(80, 215, 40)),
        (replace(CONE, tilt=25, off_row=3), TURN),
        (Rig(tilt=-30, roll=5, off_column=0), TURN),
        (replace(CONE, columns=40, off_column=-12.2), TURN),
        (replace(HELIX, pitch=15), helix_angles(replace(HELIX, pitch=15))),
    ],
    ids=["half turn", "cone", "short scan", "tilted cone", "tilted and rolled", "offset", "helix"],
)
@pytest.mark.slow
def test_poses_give_what_their_settings_give(each_client, rig, angles_rad):
    frames = rig.scan(angles_rad, BALLS)
    sizes = {"size": 60, "slices": 30, "precision": "single"}
    own = {} if rig.source or rig.tilt else {"slices": None, "rows": "9:39"}
    wanted, stated = each_client.reconstruct(frames, angles_rad, **rig.settings(**sizes | own))
    volume, report = by_poses(each_client, frames, rig.poses(angles_rad), rig, **sizes)
    assert relative_error(volume, wanted) < 1e-3
    assert report["poses"] and report["warnings"] == []
    assert report["settings"]["center"] == pytest.approx(rig.center, abs=1e-6)
    assert report["settings"]["weighting"] == stated["settings"]["weighting"]


def shaken(rig, angles_rad):
    random = np.random.default_rng(2)
    vectors = rig.poses(angles_rad).reshape(-1, 4, 3)
    turns = Rotation.from_rotvec(random.normal(0, 0.01, (len(vectors), 3))).as_matrix()
    vectors[:, 2:] = np.einsum("nij,nkj->nki", turns, vectors[:, 2:])
    vectors[:, 1] += random.uniform(-3, 3, (len(vectors), 3))
    vectors[:, 0] += random.uniform(-2, 2, (len(vectors), 3)) * (1 if rig.source else 0.002)
    return vectors


def slanted(rig, angles_rad):
    vectors = rig.poses(angles_rad).reshape(-1, 4, 3)
    vectors[:, 2] = Rotation.from_rotvec([0, 0, 0.2]).apply(vectors[:, 2])
    return vectors


def off_the_axis(rig, angles_rad):
    vectors = rig.poses(angles_rad).reshape(-1, 4, 3)
    vectors[:, 0 if rig.source else 1 : 2] += (5, -4, 1)
    return vectors


def on_its_side(rig, angles_rad):
    return ASKEW.apply(rig.poses(angles_rad).reshape(-1, 3))


def mirrored(rig, angles_rad):
    return rig.poses(angles_rad).reshape(-1, 4, 3) * np.array([1, 1, -1, -1])[:, None]


def oval(rig, angles_rad):
    vectors = rig.poses(angles_rad).reshape(-1, 4, 3)
    vectors[:, 0] *= 1 + 0.08 * np.cos(2 * angles_rad)[:, None]
    return vectors


@pytest.mark.parametrize("make", [shaken, slanted, off_the_axis, on_its_side, mirrored, oval])
@pytest.mark.parametrize(
    ("rig", "angles_rad"),
    [
        (Rig(columns=72), TURN),
        (Rig(columns=72, source=250), TURN),
        (Rig(columns=72, source=250), turn(90, 230)),
    ],
    ids=["parallel", "cone", "short scan"],
)
def test_free_poses(each_client, rig, angles_rad, make):
    poses = make(rig, angles_rad).reshape(-1, 12)
    balls = [
        (density, ASKEW.apply(place) if make is on_its_side else place, r) for density, place, r in BALLS
    ]
    volume, report = by_poses(each_client, rig.trace(poses, balls), poses, rig)
    assert volume.shape == (48, 72, 72) and report["warnings"] == []
    check_balls(volume, balls)


def test_poses_take_a_unit_and_a_bin(client):
    poses = CONE.poses(TURN)
    volume, report = by_poses(client, scan_of(CONE), poses, CONE, bin=2, pixel_size="0.2mm", unit="1/mm")
    assert volume.shape == (24, 32, 32) and report["voxel_size_m"] == pytest.approx(2e-4)
    check_balls(volume * 0.2, BALLS[:2], within=0.02, voxel=2)


@pytest.mark.parametrize(
    ("change", "settings", "said"),
    [
        (lambda poses: poses[1:], {}, "must have 12 float64 for each of 126 frames"),
        (lambda poses: np.where(np.arange(126)[:, None] == 7, np.nan, poses), {}, "pose 7 holds nan"),
        (lambda poses: poses[:, [*range(9), 6, 7, 8]], {}, "not across each other"),
        (lambda poses: poses[:, [*range(6), 9, 10, 11, 6, 7, 8]], {}, "rows do not run along the path"),
        (lambda poses: poses, {"axis_tilt": 3}, "leave nothing for axis_tilt"),
        (lambda poses: poses, {"center": 30}, "the poses put the axis on column 31.8"),
        (lambda poses: poses, {"size": 400}, "source would be inside"),
    ],
)
def test_bad_poses_are_refused(client, change, settings, said):
    with pytest.raises(Refused, match=said):
        by_poses(client, scan_of(CONE), change(CONE.poses(TURN)), CONE, **settings)


@pytest.mark.parametrize("kind", ["tilt", "tilted cone", "roll", "helix", "poses"])
def test_live_views_show_a_jobs_slice(each_client, kind):
    rig = {
        "tilt": Rig(tilt=20),
        "tilted cone": replace(CONE, tilt=-20),
        "roll": Rig(roll=5),
        "helix": replace(HELIX, pitch=9),
    }.get(kind, CONE)
    angles_rad = helix_angles(rig) if rig.pitch else TURN
    if kind == "poses":
        poses = shaken(rig, TURN).reshape(-1, 12)
        scan = hold(each_client, rig.trace(poses, BALLS), poses=poses, settings={"beam": "cone"})
    else:
        settings = rig.settings() | ({"pixel_size": None} if kind == "tilt" else {})
        scan = hold(each_client, rig.scan(angles_rad, BALLS), angles_rad, settings=settings)
    volume, _ = each_client.read(each_client.open_job(scan))
    position = len(volume) // 2 + 2
    view = each_client.call("open_view", scan=scan, options={"position": position})["view"]
    header = {}
    while header.get("frames") != len(angles_rad):
        each_client.call("read_view", view=view)
        header, pixels = each_client.event()
        assert header["type"] == "picture", header
    assert relative_error(np.frombuffer(pixels[0], "<f4").reshape(volume[0].shape), volume[position]) < 0.01
