"""Data Exchange, NXtomo and other HDF5 files."""

import os
import resource

import h5py
import hdf5plugin
import numpy as np
import pytest

from support import scans
from support.files import (
    CENTER,
    COLUMNS,
    DARKS,
    DATA,
    DEGREES,
    FLATS,
    FRAMES,
    ROWS,
    exchange,
    expected,
    write,
)

STACK = np.concatenate([DARKS, FLATS, DATA[:7], DATA[:1] // 2, DATA[7:], DATA[:2]])
KEYS = np.array([2] * 3 + [1] * 4 + [0] * 7 + [3] + [0] * (FRAMES - 7) + [-1] * 2)
ANGLES = np.full(len(KEYS), np.nan)
ANGLES[KEYS == 0] = DEGREES


def nxtomo(path, entry="entry0000", data=STACK, keys=KEYS, angles=ANGLES):
    parts = {
        "definition": np.array([b"NXtomo"]),
        "instrument/detector/data": data,
        "instrument/detector/image_key": np.maximum(keys, 0).astype(float),
        "instrument/detector/image_key_control": keys,
        "sample/rotation_angle": angles,
    }
    return write(path, {f"{entry}/{name}": value for name, value in parts.items()})


@pytest.mark.parametrize("units", ["rad", np.bytes_("Radians  "), np.array([b"radian"])])
def test_angles_in_radians(tomoctl, tmp_path, units):
    path = exchange(tmp_path / "scan.h5", theta=None)
    tomoctl.check(write(path, {"exchange/theta": np.radians(DEGREES)}, theta=units))


def test_angles_in_other_units_need_the_flag(tomoctl, tmp_path):
    path = write(exchange(tmp_path / "scan.h5", theta=None), {"exchange/theta": DEGREES}, theta="mm")
    assert "'mm'" in tomoctl.refusal(path)
    tomoctl.check(path, "--angles", "0:180")


def test_no_theta(tomoctl, tmp_path):
    path = exchange(tmp_path / "scan.h5", theta=None)
    volume = tomoctl.volume(path)
    assert "assumed: --angles 0:180 --angles-inclusive" in tomoctl.stderr
    assert np.array_equal(volume, tomoctl.volume(path, "--angles", "0:180", "--angles-inclusive"))
    rotation = "process/acquisition/rotation/rotation_"
    write(path, {rotation + "start": [10.0], rotation + "step": [180 / FRAMES]})
    tomoctl.check(path, degrees=DEGREES + 10)


@pytest.mark.parametrize("stated", [True, False])
def test_sinogram_order(tomoctl, tmp_path, stated):
    stacks = {"data": DATA, "data_white": FLATS, "data_dark": DARKS}
    path = exchange(tmp_path / "scan.h5", **{name: stack.swapaxes(0, 1) for name, stack in stacks.items()})
    if stated:
        with h5py.File(path, "a") as file:
            file["exchange/data"].attrs["axes"] = np.bytes_("y:theta:x")
    tomoctl.check(path, *([] if stated else ["--input-order", "sinogram"]))


@pytest.mark.parametrize("layout", ["pre and post", "theta_white", "keys"])
def test_flats_before_and_after_follow_a_fading_beam(tomoctl, tmp_path, layout):
    fade = np.linspace(1, 0.7, FRAMES)[:, None, None]
    dark = DARKS.mean(axis=0)
    data = (dark + (DATA - dark) * fade).astype(np.float32)
    before = np.float32([FLATS.mean(axis=0) + offset for offset in (-50, 0, 50)])
    after = np.float32([dark + (FLATS.mean(axis=0) - dark) * 0.7])
    path = tmp_path / "scan.h5"
    if layout == "pre and post":
        exchange(path, data=data, data_white=None, data_white_pre=before, data_white_post=after)
    elif layout == "theta_white":
        exchange(path, data=data, data_white=np.concatenate([before, after]), theta_white=[0, 0, 0, 180])
    else:
        keys = np.array([1] * 3 + [0] * FRAMES + [2] * 3 + [1])
        nxtomo(path, data=np.concatenate([before, data, DARKS, after]), keys=keys, angles=DEGREES)
    assert scans.relative_error(tomoctl.volume(path), expected()) < 2e-4
    assert tomoctl.report()["settings"]["flats_before"] == 3
    assert scans.relative_error(tomoctl.volume(path, "--flats-before", "none"), expected()) > 0.05


def test_a_zinger_in_one_flat_is_left_out_of_the_mean(tomoctl, tmp_path):
    flats = np.repeat(FLATS[:1], 4, axis=0)
    clean = tomoctl.volume(exchange(tmp_path / "clean.h5", data_white=flats), "--zingers", 0.2)
    flats[1, 2, 10] = 40000
    hit = exchange(tmp_path / "hit.h5", data_white=flats)
    assert np.array_equal(tomoctl.volume(hit, "--zingers", 0.2), clean)
    assert scans.relative_error(tomoctl.volume(hit), clean) > 0.05


def test_placeholder_flats(tomoctl, tmp_path):
    blank = np.zeros((1, ROWS, COLUMNS), np.uint16)
    path = exchange(tmp_path / "scan.h5", data_white=blank, data_dark=blank)
    assert "all zero" in tomoctl.refusal(path) and "--white" in tomoctl.stderr
    constants = {"flat_fields/flat_field_value": [31000], "dark_fields/dark_field_value": [100]}
    write(path, {f"process/acquisition/{name}": value for name, value in constants.items()})
    tomoctl.check(path, flats=[31000], darks=[100])


def test_only_values_with_units_become_settings(tomoctl, tmp_path):
    values = {
        "detector/pixel_size": [0.00065] * 3,
        "monochromator/energy": 25000,
        "camera_motor_stack/setup/camera_distance": 50,
    }
    path = write(
        exchange(tmp_path / "scan.h5"),
        {f"measurement/instrument/{name}": value for name, value in values.items()}
        | {"measurement/sample/name": "Zahn \u00e4"},
        pixel_size="mm",
        energy=np.bytes_("eV"),
    )
    tomoctl.check(path)
    report = tomoctl.report()
    assert report["voxel_size_m"] == pytest.approx(0.65e-6) and report["metadata"]["sample"] == "Zahn \u00e4"
    assert (report["settings"]["energy"], report["settings"]["distance"]) == ("25keV", "none")
    tomoctl.volume(path, "--pixel-size", "2um")
    assert tomoctl.report()["voxel_size_m"] == pytest.approx(2e-6)


def test_shifts(tomoctl, tmp_path):
    angles, shifts = scans.half_turn(90), np.random.default_rng(2).integers(-2, 3, 90)
    still = scans.disc_scan(angles, 1, 64, 31.5)
    moved = np.array([np.roll(frame, shift, axis=1) for frame, shift in zip(still, shifts, strict=True)])
    path = write(scans.write_exchange(tmp_path / "scan.h5", moved, angles), {"exchange/data_shift_x": shifts})
    np.savetxt(tmp_path / "shifts.txt", -shifts)

    def error(*flags):
        volume = tomoctl.volume(path, "--values", "attenuation", *flags, center=31.5)
        return scans.relative_error(volume[0], scans.fbp(still[:, 0], angles, 31.5))

    assert error() < 1e-3 and "they move towards higher columns" in tomoctl.stderr
    assert 0.1 < error("--shifts", "none") < error("--shifts", "shifts.txt")
    assert "data_shift_x" not in tomoctl.stderr


def test_nested_nxtomo_among_broken_links(tomoctl, tmp_path):
    write(tmp_path / "frames.h5", {"frames": STACK})
    path = nxtomo(tmp_path / "scan.nxs", "entry1/tomo_entry", h5py.ExternalLink("frames.h5", "/frames"))
    write(path, {"a": h5py.ExternalLink("gone.h5", "/a"), "b": h5py.SoftLink("/b")})
    with h5py.File(path, "a") as file:
        file["c/circle"] = file.create_group("c")
    tomoctl.check(path)
    tomoctl.run("recon", path, "-o", "frames.h5", "--force", status=1)
    assert "is the input" in tomoctl.stderr
    (tmp_path / "frames.h5").unlink()
    assert "links to the file frames.h5" in tomoctl.refusal(path)


def test_one_of_several_entries(tomoctl, tmp_path):
    path = nxtomo(nxtomo(tmp_path / "scan.nx", data=STACK[::-1]), "entry0001")
    assert "/entry0000, /entry0001" in tomoctl.refusal(path)
    tomoctl.check(f"{path}::entry0001")


def test_virtual_dataset_of_more_files_than_may_be_open(tomoctl, tmp_path):
    layout = h5py.VirtualLayout(STACK.shape, STACK.dtype)
    for index, frame in enumerate(STACK):
        write(tmp_path / f"{index}.h5", {"frame": frame})
        layout[index] = h5py.VirtualSource(f"{index}.h5", "frame", frame.shape)
    path = nxtomo(tmp_path / "scan.nx", data=None)
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("entry0000/instrument/detector/data", layout)

    def limit(hard):
        return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, hard))

    assert "ulimit -n" in tomoctl.refusal(path, preexec_fn=limit(40))
    tomoctl.run("recon", path, "-o", "few.h5", "--center", CENTER, preexec_fn=limit(1000))
    assert np.array_equal(scans.read_volume(tmp_path / "few.h5"), tomoctl.volume(path))


