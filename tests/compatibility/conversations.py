"""What is said to a daemon when a release is recorded. The tests play the records, not this."""

import base64

import numpy as np

from support import scans
from support.paths import Rig

FRAMES, ROWS, COLUMNS = 12, 4, 12
DEGREES = [15.0 * index for index in range(FRAMES)]
ATTENUATION = 8 * scans.disc_scan(np.radians(DEGREES), ROWS, COLUMNS, 5.75)
COUNTS = (100 + 40000 * np.exp(-ATTENUATION)).astype(np.uint16)
SHAPE = {"frames": FRAMES, "rows": ROWS, "columns": COLUMNS, "pixel_type": "uint16"}
PLAIN = {"center": 5.75, "white": 40100}


class Recorder:
    def __init__(self, line):
        self.line = line
        self.steps = []
        self.session = self.call("hello", version=1, name="record", timeout_s=600)["session"]

    def note(self, pixels, **step):
        self.steps.append(step | ({"pixels": base64.b64encode(pixels).decode()} if pixels else {}))

    def expect(self, **marks):
        header, pixels = self.line.take(**marks)
        self.note(pixels, expect=header)
        return header

    def call(self, request, pixels=b"", refusal=None, **fields):
        fields = {"type": request, "id": len(self.steps) + 1, **fields}
        self.note(pixels, send=fields)
        self.line.send(fields, pixels)
        answer = self.expect(id=fields["id"])
        assert answer.get("code") == refusal, answer
        return answer

    def attach(self, use):
        ring = self.line.attach(use, self.session)
        self.note(b"", attach=use, session=self.session, ring=ring)
        return ring

    def send(self, scan, block, order="projection", **fields):
        pixels = (block.transpose(1, 0, 2) if order == "sinogram" else block).tobytes()
        shape = {"frames": len(block), "rows": block.shape[1], "pixel_type": block.dtype.name}
        self.call("chunk", pixels, scan=scan, order=order, **shape, **fields)

    def scan(self, **fields):
        scan = self.call("open_scan", **SHAPE, **{"angles_deg": DEGREES, "settings": PLAIN} | fields)["scan"]
        self.send(scan, COUNTS)
        self.call("end_scan", scan=scan)
        return scan

    def job(self, scan, *events, reading=None, **fields):
        job = self.call("open_job", scan=scan, **fields)
        self.call("read_job", job=job["job"], **reading or {})
        for marks in ({"type": "job_started"}, *events):
            self.expect(**marks)
        for index in range(job["first_slice"], job["first_slice"] + job["slices"]):
            self.expect(type="slice", slice=index)
            self.call("ack", job=job["job"], slice=index)
        self.expect(type="job_done")
        self.call("close_job", job=job["job"])


def held(talk):
    about = {"name": "discs", "metadata": {"sample": [1, "two"]}, "no_data": 65535, "idle_s": 600}
    scan = talk.call("open_scan", **SHAPE, flats=1, darks=1, **about)["scan"]
    talk.send(scan, np.full((1, ROWS, COLUMNS), 40100, np.float32), stack="flats")
    talk.send(scan, np.full((1, ROWS, COLUMNS), 100, np.uint8), stack="darks")
    talk.send(scan, COUNTS[5:], first_frame=5, angles_deg=DEGREES[5:])
    talk.send(scan, COUNTS[1:6], "sinogram", first_frame=1, angles_deg=DEGREES[1:6])
    talk.call("end_scan", scan=scan)
    talk.call("set_angles", scan=scan, angles_rad=np.radians(DEGREES).tolist())
    talk.call("set_shifts", scan=scan, shifts_columns=[0.25] * FRAMES)
    talk.call("find_scan", name="discs")
    talk.job(scan, settings={"center": 5.5, "rows": "1:3", "filter": "hann", "pixel_size": "2um"})
    borrower = talk.scan(flats_from=scan, settings={"center": 5.75})
    talk.job(borrower, settings={"rows": "0:1", "output_type": "uint16", "output_range": "-0.1:0.4"})
    talk.call("ping")


def status(talk):
    scan = talk.call("open_scan", **SHAPE, angles_deg=DEGREES, settings=PLAIN)["scan"]
    talk.call("open_job", scan=scan)
    talk.call("status")


def streamed(talk):
    scan = talk.call("open_scan", **SHAPE, angles_deg=DEGREES, kind="streamed", window_rows=2)["scan"]
    job = talk.call("open_job", scan=scan, settings=PLAIN)["job"]
    talk.call("read_job", job=job, space_bytes=1 << 20, band_bytes=1 << 18)
    talk.send(scan, COUNTS[:, 3:], first_row=3, refusal="limit")
    for row in range(ROWS):
        talk.send(scan, COUNTS[:, row : row + 1], "sinogram", first_row=row)
        talk.expect(type="slice", slice=row)
        talk.call("ack", job=job, slice=row)
        if row + 3 <= ROWS:
            talk.expect(type="window", end_row=row + 3)
    talk.expect(type="job_done")
    talk.call("end_scan", scan=scan)


def shared_memory(talk):
    scan = talk.call("open_scan", **SHAPE, angles_deg=DEGREES, settings=PLAIN)["scan"]
    talk.send(scan, COUNTS, ring=talk.attach("input"), offset=4096)
    talk.job(scan, settings={"rows": "2:4"}, reading={"ring": talk.attach("output")})


