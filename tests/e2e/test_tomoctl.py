"""tomoctl recon, phantom and status, as users run them."""

import json
import os
import pty
import signal
import subprocess

import h5py
import numpy as np
import pytest
import tifffile

from support.programs import command, run
from support.scans import disc_scan, fbp, half_turn, read_volume, relative_error, write_exchange

ANGLES = half_turn(48)
SCAN = disc_scan(ANGLES, 70, 53, 25.4)


@pytest.fixture
def scan_file(tmp_path):
    counts = (100 + 5e4 * np.exp(-SCAN)).astype(np.uint16)
    flats, darks = (np.full((2, 70, 53), level, np.uint16) for level in (50100, 100))
    return write_exchange(tmp_path / "scan.h5", counts, ANGLES, flats, darks)


@pytest.mark.threads
def test_every_transport_gives_the_same_volume(each_daemon, scan_file, tmp_path):
    ways = [[each_daemon.endpoint], [each_daemon.tcp], [each_daemon.tcp, "--connections", 0]]
    for i, way in enumerate(ways):
        run("tomoctl", "recon", scan_file, "-o", tmp_path / f"{i}.h5", "--center", 25.4, "--server", *way)
        assert np.array_equal(read_volume(tmp_path / f"{i}.h5"), read_volume(tmp_path / "0.h5"))
    assert relative_error(read_volume(tmp_path / "0.h5")[69], fbp(SCAN[:, 69], ANGLES, 25.4)) < 1e-3


def test_every_output_holds_the_same_slices(daemon, scan_file, tmp_path):
    for name in ("out.h5", "out.tif", "out"):
        daemon.tomoctl("recon", scan_file, "-o", tmp_path / name, "--center=25.4", "--rows", "10:60")
    volume = read_volume(tmp_path / "out.h5")
    assert (volume.shape, volume.dtype) == ((50, 53, 53), np.float32)
    assert np.array_equal(tifffile.imread(tmp_path / "out.tif"), volume)
    assert np.array_equal(tifffile.imread(tmp_path / "out" / "slice_00012.tif"), volume[2])
    with h5py.File(tmp_path / "out.h5") as file:
        assert json.loads(file["process/tomod/report"][()])["settings"]["center"] == 25.4


def test_an_existing_output_needs_force(daemon, scan_file, tmp_path):
    output = tmp_path / "out.h5"
    output.write_text("precious")
    assert "--force" in daemon.tomoctl("recon", scan_file, "-o", output, "--center", 25, status=1).stderr
    daemon.tomoctl("recon", scan_file, "-o", output, "--center", 25, "--force", "--rows", "0:999", status=1)
    assert output.read_text() == "precious"
    daemon.tomoctl("recon", scan_file, "-o", output, "--center", 25, "--force")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.h5", "scan.h5"]


def test_a_private_daemon_leaves_nothing_behind(tmp_path_factory, tmp_path):
    temporary = tmp_path_factory.mktemp("t")
    run("tomoctl", "phantom", "-o", tmp_path / "p.h5", "--width", 96, "--height", 3, "--center", 49.25)
    done = run(
        "tomoctl",
        "recon",
        tmp_path / "p.h5",
        "-o",
        tmp_path / "v.h5",
        "--devices",
        "host",
        env={**os.environ, "TMPDIR": str(temporary)},
    )
    assert "centre 49." in done.stderr
    assert read_volume(tmp_path / "v.h5")[1, 36:42, 46:50].mean() == pytest.approx(0.4 * 1.5 / 48, rel=0.01)
    assert not list(temporary.iterdir())


def test_a_scan_many_times_the_pool_streams_through(start_daemon, tmp_path):
    daemon = start_daemon(memory="1MiB")
    scan = disc_scan(ANGLES, 1100, 53, 25.4)
    assert scan.nbytes > 10 << 20
    path = write_exchange(tmp_path / "long.h5", scan, ANGLES)
    daemon.tomoctl("recon", path, "-o", tmp_path / "out.h5", "--center", 25.4, "--values", "attenuation")
    volume = read_volume(tmp_path / "out.h5")
    assert (
        relative_error(volume, fbp(scan[:, 0], ANGLES, 25.4) * (1 + np.arange(1100) / 1100)[:, None, None])
        < 1e-3
    )


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([], 2, "Usage"),
        (["rekon"], 2, "unknown command 'rekon'"),
        (["recon", "-o", "x.h5"], 2, "the input is missing"),
        (["recon", "scan.h5"], 2, "the output is missing"),
        (["recon", "scan.h5", "-o", "x.h5", "--filter", "gauss"], 2, "filter must be ramp"),
        (["recon", "scan.h5", "-o", "x.h5", "--center"], 2, "--center needs a value"),
        (["recon", *(f"{i}.tif" for i in range(9)), "-o", "x.h5"], 2, "'1.tif': give one input"),
        (["recon", "scan.h5", "-o", "x.h5", "--angles", "scan.h5"], 1, "FILE::DATASET"),
        (["phantom", "-o", "x.tif"], 2, "must end in .h5"),
        (["recon", "absent.h5", "-o", "x.h5"], 1, "absent.h5"),
        (["recon", "scan.h5", "-o", "no/such/x.h5"], 1, "cannot write no/such/x.h5"),
        (["recon", "scan.h5", "-o", "scan.h5", "--force"], 1, "input"),
        (["recon", "scan.h5", "-o", "x.h5", "--server", "ipc://absent.sock"], 1, "no daemon listens"),
        (["recon", "scan.h5", "-o", "x.h5", "--devices", "cuda:63"], 1, "cuda"),
        (["status", "--server", "somewhere"], 1, "ipc://PATH or tcp://HOST:PORT"),
    ],
)
def test_mistakes_are_named(scan_file, tmp_path, arguments, status, said):
    assert said in run("tomoctl", *arguments, status=status, cwd=tmp_path).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["scan.h5"]


def test_progress_shows_on_a_terminal_only(start_daemon, scan_file, tmp_path):
    daemon = start_daemon(memory="16MiB")
    arguments = [scan_file, "-o", tmp_path / "v.h5", "--center", 25.4, "--force"]
    assert "/70" not in daemon.tomoctl("recon", *arguments).stderr
    worker = daemon.status()["devices"][0]["pid"]
    os.kill(worker, signal.SIGSTOP)  # so that the job lasts
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        command("tomoctl", "recon", "--server", daemon.endpoint, *arguments), stderr=terminal
    ) as recon:
        shown = os.read(screen, 4096)
        os.kill(worker, signal.SIGCONT)
    assert b"] 0/70 slices" in shown
    assert recon.returncode == 0


def test_status_keeps_names_as_text(daemon, client):
    scan = client.open_scan(SCAN, ANGLES, name="evil\x1b[2J\nname")
    assert "evil?[2J?name" in daemon.tomoctl("status").stdout
    status = json.loads(
        run("tomoctl", "status", "--json", env={**os.environ, "TOMOD_SERVER": daemon.tcp}).stdout
    )
    assert {"name", "state", "pid", "rate", "slabs_done"} <= set(status["devices"][0])
    assert {"scans", "jobs", "memory"} <= set(status)
    client.call("delete_scan", scan=scan)