def test_virtual_dataset(tomoctl, tmp_path):
    (tmp_path / "raw").mkdir()
    layout = h5py.VirtualLayout(STACK.shape, STACK.dtype)
    for name, part in (("a.h5", slice(0, 20)), ("b.h5", slice(20, None))):
        write(tmp_path / "raw" / name, {"frames": STACK[part]})
        layout[part] = h5py.VirtualSource(name, "frames", STACK[part].shape)
    path = nxtomo(tmp_path / "raw" / "scan.nx", data=None)
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset("entry0000/instrument/detector/data", layout)
    tomoctl.check(path)
    (tmp_path / "raw" / "b.h5").unlink()
    assert "virtual source file b.h5 is missing" in tomoctl.refusal(path)
    write(tmp_path / "raw" / "b.h5", {"other": 1})
    assert "b.h5: there is no frames" in tomoctl.refusal(path)
    write(tmp_path / "raw" / "b.h5", {"frames": STACK[:5]})
    assert "shorter" in tomoctl.refusal(path)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "gzip", "chunks": (3, 4, 16)},
        hdf5plugin.Bitshuffle(),
        hdf5plugin.LZ4(),
        hdf5plugin.Blosc(),
    ],
    ids=["gzip", "bitshuffle", "lz4", "blosc"],
)
def test_compression(tomoctl, tmp_path, monkeypatch, options):
    if isinstance(options, hdf5plugin.Blosc):  # its library never frees its global state
        monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    tomoctl.check(
        scans.write_exchange(tmp_path / "scan.h5", DATA, np.radians(DEGREES), FLATS, DARKS, **options)
    )


