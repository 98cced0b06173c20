"""Cropping, binning, regions, sloping and shifted axes, and offset axes."""

import numpy as np
import pytest

from support.flaws import full_turn, neutron_scan, one_slice
from support.scans import DISCS, disc_scan, disc_sinogram, grid, half_turn, relative_error
from support.wire import Refused

ANGLES = half_turn(90)
SAME = 3e-3  # what two runs in mixed precision may differ by


def test_columns_are_as_if_the_detector_had_no_others(each_client):
    scan = disc_scan(ANGLES, 2, 101, 52.3)
    wanted, _ = each_client.reconstruct(scan[:, :, 7:96].copy(), ANGLES, center=45.3)
    scan[:, :, :7] = scan[:, :, 96:] = np.nan
    found, report = each_client.reconstruct(scan, ANGLES, center=52.3, columns="7:96")
    assert relative_error(found, wanted) < SAME
    assert report["settings"]["center"] == 52.3 and report["repaired_pixels"] == 0


@pytest.mark.parametrize("factor", [2, 3])
def test_bin_averages_rows_and_columns(each_client, factor):
    scan = disc_scan(ANGLES, 7, 101, 52.3)
    columns = 98 // factor
    narrow = scan[:, :, 3 : 3 + columns * factor].reshape(90, 7, columns, factor).mean(axis=3)
    binned = np.stack([narrow[:, row : row + factor].mean(axis=1) for row in range(0, 7, factor)], axis=1)
    wanted, _ = each_client.reconstruct(binned, ANGLES, center=(49.3 + 0.5) / factor - 0.5)
    found, report = each_client.reconstruct(scan, ANGLES, center=52.3, columns="3:", bin=factor, rows="3:")
    assert report["first_slice"] == 1
    assert relative_error(found, wanted[1:]) < SAME


def test_binning_keeps_the_density_per_length(each_client):
    scan = disc_sinogram(ANGLES, 120, 61.2, [(0.01, 0, 0, 0.3)]).astype(np.float32)[:, None]
    found, report = each_client.reconstruct(scan, ANGLES, center=61.2, bin=4, pixel_size="10um", unit="1/mm")
    assert report["voxel_size_m"] == pytest.approx(40e-6)
    assert found[0, 11:19, 11:19].mean() == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize(
    ("roi", "part"),
    [("10:47,60:99", np.s_[10:47, 60:99]), ("30:,:5", np.s_[30:, :5]), ("50:51,:", np.s_[50:51])],
)
def test_roi_is_a_part_of_the_whole_slice(each_client, roi, part):
    sinogram = disc_sinogram(ANGLES, 101, 52.3)
    whole = one_slice(each_client, sinogram, ANGLES, center=52.3)
    found = one_slice(each_client, sinogram, ANGLES, center=52.3, roi=roi)
    assert found.shape == whole[part].shape
    assert np.abs(found - whole[part]).max() < SAME * whole.max()


def smooth_scan(angles, centers, columns=96):
    """Gaussian blobs, which shift without aliasing. `centers` is [frame, row]."""
    across = np.arange(columns) - centers[:, :, None]
    paths = [x * np.cos(angles) + y * np.sin(angles) for x, y in [(12, -5), (-20, 9), (3, 22)]]
    return sum(np.exp(-((across - path[:, None, None]) ** 2) / 18) for path in paths).astype(np.float32)


@pytest.mark.parametrize("settings", [{}, {"bin": 2}, {"center_row": 1, "center": 46.4}])
def test_a_sloping_axis_gives_the_slices_of_a_straight_one(each_client, settings):
    straight = smooth_scan(ANGLES, np.full((90, 10), 47.1))
    sloping = smooth_scan(ANGLES, np.tile(47.1 + 0.2 * (np.arange(10) - 4.5), (90, 1)))
    wanted, _ = each_client.reconstruct(straight, ANGLES, **{**settings, "center": 47.1})
    found, _ = each_client.reconstruct(sloping, ANGLES, center_slope=0.2, **{"center": 47.1, **settings})
    assert relative_error(found, wanted) < 0.01
    assert (
        relative_error(each_client.reconstruct(sloping, ANGLES, **{"center": 47.1, **settings})[0], wanted)
        > 0.05
    )


