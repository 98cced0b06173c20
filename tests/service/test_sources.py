"""A sender that names its source finds its scan and its flats again."""

import numpy as np
import pytest

from support.programs import wait_until
from support.scans import disc_scan, half_turn
from support.wire import Refused

ANGLES = half_turn(32)
COUNTS = (1000 * np.exp(-disc_scan(ANGLES, 32, 64, 31.5))).astype(np.float32)  # 256 KiB
FLAT = np.full((1, 32, 64), 1000, np.float32)


def test_an_open_scan_waits_for_its_source_and_says_what_it_lacks(start_daemon):
    daemon = start_daemon("--client-timeout-s", 0.5, memory="8MiB")
    with daemon.client() as first:
        older = first.open_scan(COUNTS, ANGLES, source="cam")
        own = first.open_scan(COUNTS, ANGLES, source="cam", metadata={"run": 7})
        first.send(own, COUNTS[:10])
        first.send(own, COUNTS[12:20], 12)
        first.send(own, COUNTS[20:21, :5], 20)
        nameless = first.open_scan(COUNTS, ANGLES)
        first.open_scan(COUNTS, ANGLES, source="other cam")
    second = daemon.client()
    wait_until(lambda: second.call("find_scan", scan=nameless)["state"] == "ended", "the idle limit")
    found = second.call("resume_scan", source="cam")
    assert (found["scan"], found["state"], found["metadata"]) == (own, "open", {"run": 7})
    assert found["older_open_scans"] == [older]
    assert found["whole_frames"] == [[0, 10], [12, 20]] and found["lacking_frames"] == [[10, 12], [20, 32]]
    daemon.client().call("abort_scan", scan=own)
    assert second.event()[0]["type"] == "scan_aborted"  # which only an opener hears
    with pytest.raises(Refused, match="no scan has come from the source 'new'"):
        second.call("resume_scan", source="new")


def test_flats_outlast_their_scan_until_nothing_else_makes_room(start_daemon):
    client = start_daemon("--slice-memory", "1MiB", memory="2MiB").client()
    wanted = client.reconstruct(COUNTS, ANGLES, FLAT, center=31.5)[0]
    own = client.open_scan(COUNTS, ANGLES, source="cam", flats=1)
    client.send(own, FLAT, stack="flats")
    client.call("end_scan", scan=own)
    for _ in range(5):
        client.call("end_scan", scan=client.open_scan(COUNTS, ANGLES))
    found = client.call("resume_scan", source="cam")
    assert (found["scan"], found["gone"], found["flats_from"]) == (own, True, own)
    for _ in range(5):
        later = client.open_scan(COUNTS, ANGLES, source="cam", flats_from=own)
        client.send(later, COUNTS)
        client.call("end_scan", scan=later)
        assert np.array_equal(client.read(client.open_job(later, center=31.5))[0], wanted)
    client.call("open_scan", frames=1, rows=32, columns=8180, pixel_type="float32")
    assert client.call("resume_scan", source="cam")["flats_from"] is None
