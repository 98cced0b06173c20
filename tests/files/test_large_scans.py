"""Scans that are larger than the daemon's pool give the same volume as those that fit."""

import os

import numpy as np
import pytest
import tifffile

from support import scans
from support.daemon import Daemon
from support.files import Tomoctl, counts
from support.programs import BIN, run

FRAMES, ROWS, COLUMNS, CENTER = 120, 300, 48, 25.0
PHASE = ["--delta-beta", 20, "--energy", "25keV", "--distance", "20mm", "--pixel-size", "2um"]


@pytest.fixture(scope="module")
def small_daemon():
    daemon = Daemon(memory="2MiB")
    yield daemon
    daemon.stop()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The projections, and the flats too, are larger than that pool. The top rows are above the sample."""
    folder = tmp_path_factory.mktemp("large")
    data, flats, darks = counts(FRAMES, ROWS, COLUMNS, CENTER, flats=50)
    data[:, :120] = flats[0, :120]
    for name, options in {"plain": {}, "packed": {"compression": 1, "chunks": (1, ROWS, COLUMNS)}}.items():
        scans.write_exchange(folder / f"{name}.h5", data, scans.half_turn(FRAMES), flats, darks, **options)
    tifffile.imwrite(folder / "stack.tif", data)
    return folder


SOURCES = {
    "plain": ["plain.h5"],
    "packed": ["packed.h5"],
    "tiff": ["stack.tif", "--angles", "0:180", "--flats", "plain.h5", "--darks", "plain.h5"],
}


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        ("plain", []),
        ("packed", []),
        ("tiff", []),
        ("plain", ["--center-rows", "280:290"]),
        ("packed", ["--bin", 4, "--rows", "8:296"]),
        ("plain", PHASE),
        ("packed", PHASE),
    ],
)
def test_small_pool(daemon, small_daemon, folder, source, flags):
    small, large = Tomoctl(small_daemon, folder), Tomoctl(daemon, folder)
    volume = small.volume(*SOURCES[source], *flags, center="auto")
    report = small.report()
    assert (
        report["settings"]["center"] == pytest.approx(CENTER, abs=0.3) and report["center_confidence"] > 0.5
    )
    assert scans.relative_error(volume, large.volume("packed.h5", *flags, center="auto")) < 1e-5
    assert not small_daemon.status()["scans"]


def test_the_first_private_pool_fits_a_wide_phase_filter(tmp_path):
    angles = scans.half_turn(8)
    data = np.repeat(scans.disc_scan(angles, 1, 512, 255.5) / 20, 2400, axis=1)
    scans.write_exchange(tmp_path / "tall.h5", np.exp(-data), angles)
    counter = tmp_path / "tomod"
    counter.write_text(f'#!/bin/sh\necho >>starts\nexec "{BIN}/tomod" "$@"\n')
    counter.chmod(0o755)
    flags = ["--delta-beta", 20000, "--energy", "25keV", "--distance", "300mm", "--pixel-size", "1um"]
    flags += ["--values", "transmission", "--center", 255.5, "--rows", "1200:1201", "--devices", "host"]
    environment = os.environ | {"TOMOD_DAEMON": str(counter)}
    run("tomoctl", "recon", "tall.h5", "-o", "out.h5", *flags, cwd=tmp_path, env=environment)
    assert scans.read_volume(tmp_path / "out.h5").max() > 0 and len((tmp_path / "starts").read_text()) == 1


@pytest.mark.parametrize(
    ("memory", "center", "count"), [("64MiB", CENTER, 1), ("64MiB", "auto", 1), ("2MiB", "auto", 2)]
)
def test_an_automatic_centre_takes_a_scan_of_its_own_only_if_it_must(
    start_daemon, folder, tmp_path, memory, center, count
):
    daemon = start_daemon(memory=memory)
    daemon.tomoctl("recon", folder / "plain.h5", "-o", tmp_path / "out.h5", "--center", center, "--size", 8)
    assert daemon.client().open_scan(np.ones((1, 1, 8), np.float32), np.zeros(1)) == count + 1
