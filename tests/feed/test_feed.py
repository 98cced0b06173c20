"""tomoctl feed and tomoctl replay, with each other and with senders that share no code with them."""

import socket
import struct
import subprocess
import sys

import cbor2
import h5py
import hdf5plugin
import numpy as np
import pytest

from support import rods
from support.feeds import ANGLES, CENTER, COUNT, DARKS, FLATS, HALF_TURN, PROJECTIONS, SCAN, WANTED
from support.programs import command, measured, run, wait_until
from support.scans import read_volume, relative_error, write_exchange

COUNTED = "--angles 0:180 --sequence darks:2,flats:3,scans"


@pytest.mark.parametrize("endpoints", ["a", pytest.param("abc", marks=pytest.mark.threads)])
@pytest.mark.parametrize(
    ("played", "taken"),
    [
        ("--as recastx --shuffle 60", "--angles 0:180"),
        ("--as array --shuffle 60 --flats-once", COUNTED),
        ("--as adzmq --shuffle 8", "--angle-key ndattr.Angle"),
        ("--as adzmq-old --socket pub", "--socket sub --angles 0:180"),
        ("--as dectris --compression bslz4", f"--format dectris {COUNTED}:1"),
        ("--as dectris --compression lz4 --shuffle 8", f"--format dectris {COUNTED}:1"),
    ],
)
def test_each_detector_gives_scan_after_scan(rig, played, taken, endpoints):
    rig.start(f"{SCAN} {taken} --count 3 --idle-s 20", endpoints)
    rig.replay(f"{played} --repeat 3", endpoints)
    assert rig.finish().count("with 60 of 60") == 3, rig.log()
    for number in (1, 2, 3):
        rig.check(number)


@pytest.mark.threads
@pytest.mark.parametrize("spoiler", ["unlit", "sample"])
def test_bad_flats_and_darks_stay_out_of_the_means(rig, spoiler):
    rig.start(f"{HALF_TURN} --count 2")
    rig.send(0, [*DARKS, FLATS[0], *DARKS])
    rig.send(1, [*FLATS, DARKS[0] if spoiler == "unlit" else PROJECTIONS[0], *FLATS])
    rig.send(2, PROJECTIONS, range(2 * COUNT))
    assert "flats are dark, too bright or hold the sample (3): they are left out" in rig.finish()
    for number in (1, 2):
        rig.check(number)
        report = rig.result(number)[1]
        assert report["warning_codes"] == ["bad_flats", "bad_darks"] and "(2)" in report["warnings"][1]


