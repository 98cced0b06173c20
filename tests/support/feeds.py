"""A small scan, and a feed to send it to."""

import json
import subprocess

import numpy as np
import zmq

from support.programs import command, run
from support.scans import disc_scan, fbp, half_turn, relative_error, write_exchange

COUNT, CENTER = 60, 20.5
ANGLES = half_turn(COUNT)
ATTENUATION = disc_scan(ANGLES, 3, 42, CENTER)
PROJECTIONS = np.round(500 + 50000 * np.exp(-ATTENUATION)).astype(np.uint16)
FLATS = np.stack([np.full((3, 42), level, np.uint16) for level in (49500, 50000, 52000)])
DARKS = np.stack([np.full((3, 42), level, np.uint16) for level in (100, 900)])
WANTED = fbp(ATTENUATION[:, 0], ANGLES, CENTER)
SCAN = f"--projections {COUNT} --center {CENTER}"
HALF_TURN = f"{SCAN} --angles 0:180"


class Rig:
    """A daemon, a feed, and a socket to send from."""

    def __init__(self, daemon):
        self.daemon, self.folder, self.feed = daemon, daemon.folder, None
        self.socket = zmq.Context.instance().socket(zmq.PUSH)
        self.socket.linger = 0
        self.socket.bind(f"ipc://{self.folder}/own")
        self.path = write_exchange(self.folder / "scan.h5", PROJECTIONS, ANGLES, FLATS, DARKS)

    def start(self, flags, endpoints=("own",)):
        links = [f"--connect=ipc://{self.folder}/{name}" for name in endpoints]
        arguments = ["--server", self.daemon.endpoint, "--name", "s{number}", *links, *flags.split()]
        with (self.folder / "feed.log").open("w") as log:
            self.feed = subprocess.Popen(command("tomoctl", "feed", *arguments), stderr=log)

    def replay(self, flags, endpoints=("a",), path=None):
        links = [f"--bind=ipc://{self.folder}/{name}" for name in endpoints]
        run("tomoctl", "replay", path or self.path, *links, *flags.split())

    def send(self, kind, frames, numbers=None, **more):
        for number in range(len(frames)) if numbers is None else numbers:
            pixels = frames[number % len(frames)]
            header = {"frame": int(number), "shape": pixels.shape, "image_attributes": {"scan_index": kind}}
            self.socket.send_multipart([json.dumps(header | more).encode(), pixels.tobytes()])

    def calibrate(self):
        self.send(0, DARKS)
        self.send(1, FLATS)

    def log(self):
        return (self.folder / "feed.log").read_text()

    def finish(self):
        assert self.feed.wait(60) == 0, self.log()
        return self.log()

    def result(self, number=1, **settings):
        """The volume and its report."""
        with self.daemon.client() as client:
            scan = client.call("find_scan", name=f"s{number:05}")["scan"]
            return client.read(client.open_job(scan, **settings))

    def volume(self, number=1, **settings):
        return self.result(number, **settings)[0]

    def check(self, number=1):
        assert relative_error(self.volume(number)[0], WANTED) < 2e-3, self.log()
