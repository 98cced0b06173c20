"""tomoctl batch: what it takes, what it does again, and what it leaves alone."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
import tifffile

from support import files, night, scans
from support.night import CENTER, check_volume, identities, summary, write_scan
from support.programs import command, peak_bytes, run, wait_until

OUT = ("-o", "out/{name}.h5")
CENTRED = (*OUT, "--center", CENTER)


@contextmanager
def started(daemon, folder, *arguments):
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            command("tomoctl", "batch", "--server", daemon.endpoint, *arguments), cwd=folder, stderr=log
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
    assert "Sanitizer" not in (folder / "log").read_text()


def remade(tomoctl, *arguments, **options):
    before = identities(tomoctl.folder / "out")
    tomoctl.run("batch", *arguments, **options)
    return sorted(
        name[:-3] for name, own in identities(tomoctl.folder / "out").items() if own != before.get(name)
    )


@pytest.mark.threads
def test_twenty_scans_with_two_broken_are_killed_midway_and_run_again(each_daemon, tmp_path):
    out, tomoctl = tmp_path / "out", files.Tomoctl(each_daemon, tmp_path)
    for number in range(20):
        write_scan(tmp_path / "night" / f"s{number}.h5", 1 + number / 10)
    os.truncate(tmp_path / "night" / "s3.h5", 3000)
    with h5py.File(tmp_path / "night" / "s16.h5", "a") as file:
        del file["exchange/data_white"]
    with started(each_daemon, tmp_path, "night", *CENTRED) as process:
        wait_until(lambda: len(identities(out)) >= 4)
        process.kill()
    kept = identities(out)
    assert len(kept) < 18
    tomoctl.run("batch", "night", *CENTRED, status=1)
    assert (
        "2 of 20 scans failed" in tomoctl.stderr
        and " left" in tomoctl.stderr
        and kept.items() <= identities(out).items()
    )
    good = [number for number in range(20) if number not in (3, 16)]
    assert {path.name for path in out.iterdir()} == {
        ".tomod-report",
        "index.html",
        "summary.csv",
        *(f"s{number}.h5" for number in good),
    }
    for number in good:
        check_volume(out / f"s{number}.h5", 1 + number / 10)
    rows = summary(out)
    assert [(name, row["status"]) for name, row in rows.items()] == [
        ("s3", "failed"),
        ("s16", "failed"),
        *((f"s{number}", "ok") for number in good),
    ]
    assert "no flats" in rows["s16"]["error"] and (out / "index.html").read_text().count("<img") == 3 * 18


def test_only_what_is_missing_or_has_changed_is_done_again(tomoctl, tmp_path):
    for name in "abc":
        write_scan(tmp_path / "night" / f"{name}.h5")
    assert remade(tomoctl, "night", *CENTRED) == ["a", "b", "c"]
    assert (
        remade(
            tomoctl, tmp_path / "night" / "*.h5", "night/a.h5", *OUT, "--center=16.250", "--filter", "ramp"
        )
        == []
    )
    write_scan(tmp_path / "night" / "a.h5", 2)
    (tmp_path / "out" / "b.h5").unlink()
    assert remade(tomoctl, "night", *CENTRED) == ["a", "b"]
    check_volume(tmp_path / "out" / "a.h5", 2)
    (tmp_path / "table.csv").write_text("name,filter\nc,hann\n")
    assert remade(tomoctl, "night", *CENTRED, "--table", "table.csv") == ["c"]
    (tmp_path / "night").rename(tmp_path / "moved")
    assert remade(tomoctl, "moved", *CENTRED, "--table", "table.csv") == []
    assert remade(tomoctl, "moved/a.h5", *CENTRED, "--force") == ["a"] and list(
        summary(tmp_path / "out")
    ) == ["a", "b", "c"]
    assert remade(tomoctl, "moved", *CENTRED, "--compress") == ["a", "b", "c"]


def test_changed_flats_in_a_file_of_their_own_count(tomoctl, tmp_path):
    write_scan(tmp_path / "night" / "a.h5")
    for level, wanted in (40000, ["a"]), (None, []), (41000, ["a"]):
        if level:
            (tmp_path / "night" / "flats.h5").unlink(missing_ok=True)
            files.write(tmp_path / "night" / "flats.h5", {"exchange/data": np.full_like(night.WHITE, level)})
        assert remade(tomoctl, "night", *CENTRED, "--flats", "night/flats.h5") == wanted
    assert list(summary(tmp_path / "out")) == ["a"]


@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_it_never_replaces_what_it_did_not_write(tomoctl, tmp_path, flags):
    for name in "abcd":
        write_scan(tmp_path / "night" / f"{name}.h5")
    tomoctl.run("batch", write_scan(tmp_path / "before" / "c.h5", 2), *CENTRED)
    (tmp_path / "out" / "a.h5").write_text("notes")
    tomoctl.run("recon", "night/b.h5", "-o", "out/b.h5")
    assert remade(tomoctl, "night", *CENTRED, *flags, status=1) == ["d"]
    assert (
        tomoctl.stderr.count("no batch wrote it") == 2 and "is the volume of another scan" in tomoctl.stderr
    )
    page = (tmp_path / "out" / "index.html").read_text()
    assert "3 failed, 0 doubtful and 2 fine" in page
    for name in "index.html", "summary.csv":
        shutil.rmtree(tmp_path / "out")
        (tmp_path / "out").mkdir()
        (tmp_path / "out" / name).write_text("mine")
        assert remade(tomoctl, "night", *CENTRED, *flags, status=1) == [] and "move it away" in tomoctl.stderr
        assert (tmp_path / "out" / name).read_text() == "mine"


def test_outputs_that_would_share_a_name_are_refused_before_any_work(tomoctl, tmp_path):
    for name in "mon/a.h5", "mon/scan.h5", "tue/scan.h5":
        write_scan(tmp_path / name)
    assert (
        "{folder}" in tomoctl.run("batch", "mon", "tue", *OUT, status=1).stderr
        and not (tmp_path / "out").exists()
    )
    tomoctl.run("batch", "mon", "tue", "-o", "out/{folder}/{name}.h5")
    assert (tmp_path / "out" / "tue" / "scan.h5").exists() and (tmp_path / "out" / "index.html").exists()
    write_scan(tmp_path / "mon" / "a.nxs")
    assert "{path}" in tomoctl.run("batch", "mon", *OUT, status=1).stderr
    assert remade(tomoctl, "mon", "-o", "out/{path}.h5") == ["mon_a_h5", "mon_a_nxs", "mon_scan_h5"]


@pytest.mark.parametrize(
    "pattern",
    ["{name}_rec.h5 --parts", "rec/{name}.tif", "{name}_rec/", "{name}.zarr", "{name}.vgi", "{name}.png"],
)
def test_its_outputs_are_never_inputs(tomoctl, tmp_path, pattern):
    for name in "abc":
        write_scan(tmp_path / f"{name}.h5")
    for _ in range(2):
        tomoctl.run("batch", ".", "*", *tmp_path.glob("[!.]*/*"), "-o", *pattern.split())
        shutil.rmtree(next(tmp_path.rglob(".tomod-report")))
    assert "0 written, 3 there already, 0 failed" in tomoctl.stderr
    assert next(tmp_path.rglob("index.html")).read_text().count("<img") == (0 if "png" in pattern else 9)


def test_folders_hold_scans_of_every_kind_and_files_that_are_none(tomoctl, tmp_path):
    folder = tmp_path / "night"
    write_scan(folder / "deep" / "er" / "plain.h5")
    files.exchange(folder / "linked.h5", data=h5py.ExternalLink("frames.h5", "/data"))
    files.write(folder / "frames.h5", {"data": files.DATA})
    (folder / "images.1").mkdir()
    for index, frame in enumerate(files.DATA):
        tifffile.imwrite(folder / "images.1" / f"p_{index}.tif", frame)
    for name in "notes.txt", "preview.tif", "._plain.h5", "old.h5.partial-12345678":
        (folder / name).write_text("no scan")
    (tmp_path / "table.csv").write_text("name,angles,white\nimages.1,0:180,25000\n")
    assert remade(tomoctl, "night", *CENTRED, "--table", "table.csv") == ["images.1", "linked", "plain"]
    assert len(summary(tmp_path / "out")) == 3


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("a.h5 typo.h5 -o out/{name}.h5", 1, "typo.h5: No such file"),
        ("x*.h5 -o out/{name}.h5", 1, "no file matches"),
        ("empty -o out/{name}.h5", 1, "hold no scans"),
        ("a.h5 -o out/all.h5", 1, "the output needs {name}"),
        ("a.h5 -o out/{nmae}.h5", 1, "may have the fields"),
        ("a.h5 -o out/{name}.jpg", 1, "must end in"),
        ("a.h5 -o out/{name}.h5 --one-range", 2, "needs --output-range auto"),
        ("-o out/{name}.h5", 2, "the input is missing"),
    ],
)
def test_mistakes_are_refused_at_once(tomoctl, tmp_path, arguments, status, said):
    write_scan(tmp_path / "a.h5")
    (tmp_path / "empty").mkdir()
    assert (
        said in tomoctl.run("batch", *arguments.split(), status=status).stderr
        and not (tmp_path / "out").exists()
    )


def test_one_range_holds_all_the_scans(tomoctl, tmp_path):
    flags = ["night", *CENTRED, "--output-type", "uint16", "--output-range", "auto"]

    def ranges():
        return {
            tuple(files.report_of(path)["settings"]["output_range"])
            for path in (tmp_path / "out").glob("*.h5")
        }

    for name, density in ("a", 1), ("b", 3):
        write_scan(tmp_path / "night" / f"{name}.h5", density)
    assert remade(tomoctl, *flags) == ["a", "b"] and len(own := ranges()) == 2
    assert remade(tomoctl, *flags, "--one-range") == ["a", "b"] and ranges() == {
        max(own, key=lambda pair: pair[1])
    }
    write_scan(tmp_path / "night" / "c.h5", 2)
    assert remade(tomoctl, *flags, "--one-range") == ["c"] and tomoctl.stderr.count("has the range") == 1
    write_scan(tmp_path / "night" / "d.h5", 4)
    assert remade(tomoctl, *flags, "--one-range") == ["a", "b", "c", "d"]
    ((low, high),) = ranges()
    assert (
        scans.relative_error(
            low + (high - low) / 65535 * scans.read_volume(tmp_path / "out" / "a.h5"), night.wanted()
        )
        < 1e-3
    )


@pytest.mark.threads
def test_watching_takes_scans_once_they_are_complete(daemon, tmp_path):
    out, folder = tmp_path / "out", tmp_path / "night"
    write_scan(folder / "first.h5")
    with started(daemon, tmp_path, "night", *CENTRED, "--watch", "--settle-s", 0.1) as process:
        with h5py.File(write_scan(tmp_path / "slow.h5", 1), "a") as file:
            (tmp_path / "slow.h5").rename(folder / "slow.h5")
            write_scan(tmp_path / "second.h5", 2).rename(folder / "second.h5")
            wait_until(lambda: len(identities(out)) == 2)
            file["exchange/data_white"][:] = file["exchange/data"][:].max()
        wait_until(lambda: (out / "summary.csv").exists() and len(summary(out)) == 3)
        check_volume(out / "slow.h5")
        before = identities(out)["first.h5"]
        write_scan(tmp_path / "first.h5", 3).rename(folder / "first.h5")
        wait_until(lambda: identities(out)["first.h5"] != before)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    check_volume(out / "first.h5", 3)
    log = (tmp_path / "log").read_text()
    assert log.count("wrote") == 4 and "has failed" not in log


def test_watching_waits_for_a_file_that_a_scan_links_to(daemon, tmp_path):
    (folder := tmp_path / "night").mkdir()
    files.exchange(folder / "scan.h5", data=h5py.ExternalLink("frames.h5", "/data"))
    with started(daemon, tmp_path, "night/scan*.h5", *CENTRED, "--watch", "--settle-s", 0.1) as process:
        wait_until(lambda: "has failed" in (tmp_path / "log").read_text())
        files.write(tmp_path / "frames.h5", {"data": files.DATA}).rename(folder / "frames.h5")
        wait_until(lambda: identities(tmp_path / "out"))
        process.terminate()
        assert process.wait(60) == 0
    assert (
        summary(tmp_path / "out")["scan"]["status"] == "ok"
        and (tmp_path / "log").read_text().count("has failed") == 1
    )


def test_watching_forgets_files_that_turn_out_to_be_no_scans(daemon, tmp_path):
    (folder := tmp_path / "night").mkdir()
    files.write(folder / "frames.h5", {"data": files.DATA})
    (folder / "scratch.h5").write_text("not yet")
    with started(daemon, tmp_path, "night", *CENTRED, "--watch", "--settle-s", 0.1) as process:
        wait_until(lambda: (tmp_path / "log").read_text().count("has failed") == 2)
        (folder / "scratch.h5").unlink()
        files.exchange(tmp_path / "scan.h5", data=h5py.ExternalLink("frames.h5", "/data")).rename(
            folder / "scan.h5"
        )
        wait_until(
            lambda: (tmp_path / "out" / "summary.csv").exists()
            and list(summary(tmp_path / "out")) == ["scan"]
        )
        process.terminate()
        assert process.wait(60) == 0


def test_it_keeps_one_private_daemon(tmp_path):
    for number in range(4):
        write_scan(tmp_path / f"{number}.h5")
    run("tomoctl", "batch", "*.h5", *CENTRED, "--devices", "host", cwd=tmp_path)
    assert sorted(files.report_of(path)["scan"] for path in (tmp_path / "out").glob("*.h5")) == [1, 2, 3, 4]


def test_a_daemon_with_room_for_only_one_scan_at_a_time(start_daemon, tmp_path):
    angles = scans.half_turn(700)
    for number in range(3):
        scans.write_exchange(tmp_path / f"{number}.h5", scans.disc_scan(angles, 4, 128, 64), angles)
    start_daemon(memory="1MiB").tomoctl(
        "batch", "*.h5", *OUT, "--values", "attenuation", "--center", 64, cwd=tmp_path
    )
    assert len(identities(tmp_path / "out")) == 3


def test_it_outlives_its_daemon(start_daemon, tmp_path):
    for number in range(8):
        write_scan(tmp_path / f"{number}.h5")
    first = start_daemon()
    os.kill(first.status()["devices"][0]["pid"], signal.SIGSTOP)
    with started(first, tmp_path, "*.h5", *CENTRED, "--reconnect-s", 100, "--timeout-s", 2) as process:
        wait_until(lambda: first.status()["jobs"])
        first.process.kill()
        first.process.wait()
        start_daemon("--listen", first.endpoint)
        assert process.wait(100) == 0
    assert len(identities(tmp_path / "out")) == 8


def test_scans_that_it_never_came_to_are_in_the_report(tomoctl, tmp_path):
    write_scan(tmp_path / "a.h5")
    tomoctl.run("batch", "a.h5", *OUT, "--server", f"ipc://{tmp_path}/none", status=1)
    assert "ended before this scan was made: no daemon listens" in summary(tmp_path / "out")["a"]["error"]
    tomoctl.run("batch", "a.h5", *OUT)
    assert "0 failed, 0 doubtful and 1 fine" in (tmp_path / "out" / "index.html").read_text()


def test_the_list_of_scans_does_no_work(tomoctl, tmp_path):
    write_scan(tmp_path / "a.h5")
    (scan,) = json.loads(tomoctl.run("batch", ".", *OUT, "--stage", "list").stdout)["scans"]
    assert (scan["input"], scan["output"], scan["state"]) == ("./a.h5", "out/a.h5", "pending") and not (
        tmp_path / "out"
    ).exists()


@pytest.mark.slow
def test_memory_does_not_grow_with_the_scans(daemon, tmp_path):
    peaks = []
    for count in 20, 120:
        for number in range(count):
            write_scan(tmp_path / f"{count}" / f"{number}.h5")
        peaks.append(
            peak_bytes(
                "tomoctl",
                "batch",
                count,
                "-o",
                f"out{count}/{{name}}.h5",
                "--server",
                daemon.endpoint,
                "--center",
                CENTER,
                cwd=tmp_path,
            )
        )
    assert peaks[1] - peaks[0] < 4 << 20, peaks
