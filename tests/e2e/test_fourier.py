"""The Fourier method through the daemon, against fbp and an exact sum that shares no code with it."""

import numpy as np
import pytest

from support.programs import measured
from support.scans import disc_scan, grid, half_turn, read_volume, relative_error, write_exchange
from support.wire import Refused

COLUMNS, CENTER = 102, 51.3  # its grid is as tight as any
ANGLES = half_turn(60)
X, Y = grid(COLUMNS)


def exact(sinogram, angles=ANGLES, length=256):
    left = (length - COLUMNS) // 2
    padded = np.pad(sinogram.astype(np.float64), ((0, 0), (left, length - COLUMNS - left)), "edge")
    n = np.minimum(np.arange(length), length - np.arange(length))
    taps = np.where(n % 2, -1 / (np.pi * np.maximum(n, 1)) ** 2, 0.25 * (n == 0))
    waves = np.fft.rfft(padded) * np.fft.rfft(taps).real / length
    waves[:, 1:-1] *= 2
    turns = 2j * np.pi * np.fft.rfftfreq(length)
    total = sum(
        (
            (np.exp(np.outer(left + CENTER + Y[:, 0] * np.sin(angle), turns)) * row)
            @ np.exp(np.outer(turns, X[0] * np.cos(angle)))
        ).real
        for angle, row in zip(angles, waves, strict=True)
    )
    return total * np.pi / len(angles)


@pytest.mark.parametrize(("precision", "bound"), [("mixed", 1e-3), ("single", 2e-4)])
def test_noise_and_a_cylinder_that_fills_the_field(each_client, precision, bound):
    noise = np.random.default_rng(1).uniform(-1, 1, (len(ANGLES), COLUMNS))
    cylinder = np.tile(
        0.02 * np.sqrt(np.maximum(0, 49**2 - (np.arange(COLUMNS) - CENTER) ** 2)), (len(ANGLES), 1)
    )
    data = np.stack([noise, 1e6 * cylinder, cylinder], axis=1).astype(np.float32)
    settings = {"center": CENTER, "method": "fourier", "mask": "none", "precision": precision}
    volume, _ = each_client.reconstruct(data, ANGLES, **settings)
    for found, sinogram in zip(volume, data.transpose(1, 0, 2), strict=True):
        assert relative_error(found, exact(sinogram)) < bound
    # No ring and no cupping: each circle's mean is right, out to the rim.
    radius, wrong = np.hypot(X, Y).astype(int), volume[2] - exact(cylinder)
    assert max(abs(wrong[radius == r].mean()) for r in range(COLUMNS // 2)) < bound * 0.01
    assert volume[2][radius < 45].mean() == pytest.approx(0.01, rel=0.005)
    assert np.array_equal(volume, each_client.reconstruct(data, ANGLES, **settings)[0])


@pytest.mark.parametrize(
    ("span", "settings"),
    [
        (1, {"filter": "hann", "rotation": "ccw", "pixel_size": "2um", "unit": "1/mm"}),
        (1, {"bin": 2, "columns": "3:99", "size": 41}),
        (1, {"roi": "10:70,35:61", "center_slope": 0.05}),
        (1, {"rings": "wavelet", "beam_hardening": "1,0.1"}),
        (1, {"output_type": "uint16", "output_range": "-0.1:0.3"}),
        (2, {}),
        (2, {"columns": "0:66", "weighting": "offset"}),
    ],
)
def test_it_has_the_place_and_the_levels_of_fbp(each_client, span, settings):
    angles = np.sort(np.random.default_rng(2).uniform(0, span * np.pi, 200 * span))
    across = np.arange(COLUMNS) - CENTER - (9 * np.cos(angles) - 14 * np.sin(angles))[:, None]
    data = np.repeat(np.exp(-((across / 11) ** 2))[:, None], 4, axis=1).astype(np.float32)
    direct, fourier = (
        each_client.reconstruct(data, angles, center=CENTER, method=method, **settings)[0]
        for method in ("fbp", "fourier")
    )
    # Linear interpolation blurs this bump by about that much.
    assert relative_error(fourier, direct) < 0.01 * settings.get("bin", 1)
    assert np.array_equal(fourier == 0, direct == 0)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"interpolation": "nearest"}, "method fourier takes no interpolation"),
        ({"iterations": 5}, "iterations applies only to method sirt, cgls or tv"),
        ({"beam": "cone"}, "method fourier is for a parallel beam"),
    ],
)
def test_what_it_does_not_take_is_refused(client, settings, words):
    with pytest.raises(Refused, match=words):
        client.reconstruct(disc_scan(ANGLES, 1, 16, 7.5), ANGLES, center=7.5, method="fourier", **settings)


def test_the_tooth_is_as_sharp_as_with_fbp(each_daemon, tmp_path):
    volumes = []
    for method in ("fbp", "fourier"):
        path = tmp_path / f"{method}.h5"
        each_daemon.tomoctl("recon", measured("aps-tooth/tooth.h5"), "-o", path, "--method", method)
        volumes.append(read_volume(path)[0, 200:480, 220:460])
    direct, fourier = volumes
    assert fourier.mean() == pytest.approx(direct.mean(), rel=1e-3)
    assert np.abs(np.diff(fourier)).max() >= np.abs(np.diff(direct)).max()


@pytest.mark.slow
def test_recon_suggests_it_only_where_it_saves_time(daemon, tmp_path):
    def said(views, size):
        path = write_exchange(tmp_path / "scan.h5", np.zeros((views, 4, 8), np.float32), half_turn(views))
        flags = [
            "-o",
            tmp_path / "out.png",
            "--force",
            "--values",
            "attenuation",
            "--center",
            3.5,
            "--size",
            size,
        ]
        return daemon.tomoctl("recon", path, *flags).stderr.count("--method fourier")

    assert said(4000, 8) == 0
    # However fast this machine is, one of these takes long enough.
    jobs = [(1000 << n, 2000) for n in range(7)] + [(64000, 8000)]
    assert next(filter(None, (said(*job) for job in jobs))) == 1
