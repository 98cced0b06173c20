"""The page in a real browser. Its screenshots are left in the test's folder."""

import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import balls
from support.browser import Browser
from support.cones import turn
from support.paths import Rig
from support.programs import wait_until
from support.scans import disc_scan, half_turn

ANGLES = half_turn(64)
SCAN = disc_scan(ANGLES, 33, 65, 32)
NAME = '<img src=x onerror="window.injected=1"> Zähne'


def send_scan(daemon, name):
    client = daemon.client()
    scan = client.open_scan(SCAN, ANGLES, name=name, settings={"values": "attenuation", "center": 32})
    client.send(scan, SCAN)
    return scan


@pytest.fixture
def browser(tmp_path):
    opened = Browser(tmp_path / "profile", 1280, 720)
    yield opened
    opened.close()


@pytest.fixture
def other_site(tmp_path):
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://other.test:{server.server_port}/"
        server.shutdown()


def point(browser, plane, right, down):
    """Where a place, in detector pixels from the middle, is on the screen before any zoom."""
    box = browser.box(f"#{plane} canvas")
    scale = min(box["width"] / 65, box["height"] / (65 if plane == "xy" else 33))
    return box["x"] + box["width"] / 2 + right * scale, box["y"] + box["height"] / 2 + down * scale


def grey(browser, x, y):
    box, at = browser.box("#xy canvas"), point(browser, "xy", x, -y)
    pixel = f"getImageData({at[0] - box['x']}, {at[1] - box['y']}, 1, 1)"
    return browser.evaluate(f"$('#xy canvas').getContext('2d').{pixel}.data[0]")


@pytest.mark.slow
def test_a_shift_at_the_beamline(start_daemon, start_web, browser, other_site, tmp_path):
    daemon = start_daemon(memory="64MiB")
    web = start_web(daemon.endpoint)
    browser.open(web.url)
    browser.wait_for_text("#devices", "GUPS")
    browser.wait_for_text("#xy p", "Waiting for frames")

    # Names stay text, and the slice is the right way up: dense at upper left, light at lower right.
    first = send_scan(daemon, NAME)
    browser.wait_for_text("#summary", "64 frames")
    browser.wait_for_text("#scans", NAME)
    browser.wait_for_text("#projection output", "frame 63")
    assert browser.evaluate("[$('h1').textContent, document.images.length]") == [NAME, 1]
    wait_until(lambda: grey(browser, -10, 8) > grey(browser, -10, -8) + 50 > grey(browser, 13, -6.5) + 70)

    # Dragging in one slice moves the other two.
    browser.drag(point(browser, "xy", 0, 0), point(browser, "xy", -10, -8))
    browser.wait_for_text("#yz output", "x -10")
    browser.wait_for_text("#xz output", "y 8")
    browser.drag(point(browser, "yz", 0, 0), point(browser, "yz", 5, 9))
    browser.wait_for_text("#xz output", "y 5")
    browser.wait_for_text("#xy output", "row 25")
    browser.screenshot(tmp_path / "page.png")

    # Zooming keeps the place under the pointer, and halves the distances from it.
    browser.mouse("Wheel", point(browser, "xy", -10, -8), deltaX=0, deltaY=-300)
    browser.wait_for_text("#xy samp", "2\N{MULTIPLICATION SIGN}")
    browser.click("#xy canvas")
    browser.wait_for_text("#yz output", "x -5")
    browser.wait_for_text("#xz output", "y 4")

    before, box = grey(browser, -10, -16), browser.box("#histogram")
    browser.drag((box["right"] - 30, box["y"] + 20), (box["x"] + box["width"] / 2, box["y"] + 20))
    wait_until(lambda: grey(browser, -10, -16) > 1.5 * before > 0)

    browser.click("[data-nudge='0.25']")
    browser.click("[data-span=half_turn]")
    browser.evaluate("$('#filter').value = 'hann'; $('#filter').dispatchEvent(new Event('change'))")
    header, _ = web.picture("xy", lambda header: header["settings"]["filter"] == "hann")
    assert (header["settings"]["center"], header["span"]) == (32.25, "half_turn")
    web.control(center=30)  # as from another browser
    browser.wait_for("$('#center').value == '30.00'")

    send_scan(daemon, "second")
    browser.wait_for_text("h1", "second")
    browser.wait_for_text("#scans", "second")
    browser.click(f".scan[value='{first}']")
    browser.wait_for_text("h1", NAME)

    daemon.process.kill()
    browser.wait_for_text("#banner", "Waiting for the daemon")
    browser.screenshot(tmp_path / "no-daemon.png")
    send_scan(start_daemon("--listen", daemon.endpoint, memory="64MiB"), "after the restart")
    browser.wait_for_text("h1", "after the restart")
    assert browser.evaluate("$('#banner').hidden && !window.injected")
    assert not browser.complaints()

    # A name that was pointed at this machine gets nothing.
    browser.open(f"http://rebound.test:{web.port}/")
    browser.wait_for_text("body", "--allow-host")

    browser.open(other_site)
    outcomes = browser.evaluate(f"""
        const [url, post] = ["{web.url}api/", {{method: "POST", body: '{{"x": 1}}'}}];
        Promise.allSettled([
            fetch("/"),
            fetch(url + "state"),
            fetch(url + "controls", {{...post, mode: "no-cors"}}),
            fetch(url + "controls", {{...post, headers: {{"Content-Type": "application/json"}}}}),
        ]).then((all) => all.map((one) => one.status))""")
    assert outcomes == ["fulfilled"] + 3 * ["rejected"] and web.state()["controls"]["x"] == -5


