"""tomoctl sweep."""

import json

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from support import files, scans
from support.programs import run

PHASE = ["--delta-beta", 20, "--energy", "25keV", "--pixel-size", "2um"]


@pytest.fixture(autouse=True)
def scan(tmp_path):
    files.exchange(tmp_path / "scan.h5")


@pytest.mark.parametrize(
    ("vary", "values", "flags"),
    [
        ("center=15:16:0.5", [15, 15.5, 16], []),
        ("filter= ramp, hann ,parzen,", ["ramp", "hann", "parzen"], []),
        ("rings-size=3:7:2,11", [3, 5, 7, 11], ["--rings", "sorting"]),
        ("rings=none,auto,wavelet", ["none", "auto", "wavelet"], ["--rings-levels", 2]),
        ("distance=5mm:0.025m:10mm", ["5mm", "15mm", "25mm"], PHASE),
        ("beam_hardening=none;1,0.2", ["none", "1,0.2"], []),
        ("method=fbp,fourier,cgls", ["fbp", "fourier", "cgls"], []),
        ("detector_roll=-0.2:0.2:0.2", [-0.2, 0, 0.2], ["--center", 16]),
        ("zingers=none,0.001", ["none", 0.001], []),
        ("flip=none,columns", ["none", "columns"], []),
    ],
)
def test_each_slice_is_that_of_recon(tomoctl, tmp_path, vary, values, flags):
    name = vary.split("=")[0].replace("-", "_")
    report = json.loads(
        tomoctl.run("sweep", "scan.h5", "--vary", vary, "-o", "s.h5", "--json", *flags).stdout
    )
    assert report["sweep"] == {"setting": name, "values": values} and name not in report["settings"]
    with h5py.File(tmp_path / "s.h5") as file:
        stack, axis = file["exchange/data"][:], list(file[f"exchange/{name}"])
    assert axis == (list(range(len(values))) if any(isinstance(it, str) for it in values) else values)
    for found, value in zip(stack, values, strict=True):
        tomoctl.run("recon", "scan.h5", "-o", "v.h5", "--force", *flags, f"--{name.replace('_', '-')}", value)
        assert scans.relative_error(found, scans.read_volume(tmp_path / "v.h5")[3]) < 1e-5


@pytest.mark.slow
def test_wrong_centres_do_not_upset_a_calibration(tomoctl, tmp_path):
    run(
        "tomoctl",
        "phantom",
        "-o",
        tmp_path / "rolled.h5",
        "--width",
        96,
        "--height",
        64,
        "--detector-roll",
        2,
    )
    flags = ["rolled.h5", "--vary", "center=40,41", "--detector-roll", "auto", "-o", "s.h5", "--json"]
    report = json.loads(tomoctl.run("sweep", *flags).stdout)
    assert report["settings"]["detector_roll"] == pytest.approx(2, abs=0.2) and not report["warnings"]


def test_a_stored_mask_is_said_to_be_left_out(tomoctl, tmp_path):
    files.write(tmp_path / "mask.h5", {"exchange/data": np.ones((1, files.COLUMNS, files.COLUMNS), "u1")})
    tomoctl.volume("scan.h5", "--mask-from", "mask.h5")
    tomoctl.run("sweep", "scan.h5", "--settings-from", "volume.h5", "--vary", "filter=hann", "-o", "s.h5")
    assert "mask, which is not applied" in tomoctl.stderr


def test_a_stack_has_one_grey_range_and_names_its_pages(tomoctl, tmp_path):
    grey = ["--output-type", "uint8", "--output-range", "auto"]
    said = tomoctl.run("sweep", "scan.h5", "--vary", "beam_hardening=1;2", "-o", "s.tif", *grey).stdout
    with tifffile.TiffFile(tmp_path / "s.tif") as file:
        assert [page.tags["PageName"].value for page in file.pages] == [
            "beam_hardening 1",
            "beam_hardening 2",
        ]
        stack = file.asarray().astype(float)
    assert (
        np.ptp(stack[1]) == pytest.approx(2 * np.ptp(stack[0]), rel=0.1)
        and "slice 1: beam_hardening 2" in said
    )


def test_a_contact_sheet_has_each_slice_under_its_own_label(tomoctl, tmp_path):
    tomoctl.run("sweep", "scan.h5", "--vary", "bin=1,2,1", "-o", "s.png", "--center", files.CENTER)
    sheet = np.asarray(Image.open(tmp_path / "s.png"), float)
    cells = np.split(sheet[:-6, 6:], 3, axis=1)
    labels, tiles = [cell[:-256] for cell in cells], [cell[-256:, :256] for cell in cells]
    assert (
        labels[0].max() == 255
        and np.array_equal(labels[0], labels[2])
        and not np.array_equal(labels[0], labels[1])
    )
    assert np.corrcoef(tiles[0][::8, ::8].ravel(), files.expected()[3].ravel())[0, 1] > 0.999
    assert np.corrcoef(tiles[0].ravel(), tiles[1].ravel())[0, 1] > 0.9


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        ("center", 2, "NAME=A,B,C"),
        ("centre=1,2", 2, "no setting 'centre'"),
        ("center=", 2, "no values"),
        ("center=1:5", 2, "LOW:HIGH:STEP"),
        ("center=5:1:1", 2, "HIGH no less"),
        ("center=1:5:0", 2, "above 0"),
        ("center=0:30:1e-9", 2, "at most 10000"),
        ("filter=hann,sharp", 2, "sharp"),
        ("bin=1:2:0.5", 2, "1.5"),
        ("beam_hardening=1,0.1", 2, "put ; between"),
        ("filter=hann --filter ramp", 2, "a flag of its own"),
        ("bin=1,2", 1, "contact sheet"),
        ("rows=50:51,1:2", 1, "rows 50:51: "),
    ],
)
def test_misuse(tomoctl, tmp_path, flags, status, said):
    assert (
        said in tomoctl.run("sweep", "scan.h5", "-o", "s.h5", "--vary", *flags.split(), status=status).stderr
    )
    assert not list(tmp_path.glob("s.*"))
