"""Notifications, the watchdog, the journal, socket activation, and the files in etc/."""

import fcntl
import json
import os
import re
import shutil
import signal
import socket
import stat
import sys

import pytest

from support import scans
from support.programs import BIN, ROOT, run, wait_until
from support.service import ANGLES, SCAN, SETTINGS, KeyedClient, check_volume, keygen

# Hands over sockets as systemd does. systemd-socket-activate cannot mix their types, or take any free port.
HAND_OVER = """
import fcntl, os, socket, sys
made = []
for family, kind, address in {sockets!r}:
    with socket.socket(family, kind) as one:
        if address:
            one.bind(address)
            one.listen()
        made.append(fcntl.fcntl(one, fcntl.F_DUPFD_CLOEXEC, 100))
for at, fd in enumerate(made):
    os.dup2(fd, 3 + at)
os.execve(sys.argv[1], sys.argv[1:], dict(os.environ, LISTEN_FDS=str(len(made)), LISTEN_PID=str(os.getpid())))
"""
UNIX, INET, STREAM, PACKET = map(
    int, (socket.AF_UNIX, socket.AF_INET, socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
)


def handing_over(*sockets):
    return [sys.executable, "-c", HAND_OVER.format(sockets=sockets)]


def worker_pid(service):
    return service.client().call("status")["devices"][0]["pid"]


def check_rings_work(service):
    """The library falls back to the socket in silence, so the daemon's own account is asked for."""
    ring = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
    os.ftruncate(ring, 4096)
    fcntl.fcntl(ring, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL)
    client = service.client()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(f"{service.socket_path}.rings")
        attach = json.dumps({"session": client.welcome["session"], "use": "input"})
        socket.send_fds(connection, [attach.encode()], [ring])
        assert json.loads(connection.recv(1024))["type"] == "reply"
        assert client.call("status")["memory"]["ring_bytes"] == 4096
    os.close(ring)


def test_ready_comes_after_heat_up_and_status_follows_the_work(service, tmp_path):
    # A worker that does not heat up until the test lets it.
    os.mkfifo(gate := tmp_path / "gate")
    worker = tmp_path / "tomod-worker-host"
    worker.write_text(f'#!/bin/sh\n[ "$1" ] || read -r _ <"{gate}"\nexec "{BIN}/tomod-worker-host" "$@"\n')
    worker.chmod(0o755)
    service.launch(worker_directory=tmp_path)
    service.wait_for("STATUS=Heating; devices ready: 0 of 1")
    service.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in service.log())
    client = service.client()
    service.wait_for("STATUS=Heating.*clients: 1")
    assert "READY=1" not in service.notices
    gate.write_text("\n")
    service.wait_for("READY=1")
    assert client.call("status")["devices"][0]["state"] == "ready"
    client.open_job(client.open_scan(SCAN, ANGLES), **SETTINGS)
    service.wait_for("STATUS=Serving; devices ready: 1 of 1, clients: 1, scans: 1, jobs: 1$")


def test_a_failed_start_is_never_ready_and_says_why(service):
    service.launch(devices="host:7")
    assert service.process.wait(60) == 1
    wait_until(lambda: any(line.startswith("STATUS=host:7 names 0") for line in service.notices))
    assert "READY=1" not in service.notices


def test_the_watchdog_is_fed_while_a_hung_worker_is_replaced(service):
    service.start(environment={"WATCHDOG_USEC": "400000"}, worker_timeout_s=2)
    os.kill(hung := worker_pid(service), signal.SIGSTOP)
    before = service.notices.count("WATCHDOG=1")
    wait_until(lambda: service.log().count("is ready after") == 2)
    service.wait_for("WATCHDOG=1", before + 3)
    assert worker_pid(service) != hung


def test_the_daemon_fails_when_every_device_stays_down(service, tmp_path):
    (tmp_path / "tomod-worker-host").symlink_to(BIN / "tomod-worker-host")
    client = service.start(worker_directory=tmp_path, outage_timeout_s=1).client()
    (tmp_path / "tomod-worker-host").unlink()
    os.kill(worker_pid(service), signal.SIGKILL)
    assert service.process.wait(60) == 1
    assert "no device has worked for 1 s; host: " in client.event()[0]["message"]
    assert "no device has worked" in service.log() and "WATCHDOG=1" not in service.notices


def test_a_private_daemon_does_not_speak_for_its_parent(service, tmp_path):
    scan = scans.write_exchange(tmp_path / "scan.h5", SCAN, ANGLES)
    environment = {**os.environ, "NOTIFY_SOCKET": service.inbox.getsockname()}
    flags = ["--devices", "host", "--values", "attenuation", "--center", 15.5]
    run("tomoctl", "recon", scan, "-o", tmp_path / "out.h5", *flags, env=environment)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"LAST=1", service.inbox.getsockname())
    assert wait_until(lambda: service.notices) == ["LAST=1"]


