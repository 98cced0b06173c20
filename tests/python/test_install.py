"""Each way to install, into a fresh environment. They need pip's index, for NumPy and the build's backend."""

import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

from support.programs import BIN, DATA, ROOT
from support.scans import disc_scan, fbp, half_turn, read_volume, relative_error, write_exchange

pytestmark = [pytest.mark.slow, pytest.mark.packaging]

SCRIPT = """
import numpy as np
import tomod

scan = np.load("scan.npz")
flats, darks, theta = scan["data_white"], scan["data_dark"], np.deg2rad(scan["theta"])
volume, report = tomod.recon(scan["data"], theta, flats=flats, darks=darks, return_report=True)
np.savez("result.npz", volume=volume, center=report["settings"]["center"])
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libtomod" in line or "libzmq" in line})
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tooth_or_phantom():
    """A scan, and its centre."""
    if (DATA / "aps-tooth/tooth.h5").exists():
        with h5py.File(DATA / "aps-tooth/tooth.h5") as file:
            return {
                name: file["exchange"][name][:] for name in ("data", "theta", "data_white", "data_dark")
            }, 295.5
    theta, flat = half_turn(120), np.full((1, 2, 96), 1000.0)
    counts = flat * np.exp(-disc_scan(theta, 2, 96, 45))
    return {"data": counts, "theta": np.degrees(theta), "data_white": flat, "data_dark": 0 * flat}, 45


def install_and_reconstruct(folder, requirement):
    """Returns the paths of libtomod and libzmq, as it loaded them."""
    python = folder / "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement, cwd=folder)
    scan, center = tooth_or_phantom()
    np.savez(folder / "scan.npz", **scan)
    libraries = run(python, "-c", SCRIPT, cwd=folder, env={"PATH": str(python.parent)}).split()
    result = np.load(folder / "result.npz")
    data, flat, dark = scan["data"][:, 1], scan["data_white"][:, 1].mean(0), scan["data_dark"][:, 1].mean(0)
    wanted = fbp(-np.log((data - dark) / (flat - dark)), np.radians(scan["theta"]), result["center"])
    assert abs(result["center"] - center) < 1 and relative_error(result["volume"][1], wanted) < 1e-3
    assert os.access(folder / "env/bin/tomod-epics", os.X_OK)
    assert list(folder.glob("env/lib/*/site-packages/tomod/py.typed"))
    return libraries


def test_a_wheel(tmp_path, monkeypatch):
    monkeypatch.setenv("CMAKE_ARGS", "-DTOMOD_CUDA=OFF")  # which takes minutes to compile
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "Debug")  # likewise
    run(ROOT / "client/python/make-wheel", sys.prefix, tmp_path / "dist")
    (wheel,) = (tmp_path / "dist").iterdir()
    libraries = install_and_reconstruct(tmp_path, wheel)
    assert len(libraries) == 2 and all(path.startswith(str(tmp_path)) for path in libraries)
    write_exchange(tmp_path / "scan.h5", disc_scan(half_turn(40), 2, 32, 15.5), half_turn(40))
    script = "import tomod; tomod.recon_file('scan.h5', 'volume.h5', values='attenuation')"
    run(tmp_path / "env/bin/python", "-c", script, cwd=tmp_path, env={"PATH": str(tmp_path / "env/bin")})
    assert read_volume(tmp_path / "volume.h5").shape == (2, 32, 32)


def test_a_git_url(tmp_path, monkeypatch):
    """Of a copy, since pip sees only what is committed."""
    monkeypatch.setenv("CMAKE_ARGS", "-DTOMOD_CUDA=OFF -DTOMOD_FILES=OFF")
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "Debug")
    copy = tmp_path / "repository"
    shutil.copytree(
        ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*", "tests", "__pycache__")
    )
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "A copy"]):
        run(*git, *arguments)
    libraries = install_and_reconstruct(tmp_path, f"git+file://{copy}")
    assert any(path.startswith(str(tmp_path / "env")) for path in libraries)


def test_missing_headers_are_named(tmp_path):
    nothing = {**os.environ, "PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    done = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, "-DSKBUILD=2"], env=nothing, capture_output=True
    )
    assert done.returncode and b"apt-get install" in done.stderr and b"libzmq3-dev" in done.stderr


@pytest.mark.skipif(not (BIN / "tomod-worker-cuda").exists(), reason="no nvcc")
def test_the_cuda_worker_is_carried_where_nvcc_is_present(tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path, "-DSKBUILD=2")
    installing = (tmp_path / "cmake_install.cmake").read_text()
    assert "tomod/bundle/tomod-worker-cuda" in installing and "ORIGIN/../../nvidia/cu13/lib" in installing
