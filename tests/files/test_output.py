"""What is written, what it says of itself, and what is never replaced."""

import json
import subprocess

import h5py
import numpy as np
import pytest
import tifffile
import zarr

from support import scans
from support.files import CENTER, DATA, DEGREES, FLATS, exchange, report_of
from support.programs import command, wait_until


@pytest.fixture(autouse=True)
def scan(tmp_path):
    return exchange(tmp_path / "scan.h5")


def recon(tomoctl, output, *flags, **options):
    tomoctl.run("recon", "scan.h5", "-o", output, "--center", CENTER, *flags, **options)


def test_voxel_size_is_where_viewers_look(tomoctl, tmp_path):
    flags = ["--pixel-size", "0.65um", "--rows", "2:5"]
    volume = tomoctl.volume("scan.h5", *flags)
    with h5py.File(tmp_path / "volume.h5") as file:
        group = file[file.attrs["default"]]
        assert (group.attrs["NX_class"], list(group.attrs["axes"])) == ("NXdata", ["z", "y", "x"])
        assert group[group.attrs["signal"]].attrs["element_size_um"] == pytest.approx([0.65] * 3)
        assert group["z"][:] == pytest.approx([1.3, 1.95, 2.6]) and group["x"].attrs["units"] == "um"

    recon(tomoctl, "out.tif", *flags)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        assert np.array_equal(file.asarray(), volume) and file.series[0].axes == "ZYX"
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (0.65, "micron")
        assert file.pages[0].resolution == pytest.approx((1 / 0.65, 1 / 0.65))
        assert json.loads(file.imagej_metadata["tomod"])["format_version"] == 1

    recon(tomoctl, "out.zarr", *flags)
    group = zarr.open_group(tmp_path / "out.zarr", "r")
    (image,) = group.attrs["multiscales"]
    (level,) = image["datasets"]
    scale, translation = level["coordinateTransformations"]
    assert np.array_equal(group[level["path"]], volume) and image["version"] == "0.4"
    assert [(axis["name"], axis["unit"]) for axis in image["axes"]] == [
        (name, "micrometer") for name in "zyx"
    ]
    assert scale["scale"] == pytest.approx([0.65] * 3) and translation["translation"] == pytest.approx(
        [1.3, 0, 0]
    )


@pytest.mark.parametrize("size", [33, 200])
def test_tiff_reads_alike_by_pages_and_as_one_block(tomoctl, tmp_path, size):
    flags = ["--size", size, "--output-type", "uint8", "--output-range", "0:0.05"]
    volume = tomoctl.volume("scan.h5", *flags)
    recon(tomoctl, "out.tif", *flags)
    with tifffile.TiffFile(tmp_path / "out.tif") as file:
        block = np.fromfile(tmp_path / "out.tif", np.uint8, volume.size, offset=file.pages[0].dataoffsets[0])
        for found in (block, file.asarray(), np.array([page.asarray() for page in file.pages])):
            assert np.array_equal(found.ravel(), volume.ravel())


@pytest.mark.parametrize("kind", ["float16", "uint16", "uint8"])
def test_zarr_types(tomoctl, tmp_path, kind):
    flags = ["--output-type", kind, *(["--output-range", "0:0.05"] if "int" in kind else [])]
    recon(tomoctl, "out.zarr/", *flags)
    array = zarr.open_group(tmp_path / "out.zarr", "r")["0"]
    assert array.dtype == kind and np.array_equal(array, tomoctl.volume("scan.h5", *flags))


@pytest.mark.slow
def test_bigtiff(tomoctl, tmp_path):
    """The file is laid out before any slice is written, so the run is stopped once that is done."""
    rows, size = 1100, 1024
    scans.write_exchange(tmp_path / "tall.h5", np.ones((2, rows, 4), np.float32), scans.half_turn(2))
    flags = ["--values", "attenuation", "--center", 1.5, "--size", size]
    arguments = command(
        "tomoctl", "recon", "--server", tomoctl.daemon.endpoint, "tall.h5", "-o", "out.tif", *flags
    )
    with subprocess.Popen(arguments, cwd=tmp_path) as process:
        try:
            (draft,) = wait_until(lambda: list(tmp_path.glob("out.tif.partial-*")))
            with draft.open("r+b") as kept:
                wait_until(lambda: draft.stat().st_size > rows * size * size * 4)
                process.terminate()
                process.wait()
                kept.write(b"II+\0\x08\0\0\0")  # which a draft lacks
                kept.seek(0)
                with tifffile.TiffFile(kept) as file:
                    assert file.is_bigtiff and len(file.pages) == rows
                    assert file.pages[-1].dataoffsets[0] > 2**32
        finally:
            process.terminate()


