"""Tilts, helices, rolls, shifts and poses from Python and through Dask, against exact scans of balls."""

import functools

import dask
import dask.array as da
import numpy as np
import pytest

import tomod
import tomod.dask
from support.cones import turn
from support.paths import Rig, check_balls
from support.samples import as_counts, grains, shadows, unexplained
from support.scans import relative_error
from tomod import _dask_worker
from tomod._source import scan_source
from tomod._upload import plan

pytestmark = pytest.mark.filterwarnings("error::tomod.DataWarning")

BALLS = ((0.02, (13.2, -9.4, 0.6), 6), (0.03, (-14.5, 8.3, -1.2), 6))
TURN = turn(126)
JITTER = np.random.default_rng(1).uniform(-3, 3, (len(TURN), 2))
CONE, HELIX = Rig(source=150), Rig(rows=15, source=140, pitch=9)
TURNS = turn(1600, 16 * 360)
COLUMN = tuple((0.02, (15 * np.cos(2.4 * i), 15 * np.sin(2.4 * i), 13.3 * i - 53), 5) for i in range(9))


@functools.cache
def helix():
    return HELIX.scan(TURNS, COLUMN)


@functools.cache
def case(name):
    """The frames, and recon's arguments."""
    own = {"values": "attenuation"}
    if name == "helix":
        return helix(), own | HELIX.settings(theta=TURNS)
    if name == "helical poses":
        return helix(), own | {"poses": HELIX.poses(TURNS), "beam": "cone", "slices": 130}
    if name == "poses":
        return CONE.scan(TURN, BALLS, JITTER), own | {"poses": CONE.poses(TURN, JITTER), "beam": "cone"}
    if name == "poses upside down":
        poses = CONE.poses(TURN).reshape(-1, 4, 3) * np.array([1, 1, -1, -1])[:, None]
        return CONE.trace(poses, BALLS), own | {"poses": poses, "beam": "cone"}
    rig = {"tilt": Rig(tilt=1), "roll": Rig(roll=3)}.get(name, Rig())
    shifts = {"shifts": JITTER, "column shifts": JITTER[:, 0]}.get(name)
    moved = 0 if shifts is None else JITTER * (1, shifts.ndim - 1)
    return rig.scan(TURN, BALLS, moved), own | rig.settings(theta=TURN, shifts=shifts)


@pytest.fixture
def threads(daemon):
    with dask.config.set({"scheduler": "threads", "tomod": {"server": daemon.endpoint}}):
        yield
    _dask_worker.clients.clear()


@pytest.mark.parametrize(
    "name",
    ["tilt", "roll", "shifts", "column shifts", "poses", "poses upside down", "helix", "helical poses"],
)
def test_each_geometry_is_right_and_the_same_through_dask(threads, shared, name):
    frames, arguments = case(name)
    volume = tomod.recon(frames, client=shared, **arguments)
    check_balls(volume, *((COLUMN, 0.03) if frames is helix() else (BALLS,)))
    lazy = tomod.dask.recon(da.from_array(frames, (50, 8, -1)), chunks=29, **arguments)
    np.testing.assert_allclose(lazy, volume, rtol=0, atol=1e-5 * volume.max())


@pytest.mark.parametrize("name", ["shifts", "poses", "helix"])
def test_the_centre_is_found(threads, shared, name):
    frames, arguments = case(name)
    arguments = arguments | {"center": None}
    center = tomod.find_center(frames, client=shared, **arguments)
    assert center == pytest.approx(CONE.center, abs=0.4 if name == "poses" else 0.15)
    assert tomod.dask.find_center(frames, **arguments) == center


@pytest.mark.parametrize("setting", ["detector_roll", "align"])
def test_a_calibration_is_the_same_from_arrays_through_dask_and_in_a_held_scan(threads, shared, setting):
    aligns = setting == "align"
    rig, shifts = Rig(roll=0 if aligns else -2), JITTER * aligns
    frames, flats, darks = as_counts(shadows(rig, TURN, grains(24, 30, 20, 0.15), shifts), 30000)
    frames[:, 24, 21], flats[:, 24, 21] = frames[:, 24, 20], flats[:, 24, 20]  # no pixel to warn of
    arguments = {"theta": TURN, "flats": flats, "darks": darks, setting: "auto"}
    volume, report = tomod.recon(frames, client=shared, return_report=True, **arguments)
    assert report[f"{setting}_confidence"] > 0.5 and report["center_confidence"] > 0.5
    if aligns:
        found = np.transpose([report["shifts_columns"], report["shifts_rows"]])
        found[:, 0] += report["settings"]["center"] - rig.center
        assert unexplained(found - shifts, TURN).max() < 0.2 and report["settings"]["align"] == "auto"
    else:
        assert report["settings"]["detector_roll"] == pytest.approx(-2, abs=0.2)
    lazy = tomod.dask.recon(da.from_array(frames, (50, 8, -1)), chunks=29, **arguments)
    assert relative_error(lazy.compute(), volume) < 1e-3
    with shared.open_scan(
        frames=126, rows=48, columns=64, dtype="uint16", theta=TURN, flats=8, darks=2
    ) as scan:
        scan.send(flats, stack="flats")
        scan.send(darks, stack="darks")
        scan.send(frames)
        with scan.open_job(**{setting: "auto"}) as job:
            assert (
                relative_error([each.pixels for each in sorted(job, key=lambda each: each.index)], volume)
                < 1e-3
            )


