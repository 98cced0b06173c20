"""The workbench's queue, its commands and its files of settings."""

import os
import signal
import subprocess

import numpy as np
import pytest

from support import files, night, scans
from support.programs import BIN, run, wait_until
from support.workbench import RefusedError, Workbench

CHOSEN = {"center": "16.25", "filter": "hann", "method": "sirt", "iterations": "3", "nonnegative": "true"}
ENDLESS = {"center": "16.25", "method": "sirt", "iterations": "10000", "size": "1500"}


def shell(command):
    subprocess.run(
        ["sh", "-ec", command], env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}, cwd="/", check=True
    )


@pytest.mark.threads
def test_the_command_makes_the_same_volume(bench, folder):
    scan, output = night.write_scan(folder / "it's $a `scan` ä.h5"), folder / "-out *.h5"
    np.savetxt(folder / "my angles.txt", np.degrees(night.ANGLES) + 30)
    order = {
        "inputs": [scan],
        "output": output.name,
        "settings": CHOSEN,
        "options": {"angles": "my angles.txt"},
    }
    task = bench.finish(bench.ask("start", **order)["task"])
    assert (task["state"], task["results"]) == ("done", [{"input": str(scan), "output": str(output)}])
    made, report = scans.read_volume(output), files.report_of(output)
    answer = bench.ask("command", **order)
    assert answer["exists"] and "exists" in bench.finish(bench.ask("start", **order)["task"])["error"]
    output.unlink()
    shell(answer["command"])
    assert np.array_equal(scans.read_volume(output), made)
    assert [files.report_of(output)[part] for part in ("settings", "input")] == [
        report["settings"],
        report["input"],
    ]


@pytest.mark.threads
def test_a_batch_goes_past_a_broken_scan_and_its_command_finds_it_done(bench, folder):
    inputs = [night.write_scan(folder / f"s{i}.h5", density=i) for i in (1, 2)]
    order = {
        "inputs": inputs,
        "batch": True,
        "output": folder / "out/{name}.h5",
        "settings": {"center": "16.25"},
    }
    (folder / "broken.h5").write_bytes(inputs[0].read_bytes()[:3000])
    task = bench.finish(bench.ask("start", **order | {"inputs": [folder / "broken.h5", *inputs]})["task"])
    assert (task["state"], task["error"]) == ("failed", "1 of 3 scans failed")
    assert ["error" in result for result in task["results"]] == [True, False, False]
    night.check_volume(folder / "out/s2.h5", 2)
    before = night.identities(folder / "out")
    shell(bench.ask("command", **order)["command"])
    assert night.identities(folder / "out") == before and len(night.summary(folder / "out")) == 3


def test_tasks_wait_their_turn_and_can_be_cancelled(bench, folder):
    scan = night.write_scan(folder / "scan.h5")
    running, waiting, last = (
        bench.ask("start", inputs=[scan], output=f"{name}.h5", settings=settings)["task"]
        for name, settings in (("a", ENDLESS), ("b", ENDLESS), ("c", {"center": "16.25"}))
    )
    wait_until(lambda: bench.task(running)["things"], "its progress")
    assert bench.task(waiting)["state"] == "waiting"
    assert bench.draw(scan)[1].any()  # tuning goes on meanwhile
    for task in (waiting, running):
        bench.ask("cancel", task=task)
    assert [bench.finish(task)["state"] for task in (running, waiting, last)] == [
        "cancelled",
        "cancelled",
        "done",
    ]
    assert sorted(path.name for path in folder.iterdir()) == ["c.h5", "scan.h5"]
    bench.ask("clear")
    assert bench.ask("state")["tasks"] == []


