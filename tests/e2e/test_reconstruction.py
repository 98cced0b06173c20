"""Slices are right in absolute numbers, on every device."""

import numpy as np
import pytest
from skimage.transform import iradon

from support.programs import measured
from support.scans import disc_scan, disc_sinogram, fbp, grid, half_turn, read_volume, relative_error
from support.wire import Refused

# The design's precision, for each way of interpolating.
MIXED, SINGLE = 1e-3, 2e-4


def one_row(sinogram):
    return sinogram[:, None, :].astype(np.float32)


def mean_within(image, x, y, radius):
    xs, ys = grid(len(image))
    return image[np.hypot(xs - x, ys - y) < radius].mean()


@pytest.mark.parametrize(
    ("columns", "center", "size"), [(256, 131.3, 256), (255, 120.75, 255), (200, 99.5, 171)]
)
def test_off_centre_discs_have_their_place_and_density(each_client, columns, center, size):
    discs = [(0.01, 0.21, 0.1, 0.1), (0.03, -0.12, -0.23, 0.05)]
    angles = half_turn(400)
    sinogram = disc_sinogram(angles, columns, center, discs)
    (image,), _ = each_client.reconstruct(one_row(sinogram), angles, center=center, size=size)
    xs, ys = grid(size)
    for density, *place in discs:
        x, y, radius = np.array(place) * columns
        assert mean_within(image, x, y, radius - 3) == pytest.approx(density, rel=0.005)
        mass = image * (np.hypot(xs - x, ys - y) < radius + 4)
        assert np.hypot((mass * xs).sum() / mass.sum() - x, (mass * ys).sum() / mass.sum() - y) < 0.05


@pytest.mark.parametrize("name", ["ramp", "shepp-logan", "cosine"])
def test_agrees_with_scikit_image(each_client, name):
    angles = half_turn(200)
    sinogram = disc_sinogram(angles, 255, 127)
    (image,), _ = each_client.reconstruct(one_row(sinogram), angles, center=127, padding="zero", filter=name)
    theirs = iradon(sinogram.T, np.degrees(angles), filter_name=name)
    inside = np.hypot(*grid(255)) < 126
    assert relative_error(image[inside], theirs[inside]) < MIXED


@pytest.mark.parametrize(("precision", "tolerance"), [("mixed", MIXED), ("single", SINGLE)])
@pytest.mark.parametrize("padding", ["edge", "zero"])
def test_noise_agrees_with_float64(each_client, precision, tolerance, padding):
    angles = half_turn(60)
    noise = np.random.default_rng(1).normal(size=(60, 2, 150)).astype(np.float32)
    volume, _ = each_client.reconstruct(
        noise, angles, center=71.37, mask="none", padding=padding, precision=precision
    )
    assert relative_error(volume[1], fbp(noise[:, 1], angles, 71.37, padding, mask=False)) < tolerance


