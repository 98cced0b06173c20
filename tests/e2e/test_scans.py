"""Chunks, scans and jobs: orders of arrival, windows, missing frames and the pool."""

import numpy as np
import pytest

from support.programs import wait_until
from support.scans import disc_scan, fbp, half_turn, relative_error
from support.wire import Refused

pytestmark = pytest.mark.threads

ANGLES = half_turn(36)
SCAN = disc_scan(ANGLES, 41, 37, 18.2)
SETTINGS = {"center": 18.2, "values": "attenuation"}


def blocks(frames_at_once, rows_at_once):
    return [
        (SCAN[frame : frame + frames_at_once, row : row + rows_at_once], frame, row)
        for frame in range(0, 36, frames_at_once)
        for row in range(0, 41, rows_at_once)
    ]


@pytest.mark.parametrize("order", ["projection", "sinogram"])
def test_chunks_shuffled_repeated_or_reversed_give_the_same_slices(each_client, order):
    wanted, _ = each_client.reconstruct(SCAN, ANGLES, **SETTINGS)
    mixed = blocks(7, 9) + blocks(36, 5) + blocks(5, 41)
    shuffled = [mixed[i] for i in np.random.default_rng(1).permutation(len(mixed))]
    for chunks in (blocks(1, 41), blocks(36, 1)[::-1], shuffled):
        scan = each_client.open_scan(SCAN, ANGLES)
        job = each_client.open_job(scan, **SETTINGS)
        for chunk in chunks:
            each_client.send(scan, *chunk, order=order)
        assert np.array_equal(each_client.read(job)[0], wanted)


def test_the_first_copy_wins(client):
    scan = client.open_scan(SCAN, ANGLES)
    client.send(scan, SCAN[:20])
    spoiled = SCAN.copy()
    spoiled[:20] = 9
    assert client.send(scan, spoiled)["lines_repeated"] == 20 * 41
    assert np.array_equal(
        client.read(client.open_job(scan, **SETTINGS))[0], client.reconstruct(SCAN, ANGLES, **SETTINGS)[0]
    )


@pytest.mark.parametrize("kind", ["held", "streamed"])
def test_slices_arrive_before_the_last_sinogram_is_sent(each_client, kind):
    scan = each_client.open_scan(SCAN, ANGLES, kind=kind, settings=SETTINGS)
    each_client.open_job(scan)
    each_client.send(scan, SCAN[:, :1], order="sinogram")
    header, image = each_client.next_slice()
    assert header["slice"] == 0
    assert relative_error(image, fbp(SCAN[:, 0], ANGLES, 18.2)) < 1e-3


def test_a_slab_waits_for_late_flats(client):
    counts = (1000 * np.exp(-SCAN)).astype(np.float32)
    scan = client.open_scan(counts, ANGLES, flats=2)
    job = client.open_job(scan, center=18.2)
    client.send(scan, counts)
    client.send(scan, np.full((1, 41, 37), 900, np.uint16), stack="flats")
    assert [j["state"] for j in client.call("status")["jobs"] if j["job"] == job] == ["waiting"]
    client.send(scan, np.full((1, 41, 37), 1100, np.uint16), first_frame=1, stack="flats")
    assert relative_error(client.read(job)[0][5], fbp(SCAN[:, 5], ANGLES, 18.2)) < 1e-3


def test_a_scan_borrows_flats_that_outlive_their_owner(client):
    counts = (1000 * np.exp(-SCAN)).astype(np.float32)
    lender = client.open_scan(counts, ANGLES, flats=1)
    client.send(lender, np.full((1, 41, 37), 1000, np.uint16), stack="flats")
    scan = client.open_scan(counts, ANGLES, flats_from=lender)
    client.call("delete_scan", scan=lender)
    client.send(scan, counts)
    assert (
        relative_error(client.read(client.open_job(scan, center=18.2))[0][5], fbp(SCAN[:, 5], ANGLES, 18.2))
        < 1e-3
    )