def test_lines_carry_priorities_only_in_the_journal(service):
    stream = os.fstat(service.log_file.fileno())
    environment = {"JOURNAL_STREAM": f"{stream.st_dev}:{stream.st_ino}"}
    service.start(environment=environment)
    assert "<4>the change to memory needs a restart\n" in service.reload(memory="48MiB")
    assert service.reload(memory="much").startswith("<3>not reloaded")
    assert "<6>ready\n" in service.log() and re.fullmatch(r"(<\d>.*\n)+", service.log())
    assert run("tomod", "--wrong", env=environment, status=2).stderr.startswith("tomod: unknown flag")


def test_activation_by_systemds_own_tool(service):
    if not shutil.which("systemd-socket-activate"):
        pytest.skip("no systemd")
    passed_on = [f"--setenv={name}" for name in ("NOTIFY_SOCKET", "OMP_WAIT_POLICY")]
    service.launch(prefix=["systemd-socket-activate", *passed_on, "-l", service.socket_path], listen=[])
    wait_until(lambda: "Listening on" in service.log())
    service.socket_path.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(service.socket_path, -1, 4321)
    assert not service.notices
    check_volume(service.client().reconstruct(SCAN, ANGLES, **SETTINGS)[0])
    check_rings_work(service)
    main, rings = service.socket_path.stat(), os.stat(f"{service.socket_path}.rings")
    assert (stat.S_IMODE(rings.st_mode), rings.st_uid, rings.st_gid) == (0o640, main.st_uid, main.st_gid)
    assert service.log().count("listening on") == 1

    second = ["--listen", service.endpoint, "--devices", "host", "--memory", "8MiB"]
    assert "already listens" in run("tomod", *second, status=1).stderr
    service.process.terminate()
    assert service.process.wait(60) == 0
    assert service.socket_path.exists() and not os.path.exists(f"{service.socket_path}.rings")


def test_activation_with_a_ring_socket_and_keyed_tcp(service, tmp_path):
    server, key = keygen(tmp_path / "server"), keygen(tmp_path / "client")
    path = str(service.socket_path)
    prefix = handing_over(
        (INET, STREAM, ("127.0.0.1", 0)), (UNIX, PACKET, path + ".rings"), (UNIX, STREAM, path)
    )
    service.start(prefix=prefix, listen=[service.endpoint], key_file=server.path, client_keys=[key.public])
    check_rings_work(service)
    assert "reloaded the configuration" in service.reload()
    check_volume(
        service.client(KeyedClient, service.tcp, key, server).reconstruct(SCAN, ANGLES, **SETTINGS)[0]
    )
    assert "refused the handshake" in run("tomoctl", "status", "--server", service.tcp, status=1).stderr
    service.process.terminate()
    assert service.process.wait(60) == 0
    assert os.path.exists(path) and os.path.exists(path + ".rings")


@pytest.mark.parametrize(
    ("handed", "reason"),
    [
        # Unbound, so that it shows the address 0.0.0.0 and is open to nobody.
        ((INET, STREAM, None), "tcp://0.0.0.0:0 is open to other machines"),
        ((UNIX, STREAM, None), "needs a file's path"),
        ((UNIX, int(socket.SOCK_DGRAM), None), "neither a ListenStream"),
    ],
)
def test_unfit_sockets_are_refused(service, handed, reason):
    service.launch(prefix=handing_over(handed))
    assert service.process.wait(60) == 1
    assert reason in service.log()


def test_the_sample_and_the_guide_have_every_key(tmp_path):
    keys = run("tomod", "--help").stdout.split("Configuration")[1]
    keys = {flag.replace("-", "_") for flag in re.findall(r"^  --(\S+)", keys, re.M)}
    sample = (ROOT / "etc/tomod.conf").read_text()
    assert set(re.findall(r"^#?(\w+) = ", sample, re.M)) == keys
    assert re.findall(r"^\w.*", sample, re.M) == ['devices = "cuda";']
    guide = (ROOT / "docs/operations.md").read_text()
    assert {key for key in keys if f"| `{key}` |" not in guide} == set()

    key = keygen(tmp_path / "server.key")
    all_set = re.sub(r"^#(?=\w)", "", sample, flags=re.M).replace("/etc/tomod/server.key", str(key.path))
    (tmp_path / "all.conf").write_text(all_set)
    for path in (ROOT / "etc/tomod.conf", tmp_path / "all.conf"):
        run("tomod", "--config", path, "--check-config")
