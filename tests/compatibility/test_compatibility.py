"""Today's build against the records of every release. README.md says what they are."""

import json
import os
import re
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import tifffile
from compatibility import names
from compatibility.record import LATER_FORMATS
from compatibility.replay import TOLERANCE, Line, assert_kept, replay

from support.files import report_of
from support.night import summary
from support.programs import run
from support.scans import read_volume, relative_error

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("[0-9]*"), key=lambda path: [int(number) for number in path.name.split(".")])


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture(params=RELEASES[1:], ids=lambda path: path.name)
def later_release(request):
    return request.param


def lost(record, lines):
    return sorted(set(record.read_text().splitlines()) - set(lines))


def with_stricter_forms(lines):
    """A parameter that has gained a default still serves the programs that pass it."""
    lines = list(lines)
    yield from lines
    for name, required in re.findall(r"^(\S+) requires \((.*)\)$", "\n".join(lines), re.M):
        in_order = re.findall(rf"^{re.escape(name)} takes (\w+) at \d+$", "\n".join(lines), re.M)
        for count in range(len(re.findall(r"\w+", required)) + 1, len(in_order) + 1):
            yield f"{name} requires ({', '.join(in_order[:count])})"
            yield f"{name} takes {in_order[count - 1]}"


def steps_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_symbols_prototypes_layouts_and_enums(release, tmp_path):
    assert lost(release / "library.txt", names.library(tmp_path)) == []


def test_an_old_program_runs_with_this_library(release, daemon):
    run(f"client-{release.name}", env={**os.environ, "TOMOD_SERVER": daemon.endpoint})


def test_flags_and_settings(release):
    assert lost(release / "commands.txt", names.commands()) == []


def test_python_names_and_signatures(release):
    assert lost(release / "python.txt", with_stricter_forms(names.python())) == []


def test_a_signature_may_only_ask_for_less():
    def gone(was, now):
        return set(names.parameters_of("f", was)) - set(with_stricter_forms(names.parameters_of("f", now)))

    assert gone(lambda a, b: 0, lambda a, b=None, c=1: 0) == set()
    assert gone(lambda a, b=1: 0, lambda a, b: 0) == {"f requires (a)", "f takes b=1"}
    assert gone(lambda a, b=1: 0, lambda a, b=2: 0) == {"f takes b=1"}
    assert "f takes b at 1" in gone(lambda a, b: 0, lambda a, c=0, b=0: 0)


def test_routes_and_metrics(release, start_daemon):
    assert lost(release / "web.txt", names.web(start_daemon(memory="64MiB"))) == []


def test_the_workbenchs_routes(later_release, daemon, tmp_path):
    assert lost(later_release / "workbench.txt", names.workbench(daemon, tmp_path)) == []


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("*/wire/*.jsonl")), ids=lambda path: f"{path.parts[-3]}-{path.stem}"
)
def test_conversation(path, start_daemon):
    with closing(Line(start_daemon(memory="64MiB"))) as line:
        replay(steps_of(path), line)


def test_the_configuration_and_the_key(release, start_daemon, tmp_path):
    text = (release / "tomod.conf").read_text()
    flags = set(re.findall(r"^tomod --(\S+)", (release / "commands.txt").read_text(), re.M))
    keys = {key.replace("_", "-") for key in re.findall(r"^(\w+) =", text, re.M)}
    assert flags - keys == {"config", "check-config", "version"}

    Path(shutil.copy(release / "test.key", tmp_path)).chmod(0o600)
    daemon = start_daemon("--config", shutil.copy(release / "tomod.conf", tmp_path), cwd=tmp_path)
    public = re.search(r'client_keys = \["(.*?)"', text)[1]
    run(
        "tomoctl",
        "status",
        "--server",
        daemon.tcp,
        "--key-file",
        tmp_path / "test.key",
        "--server-key",
        public,
    )


