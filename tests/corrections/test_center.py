"""The automatic centre."""

import h5py
import numpy as np
import pytest

from support.flaws import WHITE, counts, full_turn, grains, neutron_scan, with_stripes
from support.programs import measured
from support.scans import disc_sinogram, half_turn

COLUMNS = 256


def find(client, scan, angles, **settings):
    """(centre, confidence, warnings)"""
    _, report = client.reconstruct(scan, angles, size=4, **settings)
    return report["settings"]["center"], report["center_confidence"], report["warnings"]


def flawed_scan(angles, center, radius=0.3, rows=1, seed=0, slope=0):
    """Counts with noise, stripes of every kind and zingers."""
    rng = np.random.default_rng(seed)
    discs = grains(rng, radius, int(200 * radius**2))
    centers = center + slope * (np.arange(rows) - (rows - 1) / 2)
    sinograms = {each: disc_sinogram(angles, COLUMNS, each, discs) for each in set(centers)}
    scan = np.stack([with_stripes(counts(sinograms[each], rng), rng) for each in centers], axis=1)
    scan[rng.uniform(size=scan.shape) < 3e-4] = 3 * WHITE
    return scan


@pytest.mark.parametrize(
    ("angles", "radius", "rows", "margin"),
    [
        pytest.param(half_turn(180), 0.3, 1, 0.25, id="half turn"),
        pytest.param(np.linspace(0, np.pi, 181), 0.3, 1, 0.25, id="half turn with both ends"),
        pytest.param(half_turn(400), 0.7, 8, 0.25, id="half turn, sample wider than the field"),
        pytest.param(half_turn(180) * 1.1 - 1, 0.3, 1, 0.25, id="198 degrees"),
        pytest.param(np.arange(500) * 2.399963 % np.pi, 0.3, 1, 0.25, id="golden angle"),
        pytest.param(full_turn(181), 0.4, 1, 0.04, id="full turn, offset axis"),
        pytest.param(full_turn(180), 0.8, 1, 0.04, id="full turn, sample wider than the field"),
    ],
)
def test_within_a_quarter_of_a_pixel(client, angles, radius, rows, margin):
    errors = []
    for seed, center in enumerate(np.linspace(margin, 1 - margin, 7) * (COLUMNS - 1) + 0.13):
        found, confidence, _ = find(
            client, flawed_scan(angles, center, radius, rows, seed), angles, white=WHITE
        )
        errors.append(abs(found - center))
        assert confidence > 0.5
    print("largest error:", max(errors))
    assert max(errors) < 0.25


@pytest.mark.parametrize(
    "settings", [{"bin": 4}, {"columns": "30:240", "bin": 3}, {"rotation": "ccw"}, {"frames": "20:200"}]
)
def test_is_in_the_detectors_own_columns(client, settings):
    angles = np.radians(np.arange(200))
    scan = flawed_scan(angles, 140.3)
    assert find(client, scan, angles, white=WHITE, **settings)[0] == pytest.approx(140.3, abs=0.25)


def test_of_a_sloping_axis_is_that_of_center_row(client):
    angles = half_turn(180)
    scan = flawed_scan(angles, 120.4, rows=21, slope=0.1)
    found, *_ = find(client, scan, angles, white=WHITE, center_slope=0.1, center_rows="0:12")
    assert found == pytest.approx(120.4, abs=0.25)


@pytest.mark.parametrize("angles", [half_turn(180), full_turn(180)], ids=["half turn", "full turn"])
@pytest.mark.parametrize("noise", [0, 1])
def test_an_empty_beam_is_doubtful(client, angles, noise):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        blank = np.full((180, COLUMNS), WHITE, np.float32)
        scan = with_stripes(counts(0 * blank, rng), rng) if noise else blank
        _, confidence, warnings = find(client, scan[:, None], angles, white=WHITE)
        assert confidence < 0.5 and any("doubtful" in warning for warning in warnings)


def test_a_missing_wedge_is_doubtful(client):
    angles = np.radians(np.arange(140))
    assert find(client, flawed_scan(angles, 120.4), angles, white=WHITE)[1] < 0.5


def test_the_tooth(client):
    with h5py.File(measured("aps-tooth/tooth.h5")) as file:
        data, theta, flats, darks = (
            file["exchange"][name][:] for name in ("data", "theta", "data_white", "data_dark")
        )
    found, confidence, _ = find(client, data, np.radians(theta), flats=flats, darks=darks)
    assert 295 <= found <= 296 and confidence > 0.5


def test_the_tiff_stack(client):
    tifffile = pytest.importorskip("tifffile")
    folder = measured("dls-tiff-stack")
    data = np.array([tifffile.imread(path) for path in sorted(folder.glob("tiffs/*"))])
    flats, darks = (tifffile.imread(folder / f"{name}_00001.tiff")[None] for name in ("flat", "dark"))
    found, confidence, _ = find(client, data, np.radians(np.arange(91) * 2 - 88.2), flats=flats, darks=darks)
    print("centre:", found, confidence)
    assert found == pytest.approx(85.5, abs=1) and confidence > 0.5


@pytest.mark.parametrize("settings", [{}, {"columns": "0:290"}, {"columns": "230:"}, {"frames": "0:229"}])
def test_the_neutron_scan(client, settings):
    scan, angles, white = neutron_scan()
    found, confidence, _ = find(client, scan, angles, white=white, **settings)
    assert found == pytest.approx(244.75, abs=0.5) and confidence > 0.5