def test_a_private_daemon_that_dies_is_replaced_and_the_task_is_done_again(start_web, folder):
    bench, scan = (
        start_web(None, folder, "--devices", "host", "--memory", "64MiB", kind=Workbench),
        night.write_scan(folder / "scan.h5"),
    )
    bench.wait_for_health(200)
    with open(f"/proc/{bench.process.pid}/task/{bench.process.pid}/children") as children:
        daemon = int(children.read())
    os.kill(daemon, signal.SIGSTOP)
    task = bench.ask("start", inputs=[scan], batch=True, output="{name}_v.h5", settings={"center": "16.25"})[
        "task"
    ]
    wait_until(lambda: bench.task(task)["state"] == "running")
    os.kill(daemon, signal.SIGKILL)
    assert bench.finish(task)["state"] == "done"
    night.check_volume(folder / "scan_v.h5")
    assert bench.ask("command", inputs=[scan], output="v.h5")["command"].endswith("--devices host")


def test_a_task_that_is_left_is_named_and_leaves_no_file(daemon, folder):
    bench = Workbench(daemon.endpoint, folder)
    task = bench.ask("start", inputs=[night.write_scan(folder / "scan.h5")], output="v.h5", settings=ENDLESS)[
        "task"
    ]
    wait_until(lambda: bench.task(task)["things"])
    bench.stop()
    assert "1 of the queue's tasks had not finished" in bench.log and len(list(folder.iterdir())) == 1


def test_saved_settings_serve_settings_from_and_load_again(bench, daemon, folder):
    scan, chosen = night.write_scan(folder / "scan.h5"), {"settings": CHOSEN, "options": {"angles": "10:190"}}
    path = bench.ask("save_settings", path="mine.json", beside=scan, **chosen)["path"]
    with pytest.raises(RefusedError, match="exists"):
        bench.ask("save_settings", path=path)
    daemon.tomoctl("recon", scan, "-o", folder / "a.h5", "--settings-from", path)
    shell(bench.ask("command", inputs=[scan], output="b.h5", **chosen)["command"])
    assert np.array_equal(scans.read_volume(folder / "a.h5"), scans.read_volume(folder / "b.h5"))
    for stored in (path, folder / "b.h5"):
        assert bench.ask("load_settings", path=stored) == chosen | {"warnings": [], "warning_codes": []}
    assert [it["kind"] for it in bench.ask("folder", path=folder)["entries"]] == [
        "volume",
        "volume",
        "settings",
        "scan",
    ]


def test_saved_settings_override_a_files_geometry_as_typed_ones_do(bench, daemon, folder):
    cone = ["--beam", "cone", "--source-axis", "600mm", "--source-detector", "700mm", "--pixel-size", "1mm"]
    run("tomoctl", "phantom", "-o", folder / "scan.h5", "--width", 32, "--height", 4, *cone)
    bench.ask("save_settings", path=folder / "s.json", settings={"beam": "parallel"})
    daemon.tomoctl("recon", "scan.h5", "-o", "a.h5", "--settings-from", "s.json", cwd=folder)
    daemon.tomoctl("recon", "scan.h5", "-o", "b.h5", "--beam", "parallel", cwd=folder)
    assert np.array_equal(scans.read_volume(folder / "a.h5"), scans.read_volume(folder / "b.h5"))


@pytest.mark.parametrize(
    ("order", "said"),
    [
        ({"inputs": []}, "give one input"),
        ({"inputs": [7]}, "absolute path"),
        ({"output": "v.txt"}, "must end in"),
        ({"output": ""}, "no name"),
        ({"batch": True}, "{name}"),
        ({"settings": {"center": 3}}, "as text"),
        ({"options": {"sort_by": "size"}}, "sort_by"),
    ],
)
def test_a_wrong_order_is_refused_at_once(bench, folder, order, said):
    with pytest.raises(RefusedError, match=f"400 .*{said}"):
        bench.ask("start", **{"inputs": [folder / "scan.h5"], "output": "v.h5"} | order)


def test_its_folders_must_be_folders(folder):
    assert "No such file" in run("tomoctl", "web", folder / "absent", "--listen", 0, status=1).stderr
    assert (
        "is no folder"
        in run("tomoctl", "web", night.write_scan(folder / "a.h5"), "--listen", 0, status=1).stderr
    )