@pytest.mark.parametrize(
    ("command", "stored"),
    [
        ("recon scan.h5 --settings-from volume.h5", "volume.h5"),
        ("recon scan.h5 --settings-from volume.tif", "volume.tif"),
        ("recon cone.h5 --center 5.5", "cone-volume.h5"),
        ("recon cone.h5 --settings-from cone-volume.h5", "cone-volume.h5"),
        ("project volume.h5 --projections 12", "projected-h5.h5"),
        ("project volume.tif --projections 12", "projected-tif.h5"),
        ("recon projected-h5.h5", "projected-volume.h5"),
    ],
)
def test_stored_files(release, daemon, tmp_path, command, stored):
    old, new = release / "files" / stored, tmp_path / stored
    daemon.tomoctl(*command.split(), "-o", new, cwd=old.parent)
    read = tifffile.imread if old.suffix == ".tif" else read_volume
    assert read(new).dtype == read(old).dtype
    assert relative_error(read(new), read(old)) < TOLERANCE
    if stored.endswith("volume.h5"):
        assert_kept(report_of(old), report_of(new), "the report")


def test_stored_files_of_later_kinds(later_release, daemon, tmp_path):
    old = shutil.copytree(later_release / "files", tmp_path / "files")
    daemon.tomoctl("recon", "scan.h5", "-o", "new.h5", "--settings-from", "settings.json", cwd=old)
    wanted = read_volume(old / "new.h5")
    for name in [*LATER_FORMATS, "batch/scan.h5"]:
        run("tomoctl", "convert", name, "-o", "read.h5", "--force", cwd=old)
        daemon.tomoctl("recon", "scan.h5", "-o", "again.h5", "--force", "--settings-from", name, cwd=old)
        assert (
            max(relative_error(read_volume(old / it), wanted) for it in ("read.h5", "again.h5")) < TOLERANCE
        ), name
    run("tomoctl", "convert", "sweep.h5", "-o", "sweep.tif", cwd=old)
    with tifffile.TiffFile(old / "sweep.tif") as file:
        assert [page.tags["PageName"].value for page in file.pages] == ["filter ramp", "filter hann"]
    shutil.copy(old / "scan.h5", old / "second.h5")
    daemon.tomoctl("batch", "second.h5", "-o", "batch/{name}.h5", cwd=old)
    assert set(summary(old / "batch")) == {"scan", "second"}


@pytest.mark.parametrize(
    ("was", "now", "missed"),
    [
        ("TOMOD_UINT8 = 3", "TOMOD_UINT8 = 9", "TOMOD_UINT8 = 3"),
        ("char text[512]", "char text[600]", "sizeof(tomod_error) = 516"),
        ("int64_t flats, darks", "int64_t darks, flats", "offsetof(tomod_scan_shape, darks) = 48"),
        ("double residual", "int64_t residual", "tomod_job_progress.residual is double"),
        ("client, int existing", "client, long existing", "tomod_status tomod_watch ("),
        ("} tomod_slice;", "int added; } tomod_slice; int tomod_added(void);", None),
    ],
)
@pytest.mark.slow
def test_a_changed_header_is_noticed_and_a_grown_one_is_not(tmp_path, was, now, missed):
    header = tmp_path / "tomod.h"
    header.write_text((RELEASES[0] / "tomod.h").read_text().replace(was, now))
    gone = lost(RELEASES[0] / "library.txt", names.library(tmp_path, header))
    assert gone[0].startswith(missed) if missed else gone == []


def test_a_changed_conversation_is_noticed(start_daemon):
    daemon = start_daemon(memory="64MiB")
    changes = {
        "vanished is gone": lambda step: step["expect"].update(vanished=1),
        "device was 0": lambda step: step["expect"].update(device=0),
        "missing_frames was 5": lambda step: step["expect"].update(missing_frames=5),
        "the pixels differ": lambda step: step.update(pixels=step["pixels"][256:] + step["pixels"][:256]),
    }
    for complaint, change in changes.items():
        steps = steps_of(RELEASES[0] / "wire" / "cone.jsonl")
        change(next(step for step in steps if step.get("expect", {}).get("type") == "slice"))
        with closing(Line(daemon)) as line, pytest.raises(AssertionError, match=complaint):
            replay(steps, line)