def test_chunks_carry_their_angles_and_angles_can_be_replaced(client):
    scan = client.open_scan(SCAN, settings=SETTINGS)
    for frame in range(36):
        client.send(scan, SCAN[frame : frame + 1], frame, angles_deg=[5 * frame])
    first, _ = client.read(client.open_job(scan))
    assert relative_error(first[0], fbp(SCAN[:, 0], ANGLES, 18.2)) < 1e-3
    client.call("set_angles", scan=scan, angles_rad=list(-ANGLES))
    assert relative_error(client.read(client.open_job(scan))[0], first[:, ::-1]) < 1e-5


def test_frames_absent_at_the_end_count_as_missing_row_by_row(each_client):
    scan = each_client.open_scan(SCAN, ANGLES, settings=SETTINGS)
    each_client.send(scan, SCAN[:, :10])
    each_client.send(scan, SCAN[:34, 10:40], 0, 10)
    assert each_client.call("end_scan", scan=scan)["lines_missing"] == 2 * 30 + 36
    volume, report = each_client.read(each_client.open_job(scan))
    assert np.array_equal(volume[:10], each_client.reconstruct(SCAN, ANGLES, **SETTINGS)[0][:10])
    assert np.array_equal(
        volume[10:40], each_client.reconstruct(SCAN[:34], ANGLES[:34], **SETTINGS)[0][10:40]
    )
    assert not volume[40].any()
    assert report["missing_frames"] == 36
    assert "1 slices are zero" in report["warnings"][0]


def test_an_idle_scan_ends_by_itself(client):
    scan = client.open_scan(SCAN, ANGLES, settings=SETTINGS, idle_s=2)
    client.send(scan, SCAN[1:], 1)
    assert client.read(client.open_job(scan))[1]["missing_frames"] == 1


@pytest.mark.parametrize(
    ("sent", "why"), [({}, "without a single projection"), ({"flats": 1}, "none of its flats")]
)
def test_a_scan_that_ends_without_its_data_gives_an_error_not_zeros(client, sent, why):
    scan = client.open_scan(SCAN, ANGLES, flats=1)
    if sent:
        client.send(scan, SCAN)
    client.call("end_scan", scan=scan)
    with pytest.raises(Refused, match=why):
        client.read(client.open_job(scan, center=18))


def test_many_jobs_share_one_scan_and_report_its_metadata(daemon, client):
    scan = client.open_scan(SCAN, ANGLES, name="sample\u00e9", metadata={"ring_mA": 200}, settings=SETTINGS)
    other = daemon.client()
    assert other.call("find_scan", name="sample\u00e9")["scan"] == scan
    jobs = client.open_job(scan, rows="7:8", center=17), other.open_job(scan, rows="7:8")
    client.send(scan, SCAN)
    for reader, job, center in zip((client, other), jobs, (17, 18.2), strict=True):
        (image,), report = reader.read(job)
        assert relative_error(image, fbp(SCAN[:, 7], ANGLES, center)) < 1e-3
        assert (report["settings"]["center"], report["metadata"]) == (center, {"ring_mA": 200})


def test_a_streamed_window_moves_only_with_acknowledgements(client):
    scan = client.open_scan(SCAN, ANGLES, kind="streamed", window_rows=4, settings=SETTINGS)
    job = client.open_job(scan)
    client.send(scan, SCAN[:, :4])
    slices = dict((header["slice"], image) for header, image in (client.next_slice(False) for _ in range(4)))
    with pytest.raises(Refused, match="beyond the window, rows 0:4"):
        client.send(scan, SCAN[:, 4:5], 0, 4)
    for row in range(4, 41):
        client.call("ack", job=job, slice=row - 4)
        wait_until(lambda row=row: client.call("find_scan", scan=scan)["end_row"] > row)
        client.send(scan, SCAN[:, row : row + 1], 0, row)
        header, slices[row] = client.next_slice(False)
        assert header["slice"] == row
    with pytest.raises(Refused, match="are gone"):
        client.open_job(scan)
    client.call("close_job", job=job)
    client.events.clear()
    assert np.array_equal([slices[row] for row in range(41)], client.reconstruct(SCAN, ANGLES, **SETTINGS)[0])


