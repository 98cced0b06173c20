"""Plays a recorded conversation to a daemon. Each line of one is a step, an object with one of these members:

send     a request, and `pixels` in base64
expect   a reply, error or event that must come, and its `pixels`
attach   the use of a ring of shared memory, and the `ring` that it was then called
"""

import base64
import json
import math

import numpy as np

from support.scans import relative_error
from support.wire import attach_ring

RING_BYTES = 1 << 20
# What the daemon chooses, by the kind of thing that it names.
IDS = {name: name for name in ("scan", "job", "view", "session", "ring", "projector")}
IDS |= {"flats_from": "scan", "mask_from": "scan"}
# What tells one event from another of its type.
MARKS = ("type", "id", "slice", "end_row", "iteration")
# What depends on the machine, the moment or the wording. Only its type is promised.
VARYING = {
    *("daemon", "uptime_s", "clients", "memory", "bytes", "message", "warnings", "offset", "done"),
    *("device", "devices", "kernel", "kernels", "slot_bytes", "best_slots", "center_confidence"),
    *("credit_bytes", "credit_chunks", "max_chunk_bytes", "ring_limit_bytes", "path", "software"),
    *("date", "epoch", "token", "scan_token", "silent_s", "holders", "histogram"),
}
TOLERANCE = 5e-3  # of precision mixed, at its loosest


def assert_kept(old, new, where, varies=False):
    """`new` must have all that `old` has, with the same types and values."""
    assert type(old) is type(new), f"{where} was {old!r}, and is {new!r}"
    if isinstance(old, dict):
        for name, value in old.items():
            assert name in new, f"{where}.{name} is gone"
            assert_kept(value, new[name], f"{where}.{name}", varies or name in VARYING or name in IDS)
    elif isinstance(old, list):
        assert len(old) == len(new) or (varies and len(new) >= bool(old)), f"{where} was {old}, and is {new}"
        for index, pair in enumerate(zip(old, new, strict=False)):
            assert_kept(*pair, f"{where}[{index}]", varies)
    elif not varies:
        same = math.isclose(old, new, rel_tol=TOLERANCE) if isinstance(old, float) else old == new
        assert same, f"{where} was {old!r}, and is {new!r}"


class Line:
    """A bare connection to a daemon, with its rings."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.client = daemon.client(greet=False)
        self.arrived = []
        self.rings = {}
        self.ring_sockets = []

    def close(self):
        self.client.welcome = True  # so that it says goodbye, or the daemon would wait for its jobs
        self.client.close()
        for door in self.ring_sockets:
            door.close()

    def attach(self, use, session):
        ring, self.rings[use], door = attach_ring(self.daemon.endpoint, session, use, RING_BYTES)
        self.ring_sockets.append(door)
        return ring

    def send(self, request, pixels):
        frames = [pixels] if pixels else []
        if "offset" in request:
            self.rings["input"][request["offset"] : request["offset"] + len(pixels)] = frames.pop()
        self.client.socket.send_multipart([json.dumps(request).encode(), *frames])

    def take(self, **marks):
        """(header, pixels) of the first message with these fields. Events come in any order."""
        while True:
            for index, (header, frames) in enumerate(self.arrived):
                if marks.items() <= header.items():
                    del self.arrived[index]
                    if "offset" not in header:
                        return header, b"".join(frames)
                    size = header["width"] * header["height"] * np.dtype(header["pixel_type"]).itemsize
                    return header, self.rings["output"][header["offset"] : header["offset"] + size]
                assert not header["type"].endswith("_failed"), header
            self.arrived.append(self.client.receive())


def replay(steps, line):
    renamed = {}  # today's id for each of the record's

    def today(message):
        return {name: renamed.get((IDS[name], v), v) if name in IDS else v for name, v in message.items()}

    for number, step in enumerate(steps, 1):
        pixels = base64.b64decode(step.get("pixels", ""))
        if "attach" in step:
            renamed["ring", step["ring"]] = line.attach(step["attach"], today(step)["session"])
        elif "send" in step:
            line.send(today(step["send"]), pixels)
        else:
            old = step["expect"]
            marks = {name: old[name] for name in (["id"] if "id" in old else MARKS) if name in old}
            new, new_pixels = line.take(**marks)
            assert_kept(old, new, f"line {number}: {old['type']}")
            for name in IDS.keys() & old.keys():
                assert renamed.setdefault((IDS[name], old[name]), new[name]) == new[name], (number, name)
            if pixels:
                kind = old.get("pixel_type", "float32")
                error = relative_error(np.frombuffer(new_pixels, kind), np.frombuffer(pixels, kind))
                assert error < TOLERANCE, f"line {number}: the pixels differ by {error:.2g}"
