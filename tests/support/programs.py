"""Where the built programs and the measured data are, and how to run them."""

import functools
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TOMOD_BIN", ROOT / "build" / "bin")).resolve()
DATA = Path(os.environ.get("TOMOD_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
PATIENCE_S = 120


def measured(name):
    """The path of a measured data set. Skips the test where it is absent."""
    if not (DATA / name).exists():
        pytest.skip(f"no measured data at {DATA / name}")
    return DATA / name


def command(program, *arguments):
    return [str(BIN / program), *map(str, arguments)]


def run(program, *arguments, status=0, **options):
    """Runs a built program to its end, and checks its exit status."""
    done = subprocess.run(
        command(program, *arguments), capture_output=True, text=True, errors="replace", timeout=280, **options
    )
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}{done.stderr}"
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return done


@functools.cache
def has_device(kind):
    worker = f"tomod-worker-{kind}"
    return (BIN / worker).exists() and not subprocess.run(
        command(worker, "--list"), capture_output=True
    ).returncode


def wait_until(condition, what="the condition"):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def peak_bytes(program, *arguments, **options):
    """The most memory that it had. The kernel's own count would begin at this process's."""
    peak = 0
    with subprocess.Popen(command(program, *arguments), stderr=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = 1024 * int(found[1]) if found else peak
            time.sleep(0.005)
    assert process.returncode == 0
    return peak
