"""Views of running scans, and ring scans."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
import zmq
from scipy.ndimage import map_coordinates

from support.cones import Cone, turn
from support.programs import wait_until
from support.scans import disc_scan, fbp, half_turn, relative_error
from support.wire import Refused, attach_ring

ANGLES = half_turn(48)
SCAN = disc_scan(ANGLES, 21, 65, 31.3)
SETTINGS = {"center": 31.3, "values": "attenuation"}
VIEWS = 5e-3  # they keep 16 bits


class View:
    def __init__(self, client, scan, **options):
        self.client, self.revision = client, 0
        self.id = client.call("open_view", scan=scan, options={"max_rate_hz": 1000, **options})["view"]

    def change(self, **options):
        self.revision = self.client.call("change_view", view=self.id, options=options)["revision"]

    def picture(self, **wanted):
        """The first picture with the latest options that has the wanted fields."""
        while True:
            self.client.call("read_view", view=self.id)
            header, frames = self.client.event()
            if header["type"] == "view_failed":
                raise Refused(header)
            if all(header[name] == value for name, value in {"revision": self.revision, **wanted}.items()):
                self.header = header
                return np.frombuffer(frames[0], np.float32).reshape(header["height"], header["width"])


def send_whole(client, projections=SCAN, angles=ANGLES, **settings):
    scan = client.open_scan(projections, angles, settings={**SETTINGS, **settings})
    client.send(scan, projections)
    return scan


def test_the_three_planes_are_those_of_the_volume(each_client):
    scan = send_whole(each_client)
    volume, _ = each_client.read(each_client.open_job(scan))
    view = View(each_client, scan, position=7)
    assert relative_error(view.picture(frames=48), volume[7]) < VIEWS
    view.change(plane="xz", position=5)
    assert relative_error(view.picture(), volume[:, 32 - 5, :]) < VIEWS
    view.change(plane="yz", position=-9)
    assert relative_error(view.picture(), volume[:, ::-1, 32 - 9]) < VIEWS
    view.change(plane="xz", position=9, turn_deg=90)
    assert relative_error(view.picture(), volume[:, ::-1, 32 - 9]) < VIEWS
    view.change(plane="projection")
    assert np.array_equal(view.picture(), SCAN[-1])


def test_a_picture_goes_to_the_room_that_is_offered_if_it_fits(each_daemon, each_client):
    view = View(each_client, send_whole(each_client))
    wanted = view.picture(frames=48).tobytes()
    ring, memory, door = attach_ring(each_daemon.endpoint, each_client.welcome["session"], "output", 1 << 16)
    room = {"ring": ring, "offset": 4096, "space_bytes": len(wanted)}

    def read(**changes):
        each_client.call("read_view", view=view.id, again=True, **{**room, **changes})
        return each_client.event()

    with door:
        header, frames = read(space_bytes=len(wanted) - 1)
        assert "offset" not in header and frames == [wanted] and not any(memory[:])
        header, frames = read()
        assert (header["offset"], header["lines"], frames) == (4096, 65, [])
        assert memory[:] == (bytes(4096) + wanted).ljust(len(memory), b"\0")
        for mistake, reason in (
            ({"offset": 2}, "multiple of 16"),
            ({"offset": 60000}, "a part of the ring"),
            ({"space_bytes": 0}, "a part of the ring"),
            ({"ring": ring + 1}, "no output ring"),
        ):
            with pytest.raises(Refused, match=reason):
                read(**mistake)


def test_it_stays_on_a_scan_until_the_next_has_its_flats(client):
    first = send_whole(client)
    counts = np.exp(-SCAN).astype(np.float32)
    second = client.open_scan(counts, ANGLES, flats=1, settings={"center": 31.3})
    client.send(second, counts)
    view = View(client, 0)
    view.picture()
    assert view.header["scan"] == first
    client.send(second, np.ones_like(counts[:1]), stack="flats")
    view.picture(scan=second)


def test_a_tilted_plane(each_client):
    scan = send_whole(each_client, filter="hann")
    volume, _ = each_client.read(each_client.open_job(scan))
    picture = View(each_client, scan, tilt_deg=15, max_size=65).picture(frames=48)
    down, across = np.mgrid[-20:21, -20:21]
    wanted = map_coordinates(
        volume, [10 + down * np.sin(np.radians(15)), 32 + down * np.cos(np.radians(15)), 32 + across], order=3
    )
    assert relative_error(picture[12:53, 12:53], wanted) < 0.02


def test_it_grows_as_frames_arrive_and_follows_centre_and_filter(each_client):
    scan = each_client.open_scan(SCAN, ANGLES, settings=SETTINGS)
    view = View(each_client, scan, position=0)
    each_client.send(scan, SCAN[:10])
    part = view.picture(frames=10, first_frame=0, last_frame=9)
    assert relative_error(part, fbp(SCAN[:10, 0], ANGLES[:10], 31.3) * 10 / 48) < VIEWS
    each_client.send(scan, SCAN[10:], 10)
    view.picture(frames=48)
    for center in (33.1, 20):  # within the kept frames' margin, and beyond
        view.change(center=center)
        assert relative_error(view.picture(frames=48), fbp(SCAN[:, 0], ANGLES, center)) < VIEWS
    view.change(center=31.3, filter="hann")
    wanted = fbp(SCAN[:, 0], ANGLES, 31.3, window=lambda x: np.cos(np.pi * x / 2) ** 2)
    assert relative_error(view.picture(frames=48), wanted) < VIEWS
    assert view.header["settings"]["filter"] == "hann"


def test_a_picture_does_not_depend_on_the_order_of_arrival(each_client):
    """Each picture adds to the last, and takes back the weight that views held for absent neighbours."""
    scan = each_client.open_scan(SCAN, ANGLES, settings=SETTINGS)
    view = View(each_client, scan, plane="xz")
    order = np.random.default_rng(1).permutation(48)
    for count, frame in enumerate(map(int, order), 1):
        each_client.send(scan, SCAN[frame : frame + 1], frame)
        grown = view.picture(frames=count)
    assert relative_error(grown, View(each_client, scan, plane="xz").picture(frames=48)) < 1e-4


@pytest.mark.parametrize(
    ("detector", "degrees", "flip"), [("flat", 360, "none"), ("arc", 215, "none"), ("flat", 240, "columns")]
)
def test_the_planes_of_a_cone_are_those_of_its_volume(each_client, detector, degrees, flip):
    cone = Cone(41, 25, 50, 100, detector=detector, center=20.4, center_row=11)
    angles = turn(60, degrees)
    projections = cone.scan(angles, [(0.05, (3, -2, 1), (4, 5, 3))], 1)
    volume_settings = {
        "voxel_size": "0.6mm",
        "size": 27,
        "slices": 19,
        "volume_offset_x": "1.2mm",
        "flip": flip,
    }
    scan = each_client.open_scan(projections, settings=cone.settings(values="attenuation", **volume_settings))
    view = View(each_client, scan, position=12)
    each_client.send(scan, projections[:20], angles_rad=list(angles[:20]))
    view.picture(frames=20)
    each_client.send(scan, projections[20:], 20, angles_rad=list(angles[20:]))
    volume, _ = each_client.read(each_client.open_job(scan))
    assert relative_error(view.picture(frames=60), volume[12]) < VIEWS
    view.change(plane="xz", position=-3)
    assert relative_error(view.picture(), volume[:, 13 + 3, :]) < VIEWS
    view.change(plane="yz", position=2)
    assert relative_error(view.picture(), volume[:, ::-1, 13 + 2]) < VIEWS
    view.change(plane="projection")
    assert np.array_equal(view.picture(), projections[-1])


def test_a_wild_pixel_leaves_no_trace_once_it_has_gone_by(client):
    ring = client.open_scan(
        np.concatenate([SCAN] * 3), kind="ring", settings={**SETTINGS, "weighting": "uniform"}
    )
    view = View(client, ring, span="half_turn")
    for first in range(0, 216, 12):
        angles = np.arange(first, first + 12) * np.pi / 48
        frames = disc_scan(angles, 21, 65, 31.3)
        frames[0, :, 30] += 1e20 * (first == 48)
        client.send(ring, frames, first, angles_rad=list(angles))
        grown = view.picture(frames=min(48, first + 12), last_frame=first + 11)
    assert relative_error(grown, View(client, ring, span="half_turn").picture(frames=48)) < 1e-4
    client.call("delete_scan", scan=ring)


def test_a_cone_that_does_not_fit_is_binned_and_keeps_its_values(start_daemon):
    client = start_daemon("--view-memory", "128KiB", memory="8MiB").client()
    cone, angles = Cone(64, 32), turn(60)
    projections = cone.scan(angles, [(0.05, (3, -2, 0), (6, 6, 4))], 1)
    view = View(client, send_whole(client, projections, angles, **cone.settings()))
    picture = view.picture(frames=60)
    assert (view.header["settings"]["bin"], view.header["step"], picture.shape) == (2, 2, (32, 32))
    assert picture[16:21, 17:22].mean() == pytest.approx(0.05 * cone.voxel, rel=0.02)


def test_it_applies_the_corrections_of_a_frame(each_client):
    counts = (100 + 3e4 * np.exp(-SCAN)).astype(np.uint16)
    phase = {"delta_beta": 20, "energy": "25keV", "distance": "10mm", "pixel_size": "1um"}
    settings = {"center": 31.3, "center_slope": 0.05, "bin": 2, "columns": "1:65", "rows": "0:20", **phase}
    scan = each_client.open_scan(counts, ANGLES, flats=1, darks=1, settings=settings)
    view = View(each_client, scan, position=6.5)
    each_client.send(scan, counts)
    each_client.send(scan, np.full((1, 21, 65), 100, np.uint16), stack="darks")
    each_client.send(scan, np.full((1, 21, 65), 30100, np.uint16), stack="flats")
    picture = view.picture(frames=48)
    assert relative_error(picture, each_client.read(each_client.open_job(scan))[0][3]) < VIEWS


def test_frames_that_do_not_fit_are_binned_and_keep_their_values(start_daemon):
    client = start_daemon("--view-memory", "64KiB", memory="8MiB").client()
    view = View(client, send_whole(client), position=10.5)
    picture = view.picture(frames=48)
    assert (view.header["settings"]["bin"], view.header["step"], picture.shape) == (2, 2, (32, 32))
    assert picture[20:23, 13:17].mean() == pytest.approx(0.01 * 1.5, rel=0.02)


@pytest.mark.slow  # a sanitizer holds on to what is freed
def test_following_many_scans_leaves_the_workers_memory_flat(start_daemon):
    daemon = start_daemon(memory="8MiB")
    client, small = daemon.client(), SCAN[:, :1]
    view, usage = View(client, 0), Path(f"/proc/{daemon.status()['devices'][0]['pid']}/statm")

    def pages_after(scans):
        for _ in range(scans):
            view.picture(scan=send_whole(client, small), frames=48)
        return int(usage.read_text().split()[0])

    before = pages_after(10)
    assert (pages_after(60) - before) * os.sysconf("SC_PAGESIZE") < 64 << 20  # a set of frames maps 4 MiB


def test_it_follows_the_newest_scan_with_the_last_centre_until_its_own_is_found(start_daemon):
    client = start_daemon(memory="32MiB").client()
    view = View(client, 0)
    angles = half_turn(120)
    for center, last in ((66.4, 63.5), (61, 66.4), (61, 61)):
        projections = disc_scan(angles, 4, 128, center)
        scan = client.open_scan(projections, angles, settings={"values": "attenuation"})
        client.send(scan, projections[:100])
        view.picture(scan=scan, center_is_provisional=True)
        assert view.header["settings"]["center"] == pytest.approx(last, abs=0.25)
        client.send(scan, projections[100:], 100)
        view.picture(center_is_provisional=False)
        assert view.header["settings"]["center"] == pytest.approx(center, abs=0.25)
    wait_until(lambda: client.call("status")["jobs"] == [])


@pytest.mark.parametrize("next_request", ["set_angles", "open_scan"])
def test_its_search_for_the_centre_stands_in_nobodys_way(start_daemon, next_request):
    daemon = start_daemon(memory="1MiB")
    producer, viewer = daemon.client(), daemon.client()
    scan = producer.open_scan(np.concatenate([SCAN] * 2), settings={"values": "attenuation"})
    angles = list(half_turn(96))
    producer.send(scan, disc_scan(half_turn(96), 21, 65, 31.3), angles_rad=angles)
    producer.call("end_scan", scan=scan)
    view = View(viewer, scan)
    view.picture(center_is_provisional=False)

    def search_is_under_way():
        return any(job["state"] == "centering" for job in producer.call("status")["jobs"])

    os.kill(daemon.status()["devices"][0]["pid"], signal.SIGSTOP)
    viewer.call("read_view", view=view.id)
    producer.call("set_angles", scan=scan, angles_rad=angles)
    wait_until(search_is_under_way)
    if next_request == "set_angles":
        producer.call("set_angles", scan=scan, angles_rad=angles)
    else:
        with pytest.raises(Refused, match="^again"):
            producer.open_scan(np.concatenate([SCAN] * 2))
    assert not search_is_under_way()


@pytest.mark.threads
def test_it_is_rebuilt_after_its_worker_dies(start_daemon):
    daemon = start_daemon(memory="8MiB")
    client = daemon.client()
    view = View(client, send_whole(client), position=0)
    view.picture(frames=48)
    os.kill(daemon.status()["devices"][0]["pid"], signal.SIGKILL)
    view.change(position=20)
    assert relative_error(view.picture(frames=48), fbp(SCAN[:, 20], ANGLES, 31.3)) < VIEWS
    client.call("close_view", view=view.id)
    memory = wait_until(
        lambda: (m := daemon.status()["memory"])["slice_free_bytes"] == m["slice_bytes"] and m
    )
    assert memory["scans_evicted"] == 0


def test_mistakes_are_named_and_the_view_carries_on(client):
    scan = send_whole(client)
    with pytest.raises(Refused, match="unknown option or setting 'plain'"):
        View(client, scan, plain="xy")
    with pytest.raises(Refused, match="streamed"):
        View(client, client.open_scan(SCAN, ANGLES, kind="streamed"))
    view = View(client, scan, rows="0:99")
    with pytest.raises(Refused, match="the scan has 21 rows"):
        view.picture()
    client.call("read_view", view=view.id, again=True)
    assert "the scan has 21 rows" in client.event()[0]["message"]
    view.change(rows="all", max_size=13)
    assert view.picture(frames=48).shape == (13, 13)
    client.call("end_scan", scan=scan)
    client.call("delete_scan", scan=scan)
    with pytest.raises(Refused, match=f"not_found: there is no scan {scan} any more"):
        view.picture()


def test_a_ring_with_an_offset_axis_is_shown_from_its_first_frames(client):
    angles = turn(96)
    projections = disc_scan(angles, 2, 65, 20)
    settings = {**SETTINGS, "center": 20, "weighting": "offset"}
    ring = client.open_scan(projections, kind="ring", settings=settings)
    view = View(client, ring, position=0)
    client.send(ring, projections[:10], angles_rad=list(angles[:10]))
    view.picture(frames=10)
    client.send(ring, projections[10:], 10, angles_rad=list(angles[10:]))
    assert relative_error(view.picture(frames=96), client.read(client.open_job(ring))[0][0]) < VIEWS
    client.call("delete_scan", scan=ring)


def turn_ring(client, scan, frames, skipped=()):
    """The sample is twice as dense on each half turn as on the last."""
    for frame in frames:
        angle = np.pi * frame / 48
        if frame not in skipped:
            client.send(
                scan,
                2.0 ** (frame // 48) * disc_scan(np.array([angle]), 21, 65, 31.3),
                frame,
                angles_rad=[angle % (2 * np.pi)],
            )


@pytest.mark.threads
def test_a_ring_keeps_the_newest_frames_for_views_and_jobs(each_client):
    scan = each_client.open_scan(np.empty((70, 21, 65), np.float32), kind="ring", settings=SETTINGS)
    view = View(each_client, scan, position=0, span="half_turn")
    turn_ring(each_client, scan, range(48))
    assert relative_error(view.picture(last_frame=47, frames=48), fbp(SCAN[:, 0], ANGLES, 31.3)) < VIEWS
    turn_ring(each_client, scan, range(48, 144))
    assert relative_error(view.picture(last_frame=143, frames=48), 4 * fbp(SCAN[:, 0], ANGLES, 31.3)) < VIEWS
    view.change(span="all")
    view.picture(first_frame=74, frames=70)

    assert each_client.send(scan, SCAN[:1], 73, angles_rad=[0])["lines_repeated"] == 21
    volume, report = each_client.read(each_client.open_job(scan, frames="96:144"))
    assert relative_error(volume[0], 4 * fbp(SCAN[:, 0], ANGLES, 31.3)) < 1e-3
    assert report["metadata"]["ring"] == {"scan": scan, "first_frame": 96, "end_frame": 144}
    with pytest.raises(Refused, match="frames is 60:100, but the ring has frames 74:144"):
        each_client.open_job(scan, frames="60:100")
    turn_ring(each_client, scan, range(144, 150), skipped=[146])
    assert each_client.read(each_client.open_job(scan))[1]["missing_frames"] == 1
    each_client.call("delete_scan", scan=scan)


def test_no_scan_gives_way_to_a_mistyped_job_on_a_ring(start_daemon):
    client = start_daemon(memory="8MiB").client()
    frames = np.zeros((client.call("status")["memory"]["scan_bytes"] * 2 // 5 // 65536, 128, 128), np.float32)
    client.call("end_scan", scan=client.open_scan(frames))
    ring = client.open_scan(frames, kind="ring", settings=SETTINGS)
    client.send(ring, frames, angles_rad=list(half_turn(len(frames))))
    with pytest.raises(Refused, match="unknown setting 'centre'"):
        client.open_job(ring, centre=3)
    assert client.call("status")["memory"]["scans_evicted"] == 0
    client.open_job(ring, center=63)
    assert client.call("status")["memory"]["scans_evicted"] == 1


@pytest.mark.threads
def test_a_small_ring_takes_a_flood_of_frames_with_huge_numbers(client):
    first = 2**40
    scan = client.open_scan(SCAN[:4], kind="ring", settings={**SETTINGS, "filter": "none"})
    for frame in range(300):
        header = {"type": "chunk", "scan": scan, "first_frame": first + frame, "frames": 1, "rows": 21}
        client.socket.send_json({**header, "pixel_type": "float32", "angles_deg": [45 * frame]}, zmq.SNDMORE)
        client.socket.send(np.full((21, 65), frame, np.float32).tobytes())
    assert sum(client.answer()["lines_repeated"] for _ in range(300)) == 0
    volume, _ = client.read(client.open_job(scan))
    assert volume[:, 32, 32] == pytest.approx(297.5 * np.pi, rel=1e-5)
