"""Clients that die or stall, connections that are cut, a daemon that is killed, and a full disk."""

import json
import os
import resource
import signal
import subprocess

import numpy as np
import pytest

from support.programs import command, run, wait_until
from support.relay import Relay
from support.scans import disc_scan, fbp, half_turn, read_volume, relative_error, write_exchange
from support.wire import Refused

pytestmark = pytest.mark.threads

ANGLES = half_turn(24)
SCAN = disc_scan(ANGLES, 200, 64, 31.5)
SETTINGS = {"center": 31.5, "values": "attenuation"}
FLAGS = ["--center", 31.5, "--values", "attenuation"]


@pytest.fixture
def scan_file(tmp_path):
    return write_exchange(tmp_path / "scan.h5", SCAN, ANGLES)


def check_volume(volume):
    assert (
        relative_error(volume, fbp(SCAN[:, 0], ANGLES, 31.5) * (1 + np.arange(200) / 200)[:, None, None])
        < 1e-3
    )


def all_memory_is_back(daemon):
    status = daemon.status()
    memory = status["memory"]
    free = memory["scan_available_bytes"], memory["slice_free_bytes"], memory["ring_bytes"], status["jobs"]
    return free == (memory["scan_bytes"], memory["slice_bytes"], 0, [])


class HeldRecon:
    """A tomoctl recon that is in mid-job for certain, since the daemon's only worker is stopped."""

    def __init__(self, daemon, server, scan_file, *flags):
        self.worker = daemon.status()["devices"][0]["pid"]
        self.output = scan_file.with_name("out.h5")
        os.kill(self.worker, signal.SIGSTOP)
        arguments = ["recon", scan_file, "-o", self.output, "--server", server, *FLAGS, *flags]
        self.process = subprocess.Popen(command("tomoctl", *arguments), stderr=subprocess.PIPE, text=True)
        wait_until(
            lambda: [job["state"] for job in daemon.status()["jobs"]] == ["running"], "the job to start"
        )

    def let_the_worker_go(self):
        os.kill(self.worker, signal.SIGCONT)

    def check_that_it_failed(self, said):
        assert said in self.process.communicate(timeout=120)[1]
        assert self.process.returncode == 1
        assert [path.name for path in self.output.parent.iterdir()] == ["scan.h5"]


