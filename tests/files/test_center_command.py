"""tomoctl center, and its sweep."""

import json

import h5py
import numpy as np
import pytest
import tifffile

from support import scans
from support.files import counts, report_of

CENTER = 34.5


@pytest.fixture(autouse=True)
def scan(tmp_path):
    data, flats, darks = counts(120, 80, 64, CENTER)
    scans.write_exchange(tmp_path / "scan.h5", data, scans.half_turn(120), flats, darks)


def test_prints_the_centre_alone(tomoctl):
    done = tomoctl.run("center", "scan.h5")
    assert float(done.stdout) == pytest.approx(CENTER, abs=0.25) and "confidence" in done.stderr
    result = json.loads(tomoctl.run("center", "scan.h5", "--json").stdout)
    tomoctl.volume("scan.h5", center="auto")
    assert result["center"] == tomoctl.report()["settings"]["center"]
    assert result["center_confidence"] > 0.5 and result["warnings"] == []
    assert "rows 70:72" in tomoctl.run("center", "scan.h5", "--center-rows", "70:72").stderr


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--center-slope", 0.05],
        ["--bin", 2],
        ["--delta-beta", 20, "--energy", "25keV", "--distance", "20mm", "--pixel-size", "2um"],
    ],
    ids=["plain", "slope", "bin", "phase"],
)
def test_a_sweeps_slices_are_those_of_recon(tomoctl, tmp_path, flags):
    rows = ["--rows", "61:62", *flags]
    done = tomoctl.run("center", "scan.h5", "--sweep", "34.1:34.4", "--step", 0.1, "-o", "sweep.h5", *rows)
    assert done.stdout.splitlines()[3] == "slice 3: center 34.4"
    with h5py.File(tmp_path / "sweep.h5") as file:
        centers, slices = list(file["exchange/center"]), file["exchange/data"][:]
    assert centers == report_of(tmp_path / "sweep.h5")["sweep_centers"] == [34.1, 34.2, 34.3, 34.4]
    for index in (0, 3):
        wanted = tomoctl.volume("scan.h5", *rows, center=centers[index])
        assert scans.relative_error(slices[index], wanted[0]) < 1e-5
    again = tomoctl.volume("scan.h5", "--settings-from", "sweep.h5", center=centers[3])
    assert np.array_equal(again, wanted)


def test_tiff_slices_name_their_centre(tomoctl, tmp_path):
    for output in ("sweep", "sweep", "sweep.tif"):
        tomoctl.run("center", "scan.h5", "--sweep", "34:35", "-o", output, "--force")
    with tifffile.TiffFile(tmp_path / "sweep.tif") as file:
        assert [page.tags["PageName"].value for page in file.pages] == [
            "center 34",
            "center 34.5",
            "center 35",
        ]
        assert np.array_equal(
            file.asarray(1), tifffile.imread(tmp_path / "sweep/slice_00001_center_34.5.tif")
        )


@pytest.mark.parametrize(
    "flags",
    [["--sweep", "1:2"], ["-o", "x.h5"], ["--center", 3], ["--sweep", "0:60", "--step", 0.001, "-o", "x.h5"]],
)
def test_misuse(tomoctl, flags):
    assert not tomoctl.run("center", "scan.h5", *flags, status=2).stdout