@pytest.mark.parametrize(("flags", "codes"), [("--bad-frames keep", ["bad_darks"]), ("--checks none", [])])
def test_bad_darks_may_be_kept(rig, flags, codes):
    rig.start(f"{HALF_TURN} --count 1 {flags}")
    rig.send(0, [*DARKS, FLATS[0] // 4])
    rig.send(1, FLATS)
    rig.send(2, PROJECTIONS)
    rig.finish()
    volume, report = rig.result()
    assert relative_error(volume[0], WANTED) > 0.05 and report["warning_codes"] == codes


@pytest.mark.parametrize(
    ("frames", "flats", "darks", "code"),
    [
        (
            np.where(np.arange(COUNT)[:, None, None] // 2 == 9, 500, PROJECTIONS),
            FLATS,
            DARKS,
            "bad_projections",
        ),
        (PROJECTIONS, DARKS, FLATS, "flats_darks_swapped"),
        (PROJECTIONS, FLATS // 5 * 6, DARKS, "air_level"),
    ],
    ids=["beam off", "swapped", "air"],
)
def test_a_fed_scan_is_checked(rig, frames, flats, darks, code):
    rig.start(f"{HALF_TURN} --count 1")
    for kind, stack in enumerate([darks, flats, frames]):
        rig.send(kind, stack)
    rig.finish()
    volume, report = rig.result()
    assert code in report["warning_codes"]
    if code == "bad_projections":
        assert report["left_out"]["projections"] == [18, 19] and relative_error(volume[0], WANTED) < 0.08


@pytest.mark.parametrize(("code", "scan"), rods.contradictions().items())
def test_a_geometry_that_a_fed_scan_contradicts_is_named(rig, code, scan):
    frames, theta, settings = scan
    angles = f"--projections {len(theta)} --angles 0:{np.degrees(theta[1]) * len(theta):g}"
    rig.start(" ".join([angles, "--count 1", *rods.flags_for(settings)]))
    stacks = rods.calibration(rows=frames.shape[1])
    for kind, stack in enumerate([stacks["darks"], stacks["flats"], frames]):
        rig.send(kind, stack)
    rig.finish()
    assert rig.result()[1]["warning_codes"] == [code]


def test_foamstream_drives_the_feed(rig):
    rig.start(f"{HALF_TURN} --count 1", ["foamstream.tomo.ipc"])
    sender = [sys.executable, "-m", "foamstream.tomo.app", "--protocol", "ipc", "--unordered"]
    subprocess.run([*sender, "--datafile", rig.path], cwd=rig.folder, check=True, capture_output=True)
    rig.finish()
    rig.check()


@pytest.mark.parametrize("first", [0, 86, 172])
def test_the_tooth_keeps_its_density_without_nine_frames(rig, first):
    tooth = measured("aps-tooth/tooth.h5")
    rig.start("--projections 181 --angles 0:180 --center 295.5 --count 2 --idle-s 2", "ab")
    rig.replay(f"--shuffle 181 --lose-frames {first}:{first + 9}", "ab", tooth)
    wait_until(lambda: f"lacks projections {first}:{first + 9}" in rig.log())
    rig.replay("", "ab", tooth)
    rig.finish()
    assert rig.volume(1).mean() == pytest.approx(rig.volume(2).mean(), rel=5e-3)


def test_bad_input_is_counted_and_the_stream_goes_on(rig):
    rig.start(f"{HALF_TURN} --count 2")
    rig.calibrate()
    rig.send(2, PROJECTIONS[:1, :2])
    for number in range(COUNT):
        rig.socket.send_multipart([b"{broken", b""])
        rig.send(2, PROJECTIONS, [number], type="uint32")
        rig.send(2, PROJECTIONS, {20: [20, 3], 30: [10**12, 30]}.get(number, [number]))
    rig.send(2, PROJECTIONS)
    log = rig.finish()
    for words in ("120 in all", "wrong shape: 1:", "repeated frames: 1:", "stray frames: 1:"):
        assert words in log
    assert log.count("with 60 of 60") == 2 and len(log.splitlines()) < 15
    rig.check(1)
    rig.check(2)


def test_commands_tell_the_kinds_apart(rig):
    control = f"ipc://{rig.folder}/control"
    rig.start(f"{HALF_TURN} --count 1 --control {control}")
    for kind, frames in (("darks", DARKS), ("flats", FLATS), ("projections", PROJECTIONS)):
        run("tomoctl", "feed", "--control", control, "--tell", kind)
        rig.send(None, frames, image_attributes={})
    rig.finish()
    rig.check()


def test_the_flats_outlast_the_daemon(rig, start_daemon):
    rig.start(f"{HALF_TURN} --count 2")
    rig.calibrate()
    rig.send(2, PROJECTIONS, range(30))
    wait_until(lambda: [scan["lines_stored"] for scan in rig.daemon.status()["scans"]] == [90])
    rig.daemon.process.kill()
    rig.daemon.process.wait()
    rig.daemon = start_daemon("--listen", rig.daemon.endpoint, memory="16MiB")
    rig.send(2, PROJECTIONS, range(30, 120))
    assert "frames not stored: 30: they were in scan 's00001'" in rig.finish()
    rig.check(2)


def dectris(kind, **members):
    return b"\xd9\xd9\xf7" + cbor2.dumps({"type": kind, "series_id": 7, **members})


@pytest.mark.parametrize(("name", "plugin"), [("bslz4", hdf5plugin.Bitshuffle), ("lz4", hdf5plugin.LZ4)])
def test_dectris_from_another_encoder_with_lies_among_it(rig, name, plugin):
    rig.start(f"{SCAN} --format dectris --white 50000 --count 1")
    rig.socket.send(dectris("start", goniometer={"omega": {"start": 0.0, "increment": 3.0}}))
    with h5py.File(rig.folder / "packed.h5", "w") as file:
        data = file.create_dataset("data", data=PROJECTIONS - 500, chunks=(1, 3, 42), **plugin())
        for number in range(COUNT):
            chunk = data.id.read_direct_chunk((number, 0, 0))[1]
            for packed in [struct.pack(">Q", 1 << 40) + chunk[8:], chunk[:-3]] * (number == 40) + [chunk]:
                typed = cbor2.CBORTag(69, cbor2.CBORTag(56500, [name, 2, packed]))
                message = dectris("image", image_id=number, data={"t": cbor2.CBORTag(40, [[3, 42], typed])})
                rig.socket.send(message[:-1])
                rig.socket.send(message)
    assert "64 in all" in rig.finish()
    rig.check()


def test_the_dectris_recording_has_its_stated_sum():
    message = measured("dectris-stream2/image.cbor").read_bytes()
    done = subprocess.run(command("decode-recording"), input=message, capture_output=True, check=True)
    pixels = np.frombuffer(done.stdout, np.uint16).reshape(4362, 4148)
    assert pixels.sum(dtype=np.int64) == 82120283837
    assert (pixels == 65535).sum() == 1253075


@pytest.mark.parametrize(
    "order", [range(59, -1, -1), [*range(0, 60, 2), *range(1, 60, 2)], [*range(1, 60), 0]]
)
def test_numbers_may_start_again_in_any_order(rig, order):
    rig.start(f"{HALF_TURN} --count 2")
    rig.calibrate()
    rig.send(2, PROJECTIONS, order)
    wait_until(lambda: "has ended" in rig.log())
    rig.send(1, (FLATS - 500) // 2 + 500)
    rig.send(2, (PROJECTIONS - 500) // 2 + 500, order)
    assert rig.finish().count("with 60 of 60") == 2
    rig.check(1)
    rig.check(2)


def test_continuous_half_turns_face_the_same_way(rig):
    rig.start(f"{HALF_TURN} --continuous --count 2")
    rig.calibrate()
    rig.send(2, np.concatenate([PROJECTIONS, PROJECTIONS[:, :, ::-1]]))
    rig.finish()
    rig.check(2)


@pytest.mark.threads
def test_a_ring_keeps_the_newest_frames_until_new_flats_come(rig):
    rig.start(f"{HALF_TURN} --ring 100 --count 4")
    rig.calibrate()
    rig.send(2, np.concatenate([PROJECTIONS, PROJECTIONS[:, :, ::-1]]), range(180))
    rig.send(1, (FLATS - 500) // 2 + 500)
    rig.send(2, (PROJECTIONS - 500) // 2 + 500)
    assert rig.finish().count("\n") == 1, "it should only say that it connects"
    with rig.daemon.client() as client:
        rings = {scan["name"]: (scan["kind"], scan["end_frame"]) for scan in client.call("status")["scans"]}
    assert rings == {"s00001": ("ring", 180), "s00004": ("ring", 60)}
    assert relative_error(rig.volume(1, frames="90:150")[0], WANTED) < 2e-3
    rig.check(4)


@pytest.mark.parametrize("dtype", [">u2", "<i4", ">f4", "<f8"])
def test_other_pixel_types(rig, dtype):
    rig.start(f"{HALF_TURN} --count 1")
    rig.calibrate()
    order = "big" if dtype[0] == ">" else "little"
    rig.send(2, PROJECTIONS.astype(dtype), type=np.dtype(dtype).name, endianness=order)
    rig.finish()
    rig.check()


def test_a_scan_that_does_not_fit_is_told_and_a_smaller_one_follows(rig):
    rig.start(f"{HALF_TURN} --wait-s 0 --count 2 --idle-s 2")
    rig.send(2, np.zeros((1, 1024, 1024), np.uint16), range(15))
    rig.calibrate()
    rig.send(2, PROJECTIONS)
    log = rig.finish()
    assert "the scan needs" in log and "frames not stored: 14 more, 15 in all" in log
    rig.check(2)


def test_a_signal_ends_the_open_scan(rig):
    rig.start(f"{HALF_TURN} --idle-s 100")
    rig.calibrate()
    rig.send(2, PROJECTIONS, range(40))
    wait_until(lambda: [scan["lines_stored"] for scan in rig.daemon.status()["scans"]] == [120])
    rig.feed.terminate()
    assert "lacks projections 40:60" in rig.finish()


def test_a_signal_does_not_wait_for_a_daemon_that_is_gone_for_good(rig):
    rig.start(f"{HALF_TURN} --wait-s 1000")
    rig.calibrate()
    rig.send(2, PROJECTIONS, range(40))
    wait_until(lambda: [scan["lines_stored"] for scan in rig.daemon.status()["scans"]] == [120])
    rig.daemon.process.kill()
    rig.daemon.process.wait()
    rig.feed.terminate()
    assert "frames not stored: 40" in rig.finish()


def test_binding_spares_a_file(rig):
    done = run("tomoctl", "replay", rig.path, "--bind", f"ipc://{rig.path}", status=1)
    assert "a file" in done.stderr and rig.path.is_file()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", "--projections"),
        (SCAN, "--angles"),
        (f"{HALF_TURN} --sequence flats:x", "sequence must"),
        (f"{SCAN} --angle-key angle --angles-inclusive", "needs --angles START:STOP"),
    ],
)
def test_wrong_usage(tmp_path, flags, words):
    places = [f"--connect=ipc://{tmp_path}/a", f"--server=ipc://{tmp_path}/b"]
    assert words in run("tomoctl", "feed", *places, *flags.split(), status=2).stderr


def test_the_dectris_recording_becomes_a_scan(rig):
    folder = measured("dectris-stream2")
    rig.start("--format dectris --projections 1 --white 100 --count 1 --name {detector_serial_number}")
    for name in ("start", "image", "end"):
        rig.socket.send((folder / f"{name}.cbor").read_bytes())
    assert "with 1 of 1" in rig.finish()
    scan = rig.daemon.client().call("find_scan", name="E-32-0117")
    assert (scan["lines_stored"], scan["columns"]) == (4362, 4148)
    assert scan["metadata"]["header"]["pixel_size_x"] == 7.5e-05


def test_a_sender_that_has_finished_is_no_cut_but_a_stranger_is(rig):
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.bind(f"{rig.folder}/b")
        stranger.listen()
        rig.start(HALF_TURN, "ab")
        rig.replay("")
        wait_until(lambda: "s00001" in rig.log(), "the scan")
        with stranger.accept()[0] as link:
            link.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"OTHER".ljust(52, b"\0"))
            wait_until(lambda: "cuts from a sender" in rig.log(), "the cut")
    assert f"cuts from a sender: 1: ipc://{rig.folder}/b" in rig.log()


@pytest.mark.parametrize("where", ["feed", "job"])
def test_a_zinger_in_a_flat_is_left_out_or_warned_of(rig, where):
    flats = np.full((5, 3, 42), 50500, np.uint16)
    flats[2, :, 15:25] = 65000
    rig.start(f"{HALF_TURN} --count 1" + " --zingers 0.2" * (where == "feed"))
    rig.send(0, DARKS)
    rig.send(1, flats)
    rig.send(2, PROJECTIONS)
    rig.finish()
    with rig.daemon.client() as client:
        volume, report = client.read(client.open_job(client.call("find_scan")["scan"], zingers=0.2))[:2]
    rig.daemon.tomoctl(
        "recon",
        write_exchange(rig.folder / "spoiled.h5", PROJECTIONS, ANGLES, flats, DARKS),
        *f"-o {rig.folder}/volume.h5 --force --zingers 0.2 --center {CENTER}".split(),
    )
    is_as_from_files = np.array_equal(volume[0], read_volume(rig.folder / "volume.h5")[0])
    assert (is_as_from_files, "flat_zingers_kept" in report["warning_codes"]) == (
        where == "feed",
        where == "job",
    )


def test_settings_that_do_not_suit_the_frames_are_named_with_the_first(rig):
    rig.start(f"{HALF_TURN} --rows 100:200 --count 1")
    rig.calibrate()
    rig.send(2, PROJECTIONS)
    assert "the settings do not suit: 1: scan 's00001': rows" in rig.finish()


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        (b"nan", None),
        (b"-inf", None),
        (b"18446744073709551615", 2.0**64),
        *[(bytes([code]), code) for code in b'\0\1\n ",-{}\xc8'],
        (b'"S:\\data\\"', "S:\\data\\"),
        (b'"D:\\new\\table"', "D:\\new\\table"),
        (b'"0.65 \xb5m"', "0.65 µm"),
        (b'"a "big", {odd} tooth"', 'a "big", {odd} tooth'),
    ],
)
def test_the_areadetector_plugins_own_headers(rig, attribute, value):
    rig.start(f"{SCAN} --angle-key ndattr.Angle --kind-key ndattr.Kind --count 1")
    frames = [(kind, pixels) for kind, stack in enumerate([DARKS, FLATS, PROJECTIONS]) for pixels in stack]
    for number, (kind, pixels) in enumerate(frames):
        head = b'{"htype":"array-1.0", "type":"uint16", "shape":[3,42], "frame":%d, "timeStamp":1, ' % number
        attributes = b'"First":%b,"Kind":%c,"Angle":%d,"Last":%b' % (
            attribute,
            kind,
            3 * number - 15,
            attribute,
        )
        rig.socket.send_multipart([head + b'"encoding":"", "ndattr":{%b}}' % attributes, pixels.tobytes()])
    rig.finish()
    rig.check()
    assert rig.result()[1]["metadata"]["header"]["ndattr"] == {
        "First": value,
        "Kind": 2,
        "Angle": 0,
        "Last": value,
    }


@pytest.mark.parametrize(
    ("before", "after", "code"),
    [(0, 40, "bad_flats"), (0, 200, "bad_flats"), (200, 0, "bad_flats"), (200, None, "earlier_flats")],
)
def test_frames_that_tomoscan_wrongly_marks_as_flats_are_left_out(rig, before, after, code):
    """Its camera runs on while the sample comes back, and after a scan."""
    rig.start(f"{HALF_TURN} --count 2")
    rig.calibrate()
    rig.send(2, PROJECTIONS)
    with_sample = [PROJECTIONS[0]] * before
    rig.send(
        1,
        with_sample
        if after is None
        else [*with_sample, *[*FLATS] * 7, *np.resize(PROJECTIONS, (after, 3, 42))],
    )
    rig.send(2, PROJECTIONS)
    rig.finish()
    rig.check(2)
    assert rig.result(2)[1]["warning_codes"] == [code]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--beam cone --source-axis 100mm", "beam cone needs source_detector"),
        ("--delta-beta 100 --rows 3000:3010", "delta_beta needs energy"),
        ("--unit 1/mm", "needs pixel_size"),
    ],
)
def test_incomplete_settings_are_named_at_the_start(rig, flags, words):
    rig.start(f"{HALF_TURN} {flags}")
    wait_until(lambda: words in rig.log())
    assert rig.feed.poll() is None
