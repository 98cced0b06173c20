"""Runs the tests that are written in C."""

import os
import subprocess

import pytest

from support.programs import BIN

SKIPPED = 77


def marks_of(name):
    if name == "test-library":
        return [pytest.mark.threads]
    return [pytest.mark.gpu] if name.endswith("-cuda") else []


@pytest.mark.parametrize(
    "name", [pytest.param(path.name, marks=marks_of(path.name)) for path in sorted(BIN.glob("test-*"))]
)
def test_program(name):
    seeds = os.environ.get("TOMOD_SIMULATION_SEEDS", "").split() if name == "test-simulation" else []
    done = subprocess.run([BIN / name, *seeds], capture_output=True, text=True, errors="replace")
    if done.returncode == SKIPPED:
        pytest.skip(done.stdout.strip())
    assert done.returncode == 0, done.stdout + done.stderr
