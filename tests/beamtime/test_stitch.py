"""Parts of a tall sample, at offsets that are not whole voxels."""

import json

import h5py
import numpy as np
import pytest
import tifffile
from scipy.ndimage import gaussian_filter

from support import lab_scans, scans
from support.files import report_of, write
from support.paths import Rig
from support.programs import run
from support.samples import grains, noisy, shadows

# Of each part's first voxel: slice, row and column.
OFFSETS = np.array([[0, 0, 0], [27.37, 1.62, -2.3], [52.5, -0.75, 0.41]])
SLICES, SIZE = 40, 64
BLOBS = np.random.default_rng(3).uniform((-3, 8, 8, 0.5), (96, 56, 56, 1.5), (260, 4))


def sample(shape, offset=(0, 0, 0), blobs=BLOBS, scale=1):
    """Gaussian blobs in a rod, exactly."""
    z, y, x = (np.arange(size) + start for size, start in zip(shape, offset, strict=True))
    rod = 0.5 / (1 + np.exp(np.hypot(y[:, None] - 31.5 * scale, x - 31.5 * scale) - 27 * scale))
    along = [np.exp(-((axis - scale * blobs[:, k, None]) ** 2) / 8) for k, axis in enumerate((z, y, x))]
    planes = (along[1][:, :, None] * along[2][:, None]).reshape(len(blobs), -1)
    return (rod + ((blobs[:, 3, None] * along[0]).T @ planes).reshape(shape)).astype(np.float32)


def write_parts(folder, volumes):
    for index, volume in enumerate(volumes):
        write(folder / f"{index}.h5", {"exchange/data": volume})
    return [f"{index}.h5" for index in range(len(volumes))]


def stitch(folder, *arguments, **options):
    done = run("tomoctl", "stitch", *arguments, "-o", "whole.h5", "--force", cwd=folder, **options)
    if options:
        return done.stderr
    record = report_of(folder / "whole.h5")
    return (
        scans.read_volume(folder / "whole.h5"),
        np.array([part["offset"] for part in record["stitched"]]),
        record,
    )


def is_sure(record):
    return all(part["confidence"] > 0.5 for part in record["stitched"]) and record["warning_codes"] == []


@pytest.mark.parametrize("order", [[0, 1, 2], pytest.param([2, 0, 1], marks=pytest.mark.threads)])
def test_three_parts_join_into_the_whole(tmp_path, order):
    names = write_parts(tmp_path, [sample((SLICES, SIZE, SIZE), offset) for offset in OFFSETS[order]])
    whole, offsets, record = stitch(tmp_path, *names)
    assert np.abs(offsets - OFFSETS[order]).max() < 0.05 and is_sure(record) and len(whole) in (92, 93)
    errors = np.abs(whole - sample(whole.shape))[:90, 4:-4, 4:-4]
    assert errors.max() < 0.02 and errors[:25].max() == 0


def test_noise_and_a_step_in_grey_leave_no_seam(tmp_path):
    parts = [
        noisy(sample((SLICES, SIZE, SIZE), offset), 0.1, index) + 0.06 * index
        for index, offset in enumerate(OFFSETS)
    ]
    whole, offsets, record = stitch(tmp_path, *write_parts(tmp_path, parts))
    assert np.abs(offsets - OFFSETS).max() < 0.2 and is_sure(record)
    residue = (whole - sample(whole.shape))[:90, 4:-4, 4:-4]
    assert np.abs(np.diff(residue.mean((1, 2)))).max() < 0.06 / 4
    assert np.abs(np.diff(residue.std((1, 2)))).max() < 0.1 / 8


