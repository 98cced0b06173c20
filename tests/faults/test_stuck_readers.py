"""Readers that take no slices or pictures, in greater number than there is room for."""

import numpy as np
import pytest
import zmq

from support.programs import wait_until
from support.scans import disc_scan, fbp, half_turn, relative_error
from support.wire import Client

ANGLES = half_turn(8)
SCAN = disc_scan(ANGLES, 24, 512, 255.5)
SETTINGS = {"center": 255.5, "values": "attenuation", "checks": "none"}
MIB = 1 << 20  # a slice


class DeafClient(Client):
    """Leaves its socket full, so that the daemon's ZeroMQ cannot let go of what it sends."""

    def __init__(self, endpoint):
        super().__init__(endpoint, greet=False)
        self.socket.disconnect(endpoint)
        self.socket.setsockopt(zmq.RCVHWM, 1)
        self.socket.connect(endpoint)
        self.welcome = self.call("hello", version=1, timeout_s=600)


@pytest.fixture
def scene(start_daemon):
    daemon = start_daemon("--slice-memory", "8MiB", "--stop-timeout-s", 1, memory="16MiB")
    client = daemon.client(name="sound")
    scan = client.open_scan(SCAN, ANGLES, settings=SETTINGS)
    client.send(scan, SCAN)
    client.call("end_scan", scan=scan)
    return daemon, client, scan


def add_client(daemon, deaf):
    if not deaf:
        return daemon.client()
    daemon.clients.append(DeafClient(daemon.endpoint))
    return daemon.clients[-1]


def open_view(client, scan):
    return client.call("open_view", scan=scan, options={"position": 3, "max_rate_hz": 1000})["view"]


def check_that_all_is_served(client, scan):
    wanted = np.array([fbp(SCAN[:, row], ANGLES, 255.5) for row in (0, 3, 23)])
    assert relative_error(client.read(client.open_job(scan))[0][[0, 3, 23]], wanted) < 1e-3
    assert client.read(client.open_job(scan, method="sirt", iterations=2, rows="0:2"))[0].any()
    assert client.read(client.open_job(scan, size=1024, rows="0:1"))[0].nbytes == 4 * MIB
    client.call("read_view", view=open_view(client, scan))
    picture = np.frombuffer(client.event()[1][0], np.float32).reshape(512, 512)
    assert relative_error(picture, wanted[1]) < 5e-3


def check_that_memory_comes_back(daemon):
    daemon.close_clients()
    wait_until(lambda: daemon.status()["memory"]["slice_free_bytes"] == 8 * MIB, "the memory")


@pytest.mark.threads
@pytest.mark.parametrize("deaf", [False, True], ids=["unacknowledged", "unsent"])
def test_stuck_jobs_hold_up_nobody_and_lose_nothing(scene, deaf):
    daemon, client, scan = scene
    stuck = [(reader, reader.open_job(scan)) for reader in [add_client(daemon, deaf) for _ in range(20)]]
    wait_until(lambda: all(job["slices_done"] for job in client.call("status")["jobs"]))
    check_that_all_is_served(client, scan)
    kept = [job["slice_bytes"] for job in client.call("status")["jobs"]]
    assert len(kept) == 20 and min(kept) == MIB and sum(kept) <= (4 + 20) * MIB
    whole = client.read(client.open_job(scan))[0]
    for reader, job in (stuck[0], stuck[-1]):
        assert np.array_equal(reader.read(job)[0], whole)
    check_that_memory_comes_back(daemon)


@pytest.mark.threads
def test_stuck_views_hold_up_nobody(scene):
    daemon, client, scan = scene
    for reader in [add_client(daemon, deaf=True) for _ in range(4)]:
        for view in [open_view(reader, scan) for _ in range(8)]:
            reader.socket.send_json({"type": "read_view", "view": view})
    wait_until(lambda: daemon.status()["memory"]["slice_free_bytes"] <= 4 * MIB)
    check_that_all_is_served(client, scan)
    check_that_memory_comes_back(daemon)


def test_one_client_with_many_stuck_jobs_keeps_a_bounded_amount(scene):
    daemon, client, scan = scene
    greedy = daemon.client(name="greedy")
    for _ in range(100):
        greedy.open_job(scan)
        greedy.call("open_job", scan=scan)  # and never read

    def kept():
        return sum(job["slice_bytes"] for job in client.call("status")["jobs"] if job["client"] == "greedy")

    wait_until(lambda: kept() >= 64 * MIB)
    check_that_all_is_served(client, scan)
    assert kept() <= (4 + 64) * MIB
    check_that_memory_comes_back(daemon)


def test_queued_iterative_jobs_leave_room_for_others(scene):
    daemon, client, scan = scene
    for _ in range(12):
        daemon.client().open_job(scan, method="sirt", iterations=10000)
    assert client.read(client.open_job(scan, rows="0:1"))[0].any()
    assert not any(job["slices_done"] for job in client.call("status")["jobs"])
    check_that_memory_comes_back(daemon)
