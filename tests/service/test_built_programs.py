"""What the programs in the build's own folder are linked with."""

import re
import subprocess

from support.programs import BIN


def test_no_program_looks_for_libraries_in_the_working_folder():
    programs = [path for path in BIN.glob("tomo*") if path.is_file()]
    dynamic = subprocess.run(["objdump", "-p", *programs], capture_output=True, text=True, check=True).stdout
    entries = [entry for paths in re.findall(r"R(?:UN)?PATH +(\S+)", dynamic) for entry in paths.split(":")]
    assert entries and all(entry.startswith(("/", "$ORIGIN/")) for entry in entries), entries
