"""tomod-epics between a pvAccess server that plays areaDetector and a client that plays a viewer.

All of it stays on loopback: clients find servers over TCP, so no search or beacon is ever sent by UDP.
"""

import json
import math
import os
import re
import shlex
import socket
import subprocess
import sys

import numpy as np
import pytest
from p4p import Type, Value
from p4p.client.thread import Context, RemoteError
from p4p.nt import NTNDArray, NTScalar
from p4p.server import Server
from p4p.server.thread import SharedPV

import tomod
import tomod.epics
from support.programs import PATIENCE_S, ROOT, run, wait_until
from support.scans import disc_scan, fbp, half_turn, relative_error

COUNT, ROWS, COLUMNS, CENTER = 60, 6, 42, 20.5
ANGLES = half_turn(COUNT)
ATTENUATION = disc_scan(ANGLES, ROWS, COLUMNS, CENTER)
PROJECTIONS = np.round(500 + 50000 * np.exp(-ATTENUATION)).astype(np.uint16)
FLAT, DARK = np.full((ROWS, COLUMNS), 50500, np.uint16), np.full((ROWS, COLUMNS), 500, np.uint16)
WANTED = np.array([fbp(ATTENUATION[:, row], ANGLES, CENTER) for row in range(ROWS)])
PV = "cam:Pva1:Image"
SCAN = f"--pv {PV} --pv-queue 500 --projections {COUNT} --center {CENTER} --name s{{number}}"
MEMBERS = {"uint8": "ubyteValue", "uint16": "ushortValue", "int16": "shortValue"}
MEAN = Type([("value", "af"), ("sizex", "i"), ("sizey", "i")])  # tomoscan's


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server_settings(port):
    return {
        "EPICS_PVAS_INTF_ADDR_LIST": "127.0.0.1",
        "EPICS_PVAS_AUTO_BEACON_ADDR_LIST": "NO",
        "EPICS_PVAS_BEACON_ADDR_LIST": "",
        "EPICS_PVAS_SERVER_PORT": str(port),
        "EPICS_PVAS_BROADCAST_PORT": "0",
    }


def ntndarray(number, pixels, attributes=(), **changes):
    fields = {
        "value": (MEMBERS[pixels.dtype.name], pixels.ravel()),
        "uniqueId": number,
        "codec": {"name": ""},
        "dimension": [{"size": size} for size in reversed(pixels.shape)],
        "attribute": [{"name": name, "value": value} for name, value in dict(attributes).items()],
    }
    return Value(NTNDArray.buildType(), fields | changes)


def mean(frame):
    return Value(MEAN, {"value": frame.astype(np.float32).ravel(), "sizex": COLUMNS, "sizey": ROWS})


