"""Ctrl-C, closing, dropping, forking and exiting."""

import contextlib
import gc
import itertools
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tomod
from support.programs import ROOT, wait_until
from support.scans import disc_scan, half_turn

THETA = half_turn(30)
SCAN = disc_scan(THETA, 8, 32, 15.5)
SETTINGS = {"values": "attenuation", "center": 15.5}
SMALL = {"private_memory": "8MiB", "input_ring_bytes": "1MiB"}


def open_scan(client):
    return client.open_scan(frames=30, rows=8, columns=32, dtype="float32", theta=THETA, **SETTINGS)


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def private_pids():
    """Of this process's private daemons."""
    pids = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_child = f"\nPPid:\t{os.getpid()}\n" in (folder / "status").read_text(errors="replace")
            if is_child and b"--private" in (folder / "cmdline").read_bytes():
                pids.append(int(folder.name))
    return pids


def interrupt(condition):
    """Presses Ctrl-C once the condition holds."""

    def press():
        wait_until(condition)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press).start()


def main_thread_is_in(function):
    frame = sys._current_frames()[threading.main_thread().ident]
    while frame and frame.f_code.co_name != function:
        frame = frame.f_back
    return bool(frame)


def test_ctrl_c_cancels_a_reconstruction_and_its_private_daemon():
    seen = []
    endless = {"method": "sirt", "iterations": 10000, "size": 1024}
    interrupt(lambda: seen and seen[-1].iteration and private_pids())
    with pytest.raises(KeyboardInterrupt):
        tomod.recon(SCAN, THETA, progress=seen.append, **SETTINGS, **endless)
    wait_until(lambda: not private_pids())
    assert seen[-1].done < 0.5


def test_ctrl_c_while_a_private_daemon_starts(tmp_path):
    slow = tmp_path / "tomod"
    slow.write_text(f'#!/bin/sh\ncat "$0.gate"\nexec {os.environ["TOMOD_DAEMON"]} "$@"\n')
    slow.chmod(0o755)
    os.mkfifo(f"{slow}.gate")
    interrupt(private_pids)
    with pytest.raises(KeyboardInterrupt) as kept:
        tomod.Client(private_program=slow, **SMALL)
    Path(f"{slow}.gate").write_text("")
    wait_until(lambda: not private_pids())
    assert kept.traceback


def test_ctrl_c_while_the_daemon_does_not_answer(start_daemon):
    daemon = start_daemon(memory="8MiB")
    client = tomod.Client(daemon.endpoint, timeout_s=3600, input_ring_bytes="1MiB")
    job = open_scan(client).open_job()
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        interrupt(lambda: main_thread_is_in("take"))
        with pytest.raises(KeyboardInterrupt):
            job.read()
        interrupt(lambda: main_thread_is_in("interruptibly"))
        with pytest.raises(KeyboardInterrupt), client:
            client.status()
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    client.close()
    assert daemon.status()["jobs"] == []


@pytest.mark.parametrize("how", ["close", "drop"])
def test_objects_go_in_any_order(start_daemon, how):
    daemon = start_daemon(memory="16MiB")
    for order in itertools.permutations(range(4)) if how == "close" else [(0, 1, 2, 3), (3, 2, 1, 0)]:
        objects = {0: tomod.Client(daemon.endpoint, input_ring_bytes="1MiB")}
        objects[1] = open_scan(objects[0])
        objects |= {2: objects[1].open_job(), 3: objects[0].open_view()}
        objects[0].cycle = objects[2]
        for index in order:
            objects[index].close() if how == "close" else objects.pop(index)
        if how == "drop":
            gc.collect()
        wait_until(lambda: daemon.status()["clients"] == 1)


def test_closing_ends_the_calls_of_other_threads():
    client = tomod.Client(**SMALL)
    scan = open_scan(client)
    job, view = scan.open_job(), client.open_view()
    with ThreadPoolExecutor(3) as threads:
        waiting = [threads.submit(call) for call in (job.read, view.read, client.watch().__next__)]
        wait_until(lambda: job._handle.calls and view._handle.calls and client._handle.calls)
        client.close()
        assert [each.exception().code for each in waiting] == ["state"] * 3
    assert scan.closed and not private_pids()
    with pytest.raises(tomod.Error, match="the scan is closed"):
        scan.send(SCAN)


def test_a_signals_handler_may_close_what_is_in_use():
    client = tomod.Client(**SMALL)
    before = signal.signal(signal.SIGINT, lambda *_: client.close())
    interrupt(lambda: main_thread_is_in("take"))
    with pytest.raises(tomod.Error, match="closed"):
        client.open_view().read()
    signal.signal(signal.SIGINT, before)
    client.close()
    assert not private_pids()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_leaves_its_parents_objects_alone():
    def child():
        with pytest.raises(tomod.Error, match="another process's"):
            scan.end()
        client.close()
        assert tomod.recon(SCAN, THETA, **SETTINGS).any()

    with tomod.Client(**SMALL) as client:
        scan = open_scan(client)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        scan.send(SCAN)
        assert process.exitcode == 0 and np.any([each.pixels for each in scan.open_job()])
        with pytest.raises(TypeError, match="each process"):
            pickle.dumps(scan)


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_exiting_with_everything_open(ending):
    script = f"""if True:
        import contextlib, os, threading, tomod
        client = tomod.Client(**{SMALL})
        scan = client.open_scan(frames=3, rows=1, columns=8, dtype="uint8", theta=[0, 1, 2], white=9)
        def wait():
            with contextlib.suppress(tomod.Error):
                scan.open_job().read()
        threading.Thread(target=wait, daemon=True).start()
        print(client.status()["devices"][0]["pid"], flush=True)
        {ending}"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "client/python")}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=environment)
    assert done.returncode == (0 if ending == "pass" else -9) and "Traceback" not in done.stderr, done.stderr
    wait_until(lambda: is_gone(int(done.stdout)))
