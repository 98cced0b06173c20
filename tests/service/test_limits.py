"""The stated limits, and clients' names in logs and on terminals."""

import json

import pytest

from support.programs import run, wait_until
from support.service import ANGLES, SCAN, SETTINGS
from support.wire import Refused

SHAPE = {"frames": 1, "rows": 1, "columns": 1, "pixel_type": "uint8"}


def test_messages_beyond_the_limits_are_refused(client):
    def refusal(header):
        client.socket.send(header)
        with pytest.raises(Refused) as refused:
            client.answer()
        return str(refused.value)

    def nested(depth):
        return json.loads('{"a":' * depth + "1" + "}" * depth)

    assert "limit is 8388608" in refusal(b" " * (8 << 20) + b"{}")
    assert "not JSON" in refusal(b"[" * 100000)
    assert "limit of 16" in refusal(
        json.dumps({"type": "open_scan", **SHAPE, "metadata": nested(16)}).encode()
    )
    client.call("delete_scan", scan=client.call("open_scan", **SHAPE, metadata=nested(15))["scan"])
    for name, limit in {"columns": 32768, "rows": 1 << 22, "frames": 1 << 20, "flats": 10000}.items():
        with pytest.raises(Refused, match=f"{name} is {limit + 1}, but must be from . to {limit}"):
            client.call("open_scan", **{**SHAPE, name: limit + 1})
    with pytest.raises(Refused, match="limit is 255"):
        client.call("open_scan", **SHAPE, name="n" * 256)
    with pytest.raises(Refused, match="limit is 262144"):
        client.call("open_scan", **SHAPE, metadata={"a": "n" * 262144})


def test_clients_scans_and_jobs_are_counted(service):
    client = service.start(max_clients=1, max_scans=1, max_jobs=1).client()
    with pytest.raises(Refused, match=r"limit: .*max_clients"):
        service.client(greet=False).call("hello", version=1)
    scan = client.open_scan(SCAN, ANGLES)
    with pytest.raises(Refused, match=r"limit: .*max_scans"):
        client.open_scan(SCAN, ANGLES)
    client.open_job(scan, **SETTINGS)
    with pytest.raises(Refused, match=r"limit: .*max_jobs"):
        client.open_job(scan, **SETTINGS)


def test_names_stay_text(daemon):
    name = "a\n<0>tomod: forged\x1b[2J\u009b%n%s"
    shown = "a?<0>tomod: forged?[2J??%n%s"
    with daemon.client(name=name) as client:
        scan = client.open_scan(SCAN, ANGLES, name=name, idle_s=0.01)
        wait_until(lambda: f"'{shown}' has ended" in daemon.log())
        client.call("open_job", scan=scan, settings=SETTINGS)
        assert run("tomoctl", "status", "--server", daemon.endpoint).stdout.count(shown) == 2
        assert client.call("find_scan", scan=scan)["name"] == name
        client.call("delete_scan", scan=scan)
