"""--state: what the daemon has acknowledged outlives it."""

import fcntl
import json
import os
import resource
import shutil
import signal
import stat
import subprocess

import numpy as np
import pytest

from support import scans
from support.programs import command, run, wait_until
from support.service import ANGLES, SCAN, SETTINGS, check_volume, send_scan
from support.wire import Refused

COUNTS = (1000 * np.exp(-SCAN)).astype(np.float32)
FLAT = np.full((1, 4, 32), 1000, np.float32)


@pytest.fixture
def kept(service):
    return service.start(state=service.state, memory="4MiB")


def volume_of(client, scan, **settings):
    return client.read(client.open_job(scan, **settings))[0]


def ids(client):
    return [scan["scan"] for scan in client.call("status")["scans"]]


def rewrite(path, change, version=1):
    """Changes a record as another release would have written it."""
    record = json.loads(path.read_text().split("\n", 1)[1])
    change(record)
    text, checksum = json.dumps(record), 0xCBF29CE484222325
    for byte in text.encode():
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    path.write_text(f"tomod-state {version} {checksum:016x}\n{text}")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_scan_comes_back_with_all_that_was_said_of_it(kept, number):
    client = kept.client()
    lender = client.open_scan(COUNTS, ANGLES, flats=1)
    client.send(lender, FLAT, stack="flats")
    settings = {"filter": "hann", "pixel_size": "0.65um", "rows": "1:3", "unit": "1/mm"}
    scan = client.open_scan(
        COUNTS, flats_from=lender, name="µ", metadata={"a": [1]}, settings=settings, no_data=7
    )
    client.send(scan, COUNTS, angles_rad=list(ANGLES))
    client.call("set_shifts", scan=scan, shifts_columns=list(np.sin(ANGLES)))
    client.call("warn_scan", scan=scan, code="own", text="the beam dipped")
    client.call("end_scan", scan=scan)
    client.call("delete_scan", scan=lender)
    volume, report = client.read(client.open_job(scan))
    gone = send_scan(client)
    client.call("delete_scan", scan=gone)
    before, epoch = client.call("find_scan", scan=scan), client.welcome["epoch"]
    kept.kill(number)

    client = kept.start().client()
    assert client.welcome["epoch"] == epoch and ids(client) == [scan]
    assert client.call("find_scan", scan=scan) | {"id": 0} == before | {"id": 0}
    again, second_report = client.read(client.open_job(scan))
    assert np.array_equal(again, volume) and second_report | {"job": 0} == report | {"job": 0}
    assert "the beam dipped" in report["warnings"] and send_scan(client) == gone + 1


@pytest.mark.parametrize("kind", ["held", "streamed", "ring"])
def test_an_open_scan_goes_on(kept, kind):
    client = kept.client()
    scan = client.open_scan(SCAN, kind=kind, settings=SETTINGS, source="cam", token="abc")
    client.send(scan, SCAN[:10], angles_rad=list(ANGLES[:10]))
    client.send(scan, SCAN[10:11, :2], 10, angles_rad=[ANGLES[10]])
    client = kept.restart().client()
    found = client.call("resume_scan", source="cam")
    assert (found["scan"], found["state"], found["whole_frames"]) == (scan, "open", [[0, 10]])
    assert client.open_scan(SCAN, token="abc") == scan
    assert client.send(scan, SCAN[9:], 9, angles_rad=list(ANGLES[9:]))["lines_repeated"] == 6
    check_volume(volume_of(client, scan))


def test_a_streamed_scan_keeps_its_window(kept):
    client = kept.client()
    scan = client.open_scan(SCAN, ANGLES, kind="streamed", window_rows=2, settings=SETTINGS)
    client.open_job(scan)
    client.send(scan, SCAN[:, :2])
    client.next_slice(), client.next_slice()
    wait_until(lambda: client.call("find_scan", scan=scan)["first_row"] == 2)
    client.send(scan, SCAN[:, 2:], first_row=2)
    client = kept.restart().client()
    with pytest.raises(Refused, match="rows before 2 of the streamed scan are gone"):
        client.open_job(scan)
    check_volume(volume_of(client, scan, rows="2:4"), SCAN[:, 2:])


