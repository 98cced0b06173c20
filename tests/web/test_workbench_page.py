"""The workbench in a real browser. Its screenshots are left in the test's folder."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from support import files, flaws, night, scans
from support.programs import BIN, PATIENCE_S, ROOT, measured, run, wait_until
from support.workbench import Workbench

pytestmark = pytest.mark.slow
CTRL, SHIFT = 2, 8


def open_page(page, bench):
    page.open(bench.url)
    page.settle()


def ring_strength(picture):
    """How much the means over circles jump from one radius to the next, outside the tooth."""
    radius = np.hypot(*(np.indices(picture.shape) - (len(picture) - 1) / 2)).round().astype(int)
    return np.diff([picture[radius == at].mean() for at in range(200, 300)]).std()


def start(page, button):
    """Returns the command that the dialog copies."""
    page.click(button)
    page.wait_for("$('#order textarea').value")
    page.evaluate("document.oncopy = () => (window.copied = String(getSelection()))")
    page.click("#copy")
    page.click("#order [name=start]")
    page.wait_for("!$('#order').open")
    return page.evaluate("window.copied")


def test_from_the_tooth_to_its_volume(bench, page, folder, tmp_path):
    tooth = shutil.copy(measured("aps-tooth/tooth.h5"), folder)
    open_page(page, bench)
    page.open_entry(tooth)
    assert "181 projections" in page.text("#summary") and page.text("#findings") == "No findings"
    page.click("#auto-contrast")
    right = page.greys("xy")

    # A wrong centre is corrected from a sweep, and undone and redone with the keyboard.
    page.set("center", 290)
    wrong = page.greys("xy")
    page.click(".field[data-name=center] .sweep")
    page.type("#sweep-values", "290:298:2")
    page.wait_for("document.querySelectorAll('#tiles [data-ready=true]').length == 5")
    page.click("#tiles [value='296']")
    page.click("#close-sweep")
    page.settle()
    assert np.abs(page.greys("xy") - right).mean() < 0.2 * np.abs(wrong - right).mean()
    for modifiers, center in ((CTRL, "290"), (CTRL | SHIFT, "296")):
        page.press("z", modifiers)
        page.settle()
        assert page.typed("center") == center

    # The wipe has the pinned slice on its left, and the one without rings on its right.
    page.click("#pin")
    page.settle()
    with_rings = page.greys("xy")
    page.set("rings", "vo")
    assert (page.text("#pinned-label"), page.text("#current-label")) == (
        "Pinned: rings none",
        "Now: rings vo",
    )
    page.drag(page.point("xy", 0.5, 0.3), page.point("xy", 0.4, 0.3))
    page.settle()
    changed = (page.greys("xy") != with_rings)[:-60].mean(0)
    assert (
        changed[: int(0.39 * len(changed))].max() == 0
        and changed[int(0.41 * len(changed)) : int(0.49 * len(changed))].min() > 0.1
    )
    page.screenshot(tmp_path / "wipe.png")

    command = start(page, "#reconstruct")
    page.click("#tasks .entry.volume")
    page.wait_for_text("#record", "Made from tooth.h5 with center 296, rings vo")
    made = scans.read_volume(folder / "tooth_rec.h5")
    (folder / "tooth_rec.h5").unlink()
    subprocess.run(
        ["sh", "-ec", command], env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}, check=True
    )
    assert np.array_equal(scans.read_volume(folder / "tooth_rec.h5"), made)
    assert ring_strength(made[1]) < 0.5 * ring_strength(bench.draw(tooth, {"center": 296})[1][0])


def test_looking_and_measuring(bench, page, folder):
    angles = scans.half_turn(120)
    discs = [(0.01, 0, 0, 0.45), (0.02, -0.2, 0.2, 0.1)]
    frames = scans.disc_sinogram(angles, 100, 49.5, discs)[:, None] * np.linspace(1, 2, 21)[:, None]
    scan = scans.write_exchange(folder / "discs.h5", np.float32(frames), angles)
    open_page(page, bench)
    page.open_entry(scan, "Refused")
    page.wait_for_text("#refusal", "flats")
    page.set("values", "attenuation")
    page.set("pixel_size", "10um")

    def at(x, y):
        box = page.box("#xy canvas")
        side = min(box["width"], box["height"])
        return page.point(
            "xy", 0.5 + (x - 49.5) / 100 * side / box["width"], 0.5 + (y - 49.5) / 100 * side / box["height"]
        )

    def numbers(selector, text):
        page.wait_for_text(selector, text)
        return [float(number) for number in re.findall(r"-?\d[\d.e-]*", page.text(selector))]

    page.mouse("Moved", at(30, 30))
    assert numbers("#xy samp", "value")[:3] == [30, 30, pytest.approx(0.045, rel=0.02)]
    page.click("[data-tool=ruler]")
    page.settle()
    page.drag(at(10, 20), at(40, 60))
    assert numbers("#measured", "µm") == pytest.approx([500, 50], rel=0.01)
    page.click("[data-tool=profile]")
    page.settle()
    page.drag(at(0, 30), at(99, 30))
    page.wait_for_text("#measured", "Length")
    plot = page.evaluate("""
        const { data, width } = $('#profile').getContext('2d').getImageData(0, 0, $('#profile').width, 20);
        [...data.keys()].filter((i) => i % 4 == 2 && data[i] > 230 && data[i - 2] < 120)
            .map((i) => ((i >> 2) % width - 88) / (width - 96))""")
    assert 0.18 < min(plot) < 0.23 and 0.37 < max(plot) < 0.42  # where the curve is at its top
    page.click("[data-tool=region]")
    page.settle()
    page.drag(at(25, 26), at(34, 33))
    assert numbers("#measured", "mean")[:5] == [25, 35, 26, 34, pytest.approx(0.045, rel=0.02)]
    page.click("#crop")
    page.settle()
    assert page.typed("roi") == "26:34,25:35" and re.search("21 . 8 . 10 voxels", page.text("#summary"))
    page.click("#undo")
    page.settle()

    # With the keyboard alone: zoom to single voxels, move to the next, and go to another row.
    page.mouse("Moved", (0, 0))
    page.evaluate("$('#xy canvas').focus()")
    for key in ("+", "+", "+", "+", "+", "ArrowRight", "ArrowRight", "PageDown"):
        page.press(key)
    page.settle()
    assert numbers("#xy samp", "9600%")[2] == pytest.approx(0.0155, rel=0.02)
    assert len(np.unique(page.greys("xy")[100, 10:-10])) < 12
    page.press("0")

    page.click("[data-view=planes]")
    page.settle()
    page.drag(at(30, 28), at(30, 28))
    page.wait_for_text("#xz b", "y 28")
    page.wait_for_text("#yz b", "x 30")
    page.mouse("Moved", page.point("xz", 0.305, 0.5))
    assert numbers("#xz samp", "value")[:3] == [30, 10, pytest.approx(0.045, rel=0.02)]

    page.click("[data-view=sinogram]")
    page.settle()
    page.mouse("Moved", page.point("sinogram", 0.5, 0.502))
    column, frame, value = numbers("#sinogram samp", "value")[:3]
    assert value == pytest.approx(frames[int(frame), 10, int(column)], rel=1e-3)
    page.click("[data-view=projection]")
    page.click("#play")
    page.wait_for("$('#position').valueAsNumber > 3")

    # Seen from above, the brightest voxels lie as in a slice: at the upper left.
    page.resize(1010, 560)
    page.click("[data-view=volume]")
    page.settle()
    page.choose("#volume select", "Brightest")
    page.drag(page.point("volume", 0.3, 0.2), np.add(page.point("volume", 0.3, 0.2), (90, 200)).tolist())
    page.settle()
    rendered = page.greys("volume")
    down, right = np.mean(np.nonzero(rendered > 200), axis=1) / rendered.shape - 0.5
    assert down < -0.05 and right < -0.05 and 0.002 < np.mean(rendered > 200) < 0.05


def test_a_finding_is_cured_by_its_button_and_a_batch_outlasts_the_browser(bench, page, folder):
    rng, angles = np.random.default_rng(0), scans.half_turn(90)
    for name, center in (("<b>a<b>", 47.5), ("b", 45.25)):
        counts = flaws.counts(scans.disc_scan(angles, 4, 96, center), rng) * rng.normal(1, 0.1, (90, 1, 1))
        scans.write_exchange(
            folder / f"{name}.h5", np.float32(counts), angles, np.full((2, 4, 96), flaws.WHITE, "f4")
        )
    (folder / "broken.h5").write_bytes((folder / "b.h5").read_bytes()[:5000])
    (folder / "link.h5").symlink_to(files.exchange(folder.parent / "secret.h5"))
    open_page(page, bench)
    for name, said in (("broken", "truncated"), ("link", "leads outside the folders")):
        page.open_entry(folder / f"{name}.h5", "Refused")
        assert said in page.text("#refusal") and page.evaluate("$('#reconstruct').disabled")
    page.open_entry(folder / "<b>a<b>.h5")
    assert page.text("h1") == "<b>a<b>.h5"
    page.click("[data-code=flicker] button")
    page.wait_for_text("#findings", "No findings")
    page.set("center", 47.5)
    page.click("#save-settings")
    page.click("#save [name=save]")
    page.wait_for_text("#tree", "<b>a<b>_settings.json")

    page.click("#choose-all")
    assert "--normalize air" in (command := start(page, "#batch")) and "--center" not in command
    page.open("about:blank")
    assert bench.finish(1)["error"] == "1 of 3 scans failed"
    assert float(night.summary(folder / "volumes")["b"]["center"]) == pytest.approx(45.25, abs=0.2)
    open_page(page, bench)
    page.wait_for_text("#tasks", "broken.h5 failed")
    page.click("#tasks .entry.volume")
    page.click("#retune")
    page.wait_for_text("#saying", "The settings are now those of")
    assert page.typed("normalize") == "air"


def test_a_missing_token_and_a_daemon_that_restarts(start_web, start_daemon, page, folder):
    daemon = start_daemon(memory="64MiB")
    bench, scan = start_web(daemon.endpoint, folder, kind=Workbench), night.write_scan(folder / "scan.h5")
    page.open(f"{bench.url.split('?')[0]}#path={scan}")
    page.settle("No token")
    assert "token" in page.text("#banner") and not page.text("#tree") and not page.greys("xy").any()

    open_page(page, bench)
    page.open_entry(scan)
    page.set("center", 12)
    before = page.greys("xy")
    daemon.process.kill()
    page.wait_for_text("#banner", "Waiting for the daemon")
    page.set("center", 16.25, "No daemon")
    page.wait_for("$('#xy').classList.contains('outdated')")
    start_daemon("--listen", daemon.endpoint, memory="64MiB")
    page.settle()
    assert page.evaluate("$('#banner').hidden") and np.abs(page.greys("xy") - before).mean() > 1
    page.call("Page.reload")
    page.wait_for("$('.field.typed input')?.value == '16.25'")


def test_a_live_scan_is_tuned_for_those_that_follow(bench, daemon, page):
    client, frames = daemon.client(), scans.disc_scan(scans.half_turn(64), 33, 65, 32)

    def send():
        scan = client.open_scan(
            frames, scans.half_turn(64), source="camera", settings={"values": "attenuation", "center": 30}
        )
        client.send(scan, frames)
        return scan

    send()
    page.open(bench.url.replace("workbench", ""))
    page.wait_for_text("#summary", "64 frames")
    page.click("#tune")
    page.type(page.field("center"), "32")
    page.type(page.field("beam_hardening"), "2")
    page.choose(page.field("rings"), "sorting")
    page.wait_for_text("#left-out", "The live slices leave out rings.")
    page.evaluate("$('#tilt').value = 90; $('#tilt').dispatchEvent(new Event('input'))")
    header, tilted = bench.picture("xy", lambda header: header["tilt_deg"] == 90)
    upright = bench.picture("xz", lambda header: header["settings"]["beam_hardening"] == "2")[1]
    assert header["settings"]["center"] == 32
    assert min(scans.relative_error(tilted[16:49][::way], upright) for way in (1, -1)) < 0.02
    page.click("#show-volume")
    wait_until(lambda: page.greys("volume").max() > 100, "the 3-D view")

    page.click("#adopt")
    page.wait_for_text("#following", "New scans from camera take")
    tuned = client.call("find_scan", scan=send())["settings"]
    assert (tuned["center"], tuned["rings"], tuned["beam_hardening"]) == (32, "sorting", "2")
    page.click("#left-out a")
    page.wait_for_text("#summary", "64 projections")
    page.settle()
    assert page.typed("rings") == "sorting"
    page.click("#following button")
    page.wait_for("!$('#following').textContent")
    assert client.call("find_scan", scan=send())["settings"]["center"] == 30


def test_a_running_scan_is_renewed_and_work_that_is_not_wanted_ends(bench, daemon, page):
    client, angles = daemon.client(), scans.half_turn(64)
    frames = scans.disc_scan(angles, 4, 65, 32)
    scan = client.open_scan(frames, angles, settings={"values": "attenuation", "center": 32})
    client.send(scan, frames[:16])
    open_page(page, bench)
    page.click("#live-scans button")
    page.wait_for_text("#findings", "missing wedge")
    client.send(scan, frames)
    page.wait_for_text("#findings", "No findings")

    page.set("size", 600)
    page.set("method", "cgls")
    for leave in (lambda: page.click("#undo"), lambda: page.open("about:blank")):
        page.type(page.field("iterations"), "10000")
        wait_until(lambda: daemon.status()["jobs"], "the job")
        leave()
        wait_until(lambda: not daemon.status()["jobs"], "the job to be cancelled")


def test_every_remedy_is_for_a_warning_and_names_real_settings():
    script = (ROOT / "client/web/page/remedies.js").read_text()
    codes = set(re.findall(r"^  (\w+): ", script, re.M))
    assert len(codes) > 40 and codes <= set(re.findall(r'"(\w+)",', (ROOT / "proto/warnings.h").read_text()))
    names = set(re.findall(r'(?:edit|sweep)\("(\w+)"', script))
    names |= {
        name for body in re.findall(r"set\(.*?, \{(.*?)\}\)", script) for name in re.findall(r"(\w+): ", body)
    }
    assert names <= set(
        re.findall(
            r"--([\w-]+)", run("tomoctl", "recon", "--help").stdout.replace("-", "_").replace("__", "--")
        )
    )


def test_the_demo_serves_its_scans(daemon, tmp_path):
    command = [ROOT / "client/workbench/demo", BIN, tmp_path, "--server", daemon.endpoint]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        address = demo.stdout.readline()
        demo.terminate()
        assert demo.wait(PATIENCE_S) == 0
    assert (
        re.fullmatch(r"http://127.0.0.1:\d+/workbench\?token=\w{32}\n", address)
        and len(list(tmp_path.glob("*.h5"))) == 4
    )