@pytest.mark.slow
def test_a_cone_is_steered_in_its_own_voxels(start_daemon, start_web, browser, tmp_path):
    daemon = start_daemon(memory="64MiB")
    web, client, projections = start_web(daemon.endpoint), daemon.client(), balls.cone_scan()
    size, slices, voxel = 81, 61, 0.25
    volume = {"size": size, "slices": slices, "voxel_size": f"{voxel}mm", "volume_offset_z": "1mm"}
    settings = {**balls.SETTINGS, **volume, "values": "attenuation", "center": balls.CENTER}
    client.send(client.open_scan(projections, balls.FULL_TURN, settings=settings), projections)
    browser.open(web.url)
    browser.wait_for_text("#summary", "90 frames")
    browser.wait_for_text("#projection output", "frame 89")
    browser.wait_for_text("#xy output", "slice 30")
    ranges = "['xy', 'xz', 'yz'].map((id) => [$(`#${id} input`).min, $(`#${id} input`).max].join())"
    assert browser.evaluate(ranges) == ["0,60", "-40,40", "-40,40"]

    def click(plane, width, height, right, down):
        box = browser.box(f"#{plane} canvas")
        scale = min(box["width"] / width, box["height"] / height)
        at = box["x"] + box["width"] / 2 + right * scale, box["y"] + box["height"] / 2 + down * scale
        browser.drag(at, at)

    # The bead is 3 mm from the central ray: 6 rows on the detector, and 8 voxels from the volume's middle.
    header, _ = web.picture("projection", lambda header: header["frames"] > 0)
    first, end = map(int, header["settings"]["rows"].split(":"))
    assert header["height"] == end - first < balls.ROWS
    click("projection", balls.COLUMNS, end - first, 0, 6 + (balls.ROWS - first - end) / 2)
    browser.wait_for_text("#xy output", "slice 38")
    click("xz", size, slices, -12, -20)
    browser.wait_for_text("#xy output", "slice 10")
    click("yz", size, slices, 9, 8)
    places = {"xy": (38, 40 - 9, 40 - 12), "xz": (9, 38, 40 - 12), "yz": (-12, 38, 40 + 9)}
    for plane, (position, down, right) in places.items():
        browser.wait_for_text(f"#{plane} output", f" {position}")
        _, picture = web.picture(plane, lambda header, wanted=position: header["position"] == wanted)
        assert picture[down, right] == pytest.approx((balls.BODY[0] + balls.BEAD[0]) * voxel, rel=0.05)
    browser.screenshot(tmp_path / "cone.png")
    assert not browser.complaints()


@pytest.mark.slow
def test_tilts_helices_and_poses_are_steered_by_their_slices(start_daemon, start_web, browser):
    daemon = start_daemon(memory="64MiB")
    web, client = start_web(daemon.endpoint), daemon.client()
    browser.open(web.url)
    ranges = "['xy', 'xz'].map((id) => [$(`#${id} input`).min, $(`#${id} input`).max].join()).join(' ')"
    shape = {"rows": 33, "columns": 65, "pixel_type": "float32"}
    for frames, slices, own, clicked in (
        (60, 41, {"axis_tilt": 60}, 20 + 2 * 6),
        (61, 81, {"helix_pitch": "20mm", "pixel_size": "1mm"}, 32),
        (62, 51, None, 32),
    ):
        angles = turn(frames, 720 if slices == 81 else 360)
        settings = {"values": "attenuation", "slices": slices, "size": 41}
        if own:
            fields = {"angles_rad": list(angles), "settings": settings | own | {"center": 32}}
            scan = client.call("open_scan", frames=frames, **shape, **fields)["scan"]
        else:
            poses = Rig(65, 33).poses(angles).tobytes()
            scan = client.call("open_scan", poses, frames=frames, **shape, settings=settings)["scan"]
        client.send(scan, SCAN[:frames])
        browser.wait_for_text("#summary", f"{frames} frames")
        browser.wait_for_text("#projection output", f"frame {frames - 1}")
        assert browser.evaluate(ranges) == f"0,{slices - 1} -20,20"
        # Only a tilt's slices keep their place on the detector.
        down = 6 if slices == 41 else -9
        browser.drag(point(browser, "projection", 0, down), point(browser, "projection", 0, down))
        browser.wait_for_text("#xy output", f"slice {clicked}")
        assert browser.evaluate("$('#center').disabled") == (own is None)
    assert not browser.complaints()
