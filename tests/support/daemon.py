"""A real tomod process for a test."""

import contextlib
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from support.programs import command, run, wait_until
from support.wire import Client, Refused


class Daemon:
    """Listens on a Unix socket, `endpoint`, and on loopback TCP, `tcp`."""

    def __init__(self, *flags, devices="host", memory="256MiB", **popen_options):
        self.folder = Path(tempfile.mkdtemp(prefix="tomod-test-"))  # short enough for a socket's path
        self.endpoint = f"ipc://{self.folder}/tomod.sock"
        self.log_path = self.folder / "log"
        self.clients = []
        arguments = ["--listen", self.endpoint, "--listen", "tcp://127.0.0.1:*", "--devices", devices]
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                command("tomod", *arguments, "--memory", memory, *flags), stderr=log, **popen_options
            )
        try:
            wait_until(lambda: "tomod: ready" in self.log() or self.process.poll() is not None, "the daemon")
            assert self.process.poll() is None, self.log()
        except BaseException:
            self.process.kill()
            raise
        self.tcp = re.search(r"listening on (tcp://\S+)", self.log())[1]

    def log(self):
        return self.log_path.read_text(errors="replace")

    def client(self, endpoint=None, **hello):
        self.clients.append(Client(endpoint or self.endpoint, **hello))
        return self.clients[-1]

    def status(self):
        with Client(self.endpoint) as client:
            return client.call("status")

    def tomoctl(self, name, *arguments, **options):
        return run("tomoctl", name, "--server", self.endpoint, *arguments, **options)

    def close_clients(self):
        while self.clients:
            self.clients.pop().close()

    def clear(self):
        """Watchers and views of the newest scan would see what an earlier test left."""
        self.close_clients()
        with Client(self.endpoint) as client:
            for scan in client.call("status")["scans"]:
                with contextlib.suppress(Refused):  # it may have gone meanwhile
                    client.call("delete_scan", scan=scan["scan"])

    def stop(self):
        """Checks that it ends cleanly, unless the test has already ended it."""
        self.close_clients()
        was_running = self.process.poll() is None
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            log = self.log()
            shutil.rmtree(self.folder)
        assert "Sanitizer" not in log and "runtime error" not in log, log
        assert self.process.returncode == 0 or (
            not was_running and self.process.returncode == -signal.SIGKILL
        ), log