def test_the_automatic_centre_is_settled_once_for_a_scan(client):
    angles = half_turn(120)
    projections = disc_scan(angles, 12, 128, 66.4)
    scan = client.open_scan(projections, angles, settings={"values": "attenuation"})
    job = client.open_job(scan, rows="0:2")
    client.send(scan, projections)
    first = client.read(job)[1]["settings"]
    later = client.read(client.open_job(scan, rows="9:12"))[1]["settings"]
    assert first["center"] == pytest.approx(66.4, abs=0.25)
    assert (later["center"], later["center_rows"]) == (first["center"], "0:2")


def test_aborting_a_scan_fails_its_jobs_with_the_reason(daemon, client):
    scan = client.open_scan(SCAN, ANGLES, settings=SETTINGS)
    job = client.open_job(scan)
    daemon.client().call("abort_scan", scan=scan, reason="the beam was lost")
    with pytest.raises(Refused, match=r"aborted.*the beam was lost"):
        client.read(job)


def test_ended_scans_give_way_oldest_first_unless_a_job_needs_them(start_daemon):
    client = start_daemon(memory="4MiB").client()
    megabyte = np.zeros((60, 30, 128), np.float32)
    scans = [client.open_scan(megabyte, half_turn(60), settings=SETTINGS) for _ in range(3)]
    with pytest.raises(Refused, match=r"no_memory: the scan needs .* \(\d+ bytes\), but .* \(\d+ bytes\)"):
        client.open_scan(megabyte, half_turn(60))
    client.send(scans[0], megabyte)
    client.call("open_job", scan=scans[0])
    for scan in scans:
        client.call("end_scan", scan=scan)
    assert client.call("open_scan", frames=60, rows=30, columns=128, pixel_type="float32")["evicted"] == [
        scans[1]
    ]
    with pytest.raises(Refused, match="was evicted"):
        client.call("find_scan", scan=scans[1])


def test_room_for_one_slice_is_enough_and_less_is_an_error(start_daemon):
    client = start_daemon("--slice-memory", "64KiB", memory="4MiB").client()
    assert len(client.reconstruct(SCAN, ANGLES, size=120, **SETTINGS)[0]) == 41
    with pytest.raises(Refused, match="slice_memory"):
        client.reconstruct(SCAN, ANGLES, size=130, **SETTINGS)


def test_slices_come_in_bands_on_request(client):
    scan = client.open_scan(SCAN, ANGLES, settings={**SETTINGS, "rows": "0:1", "size": 400})
    client.send(scan, SCAN)
    (whole,), _ = client.read(client.open_job(scan))
    client.call("read_job", job=client.call("open_job", scan=scan)["job"], band_bytes=1 << 18)
    bands = [client.next_slice(False) for _ in range(3)]
    assert [header["first_line"] for header, _ in bands] == [0, 163, 326]
    assert np.array_equal(np.concatenate([band for _, band in bands]), whole)


def test_a_retried_request_is_done_once(client):
    request = {"type": "open_scan", "id": 70, "frames": 1, "rows": 1, "columns": 1, "pixel_type": "uint8"}
    client.socket.send_json(request)
    client.socket.send_json({**request, "retry": True})
    assert client.answer()["scan"] == client.answer()["scan"]


def test_a_missing_row_spoils_no_row_that_was_ready_before_the_end(client):
    scan = client.open_scan(SCAN, ANGLES, settings=SETTINGS)
    job = client.call("open_job", scan=scan)["job"]
    client.send(scan, SCAN[:, :20])
    client.send(scan, SCAN[:, 21:], 0, 21)
    client.call("read_job", job=job, space_bytes=9 * 37 * 37 * 4)
    wait_until(lambda: any(j["slices_done"] for j in client.call("status")["jobs"] if j["job"] == job))
    client.call("end_scan", scan=scan)
    assert [z for z, image in enumerate(client.read(job)[0]) if not image.any()] == [20]


