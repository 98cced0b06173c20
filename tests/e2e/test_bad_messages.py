"""A bad message gets an error that names the field and the limit, and everyone carries on."""

import fcntl
import json
import mmap
import os
import socket

import numpy as np
import pytest

from support.scans import disc_scan, fbp, half_turn, relative_error
from support.wire import Client, Refused

ANGLES = half_turn(6)
SCAN = disc_scan(ANGLES, 4, 10, 4.5)
SHAPE = {"frames": 6, "rows": 4, "columns": 10, "pixel_type": "float32"}
LINE = {"frames": 1, "rows": 1, "pixel_type": "float32"}
SETTINGS = {"center": 4.5, "values": "attenuation"}


@pytest.fixture
def scan(client):
    """An open scan, which must still give the right slices after the test."""
    opened = client.open_scan(SCAN, ANGLES, settings=SETTINGS)
    yield opened
    client.send(opened, SCAN)
    assert relative_error(client.read(client.open_job(opened))[0][0], fbp(SCAN[:, 0], ANGLES, 4.5)) < 1e-3


@pytest.mark.parametrize(
    ("frames", "said"),
    [
        ([b""], "not JSON"),
        ([b"\xff\xfe{"], "not JSON"),
        ([b'{"type": "ping", "type": "ping"}'], "duplicate"),
        ([b"[1]"], "must be a JSON object"),
        ([b"{}"], "'type'"),
        ([b'{"type": "dance\\u001b[2J"}'], r"unknown type of request 'dance\?\[2J'"),
        ([b'{"type": "ping", "id": "x"}'], "id must be a whole number"),
        ([b'{"type": "ping", "version": 2}'], "version must be 1"),
        ([b'{"type": "ping", "colour": 2}'], "unknown field 'colour'"),
        ([b'{"type": "ping"}', b"x"], "2 frames, but the limit for ping is 1"),
        ([b'{"type": "chunk"}', b"x", b"y", b"z"], "4 frames, but the limit for chunk is 2"),
        ([b'{"type": "hello", "version": 1}'], "already said hello"),
        ([b'{"a":' * 17 + b"1" + b"}" * 17], "limit of 16"),
        ([b" " * (8 << 20) + b"{}"], "the limit is 8388608"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_messages(client, scan, frames, said):
    client.socket.send_multipart(frames)
    with pytest.raises(Refused, match=said):
        client.answer()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"columns": 40000}, "columns is 40000, but must be from 1 to 32768"),
        ({"rows": 0}, "rows is 0, but must be from 1"),
        ({"frames": 2**63 - 1}, "frames is .*1048576"),
        ({"frames": 1.5}, "frames must be a whole number"),
        ({"frames": None}, "frames must be a whole number, not 'null'"),
        ({"frames": 1 << 20, "rows": 1 << 22, "columns": 1 << 15}, "no_memory: the scan needs 512 PiB"),
        ({"pixel_type": "float16"}, "pixel_type must be uint8, uint16, uint32 or float32"),
        ({"kind": "kept"}, "kind must be held.*not 'kept'"),
        ({"name": "x" * 300}, "name has 300 bytes, but the limit is 255"),
        ({"angles_deg": [0, 1]}, "angles_deg has 2 numbers for 6 frames"),
        ({"angles_rad": [0, 1, 2, "3", 4, 5]}, r"angles_rad\[3\] must be a number"),
        ({"angles_rad": [0] * 6, "angles_deg": [0] * 6}, "not both"),
        ({"settings": {"centre": 3}}, "unknown setting 'centre'"),
        ({"metadata": {"text": "x" * 300000}}, "metadata has .* limit is 262144"),
        ({"flats_from": 10**9}, "there is no scan 1000000000"),
    ],
)
def test_bad_scans(client, scan, changes, said):
    with pytest.raises(Refused, match=said):
        client.call("open_scan", **{**SHAPE, **changes})


@pytest.mark.parametrize(
    ("changes", "size", "said"),
    [
        ({}, 39, "has 39 bytes, but .* call for 40"),
        ({"first_frame": 6}, 40, "first_frame 6 and frames 1 do not fit the scan's 6 projections"),
        ({"first_row": 3, "rows": 2}, 80, "first_row 3 and rows 2 do not fit the scan's 4 rows"),
        ({"first_row": -1}, 40, "first_row is -1"),
        ({"stack": "flats"}, 40, "the scan's 0 flats"),
        ({"pixel_type": "uint16"}, 20, "pixel_type is uint16, but the scan's projections are float32"),
        ({"ring": 999}, 0, "no input ring 999"),
        ({"scan": 10**9}, 40, "there is no scan"),
    ],
)
def test_bad_chunks(client, scan, changes, size, said):
    with pytest.raises(Refused, match=said):
        client.call("chunk", b"\1" * size, **{"scan": scan, **LINE, **changes})


