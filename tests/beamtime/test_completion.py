"""The script for bash."""

import re
import subprocess

from support.programs import run


def offered(*words):
    call = 'COMP_WORDS=(tomoctl "$@"); COMP_CWORD=$#; _tomoctl; echo "${COMPREPLY[@]}"'
    script = run("tomoctl", "--completion").stdout + call
    return subprocess.run(
        ["bash", "-c", script, "bash", *words], capture_output=True, text=True, check=True
    ).stdout.split()


def test_it_offers_every_command_and_its_flags():
    commands = re.findall(r"^  ([a-z]+) ", run("tomoctl", "--help").stdout, re.M)
    assert offered("") == [*commands, "--help", "--version"]
    for name in commands:
        flags = re.findall(r"^  (?:-o, )?(--[a-z0-9-]+)", run("tomoctl", name, "--help").stdout, re.M)
        assert offered(name, "--") == [*flags, "--help"]


def test_it_offers_a_flags_values_and_leaves_files_to_bash():
    assert (
        offered("batch", "--filter", "ha") == offered("batch", "--filter", "=", "ha") == ["hamming", "hann"]
    )
    assert offered("convert", "--output-range", "") == ["same", "auto"]
    assert offered("recon", "--flats", "") == offered("recon", "sc") == []