def test_a_source_keeps_its_flats_and_a_watcher_its_place(kept):
    client, watcher = kept.client(), kept.client()
    watcher.call("watch", name="w")
    first = client.open_scan(COUNTS, ANGLES, flats=1, source="cam")
    client.send(first, FLAT, stack="flats")
    client.call("end_scan", scan=first)
    second = send_scan(client)
    watcher.call("release_scan", scan=watcher.call("next_scan")["scan"])
    client.call("delete_scan", scan=first)
    client = kept.restart().client()
    found = client.call("resume_scan", source="cam")
    third = client.open_scan(COUNTS, ANGLES, flats_from=found["flats_from"])
    client.send(third, COUNTS)
    client.call("end_scan", scan=third)
    check_volume(volume_of(client, third, center=15.5))
    assert found["gone"] and client.call("watch", name="w")["resumed"]
    assert [client.call("next_scan").get("scan") for _ in range(3)] == [second, third, None]


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def to_folder(path):
    path.unlink()
    path.mkdir()


DAMAGE = {
    "a changed letter": (lambda s: overwrite(s / "scan-1", 60, b"#"), [2]),
    "a cut record": (lambda s: os.truncate(s / "scan-1", 100), [2]),
    "an empty record": (lambda s: os.truncate(s / "scan-1", 0), [2]),
    "a folder for a record": (lambda s: to_folder(s / "scan-1"), [2]),
    "a misplaced record": (lambda s: shutil.copy(s / "scan-2", s / "scan-1"), [2]),
    "overwritten pixels": (lambda s: overwrite(s / "pool", 5000, b"\1\2\3\4"), [2]),
    "a cut pool": (lambda s: os.truncate(s / "pool", 16384), [1]),
    "no pool": (lambda s: (s / "pool").unlink(), []),
    "a folder for the pool": (lambda s: to_folder(s / "pool"), []),
    "a bad head": (lambda s: overwrite(s / "state", 0, b"junk"), [1, 2]),
    "a later version": (lambda s: rewrite(s / "scan-1", dict, version=2), [2]),
    "a later setting": (lambda s: rewrite(s / "scan-1", lambda r: r["settings"].update(magic=1)), [2]),
    "two in one place": (
        lambda s: rewrite(s / "scan-2", lambda r: r["stacks"]["projections"].update(offset=0)),
        [1],
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_reported_and_set_aside_and_the_rest_is_served(kept, damage):
    harm, survivors = DAMAGE[damage]
    client = kept.client()
    client.call("watch", name="w")
    send_scan(client, "one"), send_scan(client, "two")
    kept.kill()
    harm(kept.state)
    client = kept.start().client()
    status = client.call("status")
    assert ids(client) == survivors and "is set aside" in kept.log()
    assert status["state"]["records_damaged"] >= 1 and any((kept.state / "damaged").iterdir())
    assert status["scans_lost"] == 2 - len(survivors) and send_scan(client) == 3
    client.call("watch", name="w")
    for scan, name in ((1, "one"), (2, "two")):
        handed = client.call("next_scan")
        assert (handed["name"], handed["state"]) == (name, "ended" if scan in survivors else "aborted")
        if scan in survivors:
            check_volume(volume_of(client, scan))
    assert kept.restart().client().call("status")["state"]["records_damaged"] == 0


def test_scans_from_before_the_machine_restarted_are_not_trusted(kept):
    client = kept.client()
    send_scan(client, "old")
    kept.kill()
    rewrite(kept.state / "state", lambda record: record.update(boot="another"))
    later = kept.start().client()
    assert ids(later) == [] and later.welcome["epoch"] != client.welcome["epoch"]
    assert "'old' is not kept: the machine has restarted" in kept.log()


def test_an_upgrade_reads_records_that_lack_fields_and_arrays(kept):
    def as_earlier(record):
        del record["scan"]["center_excluded"], record["scan"]["was_claimed"]
        del record["stacks"]["projections"]["arrays"][1:]

    client = kept.client()
    scan = send_scan(client)
    client.call("set_shifts", scan=scan, shifts_columns=[3] * len(SCAN))  # which must now count as absent
    kept.kill(signal.SIGTERM)
    rewrite(kept.state / "scan-1", as_earlier)
    check_volume(volume_of(kept.start().client(), scan))
    check_volume(volume_of(kept.restart().client(), scan))


def test_the_pool_may_grow_and_shrinks_only_when_nothing_unsaved_is_in_it(kept):
    client = kept.client()
    scan = client.open_scan(COUNTS, ANGLES, flats=1)  # its flats lie at the pool's far end
    client.send(scan, FLAT, stack="flats")
    client.send(scan, COUNTS)
    for memory, scan_bytes in (("2MiB", 3 << 20), ("8MiB", 6 << 20)):
        client = kept.restart(memory=memory).client()
        assert client.call("status")["memory"]["scan_bytes"] == scan_bytes
        check_volume(volume_of(client, scan, center=15.5))
    client.call("end_scan", scan=scan)
    assert ids(kept.restart(memory="2MiB").client()) == [] and (kept.state / "pool").stat().st_size == 2 << 20


def test_the_pool_is_reserved_and_private(service):
    service.state.mkdir(0o777)
    send_scan(service.start(state=service.state).client())
    assert (service.state / "pool").stat().st_blocks * 512 >= 32 << 20
    assert {stat.S_IMODE(path.stat().st_mode) for path in service.state.iterdir()} == {0o600}
    assert stat.S_IMODE(service.state.stat().st_mode) == 0o700


def test_a_pool_that_cannot_be_had_is_a_clear_refusal(service, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    flags = ["--listen", service.endpoint, "--devices", "host", "--memory", "8MiB", "--state"]
    assert "cannot make a pool of 8" in run("tomod", *flags, service.state, status=1, preexec_fn=limit).stderr
    assert "cannot use the folder" in run("tomod", *flags, tmp_path / "no/such", status=1).stderr
    tmp_path.chmod(0o1777)
    assert "a folder of the daemon's own" in run("tomod", *flags, tmp_path, status=1).stderr


def test_it_waits_for_whatever_still_has_the_pool(kept):
    worker = kept.client().call("status")["devices"][0]["pid"]
    with (kept.state / "pool").open() as pool:
        assert any(
            "lock:" in path.read_text() for path in kept.state.joinpath(f"/proc/{worker}/fdinfo").iterdir()
        )
        kept.kill()
        fcntl.flock(pool, fcntl.LOCK_EX)
        kept.launch()
        with pytest.raises(subprocess.TimeoutExpired):
            kept.process.wait(0.5)
        assert kept.notices.count("READY=1") == 1
    kept.wait_for("READY=1", 2)


def test_a_state_on_a_disk_works_too(service, tmp_path):
    scan = send_scan(service.start(state=tmp_path / "state").client())
    check_volume(volume_of(service.restart().client(), scan))


def test_recon_carries_on(kept, tmp_path):
    projections = scans.disc_scan(ANGLES, 2000, 32, 15.5)
    path = scans.write_exchange(tmp_path / "scan.h5", projections, ANGLES)
    client = kept.client()
    os.kill(client.call("status")["devices"][0]["pid"], signal.SIGSTOP)
    flags = ["--server", kept.endpoint, "--values", "attenuation", "--center", 15.5]
    with subprocess.Popen(command("tomoctl", "recon", path, "-o", tmp_path / "out.h5", *flags)) as recon:
        wait_until(lambda: client.call("status")["jobs"])
        client = kept.restart().client()
    assert recon.returncode == 0 and ids(client) == []
    check_volume(scans.read_volume(tmp_path / "out.h5"), projections)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.h5", "scan.h5"]
