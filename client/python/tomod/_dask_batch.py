"""`tomoctl batch` on a Dask cluster, with a scan to a task. Each node runs its own `tomoctl`."""

# mypy: allow-untyped-calls
import csv
import json
import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dask
from dask.base import compute
from dask.delayed import delayed

from tomod._errors import Error, InvalidError, warn
from tomod._options import spell

PathLike = str | os.PathLike[str]
# Of Dask's setting `tomod`, what tomoctl takes too.
DAEMON_OPTIONS = ("server", "key_file", "server_key", "timeout_s")


def as_flags(values: dict[str, Any]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}={spell(name, value)}"
        for name, value in values.items()
        if value is not None
    ]


def run_stage(stage: str, inputs: list[str], flags: list[str]) -> subprocess.CompletedProcess[str]:
    program = shutil.which("tomoctl")
    if not program:
        raise Error("a batch needs tomoctl in the PATH of every Dask worker")
    options = {name.replace("-", "_"): value for name, value in dask.config.get("tomod", {}).items()}
    own = as_flags({name: options.get(name) for name in DAEMON_OPTIONS} | {"stage": stage, "quiet": True})
    command = [program, "batch", *own, *flags, "--", *inputs]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def list_scans(inputs: list[str], flags: list[str]) -> dict[str, Any]:
    done = run_stage("list", inputs, flags)
    if done.returncode:
        raise InvalidError(done.stderr.partition("\n")[0].removeprefix("tomoctl: "))
    return dict(json.loads(done.stdout))


def do_scan(stage: str, path: str, flags: list[str]) -> str:
    """Returns what it said, if it failed."""
    done = run_stage(stage, [path], flags)
    return (
        (done.stderr.strip() or f"tomoctl ended with {done.returncode} on {path}") if done.returncode else ""
    )


def write_report(inputs: list[str], flags: list[str], folder: str) -> list[dict[str, str]]:
    summary = Path(folder, "summary.csv")
    before = summary.stat().st_ino if summary.exists() else None
    done = run_stage("report", inputs, flags)
    if not summary.exists() or summary.stat().st_ino == before:
        raise Error(done.stderr.strip())
    with summary.open(encoding="utf-8-sig", newline="") as file:
        return [{name: cell.removeprefix("'") for name, cell in row.items()} for row in csv.DictReader(file)]


def for_each(stage: str, scans: list[dict[str, Any]], flags: list[str]) -> None:
    for said in compute(*(delayed(do_scan)(stage, scan["input"], flags) for scan in scans)):
        if said:
            warn(said)


def batch(inputs: PathLike | Iterable[PathLike], output: PathLike, **options: Any) -> list[dict[str, str]]:
    """Reconstructs scans in files, each to a volume, and writes the report. Returns the rows of summary.csv.

    inputs    Files, folders and patterns, which every worker must see under the same paths.
    output    Such as "volumes/{name}.h5".
    options   The flags of `tomoctl batch`, such as table="centres.csv", filter="hann" or one_range=True.

    It does only what is missing or has changed. A scan that fails gets a warning and a row.
    """
    paths = [os.fsdecode(each) for each in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    for name in ("watch", "stage"):
        if options.get(name):
            raise InvalidError(f"a batch on a cluster does not take {name}")
    flags = as_flags(options | {"output": output})
    listed = delayed(list_scans)(paths, flags).compute()
    if any(scan["lacks_range"] for scan in listed["scans"]):
        for_each("ranges", [scan for scan in listed["scans"] if scan["lacks_range"]], flags)
        listed = delayed(list_scans)(paths, flags).compute()
    flags += as_flags({"known_range": listed.get("range")})
    for_each("volumes", [scan for scan in listed["scans"] if scan["state"] != "done"], flags)
    rows: list[dict[str, str]] = delayed(write_report)(
        paths, [*flags, "--force=false"], listed["folder"]
    ).compute()
    return rows
