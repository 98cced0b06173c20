"""tomoctl phantom --beam cone."""

import h5py
import numpy as np
import pytest

from support import scans
from support.files import exchange, write
from support.programs import run

SHAPE = ["--width", 64, "--height", 16, "--projections", 96]
LENGTHS = ["--source-axis", "30mm", "--source-detector", "90mm", "--pixel-size", "1mm"]


def attenuation_of(path, *flags):
    run("tomoctl", "phantom", "-o", path, *flags)
    with h5py.File(path) as file:
        data, flats, darks = (file[f"exchange/{name}"][()] for name in ("data", "data_white", "data_dark"))
        return -np.log((data - darks[0].astype(float)) / (flats[0] - darks[0])), file["exchange/theta"][()]


@pytest.mark.parametrize("flags", [[], ["--detector", "arc"], ["--moving"]])
def test_distant_source_gives_the_parallel_scan(tmp_path, flags):
    shape = ["--width", 300, "--height", 9, "--projections", 12, "--center", 151.25]
    lengths = ["--source-axis", "1000m", "--source-detector", "2000m", "--pixel-size", "1um"]
    cone, degrees = attenuation_of(tmp_path / "cone.h5", *shape, "--beam", "cone", *lengths, *flags)
    moving = [flag for flag in flags if flag == "--moving"]
    parallel, _ = attenuation_of(tmp_path / "parallel.h5", *shape, "--angles", "0:360", *moving)
    assert degrees == pytest.approx(np.arange(12) * 30)
    assert np.abs(cone - parallel).max() < 1e-3


@pytest.mark.parametrize("detector", ["flat", "arc"])
def test_central_row_has_the_parallel_rays_of_the_same_object(tmp_path, detector):
    """A fan's ray at gamma is the parallel one at theta - gamma that passes the axis at R sin(gamma)."""
    fan = ["--width", 65, "--height", 1, "--projections", 5, "--beam", "cone", "--detector", detector]
    cone, degrees = attenuation_of(tmp_path / "cone.h5", *fan, *LENGTHS)
    wide = ["--width", 1024, "--height", 1, "--projections", 1440, "--angles", "0:360"]
    parallel, _ = attenuation_of(tmp_path / "parallel.h5", *wide)
    bend = np.arctan if detector == "flat" else np.asarray
    gamma = bend((np.arange(65) - 32) / 90)
    columns = 511.5 + 512 * np.sin(gamma) / np.sin(bend(32.5 / 90))
    views = np.round((degrees[:, None] - np.degrees(gamma)) * 4).astype(int) % 1440
    wanted = parallel[views, 0, np.round(columns).astype(int)]
    assert scans.relative_error(cone[:, 0], wanted) < 0.01


@pytest.mark.parametrize("detector", ["flat", "arc"])
def test_the_file_has_its_geometry(tomoctl, tmp_path, detector):
    cone = ["--beam", "cone", "--detector", detector, "--center", 32.25, *LENGTHS]
    run("tomoctl", "phantom", "-o", tmp_path / "cone.h5", *SHAPE, *cone)
    tomoctl.run("recon", "cone.h5", "-o", "volume.h5")
    report = tomoctl.report()
    assert [report["settings"][name] for name in ("beam", "detector", "center")] == ["cone", detector, 32.25]
    assert report["voxel_size_m"] == pytest.approx(1e-3 / 3)
    # Between the inner ellipsoids the density is 0.4 of 1.5 per radius of the field.
    radius = 90 * np.sin(np.arctan(32 / 90) if detector == "flat" else 32 / 90)
    plain = scans.read_volume(tmp_path / "volume.h5")[7:9, 35:39, 14:20]
    assert plain.mean() == pytest.approx(0.6 / radius, rel=0.02)


def test_standard_distances_do_not_make_a_cone(tomoctl, tmp_path):
    distances = {
        "measurement/instrument/source/distance": -50.0,
        "measurement/instrument/detector/distance": 0.1,
    }
    write(exchange(tmp_path / "scan.h5"), distances, distance="m")
    tomoctl.check("scan.h5")
    write(tmp_path / "scan.h5", {"process/tomod/scan": '{"settings": {"beam": "fan"}}'})
    assert "/process/tomod/scan: beam" in tomoctl.refusal("scan.h5")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--beam", "cone"], "a cone needs --source-axis"),
        (LENGTHS, "need --beam cone"),
        (["--beam", "cone", *LENGTHS[2:], "--source-axis", "1m"], "nearer than the axis"),
        (["--beam", "cone", "--detector", "arc", *LENGTHS], "90 degrees"),
    ],
)
def test_impossible_geometry(tmp_path, flags, words):
    assert words in run("tomoctl", "phantom", "-o", tmp_path / "a.h5", *flags, status=2).stderr
