"""Series, automatic ranges and batches, which must come out as tomoctl's do."""

import os

import dask
import dask.array as da
import h5py
import numpy as np
import pytest

import tomod
import tomod.dask
from support import night, scans
from support.files import Tomoctl, report_of
from support.programs import BIN

SCAN = night.moving_scan()


@pytest.fixture
def on_dask(daemon, monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    with dask.config.set({"scheduler": "threads", "tomod.server": daemon.endpoint}):
        yield


@pytest.mark.parametrize("series", ["none", "48:30"])
def test_series_and_automatic_ranges_are_those_of_files(daemon, shared, on_dask, tmp_path, series):
    settings = {
        "values": "attenuation",
        "series": series,
        "output_type": "uint16",
        "output_range": "auto",
        "checks": "none",
        "center": 23.8,
    }
    tomoctl = Tomoctl(daemon, tmp_path)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    wanted = tomoctl.volume(
        scans.write_exchange(tmp_path / "scan.h5", SCAN, night.TURNS), *flags, center=23.8
    ).astype(int)
    volume, report = tomod.recon(SCAN, night.TURNS, client=shared, return_report=True, **settings)
    assert volume.shape == wanted.shape and np.abs(volume - wanted).max() <= 1
    assert report["settings"]["output_range"] == pytest.approx(tomoctl.report()["settings"]["output_range"])
    lazy = tomod.dask.recon(da.from_array(SCAN, (50, 2, -1)), night.TURNS, chunks=2, **settings)
    assert np.abs(lazy.compute() - wanted).max() <= 1


def test_a_series_goes_into_a_dataset(shared, tmp_path):
    with h5py.File(tmp_path / "out.h5", "w") as file:
        out = file.create_dataset("series", (night.STATES, 3, 48, 48), np.float32)
        tomod.recon(SCAN, night.TURNS, values="attenuation", series=night.VIEWS, client=shared, out=out)
        for state in range(night.STATES):
            night.check_state(out[state], state)
        with pytest.raises(tomod.InvalidError, match="with 2 times"):
            tomod.recon(SCAN, night.TURNS, values="attenuation", series=100, client=shared, out=out)


def test_a_batch_is_one_that_tomoctl_can_carry_on(on_dask, daemon, tmp_path):
    for name, density in ("007", 1), ("b", 3):
        night.write_scan(tmp_path / "night" / f"{name}.h5", density)
    (tmp_path / "night" / "c.h5").write_text("no scan")
    (tmp_path / "t.csv").write_text("name,filter\nb,hann\n")
    output = tmp_path / "out" / "{name}.h5"
    options = {"table": tmp_path / "t.csv", "output_type": "uint8", "output_range": "auto", "one_range": True}
    with pytest.warns(tomod.DataWarning, match="c has failed"):
        rows = tomod.dask.batch(tmp_path / "night", output, **options)
    assert [(row["name"], row["status"]) for row in rows] == [("c", "failed"), ("007", "ok"), ("b", "ok")]
    first, second = (report_of(tmp_path / "out" / f"{name}.h5")["settings"] for name in ("007", "b"))
    assert first["output_range"] == second["output_range"] and (first["filter"], second["filter"]) == (
        "ramp",
        "hann",
    )
    flags = [
        f"--{name.replace('_', '-')}={str(value).replace('True', 'true')}" for name, value in options.items()
    ]
    assert (
        "0 written, 2 there already"
        in daemon.tomoctl("batch", tmp_path / "night", "-o", output, *flags, status=1).stderr
    )
    with pytest.raises(tomod.InvalidError, match="the output needs"):
        tomod.dask.batch([tmp_path / "night"], tmp_path / "one.h5")


def test_a_scan_that_no_daemon_took_is_in_the_report(on_dask, tmp_path):
    with pytest.warns(tomod.DataWarning, match="no daemon listens"):
        (row,) = tomod.dask.batch(
            night.write_scan(tmp_path / "a.h5"),
            tmp_path / "out" / "{name}.h5",
            server=f"ipc://{tmp_path}/none",
        )
    assert (row["status"], row["error"]) == ("failed", "it has not been made")


def test_files_to_files(daemon, shared, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    theta, name = scans.half_turn(40) * 0.7, "-a scan; $(µ).h5"
    scan = scans.disc_scan(theta, 3, 32, 15.5)
    scans.write_exchange(tmp_path / name, scan, theta)
    settings = {"values": "attenuation", "center": 15.5, "rows": (1, 3), "method": "tv", "nonnegative": True}
    with pytest.warns(tomod.DataWarning, match="degrees"):
        report = tomod.recon_file(name, tmp_path / "volume.h5", server=daemon.endpoint, **settings)
        wanted = tomod.recon(scan, theta, client=shared, **settings)
    assert report["slices"] == 2 and scans.relative_error(scans.read_volume("volume.h5"), wanted) < 1e-4
    with pytest.raises(tomod.Error, match="--force"):
        tomod.recon_file(name, "volume.h5", server=daemon.endpoint, **settings)
    with pytest.raises(tomod.InvalidError, match="filter must be"):
        tomod.recon_file(name, "other.h5", server=daemon.endpoint, filter="sharp")
