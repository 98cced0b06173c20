"""tomoctl project, and recon with masks and iterative methods."""

import contextlib
import os
import pty
import re
import signal
import subprocess

import h5py
import numpy as np
import pytest
import tifffile

from support.files import report_of
from support.paths import Rig
from support.programs import PATIENCE_S, command, run, wait_until
from support.scans import (
    DISCS,
    disc_scan,
    disc_sinogram,
    grid,
    half_turn,
    read_volume,
    relative_error,
    write_exchange,
)
from support.voxels import BALLS, ball_voxels

WIDTH, SLICES = 64, 3
ANGLES = half_turn(WIDTH)
SCAN = disc_scan(ANGLES, SLICES, WIDTH, 31.5)
KNOWN = ["--values", "attenuation", "--center", 31.5]


def discs():
    x, y = grid(4 * WIDTH)
    fine = sum(d * (np.hypot(x / 4 / WIDTH - a, y / 4 / WIDTH - b) < r) for d, a, b, r in DISCS)
    one = fine.reshape(WIDTH, 4, WIDTH, 4).mean((1, 3))
    return (one * (1 + np.arange(SLICES) / SLICES)[:, None, None]).astype(np.float32)


VOLUME = discs()


def write_volume(path, volume, name="exchange/data", **options):
    with h5py.File(path, "w") as file:
        file.create_dataset(name, data=volume, **options)
    return path


@pytest.fixture
def tomoctl(daemon, tmp_path):
    """Runs in a folder with volume.h5 and scan.h5, and returns the output's array."""
    write_volume(tmp_path / "volume.h5", VOLUME)
    write_exchange(tmp_path / "scan.h5", SCAN, ANGLES)

    def call(name, source, *flags, output="out.h5"):
        call.said = daemon.tomoctl(name, source, "-o", output, "--force", *flags, cwd=tmp_path).stderr
        return read_volume(tmp_path / output) if output.endswith(".h5") else None

    return call


def test_a_private_daemon_projects_and_recon_undoes_it(tomoctl, tmp_path):
    done = run("tomoctl", "project", "volume.h5", "-o", "made.h5", "--devices", "host", cwd=tmp_path)
    assert "64 projections of 3 x 64, centre 31.50" in done.stderr
    with h5py.File(tmp_path / "made.h5") as file:
        assert np.allclose(file["exchange/theta"], np.degrees(ANGLES))
        assert file["exchange/data"].dtype == np.float32
        assert relative_error(file["exchange/data"][:], SCAN) < 0.01
    back = tomoctl("recon", "made.h5")
    assert relative_error(back, VOLUME) < 0.1
    assert back.sum() == pytest.approx(VOLUME.sum(), rel=0.01)


def test_the_geometry_is_used_and_stored(tomoctl, tmp_path):
    geometry = ["--width", 80, "--center", 37.25, "--rotation", "ccw", "--precision", "single"]
    flags = ["--angles", "10:370", "--projections", 150, "--rows", "1:3", *geometry]
    made = tomoctl("project", "volume.h5", *flags, output="made.h5")
    wanted = disc_sinogram(-np.radians(10 + 2.4 * np.arange(150)), 80, 37.25, scale=WIDTH)
    assert made.shape == (150, 2, 80)
    assert relative_error(made[:, 0], wanted * 4 / 3) < 0.01
    assert relative_error(tomoctl("recon", "made.h5"), VOLUME[1:]) < 0.1
    assert tomoctl("recon", "made.h5", "--bin", 2).shape == (1, 40, 40)


@pytest.mark.parametrize("way", ["cone", "tilt", "poses", "fourier"])
def test_other_geometries_project_and_recon_undoes_them(tomoctl, tmp_path, way):
    rig = Rig(
        48, 40, source=None if way in ("tilt", "fourier") else 70, tilt=4 * (way == "tilt"), off_column=0
    )
    angles, balls = half_turn(72) * (1 if way == "fourier" else 2), ball_voxels((40, 40, 40), BALLS)
    write_volume(tmp_path / "balls.h5", balls)
    np.savetxt(tmp_path / "poses.txt", rig.poses(angles))
    flags = {
        "cone": "--beam cone --source-axis 70mm --source-detector 140mm --pixel-size 2mm",
        "tilt": "--axis-tilt 4",
        "poses": "--beam cone --poses poses.txt",
        "fourier": "--projector fourier",
    }[way].split()
    made = tomoctl("project", "balls.h5", "--width", 48, "--projections", 72, *flags, output="made.h5")
    assert relative_error(made, rig.scan(angles, BALLS)) < 0.025
    assert relative_error(tomoctl("recon", "made.h5"), balls) < 0.15


