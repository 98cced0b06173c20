"""tomoctl save writes each scan exactly once, whatever happens to it or to the daemon."""

import os
import resource
import signal

import pytest

from support import scans
from support.programs import run, wait_until
from support.service import ANGLES, SCAN, Save, check_volume, send_scan

LARGE = scans.disc_scan(ANGLES, 80, 32, 15.5)  # 240 KiB


def watcher(client):
    (found,) = [holder for holder in client.call("status")["holders"] if holder["role"] == "watcher"]
    return found


def small_files():
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, -1))


@pytest.mark.parametrize("flags", [[], ["--existing"]])
def test_it_takes_up_where_it_stopped(service, tmp_path, flags):
    client = service.start(state=service.state).client()
    with Save(service.endpoint, tmp_path, *flags) as save:
        send_scan(client, "a")
        save.wait_for("wrote")
    send_scan(client, "b")
    client = service.restart().client()
    send_scan(client, "c")
    with Save(service.endpoint, tmp_path / "." / ".." / tmp_path.name, *flags) as save:
        send_scan(client, "d")
        save.wait_for("d.h5")
        assert save.written() == ["a", "b", "c", "d"]


def test_existing_still_brings_what_the_first_save_passed_over(service, tmp_path):
    client = service.start().client()
    send_scan(client, "before")
    with Save(service.endpoint, tmp_path, "--count", 1) as save:
        send_scan(client, "after")
        assert save.process.wait(60) == 0
    with Save(service.endpoint, tmp_path, "--existing", "--count", 1) as save:
        assert save.process.wait(60) == 0 and save.written() == ["after", "before"]


def test_a_death_between_the_write_and_the_release_writes_nothing_twice(service, tmp_path):
    client = service.start(state=service.state).client()
    client.call("watch", name=f"save {tmp_path}/{{name}}.h5")
    send_scan(client, "twin"), send_scan(client, "twin", 2)
    client.call("next_scan"), client.call("next_scan")
    unreleased = (service.state / "watchers").read_bytes()
    with Save(service.endpoint, tmp_path, "--count", 1) as save:
        assert save.process.wait(60) == 0
    service.kill()
    (service.state / "watchers").write_bytes(unreleased)
    with Save(service.start().endpoint, tmp_path, "--count", 1) as save:
        assert save.process.wait(60) == 0 and "already" in save.log()
        assert save.written() == ["twin", "twin_2"]
    check_volume(scans.read_volume(tmp_path / "twin_2.h5") / 2)


def test_a_failed_write_is_tried_again(service, tmp_path):
    client = service.start().client()
    with Save(service.endpoint, tmp_path, preexec_fn=small_files) as save:
        send_scan(client, "a"), send_scan(client, "b")
        save.wait_for("is not saved yet", 2)
        resource.prlimit(save.process.pid, resource.RLIMIT_FSIZE, (-1, -1))
        save.wait_for("wrote", 2)
        save.process.terminate()
        assert save.process.wait(60) == 0 and sorted(os.listdir(tmp_path)) == ["a.h5", "b.h5"]


def test_with_count_a_failed_write_counts_and_its_scan_stays(service, tmp_path):
    client = service.start().client()
    with Save(service.endpoint, tmp_path, "--count", 1, preexec_fn=small_files) as save:
        send_scan(client, "a")
        assert save.process.wait(60) == 1 and "it stays for the next save" in save.log()
    with Save(service.endpoint, tmp_path, "--count", 1) as save:
        assert save.process.wait(60) == 0 and save.written() == ["a"]


def test_one_that_is_away_keeps_scans_until_the_space_is_needed_and_then_names_them(service, tmp_path):
    client = service.start(memory="1MiB").client()
    with Save(service.endpoint, tmp_path) as save:
        pass
    send_scan(client, "s0", projections=LARGE)
    wait_until(lambda: watcher(client)["state"] == "away")
    for number in range(1, 5):
        send_scan(client, f"s{number}", projections=LARGE)
    assert client.call("status")["scans_lost"] == 2
    with Save(service.endpoint, tmp_path, "--count", 5) as save:
        assert save.process.wait(60) == 1 and save.written() == ["s2", "s3", "s4"]
        assert "'s0' is not saved: scan 1 is lost" in save.log() and "2 of 5" in save.log()
    run("tomoctl", "save", "--server", service.endpoint, "-o", tmp_path / "{name}.h5", "--forget")
    assert client.call("status")["holders"] == []


@pytest.mark.parametrize("has_state", [True, False])
def test_a_daemon_dies_in_mid_job(service, tmp_path, has_state):
    client = service.start(state=service.state if has_state else "").client()
    os.kill(client.call("status")["devices"][0]["pid"], signal.SIGSTOP)
    with Save(service.endpoint, tmp_path, "--count", 2) as save:
        send_scan(client, "a")
        wait_until(lambda: client.call("status")["jobs"])
        send_scan(service.restart().client(), "b")
        assert save.process.wait(60) == (not has_state) and save.written() == ["a", "b"][not has_state :]
        assert ("'a' is not saved: it is lost" in save.log()) == (not has_state)


def test_a_daemon_that_is_stopping_lets_it_finish(service, tmp_path):
    client = service.start(stop_timeout_s=86400, client_timeout_s=86400).client()
    with Save(service.endpoint, tmp_path) as save:
        save.process.send_signal(signal.SIGSTOP)
        for name in "abcd":
            send_scan(client, name)
        service.begin_to_stop()
        save.process.send_signal(signal.SIGCONT)
        assert service.process.wait(60) == 0 and save.written() == list("abcd")


def test_a_second_save_to_the_same_output_takes_over(service, tmp_path):
    client = service.start().client()
    with Save(service.endpoint, tmp_path) as first, Save(service.endpoint, tmp_path, "--count", 1) as second:
        send_scan(client, "a")
        assert first.process.wait(60) == 1 and "has taken over" in first.log()
        assert second.process.wait(60) == 0 and second.written() == ["a"]


def test_it_says_why_a_ring_is_not_written(service, tmp_path):
    service.start().client().open_scan(SCAN, kind="ring", name="endless")
    with Save(service.endpoint, tmp_path) as save:
        save.wait_for("nothing is written for scan 1 'endless': it is a ring")
