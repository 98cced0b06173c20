"""Each format, as the reader of another project opens it."""

import configparser
import json
import re
from datetime import UTC, datetime
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
import SimpleITK
import tifffile
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader

from support import night
from support.files import report_of
from support.programs import run
from support.scans import read_volume

# No two sides are alike, and none is even.
SHAPE = (5, 301, 263)
VOLUME = np.random.default_rng(1).uniform(0, 1, SHAPE).astype(np.float32)
TYPES = ["float32", "uint16", "uint8"]


def stored(dtype):
    return VOLUME if dtype == "float32" else np.round(VOLUME * np.iinfo(dtype).max).astype(dtype)


@pytest.fixture
def convert(tmp_path):
    def write(name, *flags, dtype="float32", **options):
        with h5py.File(tmp_path / "source.h5", "w") as file:
            file["exchange/data"] = stored(dtype)
        arguments = [tmp_path / "source.h5", "--voxel-size", "0.65um", "-o", tmp_path / name, *flags]
        done = run("tomoctl", "convert", *arguments, **options)
        return done.stderr if options else tmp_path / name

    return write


def halved(volume):
    padded = np.pad(volume.astype(float), [(0, size % 2) for size in volume.shape], "edge")
    return padded.reshape(*(part for size in padded.shape for part in (size // 2, 2))).mean((1, 3, 5))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("flags", [["--pyramid"], ["--pyramid", "--compress"], []])
def test_ome_zarr(convert, dtype, flags):
    path = convert("v.zarr", *flags, dtype=dtype)
    (image,) = Reader(parse_url(path))()
    assert [(axis["name"], axis["unit"]) for axis in image.metadata["axes"]] == [
        (name, "micrometer") for name in "zyx"
    ]
    assert len(image.data) == (3 if flags else 1) and np.array_equal(image.data[0], stored(dtype))
    wanted = stored(dtype)
    for level, (data, (scale, shift)) in enumerate(
        zip(image.data, image.metadata["coordinateTransformations"], strict=True)
    ):
        assert data.dtype == dtype and np.abs(np.asarray(data) - wanted).max() < (
            1e-6 if dtype == "float32" else 0.51
        )
        assert scale["scale"] == pytest.approx([0.65 * 2**level] * 3)
        assert shift["translation"] == pytest.approx([0.65 * (2**level - 1) / 2] * 3)
        wanted = halved(wanted)
    compressor = zarr.open(path)["0"].compressor
    assert compressor.codec_id == "blosc" if "--compress" in flags else compressor is None
    convert("v.zarr", "--force")
    assert len(zarr.open(path)) == 1


@pytest.mark.parametrize("dtype", TYPES)
def test_nrrd(convert, dtype):
    image = SimpleITK.ReadImage(convert("v.nrrd", dtype=dtype))
    assert np.array_equal(SimpleITK.GetArrayFromImage(image), stored(dtype))
    assert image.GetSpacing() == pytest.approx([0.00065] * 3) and image.GetDirection() == tuple(
        np.eye(3).ravel()
    )


@pytest.mark.parametrize("dtype", TYPES)
def test_ome_tiff(convert, dtype):
    with tifffile.TiffFile(convert("v.ome.tif", dtype=dtype)) as file:
        assert file.is_ome and not file.is_imagej and file.series[0].axes == "ZYX"
        assert np.array_equal(file.asarray(), stored(dtype))
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
    assert [float(pixels.get(f"PhysicalSize{axis}")) for axis in "XYZ"] == [0.65] * 3
    assert pixels.get("Type") == dtype.removesuffix("32")


@pytest.mark.parametrize(("name", "dtype"), [("v.vgi", "float32"), ("v.raw", "uint16"), ("v.vol", "uint8")])
def test_raw_with_vgi(convert, tmp_path, name, dtype):
    convert(name, dtype=dtype)
    header = configparser.ConfigParser()
    header.read_string(re.sub(r"^\{.*", "", (tmp_path / "v.vgi").read_text(), flags=re.M))
    file, bits = header["file1"], 8 * np.dtype(dtype).itemsize
    assert (file["Datatype"], int(file["BitsPerElement"])) == (
        "float" if bits == 32 else "unsigned integer",
        bits,
    )
    shape = [int(size) for size in reversed(file["Size"].split())]
    assert np.array_equal(np.fromfile(tmp_path / file["Name"], dtype).reshape(shape), stored(dtype))
    assert (header["geometry"]["resolution"], header["geometry"]["unit"]) == ("0.00065 0.00065 0.00065", "mm")
    (tmp_path / file["Name"]).unlink()
    assert "exists: --force" in convert(name, status=1)


@pytest.mark.parametrize("dtype", TYPES)
def test_compressed_hdf5(convert, dtype):
    with h5py.File(convert("v.h5", "--compress", dtype=dtype)) as file:
        data = file["exchange/data"]
        assert data.compression == "gzip" and np.array_equal(data, stored(dtype))
        assert list(data.attrs["element_size_um"]) == [0.65] * 3


def test_compressed_slices_of_several_chunks(tmp_path):
    volume = np.random.default_rng(2).integers(0, 50, (2, 1031, 600)).astype(np.float32)
    tifffile.imwrite(tmp_path / "v.tif", volume)
    run("tomoctl", "convert", "v.tif", "-o", "v.h5", "--compress", cwd=tmp_path)
    assert np.array_equal(read_volume(tmp_path / "v.h5"), volume)
    assert (tmp_path / "v.h5").stat().st_size < volume.nbytes / 2


@pytest.mark.parametrize(
    "output",
    [
        "v.h5 --compress",
        "v.tif",
        "v.ome.tif",
        "v/",
        "v.zarr --compress --pyramid",
        "v.nrrd",
        "v.vgi",
        "v.vol",
        "v.png",
    ],
)
def test_each_has_the_whole_record_and_can_be_read_again(tomoctl, tmp_path, output):
    night.write_scan(tmp_path / "a=<b>&: c.h5")
    name, *flags = output.split()
    printed = json.loads(
        tomoctl.run("recon", "a=<b>&: c.h5", "-o", name, *flags, "--filter", "hann", "--json").stdout
    )
    assert abs((datetime.now(UTC) - datetime.fromisoformat(printed["date"])).total_seconds()) < 600
    tomoctl.run("recon", "a=<b>&: c.h5", "--settings-from", name, "-o", "again.h5")
    assert report_of(tmp_path / "again.h5")["settings"] == printed["settings"]
    if name != "v.png":
        copied = json.loads(
            run(
                "tomoctl", "convert", name.replace(".vol", ".vgi"), "-o", "back.h5", "--json", cwd=tmp_path
            ).stdout
        )
        assert np.array_equal(read_volume(tmp_path / "back.h5"), read_volume(tmp_path / "again.h5"))
        assert all(copied[member] == printed[member] for member in ("input", "histogram", "kernels"))


@pytest.mark.parametrize(
    ("output", "said"),
    [
        ("v.tif --compress", "--compress needs an output that ends in .h5 or .zarr"),
        ("v.h5 --pyramid", "--pyramid needs"),
        ("v.h5 --parts --compress", "does not go with"),
        ("v.nrrd --output-type float16", "NRRD has no float16"),
        ("v.ome.tif --output-type float16", "OME-TIFF has no float16"),
        ("v.vgi --output-type float16", "has no float16"),
    ],
)
def test_what_a_format_cannot_do_is_refused(convert, tmp_path, output, said):
    assert said in convert(*output.split(), status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["source.h5"]


@pytest.mark.parametrize("name", ["v.nrrd", "v.raw"])
def test_a_file_that_is_cut_short_is_refused(convert, name):
    path = convert(name)
    path.write_bytes(path.read_bytes()[:-400])
    assert "cut short" in run("tomoctl", "convert", path, "-o", path.with_suffix(".h5"), status=1).stderr


def test_recon_fills_in_the_name(tomoctl, tmp_path):
    night.write_scan(tmp_path / "raw" / "tooth.1.h5")
    tomoctl.run("recon", "raw/tooth.1.h5", "-o", "{name}_rec.h5", "--center", night.CENTER)
    night.check_volume(tmp_path / "tooth.1_rec.h5")
