"""Nobody can hold acquisition up, the status names who holds what, and every request gets an answer."""

import json

import numpy as np
import pytest

from support import scans
from support.programs import run, wait_until
from support.service import ANGLES, KeyedClient, check_volume, keygen, send_scan
from support.wire import Refused

LARGE = scans.disc_scan(ANGLES, 80, 32, 15.5)  # 240 KiB, so that the pool holds three


def holders(client, role):
    return [holder for holder in client.call("status")["holders"] if holder["role"] == role]


def start_with_culprit(service, fault):
    """That client, and an ordinary one."""
    server, key = keygen(service.folder / "server"), keygen(service.folder / "reader")
    timeout_s = 0.5 if fault in ("silent", "stuck") else 600
    service.start(
        memory="1MiB", key_file=server.path, read_only_keys=[key.public], client_timeout_s=timeout_s
    )
    arguments = (KeyedClient, service.tcp, key, server) if fault == "read-only" else ()
    return service.client(*arguments, name="culprit"), service.client()


def send_patiently(client):
    while True:
        try:
            return send_scan(client, projections=LARGE)
        except Refused as refusal:
            assert refusal.code == "again"


@pytest.mark.parametrize("fate", ["closed", "silent", "read-only"])
def test_a_dead_or_read_only_watcher_loses_scans_and_blocks_none(service, fate):
    watcher, client = start_with_culprit(service, fate)
    watcher.call("watch")
    if fate == "closed":
        watcher.socket.close()
    wait_until(
        lambda: client.call("delete_scan", scan=send_scan(client))
        and holders(client, "watcher")[0]["state"] != "active"
    )
    sent = [send_scan(client, "precious", projections=LARGE) for _ in range(5)]
    (holder,) = holders(client, "watcher")
    assert (holder["name"], holder["scans"], holder["scans_lost"]) == ("culprit", sent[2:], 2)
    assert f"scan {sent[0]} 'precious' is lost to the watcher 'culprit'" in service.log()
    assert "culprit" in run("tomoctl", "status", "--server", service.endpoint).stdout
    if fate != "closed":
        while watcher.call("next_scan")["scan"] != sent[0]:
            pass
        with pytest.raises(Refused, match="is lost: its space was needed"):
            watcher.open_job(sent[0])


def test_deleting_a_watched_scan_frees_it_at_once(service):
    client = service.start(memory="1MiB").client()
    client.call("watch")
    sent = [send_scan(client, projections=LARGE) for _ in range(3)]
    with pytest.raises(Refused, match="no_memory"):
        send_scan(client, projections=LARGE)
    client.call("delete_scan", scan=sent[0])
    send_scan(client, projections=LARGE)
    assert client.call("next_scan")["state"] == "aborted"


@pytest.mark.parametrize("reader_is", ["stuck", "read-only"])
def test_jobs_of_a_stuck_or_read_only_reader_give_way(service, reader_is):
    reader, client = start_with_culprit(service, reader_is)
    sent = [send_scan(client, projections=LARGE) for _ in range(3)]
    for scan in sent:
        reader.open_job(scan)
    wait_until(lambda: holders(client, "reader")[0]["state"] == reader_is)
    assert [(each["name"], each["scans"]) for each in holders(client, "reader")] == [("culprit", sent)]
    if reader_is == "stuck":
        wait_until(lambda: all(job["slices_done"] for job in client.call("status")["jobs"]))
    check_volume(client.read(client.open_job(send_patiently(client)))[0], LARGE)
    with pytest.raises(Refused, match="its scan was evicted for a new one"):
        while True:
            reader.next_slice(acknowledge=False)


def test_a_read_only_key_can_neither_take_over_nor_end_another_watcher(service):
    server, key = keygen(service.folder / "server"), keygen(service.folder / "reader")
    service.start(key_file=server.path, read_only_keys=[key.public])
    client, reader = service.client(), service.client(KeyedClient, service.tcp, key, server)
    client.call("watch", name="w")
    with pytest.raises(Refused, match="no watcher is named"):
        reader.call("unwatch", name="w")
    assert not reader.call("watch", name="w")["resumed"]
    assert send_scan(client) == client.call("next_scan")["scan"]


@pytest.mark.parametrize(
    "tail", ['"x": "' + "a" * (9 << 20) + '"}', '"x": nan}', '"id": 5}', ""], ids=range(4)
)
def test_a_header_that_cannot_be_read_is_answered_under_its_id(client, tail):
    client.socket.send(f'{{"type": "ping", "a": {{"id": 3}}, "b": "\\"id\\": 4", "id": 77, {tail}'.encode())
    answer = client.receive()[0]
    assert (answer["type"], answer["id"]) == ("error", 77)


def test_more_angles_than_fit_a_header(daemon, tmp_path):
    angles = np.arange(500_000) * np.pi / 24
    projections = np.tile(scans.disc_scan(ANGLES, 1, 8, 3.5), (20834, 1, 1))[: len(angles)]
    path = scans.write_exchange(tmp_path / "scan.h5", projections, angles)
    flags = ["--frames", "480000:480024", "--center", 3.5, "--values", "attenuation", "--checks", "none"]
    daemon.tomoctl("recon", path, "-o", tmp_path / "out.h5", *flags)
    wanted = scans.fbp(projections[:24, 0], ANGLES, 3.5)
    assert scans.relative_error(scans.read_volume(tmp_path / "out.h5")[0], wanted) < 1e-3
    assert json.loads(daemon.tomoctl("status", "--json").stdout)["holders"] == []
