"""The pictures that tomoctl web serves, and the controls that move them."""

import socket

import numpy as np
import pytest

from support.programs import wait_until
from support.scans import disc_scan, fbp, half_turn, relative_error

ANGLES = half_turn(48)
CENTER = 31.25
SCAN = disc_scan(ANGLES, 9, 65, CENTER)


def send_scan(client, projections=SCAN, angles_rad=ANGLES, **fields):
    scan = client.open_scan(
        projections, angles_rad, settings={"values": "attenuation", "center": CENTER}, **fields
    )
    client.send(scan, projections)
    return scan


def showing(**wanted):
    wanted.setdefault("frames", len(SCAN))
    return lambda header: wanted.items() <= {**header["settings"], **header}.items()


@pytest.fixture
def own_daemon(start_daemon):
    return start_daemon(memory="128MiB")


@pytest.mark.threads
def test_the_controls_move_the_planes(own_daemon, start_web):
    web = start_web(own_daemon.endpoint)
    send_scan(own_daemon.client())
    volume = np.array([fbp(SCAN[:, row], ANGLES, CENTER) for row in range(9)])
    web.control(row=7, y=8, x=-10)
    assert relative_error(web.picture("xy", showing(position=7))[1], volume[7]) < 5e-3
    assert relative_error(web.picture("xz", showing(position=8))[1], volume[:, 32 - 8]) < 5e-3
    assert relative_error(web.picture("yz", showing(position=-10))[1], volume[:, ::-1, 32 - 10]) < 5e-3
    assert relative_error(web.picture("projection", lambda h: h["last_frame"] == 47)[1], SCAN[-1]) < 5e-3

    web.control(center=29, filter="hann")
    wanted = fbp(SCAN[:, 7], ANGLES, 29, window=lambda share: np.cos(np.pi * share / 2) ** 2)
    assert relative_error(web.picture("xy", showing(center=29, filter="hann"))[1], wanted) < 5e-3
    web.control(center="auto", filter="auto")
    assert relative_error(web.picture("xy", showing(center=CENTER, filter="ramp"))[1], volume[7]) < 5e-3


def test_it_follows_the_newest_scan_unless_one_is_chosen(own_daemon, start_web):
    web = start_web(own_daemon.endpoint, "--max-size", 32)
    client = own_daemon.client()
    first = send_scan(client)
    assert web.picture("xy", showing(scan=first))[0]["width"] <= 32
    second = send_scan(client)
    web.picture("xy", showing(scan=second))
    web.control(scan=first)
    web.picture("xy", showing(scan=first))
    client.call("delete_scan", scan=first)
    web.picture("xy", showing(scan=second))
    assert web.state()["controls"]["scan"] == "auto"


def test_a_scan_that_cannot_be_drawn_says_why(own_daemon, start_web):
    web = start_web(own_daemon.endpoint)
    client = own_daemon.client()
    client.send(client.open_scan(SCAN, ANGLES), SCAN)  # counts, with no flats
    assert "flats" in wait_until(lambda: web.state()["planes"]["xy"]["problem"])
    web.picture("xy", showing(scan=send_scan(client)))
    assert web.state()["planes"]["xy"]["problem"] is None


def test_it_outlives_its_daemon(start_daemon, start_web):
    first = start_daemon(memory="64MiB")
    web = start_web(first.endpoint)
    web.control(row=2)
    send_scan(first.client(), name="before")
    web.picture("xy", showing(name="before"))
    first.process.kill()
    web.wait_for_health(503)

    second = start_daemon("--listen", first.endpoint, memory="64MiB")
    send_scan(second.client(), name="after")
    web.picture("xy", showing(name="after", position=2))
    web.wait_for_health(200)


@pytest.mark.threads
def test_browsers_that_stall_hold_up_no_other(own_daemon, start_web):
    web = start_web(own_daemon.endpoint)
    send_scan(own_daemon.client(), disc_scan(ANGLES[::12], 4, 1024, 511.5), ANGLES[::12])
    web.picture("xy", showing(frames=4))
    stalled = [socket.create_connection(("127.0.0.1", web.port)) for _ in range(12)]
    for connection in stalled[:8]:  # more than the system's buffers take
        connection.sendall(b"GET /api/pictures/xy HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)
        assert connection.recv(12) == b"HTTP/1.1 200"
    for connection in stalled[8:]:
        connection.sendall(b"GET /api/sta")
    for row in range(3):
        web.control(row=row)
        web.picture("xy", showing(frames=4, position=row))
    for connection in stalled:
        connection.close()
