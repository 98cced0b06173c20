"""Losses and restarts, through real sockets and a real daemon. test_cutter.c has the many cases."""

import os
import signal
import subprocess
import time

import numpy as np
import pytest
import zmq

from support.feeds import ANGLES, ATTENUATION, CENTER, COUNT, DARKS, FLATS, HALF_TURN, PROJECTIONS, WANTED
from support.programs import command, wait_until
from support.scans import fbp, relative_error

ALL = range(COUNT)


def sample(density):
    return np.round(500 + 50000 * np.exp(-density * ATTENUATION)).astype(np.uint16)


def check(rig, number, density, frames=ALL):
    """That the scan is just these frames of one sample. Returns its warnings by their codes."""
    volume, report = rig.result(number)
    assert report["missing_frames"] == COUNT - len(frames), rig.log()
    if len(frames) == COUNT:
        assert relative_error(volume[0], density * WANTED) < 2e-3
    else:
        part = rig.volume(number, frames=f"{frames[0]}:{frames[0] + 8}", weighting="uniform")[0]
        shown = slice(frames[0], frames[0] + 8)
        wanted = fbp(ATTENUATION[shown, 0], ANGLES[shown], CENTER)
        assert np.corrcoef(part.ravel(), wanted.ravel())[0, 1] > 0.99
    return dict(zip(report["warning_codes"], report["warnings"], strict=True))


def wait_for_frames(rig, count):
    def has_them():
        scans = rig.daemon.status()["scans"]
        return scans and scans[-1]["lines_stored"] == 3 * count

    wait_until(has_them, f"{count} frames")


def kill_and_restart(rig, flags, frames_stored):
    wait_for_frames(rig, frames_stored)
    with rig.daemon.client() as client:
        wait_until(lambda: client.call("resume_scan", source="mine")["has_whole_flats"], "the means")
    rig.feed.kill()
    rig.feed.wait()
    # Frames that are sent before the sender has seen the cut would be lost with it.
    wait_until(lambda: not rig.socket.poll(0, zmq.POLLOUT), "the cut")
    rig.start(f"{HALF_TURN} --source mine {flags}")


@pytest.mark.parametrize("flats_between", [True, False])
@pytest.mark.parametrize(
    ("kept", "lacks"), [(range(20, 60), "0:20"), (range(1, 60), "0"), (range(35), "35:60")]
)
def test_a_scan_without_its_head_or_tail_stays_short_and_says_so(rig, kept, lacks, flats_between):
    rig.start(f"{HALF_TURN} --count 3")
    for density, frames in [(1, ALL), (0.5, kept), (0.25, ALL)]:
        if flats_between or density == 1:
            rig.calibrate()
        rig.send(2, sample(density), frames)
    rig.finish()
    assert check(rig, 2, 0.5, kept)["projections_lost"] == f"the scan lacks projections {lacks}"
    assert check(rig, 1, 1) == check(rig, 3, 0.25) == {}


@pytest.mark.parametrize("evidence", ["flats", "name", "text"])
def test_one_scans_head_is_not_joined_to_the_next_ones_tail(rig, evidence):
    rig.start(f"{HALF_TURN}" + " --name s{number}{sample}" * (evidence == "name"))
    for name, frames in [("a", ALL), ("b", range(30)), ("c", range(32, 60))]:
        if evidence == "flats" or name == "a":
            rig.calibrate()
        rig.send(2, PROJECTIONS, frames, **{} if evidence == "flats" else {"sample": name})
    wait_for_frames(rig, 28)
    rig.feed.terminate()
    log = rig.finish()
    assert [log.count(f"with {count} of 60") for count in (60, 30, 28)] == [1, 1, 1]
    if evidence != "name":
        assert "scan_cut" in check(rig, 2, 1, range(30)) and "scan_cut" in check(rig, 3, 1, range(32, 60))


def test_a_long_list_of_losses_is_whole(rig):
    rig.start("--projections 900 --angles 0:180 --center 20.5 --count 1 --idle-s 2")
    rig.calibrate()
    rig.send(2, PROJECTIONS, range(0, 900, 2))
    rig.finish()
    lists = [text.split()[4] for text in rig.result()[1]["warnings"] if "lacks" in text]
    assert "".join(lists) == ",".join(map(str, range(1, 900, 2)))


