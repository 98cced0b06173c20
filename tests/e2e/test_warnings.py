"""Each warning has a code, in reports and records, and in the manual."""

import json
import re

import h5py
import numpy as np

from support.programs import ROOT
from support.scans import disc_scan, half_turn, write_exchange


def test_the_manual_lists_every_code():
    header = (ROOT / "proto" / "warnings.h").read_text()
    codes = re.findall(r'#define WARNING_\w+[\s\\]+"(\w+)"', header)
    assert len(set(codes)) == header.count("#define WARNING_") > 20
    assert re.findall(r"^\| `(\w+)`", (ROOT / "docs" / "warnings.md").read_text(), re.MULTILINE) == codes


def test_a_report_has_a_code_beside_each_warning(client):
    angles = half_turn(40)[:25]
    data = disc_scan(angles, 1, 24, 11.5)
    data[3, 0, 5] = np.nan
    scan = client.open_scan(data, angles)
    client.send(scan, data[:24])
    client.call("end_scan", scan=scan)
    report = client.read(client.open_job(scan, center=11.5, values="attenuation"))[1]
    assert report["warning_codes"] == ["missing_frames", "missing_wedge", "repaired_pixels"]
    assert [text.split()[-1] for text in report["warnings"]] == ["missing", "degrees", "value"]


def test_a_record_has_the_codes_of_the_files_and_of_the_centre(daemon, tmp_path):
    noise = np.random.default_rng(1).normal(size=(40, 12, 32)).astype(np.float32)
    path = write_exchange(tmp_path / "scan.h5", noise, np.deg2rad(half_turn(40)))
    flags = [path, "--values", "attenuation", "--center-rows", "0:4"]
    daemon.tomoctl("recon", *flags, "--rows", "8:10", "-o", tmp_path / "volume.h5")
    with h5py.File(tmp_path / "volume.h5") as file:
        record = json.loads(file["process/tomod/report"][()])
    assert record["input"]["warning_codes"] == ["angles_narrow"]
    assert record["warning_codes"] == ["missing_wedge", "center_doubtful"]
    assert "doubtful" in record["warnings"][1]
    found = json.loads(daemon.tomoctl("center", *flags, "--json").stdout)
    assert found["warning_codes"] == ["center_doubtful", "missing_wedge", "angles_narrow"]
