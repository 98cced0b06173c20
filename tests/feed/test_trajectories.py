"""Helices, poses and shifts through the feed, and on to tomoctl save."""

import numpy as np
import pytest

from support import paths
from support.cones import turn
from support.programs import run, wait_until
from support.scans import read_volume

BALLS = ((0.02, (13.2, -9.4, 0.6), 6), (0.03, (-14.5, 8.3, -1.2), 6))
TURN, TURNS = turn(126), turn(300, 3 * 360)
JITTER = np.random.default_rng(1).uniform(-3, 3, (len(TURN), 2))
CONE, HELIX = paths.Rig(source=150), paths.Rig(rows=20, pitch=14)
HELICAL = f"--projections 300 --helix-pitch 14mm --pixel-size 1mm --center {HELIX.center}"


@pytest.mark.parametrize(
    "flags",
    [
        "--projections 126 --poses {}/poses.txt --shifts {}/shifts.txt --beam cone",
        f"{HELICAL} --angles 0:1080",
        f"{HELICAL} --angle-key angle",
    ],
    ids=["poses and shifts", "helix", "helix with its own angles"],
)
def test_each_is_saved(rig, tmp_path, flags):
    np.savetxt(tmp_path / "poses.txt", CONE.poses(TURN))
    np.savetxt(tmp_path / "shifts.txt", JITTER)
    frames = CONE.scan(TURN, BALLS, JITTER) if "poses" in flags else HELIX.scan(TURNS, BALLS)
    rig.start(f"{flags.replace('{}', str(tmp_path))} --count 1")
    rig.send(1, np.full((1, *frames.shape[1:]), 50000, np.uint16))
    counts = np.uint16(np.round(50000 * np.exp(-frames)))
    for number in range(len(counts)):
        rig.send(2, counts, [number], angle=np.degrees(TURNS[number]) % 360)
    assert "warning" not in rig.finish()
    saving = [
        "save",
        "--server",
        rig.daemon.endpoint,
        "--existing",
        "--count",
        1,
        "-o",
        tmp_path / "{name}.h5",
    ]
    assert "warning" not in run("tomoctl", *saving).stderr
    paths.check_balls(read_volume(tmp_path / "s00001.h5"), BALLS)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--poses poses.txt --projections 100", "has 126 poses for 100 projections"),
        ("--poses poses.txt --angles 0:360", "--poses replaces --angles"),
        ("--poses poses.txt --ring 50", "a ring takes no --poses"),
        (f"{HELICAL} --angles 0:1080 --ring 50", "takes no --ring"),
    ],
)
def test_what_cannot_work_is_refused_at_once(tmp_path, flags, said):
    np.savetxt(tmp_path / "poses.txt", CONE.poses(TURN))
    usual = [f"--connect=ipc://{tmp_path}/none", f"--server=ipc://{tmp_path}/neither"]
    usual += ["--projections=126"] * ("--projections" not in flags)
    assert said in run("tomoctl", "feed", *usual, *flags.split(), status=2, cwd=tmp_path).stderr


def test_settings_that_contradict_the_poses_are_named_at_the_start(rig, tmp_path):
    np.savetxt(tmp_path / "poses.txt", CONE.poses(TURN))
    rig.start(f"--poses {tmp_path}/poses.txt --projections 126 --axis-tilt 3")
    wait_until(lambda: "leave nothing for axis_tilt" in rig.log())


def test_shifts_that_the_daemon_refuses_are_warned_of(rig, tmp_path):
    np.savetxt(tmp_path / "shifts.txt", np.full(8, 99.0))
    rig.start(f"--shifts {tmp_path}/shifts.txt --projections 8 --angles 0:180 --values attenuation --count 1")
    rig.send(2, np.ones((8, 2, 16), np.uint16))
    assert "shifts_columns" in rig.finish() and "shifts_refused" in rig.result(center=7)[1]["warning_codes"]