class Beamline:
    def __init__(self, daemon, monkeypatch, folder):
        self.daemon, self.folder, self.bridge = daemon, folder, None
        self.ioc_port, bridge_port = free_port(), free_port()
        for name in [name for name in os.environ if name.startswith("EPICS_")]:
            monkeypatch.delenv(name)
        settings = server_settings(bridge_port) | {
            "EPICS_PVA_AUTO_ADDR_LIST": "NO",
            "EPICS_PVA_ADDR_LIST": "",
            "EPICS_PVA_NAME_SERVERS": f"127.0.0.1:{self.ioc_port} 127.0.0.1:{bridge_port}",
            "EPICS_PVA_INTF_ADDR_LIST": "127.0.0.1",
            "EPICS_PVA_BROADCAST_PORT": str(free_port(socket.SOCK_DGRAM)),
            "TOMOD_SERVER": daemon.endpoint,
            "PYTHONPATH": str(ROOT / "client" / "python"),
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        self.viewer = None
        self.start_ioc()

    def start_ioc(self):
        self.number = 1000
        self.pvs = {
            PV: SharedPV(initial=ntndarray(990, DARK)),  # left from an earlier scan
            "scan:StreamFlatFields": SharedPV(initial=mean(FLAT)),
            "scan:StreamDarkFields": SharedPV(initial=mean(DARK)),
            "cam:Gain": SharedPV(nt=NTScalar("d"), initial=1),
        }
        self.ioc = Server([self.pvs], conf=server_settings(self.ioc_port), useenv=False)

    def start(self, flags, connections=1):
        with (self.folder / "log").open("w") as log:
            command = [sys.executable, "-m", "tomod.epics", *shlex.split(flags)]
            self.bridge = subprocess.Popen(command, stderr=log)
        self.wait_for("connected to", connections)
        self.viewer = Context("pva")

    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, words, count=1):
        wait_until(lambda: self.log().count(words) >= count or self.bridge.poll() is not None, words)
        assert self.log().count(words) >= count, self.log()

    def post(self, index, pixels, attributes=(), **changes):
        self.pvs[PV].post(ntndarray(self.number + index, pixels, attributes, **changes))

    def collect(self, frames, location, without=()):
        for index, pixels in enumerate(frames):
            if index not in without:
                self.post(index, pixels, {"HDF5FrameLocation": f"/exchange/{location}"})
        self.number += len(frames)

    def scan(self, projections=PROJECTIONS, without=()):
        self.collect([DARK - 100, DARK + 100], "data_dark")
        self.collect([FLAT - 900, FLAT + 900], "data_white")
        self.collect(projections, "data", without)

    def volume(self, number):
        self.wait_for(f"scan 's{number:05}' has ended")
        with self.daemon.client() as client:
            return client.read(client.open_job(client.call("find_scan", name=f"s{number:05}")["scan"]))[0]

    def image(self, condition):
        def fetch():
            image = self.viewer.get("tomod:Image", timeout=PATIENCE_S)
            return condition(image) and [image]

        return wait_until(fetch, "an image")[0]

    def close(self):
        if self.bridge:
            self.bridge.terminate()
            self.bridge.wait(PATIENCE_S)
        if self.viewer:
            self.viewer.close()
        self.ioc.stop()


@pytest.fixture
def beamline(start_daemon, monkeypatch, tmp_path):
    made = Beamline(start_daemon(memory="64MiB"), monkeypatch, tmp_path)
    yield made
    made.close()


def shows(row):
    """Whether the left pane is that slice, of a whole scan."""
    return lambda image: (
        image.attrib.get("Frames") == COUNT and relative_error(image[:, :COLUMNS], WANTED[row]) < 5e-3
    )


def test_scans_follow_each_other_and_losses_are_counted(beamline):
    control = f"ipc://{beamline.daemon.folder}/control"
    beamline.start(f"{SCAN} --angles 0:180 --control {control}")
    beamline.scan()
    assert relative_error(beamline.volume(1), WANTED) < 1e-3

    beamline.collect([FLAT], "data_white")
    beamline.post(0, np.zeros(99, np.uint8), codec={"name": "blosc"}, dimension=[{"size": 42}, {"size": 6}])
    beamline.post(1, np.zeros((ROWS, COLUMNS, 3), np.uint8))
    beamline.post(2, DARK[1:], dimension=[{"size": COLUMNS}, {"size": ROWS}])
    beamline.post(3, DARK, dimension=[])
    beamline.collect(PROJECTIONS[:, ::-1], "data", without=(0, 1, 2, 3, 30))
    kept = np.delete(np.arange(COUNT), [0, 1, 2, 3, 30])
    with tomod.Client() as client:
        stacks = {"flats": FLAT, "darks": DARK, "client": client}
        wanted = tomod.recon(PROJECTIONS[kept, ::-1], ANGLES[kept], center=CENTER, **stacks)
    assert relative_error(beamline.volume(2), wanted) < 1e-3

    counts = json.loads(run("tomoctl", "feed", "--control", control, "--tell", "status").stdout)
    assert (counts["bad"], counts["missing"], counts["stored"], counts["late"]) == (4, 5, 2 * COUNT - 5, 0)
    assert "its encoding is 'blosc'" in beamline.log()
    beamline.bridge.terminate()
    assert beamline.bridge.wait(PATIENCE_S) == 0


