"""Cone beams through the daemon, against exact scans of ellipsoids."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from support.cones import Cone, measure, turn, voxel_places
from support.scans import disc_scan, half_turn, relative_error
from support.wire import Refused

# Two in the mid-plane, and one below it.
OBJECTS = (
    (0.05, (8.1, -6.3, 0), (3.4, 2.6, 3)),
    (0.02, (-7.2, 5.4, 0), (3, 4.2, 2.6)),
    (0.04, (1.3, 7.5, 3.1), (2.2, 2.2, 2)),
)
FULL, SHORT = turn(120), turn(80, 224, 37)
PLAIN = Cone()


@functools.cache
def scan_of(cone, short=False):
    return cone.scan(SHORT if short else FULL, OBJECTS)


def check_objects(volume, voxel, offset=(0, 0, 0), objects=OBJECTS):
    places = voxel_places(volume.shape, voxel, offset)
    for density, middle, axes in objects:
        found, place = measure(volume, places, middle, axes)
        assert found / voxel == pytest.approx(density, rel=0.01 if middle[2] == 0 else 0.02)
        assert np.abs(place - middle).max() < 0.1 * voxel


@pytest.mark.parametrize("detector", ["flat", "arc"])
@pytest.mark.parametrize("short", [False, True], ids=["full", "short"])
def test_ellipsoids_have_their_density_and_place(each_client, detector, short):
    cone = Cone(detector=detector, source_detector=132 if detector == "flat" else 137.5, center=48.3)
    volume, report = each_client.reconstruct(
        scan_of(cone, short), SHORT if short else FULL, **cone.settings()
    )
    assert volume.shape == (48, 96, 96)
    assert report["settings"]["weighting"] == ("parker" if short else "uniform")
    assert report["voxel_size_m"] == pytest.approx(cone.voxel / 1000)
    assert report["warnings"] == []
    check_objects(volume, cone.voxel)


@pytest.mark.parametrize(
    "cone",
    [
        Cone(center_row=17.6),
        Cone(pixel_height=1.4, rows=35),
        Cone(slope=0.03, pixel_height=0.9),
        Cone(slope=-0.03, detector="arc"),
    ],
    ids=["row offset", "tall pixels", "roll", "rolled arc"],
)
def test_detectors_that_are_not_plain(each_client, cone):
    volume, _ = each_client.reconstruct(scan_of(cone), FULL, **cone.settings())
    check_objects(volume, cone.voxel)


@pytest.mark.parametrize("detector", ["flat", "arc"])
def test_an_offset_detector_gives_the_whole_field(each_client, detector):
    cone = Cone(columns=62, center=13.7, detector=detector)
    volume, report = each_client.reconstruct(scan_of(cone), FULL, **cone.settings())
    assert report["settings"]["weighting"] == "offset" and volume.shape == (48, 96, 96)
    check_objects(volume, cone.voxel)


def test_a_full_turn_that_stopped_early_is_a_short_scan(client):
    def make(frames):
        scan = client.open_scan(scan_of(PLAIN), FULL, settings=PLAIN.settings(values="attenuation"))
        client.send(scan, scan_of(PLAIN)[:frames])
        client.call("end_scan", scan=scan)
        return client.read(client.open_job(scan))

    volume, report = make(80)
    assert report["settings"]["weighting"] == "parker" and report["warnings"] == [
        "40 of 120 frames are missing"
    ]
    check_objects(volume, PLAIN.voxel)
    with pytest.raises(Refused, match="too short an arc: 120.0 degrees"):
        make(40)


@pytest.mark.parametrize("place", [{"center_row": 160}, {"volume_offset_x": "25mm", "size": 9}])
def test_a_volume_outside_the_field_gets_a_warning(client, place):
    volume, report = client.reconstruct(scan_of(PLAIN), FULL, **PLAIN.settings(**place))
    assert not volume.any() and "outside the cone's field" in report["warnings"][0]


def test_either_sense_of_a_short_scan(client):
    volume, _ = client.reconstruct(scan_of(PLAIN, True), -SHORT, **PLAIN.settings(rotation="ccw"))
    check_objects(volume, PLAIN.voxel)


@pytest.mark.parametrize(("voxel", "size", "slices"), [(0.2, 61, 53), (0.9, 15, 12)], ids=["fine", "coarse"])
def test_any_voxel_size_and_offset(each_client, voxel, size, slices):
    offset = (7.7, -6, 0.3)
    place = {f"volume_offset_{name}": f"{value}mm" for name, value in zip("xyz", offset, strict=True)}
    settings = PLAIN.settings(voxel_size=f"{voxel}mm", size=size, slices=slices, **place)
    volume, _ = each_client.reconstruct(scan_of(PLAIN), FULL, **settings)
    assert volume.shape == (slices, size, size)
    check_objects(volume, voxel, offset, OBJECTS[:1])


def test_binning_and_units(each_client):
    volume, _ = each_client.reconstruct(scan_of(PLAIN), FULL, **PLAIN.settings(bin=2, unit="1/cm"))
    assert volume.shape == (24, 48, 48)
    check_objects(volume / 10 * 2 * PLAIN.voxel, 2 * PLAIN.voxel, objects=OBJECTS[:2])


def test_the_mask_keeps_what_every_view_sees(client):
    rod = [(0.01, (0, 0, 0), (16, 16, 1000))]
    volume, _ = client.reconstruct(PLAIN.scan(FULL, rod, 1), FULL, **PLAIN.settings())
    places = voxel_places(volume.shape, PLAIN.voxel)
    radius = np.hypot(places[..., 0], places[..., 1])
    seen = (radius <= 50 * np.sin(np.arctan(48 / 132))) & (np.abs(places[..., 2]) * 132 / (50 - radius) <= 24)
    assert np.array_equal(volume != 0, seen)
    # Feldkamp's method is exact for what does not change along the axis.
    assert volume[seen & (radius < 13)] / PLAIN.voxel == pytest.approx(0.01, rel=0.01)


def test_a_distant_source_gives_the_parallel_result(each_client):
    angles = turn(100)
    scan = disc_scan(angles, 5, 70, 33.2)
    wanted, _ = each_client.reconstruct(scan, angles, center=33.2, mask="none", precision="single")
    cone = Cone(70, 5, 1e8, 1e8, center=33.2)
    found, _ = each_client.reconstruct(scan, angles, **cone.settings(mask="none", precision="single"))
    assert relative_error(found, wanted) < 1e-4


def test_slices_do_not_depend_on_how_they_are_asked_for(each_client):
    scan = scan_of(PLAIN).copy()
    scan[7, [3, 20, 21, 44], 50] = np.nan
    settings = PLAIN.settings(mask="none", precision="single")
    whole, report = each_client.reconstruct(scan, FULL, **settings)
    assert report["repaired_pixels"] == 4
    for name, first, end in (("slice_range", 5, 6), ("slice_range", 19, 48), ("rows", 30, 33)):
        part, report = each_client.reconstruct(scan, FULL, **settings, **{name: f"{first}:{end}"})
        assert report["first_slice"] == first
        assert np.abs(part - whole[first:end]).max() < 1e-5 * whole.max()


def test_a_cone_streams_through_a_window_to_two_devices(start_daemon, client):
    cone = Cone(columns=32, rows=150, source_axis=200, source_detector=400)
    angles = turn(24)
    scan = np.random.default_rng(1).random((24, 150, 32), np.float32)
    wanted, _ = client.reconstruct(scan, angles, **cone.settings())
    with start_daemon(devices="host,host").client() as reader:
        settings = cone.settings(values="attenuation")
        streamed = reader.open_scan(scan, angles, kind="streamed", window_rows=80, settings=settings)
        opened = reader.call("open_job", scan=streamed)
        assert opened["rows_per_slice"] < 10
        reader.call("read_job", job=opened["job"])
        sent, end_row, slices = 0, 80, {}
        while len(slices) < 150:
            if sent < end_row:
                reader.send(streamed, scan[:, sent:end_row], first_row=sent)
                sent = end_row
            event, frames = reader.event()
            end_row = event.get("end_row", end_row)
            if event["type"] == "slice":
                slices[event["slice"]] = np.frombuffer(frames[0], np.float32).reshape(32, 32)
                reader.call("ack", job=opened["job"], slice=event["slice"])
    assert relative_error(np.array([slices[z] for z in range(150)]), wanted) < 1e-4


@pytest.mark.parametrize(
    ("cone", "short"),
    [
        (Cone(center=50.4), False),
        (Cone(center=44.8, center_row=19, detector="arc"), False),
        (Cone(columns=62, center=17.7), False),
        (Cone(center=48.3), True),
    ],
    ids=["flat", "arc", "offset", "short"],
)
def test_the_centre_is_found(client, cone, short):
    angles = turn(160, 228) if short else turn(180)
    scan = cone.scan(angles, (*OBJECTS, (0.03, (0.5, -2, 0), (2, 1.2, 9))), 1)
    _, report = client.reconstruct(scan, angles, **cone.settings(center="auto", slices=1))
    assert report["settings"]["center"] == pytest.approx(cone.center, abs=0.25 if short else 0.1)
    assert report["center_confidence"] > 0.5


def test_phase_retrieval_allows_for_the_magnification(client):
    angles = turn(40)
    scan = disc_scan(angles, 1, 64, 31.5)
    phase = {"delta_beta": 300, "energy": "20keV"}
    wanted, _ = client.reconstruct(scan, angles, center=31.5, pixel_size="5um", distance="75mm", **phase)
    cone = Cone(64, 1, 100, 400, 0.02)
    found, _ = client.reconstruct(scan, angles, **cone.settings(**phase))
    assert relative_error(found[0, 8:-8, 16:-16], wanted[0, 8:-8, 16:-16]) < 0.01


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"source_detector": "40mm"}, "detector would be nearer the source than the axis"),
        ({"size": 300}, "source would be inside the volume"),
        ({"volume_offset_y": "-49mm"}, "source would be inside the volume"),
        ({"frames": "0:65"}, "too short an arc: 195.0 degrees, where a fan of 39.6 needs 219.6"),
        ({"source_axis": None}, "beam cone needs source_axis"),
        ({"pixel_size": None}, "beam cone needs pixel_size"),
        ({"method": "fourier"}, "method fourier is for a parallel beam"),
        ({"interpolation": "nearest"}, "interpolation nearest is for a parallel beam"),
        ({"center_slope": 0.1}, "center_slope is 0.1"),
        ({"center": -3}, "beam cone needs the center, -3, inside"),
        ({"detector": "arc", "pixel_size": "3mm"}, "the arc would span 125 degrees"),
        ({"slice_range": "40:50"}, "the volume has 48 slices"),
        ({"slice_range": "0:5", "rows": "20:30"}, "none of the slices has its middle on rows 20:30"),
        ({"voxel_size": "1nm"}, "set slices, or raise voxel_size"),
        ({"beam": "parallel"}, "source_axis applies only to a cone"),
    ],
)
def test_what_cannot_be_is_refused_with_the_reason(client, changes, words):
    with pytest.raises(Refused, match=words):
        client.reconstruct(np.zeros((120, 48, 96), np.uint8), FULL, **PLAIN.settings(**changes))


def test_too_short_an_arc_can_be_taken_as_it_is(client):
    cone = replace(PLAIN, rows=1, center_row=0)
    angles = half_turn(90)
    volume, _ = client.reconstruct(cone.scan(angles, OBJECTS), angles, **cone.settings(weighting="uniform"))
    density, _ = measure(volume, voxel_places(volume.shape, cone.voxel), *OBJECTS[0][1:])
    assert density / cone.voxel == pytest.approx(0.05, rel=0.2)
