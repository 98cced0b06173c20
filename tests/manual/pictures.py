"""Makes the manual's pictures in docs/pictures, from simulated scans. `./run pictures` calls it."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from support import flaws, scans
from support.daemon import Daemon
from support.programs import BIN, ROOT, run
from support.workbench import Page

PICTURES = ROOT / "docs" / "pictures"
COLUMNS, CENTER, ANGLES = 256, 127.5, scans.half_turn(400)
GRAINS = flaws.grains(np.random.default_rng(3))
PHASE = "--energy 25keV --distance 30mm --pixel-size 1um"


def keep(source, name):
    """Without the record, which has this run's paths."""
    Image.fromarray(np.asarray(Image.open(source))).save(PICTURES / f"{name}.png", optimize=True)


def with_fringes(attenuation):
    """What Paganin's filter undoes, for a delta_beta of 100."""
    wavelength_m, frequencies = 1.23984e-9 / 25, np.fft.rfftfreq(COLUMNS, 1e-6)
    sharpening = 1 + np.pi * wavelength_m * 0.03 * 100 * frequencies**2
    blurred = np.exp(-((4e-6 * frequencies) ** 2))  # by the detector
    return -np.log(np.fft.irfft(np.fft.rfft(np.exp(-attenuation)) * sharpening * blurred))


def flawed_scans(rng):
    """Each is (name, counts as [frame, column], angles, the sweep's flags)."""
    clean = scans.disc_sinogram(ANGLES, COLUMNS, CENTER, GRAINS)
    counts = flaws.counts(clean, rng)
    yield "center", counts, ANGLES, "center=123.5,127.5"
    yield "rings", flaws.with_stripes(counts, rng), ANGLES, "rings=none,auto"
    yield "zingers", np.where(rng.random(counts.shape) < 2e-4, 65535, counts), ANGLES, "zingers=none,0.2"
    hardened = (np.sqrt(1 + 4 * 0.5 * 2 * clean) - 1) / (2 * 0.5)
    yield "hardening", flaws.counts(hardened, rng), ANGLES, "beam_hardening=none;1,0.5"
    yield "phase", flaws.counts(with_fringes(clean / 5), rng), ANGLES, f"delta_beta=none,100 {PHASE}"
    yield "noise", 100 * flaws.counts(clean, rng, 200), ANGLES, "filter=ramp,parzen"
    yield "few-views", counts[::13], ANGLES[::13], "method=fbp,tv"
    lost = np.where(
        np.isin(np.arange(len(ANGLES)), [90, 250])[:, None], rng.poisson(12, counts.shape), counts
    )
    yield "bad-frames", lost, ANGLES, "bad_frames=keep,drop"
    turn = flaws.full_turn(800)
    offset = flaws.counts(scans.disc_sinogram(turn, COLUMNS, CENTER, GRAINS)[:, 100:], rng)
    yield "offset", offset, turn, "weighting=uniform,offset --size 256 --center 27.5"


def make_gallery(daemon, folder):
    scan, sheet = folder / "scan.h5", folder / "sheet.png"

    def sweep(name, flags):
        daemon.tomoctl("sweep", scan, "-o", sheet, "--force", "--vary", *flags.split())
        keep(sheet, name)

    for name, counts, angles, flags in flawed_scans(np.random.default_rng(0)):
        frames = np.float32(counts)[:, None]
        scans.write_exchange(scan, frames, angles, np.full_like(frames[:2], flaws.WHITE))
        sweep(name, flags if "center" in flags else f"{flags} --center {CENTER}")
    phantom = ["phantom", "-o", scan, "--force", "--width", COLUMNS, "--height", 192, "--projections", 400]
    run("tomoctl", *phantom, "--detector-roll", 3)
    sweep("roll", f"detector_roll=0,auto --rows 50:51 --center {CENTER}")
    run("tomoctl", *phantom, "--jitter", 3)
    sweep("jitter", "align=none,auto --shifts none")


def make_guide(daemon, folder, page):
    def shoot(name):
        page.settle()
        page.screenshot(folder / "shot.png")
        keep(folder / "shot.png", name)

    place = Path("/tmp/scans")  # the pictures show its name
    place.mkdir()
    demo = [ROOT / "client/workbench/demo", BIN, place]
    environment = {**os.environ, "TOMOD_SERVER": daemon.endpoint}
    with subprocess.Popen(demo, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            page.open(server.stdout.readline().strip())
            page.open_entry(place / "rings.h5")
            shoot("open")
            page.click(".field[data-name=center] .sweep")
            page.type("#sweep-values", "127.25:135.25:2")
            page.mouse("Wheel", page.point("xy", 0.47, 0.85), deltaX=0, deltaY=-480)
            page.click("#tiles [value='131.25']")
            shoot("sweep")
            page.click("#close-sweep")
            page.click("#zoom-out")
            page.click("#zoom-out")
            page.click("#pin")
            page.set("rings", "sorting")
            page.set("rings_size", 5)
            shoot("wipe")
            page.click("#reconstruct")
            page.wait_for("$('#order textarea').value")
            shoot("reconstruct")
            page.click("#order [name=start]")
            page.click("#tasks .entry.volume")
            page.click("[data-view=planes]")
            page.settle()
            page.drag(page.point("xy", 0.56, 0.42), page.point("xy", 0.56, 0.42))
            shoot("planes")
        finally:
            server.terminate()
            shutil.rmtree(place)


def make_live_page(folder, page):
    with subprocess.Popen(
        [ROOT / "client/web/demo", BIN], stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as demo:
        try:
            page.open(re.search(r"http://\S+", demo.stdout.readline())[0])
            page.wait_for_text("#condition", "Live")
            time.sleep(3)
            page.screenshot(folder / "shot.png")
            keep(folder / "shot.png", "live")
        finally:
            os.killpg(demo.pid, signal.SIGINT)


def main():
    PICTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name:
        daemon, page = Daemon(), Page(Path(name) / "profile", 1280, 720)
        try:
            make_gallery(daemon, Path(name))
            make_guide(daemon, Path(name), page)
            make_live_page(Path(name), page)
        finally:
            page.close()
            daemon.stop()


if __name__ == "__main__":
    main()
