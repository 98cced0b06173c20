"""The programs under test, and a daemon for them."""

import contextlib
import functools
import json
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BIN = Path(os.environ.get("TOMOD_BIN", Path(__file__).resolve().parents[2] / "build" / "bin"))


def command(program: str, *arguments: object, **flags: object) -> list[str]:
    named = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    return [str(BIN / program), *map(str, arguments), *named]


def output_of(program: str, *arguments: object, **flags: object) -> bytes:
    return subprocess.run(command(program, *arguments, **flags), check=True, stdout=subprocess.PIPE).stdout


def results_of(program: str, *arguments: object, **flags: object) -> list[dict[str, Any]]:
    return [json.loads(line) for line in output_of(program, *arguments, **flags).splitlines()]


@functools.cache
def has_gpu() -> bool:
    worker = command("tomod-worker-cuda", "--list")
    return Path(worker[0]).exists() and subprocess.run(worker, capture_output=True).returncode == 0


def free_loopback_endpoints(count: int) -> list[str]:
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"tcp://127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


@dataclass
class Daemon:
    pid: int
    local: str
    tcp: str

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


@contextlib.contextmanager
def running_daemon(**flags: object) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory() as folder:
        local = f"ipc://{folder}/tomod.sock"
        arguments = command("tomod", "--listen", local, "--listen", "tcp://127.0.0.1:*", **flags)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr
                log = ""
                while "tomod: ready" not in log:
                    line = process.stderr.readline()
                    if not line:
                        raise RuntimeError(f"the daemon did not start:\n{log}")
                    log += line
                yield Daemon(process.pid, local, re.findall(r"tcp://\S+", log)[0])
            finally:
                process.terminate()


class Client:
    """bench-client, which keeps its scan in memory between measurements."""

    def __init__(self, **shape: int) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command("bench-client", **shape), stdin=pipe, stdout=pipe, text=True)

    def measure(self, **request: object) -> dict[str, Any]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        result: dict[str, Any] = json.loads(self.process.stdout.readline())
        return result

    def close(self) -> None:
        self.process.communicate()
