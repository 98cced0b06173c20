"""Ten thousand small jobs leave memory and descriptors flat."""

import os
import subprocess
from pathlib import Path

import pytest

from support.programs import command, run, wait_until

# A leak of 100 bytes a job would be more than this.
SLACK_BYTES = 768 << 10


def use_of(pid):
    """Descriptors, and resident bytes that are not the pool or the program's own files."""
    _, resident, shared, *_ = map(int, Path(f"/proc/{pid}/statm").read_text().split())
    return len(os.listdir(f"/proc/{pid}/fd")), (resident - shared) * os.sysconf("SC_PAGESIZE")


@pytest.mark.slow
@pytest.mark.parametrize("devices", ["host", pytest.param("cuda:0", marks=pytest.mark.gpu)])
@pytest.mark.endurance
def test_soak(start_daemon, devices):
    daemon = start_daemon("--max-scans", 50, "--host-threads", 1, devices=devices, memory="16MiB")
    pids = daemon.process.pid, daemon.status()["devices"][0]["pid"]

    def after(jobs, endpoint):
        lines = subprocess.run(
            command("soak", endpoint, jobs), capture_output=True, text=True, check=True
        ).stdout
        wait_until(lambda: daemon.status()["memory"]["ring_bytes"] == 0, "the rings to go")
        return [tuple(map(int, line.split())) for line in lines.splitlines()]

    after(1000, daemon.endpoint), after(200, daemon.tcp)
    before = [use_of(pid) for pid in pids]
    for endpoint, jobs in ((daemon.endpoint, 8000), (daemon.tcp, 2000)):
        first, *_, last = after(jobs, endpoint)
        assert last[0] == first[0]
        assert ((last[2] - last[3]) - (first[2] - first[3])) * os.sysconf("SC_PAGESIZE") < SLACK_BYTES
    for pid, (descriptors, memory) in zip(pids, before, strict=True):
        wait_until(
            lambda pid=pid, descriptors=descriptors: use_of(pid)[0] <= descriptors, "descriptors to close"
        )
        assert use_of(pid)[1] - memory < SLACK_BYTES
    assert daemon.status()["devices"][0]["restarts"] == 0


@pytest.mark.threads
def test_a_short_soak_for_the_sanitizers(start_daemon):
    daemon = start_daemon("--max-scans", 10, memory="16MiB")
    for endpoint in (daemon.endpoint, daemon.tcp):
        run("soak", endpoint, 150)
    assert daemon.status()["memory"]["scans_evicted"] > 100