@pytest.mark.slow
def test_large_parts_of_other_sizes_with_fine_grains(tmp_path):
    blobs = np.random.default_rng(4).uniform((25, 8, 8, 0.5), (70, 56, 56, 1.5), (900, 4))
    offset = (199.3, 17.45, 2.8)
    parts = [sample((240, 256, 256), blobs=blobs, scale=4), sample((130, 230, 240), offset, blobs, 4)]
    _, offsets, record = stitch(
        tmp_path, *write_parts(tmp_path, [noisy(part, 0.1, index) for index, part in enumerate(parts)])
    )
    assert np.abs(offsets[1] - offset).max() < 0.1 and is_sure(record)


def test_parts_that_do_not_overlap_are_refused_unless_their_places_are_given(tmp_path):
    names = write_parts(
        tmp_path, [noisy(sample((SLICES, SIZE, SIZE), (start, 0, 0)), 0.02, start) for start in (0, 45)]
    )
    assert "nothing shows where 1.h5 lies" in stitch(tmp_path, *names, status=1)
    whole, offsets, record = stitch(tmp_path, *names, "--offsets", "0,45")
    assert (
        offsets[1].tolist() == [45, 0, 0]
        and record["warning_codes"] == ["stitch_doubtful"]
        and not whole[40:45].any()
    )


def test_given_places_settle_a_sample_that_repeats_itself(tmp_path):
    layer = BLOBS[BLOBS[:, 0] < 6]
    blobs = np.concatenate([layer + np.array([9 * turn, 0, 0, 0]) for turn in range(-1, 10)])
    names = write_parts(tmp_path, [sample((SLICES, SIZE, SIZE), (start, 0, 0), blobs) for start in (0, 20.4)])
    assert "nothing shows" in stitch(tmp_path, *names, status=1)
    _, offsets, record = stitch(tmp_path, *names, "--offsets", "0,19")
    assert offsets[1, 0] == pytest.approx(20.4, abs=0.05) and is_sure(record)


def write_nxtomo(path, frames, angles_rad, height_mm):
    entry = {
        "definition": "NXtomo",
        "instrument/detector/data": frames,
        "sample/rotation_angle": np.degrees(angles_rad),
    }
    entry |= {
        "instrument/detector/image_key": np.zeros(len(frames), int),
        "sample/z_translation": np.full(len(frames), height_mm),
    }
    write(path, {f"entry/{name}": value for name, value in entry.items()}, z_translation="mm")
    with h5py.File(path, "a") as file:
        file["entry"].attrs["NX_class"] = "NXentry"
    return path


@pytest.mark.parametrize(
    ("source", "sense"), [(None, 1), (None, -1), (300, 1)], ids=["parallel", "stage reversed", "cone"]
)
@pytest.mark.slow
def test_reconstructed_scans_start_from_their_stage(tomoctl, tmp_path, source, sense):
    rig, angles = Rig(SIZE, SLICES, source), np.arange(120) * np.pi / (60 if source else 120)
    balls = grains(26, 110, 150, 0.11, middle=(0, 0, 26))
    flags = [
        f"--{name.replace('_', '-')}={value}" for name, value in rig.settings(values="attenuation").items()
    ]

    def scan(own_rig, z, y, x):
        return shadows(own_rig, angles, [(d, place - (x, -y, z), r, s) for d, place, r, s in balls])

    for index in 1, 2, 0:
        stage_mm = 100 + sense * (OFFSETS[index, 0] + 0.8 * index)
        path = write_nxtomo(
            tmp_path / f"scan{index}.nx", noisy(scan(rig, *OFFSETS[index]), 0.005, index), angles, stage_mm
        )
        tomoctl.run(
            "recon",
            path,
            "-o",
            f"{index}.zarr",
            *flags,
            "--checks",
            "none",
            "--output-type",
            "uint16",
            "--output-range",
            "auto",
        )
    whole, offsets, record = stitch(tmp_path, "1.zarr", "2.zarr", "0.zarr", "--output-type", "float32")
    assert np.abs(offsets - OFFSETS[[1, 2, 0]]).max() < 0.2 and is_sure(record)
    tall = scans.write_exchange(
        tmp_path / "tall.h5",
        scan(Rig(SIZE, 92), 26, 0, 0)[: 60 if source else 120],
        angles[: 60 if source else 120],
    )
    wanted = tomoctl.volume(tall, "--values", "attenuation", center=rig.center)
    x, y = scans.grid(SIZE)
    # The grains' edges are sharper than the pixels, so each part has sampled them differently.
    found, wanted = (gaussian_filter(volume, 1.5)[:, np.hypot(x, y) < 27] for volume in (whole[:92], wanted))
    assert np.sqrt(((found - wanted) ** 2).mean(1) / (wanted**2).mean())[4:-4].max() < 0.1


