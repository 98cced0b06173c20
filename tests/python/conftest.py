"""The package comes from the source tree, and its library and private daemons from the build."""

import functools
import os
import subprocess

import pytest

import tomod
from support.programs import BIN

os.environ["TOMOD_LIBRARY"] = str(BIN.parent / "lib" / "libtomod.so")


@functools.cache
def is_sanitized():
    symbols = subprocess.run(["nm", "-Du", os.environ["TOMOD_LIBRARY"]], capture_output=True, check=True)
    return b"san_" in symbols.stdout


def pytest_runtest_setup():
    if is_sanitized():
        pytest.skip("Python cannot load a library that was built with a sanitizer")


@pytest.fixture(scope="module", autouse=True)
def built_daemon():
    """Only for this folder: other tests check that tomoctl finds its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOMOD_DAEMON", str(BIN / "tomod"))
        yield


@pytest.fixture
def shared(daemon):
    """A Client of the daemon that tests share."""
    with tomod.Client(daemon.endpoint, input_ring_bytes=16 << 20) as connected:
        yield connected