WINDOWS = {
    "shepp-logan": lambda x: np.sinc(x / 2),
    "cosine": lambda x: np.cos(np.pi * x / 2),
    "hamming": lambda x: 0.54 + 0.46 * np.cos(np.pi * x),
    "hann": lambda x: np.cos(np.pi * x / 2) ** 2,
    "parzen": lambda x: np.where(x <= 0.5, 1 - 6 * x**2 + 6 * x**3, 2 * (1 - x) ** 3),
    "butterworth": lambda x: 1 / (1 + (2 * x) ** 4),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_each_filter_has_its_documented_window(each_client, name):
    angles = half_turn(30)
    noise = np.random.default_rng(2).normal(size=(30, 1, 70)).astype(np.float32)
    (image,), _ = each_client.reconstruct(noise, angles, center=33.3, filter=name)
    assert relative_error(image, fbp(noise[:, 0], angles, 33.3, window=WINDOWS[name])) < MIXED


def test_no_filter_is_plain_back_projection(each_client):
    (image,), _ = each_client.reconstruct(
        np.ones((10, 1, 33), np.float32), half_turn(10), center=16, filter="none"
    )
    assert image[16, 16] == pytest.approx(np.pi, rel=MIXED)


RNG = np.random.default_rng(3)
ANGLE_LISTS = {
    "full turn": np.radians(np.arange(300) * 1.2),
    "both ends": np.radians(np.linspace(0, 180, 151)),
    "three turns, unwrapped": np.radians(np.arange(450) * 2.4 - 400),
    "backwards": -half_turn(150),
    "golden ratio": np.arange(233) * np.pi * 0.6180339887,
    "crowded on one side": np.radians(np.r_[np.arange(0, 60, 0.25), np.arange(60, 180, 1.5)]),
    "random": RNG.uniform(0, 2 * np.pi, 600),
}


@pytest.mark.parametrize("name", ANGLE_LISTS)
def test_any_list_of_angles_keeps_the_grey_levels(each_client, name):
    angles = ANGLE_LISTS[name]
    (image,), report = each_client.reconstruct(one_row(disc_sinogram(angles, 128, 62)), angles, center=62)
    assert mean_within(image, -5, -22, 12) == pytest.approx(0.01, rel=0.005)
    assert mean_within(image, -19.2, 15.4, 7) == pytest.approx(0.03, rel=0.005)
    assert report["warnings"] == []


def test_views_at_one_angle_share_its_weight_equally(client):
    angles = np.tile(half_turn(20), 3) + np.repeat([0, 1e-4, -1e-4], 20)
    turns = np.repeat(np.float32([1, 10, 100]), 20)[:, None, None] * np.ones((1, 1, 9), np.float32)
    (image,), _ = client.reconstruct(turns, angles, center=4, filter="none")
    assert image[4, 4] == pytest.approx(37 * np.pi, rel=1e-5)


def test_a_missing_wedge_is_reported_and_not_filled(client):
    (image,), report = client.reconstruct(
        np.ones((120, 1, 9), np.float32), np.radians(np.arange(120)), center=4, filter="none"
    )
    assert image[4, 4] == pytest.approx(np.radians(120), rel=1e-5)
    assert report["missing_wedge_deg"] == pytest.approx(60)
    assert "wedge" in report["warnings"][0]


def test_the_other_rotation_flips_the_slice(client):
    angles = half_turn(50)
    scan = disc_scan(angles, 1, 64, 31.5)
    (clockwise,), _ = client.reconstruct(scan, angles, center=31.5)
    (other,), _ = client.reconstruct(scan, angles, center=31.5, rotation="ccw")
    assert relative_error(other, clockwise[::-1]) < 1e-5


@pytest.mark.parametrize(
    ("dtype", "white"), [("uint8", 240), ("uint16", 5e4), ("uint32", 4e9), ("float32", 1e-8)]
)
def test_flats_and_darks_correct_each_pixel_type(each_client, dtype, white):
    angles = half_turn(40)
    dark = white * np.linspace(0.01, 0.03, 3 * 51).reshape(3, 51)
    beam = white * np.linspace(0.95, 0.6, 3 * 51).reshape(3, 51)
    counts = (dark + beam * np.exp(-disc_scan(angles, 3, 51, 25))).astype(dtype)
    flats = np.float32([dark + beam * 0.99, dark + beam * 1.01])
    darks = np.array([dark, dark, dark]).astype(dtype)
    volume, report = each_client.reconstruct(counts, angles, flats, darks, center=25)
    attenuation = -np.log((counts - darks.mean(0)) / (flats.mean(0, dtype=np.float64) - darks.mean(0)))
    assert relative_error(volume[2], fbp(attenuation[:, 2], angles, 25)) < MIXED
    assert report["repaired_pixels"] == 0


def test_white_level_transmission_and_attenuation_agree(each_client):
    angles = half_turn(40)
    scan = disc_scan(angles, 1, 51, 25)
    wanted, _ = each_client.reconstruct(scan, angles, center=25)
    assert (
        relative_error(
            each_client.reconstruct(np.exp(-scan), angles, center=25, values="transmission")[0], wanted
        )
        < MIXED
    )
    assert (
        relative_error(each_client.reconstruct(900 * np.exp(-scan), angles, center=25, white=900)[0], wanted)
        < MIXED
    )
    with pytest.raises(Refused, match=r"--flats.*--white.*--values"):
        each_client.reconstruct(scan, angles, center=25, values="counts")


@pytest.mark.parametrize("magnitude", [1e-8, 1e8])
def test_data_of_any_magnitude_is_as_accurate(each_client, magnitude):
    angles = half_turn(40)
    noise = (magnitude * np.random.default_rng(4).normal(size=(40, 1, 99))).astype(np.float32)
    (image,), _ = each_client.reconstruct(noise, angles, center=49.2)
    assert relative_error(image, fbp(noise[:, 0], angles, 49.2)) < MIXED


def test_bad_pixels_are_repaired_and_counted_and_harm_no_other_slice(each_client):
    angles = half_turn(60)
    clean = np.exp(-disc_scan(angles, 3, 80, 40))
    spoiled = clean.copy()
    spoiled[[3, 9, 20, 31], 1, [30, 0, 44, 79]] = [0, -1, np.nan, np.inf]
    wanted, _ = each_client.reconstruct(clean, angles, center=40, values="transmission")
    volume, report = each_client.reconstruct(spoiled, angles, center=40, values="transmission")
    assert report["repaired_pixels"] == 4
    assert "4 pixels were repaired" in report["warnings"][0]
    assert np.array_equal(volume[[0, 2]], wanted[[0, 2]])
    assert relative_error(volume[1], wanted[1]) < 0.01


def test_a_scan_with_no_light_is_still_finite(each_client):
    zeros = np.zeros((9, 2, 21), np.uint16)
    for flats in (zeros[:1], zeros[:1] + 100):
        volume, report = each_client.reconstruct(zeros, half_turn(9), flats, center=10)
        assert np.isfinite(volume).all()
        assert report["repaired_pixels"] == zeros.size


def test_the_no_data_value_is_bridged(each_client):
    angles = half_turn(60)
    counts = (5e4 * np.exp(-disc_scan(angles, 1, 80, 40))).astype(np.uint16)
    wanted, _ = each_client.reconstruct(counts, angles, center=40, white=5e4)
    counts[:, :, 1:5] = 65535
    scan = each_client.open_scan(counts, angles, no_data=65535)
    each_client.send(scan, counts)
    volume, report = each_client.read(each_client.open_job(scan, center=40, white=5e4))
    assert report["repaired_pixels"] == 4 * 60
    assert relative_error(volume, wanted) < MIXED


def test_ranges_of_rows_and_frames(each_client):
    angles = np.r_[half_turn(30), half_turn(30)]
    scan = disc_scan(angles, 9, 40, 19.5)
    scan[:30] = 7
    volume, report = each_client.reconstruct(scan, angles, center=19.5, rows="3:8", frames=[30, 60])
    assert (report["first_slice"], len(volume)) == (3, 5)
    assert relative_error(volume[0], fbp(scan[30:, 3], angles[30:], 19.5)) < MIXED


def test_units_and_smaller_voxels(each_client):
    angles = half_turn(40)
    scan = disc_scan(angles, 2, 51, 25)

    def made(**settings):
        return each_client.reconstruct(scan, angles, center=25, **settings)[0]

    wanted = made()
    assert relative_error(made(pixel_size="0.5um", unit="1/mm"), wanted * 2000) < 1e-6
    assert relative_error(made(pixel_size="0.5 um", unit="1/cm"), wanted * 20000) < 1e-6
    assert np.array_equal(made(output_type="float16"), wanted.astype(np.float16))
    assert np.isfinite(made(output_type="float16", pixel_size="1nm", unit="1/cm")).all()
    for name, top in (("uint8", 255), ("uint16", 65535)):
        found = made(output_type=name, output_range="-0.001:0.03")
        assert found.dtype == name
        assert np.abs(found - np.clip((wanted + 0.001) / 0.031 * top, 0, top)).max() < 0.51


@pytest.mark.slow
@pytest.mark.parametrize(("frames", "columns", "size"), [(12, 5000, 5000), (20000, 48, 48), (1, 1, 1)])
def test_extreme_shapes(each_client, frames, columns, size):
    angles = half_turn(frames)
    center = (columns - 1) / 2
    noise = np.random.default_rng(5).normal(size=(frames, 1, columns)).astype(np.float32)
    (image,), _ = each_client.reconstruct(noise, angles, center=center, precision="single")
    assert image.shape == (size, size)
    assert relative_error(image, fbp(noise[:, 0], angles, center)) < SINGLE


def reconstruct_tooth(daemon, path):
    done = daemon.tomoctl("recon", measured("aps-tooth/tooth.h5"), "-o", path, "--center", 295.5)
    return read_volume(path), done.stderr


def test_the_tooth(daemon, tmp_path):
    volume, _ = reconstruct_tooth(daemon, tmp_path / "tooth.h5")
    assert volume.shape == (2, 640, 640)
    enamel, dentine, air = (
        volume[0, 340:380, 240:260],
        volume[0, 290:320, 370:400],
        volume[0, 100:160, 280:360],
    )
    assert enamel.mean() > 1.4 * dentine.mean() > 50 * abs(air.mean())


@pytest.mark.gpu
def test_the_tooth_on_the_tensor_cores_matches_the_host(daemon, gpu_daemon, tmp_path):
    on_gpu, said = reconstruct_tooth(gpu_daemon, tmp_path / "gpu.h5")
    assert "mma)" in said
    assert relative_error(on_gpu, reconstruct_tooth(daemon, tmp_path / "host.h5")[0]) < 1e-3