def test_a_cone_takes_the_unit_and_the_voxel_from_the_record(tomoctl):
    cone = "--beam cone --source-axis 10mm --source-detector 30mm --pixel-size 0.15mm --height 2".split()
    made = []
    for unit in ("1/voxel", "1/cm"):
        tomoctl("recon", "scan.h5", *KNOWN, "--pixel-size", "0.1mm", "--unit", unit, output="own.h5")
        made.append(tomoctl("project", "own.h5", *cone, "--width", 140, "--projections", 8))
    assert relative_error(made[1], made[0]) < 1e-5
    assert made[0].max() == pytest.approx(SCAN[:, 1].max(), rel=0.05)  # two rows see the middle slice alone
    assert np.count_nonzero(made[0][0, 0] > 0.05) == pytest.approx(2 * 0.76 * WIDTH, abs=6)


def test_a_file_of_angles_says_how_many(tomoctl, tmp_path):
    (tmp_path / "angles.txt").write_text("0\n45\n90\n")
    assert relative_error(tomoctl("project", "volume.h5", "--angles", "angles.txt"), SCAN[:33:16]) < 0.015


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("v.tif", ""),
        ("slices", "--unit 1/mm --pixel-size 2um"),
        ("v.h5", "--unit 1/cm --pixel-size 0.65um --output-type float16"),
        ("v.h5", "--output-type uint16 --output-range -0.02:0.1"),
        ("v.tif", "--output-type uint16 --output-range -20:100 --unit 1/mm --pixel-size 1um"),
    ],
)
def test_what_recon_writes_gives_the_same_line_integrals(tomoctl, name, flags):
    tomoctl("recon", "scan.h5", *KNOWN, output="plain.h5")
    tomoctl("recon", "scan.h5", *KNOWN, *flags.split(), output=name)
    assert relative_error(tomoctl("project", name), tomoctl("project", "plain.h5")) < 2e-3


def test_the_unit_and_the_binned_voxel_come_back(tomoctl):
    stored = tomoctl("recon", "scan.h5", *KNOWN, "--unit=1/cm", "--pixel-size=3um", "--bin=2", output="v.h5")
    made = tomoctl("project", "v.h5", output="made.h5")
    assert made[:, 0].mean() == pytest.approx(SCAN[:, :2].mean(), rel=0.01)
    assert tomoctl("recon", "made.h5").sum() == pytest.approx(stored.sum(), rel=0.01)


def test_other_programs_volumes_are_read(tomoctl, tmp_path):
    levels = np.round(2000 * VOLUME[:, 4:60]).astype(np.uint8)
    write_volume(tmp_path / "own.h5", levels.astype(">i2"), "a/b", compression="gzip", chunks=(2, 16, 16))
    tifffile.imwrite(tmp_path / "own.tif", levels, photometric="minisblack", compression="zlib")
    assert relative_error(tomoctl("project", "own.tif") / 2000, SCAN) < 0.02
    assert relative_error(tomoctl("project", "own.h5::a/b"), tomoctl("project", "own.tif")) < 1e-6


def test_a_volume_many_times_the_pool_streams_through(start_daemon, tmp_path):
    scales = 1 + np.arange(600, dtype=np.float32) / 600
    write_volume(tmp_path / "tall.h5", VOLUME[0] * scales[:, None, None])
    start_daemon(memory="1MiB").tomoctl(
        "project", "tall.h5", "-o", "made.h5", "--projections", 4, cwd=tmp_path
    )
    made = read_volume(tmp_path / "made.h5")
    assert relative_error(made, made[:, :1] * scales[:, None]) < 1e-3
    assert relative_error(made[:, 0], SCAN[::16, 0]) < 0.015


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("project volume.h5", 2, "the output is missing"),
        ("project volume.h5 -o x.tif", 2, "must end in .h5"),
        ("project volume.h5 -o x.h5 --filter hann", 2, "unknown flag --filter"),
        ("project volume.h5 -o scan.h5", 1, "--force"),
        ("project volume.h5 -o volume.h5 --force", 1, "is the input"),
        ("project scan.h5 -o x.h5", 1, "is a scan, not a volume"),
        ("project absent.h5 -o x.h5", 1, "absent.h5"),
        ("project volume.h5 -o x.h5 --rows 1:4", 1, "the volume's 3 slices"),
        ("project volume.h5 -o x.h5 --center 315", 1, "more than a detector's width"),
        ("project volume.h5 -o x.h5 --angles 180", 1, "START:STOP"),
        ("project volume.h5 -o x.h5 --beam cone", 1, "beam cone needs source_axis"),
        ("project volume.h5 -o x.h5 --axis-tilt 5 --rows 1:2", 1, "rows picks slices only"),
        ("recon scan.h5 -o x.h5 --mask-from absent.tif", 1, "the mask: "),
        ("recon scan.h5 -o volume.h5 --force --mask-from volume.h5", 1, "is the input"),
        ("recon scan.h5 -o x.h5 --values attenuation --center 31 --size 40 --mask-from volume.h5", 1, "mask"),
    ],
)
def test_mistakes_are_named(daemon, tomoctl, tmp_path, arguments, status, said):
    assert said in daemon.tomoctl(*arguments.split(), status=status, cwd=tmp_path).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scan.h5", "volume.h5"]


