"""SIGHUP, and files that are wrong."""

import os

import pytest

from support.programs import run
from support.service import ANGLES, SCAN, SETTINGS, check_volume
from support.wire import Refused


def test_a_reload_changes_limits_and_keeps_the_work(service):
    client = service.start("--ring-limit", "5MiB", max_jobs=1).client()
    scan = client.open_scan(SCAN, ANGLES)
    job = client.open_job(scan, **SETTINGS)
    with pytest.raises(Refused, match="max_jobs"):
        client.call("open_job", scan=scan, settings=SETTINGS)

    log = service.reload(
        max_jobs=2, client_timeout_s=77, ring_limit="1GiB", memory="64MiB", devices="host,host"
    )
    assert [line for line in service.notices if "STATUS" not in line] == ["READY=1", "RELOADING=1", "READY=1"]
    assert "max_jobs has changed" in log and "ring_limit" not in log
    assert "memory needs a restart" in log and "devices needs a restart" in log
    client.call("open_job", scan=scan, settings=SETTINGS)
    welcome = service.client(greet=False).call("hello", version=1)
    assert (welcome["timeout_s"], welcome["ring_limit_bytes"]) == (77, 5 << 20)
    status = client.call("status")
    assert (status["memory"]["pool_bytes"], len(status["devices"])) == (32 << 20, 1)
    client.send(scan, SCAN)
    check_volume(client.read(job)[0])


def test_a_bad_file_changes_nothing(service, tmp_path):
    service.start(client_timeout_s=50)
    mistakes = {
        "max_jobs = ;": "tomod.conf:2: syntax error",
        "max_job = 1;": "tomod.conf:2: unknown key 'max_job'",
        "max_jobs = 0;": "must be from 1 to 4096",
        "max_jobs = 4294967297;": "tomod.conf:2: max_jobs is",  # not 1, as libconfig 1.5 reads it
        "memory = 8589934592;": "a size in quotes",
        'devices = "abacus";': "devices must be",
        'listen = ["tcp://no-such-interface:7460"];': "open to other machines",
        'client_keys = ["short"];': "takes a public key",
        f'key_file = "{tmp_path}";': "cannot read the key file",
        f' \t@include "{tmp_path}"': "tomod.conf:2: @include is not allowed",
        "\0 max_jobs = 1;": "is not text",
        "#" * (1 << 20): "larger than the limit",
    }
    for mistake, reason in mistakes.items():
        service.config.write_text(f"client_timeout_s = 60;\n{mistake}\n")
        log = service.reload()
        assert "nothing has changed" in log and reason in log
        assert reason in run("tomod", "--config", service.config, "--check-config", status=1).stderr
    service.config.unlink()
    assert "No such file" in service.reload()
    os.mkfifo(service.config)
    assert "not a configuration file" in service.reload()
    service.wait_for("STATUS=Serving.*; not reloaded: .*not a configuration file")
    assert service.client(greet=False).call("hello", version=1)["timeout_s"] == 50

    service.config.unlink()
    assert "reloaded the configuration" in service.reload(client_timeout_s=60)
    assert "not reloaded" not in service.notices[-2]
