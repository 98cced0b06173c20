"""Workers, the daemon, the feed and save are killed and frozen at random, and every volume is checked.

TOMOD_CHAOS=FAULTS:SEED makes each run longer. With -s it prints its counts.
"""

import itertools
import json
import os
import re
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import h5py
import numpy as np
import pytest

from support.beamline import ANGLES, CENTER, FRAMES, Beamline, attenuation_of, sample_in
from support.scans import fbp, relative_error
from support.wire import Client

FAULTS, SEED = map(int, os.environ.get("TOMOD_CHAOS", "8:1").split(":"))
# One frame of another sample, or at a wrong angle, makes several times this.
SAME = 2e-4


@pytest.fixture(params=["counting", "labelled"])
def beamline(request):
    with tempfile.TemporaryDirectory(prefix="tomod-test-") as folder:
        state, labelled = Path("/dev/shm") / Path(folder).name, request.param == "labelled"
        made = Beamline(Path(folder), state, 2 * SEED + labelled, labelled)
        yield made
        made.close()
        shutil.rmtree(state, ignore_errors=True)
        if kept := os.environ.get("TOMOD_CHAOS_LOGS"):
            shutil.copytree(
                folder, Path(kept) / request.param, ignore=shutil.ignore_patterns("*.sock*", "detector")
            )


def read_output(path):
    with h5py.File(path) as file:
        return file["exchange/data"][()], json.loads(file["process/tomod/report"][()])


def frames_reported_lost(report):
    lost = set()
    for code, text in zip(report["warning_codes"], report["warnings"], strict=True):
        for first, end in re.findall(r"(\d+)(?::(\d+))?", text.rsplit(" ", 1)[-1]) * (
            code == "projections_lost"
        ):
            lost |= set(range(int(first), int(end or int(first) + 1)))
    return lost


def true_volume(client, sample, frames):
    attenuation = attenuation_of(sample).astype(np.float32)
    if len(frames) == FRAMES:
        return [fbp(attenuation[:, row], ANGLES, CENTER) for row in range(4)]
    scan = client.open_scan(attenuation, ANGLES)
    for frame in frames:
        client.send(scan, attenuation[frame : frame + 1], frame)
    client.call("end_scan", scan=scan)
    return client.read(client.open_job(scan, values="attenuation", center=CENTER, checks="none"))[0]


def run(beamline):
    daemon, save = beamline.parts["daemon"], beamline.parts["save"]
    beamline.run_until(lambda: daemon.life and "waiting for scans" in save.log(), shooting=False)
    beamline.run_until(lambda: "wrote" in save.log())
    for _ in range(FAULTS):
        beamline.strike()
    # Until a sample from after the last fault is saved, and then all that the detector has sent.
    beamline.run_until(lambda: not beamline.frozen)
    calm = len(beamline.sent) + 2 * FRAMES
    beamline.run_until(lambda: len(beamline.sent) >= calm)
    beamline.finish_sample()
    last, seen = max(beamline.sent)[0], {}

    def has_last():
        for path in set(beamline.volumes.glob("*.h5")) - set(seen):
            seen[path] = sample_in(read_output(path)[0])
        return last in seen.values()

    beamline.run_until(has_last, shooting=False)
    with Client(beamline.endpoint) as client:
        beamline.run_until(
            lambda: not any(each["scans"] for each in client.call("status")["holders"]), shooting=False
        )
        return client.call("status")


@pytest.mark.threads
@pytest.mark.timeout(300 + 10 * FAULTS)
def test_no_scan_is_mixed_lost_or_written_twice(beamline, client):
    status = run(beamline)
    counts, tokens, saved, owned_up = Counter(), set(), set(), Counter()
    for path in sorted(beamline.volumes.glob("*.h5")):
        volume, report = read_output(path)
        sample, lost = sample_in(volume), frames_reported_lost(report)
        frames = sorted(set(range(FRAMES)) - lost)
        assert len(lost) == report["missing_frames"], (path, report["warnings"])
        error = max(map(relative_error, volume, true_volume(client, sample, frames)))
        assert error < SAME, (path, sample, report["warnings"])
        places = {(sample, frame) for frame in frames}
        assert report["scan_token"] not in tokens and not places & saved, (path, "is written twice")
        tokens.add(report["scan_token"])
        saved |= places
        owned_up[sample] += sum(
            map(int, re.findall(r"(\d+) frames are known to be lost", str(report["warnings"])))
        )
        counts.update(
            ["volumes", "short volumes" if lost else "whole volumes", *set(report["warning_codes"])]
        )

    # All that is missing was the last that some killed feed was sent.
    by_feed = defaultdict(list)
    for place, life in beamline.sent.items():
        by_feed[life].append(place)
    for life, places in by_feed.items():
        lost = [place for place in places if place not in saved]
        assert lost == (places[len(places) - len(lost) :] if life in beamline.killed_feeds else []), life
    samples = {sample for sample, _ in beamline.sent}
    # Where numbers count on, the next report also owns up to whole samples.
    for earlier, later in itertools.pairwise(sorted(owned_up)):
        assert beamline.labelled or owned_up[later] >= FRAMES * (later - earlier - 1), later
    counts["samples"], counts["frames"] = len(samples), len(beamline.sent)
    counts["frames that died with a feed"] = len(beamline.sent) - len(saved)
    counts["samples that died with a feed"] = len(samples - {sample for sample, _ in saved})
    print(f"\nseed {SEED}: {dict(sorted(beamline.faults.items()))}\n{dict(counts)}")
    assert status["scans_lost"] == 0
    unsaved = set(re.findall(r"scan (\d+) .* is not saved: (.*)", beamline.parts["save"].log()))
    assert all("the feed died as it opened the scan" in reason for _, reason in unsaved), unsaved
    assert len(unsaved) <= len(beamline.killed_feeds)
    for part in beamline.parts.values():
        assert not re.search("Sanitizer|runtime error|set aside|Assertion", part.log())
    assert [path.name for path in beamline.volumes.iterdir() if path.suffix != ".h5"] == []
