"""A projector's requests on the wire, and the rings that its calls may name."""

import fcntl
import json
import mmap
import os
import socket

import numpy as np
import pytest

from support.programs import wait_until
from support.wire import Refused

SHAPE = {"slices": 2, "height": 3, "width": 4, "frames": 1, "rows": 2, "columns": 4}
VOLUME = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def open_projector(client):
    return client.call("open_projector", **SHAPE, angles_deg=[0], settings={"precision": "single"})[
        "projector"
    ]


def read_result(client, projector, size):
    client.socket.send_json({"type": "read_projector", "id": 0, "projector": projector, "bytes": size})
    return np.frombuffer(client.receive()[1][0], np.float32)


@pytest.mark.threads
def test_arrays_by_socket(daemon, client):
    projector = open_projector(client)
    for words, request, frames, fields in (
        ("has not brought its input", "call_projector", [], {}),
        ("must be written in order", "write_projector", [b"1234"], {"offset": 8}),
        ("must be written in order", "write_projector", [bytes(100)], {}),
        ("result has only 0 bytes", "read_projector", [], {"bytes": 4}),
    ):
        with pytest.raises(Refused, match=words):
            client.call(request, *frames, projector=projector, **fields)
    for offset in (0, 48):
        client.call(
            "write_projector", VOLUME.tobytes()[offset : offset + 48], projector=projector, offset=offset
        )
    client.call("call_projector", projector=projector)
    assert read_result(client, projector, 32) == pytest.approx(VOLUME.sum(1).ravel())
    with pytest.raises(Refused, match="the client has no projector"):
        daemon.client().call("read_projector", projector=projector, bytes=4)
    daemon.close_clients()
    wait_until(lambda: (memory := daemon.status()["memory"])["scan_free_bytes"] == memory["scan_bytes"])


def attach(daemon, client, fd, **fields):
    """The connection, and the daemon's answer."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.connect(daemon.endpoint.removeprefix("ipc://") + ".rings")
    socket.send_fds(connection, [json.dumps({"session": client.welcome["session"], **fields}).encode()], [fd])
    return connection, json.loads(connection.recv(1024))


def test_a_call_stays_inside_its_own_rings(each_daemon, each_client):
    fd = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
    os.ftruncate(fd, 4096)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    connection, answer = attach(each_daemon, each_client, fd, use="output")
    memory = np.frombuffer(mmap.mmap(fd, 4096), np.float32)
    memory[:24] = VOLUME.ravel()
    rings = {"input_ring": answer["ring"], "output_ring": answer["ring"]}
    projector, other = open_projector(each_client), each_daemon.client()
    each_client.call("call_projector", projector=projector, output_offset=4064, **rings)
    assert memory[-8:] == pytest.approx(VOLUME.sum(1).ravel())
    for offset, words in ((4068, "inside the ring's 4096"), (98, "whole float32"), (92, "overlap")):
        with pytest.raises(Refused, match=words):
            each_client.call("call_projector", projector=projector, output_offset=offset, **rings)
    with pytest.raises(Refused, match="the client has no output ring"):
        other.call("call_projector", projector=open_projector(other), output_offset=96, **rings)

    # The host's memory is no GPU's, whichever is named.
    device = each_daemon.status()["devices"][0]
    refused, answer = attach(each_daemon, other, fd, use="gpu", gpu=device["uuid"], bytes=2 << 20)
    assert answer["type"] == "error" and answer["code"] == (
        "unsupported" if device["name"] == "host" else "invalid"
    )
    assert each_daemon.status()["devices"][0]["pid"] == device["pid"]
    connection.send(b"{}")
    for each in (connection, refused):
        each.close()
    os.close(fd)
