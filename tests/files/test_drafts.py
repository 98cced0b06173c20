"""Outputs on their way: syncing, killed writers, live ones, and writes that fail."""

import fcntl
import os
import re
import signal
import subprocess
import time

import h5py
import pytest
import tifffile
import zarr

from support.files import CENTER, exchange
from support.programs import command, wait_until

OUTPUTS = [["out.h5"], ["out.h5", "--parts"], ["out.tif"], ["out/"], ["out.zarr"], ["out.png"]]
each_output = pytest.mark.parametrize("output", OUTPUTS, ids=" ".join)


@pytest.fixture
def folder(tmp_path):
    exchange(tmp_path / "scan.h5")
    (tmp_path / "volumes").mkdir()
    return tmp_path / "volumes"


def names_in(folder):
    return sorted(re.sub("[0-9a-f]{8}", "ID", path.name) for path in folder.iterdir())


def recon_words(tomoctl, name, *flags):
    where = ["--server", tomoctl.daemon.endpoint, "-o", f"{tomoctl.folder}/volumes/{name}"]
    return command("tomoctl", "recon", tomoctl.folder / "scan.h5", *where, "--center", CENTER, *flags)


def write(tomoctl, name):
    subprocess.run(recon_words(tomoctl, name), check=True)


def traced(tomoctl, options, words):
    """(the finished process, its calls)."""
    log = tomoctl.folder / "trace"
    environment = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}  # which cannot work under a tracer
    done = subprocess.run(
        ["strace", "-fy", "-o", log, *options, *words], capture_output=True, text=True, env=environment
    )
    if done.stderr.startswith("strace:"):
        pytest.skip(done.stderr)
    return done, log.read_text()


@each_output
def test_an_output_is_synced_and_then_named_and_then_its_name_is_synced(tomoctl, folder, output):
    calls = "trace=pwrite64,write,fsync,syncfs,rename,renameat,renameat2"
    done, trace = traced(tomoctl, ["-e", calls], recon_words(tomoctl, *output))
    assert done.returncode == 0, done.stderr
    lines = [line.split(None, 1)[1] for line in trace.splitlines() if str(folder) in line]
    renames = [at for at, line in enumerate(lines) if line.startswith("rename")]
    assert len(renames) == len(output)
    for at in renames:
        draft = re.search('"(.*?)"', lines[at])[1]
        assert re.match(rf"(fsync|syncfs)\(\d+<{draft}>", lines[at - 1])
        assert re.match(rf"fsync\(\d+<{folder}>", lines[at + 1])
    assert len(lines) == renames[-1] + 2


@each_output
def test_a_failed_sync_is_an_error_and_leaves_nothing(tomoctl, folder, output):
    done, _ = traced(tomoctl, ["-e", "inject=fsync,syncfs:error=EIO"], recon_words(tomoctl, *output))
    assert done.returncode == 1 and "Input/output error" in done.stderr and names_in(folder) == []


@pytest.fixture
def start_writer(tomoctl, folder):
    """Starts a writer that has begun its output, and whose slices take minutes."""
    writers = []

    def start(*output):
        slow = ["--method", "sirt", "--iterations", 10000, "--size", 600]
        writers.append(subprocess.Popen(recon_words(tomoctl, *output, *slow)))
        wait_until(lambda: any(folder.glob(f"{output[0].rstrip('/')}.partial-*")))
        return writers[-1]

    yield start
    for writer in writers:
        writer.kill()
        writer.wait()


@each_output
def test_only_a_dead_writers_draft_is_removed(tomoctl, folder, start_writer, output):
    writer = start_writer(*output)
    wait_until(lambda: len(names_in(folder)) == 1 + len(output))
    drafts = names_in(folder)
    writer.send_signal(signal.SIGSTOP)
    write(tomoctl, "first.h5")
    assert names_in(folder) == sorted([*drafts, "first.h5"])
    writer.kill()
    writer.wait()
    write(tomoctl, "second.tif")
    assert names_in(folder) == ["first.h5", "second.tif"]


@pytest.mark.parametrize(
    ("name", "read", "refusal"),
    [
        ("out.h5", h5py.File, OSError),
        ("out.tif", tifffile.imread, tifffile.TiffFileError),
        ("out.zarr", lambda path: zarr.open_group(path, "r"), ValueError),
    ],
)
def test_a_draft_does_not_open_as_a_volume(folder, start_writer, name, read, refusal):
    start_writer(name)
    (draft,) = folder.glob("out*")
    if draft.is_file():
        wait_until(lambda: draft.stat().st_size > 6 * 600 * 600 * 4 and not any(draft.read_bytes()[:8]))
    with pytest.raises(refusal):
        read(draft)


@pytest.mark.parametrize("named", [False, True])
def test_parts_go_with_a_writer_that_was_killed_as_it_named_them(tomoctl, folder, named):
    # The parts are synced and named first, and then their name and the volume's file.
    options = ["-e", "inject=fsync:signal=KILL:when=2" if named else "inject=syncfs:signal=KILL"]
    traced(tomoctl, options, recon_words(tomoctl, "out.h5", "--parts"))
    parts = "out.h5.parts-ID" if named else "out.h5.parts-ID.partial-ID"
    assert names_in(folder) == [".tomod-lock1-ID", "out.h5.partial-ID", parts]
    write(tomoctl, "next.h5")
    assert names_in(folder) == ["next.h5"]


def test_another_hosts_draft_is_judged_by_its_lock(tomoctl, folder):
    """A plain POSIX lock is what an NFS server holds for its client."""
    (folder / "far.h5.partial-00000001").write_text("slices")
    with (folder / ".tomod-lock1-00000001").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        write(tomoctl, "first.h5")
        assert names_in(folder) == [".tomod-lock1-ID", "far.h5.partial-ID", "first.h5"]
    write(tomoctl, "second.h5")
    assert names_in(folder) == ["first.h5", "second.h5"]


def test_without_locks_a_draft_is_never_taken_for_dead(tomoctl, folder):
    options = ["-e", "inject=fcntl:error=ENOLCK:when=1", "-e", "inject=fsync:signal=KILL"]
    _, trace = traced(tomoctl, options, recon_words(tomoctl, "out.h5"))
    assert re.search("F_OFD_SETLK.*INJECTED", trace)
    write(tomoctl, "next.h5")
    assert names_in(folder) == ["next.h5", "out.h5.partial-ID"]


def test_drafts_without_a_lock_go_only_when_old_and_superseded(tomoctl, folder):
    kept = ["other.h5.partial-77", "out.h5.partial-77.keep", "out.h5.partial-0badcafe", "out.h5.partial-"]
    for name in [*kept, "out.h5.partial-77"]:
        (folder / name).write_text("slices")
        os.utime(folder / name, (time.time() - 25 * 3600,) * 2)
    (folder / "out.h5.partial-4194303").write_text("slices")
    write(tomoctl, "out.h5")
    assert {path.name for path in folder.iterdir()} == {*kept, "out.h5.partial-4194303", "out.h5"}


@each_output
def test_a_failed_write_is_one_clear_line(tomoctl, folder, output):
    """test_sinks.c tries every moment of failure."""
    done, _ = traced(tomoctl, ["-e", "inject=pwrite64:error=ENOSPC"], recon_words(tomoctl, *output))
    assert re.fullmatch("tomoctl: cannot write .*: No space left on device\n", done.stderr), done.stderr
    assert done.returncode == 1 and names_in(folder) == []