@pytest.mark.parametrize("transport", ["endpoint", "tcp"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_client_killed_or_stalled_harms_nobody_and_its_memory_comes_back(
    start_daemon, scan_file, transport, number
):
    daemon = start_daemon("--client-timeout-s", 3, memory="16MiB")
    recon = HeldRecon(daemon, getattr(daemon, transport), scan_file)
    recon.process.send_signal(number)
    recon.let_the_worker_go()
    check_volume(daemon.client().reconstruct(SCAN, ANGLES, **SETTINGS)[0])
    wait_until(lambda: all_memory_is_back(daemon), "the memory")
    assert not recon.output.exists()
    recon.process.send_signal(signal.SIGCONT)
    if number == signal.SIGSTOP:
        recon.check_that_it_failed("tomoctl: ")
    recon.process.wait()


def test_a_reader_that_never_reads_holds_up_nobody(start_daemon):
    daemon = start_daemon(memory="16MiB")
    for _ in range(4):
        stalled = daemon.client()
        scan = stalled.open_scan(SCAN, ANGLES, settings=SETTINGS)
        stalled.send(scan, SCAN)
        stalled.open_job(scan)
    check_volume(daemon.client().reconstruct(SCAN, ANGLES, **SETTINGS)[0])


def test_a_dead_producers_scan_ends_and_its_reader_is_told_what_is_missing(start_daemon):
    daemon = start_daemon("--client-timeout-s", 1, memory="16MiB")
    producer, reader = daemon.client(timeout_s=2), daemon.client()
    scan = producer.open_scan(SCAN, ANGLES, settings=SETTINGS)
    producer.send(scan, SCAN[:22])
    producer.socket.close()
    assert reader.read(reader.open_job(scan))[1]["missing_frames"] == 2
    wait_until(lambda: all_memory_is_back(daemon), "the memory")


def test_a_dead_readers_streamed_scan_is_aborted_for_its_producer(daemon, client):
    reader = daemon.client()
    scan = client.open_scan(SCAN, ANGLES, kind="streamed", settings=SETTINGS)
    reader.open_job(scan)
    reader.close()
    assert client.event()[0]["type"] == "scan_aborted"
    with pytest.raises(Refused):
        client.send(scan, SCAN[:, :1])


def test_interrupting_tomoctl_cancels_its_job(start_daemon, scan_file):
    daemon = start_daemon(memory="16MiB")
    recon = HeldRecon(daemon, daemon.endpoint, scan_file)
    recon.process.send_signal(signal.SIGINT)
    recon.check_that_it_failed("interrupted")
    recon.let_the_worker_go()
    wait_until(lambda: all_memory_is_back(daemon), "the memory")
    assert daemon.status()["devices"][0]["slabs_done"] == 0


@pytest.mark.parametrize(("connections", "cut_every"), [(0, 150_000), (3, 100_000), (3, 3000)])
def test_cut_connections_resume_with_nothing_lost_or_doubled(
    daemon, scan_file, tmp_path, connections, cut_every
):
    with Relay(daemon.tcp, cut_every, most_cuts=12) as relay:
        arguments = ["-o", tmp_path / "out.h5", "--server", relay.endpoint, "--connections", connections]
        run("tomoctl", "recon", scan_file, *arguments, "--timeout-s", 60, *FLAGS)
    assert relay.cuts >= 12
    check_volume(read_volume(tmp_path / "out.h5"))


def test_a_connection_that_goes_silent_is_replaced(start_daemon, scan_file):
    daemon = start_daemon(memory="16MiB")
    with Relay(daemon.tcp) as relay:
        recon = HeldRecon(daemon, relay.endpoint, scan_file, "--timeout-s", 6)
        relay.swallow()
        recon.let_the_worker_go()
        assert recon.process.wait(120) == 0
    check_volume(read_volume(recon.output))


@pytest.mark.parametrize("transport", ["endpoint", "tcp"])
def test_a_killed_daemon_fails_its_clients_and_leaves_no_worker(start_daemon, scan_file, transport):
    daemon = start_daemon(memory="16MiB")
    recon = HeldRecon(daemon, getattr(daemon, transport), scan_file, "--timeout-s", 3)
    daemon.process.kill()
    daemon.process.wait()
    recon.check_that_it_failed("the daemon on")
    wait_until(lambda: is_gone(recon.worker), "the worker to end")


def is_gone(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rsplit(")")[-1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_stopped_daemon_fails_its_clients_too(start_daemon):
    daemon = start_daemon(memory="16MiB")
    daemon.process.send_signal(signal.SIGSTOP)
    done = daemon.tomoctl("status", "--timeout-s", 0.5, status=1)
    daemon.process.send_signal(signal.SIGCONT)
    assert "has not answered for 0.5 s" in done.stderr or "timed out" in done.stderr
    assert json.loads(daemon.tomoctl("status", "--json").stdout)["devices"][0]["restarts"] == 0


def test_a_private_daemon_dies_with_its_parent(tmp_path, tmp_path_factory):
    temporary = tmp_path_factory.mktemp("t")
    run("tomoctl", "phantom", "-o", tmp_path / "p.h5", "--width", 16, "--height", 4, "--projections", 20000)
    arguments = ["recon", tmp_path / "p.h5", "-o", tmp_path / "v.h5", "--devices", "host", "--size", 4096]
    with subprocess.Popen(
        command("tomoctl", *arguments), env={**os.environ, "TMPDIR": str(temporary)}
    ) as recon:
        (path,) = wait_until(lambda: list(temporary.glob("*/tomod.sock")), "the socket")
        assert path.parent.stat().st_mode & 0o777 == 0o700
        status = run("tomoctl", "status", "--json", "--server", f"ipc://{path}")
        recon.kill()
    wait_until(lambda: not list(temporary.iterdir()), "the folder to go")
    wait_until(lambda: is_gone(json.loads(status.stdout)["devices"][0]["pid"]), "the worker to end")


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("this user cannot mount a small disk")
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize("name", ["out.h5", "out.tif", "out/"])
def test_a_full_disk_is_an_error_and_leaves_no_file(daemon, scan_file, small_disk, name):
    done = daemon.tomoctl("recon", scan_file, "-o", f"{small_disk}/{name}", *FLAGS, status=1)
    assert "No space left on device" in done.stderr
    assert not list(small_disk.iterdir())


def test_so_is_a_limit_on_file_sizes(daemon, scan_file, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    done = daemon.tomoctl("recon", scan_file, "-o", tmp_path / "out.h5", *FLAGS, status=1, preexec_fn=limit)
    assert "File too large" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["scan.h5"]
