"""tomoctl convert, and output_range auto."""

import json
import shutil

import h5py
import numpy as np
import pytest
import tifffile

from support import night
from support.files import report_of
from support.programs import peak_bytes, run
from support.scans import read_volume, relative_error


@pytest.fixture
def volume(tomoctl, tmp_path):
    return tomoctl.volume(night.write_scan(tmp_path / "scan.h5"), "--pixel-size", "2um")


def convert(folder, source, *flags, **options):
    done = run("tomoctl", "convert", source, "-o", "new.h5", "--force", *flags, cwd=folder, **options)
    return done.stderr if options else (read_volume(folder / "new.h5"), report_of(folder / "new.h5"))


def values_of(integers, record):
    low, high = record["settings"]["output_range"]
    return low + (high - low) / np.iinfo(integers.dtype).max * integers


def test_a_crop_and_then_means(volume, tmp_path):
    found, record = convert(tmp_path, "volume.h5", "--slice-range", "1:", "--roi", "3:20,:29")
    assert np.array_equal(found, volume[1:, 3:20, :29]) and record["first_slice"] == 1
    found, record = convert(tmp_path, "volume.h5", "--slice-range", "1:", "--roi", "3:20,4:29", "--bin", 2)
    assert np.allclose(found, volume[1:5, 3:19, 4:28].reshape(2, 2, 8, 2, 12, 2).mean((1, 3, 5)), atol=1e-8)
    assert record["voxel_size_m"] == pytest.approx(4e-6) and record["warning_codes"] == ["binned_values"]


def test_a_binned_volume_still_projects_to_the_same_attenuation(volume, tomoctl, tmp_path):
    convert(tmp_path, "volume.h5", "--bin", 2)
    means = []
    for name in "volume.h5", "new.h5":
        tomoctl.run("project", name, "-o", "projected.h5", "--force", "--projections", 4)
        means.append(read_volume(tmp_path / "projected.h5").mean())
    assert means[1] == pytest.approx(means[0], rel=0.01)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16"])
def test_it_gives_what_recon_would_have(volume, tomoctl, tmp_path, dtype):
    flags = ["--output-type", dtype, *(["--output-range", "auto"] * (dtype != "float16"))]
    found, record = convert(tmp_path, "volume.h5", *flags)
    assert np.array_equal(found, tomoctl.volume("scan.h5", *flags))
    assert record["settings"]["output_range"] == tomoctl.report()["settings"]["output_range"]
    assert np.array_equal(convert(tmp_path, "volume.h5")[0], found)
    back, record = convert(tmp_path, "volume.h5", "--output-type", "float32")
    assert (
        relative_error(back, volume) < (0.01 if dtype == "uint8" else 1e-3)
        and record["settings"]["output_range"] == "none"
    )


def test_an_automatic_range_passes_over_a_few_wild_voxels_but_not_a_dense_grain(tmp_path):
    volume = np.random.default_rng(1).normal(0.01, 0.001, (40, 200, 200)).astype(np.float32)
    volume[30:37, 50:60, 50:60] = 0.05
    volume[3, 7, :20], volume[5, 5, 5] = 100, np.nan
    tifffile.imwrite(tmp_path / "v.tif", volume)
    found, record = convert(tmp_path, "v.tif", "--output-type", "uint8", "--output-range", "auto")
    low, high = record["settings"]["output_range"]
    assert (
        0 < low < 0.006
        and 0.05 < high < 0.055
        and record["warning_codes"] == []
        and record["clipped_share"] < 1e-4
    )
    assert np.abs(values_of(found, record) - volume)[6:].max() < (high - low) / 500


def test_the_record_has_a_histogram_and_what_was_clipped(volume, tomoctl, tmp_path):
    histogram = tomoctl.report()["histogram"]
    assert [histogram["low"], histogram["high"]] == pytest.approx([volume.min(), volume.max()])
    assert np.abs(histogram["counts"] - np.histogram(volume.astype(float), 256)[0]).max() <= 1
    assert tomoctl.report()["clipped_share"] == 0
    tomoctl.volume("scan.h5", "--output-type", "uint16", "--output-range", "-0.01:0.02")
    assert tomoctl.report()["clipped_share"] == pytest.approx((volume > 0.02).mean(), abs=1e-3)
    assert "of the voxels are clipped at the high end" in tomoctl.stderr and "low end" not in tomoctl.stderr


def test_another_scan_finds_its_own_range_with_stored_settings(volume, tomoctl, tmp_path):
    tomoctl.volume("scan.h5", "--output-type", "uint8", "--output-range", "auto")
    done = tomoctl.run(
        "recon",
        night.write_scan(tmp_path / "dense.h5", 3),
        "--settings-from",
        "volume.h5",
        "-o",
        "d.h5",
        "--json",
    )
    assert json.loads(done.stdout)["settings"]["output_range"][1] == pytest.approx(
        3 * tomoctl.report()["settings"]["output_range"][1], rel=0.02
    )


def test_a_job_of_the_protocol_says_who_takes_auto_and_series(client):
    frames = night.moving_scan()
    for settings in {"output_type": "uint8", "output_range": "auto"}, {"series": "48"}:
        with pytest.raises(Exception, match="is for tomoctl and Python"):
            client.reconstruct(frames, night.TURNS, **settings)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--output-type uint8", "needs output_range"),
        ("--output-range auto", "applies only to"),
        ("--slice-range 2:9", "slice_range reaches beyond the volume's 6 slices"),
        ("--roi 0:9,40:", "roi reaches beyond the volume's 32 columns"),
        ("-o volume.h5", "is the input"),
    ],
)
def test_mistakes(volume, tmp_path, flags, said):
    assert said in convert(tmp_path, "volume.h5", *flags.split(), status=1)
    assert np.array_equal(read_volume(tmp_path / "volume.h5"), volume)


def test_a_scan_and_a_folder_that_lacks_a_slice_are_refused(volume, tomoctl, tmp_path):
    assert "is a scan, not a volume" in convert(tmp_path, "scan.h5", status=1)
    run("tomoctl", "convert", "volume.h5", "-o", "slices/", cwd=tmp_path)
    shutil.move(tmp_path / "slices" / "slice_00005.tif", tmp_path)
    assert "has 5 slices" in convert(tmp_path, "slices", status=1)
    assert np.array_equal(convert(tmp_path, "slices/*.tif")[0], volume[:5])


@pytest.mark.slow
def test_memory_does_not_grow_with_the_volume(tmp_path):
    with h5py.File(tmp_path / "large.h5", "w") as file:
        file.create_dataset("exchange/data", (400, 512, 512), np.float32)[-1] = 1
    flags = ["-o", "v.zarr", "--pyramid", "--compress", "--output-type", "uint8", "--output-range", "0:1"]
    assert peak_bytes("tomoctl", "convert", "large.h5", *flags, cwd=tmp_path) < 100 << 20
