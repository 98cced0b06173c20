"""Daemons with a configuration file, keys, and what systemd would give them."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import zmq
import zmq.auth

from support import scans
from support.programs import command, run, wait_until
from support.wire import Client

ANGLES = scans.half_turn(24)
SCAN = scans.disc_scan(ANGLES, 4, 32, 15.5)
SETTINGS = {"values": "attenuation", "center": 15.5}
SMALL = {"devices": "host", "memory": "32MiB", "host_threads": 1}


def check_volume(volume, projections=SCAN):
    assert len(volume) == projections.shape[1]
    for row in (0, -1):
        assert scans.relative_error(volume[row], scans.fbp(projections[:, row], ANGLES, 15.5)) < 1e-3


def send_scan(client, name="", scale=1, projections=SCAN, **fields):
    scan = client.open_scan(projections, ANGLES, name=name, settings=SETTINGS, **fields)
    client.send(scan, scale * projections)
    client.call("end_scan", scan=scan)
    return scan


class Save:
    """tomoctl save, into `folder`. It is killed when the block ends."""

    def __init__(self, endpoint, folder, *flags, **popen_options):
        self.folder = folder
        self.log_file = tempfile.TemporaryFile()  # noqa: SIM115
        arguments = ["save", "--server", endpoint, "-o", folder / "{name}.h5", *flags]
        self.process = subprocess.Popen(command("tomoctl", *arguments), stderr=self.log_file, **popen_options)

    def __enter__(self):
        self.wait_for("waiting for scans")
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert "Sanitizer" not in self.log() and "runtime error" not in self.log(), self.log()
        self.log_file.close()

    def log(self):
        return os.pread(self.log_file.fileno(), 1 << 24, 0).decode(errors="replace")

    def wait_for(self, text, count=1):
        wait_until(lambda: self.log().count(text) >= count or self.process.poll() is not None, text)
        assert self.log().count(text) >= count, self.log()

    def written(self):
        return sorted(path.stem for path in self.folder.glob("*.h5"))


@dataclass
class Key:
    path: Path
    public: str


def keygen(path):
    return Key(path, run("tomoctl", "keygen", "-o", path).stdout.removesuffix("\n"))


class KeyedClient(Client):
    def __init__(self, endpoint, key, server, routing_id=None, **hello):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.curve_publickey, self.socket.curve_secretkey = zmq.auth.load_certificate(key.path)
        self.socket.curve_serverkey = server.public.encode()
        if routing_id:
            self.socket.routing_id = routing_id
        self.socket.connect(endpoint)
        self.last_id, self.events, self.welcome = 0, [], None
        if hello.pop("greet", True):
            self.welcome = self.call("hello", version=1, timeout_s=600, **hello)


class Service:
    """A daemon that is run from a file, with a NOTIFY_SOCKET. `notices` has the lines that arrive there."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="tomod-test-"))
        self.program = "tomod"
        self.state = Path("/dev/shm") / self.folder.name  # for the key of that name
        self.config = self.folder / "tomod.conf"
        self.socket_path = self.folder / "tomod.sock"
        self.endpoint = f"ipc://{self.socket_path}"
        self.keys = {**SMALL, "listen": [self.endpoint, "tcp://127.0.0.1:*"]}
        self.process, self.clients, self.notices = None, [], []
        self.log_file = (self.folder / "log").open("w")
        self.inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.inbox.bind(str(self.folder / "notify"))
        self.listener = threading.Thread(target=self._listen, daemon=True)
        self.listener.start()

    def _listen(self):
        while message := self.inbox.recv(4096):
            self.notices.extend(message.decode().split("\n"))

    def configure(self, **keys):
        self.keys.update(keys)
        self.config.write_text(
            "".join(f"{k} = {json.dumps(v, default=str)};\n" for k, v in self.keys.items())
        )

    def launch(self, *flags, prefix=(), environment=None, **keys):
        self.configure(**keys)
        self.process = subprocess.Popen(
            [*map(str, prefix), *command(self.program, "--config", self.config, *flags)],
            stderr=self.log_file,
            env={**os.environ, "NOTIFY_SOCKET": self.inbox.getsockname(), **(environment or {})},
        )

    def start(self, *flags, **options):
        count = self.notices.count("READY=1")
        self.launch(*flags, **options)
        self.wait_for("READY=1", count + 1)
        return self

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        self.process.wait(60)
        while self.clients:
            self.clients.pop().socket.close()

    def restart(self, **options):
        self.kill()
        return self.start(**options)

    def wait_for(self, notice, count=1):
        def arrived():
            return sum(bool(re.match(notice, line)) for line in list(self.notices)) >= count

        wait_until(lambda: arrived() or self.process.poll(), notice)
        assert not self.process.poll() or arrived(), self.log()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    @property
    def tcp(self):
        return re.search(r"listening on (tcp://\S+)", self.log())[1]

    def client(self, kind=Client, *arguments, **hello):
        self.clients.append(kind(*(arguments or [self.endpoint]), **hello))
        return self.clients[-1]

    def reload(self, **keys):
        """Returns what it logged meanwhile. Without keys, the file stays as it is."""
        if keys:
            self.configure(**keys)
        logged, count = len(self.log()), self.notices.count("READY=1")
        self.process.send_signal(signal.SIGHUP)
        self.wait_for("READY=1", count + 1)
        return self.log()[logged:]

    def begin_to_stop(self):
        self.process.terminate()
        self.wait_for("STOPPING=1")

    def close(self):
        for client in self.clients:
            client.close()
        was_running = self.process and self.process.poll() is None
        try:
            if was_running:
                self.process.terminate()
                assert self.process.wait(60) == 0, self.log()
            assert "Sanitizer" not in self.log() and "runtime error" not in self.log(), self.log()
        finally:
            if was_running:
                self.process.kill()
            self.inbox.shutdown(socket.SHUT_RDWR)
            self.listener.join()
            self.inbox.close()
            self.log_file.close()
            shutil.rmtree(self.folder)
            shutil.rmtree(self.state, ignore_errors=True)
