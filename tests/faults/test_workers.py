"""Workers that die, stop or hang: the job still ends whole and right."""

import os
import signal

import numpy as np
import pytest

from support.programs import BIN, wait_until
from support.scans import disc_scan, fbp, half_turn, relative_error
from support.wire import Refused

ANGLES = half_turn(24)
ATTENUATION = disc_scan(ANGLES, 60, 32, 15.5)
WANTED = np.array([fbp(ATTENUATION[:, row], ANGLES, 15.5) for row in range(60)])
ALWAYS_CRASH, CRASH_ONCE, HANG_ONCE, ILLEGAL_ADDRESS_ONCE = range(1001, 1005)
HANGING_WIDTH, SLOW_WIDTH = 23, 24


def start_job(client, white=1000):
    counts = white * np.exp(-ATTENUATION)
    scan = client.open_scan(counts, ANGLES, settings={"center": 15.5, "white": white})
    client.send(scan, counts)
    return client.open_job(scan)


def check_whole_and_right(client, job):
    volume, report = client.read(job)
    assert max(map(relative_error, volume, WANTED)) < 1e-3 and len(volume) == len(WANTED)
    return report


def devices_once_healed(daemon, restarts):
    def healed():
        devices = daemon.status()["devices"]
        done = all(d["state"] == "ready" for d in devices) and sum(d["restarts"] for d in devices) >= restarts
        return done and devices

    return wait_until(healed, "the workers to restart")


@pytest.fixture
def start_sabotaged(start_daemon, tmp_path):
    def start(devices, *flags):
        environment = {**os.environ, "SABOTEUR_MARKER": str(tmp_path / "struck")}
        return start_daemon(
            "--worker-directory", BIN / "sabotaged", *flags, devices=devices, memory="16MiB", env=environment
        )

    return start


@pytest.mark.threads
@pytest.mark.parametrize("devices", ["host", "host,host"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_killed_or_stopped_in_mid_job(start_daemon, devices, number):
    daemon = start_daemon("--worker-timeout-s", 3, devices=devices, memory="16MiB")
    client, victim = daemon.client(), daemon.status()["devices"][0]["pid"]
    job = start_job(client)
    # The job cannot end before its first slices are acknowledged.
    wait_until(lambda: client.call("status")["jobs"][0]["slices_done"])
    os.kill(victim, number)
    check_whole_and_right(client, job)
    assert devices_once_healed(daemon, 1)[0]["pid"] != victim
    assert not os.path.exists(f"/proc/{victim}")


@pytest.mark.parametrize(
    ("devices", "fault", "said"),
    [
        ("host", CRASH_ONCE, "Aborted"),
        pytest.param("cuda:0", ILLEGAL_ADDRESS_ONCE, "illegal memory access", marks=pytest.mark.gpu),
        pytest.param("cuda:0,cuda:0", ILLEGAL_ADDRESS_ONCE, "illegal memory access", marks=pytest.mark.gpu),
    ],
)
def test_a_fault_inside_a_slab(start_sabotaged, devices, fault, said):
    daemon = start_sabotaged(devices, "--worker-timeout-s", 3, "--gpu-memory", "2GiB")
    client = daemon.client()
    check_whole_and_right(client, start_job(client, fault))
    assert said in " ".join(device.get("last_fault", "") for device in devices_once_healed(daemon, 1))
    check_whole_and_right(client, start_job(client))


def test_a_slab_that_hangs_is_noticed_while_pictures_keep_coming(start_sabotaged):
    daemon = start_sabotaged("host", "--worker-timeout-s", 3)
    client, viewer = daemon.client(), daemon.client()
    job, view = start_job(client, HANG_ONCE), viewer.call("open_view")["view"]

    def was_replaced():
        viewer.call("read_view", view=view, again=True)
        assert viewer.event()[0]["type"] == "picture"
        return "no progress for 3 s" in daemon.log()

    wait_until(was_replaced, "the worker to be replaced")
    check_whole_and_right(client, job)


@pytest.mark.parametrize(("width", "restarts"), [(HANGING_WIDTH, 1), (SLOW_WIDTH, 0)])
def test_a_picture_that_hangs_is_drawn_again_but_a_slow_one_is_waited_for(start_sabotaged, width, restarts):
    daemon = start_sabotaged("host", "--worker-timeout-s", 3)
    viewer = daemon.client()
    scan = viewer.open_scan(ATTENUATION, ANGLES, settings={"center": 15.5, "values": "attenuation"})
    viewer.send(scan, ATTENUATION)
    view = viewer.call("open_view", options={"size": width})["view"]
    viewer.call("read_view", view=view)
    header = viewer.event()[0]
    assert (header["type"], header["width"], header["frames"]) == ("picture", width, len(ANGLES))
    assert daemon.status()["devices"][0]["restarts"] == restarts
    assert daemon.log().count("a picture made no progress for 3 s") == restarts


def test_a_slab_that_keeps_killing_workers_fails_its_own_job_only(start_sabotaged):
    daemon = start_sabotaged("host")
    guilty, innocent = daemon.client(), daemon.client()
    jobs = start_job(guilty, ALWAYS_CRASH), start_job(innocent)
    with pytest.raises(Refused, match=r"device: 3 workers died on the same slices.*Aborted"):
        guilty.read(jobs[0])
    check_whole_and_right(innocent, jobs[1])
    devices_once_healed(daemon, 3)
    assert [f"restarts in {pause} s" in daemon.log() for pause in (0.1, 0.2, 0.4)] == [True] * 3


@pytest.mark.gpu
def test_gpus_by_uuid_and_the_host_together(start_daemon, gpu_daemon):
    uuid = gpu_daemon.status()["devices"][0]["uuid"]
    daemon = start_daemon("--gpu-memory", "2GiB", devices=f"cuda:0,cuda:{uuid},host", memory="16MiB")
    assert [device["name"] for device in daemon.status()["devices"]] == ["cuda:0", "cuda:0", "host"]
    client = daemon.client()
    check_whole_and_right(client, start_job(client))
