"""Chunks that tomoctl reads and decompresses itself give what the same pixels give when stored plainly."""

import os

import h5py
import hdf5plugin
import numpy as np
import pytest

from support.files import CENTER, counts, exchange

pytestmark = pytest.mark.threads

# Frames are large enough for several LZ4 blocks, and to be read by their addresses.
DATA, FLATS, DARKS = counts(frames=10, rows=70, columns=67)
FRAME = (1, *DATA.shape[1:])
GZIP, BITSHUFFLE = {"compression": "gzip"}, dict(hdf5plugin.Bitshuffle())
LZ4 = dict(hdf5plugin.LZ4(nbytes=1000))


def write(path, data=DATA, file_options=None, **options):
    with h5py.File(path, "w", **file_options or {}) as file:
        file.create_dataset("exchange/data", data=data, **options)
    return exchange(path, data=None, data_white=FLATS, data_dark=DARKS, theta=18.0 * np.arange(10))


def check(tomoctl, path, data=DATA):
    plain = write(path.with_name("plain.h5"), data)
    for rows in ("all", "63:69"):
        assert np.array_equal(tomoctl.volume(path, "--rows", rows), tomoctl.volume(plain, "--rows", rows))


def change_chunk(path, change):
    with h5py.File(path, "a") as file:
        chunks = file["exchange/data"].id
        stored = chunks.read_direct_chunk((4, 0, 0))[1]
        chunks.write_direct_chunk((4, 0, 0), *change(stored))


@pytest.fixture(autouse=True)
def no_plugins(tmp_path, monkeypatch):
    """So the library cannot be what reads LZ4 or bitshuffle."""
    monkeypatch.setitem(os.environ, "HDF5_PLUGIN_PATH", str(tmp_path))


LAYOUTS = {
    "plain frames": {"chunks": FRAME},
    "plain blocks": {"chunks": (4, 32, 40)},
    "plain and tiny": {"chunks": (2, 3, 4)},
    "shuffle": {"chunks": FRAME, "shuffle": True},
    "gzip sinograms": {"chunks": (10, 1, 67), **GZIP},
    "shuffle and gzip": {"chunks": (3, 70, 67), "shuffle": True, **GZIP},
    "lz4": {"chunks": FRAME, **LZ4},
    "shuffle and lz4": {"chunks": (3, 33, 50), "shuffle": True, **LZ4},
    "bitshuffle": {"chunks": FRAME, **BITSHUFFLE},
    "bitshuffle and zstd": {"chunks": FRAME, **hdf5plugin.Bitshuffle(cname="zstd")},
    "bitshuffle and tiny": {"chunks": (3, 5, 7), **BITSHUFFLE},
    "user block": {"chunks": FRAME, "file_options": {"userblock_size": 1024}, **BITSHUFFLE},
    "growing frames": {"chunks": FRAME, "maxshape": (None, 70, 67), "file_options": {"libver": "v110"}},
    "growing rows": {
        "chunks": (2, 35, 67),
        "maxshape": (10, None, 67),
        "file_options": {"libver": "v110"},
        **GZIP,
    },
    "fixed array": {
        "chunks": (2, 35, 67),
        "maxshape": (20, 200, 67),
        "file_options": {"libver": "v110"},
        **GZIP,
    },
    "checksum": {"chunks": FRAME, "fletcher32": True, **GZIP},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(tomoctl, tmp_path, name):
    check(tomoctl, write(tmp_path / "scan.h5", **LAYOUTS[name]))


@pytest.mark.parametrize("options", [{}, BITSHUFFLE, {"fletcher32": True}])
def test_an_axis_of_channels(tomoctl, tmp_path, options):
    options = {"chunks": (1, *FRAME), **options} if options else {}
    check(tomoctl, write(tmp_path / "scan.h5", DATA[:, None], **options))
    two = write(tmp_path / "two.h5", np.stack([DATA, DATA], axis=1), **options)
    assert "with one channel" in tomoctl.refusal(two)


def test_zstd_is_not_left_to_a_plugin_that_lacks_it(tomoctl, tmp_path, monkeypatch):
    monkeypatch.delenv("HDF5_PLUGIN_PATH")
    path = write(tmp_path / "scan.h5", DATA.astype("f8"), **LAYOUTS["bitshuffle and zstd"])
    assert "plugin that has zstd" in tomoctl.refusal(path)


def test_a_newer_format_is_named(tomoctl, tmp_path):
    path = write(tmp_path / "scan.h5", chunks=FRAME)
    layout = bytes([3, 2, 4])  # a layout message's version, class and rank
    stored = path.read_bytes()
    at = stored.index(np.array([*FRAME, 2], "<u4").tobytes()) - 11
    assert stored[at : at + 3] == layout
    path.write_bytes(stored[:at] + b"\x09" + stored[at + 1 :])
    assert "a format newer than HDF5" in tomoctl.refusal(path)


@pytest.mark.parametrize(
    "dtype, options",
    [
        ("u1", BITSHUFFLE),
        ("i2", BITSHUFFLE),
        ("f4", BITSHUFFLE),
        (">u2", {}),
        ("f8", {"shuffle": True, **GZIP}),
    ],
)
def test_types(tomoctl, tmp_path, dtype, options):
    data = (DATA >> 7 if dtype == "u1" else DATA).astype(dtype)
    check(tomoctl, write(tmp_path / "scan.h5", data, chunks=(2, 70, 67), **options), data)


@pytest.mark.parametrize(
    "change",
    [
        lambda stored: (DATA[4].tobytes(), 1),
        lambda stored: (stored + bytes(5),),
        lambda stored: (stored[:8] + bytes(4) + stored[12:],),
    ],
    ids=["filter skipped", "padding", "block size unstated"],
)
def test_what_direct_writers_do(tomoctl, tmp_path, change):
    path = write(tmp_path / "scan.h5", chunks=FRAME, **BITSHUFFLE)
    change_chunk(path, change)
    check(tomoctl, path)


@pytest.mark.parametrize(
    "options", [GZIP, LZ4, BITSHUFFLE, {"shuffle": True}], ids=["gzip", "lz4", "bslz4", "shuffle"]
)
@pytest.mark.parametrize(
    "change", [lambda stored: (stored[:-40],), lambda stored: (b"\xff" * 500,)], ids=["cut", "junk"]
)
def test_a_damaged_chunk(tomoctl, tmp_path, options, change):
    path = write(tmp_path / "scan.h5", chunks=FRAME, **options)
    change_chunk(path, change)
    said = tomoctl.refusal(path, "--center", CENTER)
    assert "scan.h5::/exchange/data: cannot read the chunk at [4, 0, 0]" in said
