"""TIFF stacks, and the angle lists that go with them."""

import numpy as np
import pytest
import tifffile

from support import scans
from support.files import DARKS, DATA, DEGREES, FLATS, exchange, expected

FLAGS = ["--angles", "0:180", "--flats", "flats.tif", "--darks", "darks.tif"]


@pytest.fixture(autouse=True)
def flats_and_darks(tmp_path):
    tifffile.imwrite(tmp_path / "flats.tif", FLATS, photometric="minisblack")
    tifffile.imwrite(tmp_path / "darks.tif", DARKS, photometric="minisblack")


def write_series(folder, name, stack, **options):
    folder.mkdir(exist_ok=True)
    for index, image in enumerate(stack):
        tifffile.imwrite(folder / name.format(index), image, **options)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u2", {}),
        ("u2", {"byteorder": ">", "rowsperstrip": 4}),
        ("f4", {"byteorder": ">", "bigtiff": True}),
        ("u2", {"compression": "zlib", "rowsperstrip": 4}),
        ("u4", {"tile": (16, 16)}),
        ("i2", {}),
        ("f8", {}),
        ("u2", {"imagej": True, "truncate": True}),
    ],
)
def test_multi_page_file(tomoctl, tmp_path, dtype, options):
    tifffile.imwrite(tmp_path / "scan.tif", DATA.astype(dtype), **options)
    tomoctl.check("scan.tif", *FLAGS)
    assert scans.relative_error(tomoctl.volume("scan.tif", *FLAGS, "--rows", "3:5"), expected()[3:5]) < 2e-4


def test_folder_and_pattern_are_sorted_by_number(tomoctl, tmp_path):
    folder = tmp_path / "scan [1]"
    write_series(folder, "p{}.TIF", DATA)
    (folder / "p9.TIF").rename(folder / "p0009.TIF")
    (folder / "._p1.TIF").write_text("what a Mac leaves")
    (folder / "log.txt").write_text("notes")
    tomoctl.check(folder, *FLAGS)
    write_series(folder, "flat_{:02}.tiff", FLATS)
    write_series(folder, "dark_{:04}.tiff", DARKS)
    tomoctl.check(folder, "--angles", "0:180")
    write_series(folder, "white{}.tif", FLATS[:2])
    assert "not of one series" in tomoctl.refusal(folder, *FLAGS)
    tomoctl.check(folder, "--angles", "0:180", "--flats", "scan*/white*", flats=FLATS[:2])
    tomoctl.check("scan*/p*", *FLAGS)
    (folder / "p20.TIF").unlink()
    tomoctl.volume("scan*/p*", *FLAGS)
    assert "p19.TIF are followed by p21.TIF" in tomoctl.stderr


def test_flats_and_darks_in_one_folder_are_not_mixed(tomoctl, tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", DATA)
    write_series(tmp_path / "fields", "flat_{}.tif", FLATS)
    write_series(tmp_path / "fields", "dark_{}.tif", DARKS)
    tomoctl.check("scan.tif", "--angles", "0:180", "--flats", "fields", "--darks", "fields")
    write_series(tmp_path / "other", "ob_{}.tif", FLATS)
    tomoctl.check("scan.tif", *FLAGS, "--flats", "other")
    write_series(tmp_path / "other", "di_{}.tif", DARKS)
    assert "not of one series" in tomoctl.refusal("scan.tif", *FLAGS, "--flats", "other")


def test_sinograms(tomoctl, tmp_path):
    write_series(tmp_path / "rows", "row{}.tif", DATA.swapaxes(0, 1))
    tomoctl.check("rows", *FLAGS, "--input-order", "sinogram")
    tifffile.imwrite(tmp_path / "flats.tif", FLATS[:, 2])
    tifffile.imwrite(tmp_path / "darks.tif", DARKS[:, 2])
    assert scans.relative_error(tomoctl.volume("rows/row2.tif", *FLAGS), expected()[2:3]) < 2e-4


def test_bad_stacks(tomoctl, tmp_path):
    assert "no file matches" in tomoctl.refusal("none*.tif", *FLAGS)
    write_series(tmp_path / "scan", "{}.tif", DATA)
    assert "--angles" in tomoctl.refusal("scan")
    last = tmp_path / "scan" / "39.tif"
    last.write_bytes(last.read_bytes()[:-10])
    assert "39.tif is cut short" in tomoctl.refusal("scan", *FLAGS)
    tifffile.imwrite(last, DATA[0, 1:])
    assert "39.tif has 5 x 32" in tomoctl.refusal("scan", *FLAGS)
    tifffile.imwrite(last, np.zeros((6, 32, 3), np.uint8))
    assert "3 channels" in tomoctl.refusal("scan", *FLAGS)
    last.write_text("not a picture")
    assert "39.tif" in tomoctl.refusal("scan", *FLAGS)


WORDS = [str(angle) for angle in DEGREES - 90]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(WORDS) + "\r\n",
        "Scan 12\nangle (deg, from rad)\n\n" + "\n\n".join(WORDS) + "\n# the end",
        "theta," + "\n" + ", ".join(WORDS),
        "\r".join(f' "{word}";' for word in WORDS),
        "theta [rad]\n" + "\t".join(f"{angle:.17e}" for angle in np.radians(DEGREES - 90)),
    ],
    ids=["windows", "header", "one line", "spreadsheet", "radians"],
)
def test_angle_lists(tomoctl, tmp_path, text):
    (tmp_path / "angles.txt").write_bytes(text.encode())
    tomoctl.check(exchange(tmp_path / "scan.h5"), "--angles", "angles.txt", degrees=DEGREES - 90)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n".join(WORDS).replace(".", ",").encode(), "line 1 has several numbers"),
        (";".join(WORDS[:20]).replace(".", ",").encode(), "line 1 has decimal commas"),
        ("\n".join([*WORDS[:5], "4.5x", *WORDS[6:]]).encode(), "line 6 has '4.5x'"),
        ("\n".join(WORDS).encode("utf-16"), "UTF-8"),
        ("\n".join(WORDS[1:]).encode(), "39 angles for 40 projections"),
        ("\n".join(WORDS).replace("-", "\u2212").encode(), "line 1 has"),
        (b"", "no line"),
    ],
    ids=["decimal commas", "the same on one line", "typo", "utf-16", "short", "long minus", "empty"],
)
def test_bad_angle_lists(tomoctl, tmp_path, text, cause):
    (tmp_path / "angles.txt").write_bytes(text)
    assert cause in tomoctl.refusal(exchange(tmp_path / "scan.h5"), "--angles", "angles.txt")