def test_a_mask_is_applied_stored_and_dropped(tomoctl, tmp_path):
    plain = tomoctl("recon", "scan.h5", *KNOWN)
    tifffile.imwrite(tmp_path / "one.tif", 256 * (VOLUME[0] > 0).astype(np.uint16))
    assert np.array_equal(
        tomoctl("recon", "scan.h5", *KNOWN, "--mask-from", "one.tif"), plain * (VOLUME[0] > 0)
    )

    mask = np.random.default_rng(0).choice([0, 1e-3, -0.5], VOLUME.shape)
    write_volume(tmp_path / "mask.h5", mask)
    flags = [*KNOWN, "--mask-from", "mask.h5", "--devices", "host"]
    run("tomoctl", "recon", "scan.h5", "-o", "masked.h5", *flags, cwd=tmp_path)
    assert report_of(tmp_path / "masked.h5")["input"]["mask_from"] == str(tmp_path / "mask.h5")
    again = ["recon", "scan.h5", "--settings-from", "masked.h5"]
    assert np.array_equal(read_volume(tmp_path / "masked.h5"), plain * (mask != 0))
    assert np.array_equal(tomoctl(*again), plain * (mask != 0))
    assert np.array_equal(tomoctl(*again, "--mask-from", "none"), plain)


def test_iteration_is_summarised_and_gives_way_to_another_method(tomoctl, tmp_path):
    flags = ["--values", "attenuation", "--nonnegative", "--method", "sirt", "--iterations", 30]
    volume = tomoctl("recon", "scan.h5", *flags, output="sirt.h5")
    residual = report_of(tmp_path / "sirt.h5")["residuals"][-1]
    assert f"30 sirt iterations to a residual of {residual:.3g}" in tomoctl.said
    assert volume.min() == 0 and relative_error(volume, VOLUME) < 0.25

    again = ["recon", "scan.h5", "--settings-from", "sirt.h5", "--method"]
    assert np.array_equal(tomoctl(*again, "sirt"), volume)
    assert tomoctl(*again, "cgls").min() < 0 and "20 cgls iterations" in tomoctl.said
    assert tomoctl(*again, "fbp").min() < 0 and "iterations" not in tomoctl.said


def test_save_takes_nonnegative_as_a_switch(start_daemon, tmp_path):
    daemon = start_daemon(memory="32MiB")
    client = daemon.client()
    scan = client.open_scan(SCAN, ANGLES, name="s")
    client.send(scan, SCAN)
    client.call("end_scan", scan=scan)
    flags = ["--nonnegative", "--method", "sirt", "--iterations", 5, "--existing", "--count", 1, *KNOWN]
    assert "5 sirt iterations" in daemon.tomoctl("save", "-o", tmp_path / "{name}.h5", *flags).stderr
    assert report_of(tmp_path / "s.h5")["settings"]["nonnegative"] is True


@contextlib.contextmanager
def interrupted(daemon, folder, *arguments):
    """Gives the screen of a running command, then interrupts it and checks that nothing is left."""
    before = set(folder.iterdir())
    screen, terminal = pty.openpty()
    line = command("tomoctl", *arguments, "-o", "never.h5", "--server", daemon.endpoint)
    with subprocess.Popen(line, stderr=terminal, cwd=folder) as process, open(screen, "rb", 0) as shown:
        os.close(terminal)
        try:
            yield shown
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_S) == 1
        finally:
            process.kill()
    assert set(folder.iterdir()) == before


def test_iterations_show_their_progress_and_can_be_interrupted(start_daemon, tmp_path):
    daemon = start_daemon(memory="64MiB")
    write_exchange(tmp_path / "scan.h5", disc_scan(half_turn(256), 1, 256, 127.5), half_turn(256))
    flags = ["--values", "attenuation", "--center", 127.5, "--method", "sirt", "--iterations", 10000]
    with interrupted(daemon, tmp_path, "recon", "scan.h5", *flags) as screen:
        wait_until(lambda: re.search(rb"\d+/10000, residual \d", screen.read(4096)), "a residual")
    wait_until(lambda: not daemon.status()["jobs"], "the job to stop")


def test_a_projection_shows_its_progress_and_can_be_interrupted(start_daemon, tmp_path):
    daemon = start_daemon(memory="32MiB")
    write_volume(tmp_path / "volume.h5", VOLUME)
    worker = daemon.status()["devices"][0]["pid"]
    os.kill(worker, signal.SIGSTOP)  # so that the job lasts
    try:
        with interrupted(daemon, tmp_path, "project", "volume.h5") as screen:
            assert b"] 0/3 slices" in screen.read(4096)
    finally:
        os.kill(worker, signal.SIGCONT)