def test_an_oversized_chunk(client):
    scan = client.call(
        "open_scan", frames=1100, rows=1, columns=32768, pixel_type="float32", angles_deg=[0] * 1100
    )["scan"]
    with pytest.raises(Refused, match=r"limit: .* the limit is 134217728"):
        client.call("chunk", bytes(1100 * 32768 * 4), scan=scan, **{**LINE, "frames": 1100})
    client.call("delete_scan", scan=scan)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"flter": "hann"}, "unknown setting 'flter'"),
        ({"filter": "gauss"}, "filter must be ramp, shepp-logan"),
        ({"rows": "2:9"}, "rows is 2:9, but the scan has 4 rows"),
        ({"rows": "3:3"}, "rows must be all or a range"),
        ({"center": "4,5"}, "center must be auto or a number, not '4,5'"),
        ({"center": 900}, "center is 900"),
        ({"size": 0}, "size is 0, but must be from 1 to 65536"),
        ({"pixel_size": 0.65}, "pixel_size must be none or a length with its unit"),
        ({"unit": "1/mm"}, "needs pixel_size"),
        ({"output_type": "uint8"}, "needs output_range"),
    ],
)
def test_bad_settings(client, scan, settings, said):
    with pytest.raises(Refused, match=said):
        client.call("open_job", scan=scan, settings=settings)


def test_a_kernel_that_no_device_has(client):
    with pytest.raises(Refused, match=r"unsupported: host: kernel must be auto, .*not 'wgmma'"):
        client.reconstruct(SCAN, ANGLES, kernel="wgmma", **SETTINGS)


def test_messages_out_of_place(daemon, client):
    with Client(daemon.endpoint, greet=False) as stranger:
        with pytest.raises(Refused, match="begin with hello"):
            stranger.call("status")
        with pytest.raises(Refused, match="version must be 1"):
            stranger.call("hello")
        with pytest.raises(Refused, match="the session is over"):
            stranger.call("hello", version=1, session="0" * 32)
    scan = client.open_scan(SCAN, settings=SETTINGS)
    with pytest.raises(Refused, match="needs angles_rad or angles_deg"):
        client.send(scan, SCAN)
    job = client.open_job(scan)
    with pytest.raises(Refused, match="slice 0 has not been sent"):
        client.call("ack", job=job, slice=0)
    with pytest.raises(Refused, match="the client has no job"):
        daemon.client().call("close_job", job=job)
    client.call("end_scan", scan=scan)
    with pytest.raises(Refused, match=r"state: scan \d+ has ended"):
        client.send(scan, SCAN, angles_rad=list(ANGLES))


def attach(daemon, client, use, size, seals=fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL):
    """Returns the daemon's answer, the connection and the memory."""
    fd = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(f"{daemon.folder}/tomod.sock.rings")
    socket.send_fds(
        connection, [json.dumps({"session": client.welcome["session"], "use": use}).encode()], [fd]
    )
    memory = mmap.mmap(fd, size)
    os.close(fd)
    return json.loads(connection.recv(1024)), connection, memory


def test_rings_that_could_harm_the_daemon_are_refused(daemon, client, scan):
    assert "F_SEAL_SHRINK" in attach(daemon, client, "input", 4096, seals=0)[0]["message"]
    assert "ring_limit" in attach(daemon, client, "output", 17 << 30)[0]["message"]
    answer, connection, _ = attach(daemon, client, "input", 4096)
    with pytest.raises(Refused, match="offset 4090 puts the chunk beyond the ring's 4096 bytes"):
        client.call("chunk", scan=scan, ring=answer["ring"], offset=4090, **LINE)
    with pytest.raises(Refused, match="no input ring"):
        daemon.client().call("chunk", scan=scan, ring=answer["ring"], **LINE)
    connection.send(b"{}")


def test_a_client_that_misuses_its_rings_harms_only_itself(each_daemon, each_client):
    vandal = each_daemon.client()
    scan = each_client.open_scan(SCAN, ANGLES, settings=SETTINGS)
    each_client.send(scan, SCAN)
    answer, connection, memory = attach(each_daemon, vandal, "output", 1 << 20)
    memory.madvise(mmap.MADV_REMOVE)
    vandal.call("read_job", job=vandal.call("open_job", scan=scan)["job"], ring=answer["ring"])
    while vandal.event()[0]["type"] != "slice":
        memory[:] = np.random.default_rng(1).bytes(1 << 20)
    connection.close()
    assert (
        relative_error(each_client.read(each_client.open_job(scan))[0][0], fbp(SCAN[:, 0], ANGLES, 4.5))
        < 1e-3
    )
    assert each_daemon.status()["devices"][0]["restarts"] == 0
