"""The table of settings for single scans, as spreadsheets save it."""

import pytest

from support.files import report_of
from support.night import write_scan

CLEAN = 'name,center,pixel_size,nonnegative,beam_hardening\n007,15.5,0.65um,false,"1,0.1"\nzähn e,,,,\n'


@pytest.fixture
def batch(tomoctl, tmp_path):
    for name in "007", "zähn e":
        write_scan(tmp_path / "night" / f"{name}.h5")

    def run_with(table, **options):
        (tmp_path / "t.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        return tomoctl.run(
            "batch", "night", "-o", "out/{name}.h5", "--center", 16, "--table", "t.csv", **options
        ).stderr

    return run_with


@pytest.mark.parametrize(
    "table",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace("false", "FALSE") + ",,,,\r\n\r\n",
        CLEAN.replace("\n", "\r").strip(),
        "sep=;\nName;Center;Pixel size;Beam-hardening;Notes;\n"
        '7;15,5;0,65 µm;1,0.1;"two\nlines; ""quoted""";\n',
        "# the night, in short\n--center\t--pixel-size\tbeam_hardening\tfile\t# who\n"
        "15.5\u00a0\t650nm\t1,0.1\t007.h5\tme\n#16\t\t\tgone\n",
        '"name" , "center",pixel_size,beam_hardening\n night/007.h5 ,"15.5",0.65um,"1,0.1"\n',
        CLEAN.replace("007", "'007"),
    ],
    ids=["clean", "excel", "old mac", "european", "tabs", "spaces", "apostrophe"],
)
def test_every_form_gives_the_same_settings(batch, tmp_path, table):
    batch(table)
    own, other = (report_of(tmp_path / "out" / f"{name}.h5")["settings"] for name in ("007", "zähn e"))
    assert (own["center"], own["pixel_size"], own["beam_hardening"]) == (15.5, "6.5e-07m", "1,0.1")
    assert (other["center"], other["pixel_size"]) == (16, "none")


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (CLEAN.encode("utf-16"), "save it as 'CSV UTF-8'"),
        (CLEAN.encode("cp1252"), "save it as 'CSV UTF-8'"),
        ("", "it is empty"),
        ("007,15.5\n", "the column '007' is no setting"),
        ("name,centre\n007,15\n", "the column 'centre' is no setting"),
        ("center\n15\n", "one column headed 'name'"),
        ("name,bin,Bin\n007,1,2\n", "two columns"),
        ("name,center\n007,15,5\n", "'5' is in a column without a heading"),
        ('name,center\n007,"15,5"\n', "center must be auto or a number, not '15,5'"),
        ("white;name\n40.000;007\n", "the row of '007': white is '40.000', whose point may mark"),
        ("name,rows\n007,01:04:00\n", "the row of '007': rows must be"),
        ('name,center\n007,"15\n', "stray quotation mark"),
        ("name,center\n,15\n", "it has no name"),
        ("name,center\n008,15\n", "the row '008' suits none of the scans"),
        ("name,center\n007,15\n007,16\n", "two rows for 007"),
    ],
)
def test_what_is_unclear_is_refused_before_any_work(batch, tmp_path, table, said):
    assert said in batch(table, status=1) and not (tmp_path / "out").exists()