def test_missing_plugin(tomoctl, tmp_path):
    path = scans.write_exchange(
        tmp_path / "scan.h5", DATA, np.radians(DEGREES), FLATS, fletcher32=True, **hdf5plugin.Bitshuffle()
    )
    said = tomoctl.refusal(path, env=os.environ | {"HDF5_PLUGIN_PATH": str(tmp_path)})
    assert "install the package bitshuffle" in said


def test_pixels_that_were_never_written(tomoctl, tmp_path):
    path = exchange(tmp_path / "scan.h5", data=None)
    with h5py.File(path, "a") as file:
        file.create_dataset("exchange/data", DATA.shape, DATA.dtype, chunks=(1, ROWS, COLUMNS))
    assert "never written" in tomoctl.refusal(path)
    with h5py.File(path, "a") as file:
        file["exchange/data"][:30] = DATA[:30]
    tomoctl.volume(path)
    assert "warning: parts of" in tomoctl.stderr


def test_a_file_that_is_being_written(tomoctl, tmp_path, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    with h5py.File(exchange(tmp_path / "scan.h5"), "a", locking=True):
        assert "close the program that is writing it" in tomoctl.refusal("scan.h5")


def test_explicit_datasets(tomoctl, tmp_path):
    path = write(tmp_path / "any.h5", {"a/frames": DATA.astype(">i4"), "a/turn": DEGREES, "b/dark": DARKS[0]})
    assert "/a/frames" in tomoctl.refusal(path)
    flags = ["--angles", "::/a/turn", "--darks", "::/b/dark", "--flats"]
    tomoctl.check("any.h5::/a/frames", *flags, nxtomo(tmp_path / "other.nx"), darks=DARKS[:1])
    write(path, {"c/all": STACK, "c/kinds": KEYS})
    tomoctl.check("any.h5::/c/all", "--image-key", "::/c/kinds", "--angles", "::/a/turn")


def test_counts_that_disagree(tomoctl, tmp_path):
    assert "39 angles for 40 projections" in tomoctl.refusal(exchange(tmp_path / "a.h5", theta=DEGREES[1:]))
    assert "6 x 30" in tomoctl.refusal(exchange(tmp_path / "b.h5", data_white=FLATS[:, :, 2:]))
    assert (
        "50 entries" in tomoctl.refusal(nxtomo(tmp_path / "c.nx", data=STACK[1:])) and "49" in tomoctl.stderr
    )
    assert "all the same" in tomoctl.refusal(exchange(tmp_path / "d.h5", theta=0 * DEGREES))
    tomoctl.volume(exchange(tmp_path / "e.h5"))
    assert "reconstructed volume" in tomoctl.refusal("volume.h5")
