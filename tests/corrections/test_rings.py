"""Ring removal, against its definition and against Algotom."""

import functools

import numpy as np
import pytest
from scipy.ndimage import median_filter

from support.flaws import WHITE, counts, grains, neutron_scan, one_slice, with_stripes
from support.scans import disc_sinogram, half_turn, relative_error

CENTER = 161.3


@functools.cache
def phantom(frames=300, columns=320, seed=0):
    """(angles, noisy counts, the same with stripes)"""
    rng, angles = np.random.default_rng(seed), half_turn(frames)
    clean = counts(disc_sinogram(angles, columns, CENTER, grains(rng)), rng)
    return angles, clean, with_stripes(clean, rng)


@pytest.mark.parametrize(
    ("frames", "columns", "size"),
    [(33, 301, 21), (70, 97, 5), (17, 600, 33), (9, 40, 101), (21, 300, 255), (4100, 19, 7)],
)
def test_sorting_is_a_median_across_sorted_columns(each_client, frames, columns, size):
    sinogram, angles = (
        np.float32(np.random.default_rng(0).permutation(frames * columns) - 500).reshape(frames, columns),
        half_turn(frames),
    )
    order = np.argsort(sinogram, axis=0, kind="stable")
    padded = np.pad(np.sort(sinogram, axis=0), ((0, 0), (size // 2, size // 2)), "symmetric")
    smooth = np.empty_like(sinogram)
    np.put_along_axis(smooth, order, median_filter(padded, (1, size))[:, size // 2 : -(size // 2)], axis=0)
    settings = {"center": columns / 2, "precision": "single"}
    found = one_slice(each_client, sinogram, angles, rings="sorting", rings_size=size, **settings)
    assert relative_error(found, one_slice(each_client, smooth, angles, **settings)) < 1e-5


def faint_sample():
    """Attenuation with noise. The methods' harm to a faint sample does not hide what they do to stripes."""
    rng = np.random.default_rng(0)
    return -np.log(counts(disc_sinogram(half_turn(300), 320, CENTER, grains(rng)) / 20, rng) / WHITE)


def share_left(client, striped, **settings):
    wanted, before = (
        one_slice(client, scan, half_turn(300), center=CENTER) for scan in (faint_sample(), striped)
    )
    after = one_slice(client, striped, half_turn(300), center=CENTER, **settings)
    return relative_error(after, wanted) / relative_error(before, wanted)


@pytest.mark.parametrize("rings", ["vo", "sorting", "wavelet"])
def test_uneven_gains_leave_no_rings(each_client, rings):
    striped = faint_sample() + np.random.default_rng(1).normal(0, 0.02, 320)
    assert share_left(each_client, striped, rings=rings) < 0.25


@pytest.mark.parametrize("flaw", ["flickering", "wide"])
def test_vo_takes_stripes_that_sorting_leaves(each_client, flaw):
    striped = faint_sample()
    if flaw == "wide":
        striped[:, 200:214] += 0.15
    else:
        striped[:, 200:214] += np.random.default_rng(1).normal(0, 0.2, (300, 14))
    assert share_left(each_client, striped, rings="sorting") > 0.7
    assert share_left(each_client, striped, rings="vo") < 0.25


def test_auto_leaves_a_scan_without_rings_alone(client):
    angles, clean, _ = phantom()
    exact = np.exp(-disc_sinogram(angles, 320, CENTER, [(0.005, 0, 0, 0.3), (0.01, 0.1, 0, 0.02)])) * WHITE
    for scan in (clean, exact):
        plain, auto = (
            one_slice(client, scan, angles, center=CENTER, values="counts", white=WHITE, rings=rings)
            for rings in ("none", "auto")
        )
        assert np.array_equal(plain, auto)


@pytest.mark.parametrize(("wide", "sizes"), [(0, (5, 11)), (14, (5, 31))])
def test_auto_fits_its_sizes_to_the_stripes(each_client, wide, sizes):
    striped = faint_sample()
    striped[:, 20::9] += np.random.default_rng(1).normal(0, 0.03, 34)
    striped[:, 204 : 204 + wide] += 0.15
    assert share_left(each_client, striped, rings="auto") < 0.3
    used = each_client.reconstruct(np.float32(striped[:, None]), half_turn(300), rings="auto")[1]["settings"]
    assert (used["rings"], used["rings_size"], used["rings_large_size"]) == ("vo", *sizes)


@pytest.mark.gpu
@pytest.mark.parametrize("rings", ["vo", "wavelet"])
def test_the_gpu_agrees_with_the_host(daemon, gpu_daemon, rings):
    angles = phantom()[0]
    scan = np.stack([phantom(seed=seed)[2] for seed in range(19)], axis=1)
    volumes = []
    for each in (daemon, gpu_daemon):
        with each.client() as client:
            volumes.append(
                client.reconstruct(scan, angles, center=CENTER, white=WHITE, rings=rings, precision="single")[
                    0
                ]
            )
    assert relative_error(*volumes) < 1e-3


def algotom(attenuation, rings, **settings):
    removal = pytest.importorskip("algotom.prep.removal")
    if rings == "wavelet":
        return removal.remove_stripe_based_wavelet_fft(
            attenuation, settings.get("rings_levels", 5), settings.get("rings_sigma", 1)
        )
    size = settings.get("rings_size", 21)
    if rings == "sorting":
        return removal.remove_stripe_based_sorting(attenuation, size)
    large = settings.get("rings_large_size", 51)
    return -np.log(removal.remove_all_stripe(np.exp(-attenuation), settings.get("rings_snr", 3), large, size))


@pytest.mark.slow
@pytest.mark.parametrize("frames", [300, 361])
@pytest.mark.parametrize(
    "settings",
    [
        {"rings": "vo"},
        {"rings": "vo", "rings_size": 11, "rings_large_size": 31, "rings_snr": 2},
        {"rings": "sorting"},
        {"rings": "wavelet", "rings_levels": 4},
        {"rings": "wavelet", "rings_levels": 3, "rings_sigma": 2},
    ],
    ids=str,
)
def test_as_good_as_algotom(client, frames, settings):
    angles, *scans = phantom(frames)
    clean, striped = (-np.log(scan / WHITE) for scan in scans)
    wanted = one_slice(client, clean, angles, center=CENTER)
    ratios = [
        relative_error(one_slice(client, scan, angles, center=CENTER, **settings), wanted)
        / relative_error(one_slice(client, algotom(scan, **settings), angles, center=CENTER), wanted)
        for scan in (striped, clean)
    ]
    print("remaining error, and change to the clean phantom, over Algotom's:", np.round(ratios, 3))
    assert max(ratios) <= 1.1


@pytest.mark.slow
@pytest.mark.parametrize("rings", ["vo", "wavelet"])
def test_the_neutron_scan_looks_as_with_algotom(client, rings):
    scan, angles, white = neutron_scan()
    attenuation = -np.log(np.maximum(scan[:, 0], 1) / white)
    before = one_slice(client, attenuation, angles, center=244.75)
    ours = one_slice(client, attenuation, angles, center=244.75, rings=rings)
    theirs = one_slice(client, algotom(attenuation, rings), angles, center=244.75)
    print(
        "ours from Algotom's, over the raw slice from it:",
        relative_error(ours, theirs) / relative_error(before, theirs),
    )
    assert relative_error(ours, theirs) < 0.25 * relative_error(before, theirs)