def test_a_centre_found_from_a_few_frames_does_not_serve_them_all(client):
    angles = half_turn(120)
    projections = disc_scan(angles, 4, 128, 66.4)
    scan = client.open_scan(projections, angles, settings={"values": "attenuation", "size": 8})
    client.send(scan, projections)
    client.read(client.open_job(scan, frames="0:100", center_rows="0:1"))
    used = client.read(client.open_job(scan))[1]["settings"]
    assert (used["center_rows"], used["center"]) == ("0:4", pytest.approx(66.4, abs=0.25))
    assert client.read(client.open_job(scan, center_rows="2:4"))[1]["settings"]["center_rows"] == "2:4"


def test_new_angles_make_a_waiting_job_find_the_centre_again(client):
    angles = half_turn(120)
    projections = disc_scan(angles, 4, 128, 66.4)
    scan = client.open_scan(projections, angles, settings={"values": "attenuation", "size": 8})
    client.send(scan, projections[:, :2])
    client.read(client.open_job(scan, rows="0:2"))
    job = client.open_job(scan, rows="2:4")
    client.call("set_angles", scan=scan, angles_rad=list(angles + 1))
    client.send(scan, projections[:, 2:], 0, 2)
    assert client.read(job)[1]["settings"]["center"] == pytest.approx(66.4, abs=0.25)


def test_borrowed_flats_are_awaited_until_their_own_scan_ends(client):
    counts = (1000 * np.exp(-SCAN)).astype(np.float32)
    lender = client.open_scan(counts, ANGLES, flats=3)
    client.send(lender, np.full((1, 41, 37), 900, np.uint16), stack="flats")
    scan = client.open_scan(counts, ANGLES, flats_from=lender)
    client.send(scan, counts)
    client.call("end_scan", scan=scan)
    job = client.open_job(scan, center=18.2)
    client.send(lender, np.full((1, 41, 37), 1100, np.uint16), 1, stack="flats")
    client.call("end_scan", scan=lender)
    volume, report = client.read(job)
    assert relative_error(volume[5], fbp(SCAN[:, 5], ANGLES, 18.2)) < 1e-3
    assert report["warnings"] == ["1 of the flats and darks are missing"]


def test_more_jobs_on_a_streamed_scan_than_there_is_room_for_slices(start_daemon):
    client = start_daemon("--slice-memory", "64KiB", memory="4MiB").client()
    scan = client.open_scan(SCAN, ANGLES, kind="streamed", window_rows=4, settings={**SETTINGS, "size": 64})
    for _ in range(9):
        client.open_job(scan)
    for row in range(12):
        wait_until(lambda row=row: client.call("find_scan", scan=scan)["end_row"] > row)
        client.send(scan, SCAN[:, row : row + 1], 0, row)
        assert [client.next_slice()[0]["slice"] for _ in range(9)] == [row] * 9


def test_a_streamed_scan_is_idle_only_while_nothing_waits_for_its_reader(daemon, client):
    settings = {**SETTINGS, "frames": "0:30"}
    scan = client.open_scan(SCAN, ANGLES, kind="streamed", window_rows=4, idle_s=2, settings=settings)
    job = client.open_job(scan)
    client.send(scan, SCAN[:30, :4])
    later = daemon.client().open_scan(SCAN, ANGLES, idle_s=3)
    wait_until(lambda: client.call("find_scan", scan=later)["state"] == "ended")
    assert client.call("find_scan", scan=scan)["state"] == "open"
    for _ in range(4):
        client.next_slice()
    while (event := client.event()[0])["type"] != "scan_ended":
        assert event["type"] == "window"
    client.call("close_job", job=job)


def test_no_scan_gives_way_to_one_that_is_refused(start_daemon):
    client = start_daemon(memory="4MiB").client()
    megabyte = np.zeros((60, 30, 128), np.float32)
    scans = [client.open_scan(megabyte, half_turn(60)) for _ in range(3)]
    for scan in scans[::2]:
        client.call("end_scan", scan=scan)
    with pytest.raises(Refused, match="in one piece"):
        client.call("open_scan", frames=110, rows=30, columns=128, pixel_type="float32")
    assert len(client.call("status")["scans"]) == 3
