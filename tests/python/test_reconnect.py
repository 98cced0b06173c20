"""With reconnect_s, a client outlives its daemon."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tomod
from support import scans
from support.service import ANGLES, SETTINGS, Service, check_volume, send_scan

SCAN = scans.disc_scan(ANGLES, 300, 32, 15.5)
SHAPE = {"frames": 24, "rows": 300, "columns": 32, "dtype": "float32", "theta": ANGLES}


@pytest.fixture
def service():
    made = Service()
    with socket.create_server(("127.0.0.1", 0)) as free:
        made.configure(listen=[made.endpoint, f"tcp://127.0.0.1:{free.getsockname()[1]}"], state=made.state)
    yield made.start()
    made.close()


@pytest.fixture(params=["ipc", "tcp"])
def patient(service, request):
    endpoint = service.endpoint if request.param == "ipc" else service.tcp
    with tomod.Client(
        endpoint, reconnect_s=100, input_ring_bytes=1 << 20, output_ring_bytes=1 << 16
    ) as client:
        yield client


def test_chunks_jobs_views_and_watching_go_on(service, patient):
    ended = patient.watch(timeout=100)
    scan = patient.open_scan(**SHAPE, **SETTINGS)
    job, view = scan.open_job(), patient.open_view(scan)
    view.change(position=7)
    scan.send(SCAN[:8])
    scan.flush()
    os.kill(service.process.pid, signal.SIGSTOP)
    scan.send(SCAN[8:16], first_frame=8)  # which is never acknowledged
    service.restart()
    scan.send(SCAN[16:], first_frame=16)
    scan.end()
    first = next(ended)
    slices = {}
    for piece in job:
        assert piece.index not in slices
        slices[piece.index] = np.array(piece.pixels)
        if len(slices) in (5, 150):
            service.restart()
    check_volume([slices[z] for z in range(300)], SCAN)
    assert job.report()["missing_frames"] == 0 and job.report()["warnings"] == []
    view.change(position=299)
    while (picture := view.read(timeout=100)).revision < 2:
        pass
    assert scans.relative_error(picture.pixels, slices[299]) < 0.05
    second = send_scan(service.client())
    assert (first.id, next(ended).id) == (scan.id, second)
    patient.close()
    assert service.client().call("status")["holders"] == []


def test_an_open_scan_goes_on_after_an_orderly_stop(service, patient):
    scan = patient.open_scan(**SHAPE, **SETTINGS)
    scan.send(SCAN[:8])
    service.kill(signal.SIGTERM)
    service.start()
    scan.send(SCAN[8:], first_frame=8)
    scan.end()
    assert patient.find_scan(scan.id).describe()["lacking_frames"] == []


def test_without_state_it_never_takes_another_scan_for_its_own(service, patient):
    scan = patient.open_scan(**SHAPE, **SETTINGS)
    job = scan.open_job()
    os.kill(service.process.pid, signal.SIGSTOP)
    scan.send(9 * SCAN[:8])
    service.kill()
    other = service.start(state="").client()
    assert other.open_scan(SCAN, ANGLES, flats=1) == scan.id
    for call in (
        scan.flush,
        scan.delete,
        scan.open_job,
        lambda: next(iter(job)),
        lambda: patient.open_scan(**SHAPE, flats_from=scan.id),
    ):
        with pytest.raises(tomod.Error, match="the scan is lost: the daemon has restarted"):
            call()
    assert other.call("find_scan", scan=scan.id)["lines_stored"] == 0
    assert patient.open_scan(**SHAPE).id == scan.id + 1


def test_a_scan_that_is_opened_while_the_daemon_stops_goes_to_the_next(service, patient):
    holder = service.client()
    holder.open_job(send_scan(holder))
    service.begin_to_stop()
    with ThreadPoolExecutor() as pool:
        opening = pool.submit(patient.open_scan, **SHAPE, source="cam")
        service.restart()
        assert opening.result(100).id == patient.resume_scan("cam").describe()["scan"] == 2


def test_it_waits_no_longer_than_it_was_told(service):
    with tomod.Client(service.endpoint, reconnect_s=0.2, timeout_s=0.5) as client:
        service.kill()
        with pytest.raises(tomod.Error, match="has not answered for 0.7 s"):
            client.status()
