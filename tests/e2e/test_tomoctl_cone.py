"""Cones through tomoctl recon, center, feed and save."""

import json
import os
import subprocess

import h5py
import numpy as np
import pytest

from support.balls import CENTER, COLUMNS, FLAGS, FULL_TURN, ROWS, check_balls, cone_scan
from support.files import report_of
from support.programs import BIN, PATIENCE_S, command, run
from support.scans import read_volume, relative_error, write_exchange

SCAN = cone_scan()
CONE = [*FLAGS, "--values=attenuation"]
KNOWN = [*CONE, f"--center={CENTER}"]


@pytest.fixture(scope="module")
def scan_file(tmp_path_factory):
    return write_exchange(tmp_path_factory.mktemp("cone") / "scan.h5", SCAN, FULL_TURN)


@pytest.fixture(scope="module")
def whole(session_daemon, scan_file):
    """The path of the volume with the default settings."""
    session_daemon.tomoctl("recon", scan_file, "-o", scan_file.with_name("whole.h5"), *KNOWN)
    return scan_file.with_name("whole.h5")


@pytest.fixture
def recon(daemon, scan_file, tmp_path):
    def reconstruct(*flags):
        daemon.tomoctl("recon", scan_file, "-o", tmp_path / "v.h5", "--force", *flags)
        return read_volume(tmp_path / "v.h5")

    return reconstruct


def test_a_private_daemon_finds_the_centre_and_names_the_weighting(scan_file, tmp_path):
    done = run("tomoctl", "recon", scan_file, "-o", tmp_path / "v.h5", *CONE, "--devices", "host")
    assert "uniform weighting" in done.stderr
    assert report_of(tmp_path / "v.h5")["settings"]["center"] == pytest.approx(CENTER, abs=0.15)
    assert read_volume(tmp_path / "v.h5").shape == (ROWS, COLUMNS, COLUMNS)
    check_balls(read_volume(tmp_path / "v.h5"))


def test_a_short_scan_says_parker(daemon, tmp_path):
    path = write_exchange(tmp_path / "short.h5", SCAN[:56], FULL_TURN[:56])
    assert "parker weighting" in daemon.tomoctl("recon", path, "-o", tmp_path / "v.h5", *KNOWN).stderr
    check_balls(read_volume(tmp_path / "v.h5"))
    shorter = ["recon", path, "-o", tmp_path / "w.h5", *CONE, "--frames", "0:48"]
    assert "too short an arc" in daemon.tomoctl(*shorter, status=1).stderr
    assert "uniform weighting" in daemon.tomoctl(*shorter, "--weighting", "uniform").stderr


def test_a_tall_cone_streams_through_a_small_pool(daemon, start_daemon, tmp_path):
    scan = cone_scan(rows=120, center_row=75)
    path = write_exchange(tmp_path / "tall.h5", scan, FULL_TURN)
    small = start_daemon("--slice-memory", "256KiB", memory="1MiB")
    assert scan.nbytes > 1.9 * 2**20
    for name, server in (("small.h5", small), ("large.h5", daemon)):
        server.tomoctl("recon", path, "-o", tmp_path / name, *CONE, "--center-row", 75)
    volume = read_volume(tmp_path / "small.h5")
    assert relative_error(volume, read_volume(tmp_path / "large.h5")) < 1e-5
    check_balls(volume)


def test_a_private_daemon_suits_a_wide_cone_at_its_first_start(tmp_path):
    path = write_exchange(tmp_path / "tall.h5", cone_scan(rows=900), FULL_TURN)
    starter = tmp_path / "starter"
    starter.write_text(f'#!/bin/sh\necho started >&2\nexec "{BIN / "tomod"}" "$@"\n')
    starter.chmod(0o700)
    flags = [path, "-o", tmp_path / "v.h5", "--force", *CONE, "--slice-range", "100:102", "--devices", "host"]
    for words in (["recon"], ["center", "--sweep", "24:25"]):
        said = run("tomoctl", *words, *flags, env={**os.environ, "TOMOD_DAEMON": str(starter)}).stderr
        assert said.count("started") == 1


