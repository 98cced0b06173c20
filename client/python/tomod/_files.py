"""From a scan's files to a volume's, by tomoctl, which knows the formats."""

import json
import os
import shutil
import signal
import subprocess
from typing import Any

from tomod._client import daemon_program
from tomod._errors import Error, InvalidError, warn
from tomod._library import BUNDLE
from tomod._options import encode, spell

USAGE_STATUS = 2


def recon_file(
    scan: str | os.PathLike[str], output: str | os.PathLike[str], **options: Any
) -> dict[str, Any]:
    """Reconstructs a scan's files to a volume's, and returns the report.

    The options are the flags of `tomoctl recon`, with underscores: `force=True`, `rings="auto"`,
    `angles=(0, 180)`, `server=...`. The output's suffix chooses its format.
    """
    program = shutil.which(str(BUNDLE / "tomoctl")) or shutil.which("tomoctl")
    if not program:
        raise Error("files need tomoctl, which this install lacks: see 'Installing' in the Python guide")
    given = {"output": output, "json": True, "quiet": True} | options
    flags = [
        encode(name, f"--{name.replace('_', '-')}={spell(name, value)}")
        for name, value in given.items()
        if value is not None
    ]
    daemon = daemon_program()
    with subprocess.Popen(
        [
            program,
            "recon",
            *flags,
            os.path.join(os.curdir, scan) if os.fspath(scan).startswith("-") else scan,
        ],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | ({"TOMOD_DAEMON": daemon} if daemon else {}),
        errors="replace",
    ) as process:
        try:
            printed, said = process.communicate()
        except BaseException:  # it then removes its unfinished output
            process.send_signal(signal.SIGINT)
            process.communicate()
            raise
    if process.returncode:
        raise (InvalidError if process.returncode == USAGE_STATUS else Error)(said.strip())
    report: dict[str, Any] = json.loads(printed)
    for text in report["warnings"]:
        warn(text)
    return report
