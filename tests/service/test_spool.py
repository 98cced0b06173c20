"""--spool: a disk takes the scans that have no room in the pool."""

import resource
import time

import numpy as np
import pytest

from support import scans
from support.programs import wait_until
from support.service import ANGLES, SETTINGS, Save, check_volume, send_scan
from support.volumes import open_volume
from support.wire import Refused

LARGE = scans.disc_scan(ANGLES, 80, 32, 15.5)  # 240 KiB, so that the pool holds three


@pytest.fixture
def spooling(service, tmp_path_factory):
    service.spool = tmp_path_factory.mktemp("spool") / "spool"
    service.configure(memory="1MiB", spool=service.spool.parent)
    return service


def spooled(client):
    return [scan["scan"] for scan in client.call("status")["scans"] if scan["spooled"]]


@pytest.mark.threads
@pytest.mark.parametrize("devices", ["host", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_a_scan_of_four_times_the_pool_gives_the_same_volume(start_daemon, tmp_path, devices):
    """With all that needs the whole scan: its centre, the checks, and the choice of a ring filter."""
    angles = scans.half_turn(128)
    counts = (30000 * np.exp(-scans.disc_scan(angles, 128, 128, 65.2) / 2)).astype(np.uint16)
    counts[40] = 0
    flats = np.full((2, 128, 128), 30000, np.uint16)
    results = []
    for memory, flags in (("1MiB", ["--spool", tmp_path]), ("32MiB", [])):
        client = start_daemon(*flags, "--gpu-memory", "2GiB", devices=devices, memory=memory).client()
        scan = client.open_scan(counts, angles, flats=2)
        client.send(scan, flats, stack="flats")
        for index in range(len(counts)):
            client.send(scan, counts[index : index + 1], index)
        client.call("end_scan", scan=scan)
        assert spooled(client) == [scan] * len(flags[:1])
        results.append(client.read(client.open_job(scan, rings="auto")))
        client.call("read_view", view=client.call("open_view", scan=scan)["view"])
        results.append(client.event()[1][0])
    (volume, report), picture, (wanted, wanted_report), wanted_picture = results
    assert counts.nbytes == 4 << 20 and abs(report["settings"]["center"] - 65.2) < 0.3
    assert np.array_equal(volume, wanted) and picture == wanted_picture
    assert (
        report["settings"] == wanted_report["settings"]
        and report["warnings"] == wanted_report["warnings"] != []
    )


@pytest.mark.parametrize("devices", ["host", pytest.param("cuda:0", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(("flag", "memory"), [("--spool", "1MiB"), ("--state", "32MiB")])
def test_masks_and_views_work_on_a_disk_which_a_gpu_cannot_pin(start_daemon, tmp_path, devices, flag, memory):
    angles = scans.half_turn(64)
    projections = scans.disc_scan(angles, 64, 128, 63.5).astype(np.float32)
    mask = (np.random.default_rng(1).random((64, 128, 128)) < 0.7).astype(np.uint8)
    results = []
    for size, flags in ((memory, [flag, tmp_path / "disk"]), ("32MiB", [])):
        (tmp_path / "disk").mkdir(0o700, exist_ok=True)
        daemon = start_daemon(*flags, "--gpu-memory", "2GiB", devices=devices, memory=size)
        client = daemon.client()
        scan = client.open_scan(projections, angles, settings={"values": "attenuation", "center": 63.5})
        client.send(scan, projections)
        client.call("end_scan", scan=scan)
        mask_scan = open_volume(client, mask)
        assert len(spooled(client)) == 2 * ("--spool" in flags)
        for settings in ({"output_type": "float16"}, {"method": "sirt", "iterations": 2}):
            job = client.call("open_job", scan=scan, mask_from=mask_scan, settings=settings)["job"]
            client.call("read_job", job=job)
            volume = client.read(job)[0]
            assert volume.any() and not volume[mask == 0].any()
            results.append(volume)
        client.call("read_view", view=client.call("open_view", scan=scan)["view"])
        results.append(np.frombuffer(client.event()[1][0], np.float32))
        assert daemon.status()["devices"][0]["restarts"] == 0
    for found, wanted in zip(results[:3], results[3:], strict=True):
        assert scans.relative_error(found.astype(np.float32), wanted.astype(np.float32)) < 1e-3


@pytest.mark.threads
def test_unsaved_scans_move_there_outlive_the_daemon_and_leave_once_saved(spooling, tmp_path):
    client = spooling.start(state=spooling.state).client()
    client.call("watch", name=f"save {tmp_path}/{{name}}.h5")
    for number in range(2):
        send_scan(client, f"s{number}", number + 1, LARGE)
    time.sleep(0.6)  # a scan is left alone for 0.5 s after its last frame
    assert not spooled(client)
    third = client.open_scan(LARGE, ANGLES, name="s2", settings=SETTINGS)
    # The newest that has ended moves unasked, so that the next scan finds room.
    assert wait_until(lambda: spooled(client)) == [2]
    client.send(third, 3 * LARGE)
    client.call("end_scan", scan=third)
    for number in range(3, 10):
        send_scan(client, f"s{number}", number + 1, LARGE)
    client = spooling.restart().client()
    with Save(spooling.endpoint, tmp_path, "--count", 10) as save:
        assert save.process.wait(100) == 0
    for number in range(10):
        check_volume(scans.read_volume(tmp_path / f"s{number}.h5") / (number + 1), LARGE)
    client.call("delete_scan", scan=10)
    wait_until(lambda: spooling.spool.stat().st_size == 0, "the disk to have its space back")
    assert client.call("status")["scans_lost"] == 0


def fill(client):
    sent = []
    with pytest.raises(Refused) as refusal:
        while len(sent) < 50:
            sent.append(send_scan(client, scale=len(sent) + 1, projections=LARGE))
    return sent, refusal.value


@pytest.mark.parametrize(
    ("cause", "said"), [("limit", "of its spool_limit, 1"), ("disk", "the spool's disk cannot take")]
)
def test_a_full_spool_is_a_clear_refusal_that_harms_no_scan(spooling, cause, said):
    client = spooling.start(spool_limit="1MiB" if cause == "limit" else "1GiB").client()
    if cause == "disk":
        resource.prlimit(spooling.process.pid, resource.RLIMIT_FSIZE, (1 << 20, -1))
    client.call("watch")
    sent, refusal = fill(client)
    while refusal.code == "again":
        more, refusal = fill(client)
        assert not more
    assert len(sent) == 7 and refusal.code == "no_memory" and said in str(refusal)
    assert spooling.spool.stat().st_size <= 1 << 20
    for scan in sent:
        check_volume(client.read(client.open_job(scan))[0] / scan, LARGE)
        client.call("release_scan", scan=scan)
    send_scan(client, projections=LARGE)


def test_a_watcher_that_is_away_loses_scans_only_when_the_spool_is_full_too(spooling):
    with spooling.start(spool_limit="1MiB").client() as watcher:
        watcher.call("watch", name="w")
    client = spooling.client()
    wait_until(lambda: client.call("status")["clients"] == 1)
    for _ in range(7):
        send_scan(client, projections=LARGE)
    assert client.call("status")["scans_lost"] == 0
    send_scan(client, projections=LARGE)
    assert client.call("status")["scans_lost"] == 1