@pytest.mark.parametrize("value", [lambda i: i, lambda i: f"12:00:{i // 9:02}"], ids=["counter", "clock"])
def test_a_name_that_changes_all_the_time_soon_cuts_no_more(rig, value):
    rig.start(f"{HALF_TURN} --name s{{number}}{{stamp}}")
    rig.calibrate()
    for number in range(3 * COUNT):
        rig.send(2, PROJECTIONS, [number], stamp=value(number))
    wait_until(lambda: rig.log().count("with 60 of 60") >= 2, "two whole scans")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_feed_finds_its_own_flats_by_its_endpoints_and_no_others(rig, stop):
    rig.start(HALF_TURN)
    rig.calibrate()
    rig.send(2, PROJECTIONS)
    wait_until(lambda: "has ended" in rig.log())
    rig.feed.send_signal(stop)
    rig.feed.wait()
    wait_until(lambda: not rig.socket.poll(0, zmq.POLLOUT), "the cut")
    with zmq.Context.instance().socket(zmq.PUSH) as other:
        other.bind(f"ipc://{rig.folder}/other")
        rig.start(f"{HALF_TURN} --count 1 --name other", ["other"])
        own, rig.socket = rig.socket, other
        rig.send(2, PROJECTIONS)
        assert "no flats came" in rig.finish()
        rig.socket = own
    rig.start(f"{HALF_TURN} --count 2")
    rig.send(2, sample(0.5))
    rig.calibrate()
    rig.send(2, sample(0.25))
    rig.finish()
    assert list(check(rig, 2, 0.5)) == ["flats_recovered"] and check(rig, 3, 0.25) == {}


@pytest.mark.threads
@pytest.mark.parametrize("lost", [0, 7])
def test_a_killed_feed_goes_on_with_its_open_scan(rig, lost):
    rig.start(f"{HALF_TURN} --source mine")
    rig.calibrate()
    rig.send(2, PROJECTIONS, range(COUNT + 25))
    kill_and_restart(rig, "--count 2", 25)
    rig.send(2, PROJECTIONS, range(COUNT + 25 + lost, 3 * COUNT))
    rig.finish()
    warnings = check(rig, 2, 1, [*range(25), *range(25 + lost, COUNT)])
    assert f"during this scan, and {lost} frames" in warnings["feed_restarted"]
    assert warnings.get("projections_lost") == ("the scan lacks projections 25:32" if lost else None)
    assert list(check(rig, 3, 1)) == ["flats_recovered"]


@pytest.mark.parametrize(
    ("frames", "name", "lost"),
    [(range(45, 60), "a", 45), (range(25, 60), "b", 25), (range(145, 180), "a", 85), (ALL, "a", 0)],
    ids=["long gap", "other text", "later numbers", "from the start"],
)
def test_a_killed_feed_does_not_go_on_with_a_later_scan(rig, frames, name, lost):
    rig.start(f"{HALF_TURN} --source mine")
    rig.calibrate()
    rig.send(2, PROJECTIONS, range(25), sample="a")
    kill_and_restart(rig, "", 25)
    rig.send(2, sample(0.5), frames, sample=name)
    wait_for_frames(rig, len(frames))
    rig.feed.terminate()
    rig.finish()
    assert "35 frames" in check(rig, 1, 1, range(25))["feed_restarted"]
    later = check(rig, 2, 0.5, range(frames[0] % COUNT, COUNT))
    assert f"before this scan, and {lost} frames" in later["feed_restarted"] if lost else len(later) == 1


def test_a_scan_whose_means_died_with_the_feed_is_made_again(rig):
    rig.start(f"{HALF_TURN} --source mine --count 1")
    rig.calibrate()
    rig.send(2, PROJECTIONS)
    rig.finish()
    wait_until(lambda: not rig.socket.poll(0, zmq.POLLOUT), "the cut")
    metadata = rig.result()[1]["metadata"]
    shape = {"frames": COUNT, "rows": 3, "columns": 42, "pixel_type": "uint16", "flats": 1, "darks": 1}
    with rig.daemon.client() as client:
        client.call("open_scan", source="mine", metadata=metadata, **shape)
    rig.start(f"{HALF_TURN} --source mine --count 1")
    rig.send(2, sample(0.5), range(2, COUNT))
    rig.finish()
    assert "before this scan, and 2 frames" in check(rig, 2, 0.5, range(2, COUNT))["feed_restarted"]