def test_rows_of_one_scan_need_no_overlap(tomoctl, tmp_path):
    scan = scans.write_exchange(
        tmp_path / "scan.h5", scans.disc_scan(scans.half_turn(40), 12, 32, 16.25), scans.half_turn(40)
    )
    for name, rows in ("a.nrrd", "7:12"), ("b.tif", "0:7"):
        tomoctl.run("recon", scan, "-o", name, "--rows", rows, "--values", "attenuation", "--center", 16.25)
    assert np.allclose(
        stitch(tmp_path, "a.nrrd", "b.tif")[0], tomoctl.volume(scan, "--values", "attenuation"), atol=1e-7
    )


def test_mistakes(tmp_path):
    names = write_parts(tmp_path, [sample((SLICES, SIZE, SIZE), offset) for offset in OFFSETS[:2]])
    assert "from 2 to 256 volumes" in stitch(tmp_path, names[0], status=1)
    assert "named twice" in stitch(tmp_path, names[0], names[0], status=1)
    assert "a number for each volume" in stitch(tmp_path, *names, "--offsets", "0", status=2)
    for name, size in zip(names, ("1um", "2um"), strict=True):
        run("tomoctl", "convert", name, "-o", f"sized{name}", "--voxel-size", size, cwd=tmp_path)
    assert "has voxels of 2 um" in stitch(tmp_path, "sized0.h5", "sized1.h5", status=1)
    tifffile.imwrite(tmp_path / "bytes.tif", np.zeros((9, 8, 8), np.uint8))
    assert "not in one unit" in stitch(tmp_path, names[0], "bytes.tif", status=1)


def test_brukers_connected_scans_go_through_it(tomoctl, tmp_path, monkeypatch):
    places = np.random.default_rng(5).uniform((-1.2, -1.2, -3.8), (1.2, 1.2, 1.6), (50, 3))
    (folder := tmp_path / "bone").mkdir()
    for part, rise_mm in enumerate((0, 1.937)):
        monkeypatch.setattr(
            lab_scans, "BALLS", [(place + np.array([0, 0, rise_mm]), 0.25, 0.5) for place in places]
        )
        keys = {
            "Filename Prefix": f"bone~{part:02}",
            "Number of connected scans": 2,
            "Scanning position": f"{10 + round(rise_mm, 1)} mm",
        }
        for index, image in enumerate(lab_scans.images(np.arange(73) * 5, 57000, center_row=16)):
            tifffile.imwrite(folder / f"bone~{part:02}{index:08}.tif", image)
        lab_scans.bruker_file(folder / f"bone~{part:02}.log", keys)
    lab_scans.bruker_file(folder / "bone.log", keys | {"Filename Prefix": "bone~00"})
    record = json.loads(tomoctl.run("recon", folder, "-o", "whole.tif", "--json").stdout)
    assert np.abs(np.subtract(record["stitched"][1]["offset"], (19.37, 0, 0))).max() < 0.2 and is_sure(record)
    tomoctl.run("batch", folder, "-o", "out/{name}.tif")
    assert np.array_equal(
        tifffile.imread(tmp_path / "out" / "bone.tif"), tifffile.imread(tmp_path / "whole.tif")
    )
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == [
        "bone.tif",
        "index.html",
        "summary.csv",
    ]
    (folder / "bone~01.log").unlink()
    assert "bone~01.log is missing" in tomoctl.refusal(folder)