def test_angles_and_kinds_from_attributes_through_the_api(beamline, caplog):
    caplog.set_level("INFO", "tomod.epics")
    options = {"angle_key": "ndattr.Angle", "kind_key": "ndattr.Kind", "kind_values": "d,f,p", "count": 1}
    options |= {"flats_pv": "scan:StreamFlatFields", "darks_pv": "scan:StreamDarkFields", "pv_queue": 500}
    odd = {"Undefined": None, "Current": math.nan, "Many": ("L", 2**64 - 1), "Sample": 'a "µ" tooth'}
    beamline.number = 5
    with tomod.epics.Feed(PV, "--quiet", projections=COUNT, center=CENTER, **options) as feed:
        wait_until(lambda: caplog.text.count("connected to") == 3)
        for index, frame in enumerate(np.random.default_rng(1).permutation(COUNT)):
            attributes = {"Kind": "p", "Angle": math.degrees(ANGLES[frame]), **odd}
            beamline.post(index, PROJECTIONS[frame], attributes)
        assert feed.wait(PATIENCE_S) == 0
    with beamline.daemon.client() as client:
        volume, report = client.read(client.open_job(client.call("find_scan")["scan"]))
    assert relative_error(volume, WANTED) < 1e-3 and report["missing_frames"] == 0
    assert report["metadata"]["header"]["ndattr"]["Sample"] == odd["Sample"]


