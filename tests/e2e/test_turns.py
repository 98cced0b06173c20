"""Iterative slabs take turns with other jobs, and come out as they would alone."""

import os
import signal

import numpy as np
import pytest

from support.programs import wait_until
from support.scans import disc_scan, half_turn

ENDLESS = {"method": "sirt", "iterations": 10000}
DEVICES = ["host", pytest.param("cuda:0", marks=pytest.mark.gpu)]


def send_discs(client, views, rows, columns):
    angles, center = half_turn(views), columns / 2 - 0.8
    projections = disc_scan(angles, rows, columns, center)
    settings = {"values": "attenuation", "center": center, "checks": "none"}
    scan = client.open_scan(projections, angles, settings=settings)
    client.send(scan, projections)
    client.call("end_scan", scan=scan)
    return scan


def make(client, scan, **settings):
    return client.read(client.open_job(scan, **settings))


def begin_iterating(client, scan, **settings):
    job = client.open_job(scan, **settings)
    while client.event()[0]["type"] != "progress":
        continue
    return job


def state_of(client, job):
    return next(each for each in client.call("status")["jobs"] if each["job"] == job)


def start(start_daemon, devices, gpu_memory="4GiB"):
    return start_daemon("--gpu-memory", gpu_memory, "--stop-timeout-s", 1, devices=devices, memory="1GiB")


def send_heavy(client, devices, rows):
    """10,000 iterations of it take minutes."""
    return send_discs(client, 512, rows, 512) if devices == "host" else send_discs(client, 1800, rows, 2048)


@pytest.mark.slow
@pytest.mark.parametrize("devices", DEVICES)
def test_small_jobs_of_every_kind_pass_endless_ones(start_daemon, devices):
    daemon = start(start_daemon, devices)
    small = daemon.client()
    light, heavy = send_discs(small, 40, 1, 48), send_heavy(small, devices, 6)
    kinds = [{}, {"method": "fourier"}, {"center": "auto"}, {"method": "cgls"}, {"method": "sirt"}]
    alone = [make(small, light, **kind)[0] for kind in kinds]
    endless = [
        (client, begin_iterating(client, heavy, **ENDLESS)) for client in (daemon.client(), daemon.client())
    ]
    for client in (daemon.client() for _ in range(3)):
        client.open_job(heavy, **ENDLESS)
    for kind, wanted in zip(kinds, alone, strict=True):
        assert np.array_equal(make(small, light, **kind)[0], wanted)
    for client, job in endless:
        assert state_of(client, job)["slices_done"] == 0
    daemon.close_clients()
    wait_until(lambda: (m := daemon.status()["memory"])["slice_free_bytes"] == m["slice_bytes"], "cancelling")
    assert daemon.status()["devices"][0]["restarts"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("devices", "gpu_memory", "shape", "iterations"),
    [
        ("host", "4GiB", (128, 2, 160), 400),
        pytest.param("cuda:0", "8GiB", (900, 8, 1024), 300, marks=pytest.mark.gpu),
        # The work space has room for only one job, so each turn sends the other's arrays to the host.
        pytest.param("cuda:0", "2GiB", (1800, 1, 2400), 300, marks=pytest.mark.gpu, id="crowded"),
    ],
)
def test_interrupted_iterations_give_the_same_bits(start_daemon, devices, gpu_memory, shape, iterations):
    daemon = start(start_daemon, devices, gpu_memory)
    small, clients = daemon.client(), [daemon.client(), daemon.client()]
    light, scan = send_discs(small, 40, 1, 48), send_discs(small, *shape)
    methods = [{"method": method, "iterations": iterations} for method in ("sirt", "cgls")]
    plain = make(small, light)[0]
    alone = [make(small, scan, **method) for method in methods]

    jobs = [client.open_job(scan, **method) for client, method in zip(clients, methods, strict=True)]
    passed = 0
    while any(state_of(small, job)["state"] != "done" for job in jobs):
        assert np.array_equal(make(small, light)[0], plain)
        passed += 1
    assert passed > 0
    for client, job, (volume, report) in zip(clients, jobs, alone, strict=True):
        again, again_report = client.read(job)
        assert np.array_equal(again, volume) and volume.any()
        assert again_report["residuals"] == pytest.approx(report["residuals"], rel=1e-9)


@pytest.mark.parametrize("devices", DEVICES)
def test_paused_slabs_begin_again_after_their_worker_dies(start_daemon, devices):
    daemon = start(start_daemon, devices)
    clients = [daemon.client(), daemon.client()]
    scan = send_heavy(clients[0], devices, 1)
    for client in clients:
        begin_iterating(client, scan, **ENDLESS)
    os.kill(daemon.status()["devices"][0]["pid"], signal.SIGKILL)
    for client in clients:
        wait_until(lambda client=client: client.call("status")["devices"][0]["restarts"])
        client.events.clear()
        again = client.event()[0]
        assert again["done"] == again["iteration"] / 10000
