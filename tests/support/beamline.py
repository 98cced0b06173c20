"""A detector, a feed, a daemon and a save, with seeded faults. Whatever ends is started again."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
import zmq

from support.programs import PATIENCE_S, command
from support.scans import disc_sinogram, half_turn

FRAMES, COLUMNS, CENTER = 60, 32, 15.5
ANGLES = half_turn(FRAMES)
FLAT = np.full((4, COLUMNS), 1000, np.float32)
DIGITS = 40
FRAME_EVERY_S = 0.004
# The longest freeze outlasts every part's patience.
TIMEOUT_S = 2
SIGNALS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP, "stopped": signal.SIGTERM}


def attenuation_of(sample):
    """[frame, row, column]. Three rods on the axis spell its number. The last row has discs of its own."""
    random = np.random.default_rng(sample)
    rod = disc_sinogram(ANGLES, COLUMNS, CENTER, [(0.01, 0, 0, 0.3)])
    discs = [(random.uniform(0.02, 0.08), *random.uniform(-0.25, 0.25, 2), 0.1) for _ in range(3)]
    levels = [1, 1 + sample % DIGITS / 10, 1 + sample // DIGITS / 10]
    return np.stack([*(level * rod for level in levels), disc_sinogram(ANGLES, COLUMNS, CENTER, discs)], 1)


def sample_in(volume):
    unit, low, high = volume[:3, 15:17, 15:17].mean((1, 2))
    return round(10 * (low / unit - 1)) + DIGITS * round(10 * (high / unit - 1))


class Part:
    """One of the programs. `life` counts its starts."""

    def __init__(self, log_path, *arguments):
        self.log_path, self.arguments = log_path, arguments
        self.process, self.life, self.start_at = None, 0, 0

    def keep_running(self, pause_s):
        if self.process and self.process.poll() is not None:
            self.process, self.start_at = None, time.monotonic() + pause_s
        if not self.process and time.monotonic() >= self.start_at:
            self.life += 1
            with self.log_path.open("a") as log:
                print(f"---- start {self.life}", file=log, flush=True)
                self.process = subprocess.Popen(command(*self.arguments), stderr=log)

    def log(self):
        return self.log_path.read_text(errors="replace")


class Beamline:
    """With `labelled`, frames name their sample and their numbers start again. Else they count on."""

    def __init__(self, folder, state, seed, labelled):
        self.random, self.labelled = np.random.default_rng(seed), labelled
        self.endpoint, self.volumes = f"ipc://{folder}/tomod.sock", folder / "volumes"
        self.volumes.mkdir()
        self.socket = zmq.Context.instance().socket(zmq.PUSH)
        self.socket.linger = 0
        self.socket.bind(f"ipc://{folder}/detector")
        client = ["--server", self.endpoint, "--timeout-s", TIMEOUT_S]
        daemon = f"""--listen {self.endpoint} --devices host,host --host-threads 1
            --memory 1MiB --slice-memory 896KiB --state {state} --spool {folder}
            --client-timeout-s {TIMEOUT_S} --worker-timeout-s {TIMEOUT_S}"""
        feed = f"""--connect ipc://{folder}/detector --projections {FRAMES} --angles 0:180
            --center {CENTER} --checks none"""
        self.parts = {
            "daemon": Part(folder / "daemon.log", "tomod", *daemon.split()),
            "save": Part(folder / "save.log", "tomoctl", "save", *client, "-o", self.volumes / "{name}.h5"),
            "feed": Part(folder / "feed.log", "tomoctl", "feed", *client, *feed.split()),
        }
        self.messages = self.acquire()
        self.waiting = next(self.messages)
        self.sent = {}  # the feed's life that got each (sample, frame), in their order
        self.killed_feeds, self.frozen, self.faults = set(), [], Counter()

    def acquire(self):
        for sample in range(DIGITS * DIGITS):
            label = {"sample": f"s{sample}"} if self.labelled else {}
            for number in range(3 * (sample % 5 == 0)):
                yield None, {"frame": number, "image_attributes": {"scan_index": 1}}, FLAT
            for index, frame in enumerate((FLAT * np.exp(-attenuation_of(sample))).astype(np.float32)):
                number = index if self.labelled else sample * FRAMES + index
                yield (
                    (sample, index),
                    {"frame": number, "image_attributes": {"scan_index": 2}, **label},
                    frame,
                )

    def shoot(self):
        """While no feed is there, the detector waits."""
        place, header, pixels = self.waiting
        with contextlib.suppress(zmq.Again):
            header = json.dumps(header | {"shape": pixels.shape, "type": "float32"}).encode()
            self.socket.send_multipart([header, pixels.tobytes()], zmq.DONTWAIT)
            if place:
                self.sent[place] = self.parts["feed"].life
            self.waiting = next(self.messages)

    def tend(self):
        for part in self.parts.values():
            part.keep_running(0.2)
        for thaw_at, process in list(self.frozen):
            if time.monotonic() >= thaw_at:
                self.frozen.remove((thaw_at, process))
                with contextlib.suppress(ProcessLookupError):
                    signal.pidfd_send_signal(process, signal.SIGCONT)
                os.close(process)
        time.sleep(FRAME_EVERY_S)

    def run_until(self, condition, shooting=True):
        deadline = time.monotonic() + PATIENCE_S
        while not (value := condition()):
            assert time.monotonic() < deadline, "the beamline stands still"
            if shooting:
                self.shoot()
            self.tend()
        return value

    def open_victim(self, name, choice):
        """A descriptor, so that no signal can reach another process that has its id."""
        process = self.parts["daemon" if name == "worker" else name].process
        with contextlib.suppress(OSError):
            if process and name != "worker":
                return os.pidfd_open(process.pid)
            workers = process and Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
            return workers and os.pidfd_open(int(workers[choice % len(workers)]))

    def strike(self):
        name = str(self.random.choice(["worker", "daemon", "feed", "save"]))
        way = str(
            self.random.choice(
                list(SIGNALS), p=[0.55, 0.35, 0.1] if name in ("daemon", "save") else [0.6, 0.4, 0]
            )
        )
        choice = self.random.integers(2)
        frozen_s = self.random.choice([0.1, 0.4, 1, 1.3 * TIMEOUT_S], p=[0.3, 0.3, 0.2, 0.2])
        due_at, count = (
            time.monotonic() + self.random.uniform(0.05, 1),
            len(self.sent) + self.random.integers(FRAMES),
        )
        self.run_until(lambda: time.monotonic() >= due_at and len(self.sent) >= count)
        victim = self.run_until(lambda: self.open_victim(name, choice))
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(victim, SIGNALS[way])
        self.frozen.append((time.monotonic() + frozen_s * (way == "frozen"), victim))
        if (name, way) == ("feed", "killed"):
            self.killed_feeds.add(self.parts["feed"].life)
        self.faults[f"{name} {way}"] += 1

    def finish_sample(self):
        self.run_until(lambda: not self.waiting[0] or self.waiting[0][1] == 0)

    def close(self):
        for part in self.parts.values():
            if part.process:
                part.process.kill()
                part.process.wait()
        self.socket.close()