def test_the_centre_comes_from_the_central_rows(daemon, scan_file):
    for flags in ([], ["--slice-range", "0:2"], ["--rows", "36:40", "--bin", 2, "--volume-offset-z", "3mm"]):
        found = json.loads(daemon.tomoctl("center", scan_file, *CONE, "--json", *flags).stdout)
        assert found["center"] == pytest.approx(CENTER, abs=0.15)
        assert found["center_rows"] == "16:24"


@pytest.mark.parametrize(
    ("flags", "index"), [([], 20), (["--rows", "25:26"], 25), (["--slice-range", "10:15"], 12)]
)
def test_a_sweep_tries_the_middle_slice(daemon, scan_file, whole, tmp_path, flags, index):
    sweep = ["--sweep", f"{CENTER - 2}:{CENTER + 2}", "--step", 2, "-o", tmp_path / "s.h5"]
    daemon.tomoctl("center", scan_file, *CONE, *sweep, *flags)
    pairs = zip(read_volume(tmp_path / "s.h5"), [False, True, False], strict=True)
    for tried, is_right in pairs:
        assert (relative_error(tried, read_volume(whole)[index]) < 1e-3) == is_right


@pytest.mark.parametrize(
    "flags",
    [
        "--beam cone",
        "--bin 2",
        "--voxel-size 0.8mm",
        "--slices 7",
        "--rows 4:9",
        "--slice-range 30:33",
        "--source-axis 50mm",
        "--pixel-size 0.9mm",
        "--pixel-height 0.5mm",
        "--frames 0:56",
    ],
)
def test_typed_flags_displace_what_followed_from_the_stored_ones(recon, whole, flags):
    assert np.array_equal(recon("--settings-from", whole, *flags.split()), recon(*KNOWN, *flags.split()))


def test_stored_slices_and_rows_give_way_to_each_other(recon, whole, tmp_path):
    for stored, typed in (("--rows", "--slice-range"), ("--slice-range", "--rows")):
        recon(*KNOWN, stored, "2:4")
        part = recon("--settings-from", (tmp_path / "v.h5").rename(tmp_path / "part.h5"), typed, "20:23")
        assert relative_error(part, read_volume(whole)[20:23]) < 1e-5


def test_a_typed_parallel_beam_drops_the_stored_cone(recon, whole):
    plain = recon("--values=attenuation", "--center", CENTER)
    assert np.array_equal(recon("--settings-from", whole, "--beam", "parallel"), plain)


def test_a_mask_applies_to_a_cone(recon, whole, tmp_path):
    mask = np.random.default_rng(1).random((ROWS, COLUMNS, COLUMNS)) < 0.5
    path = tmp_path / "mask.h5"
    with h5py.File(path, "w") as file:
        file["inside"] = mask.astype(np.uint8)
    assert np.array_equal(recon(*KNOWN, "--mask-from", f"{path}::inside"), read_volume(whole) * mask)


def test_a_fed_cone_is_saved(start_daemon, tmp_path):
    daemon = start_daemon(memory="64MiB")
    counts, flats = np.round(5e4 * np.exp(-SCAN)), np.full((2, ROWS, COLUMNS), 5e4)
    path = write_exchange(tmp_path / "scan.h5", counts.astype("u2"), FULL_TURN, flats.astype("u2"))
    stream, server = f"ipc://{daemon.folder}/stream", ["--server", daemon.endpoint, "--count", 1]
    scans = ["--connect", stream, "--projections", 90, "--angles", "0:360", "--name", "balls"]
    saving = command("tomoctl", "save", *server, "-o", tmp_path / "{name}.h5")
    feeding = command("tomoctl", "feed", *server, *scans, *FLAGS, "--voxel-size", "0.4mm")
    with subprocess.Popen(saving, stderr=subprocess.PIPE, text=True) as save:
        assert "waiting for scans" in save.stderr.readline()
        with subprocess.Popen(feeding) as feed:
            try:
                run("tomoctl", "replay", path, "--bind", stream)
                assert feed.wait(PATIENCE_S) == save.wait(PATIENCE_S) == 0
            finally:
                feed.kill()
                save.kill()
        assert "uniform weighting" in save.stderr.read()
    volume = read_volume(tmp_path / "balls.h5")
    assert len(volume) == 50
    check_balls(volume, 0.4)
