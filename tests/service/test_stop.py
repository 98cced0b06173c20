"""SIGTERM. Where the daemon must not wait, its limit is far beyond the tests' patience."""

import os
import signal
import subprocess

import pytest

from support import scans
from support.programs import command, wait_until
from support.service import ANGLES, SCAN, SETTINGS, check_volume
from support.wire import Refused

DAY = 86400


def last_words(client):
    while (event := client.event()[0])["type"] != "goodbye":
        pass
    return event["message"]


def test_jobs_finish_and_new_work_is_refused(service):
    client = service.start(stop_timeout_s=DAY).client()
    scan = client.open_scan(SCAN, ANGLES)
    job = client.open_job(scan, **SETTINGS)
    service.begin_to_stop()
    assert client.event()[0] == {"type": "stopping", "within_s": DAY}
    service.wait_for(f"EXTEND_TIMEOUT_USEC={DAY + 30}000000$")
    service.wait_for("STATUS=Stopping")
    with pytest.raises(Refused, match="state: the daemon is stopping"):
        client.open_job(scan, **SETTINGS)
    with pytest.raises(Refused, match="state: the daemon is stopping"):
        service.client().open_scan(SCAN, ANGLES)
    client.send(scan, SCAN)
    check_volume(client.read(job)[0])
    assert last_words(client) == "the daemon has stopped"
    assert service.process.wait(60) == 0
    assert not service.socket_path.exists()


def test_a_running_recon_ends_whole(service, tmp_path):
    client = service.start(stop_timeout_s=DAY).client()
    projections = scans.disc_scan(ANGLES, 600, 32, 15.5)
    path = scans.write_exchange(tmp_path / "scan.h5", projections, ANGLES)
    worker = client.call("status")["devices"][0]["pid"]
    os.kill(worker, signal.SIGSTOP)
    flags = ["--server", service.tcp, "--values", "attenuation", "--center", 15.5]
    with subprocess.Popen(command("tomoctl", "recon", path, "-o", tmp_path / "out.h5", *flags)) as recon:
        wait_until(lambda: client.call("status")["jobs"])
        service.begin_to_stop()
        os.kill(worker, signal.SIGCONT)
    assert recon.returncode == 0 and service.process.wait(60) == 0
    check_volume(scans.read_volume(tmp_path / "out.h5"), projections)


def test_open_scans_and_hopeless_jobs_hold_nothing_up(service):
    reader, producer = service.start(stop_timeout_s=DAY, client_timeout_s=DAY).client(), service.client()
    reader.open_scan(SCAN, ANGLES)
    abandoned = producer.open_scan(SCAN, ANGLES)
    producer.send(abandoned, SCAN[:10])
    producer.call("goodbye")
    reader.open_job(abandoned, **SETTINGS)
    service.begin_to_stop()
    assert service.process.wait(60) == 0
    assert last_words(reader) == "the daemon has stopped"


@pytest.mark.parametrize("limit_s", [0.3, DAY])
def test_stalled_clients_hold_it_until_the_limit_or_a_second_signal(service, limit_s):
    client = service.start(stop_timeout_s=limit_s).client()
    client.open_job(client.open_scan(SCAN, ANGLES), **SETTINGS)
    client.send(unread := client.open_scan(SCAN, ANGLES), SCAN)
    client.open_job(unread, **SETTINGS)
    service.begin_to_stop()
    assert "jobs to finish: 2" in service.log()
    if limit_s == DAY:
        client.call("ping")
        service.process.send_signal(signal.SIGINT)
    assert service.process.wait(60) == 0
    assert ("jobs left unfinished: 2" in service.log()) == (limit_s != DAY)
    assert last_words(client) == "the daemon has stopped"