@pytest.mark.parametrize("output", ["first.h5", "first.tif", "first.zarr", "first"])
def test_stored_settings_repeat_the_run(tomoctl, tmp_path, output):
    np.savetxt(tmp_path / "images=2.txt", DEGREES + 20)
    tifffile.imwrite(tmp_path / "flat.tif", FLATS[0])
    flags = ["--angles", "images=2.txt", "--flats", "flat.tif", "--filter", "hann", "--rows", "1:4"]
    flags += ["--output-type", "uint16", "--output-range", "-0.01:0.1", "--pixel-size", "1.3um"]
    tomoctl.run("recon", "scan.h5", "-o", output, *flags)
    first = tomoctl.volume("scan.h5", *flags, center="auto")

    (tmp_path / "elsewhere").mkdir()
    tomoctl.folder = tmp_path / "elsewhere"
    tomoctl.run("recon", "../scan.h5", "-o", "again.h5", "--settings-from", tmp_path / output)
    assert np.array_equal(scans.read_volume(tomoctl.folder / "again.h5"), first)
    assert report_of(tomoctl.folder / "again.h5")["settings"] == report_of(tmp_path / "volume.h5")["settings"]


def test_typed_flags_override_stored_ones(tomoctl, tmp_path):
    recon(tomoctl, "first.h5", "--filter", "hann", "--white", 3e4, "--angles", "0:170", "--angles-inclusive")
    typed = ["--filter", "ramp", "--flats", "::/exchange/data_white", "--angles", "0:180"]
    tomoctl.check("scan.h5", "--settings-from", "first.h5", *typed)


def test_settings_in_json(tomoctl, tmp_path):
    path = tmp_path / "settings.json"
    path.write_text(
        '\ufeff{"format_version": 1, "later": 1,\r\n"settings": {"rows": [1, 3], "filter": "hann"}}'
    )
    assert len(tomoctl.volume("scan.h5", "--settings-from", path)) == 2
    for text, cause in [
        ('{"format_version": 2, "settings": {}}', "format version 2"),
        ('{"settings": {"filtre": "hann"}}', "unknown setting 'filtre'"),
        ('{"settings": {\n"filter": hann}}', "line 2"),
        ('{"filter": "hann"}', '"settings"'),
    ]:
        path.write_text(text)
        assert cause in tomoctl.refusal("scan.h5", "--settings-from", path)
    assert "no stored settings" in tomoctl.refusal("scan.h5", "--settings-from", "scan.h5")


@pytest.mark.parametrize(
    ("output", "foreign"),
    [
        ("out", "notes.txt"),
        ("out", "slice_00099.tif"),
        ("out.zarr", "0/1/notes.txt"),
        ("out.zarr", "labels/0"),
    ],
)
def test_force_replaces_only_our_own_files(tomoctl, tmp_path, output, foreign):
    recon(tomoctl, output)
    recon(tomoctl, output, status=1)
    recon(tomoctl, output, "--force", "--rows", "0:2")
    assert not list(tmp_path.glob(f"{output}/slice_00002.tif")) and not list(tmp_path.glob(f"{output}/0/2"))
    (tmp_path / output / foreign).parent.mkdir(exist_ok=True)
    tifffile.imwrite(tmp_path / output / foreign, DATA[0])
    before = sorted(tmp_path.rglob("*"))
    recon(tomoctl, output, "--force", status=1)
    assert "holds other files" in tomoctl.stderr and sorted(tmp_path.rglob("*")) == before


def test_slices_follow_a_link_to_a_folder(tomoctl, tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "out").symlink_to("scratch")
    recon(tomoctl, "out/")
    assert (tmp_path / "out").is_symlink() and (tmp_path / "scratch/slice_00000.tif").exists()


def test_the_working_folder_is_not_replaced(tomoctl, tmp_path):
    tomoctl.folder = tmp_path / "empty"
    tomoctl.folder.mkdir()
    for output in (".", tomoctl.folder):
        assert "working folder" in tomoctl.run("recon", "../scan.h5", "-o", output, status=1).stderr


def test_another_programs_zarr_is_kept(tomoctl, tmp_path):
    zarr.open_group(tmp_path / "out.zarr", "w").create_dataset("0", data=DATA, dimension_separator="/")
    recon(tomoctl, "out.zarr", "--force", status=1)
    assert np.array_equal(zarr.open_group(tmp_path / "out.zarr", "r")["0"], DATA)


def test_no_input_is_overwritten(tomoctl, tmp_path):
    tifffile.imwrite(tmp_path / "flat.tif", FLATS[0])
    recon(tomoctl, "flat.tif", "--flats", "flat.tif", "--force", status=1)
    assert "is the input" in tomoctl.stderr and np.array_equal(
        tifffile.imread(tmp_path / "flat.tif"), FLATS[0]
    )
    recon(tomoctl, "out")
    tomoctl.run("recon", "out", "-o", "out/", "--force", "--angles", "0:180", "--white", 1, status=1)
    assert "holds the input" in tomoctl.stderr
