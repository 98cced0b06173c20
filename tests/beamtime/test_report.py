"""index.html and summary.csv."""

import base64
import io
import os
import re

import numpy as np
import pytest
from skimage.io import imread

from support.browser import Browser
from support.night import summary, write_scan
from support.scans import read_volume

FORMULAS = ["=1+1", "+2", "@SUM(A1)", "007", "1e5", "2026-12-30"]
MARKUP = "<img src=x onerror=alert(1)> & \"q\", 'r' #%41"


@pytest.mark.parametrize(
    ("centers", "strays"),
    [
        ([16, 16.2, 12.5, 16.1, 15.9], [2]),
        ([12.5, 16, 16.2], [0]),
        ([13, 13.2, 13.1, 17, 17.1, 16.9], []),
        ([12, 13.5, 15, 16.5, 18], []),
        ([12, 18], []),
    ],
    ids=["one", "the first", "a new alignment", "a drift", "too few"],
)
def test_a_centre_that_strays_comes_first(tomoctl, tmp_path, centers, strays):
    for index, center in enumerate(centers):
        write_scan(tmp_path / f"s{8 + index}.h5", center=center)
    (tmp_path / "t.csv").write_text(
        "name,center\n" + "".join(f"s{8 + index},{center}\n" for index, center in enumerate(centers))
    )
    tomoctl.run("batch", ".", "-o", "out/{name}.h5", "--table", "t.csv", "--checks", "none")
    rows = list(summary(tmp_path / "out").values())
    order = strays + [index for index in range(len(centers)) if index not in strays]
    assert [(row["name"], float(row["center"])) for row in rows] == [
        (f"s{8 + index}", centers[index]) for index in order
    ]
    assert [row["doubtful"] == "yes" and "strays" in row["warnings"] for row in rows] == [
        index in strays for index in order
    ]


def test_the_thumbnails_are_the_three_middle_planes(tomoctl, tmp_path):
    tomoctl.run("batch", write_scan(tmp_path / "a.h5"), "-o", "out/{name}.h5")
    volume = read_volume(tmp_path / "out" / "a.h5")
    found = re.findall(r"base64,([^\"]*)", (tmp_path / "out" / "index.html").read_text())
    for digits, plane in zip(found, (volume[3], volume[:, 16], volume[:, :, 16]), strict=True):
        assert np.corrcoef(imread(io.BytesIO(base64.b64decode(digits))).ravel(), plane.ravel())[0, 1] > 0.995


def test_names_stay_text_in_a_spreadsheet(tomoctl, tmp_path):
    for name in [*FORMULAS, MARKUP, "12", "Zähne", os.fsdecode(b"lat\xe4in")]:
        write_scan(tmp_path / "night" / f"{name}.h5")
    tomoctl.run("batch", "night", "-o", "out/{name}.h5")
    rows = summary(tmp_path / "out")
    assert rows.keys() == {MARKUP, "12", "Zähne", "lat?in", *(f"'{name}" for name in FORMULAS)}
    assert not any(cell.startswith(("=", "+", "@")) for row in rows.values() for cell in row.values())


@pytest.mark.slow
def test_the_page_in_a_browser(tomoctl, tmp_path):
    for name in "fine", MARKUP:
        write_scan(tmp_path / "night" / f"{name}.h5")
    (tmp_path / "night" / "<b>broken.h5").write_text("no scan")
    tomoctl.run("batch", "night", "-o", "out/{name}.h5", "--filter", "hann", status=1)
    browser = Browser(tmp_path / "profile")
    try:
        browser.open((tmp_path / "out" / "index.html").as_uri())

        def each(selector, script):
            return browser.evaluate(f"[...document.querySelectorAll('{selector}')].map((it) => {script})")

        assert each("h2", "it.textContent") == ["<b>broken failed", f"{MARKUP} fine", "fine fine"]
        assert (
            each("img", "it.naturalWidth") == [32] * 6
            and not each("b, script", "1")
            and not browser.complaints()
        )
        assert each("article a", "decodeURIComponent(it.pathname)")[0] == f"{tmp_path}/out/{MARKUP}.h5"
        assert all(
            words in each("article", "it.innerText")[2] for words in ("16.2", "filter=hann", "6 \u00d7 32")
        )
    finally:
        browser.close()