def ring_and_view(talk):
    scan = talk.call("open_scan", **SHAPE, kind="ring", settings=PLAIN)["scan"]
    talk.send(scan, COUNTS, angles_deg=DEGREES)
    talk.send(scan, COUNTS[:4], first_frame=FRAMES, angles_deg=[360 + angle for angle in DEGREES[:4]])
    talk.call("find_scan", scan=scan)
    talk.job(scan, settings={"frames": "4:16", "rows": "0:1"})
    view = talk.call("open_view", scan=scan, options={"position": 1, "max_rate_hz": 100})["view"]
    talk.call("read_view", view=view)
    talk.expect(type="picture")
    options = {"plane": "xz", "position": 0, "tilt_deg": 10, "turn_deg": 30, "max_size": 8, "span": "all"}
    talk.call("change_view", view=view, options=options)
    talk.call("read_view", view=view, again=True)
    talk.expect(type="picture")
    talk.call("change_view", view=view, options={"rows": "7:9"})
    talk.call("read_view", view=view)
    talk.expect(type="view_failed")
    talk.call("close_view", view=view)


def watch(talk):
    talk.call("watch", existing=False)
    talk.call("next_scan")
    scan = talk.scan(name="watched")
    talk.expect(type="scan_over")
    talk.call("next_scan")
    talk.call("release_scan", scan=scan)


def cone(talk):
    geometry = {"beam": "cone", "source_axis": "60mm", "source_detector": "120mm", "pixel_size": "1mm"}
    scan = talk.scan(angles_deg=[2 * angle for angle in DEGREES], settings=PLAIN | geometry)
    talk.job(scan, settings={"slice_range": "1:3", "unit": "1/mm"})


def projection(talk):
    voxels = np.arange(8 * 2 * 8, dtype=np.float32).reshape(8, 2, 8) % 7
    volume = talk.call("open_scan", frames=8, rows=2, columns=8, pixel_type="float32", content="volume")[
        "scan"
    ]
    talk.send(volume, voxels, "sinogram")
    talk.call("end_scan", scan=volume)
    talk.job(volume, angles_deg=DEGREES, detector_columns=COLUMNS)


def iteration(talk):
    shape = {"frames": COLUMNS, "rows": 1, "columns": COLUMNS, "pixel_type": "uint8"}
    mask = talk.call("open_scan", **shape, content="volume")["scan"]
    talk.send(mask, np.tri(COLUMNS, k=5, dtype=np.uint8)[:, None])
    talk.call("end_scan", scan=mask)
    settings = {"method": "sirt", "iterations": 3, "nonnegative": True, "rows": "0:1"}
    talk.job(talk.scan(), {"type": "progress", "iteration": 3}, settings=settings, mask_from=mask)


def source(talk):
    scan = talk.scan(source="camera")
    talk.call("warn_scan", scan=scan, code="own", text="the shutter stuck")
    talk.call("set_shifts", scan=scan, shifts_columns=[0.25] * FRAMES, shifts_rows=[0.5] * FRAMES)
    talk.job(scan, settings={"rows": "1:2"})
    talk.call("resume_scan", source="camera")
    talk.call("tune_source", source="camera", settings={"filter": "hann"})
    talk.scan(source="camera")
    talk.scan(private=True)
    talk.call("find_scan")


def named_watch(talk):
    talk.call("watch", name="saver", keep_s=60)
    scan = talk.scan()
    talk.expect(type="scan_over")
    talk.call("next_scan")
    talk.call("release_scan", scan=scan, later=True)
    talk.call("unwatch", name="saver")


def trajectories(talk):
    turn = [2 * angle for angle in DEGREES]
    talk.job(talk.scan(angles_deg=turn), settings={"axis_tilt": 20, "detector_roll": 1, "slice_range": "1:3"})
    talk.job(talk.scan(), settings={"method": "fourier", "rows": "1:2", "exclude_frames": "3"})
    poses = Rig(COLUMNS, ROWS).poses(np.radians(turn)).tobytes()
    scan = talk.call("open_scan", poses, **SHAPE, settings={"white": 40100})["scan"]
    talk.send(scan, COUNTS)
    talk.call("end_scan", scan=scan)
    talk.job(scan, settings={"slice_range": "1:2"})


def projector(talk):
    shape = {"slices": 2, "height": 8, "width": 8, "frames": FRAMES, "rows": 2, "columns": COLUMNS}
    own = {"projector": talk.call("open_projector", **shape, angles_deg=DEGREES)["projector"]}
    talk.call("write_projector", (np.arange(128, dtype="f4") % 7).tobytes(), **own, count=1)
    talk.call("call_projector", **own, count=1)
    talk.call("read_projector", **own, bytes=4 * FRAMES * 2 * COLUMNS)
    talk.call("close_projector", **own)


def errors(talk):
    talk.call("find_scan", scan=10**9, refusal="not_found")
    talk.call("open_scan", **SHAPE | {"pixel_type": "no such type"}, refusal="invalid")
    talk.call("open_scan", **SHAPE | {"frames": 60000, "rows": 4000, "columns": 4000}, refusal="no_memory")
    scan = talk.scan()
    talk.call("open_job", scan=scan, settings={"no_such_setting": 1}, refusal="invalid")
    talk.send(scan, COUNTS[:1], refusal="state")
    scan = talk.call("open_scan", **SHAPE, angles_deg=DEGREES, settings=PLAIN)["scan"]
    talk.call("read_job", job=talk.call("open_job", scan=scan)["job"])
    talk.call("abort_scan", scan=scan, reason="the beam was lost")
    talk.expect(type="job_failed")
    talk.expect(type="scan_aborted")
    talk.call("delete_scan", scan=talk.scan())
    talk.call("goodbye")
    talk.call("ping", refusal="disconnected")


ALL = [status, watch, held, streamed, shared_memory, ring_and_view, cone, projection, iteration, errors]
ALL += [source, named_watch, trajectories, projector]
