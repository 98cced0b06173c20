"""Scans from real instruments."""

import numpy as np
import pytest
import tifffile

from support import scans
from support.programs import measured


def test_tooth_needs_no_flags(tomoctl):
    tomoctl.run("recon", measured("aps-tooth/tooth.h5"), "-o", "volume.h5")
    report = tomoctl.report()
    assert (report["slices"], report["width"], report["metadata"]["sample"]) == (2, 640, "Tooth")
    assert report["settings"]["center"] == pytest.approx(295.5, abs=1)


def test_automatic_rings_are_gentle_on_measured_scans(tomoctl):
    neutron = measured("neutron-360-rings/sinogram_360_neutron_image.tif")
    for flags in ([measured("aps-tooth/tooth.h5")], [neutron, "--angles", "0:360", "--white", 46900]):
        tomoctl.volume(*flags, "--rings", "auto", "--size", 16, center="auto")
        used = tomoctl.report()["settings"]
        assert used["rings"] == "vo" and used["rings_size"] <= 7 and used["rings_large_size"] <= 15


def test_tiff_stack(tomoctl):
    folder = measured("dls-tiff-stack")
    flags = [folder / "tiffs", "--flats", folder / "flat_00001.tiff", "--darks", folder / "dark_00001.tiff"]
    assert "111 angles for 91 projections" in tomoctl.refusal(*flags, "--angles", folder / "angles.txt")
    volume = tomoctl.volume(*flags, "--angles", "-88.2:91.8", "--angles-inclusive", center="auto")
    assert volume.shape == (135, 160, 160) and np.isfinite(volume).all()
    assert tomoctl.report()["settings"]["center"] == pytest.approx(85.5, abs=1)


def test_neutron_sinogram(tomoctl):
    path = measured("neutron-360-rings/sinogram_360_neutron_image.tif")
    flags = [path, "--angles", "0:360", "--angles-inclusive", "--white", tifffile.imread(path)[:, :30].mean()]
    assert float(tomoctl.run("center", *flags).stdout) == pytest.approx(244.75, abs=1)
    flags += ["--size", 480, "--filter", "hann", "--rings", "vo"]
    whole, half = (tomoctl.volume(*flags, *cut, center=244.75) for cut in ([], ["--columns", "0:290"]))
    assert tomoctl.report()["settings"]["weighting"] == "offset"
    assert half.mean() == pytest.approx(whole.mean(), rel=0.02) and scans.relative_error(half, whole) < 0.2


def test_nexus_without_nxtomo(tomoctl):
    path = measured("dls-k11-nexus/k11-18014.nxs")
    volume = tomoctl.volume(path, center=12.5)
    found = tomoctl.report()["input"]
    assert (found["projections"], found["flats"], found["darks"]) == (3001, 100, 100)
    flags = [
        "--image-key",
        "::/entry/instrument/imaging/image_key",
        "--angles",
        "::/entry/imaging/gts_theta_value",
    ]
    assert np.array_equal(tomoctl.volume(f"{path}::/entry/imaging/data", *flags, center=12.5), volume)
    assert volume.shape == (22, 26, 26) and volume.std() > 0


@pytest.mark.parametrize("number", [112482, 24888])
def test_headers_without_pixels(tomoctl, number):
    assert f"pco1-{number}.hdf" in tomoctl.refusal(measured(f"nxtomo-headers-only/{number}.nxs"))
