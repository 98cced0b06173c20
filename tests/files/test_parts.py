"""HDF5 in parts, and outputs in a file system that is in memory, or full."""

import resource
import shutil
import subprocess

import h5py
import numpy as np
import pytest
import tifffile

from support.files import CENTER, counts, exchange, report_of
from support.programs import command
from support.scans import read_volume

DATA, FLATS, DARKS = counts(rows=70)


@pytest.fixture(autouse=True)
def scan(tmp_path):
    return exchange(tmp_path / "scan.h5", data=DATA, data_white=FLATS, data_dark=DARKS)


def recon(tomoctl, output, *flags, **options):
    return tomoctl.run("recon", "scan.h5", "-o", output, "--center", CENTER, *flags, **options).stderr


def parts_of(path):
    (folder,) = path.parent.glob(f"{path.name}.*")
    return folder


@pytest.mark.threads
@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--rows", "3:8", "--output-type", "float16"],
        ["--output-type", "uint8", "--output-range", "0:0.1"],
    ],
)
def test_parts_are_one_volume_wherever_they_go(tomoctl, tmp_path, flags):
    wanted = tomoctl.volume("scan.h5", *flags)
    (tmp_path / "here").mkdir()
    recon(tomoctl, "here/5%b é.h5", "--parts", *flags)
    path = (tmp_path / "here").rename(tmp_path / "there") / "5%b é.h5"
    with h5py.File(path) as file:
        data = file["exchange/data"]
        assert data.dtype == wanted.dtype and np.array_equal(data[:], wanted)
        assert np.array_equal(data[1::2, 5], wanted[1::2, 5]) and file["exchange/z"].shape == (len(wanted),)
    assert report_of(path)["settings"] == tomoctl.report()["settings"]

    (parts_of(path) / "part_02.h5").unlink()
    wanted[2::32] = 0 if wanted.dtype == np.uint8 else np.nan
    assert np.array_equal(read_volume(path), wanted, equal_nan=True)
    assert "part_02.h5 is missing" in tomoctl.run("project", path, "-o", "p.h5", status=1).stderr


def test_parts_as_input_with_few_open_files(tomoctl, tmp_path):
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))}
    recon(tomoctl, "whole.h5", "--filter", "hann")
    recon(tomoctl, "parts.h5", "--filter", "hann", "--parts", **few)
    for name in ("whole", "parts"):
        tomoctl.run("project", f"{name}.h5", "-o", f"{name}_scan.h5", **few)
        flags = ["--settings-from", f"{name}.h5", "--mask-from", f"{name}.h5", "--parts"]
        recon(tomoctl, f"{name}_again.h5", *flags, **few)
    for kind in ("scan", "again"):
        assert np.array_equal(*(read_volume(tmp_path / f"{name}_{kind}.h5") for name in ("whole", "parts")))
    assert report_of(tmp_path / "parts_again.h5")["settings"]["filter"] == "hann"


def test_replacing_parts(tomoctl, tmp_path):
    path = tmp_path / "out.h5"
    recon(tomoctl, path, "--parts")
    old, wanted = parts_of(path), read_volume(path)
    assert "--force" in recon(tomoctl, path, "--parts", status=1)
    for name in ("notes.txt", "part_40.h5"):
        shutil.copy(tmp_path / "scan.h5", old / name)
        assert f"other files, such as {name}" in recon(tomoctl, path, "--parts", "--force", status=1)
        (old / name).unlink()

    shutil.copy(path, tmp_path / "copy.h5")
    assert "holds the input" in recon(tomoctl, path, "--force", "--mask-from", "copy.h5", status=1)
    recon(tomoctl, "copy.h5", "--force")
    assert "rows" in recon(tomoctl, path, "--parts", "--force", "--rows", "900:901", status=1)
    assert parts_of(path) == old and np.array_equal(read_volume(path), wanted)

    recon(tomoctl, path, "--parts", "--force", "--rows", "0:2")
    assert parts_of(path) != old and np.array_equal(read_volume(path), wanted[:2])
    recon(tomoctl, path, "--force")
    assert list(tmp_path.glob("out*")) == [path]


def test_parts_are_only_for_hdf5(tomoctl, tmp_path):
    assert "--parts needs" in recon(tomoctl, "out.zarr", "--parts", status=1)
    assert not list(tmp_path.glob("out*"))


def recon_in_tmpfs(tomoctl, kib, output, *flags):
    """What is left there is copied to the folder `kept`."""
    (tomoctl.folder / "small").mkdir(exist_ok=True)
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    script = f"mount -t tmpfs -o size={kib}k none small"
    if subprocess.run([*mount, script], cwd=tomoctl.folder, capture_output=True).returncode != 0:
        pytest.skip("this user cannot mount a tmpfs")
    arguments = ["scan.h5", "-o", f"small/{output}", "--center", CENTER, *flags]
    run = command("tomoctl", "recon", "--server", tomoctl.daemon.endpoint, *arguments)
    script += '; "$@"; status=$?; cp -rT small kept; exit $status'
    return subprocess.run([*mount, script, "sh", *run], cwd=tomoctl.folder, capture_output=True, text=True)


@pytest.mark.threads
@pytest.mark.parametrize("output, read", [("out.h5", read_volume), ("out.tif", tifffile.imread)])
def test_one_file_in_memory(tomoctl, tmp_path, output, read):
    done = recon_in_tmpfs(tomoctl, 2000, output)
    assert done.returncode == 0, done.stderr
    assert np.array_equal(read(tmp_path / "kept" / output), tomoctl.volume("scan.h5"))


@pytest.mark.threads
@pytest.mark.parametrize("kib", [4, 100, 280])
@pytest.mark.parametrize("output", [["out.h5"], ["out.tif"], ["out.h5", "--parts"]], ids=" ".join)
def test_a_full_disk(tomoctl, tmp_path, output, kib):
    done = recon_in_tmpfs(tomoctl, kib, *output)
    assert done.returncode == 1 and "No space left on device" in done.stderr, done.stderr
    assert not list((tmp_path / "kept").iterdir())