def test_one_slice_at_the_detectors_edge_needs_no_rows_beyond_its_own(shared):
    frames, arguments = case("shifts")
    frames = frames + np.float32(0.01)
    wanted = tomod.recon(frames, client=shared, rows=(0, 9), **arguments)[:1]
    assert relative_error(tomod.recon(frames, client=shared, rows=(0, 1), **arguments), wanted) < 1e-5


def test_a_held_scan_takes_poses_and_shifts(shared):
    frames, _ = case("poses")
    shape = dict(zip(("frames", "rows", "columns"), frames.shape, strict=True))
    scan = shared.open_scan(**shape, dtype="f4", poses=CONE.poses(TURN), beam="cone", values="attenuation")
    scan.set_shifts(JITTER)
    scan.send(frames)
    scan.end()
    with scan.open_job() as job:
        check_balls(np.stack([each.pixels for each in sorted(job, key=lambda each: each.index)]), BALLS)


def test_a_helix_larger_than_the_pool_has_one_volume_and_one_report(shared, start_daemon):
    frames, arguments = case("helix")
    frames = np.flip(frames, 1).copy()
    frames[::100, 7, 0] = np.nan
    arguments = arguments | {"flip": "rows", "slices": 180, "return_report": True}
    small, done = start_daemon("--slice-memory", "1MiB", memory="4MiB"), []
    with pytest.warns(tomod.DataWarning):
        wanted, whole = tomod.recon(frames, client=shared, **arguments)
        volume, report = tomod.recon(
            frames, server=small.endpoint, progress=lambda now: done.append(now.done), **arguments
        )
    assert relative_error(volume, wanted) < 1e-5
    assert done == sorted(done) and done[-1] == 1
    assert sorted(report["warning_codes"]) == ["repaired_pixels", "unseen_slices"]
    assert whole["warnings"][whole["warning_codes"].index("unseen_slices")] in report["warnings"]
    assert f"{report['repaired_pixels']} pixels were repaired" in str(report["warnings"])
    for name in "first_slice", "slices", "settings":
        assert report[name] == whole[name]


def test_a_private_pool_does_not_grow_with_the_turns():
    def pool_bytes(turns):
        frames = np.broadcast_to(np.uint16(1), (500 * turns, 512, 1024))
        settings = {"white": 9, "pixel_size": "1mm", "helix_pitch": "400mm"}
        source = scan_source(frames, turn(len(frames), 360 * turns), None, None, settings)
        return plan(source, settings).pool_bytes

    # Each frame does have an angle, and a bit for each row. Its pixels would take 1 MiB.
    assert pool_bytes(120) - pool_bytes(30) < 90 * 500 * 300


def test_a_task_of_a_helix_reads_only_its_frames(threads):
    frames, arguments = case("helix")
    read = []

    def note(block, block_id):
        read.append(block_id[0])
        return block

    lazy = da.from_array(frames, (50, -1, -1)).map_blocks(note, meta=frames[:0])
    with pytest.warns(tomod.DataWarning, match="slices are zero"):
        volume = tomod.dask.recon(lazy, chunks=10, **arguments | {"slices": 180})
    read.clear()
    assert volume.blocks[9].compute().any()
    assert 0 < len(read) <= 9 and min(read) > 10 and max(read) < 24


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "give theta, or poses"),
        ({"theta": TURN, "poses": CONE.poses(TURN)}, "not both"),
        ({"poses": CONE.poses(TURN)[1:]}, "poses has 125 values, but there are 126 frames"),
        ({"poses": CONE.poses(TURN).reshape(-1, 3, 4)}, r"\[view, 12\] or \[view, 4, 3\]"),
        ({"poses": np.ones((126, 12))}, "not across each other"),
        (
            {"theta": TURN, "shifts": JITTER.T},
            r"\[view, \(columns, rows\)\], not float64 of shape \(2, 126\)",
        ),
        ({"theta": TURN, "shifts": np.where(JITTER[7, 1] == JITTER, np.nan, 0)}, r"shifts\[7, 1\] is nan"),
    ],
)
def test_bad_motion_is_refused(shared, arguments, said):
    with pytest.raises(tomod.InvalidError, match=said):
        tomod.recon(np.ones((126, 4, 64)), values="attenuation", client=shared, **arguments)


def test_a_helix_in_degrees_is_warned_of(shared):
    with pytest.raises(tomod.DataWarning, match="looks like degrees"):
        tomod.recon(helix(), client=shared, **case("helix")[1] | {"theta": np.degrees(TURNS)})
