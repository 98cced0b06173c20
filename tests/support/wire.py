"""A client written from docs/protocol.md, which can also say things that libtomod never would."""

import fcntl
import json
import mmap
import os
import socket

import numpy as np
import zmq

from support.programs import PATIENCE_S


class Refused(Exception):
    def __init__(self, message):
        super().__init__(f"{message['code']}: {message['message']}")
        self.code = message["code"]


def attach_ring(endpoint, session, use, size):
    """(id, memory, connection) of a new ring. Closing the connection ends the session."""
    descriptor = os.memfd_create("ring", os.MFD_ALLOW_SEALING)
    os.ftruncate(descriptor, size)
    fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_SEAL)
    memory = mmap.mmap(descriptor, size)
    door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    door.connect(endpoint.removeprefix("ipc://") + ".rings")
    socket.send_fds(door, [json.dumps({"session": session, "use": use}).encode()], [descriptor])
    os.close(descriptor)
    return json.loads(door.recv(4096))["ring"], memory, door


class Client:
    def __init__(self, endpoint, greet=True, **hello):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.connect(endpoint)
        self.last_id = 0
        self.events = []
        self.welcome = self.call("hello", **{"version": 1, "timeout_s": 600, **hello}) if greet else None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if not self.socket.closed and self.welcome:
            self.socket.linger = 200
            self.socket.send_json({"type": "goodbye"})
        self.socket.close()

    def receive(self):
        assert self.socket.poll(1000 * PATIENCE_S), "the daemon is silent"
        header, *frames = self.socket.recv_multipart()
        return json.loads(header), frames

    def answer(self):
        """The next reply or error. Events that come first are kept for `event`."""
        while (message := self.receive())[0]["type"] not in ("reply", "error"):
            self.events.append(message)
        if message[0]["type"] == "error":
            raise Refused(message[0])
        return message[0]

    def event(self):
        return self.events.pop(0) if self.events else self.receive()

    def call(self, request, *frames, **fields):
        self.last_id += 1
        self.socket.send_multipart(
            [json.dumps({"type": request, "id": self.last_id, **fields}).encode(), *frames]
        )
        reply = self.answer()
        assert reply["id"] == self.last_id
        return reply

    def open_scan(self, projections, angles_rad=None, **fields):
        """Opens a scan of the shape of `projections`, [frame, row, column]. Returns its id."""
        frames, rows, columns = projections.shape
        if angles_rad is not None:
            fields["angles_rad"] = list(map(float, angles_rad))
        shape = {"frames": frames, "rows": rows, "columns": columns, "pixel_type": projections.dtype.name}
        return self.call("open_scan", **shape, **fields)["scan"]

    def send(self, scan, block, first_frame=0, first_row=0, order="projection", **fields):
        """Sends a block that is indexed [frame, row, column], in either order."""
        pixels = block.transpose(1, 0, 2) if order == "sinogram" else block
        place = {
            "first_frame": first_frame,
            "frames": len(block),
            "first_row": first_row,
            "rows": block.shape[1],
        }
        return self.call(
            "chunk", pixels.tobytes(), scan=scan, order=order, pixel_type=block.dtype.name, **place, **fields
        )

    def open_job(self, scan, **settings):
        job = self.call("open_job", scan=scan, settings=settings)["job"]
        self.call("read_job", job=job)
        return job

    def next_slice(self, acknowledge=True):
        """(header, voxels) of the next slice, or (report, None) when a job is done."""
        while True:
            header, frames = self.event()
            if header["type"] == "job_failed":
                raise Refused(header)
            if header["type"] == "job_done":
                return header, None
            if header["type"] == "slice":
                if acknowledge:
                    self.call("ack", job=header["job"], slice=header["slice"])
                return header, np.frombuffer(frames[0], header["pixel_type"]).reshape(-1, header["width"])

    def read(self, job):
        """The rest of the client's only job, which it closes: (volume, report)."""
        slices = {}
        while (arrival := self.next_slice())[1] is not None:
            assert arrival[0]["slice"] not in slices
            slices[arrival[0]["slice"]] = arrival[1]
        self.call("close_job", job=job)
        return np.array([slices[z] for z in sorted(slices)]), arrival[0]

    def reconstruct(self, projections, angles_rad, flats=None, darks=None, **settings):
        """Sends a whole scan and returns (volume, report). Without flats, values are attenuation."""
        stacks = {name: stack for name, stack in (("flats", flats), ("darks", darks)) if stack is not None}
        if flats is None and "white" not in settings:
            settings.setdefault("values", "attenuation")
        scan = self.open_scan(projections, angles_rad, **{name: len(stack) for name, stack in stacks.items()})
        try:
            for name, stack in {**stacks, "projections": projections}.items():
                self.send(scan, stack, stack=name)
            self.call("end_scan", scan=scan)
            return self.read(self.open_job(scan, **settings))
        finally:
            self.call("delete_scan", scan=scan)
