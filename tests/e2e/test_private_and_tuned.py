"""Private scans, and sources whose settings are overridden."""

import pytest

from support import night, scans
from support.programs import wait_until
from support.wire import Refused

FRAMES = scans.disc_scan(night.ANGLES, 2, 32, 16.25)
OWN = {"values": "attenuation", "center": 10, "filter": "hann"}


def send(client, **fields):
    scan = client.open_scan(FRAMES, night.ANGLES, settings=OWN, **fields)
    client.send(scan, FRAMES)
    client.call("end_scan", scan=scan)
    return scan


def settings_of(client, **fields):
    settings = client.call("find_scan", scan=send(client, **fields))["settings"]
    return settings["center"], settings["filter"]


def test_a_private_scan_is_passed_over_and_ends_with_its_session(daemon):
    other = daemon.client()
    public = send(other, name="a")
    with daemon.client() as own:
        private = send(own, name="a", private=True)
        assert other.call("find_scan")["scan"] == other.call("find_scan", name="a")["scan"] == public
        with pytest.raises(Refused, match="private"):
            other.call("open_view", scan=private)
        other.call("read_view", view=other.call("open_view")["view"])
        assert other.event()[0]["scan"] == public
        assert [scan.get("private") for scan in daemon.status()["scans"]] == [None, True]
    wait_until(lambda: len(daemon.status()["scans"]) == 1, "the private scan to go")


def test_a_tuned_source_keeps_its_settings_through_a_restart(start_daemon, tmp_path):
    daemon = start_daemon("--state", tmp_path, memory="16MiB")
    client = daemon.client()
    with pytest.raises(Refused, match="no scan has come"):
        client.call("tune_source", source="camera", settings={"center": 16.25})
    first = send(client, source="camera")
    client.call("tune_source", source="camera", settings={"center": 16.25})
    for wrong, said in (
        ({"centre": 1}, "unknown setting"),
        ({"delta_beta": 100}, "energy"),
        ({"rows": "5:9"}, "rows"),
    ):
        with pytest.raises(Refused, match=said):
            client.call("tune_source", source="camera", settings=wrong)
    assert client.call("find_scan", scan=first)["settings"]["center"] == 10
    assert settings_of(client, source="camera") == (16.25, "hann")
    assert settings_of(client, source="another") == settings_of(client) == (10, "hann")

    daemon.process.kill()
    daemon.process.wait()
    client = start_daemon("--state", tmp_path, memory="16MiB").client()
    assert client.call("status")["tuned_sources"] == {"camera": {"center": 16.25}}
    assert settings_of(client, source="camera") == (16.25, "hann")
    client.call("tune_source", source="camera")
    assert (
        settings_of(client, source="camera") == (10, "hann") and client.call("status")["tuned_sources"] == {}
    )
