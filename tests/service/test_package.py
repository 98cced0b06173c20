"""The build that is under test, installed outside the checkout and as Debian packages."""

import os
import re
import shutil
import subprocess

import pytest

from support import scans
from support.programs import BIN, ROOT, run
from support.service import ANGLES, SCAN, check_volume

pytestmark = [pytest.mark.slow, pytest.mark.packaging]
BUILD = BIN.parent

USER_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(user C)
find_package(tomod 1.0 REQUIRED)
add_executable(feed ${examples}/feed.c)
target_link_libraries(feed tomod::tomod_static)
add_executable(read ${examples}/read.c)
target_link_libraries(read tomod::tomod)
"""


def shell(*words, cwd=None, **environment):
    """Returns standard output and standard error together."""
    if not shutil.which(words[0]):
        assert not os.path.dirname(words[0]), f"{words[0]} is missing"
        pytest.skip(f"no {words[0]}")
    done = subprocess.run(
        list(map(str, words)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=cwd,
        env={**os.environ, **environment},
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def library_folder(prefix):
    return next(prefix.rglob("libtomod.so")).parent


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("installed")
    shell("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


def test_a_moved_tree_builds_the_examples_and_reconstructs(service, tmp_path):
    shell("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    lib, examples = library_folder(prefix), prefix / "share/doc/tomod/examples"
    assert "[libtomod.so.1]" in shell("readelf", "-d", lib / "libtomod.so")
    assert str(prefix) in re.search(r"libtomod.so.1 => \S+", shell("ldd", prefix / "bin/tomoctl"))[0]

    (tmp_path / "cmake").mkdir()
    (tmp_path / "cmake/CMakeLists.txt").write_text(USER_PROJECT)
    shell("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", f"-Dexamples={examples}", cwd=tmp_path / "cmake")
    shell("cmake", "--build", tmp_path / "cmake")
    flags = shell("pkg-config", "--cflags", "--libs", "tomod", PKG_CONFIG_PATH=lib / "pkgconfig").split()
    for name in ("feed", "read"):
        shell("cc", examples / f"{name}.c", "-o", tmp_path / name, *flags, "-lm", f"-Wl,-rpath,{lib}")

    service.program = prefix / "bin/tomod"
    worker = service.start().client().call("status")["devices"][0]["pid"]
    assert os.readlink(f"/proc/{worker}/exe") == str(prefix / "bin/tomod-worker-host")
    for folder in (tmp_path, tmp_path / "cmake"):
        shell(folder / "feed", folder.name, TOMOD_SERVER=service.endpoint)
        slices = shell(folder / "read", folder.name, TOMOD_SERVER=service.endpoint)
        assert list(map(float, re.findall(r": (\S+) in", slices))) == pytest.approx([0.01] * 64, rel=0.01)


def test_the_units_are_sound_and_hardened(installed):
    units = installed / "lib/systemd/system"
    names = ["tomod.service", "tomod.socket", "dev-shm-tomod.mount", "tomod-feed@.service"]
    assert (installed / "etc/tomod/feeds").is_dir()
    manuals = installed / "share/man"
    assert shell("systemd-analyze", "verify", *(units / name for name in names), MANPATH=manuals) == ""
    report = shell("systemd-analyze", "security", "--offline=true", units / "tomod.service")
    assert float(re.search(r"exposure level for tomod.service: (\S+)", report)[1]) <= 3.0

    unit = (units / "tomod.service").read_text()
    start = f"{installed}/bin/tomod --config {installed}/etc/tomod/tomod.conf --state /dev/shm/tomod"
    assert f"\nExecStart={start}\n" in unit
    assert "\nRemoveIPC" not in unit
    for program in re.findall(r"^Exec\w+=[-+]*(\S+)", unit, re.M):
        assert program == "/bin/sh" or (program.startswith(str(installed)) and os.access(program, os.X_OK))
    breaking_cuda = "PrivateDevices|DeviceAllow|DevicePolicy|ProtectClock|ProcSubset|MemoryDenyWriteExecute"
    assert not re.search(f"^({breaking_cuda})=", unit, re.M)


def test_installing_again_keeps_the_configuration(installed):
    (installed / "etc/tomod/tomod.conf").write_text('devices = "host";\n')
    shell("cmake", "--install", BUILD, "--prefix", installed, "--component", "daemon")
    assert (installed / "etc/tomod/tomod.conf").read_text() == 'devices = "host";\n'


def test_the_man_pages_have_every_command_and_flag(installed):
    commands = re.findall(r"^  ([a-z]+) ", run("tomoctl", "--help").stdout, re.M)
    assert "keygen" in commands
    for program, words in (("tomod", [[]]), ("tomoctl", [[command] for command in commands])):
        page = shell(
            "man", "--warnings", program, MANPATH=installed / "share/man", MANWIDTH="1000", LC_ALL="C"
        )
        assert "warning:" not in page
        for command in words:
            for line in run(program, *command, "--help").stdout.splitlines():
                assert " ".join(line.removeprefix("Usage:").split()) in " ".join(page.split())


def test_the_packages_install_and_run_without_a_gpu(service, tmp_path):
    shell("dpkg-shlibdeps", "--version")
    shell("cpack", "-B", tmp_path, cwd=BUILD)
    packages = {path.name.split("_")[0]: path for path in tmp_path.glob("*.deb")}
    kinds = {path.name.removeprefix("tomod-worker-") for path in BIN.glob("tomod-worker-*")} - {"host"}
    plain = ["libtomod1", "libtomod-dev", "tomoctl", "tomod"]
    assert set(packages) == {*plain, *(f"tomod-{kind}" for kind in kinds)}
    for name in plain:
        assert not re.search("cuda|cufft|nvidia|opencl", shell("dpkg-deb", "-f", packages[name], "Depends"))
    for kind in kinds:
        assert "libc6" in shell("dpkg-deb", "-f", packages[f"tomod-{kind}"], "Depends")

    # A root of the test's own. Only this project's scripts run, since ldconfig would act on the real one.
    root = tmp_path / "root"
    for name in plain:
        shell("dpkg-deb", "--extract", packages[name], root)
    shell("dpkg-deb", "--control", packages["tomod"], tmp_path / "control")
    assert (tmp_path / "control/conffiles").read_text() == "/etc/tomod/tomod.conf\n"
    if os.geteuid() == 0:
        shell(tmp_path / "control/postinst", "configure", DPKG_ROOT=root)
        assert re.search("^tomod:", (root / "etc/group").read_text(), re.M)
    assert (root / "usr/lib/systemd/system/tomod.service").read_text() == (
        ROOT / "etc/tomod.service"
    ).read_text()

    shipped = ["--config", root / "etc/tomod/tomod.conf", "--listen", service.endpoint, "--memory", "32MiB"]
    assert "no cuda device" in run(root / "usr/bin/tomod", *shipped, status=1).stderr
    service.program = root / "usr/bin/tomod"
    service.start(*shipped, "--devices", "host")
    scan = scans.write_exchange(tmp_path / "scan.h5", SCAN, ANGLES)
    recon = [root / "usr/bin/tomoctl", "recon", scan, "--values", "attenuation", "--center", 15.5]
    for name, daemon in (("served", ["--server", service.endpoint]), ("private", ["--devices", "host"])):
        shell(*recon, "-o", tmp_path / f"{name}.h5", *daemon)
        check_volume(scans.read_volume(tmp_path / f"{name}.h5"))


def test_the_library_alone_needs_only_libzmq_and_jansson(tmp_path):
    build, prefix = tmp_path / "build", tmp_path / "prefix"
    shell("cmake", "-S", ROOT, "-B", build, "-DTOMOD_CLIENT_ONLY=ON", "-DCMAKE_BUILD_TYPE=None")
    cache = (build / "CMakeCache.txt").read_text()
    assert set(re.findall(r"^__pkg_config_checked_(\w+)", cache, re.M)) == {"zmq", "jansson"}
    assert "CMAKE_CUDA" not in cache and "OpenMP" not in cache
    shell("cmake", "--build", build)
    shell("cmake", "--install", build, "--prefix", prefix)
    assert not (prefix / "bin").exists()
    lib = library_folder(prefix)
    flags = shell("pkg-config", "--cflags", "--libs", "tomod", PKG_CONFIG_PATH=lib / "pkgconfig").split()
    shell("cc", ROOT / "client/examples/read.c", "-o", tmp_path / "read", *flags)