def test_a_second_feed_with_the_same_source_leaves_the_firsts_scan_alone(rig):
    rig.start(f"{HALF_TURN} --source mine --count 1")
    rig.calibrate()
    rig.send(2, PROJECTIONS, range(25))
    wait_for_frames(rig, 25)
    flags = f"--server {rig.daemon.endpoint} --connect ipc://{rig.folder}/b --source mine {HALF_TURN}"
    with subprocess.Popen(
        command("tomoctl", "feed", *flags.split()), stderr=subprocess.PIPE, text=True
    ) as second:
        lines = [second.stderr.readline(), second.stderr.readline()]
        second.terminate()
    rig.send(2, PROJECTIONS, range(25, COUNT))
    rig.finish()
    assert "another feed has the source 'mine'" in lines[0] and check(rig, 1, 1) == {}


@pytest.mark.threads
def test_a_daemon_with_state_that_is_killed_costs_no_frame(rig, start_daemon, tmp_path):
    def restart():
        rig.daemon.process.kill()
        rig.daemon.process.wait()
        rig.daemon = start_daemon(
            "--listen", rig.daemon.endpoint, "--state", tmp_path / "state", memory="16MiB"
        )

    restart()
    rig.start(f"{HALF_TURN} --count 3 --idle-s 60")
    rig.calibrate()
    rig.send(2, PROJECTIONS, range(25))
    wait_for_frames(rig, 25)
    rig.daemon.process.send_signal(signal.SIGSTOP)
    rig.send(2, PROJECTIONS, range(25, 2 * COUNT))
    restart()
    rig.send(2, PROJECTIONS, range(2 * COUNT, 3 * COUNT))
    assert "not stored" not in rig.finish()
    assert [check(rig, number, 1) for number in (1, 2, 3)] == [{}, {}, {}]
    assert len(rig.daemon.status()["scans"]) == 3


def test_what_a_publisher_drops_while_the_feed_is_held_up_may_be_a_whole_scan(rig):
    rig.socket.close()
    rig.socket = zmq.Context.instance().socket(zmq.XPUB)
    rig.socket.bind(f"ipc://{rig.folder}/pub")
    rig.start(f"{HALF_TURN} --socket sub --count 3", ["pub"])
    rig.socket.recv()
    rig.calibrate()
    rig.send(2, PROJECTIONS, [*ALL, *range(30)])
    wait_for_frames(rig, 30)
    rig.feed.send_signal(signal.SIGSTOP)
    os.waitpid(rig.feed.pid, os.WUNTRACED)  # its other threads run on until one has taken the signal
    rig.send(2, sample(0.5), range(33, 60))
    time.sleep(1)
    rig.feed.send_signal(signal.SIGCONT)
    wait_for_frames(rig, 27)
    rig.feed.terminate()
    rig.finish()
    assert "scan_cut" in check(rig, 2, 1, range(30)) and "scan_cut" in check(rig, 3, 0.5, range(33, 60))


@pytest.mark.parametrize(("kind", "kept"), [(0, "flats"), (1, "darks")])
def test_a_restarted_feed_borrows_only_what_has_not_come_again(rig, kind, kept):
    rig.start(f"{HALF_TURN} --source mine")
    rig.send(0, DARKS if kind else DARKS * 9)
    rig.send(1, FLATS // 2 if kind else FLATS)
    rig.send(2, PROJECTIONS, range(COUNT + 25))
    kill_and_restart(rig, "--count 1", 25)
    rig.send(kind, FLATS if kind else DARKS)
    rig.send(2, PROJECTIONS)
    wait_for_frames(rig, COUNT)
    rig.check(3)
    assert f"so the {kept} are those" in check(rig, 3, 1)["flats_recovered"]


def test_a_scan_that_lacks_most_of_its_frames_keeps_the_rest(client):
    scan = client.open_scan(PROJECTIONS, ANGLES, settings={"white": 50500, "center": CENTER})
    client.send(scan, PROJECTIONS[45:], 45)
    client.call("end_scan", scan=scan)
    _, report = client.read(client.open_job(scan))
    assert report["missing_frames"] == 45 and report["left_out"]["projections"] == []