def test_shifts_of_views_are_undone_also_for_the_automatic_centre(each_client):
    shifts = np.random.default_rng(1).uniform(-4, 4, 90)
    wanted, _ = each_client.reconstruct(smooth_scan(ANGLES, np.full((90, 1), 47.1)), ANGLES, center=47.1)
    shaken = smooth_scan(ANGLES, 47.1 + shifts[:, None])
    scan = each_client.open_scan(shaken, ANGLES, settings={"values": "attenuation"})
    each_client.call("set_shifts", scan=scan, shifts_columns=list(shifts))
    each_client.send(scan, shaken)
    each_client.call("end_scan", scan=scan)
    found, _ = each_client.read(each_client.open_job(scan, center=47.1))
    _, report = each_client.read(each_client.open_job(scan))
    each_client.call("delete_scan", scan=scan)
    assert relative_error(found, wanted) < SAME
    assert report["settings"]["center"] == pytest.approx(47.1, abs=0.1)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("overlap", [30.3, 10.6, 4.3, 2.15])
def test_an_offset_axis_has_no_seam(each_client, side, overlap):
    angles, columns = full_turn(360), 100
    center = overlap if side == "left" else columns - 1 - overlap
    found = one_slice(each_client, disc_sinogram(angles, columns, center, scale=150), angles, center=center)
    size = len(found)
    assert size >= 2 * (columns - 1 - overlap)
    whole = disc_sinogram(angles, 300, center + 100, scale=150)
    wanted = one_slice(each_client, whole, angles, center=center + 100, size=size, weighting="uniform")
    x, y = grid(size)
    # Around the axis the disc is even. Its sharp edges alias by up to 2.8% there on a wide detector too.
    assert np.abs(found / DISCS[0][0] - 1)[np.hypot(x, y) < 13].max() < 0.03
    assert found[np.hypot(x, y) < 50].mean() == pytest.approx(wanted[np.hypot(x, y) < 50].mean(), rel=0.002)


def test_a_sloping_offset_axis(each_client):
    angles = full_turn(180)
    wanted, _ = each_client.reconstruct(
        smooth_scan(angles, np.full((180, 1), 47.0)), angles, center=47, size=70
    )
    scan = smooth_scan(angles, np.tile(9 + 0.2 * (np.arange(41) - 20), (180, 1)), columns=50)
    found, _ = each_client.reconstruct(scan, angles, center=9, center_slope=0.2, size=70)
    assert max(relative_error(found[row], wanted[0]) for row in (0, 13, 40)) < 0.01


@pytest.mark.parametrize("columns", ["0:290", "200:"])
def test_part_of_the_neutron_scan_gives_the_whole_slice(each_client, columns):
    scan, angles, white = neutron_scan()
    settings = {"white": white, "rings": "vo", "filter": "hann", "size": 440}
    wanted, _ = each_client.reconstruct(scan, angles, **settings)
    found, report = each_client.reconstruct(scan, angles, columns=columns, **settings)
    assert report["settings"]["weighting"] == "offset"
    blocks = [volume.reshape(110, 4, 110, 4).mean(axis=(1, 3)) for volume in (found, wanted)]  # less noise
    assert relative_error(*blocks) < 0.05
    assert found.mean() == pytest.approx(wanted.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"columns": "0:41"}, "40 columns"),
        ({"columns": "3:6", "bin": 4}, "only 3 columns"),
        ({"roi": "1:5"}, "TOP:BOTTOM,LEFT:RIGHT"),
        ({"roi": "1:5,30:41"}, "40 voxels wide"),
        ({"delta_beta": 100, "energy": "20keV", "pixel_size": "1um"}, "needs distance"),
        ({"delta_beta": 1e6, "energy": "1keV", "pixel_size": "1nm", "distance": "1m"}, "would reach"),
        ({"beam_hardening": "1,,2"}, "beam_hardening"),
        ({"beam_hardening": "1,2,3,4,5,6,7,8,9"}, "1 to 8"),
        ({"rings": "vo", "rings_size": 20}, "must be odd"),
        ({"flats_before": 3}, "2 flats"),
    ],
)
def test_bad_settings_are_named(client, settings, words):
    scan = np.ones((90, 1, 40), np.float32)
    with pytest.raises(Refused, match=words):
        client.reconstruct(scan, ANGLES, flats=scan[:2], **{"center": 4, **settings})
