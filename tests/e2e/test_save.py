"""tomoctl save, and the watching that it is built on."""

import signal
import subprocess

import pytest

from support.programs import command, run
from support.scans import disc_scan, fbp, half_turn, read_volume, relative_error
from support.wire import Refused

ANGLES = half_turn(16)
SCAN = disc_scan(ANGLES, 2, 24, 11.5)
WANTED = fbp(SCAN[:, 0], ANGLES, 11.5)


@pytest.fixture
def start_save(tmp_path):
    processes = []

    def start(daemon, *flags):
        arguments = [
            "save",
            "--server",
            daemon.endpoint,
            "-o",
            tmp_path / "{name}.h5",
            "--center",
            11.5,
            *flags,
        ]
        processes.append(subprocess.Popen(command("tomoctl", *arguments), stderr=subprocess.PIPE, text=True))
        assert "waiting for scans" in processes[-1].stderr.readline()
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def feed(client, name, scale=1, values="attenuation"):
    scan = client.open_scan(SCAN, ANGLES, name=name, settings={"values": values})
    client.send(scan, scale * SCAN)
    client.call("end_scan", scan=scan)


def test_a_batch_of_200_loses_none_when_it_lags(start_daemon, start_save, tmp_path):
    daemon = start_daemon("--client-timeout-s", 600, "--slice-memory", "896KiB", memory="1MiB")
    save, client = start_save(daemon, "--count", 200), daemon.client()
    save.send_signal(signal.SIGSTOP)
    refusals = 0
    for number in range(200):
        while True:
            try:
                feed(client, f"s{number}", number + 1)
                break
            except Refused as refusal:
                assert refusal.code in ("no_memory", "again")  # the second, just as a job lets go of its scan
                refusals += 1
                save.send_signal(signal.SIGCONT)
    save.communicate(timeout=200)
    assert save.returncode == 0 and refusals > 0
    for number in range(200):
        assert relative_error(read_volume(tmp_path / f"s{number}.h5")[0], (number + 1) * WANTED) < 1e-3


@pytest.mark.threads
def test_it_survives_failed_scans_and_keeps_names_as_text(start_daemon, start_save, tmp_path):
    daemon = start_daemon(memory="8MiB")
    client = daemon.client()
    feed(client, "before")
    save = start_save(daemon, "--count", 6)
    client.open_scan(SCAN, ANGLES, name="still open")
    feed(client, "no flats", values="counts")
    client.call("abort_scan", scan=client.open_scan(SCAN, ANGLES, name="lost"), reason="no beam")
    for name in ("../up\n$(x)", "twin", "twin", ""):
        feed(client, name)
    said = save.communicate(timeout=120)[1]
    assert save.returncode == 1
    assert "'no flats' is not saved" in said and "no beam" in said and "2 of 6 scans were not saved" in said
    assert {path.name for path in tmp_path.iterdir()} == {
        "_._up_$(x).h5",
        "twin.h5",
        "twin_2.h5",
        "scan_8.h5",
    }


def test_existing_scans_on_request_and_a_clean_end(start_daemon, start_save, tmp_path):
    daemon = start_daemon(memory="8MiB")
    feed(daemon.client(), "before")
    save = start_save(daemon, "--existing")
    assert "wrote" in save.stderr.readline()
    save.terminate()
    assert save.wait(60) == 0
    assert relative_error(read_volume(tmp_path / "before.h5")[0], WANTED) < 1e-3


def test_a_dot_in_a_name_does_not_choose_the_format(start_daemon, start_save, tmp_path):
    daemon = start_daemon(memory="8MiB")
    save = start_save(daemon, "--count", 1, "-o", tmp_path / "{name}")
    feed(daemon.client(), "load_0.5")
    assert save.wait(60) == 0 and (tmp_path / "load_0.5/slice_00001.tif").exists()


def test_it_carries_on_after_the_daemon_restarts(start_daemon, start_save, tmp_path):
    first = start_daemon(memory="8MiB")
    save = start_save(first, "--count", 1)
    first.process.kill()
    first.process.wait()
    feed(start_daemon("--listen", first.endpoint, memory="8MiB").client(), "after")
    assert "the daemon is back" in save.communicate(timeout=120)[1]
    assert (tmp_path / "after.h5").exists()


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("one.h5", "needs {name} or {id}"),
        ("{nam}.h5", "not '{nam}.h5'"),
        ("no/{id}.h5", "cannot write no/0.h5"),
    ],
)
def test_a_bad_pattern_is_refused_at_once(daemon, tmp_path, pattern, said):
    assert (
        said
        in run("tomoctl", "save", "--server", daemon.endpoint, "-o", pattern, status=1, cwd=tmp_path).stderr
    )


def test_in_parts(daemon, start_save, tmp_path):
    save = start_save(daemon, "--count", 1, "--parts")
    feed(daemon.client(), "a")
    assert save.wait() == 0
    assert relative_error(read_volume(tmp_path / "a.h5")[0], WANTED) < 2e-4
    assert [len(list(folder.iterdir())) for folder in tmp_path.glob("*.parts-*")] == [2]
