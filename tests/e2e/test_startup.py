"""The daemon's flags, its configuration file, and its devices."""

import pytest

from support.programs import has_device, run


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('memroy = "1GiB";', "unknown key 'memroy'"),
        ("memory = 5000000000;", "memory must be a size in quotes"),
        ('memory = "2 gigs";', "memory must be auto or a size"),
        ("max_clients = 0;", "max_clients is 0, but must be from 1"),
        ("max_clients = 1.5;", "max_clients must be a whole number"),
        ("listen = [1, 2];", "listen must be a list of texts"),
        ('heat_shapes = ["2048"];', "heat_shapes must be COLUMNSxANGLES"),
        ("devices = host;", "syntax error on this line or the one before: texts and sizes go in double"),
    ],
)
def test_a_mistake_in_the_file_is_reported_with_its_line(tmp_path, line, said):
    path = tmp_path / "tomod.conf"
    path.write_text(f"# the beamline's daemon\nscan_idle_s = 60;\n{line}\n")
    assert f"{path}:3: {said}" in run("tomod", "--config", path, "--check-config", status=1).stderr


@pytest.mark.parametrize("address", ["127.0.0.1", "127.0.0.1:74600", "127.0.0.1:7460tcp://127.0.0.1:7461"])
def test_the_check_finds_a_wrong_port(address):
    assert (
        "one ADDRESS:PORT" in run("tomod", "--listen", f"tcp://{address}", "--check-config", status=1).stderr
    )


def test_flags_override_the_file(tmp_path, start_daemon):
    path = tmp_path / "tomod.conf"
    path.write_text('memory = "1TiB";\nslice_memory = "1MiB";\nheat_shapes = ["64x50"];\n')
    status = start_daemon("--config", path, memory="8MiB", devices="host,host").status()
    assert (status["memory"]["pool_bytes"], status["memory"]["slice_bytes"]) == (8 << 20, 1 << 20)
    assert [(device["name"], device["state"]) for device in status["devices"]] == [("host", "ready")] * 2
    assert all(device["rate"] > 0 and device["pid"] > 0 for device in status["devices"])


def test_wrong_usage_exits_with_2():
    assert "unknown flag --colour" in run("tomod", "--colour", status=2).stderr
    assert "the nearest is --devices" in run("tomod", "--device=host", status=2).stderr
    assert "--config needs a value" in run("tomod", "--config", "--check-config", status=2).stderr
    assert "--memory" in run("tomod", "--help").stdout


@pytest.mark.parametrize("devices", ["cuda:63", "host,cuda:GPU-0000", "host:1"])
def test_a_missing_device_is_an_error(tmp_path, devices):
    done = run("tomod", "--listen", f"ipc://{tmp_path}/s", "--memory", "8MiB", "--devices", devices, status=1)
    assert "device" in done.stderr and "ready" not in done.stderr


def test_auto_says_when_it_takes_the_host(start_daemon):
    if has_device("cuda"):
        pytest.skip("there is a GPU")
    assert "using the host's cores" in start_daemon(devices="auto", memory="8MiB").log()


def test_it_takes_neither_a_live_daemons_socket_nor_a_file(daemon, tmp_path):
    flags = ["--memory", "8MiB", "--devices", "host"]
    assert "another tomod" in run("tomod", "--listen", daemon.endpoint, *flags, status=1).stderr
    assert daemon.status()["devices"]
    (tmp_path / "notes").write_text("mine")
    run("tomod", "--listen", f"ipc://{tmp_path}/notes", *flags, status=1)
    assert (tmp_path / "notes").read_text() == "mine"
