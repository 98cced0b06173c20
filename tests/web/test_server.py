"""tomoctl web's guards, its monitoring routes, and its life without a daemon."""

import contextlib
import os
import re
import select
import signal
import socket

import numpy as np
import pytest

from support.programs import run, wait_until

ROUTES = ["/", "/page/live.js", "/api/state", "/api/pictures/xy", "/metrics", "/healthz"]


def metrics(web):
    """The samples, by name and labels, after a check of the format."""
    text = web.request("/metrics").body.decode()
    samples = {}
    for line in text.splitlines():
        if not line.startswith("#"):
            key, name, value = re.fullmatch(r'((\w+)(?:\{(?:\w+="[^"]*",?)+\})?) (\S+)', line).groups()
            assert len(re.findall(f"^# TYPE {name} (gauge|counter)$", text, re.M)) == 1 and key not in samples
            samples[key] = float(value)
    return samples


def test_the_metrics_name_who_holds_what(start_daemon, start_web, tmp_path):
    daemon = start_daemon("--spool", tmp_path, "--spool-limit", "2MiB", memory="8MiB")
    client, web = daemon.client(name="odd\\\n"), start_web(daemon.endpoint)
    client.call("watch", name="night")
    size = client.call("open_scan", frames=4, rows=4, columns=4, pixel_type="uint8")["bytes"]
    key = 'tomod_held_bytes{role="watcher",name="night",state="active",index="1"}'
    found = wait_until(lambda: key in (samples := metrics(web)) and samples[key] and samples)
    assert found[key] == size and found["tomod_spool_limit_bytes"] == 2 << 20
    assert found[r'tomod_held_scans{role="sender",name="odd\\?",state="active",index="0"}'] == 1


def test_it_listens_on_loopback_and_serves_a_page_with_nothing_from_outside(lone_web):
    assert lone_web.url == f"http://127.0.0.1:{lone_web.port}/"
    page = lone_web.request("/")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    links = re.findall(r'(?:src|href)="([^"]*)"', page.body.decode())
    assert links and all(lone_web.request(f"/{link}").status == 200 for link in links)
    assert lone_web.request("/", "HEAD").headers["Content-Length"] == str(len(page.body))


@pytest.mark.parametrize("host", ["localhost:1", "LOCALHOST", "[::1]:7480", "127.0.0.2", "wall.test:80"])
def test_its_own_names_are_admitted(lone_web, host):
    assert lone_web.post("{}", Host=host, Origin=f"http://{host}", Sec_Fetch_Site="same-origin").status == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.test:7480", "Origin": "http://rebound.test:7480"},
        {"Host": "127.0.0.1.rebound.test"},
        {"Host": "localhost.rebound.test"},
        {"Host": "localhost:1.rebound.test"},
        {"Host": "[::1"},
        {"Host": "a" * 2000},
        {"Host": ""},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_sites_can_neither_read_nor_drive(lone_web, headers):
    assert {lone_web.request(path, **headers).status for path in ROUTES} == {403}
    assert lone_web.post('{"x": 77}', **headers).status == 403
    preflight = lone_web.request("/api/controls", "OPTIONS", Access_Control_Request_Method="POST", **headers)
    assert preflight.status == 403 and "Access-Control-Allow-Origin" not in preflight.headers
    assert lone_web.state()["controls"]["x"] != 77


def test_another_site_may_only_link_to_the_page(lone_web):
    assert [path for path in ROUTES if lone_web.request(path, Sec_Fetch_Site="cross-site").status != 403] == [
        "/"
    ]


def test_a_wrong_request_is_named_and_changes_nothing(lone_web):
    before = lone_web.state()["controls"]
    for response, status, cause in [
        (lone_web.request("/api/controls?x=5"), 405, "POST"),
        (lone_web.request("/", "PUT", "text"), 405, "GET"),
        (lone_web.request("/api/pictures/zz"), 404, "nothing"),
        (lone_web.post('{"x": 5}', Content_Type="text/plain"), 415, "application/json"),
        (lone_web.post('{"x": 5}' + " " * 5000), 413, "4096"),
        (lone_web.post('{"x": 5'), 400, "JSON"),
        (lone_web.post(""), 400, "JSON"),
        (lone_web.post('{"x": 5, "colour": 1}'), 400, "colour"),
        (lone_web.post('{"x": 5, "filter": "sharp"}'), 400, "hann"),
        (lone_web.post('{"x": 5, "row": -1}'), 400, "row"),
    ]:
        assert (response.status, cause in response.body.decode()) == (status, True), response.body
    assert lone_web.state()["controls"] == before


@pytest.mark.parametrize(
    "address", ["", "x", "1s", "65536", "127.0.0.1:", ":1", "1,2", "[::1]:1", "a.test:1"]
)
def test_a_wrong_address_is_refused(address):
    assert "ADDRESS:PORT, such as" in run("tomoctl", "web", "--listen", address, status=2).stderr


def test_a_port_that_is_taken_is_an_error(lone_web):
    assert "in use" in run("tomoctl", "web", "--listen", lone_web.port, status=1).stderr


def test_a_wrong_server_is_not_waited_for():
    assert "ipc://PATH" in run("tomoctl", "web", "--listen", 0, "--server", "gpu-node", status=1).stderr


def test_an_absent_daemon_is_reported(lone_web):
    wait_until(lambda: b"no daemon listens" in lone_web.request("/healthz").body)
    assert lone_web.request("/healthz").status == 503
    assert metrics(lone_web) == {"tomod_up": 0}
    assert lone_web.state()["status"] is None and "no daemon listens" in lone_web.state()["problem"]


@pytest.mark.threads
@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET /healthz HTTP/1.1\r\nHost: loc",
        b"POST /api/controls HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Type: application/json\r\nContent-Length: 99\r\n\r\n{",
    ],
    ids=["nothing", "half a header", "half a body"],
)
def test_idle_connections_give_way(lone_web, sent):
    with contextlib.ExitStack() as stack:
        idle = []
        for _ in range(450):
            idle.append(stack.enter_context(socket.create_connection(("127.0.0.1", lone_web.port))))
            idle[-1].sendall(sent)
        assert lone_web.request("/healthz").status == 503
        closed = select.select(idle, [], [], 0)[0]
        # Had the answer waited for time limits, two threadfuls would have gone.
        assert 200 <= len(closed) < 350


def test_metrics_follow_the_daemon(start_daemon, start_web):
    daemon = start_daemon(devices="host,host", memory="64MiB")
    web = start_web(daemon.endpoint)
    web.wait_for_health(200)
    daemon.client().open_scan(np.zeros((4, 2, 8), np.uint16), name='a"\\{b')
    wait_until(lambda: metrics(web)['tomod_scans{state="open"}'] == 1)
    status, found = daemon.status(), metrics(web)
    assert found["tomod_up"] == 1 and found["tomod_jobs"] == 0
    assert found["tomod_scan_memory_available_bytes"] == status["memory"]["scan_available_bytes"]
    second = '{device="host",index="1"}'
    wait_until(lambda: metrics(web)[f"tomod_device_ready{second}"] == 1)
    device = daemon.status()["devices"][1]
    assert metrics(web)[f"tomod_device_updates_per_second{second}"] == pytest.approx(1e9 * device["rate"])

    os.kill(device["pid"], signal.SIGKILL)
    wait_until(lambda: metrics(web)[f"tomod_device_restarts_total{second}"] == 1)
    daemon.process.terminate()
    daemon.process.wait()
    wait_until(lambda: metrics(web) == {"tomod_up": 0})