def test_a_broadcast_mean_replaces_the_frames_that_are_marked_as_flats(beamline):
    """In the order of tomoscan's retake_flat, with a beam that has changed."""
    beamline.pvs["scan:StreamFlatFields"].post(mean(FLAT // 2))
    means = "--flats-pv scan:StreamFlatFields --darks-pv scan:StreamDarkFields"
    beamline.start(f"{SCAN} --angles 0:180 {means} --checks none", connections=3)
    beamline.collect([FLAT] * 20 + [*PROJECTIONS[:40]], "data_white")
    beamline.collect(PROJECTIONS[:20], "data")
    beamline.pvs["scan:StreamFlatFields"].post(mean(FLAT))
    beamline.number -= 20
    beamline.collect(PROJECTIONS, "data", without=range(20))
    beamline.wait_for("'s00001' has ended with 60")
    beamline.collect([PROJECTIONS[0]] * 200, "data_white")
    beamline.collect(PROJECTIONS, "data")
    assert relative_error(beamline.volume(2), WANTED) < 1e-3


def test_a_restarted_bridge_finds_its_flats_and_its_scan(beamline):
    beamline.start(f"{SCAN} --angles 0:180")
    beamline.scan(without=range(25, COUNT))
    wait_until(lambda: [scan["lines_stored"] for scan in beamline.daemon.status()["scans"]] == [25 * ROWS])
    beamline.bridge.terminate()
    beamline.bridge.wait(PATIENCE_S)
    beamline.viewer.close()
    beamline.start(f"{SCAN} --angles 0:180")
    beamline.number -= COUNT
    beamline.collect(PROJECTIONS, "data", without=range(40))
    beamline.collect(PROJECTIONS[:, ::-1], "data")
    assert relative_error(beamline.volume(3), WANTED[::-1]) < 1e-3
    beamline.wait_for("'s00002' lacks projections 0:40")


def test_the_image_and_its_controls(beamline):
    beamline.start(f"{SCAN} --angles 0:180 --prefix tomod:")
    beamline.scan()
    for name, value in {"Row": 4, "Y": 5.5, "X": -6.5}.items():
        beamline.viewer.put(f"tomod:{name}", value, timeout=PATIENCE_S)
    across = np.hstack([WANTED[:, 15], WANTED[:, ::-1, 14]])
    image = beamline.image(lambda it: shows(4)(it) and relative_error(it[:ROWS, COLUMNS:], across) < 5e-3)
    assert image.shape == (COLUMNS, 3 * COLUMNS) and image.dtype == np.float32
    assert not image[ROWS:, COLUMNS:].any()
    assert image.attrib == {"Scan": "s00001", "Frames": COUNT, "Center": CENTER, "Step": 1, "ColorMode": 0}
    assert image.raw["uniqueId"] > 0 and image.timestamp > 0

    for name, value in {"Filter": "han", "Center": 1e9, "Row": math.inf}.items():
        with pytest.raises(RemoteError, match="must be"):
            beamline.viewer.put(f"tomod:{name}", value, timeout=PATIENCE_S)
    assert beamline.viewer.get("tomod:Row") == 4
    beamline.viewer.put("tomod:Center", 23, timeout=PATIENCE_S)
    beamline.image(lambda it: it.attrib["Center"] == 23 and not shows(4)(it))
    beamline.viewer.put("tomod:Center", math.nan, timeout=PATIENCE_S)
    beamline.image(shows(4))


@pytest.mark.slow
@pytest.mark.endurance
def test_it_outlives_the_ioc_and_the_daemon(beamline, start_daemon):
    beamline.start(f"{SCAN} --angles 0:180 --prefix tomod:")
    beamline.viewer.put("tomod:Row", 1, timeout=PATIENCE_S)
    beamline.scan()
    beamline.image(shows(1))

    beamline.ioc.stop()
    beamline.wait_for("is gone")
    beamline.start_ioc()
    beamline.wait_for("connected to", 2)
    beamline.number = 1
    beamline.scan(PROJECTIONS[:, ::-1])
    assert relative_error(beamline.volume(2), WANTED[::-1]) < 1e-3

    beamline.daemon.process.kill()
    beamline.daemon.process.wait()
    beamline.image(lambda it: it.severity == 3)
    beamline.daemon = start_daemon("--listen", beamline.daemon.endpoint, memory="64MiB")
    beamline.wait_for("the daemon is back")
    beamline.scan()
    assert relative_error(beamline.volume(3), WANTED) < 1e-3
    assert beamline.image(lambda it: it.attrib["Scan"] == "s00003" and shows(1)(it)).severity == 0


def test_the_manuals_continuous_rotation(beamline):
    manual = (ROOT / "docs" / "epics.md").read_text().replace("\\\n", "")
    (flags,) = re.findall(r"^tomod-epics (.*--ring.*)", manual, re.M)
    beamline.start(f"{flags.replace('900', str(COUNT))} --pv-queue 500 --center {CENTER}", connections=3)
    beamline.viewer.put("tomod:Row", 2, timeout=PATIENCE_S)
    beamline.number = 1
    beamline.collect(PROJECTIONS[:, ::-1], "data")
    beamline.collect(PROJECTIONS[:, :, ::-1], "data")  # from behind
    beamline.image(shows(2))


def test_mistakes_are_named(beamline, caplog, capfd):
    with pytest.raises(SystemExit, match="2"):
        tomod.epics.main(["--prefix", "tomod:", "--angles", "0:180"])
    with tomod.epics.Feed(PV, angles="0:180") as feed:
        assert feed.wait(PATIENCE_S) == 2
    assert re.search("--angles needs --pv.*--projections is missing", capfd.readouterr().err, re.DOTALL)
    with pytest.raises(tomod.InvalidError, match="max_rate_hz"):
        tomod.epics.Views("tomod:", max_rate_hz=0)
    with tomod.epics.Feed("cam:Gain", projections=COUNT, angles="0:180"):
        wait_until(lambda: "cam:Gain is not an NTNDArray" in caplog.text)
