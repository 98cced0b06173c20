"""Client, Scan, Job and View."""

import ctypes
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tomod
from support.programs import ROOT, run
from support.scans import disc_scan, fbp, half_turn, relative_error
from tomod import _library

THETA, CENTER = half_turn(60), 22.25
SCAN = disc_scan(THETA, 40, 48, CENTER)


def open_scan(client, **options):
    shape = {"frames": 60, "rows": 40, "columns": 48, "dtype": "float32", "theta": THETA}
    return client.open_scan(**{**shape, "values": "attenuation", "center": CENTER, **options})


def is_right(pixels, row, within=1e-4):
    return relative_error(pixels, fbp(SCAN[:, row], THETA, CENTER)) < within


@pytest.mark.parametrize("transport", ["endpoint", "tcp"])
def test_frames_with_their_angles_and_slices_that_outlive_everything(daemon, transport):
    with tomod.Client(getattr(daemon, transport), input_ring_bytes="1MiB") as client:
        scan = open_scan(client, theta=None, name="zähne", metadata={"load": np.float32(2)})
        job = scan.open_job(rows=(3, 7))
        assert (job.input, job.first_slice, job.slices) == ((3, 4, 1, 0, 60), 3, 4)
        with pytest.raises(TimeoutError, match=r"after 0\.01 s waiting for the job to start"):
            job.read(0.01)
        for index in reversed(range(60)):
            scan.send(SCAN[index, 3:7], first_frame=index, first_row=3, theta=THETA[index])
        slices = list(job)
        assert job.info().shape == (4, 48, 48) and job.progress().done == 1 and job.read() is None
        assert (job.report()["name"], job.report()["metadata"]) == ("zähne", {"load": 2})
        job.close()
        assert len(list(scan.open_job(rows=(3, 7), filter="none"))) == 4  # through the same ring
        scan.delete()
    assert sorted(each.index for each in slices) == [3, 4, 5, 6]
    assert all(is_right(each.pixels, each.index) for each in slices)


@pytest.mark.parametrize("transport", ["endpoint", "tcp"])
def test_borrowed_slices_are_right_in_their_turn_and_harmless_after_it(daemon, transport):
    def rings_mapped():
        return Path("/proc/self/maps").read_text().count("tomod-output")

    before = rings_mapped()
    with tomod.Client(getattr(daemon, transport), output_ring_bytes="1MiB") as client:
        scan = open_scan(client)
        scan.send(SCAN)
        kept = {}
        for each in scan.open_job(size=201).borrow():  # the ring holds six
            assert not each.pixels.flags.writeable
            assert each.pixels.flags.owndata == (transport == "tcp")
            kept[each.index] = each.pixels.copy(), each.pixels[1:]
        for each in scan.open_job(size=201):
            assert np.array_equal(each.pixels, kept[each.index][0])
        unfinished = scan.open_job().borrow()
        last = next(unfinished)
    assert len(kept) == 40 and all(np.isfinite(stale).all() for _, stale in kept.values())
    assert is_right(last.pixels, last.index)
    with pytest.raises(tomod.Error, match="the job is closed"):
        next(unfinished)
    del kept, each, last
    assert rings_mapped() <= before


@pytest.mark.parametrize("order", ["projection", "sinogram"])
def test_one_block_passes_through_a_small_window(shared, order):
    scan = open_scan(shared, kind="streamed", window_rows=3)
    job = scan.open_job()
    block = SCAN if order == "projection" else SCAN.transpose(1, 0, 2)
    with pytest.raises(tomod.TimedOutError, match="read while sending"):
        scan.send(block, order=order, timeout=0.01)
    with ThreadPoolExecutor() as threads:
        slices = threads.submit(lambda: {each.index: each.pixels for each in job})
        scan.send(block, order=order)
        scan.end()
        assert len(slices.result()) == 40 and is_right(slices.result()[39], 39)


def test_a_view(shared):
    scan = open_scan(shared)
    with shared.open_view(scan, position=4) as view:
        with pytest.raises(TimeoutError):
            view.read(timeout=0)
        scan.send(SCAN)
        first = next(picture for picture in view if picture.frames == 60)
        assert view.change(position=30) == 1
        second = next(picture for picture in view if picture.revision == 1)
    scan.delete()
    assert is_right(first.pixels, 4, 5e-3) and is_right(second.pixels, 30, 5e-3)
    assert (second.scan, second.center, second.json["position"]) == (scan.id, CENTER, 30)


def test_watching_finding_and_changing_scans(shared, daemon):
    with tomod.Client(daemon.endpoint, input_ring_bytes=1 << 20) as other:
        ended = other.watch(timeout=0.01)
        with pytest.raises(TimeoutError):
            next(ended)
        scan = open_scan(shared, name="watched", theta=THETA / 2, center=CENTER - 1)
        scan.send(SCAN)
        scan.end()
        found = next(other.watch())
        assert found.id == other.find_scan("watched").id == other.find_scan(scan.id).id == scan.id
        found.set_angles(THETA)
        found.set_shifts(np.ones(60))
        assert is_right(found.open_job(rows=(2, 3)).read().pixels, 2, 1e-2)
        found.delete()
        with pytest.raises(tomod.NotFoundError):
            other.find_scan(scan.id)


def test_a_volume_masks_and_is_projected(shared):
    volume = shared.open_scan(frames=48, rows=1, columns=48, dtype=bool, content="volume")
    volume.send(np.tri(48, dtype=bool), order="sinogram")
    volume.end()
    assert np.allclose(volume.open_projection([0]).read().pixels, np.tri(48).sum(0), atol=1e-3)
    scan = open_scan(shared)
    scan.send(SCAN)
    pixels = scan.open_job(mask_from=volume, rows=(0, 1)).read().pixels
    assert np.tril(pixels).any() and not np.triu(pixels, 1).any()
    scan.delete()
    volume.delete()


def test_refusals(shared):
    scan = open_scan(shared, dtype="uint16")
    frame = np.zeros((40, 48), "uint16")
    for block, options, words in [
        (SCAN, {}, "cannot hold float32"),
        (frame[:, 1:], {}, "47 columns"),
        (frame, {"first_row": 1}, "first_row 1 and rows 40"),
        (frame, {"first_frame": 60}, "60"),
        (frame, {"first_frame": 2**64}, "whole number"),
        (frame, {"theta": [0, 1]}, "2 values"),
        (frame, {"stack": "flat"}, "flats"),
    ]:
        with pytest.raises(tomod.InvalidError, match=words):
            scan.send(block, **options)
    job = scan.open_job()
    scan.abort("the beam has gone")
    with pytest.raises(tomod.AbortedError, match="the beam has gone"):
        job.read()
    with pytest.raises(MemoryError) as caught:
        open_scan(shared, rows=4_000_000)
    assert caught.value.code == "no_memory"


def test_a_lost_daemon(start_daemon):
    daemon = start_daemon(memory="16MiB")
    with tomod.Client(daemon.endpoint, input_ring_bytes=1 << 20) as client:
        job = open_scan(client).open_job()
        daemon.process.kill()
        with pytest.raises(ConnectionError):
            job.read()
    daemon.process.wait()
    with pytest.raises(tomod.DisconnectedError, match="no daemon listens"):
        tomod.status(daemon.endpoint)


def test_the_structs_match_the_header(tmp_path):
    checks = ["#include <tomod.h>"]
    for kind in ctypes.Structure.__subclasses__():
        if kind.__module__ == _library.__name__:
            name = "tomod" + re.sub("[A-Z]", r"_\g<0>", kind.__name__[1:]).lower()
            facts = [f"offsetof({name}, {each}) == {getattr(kind, each).offset}" for each, _ in kind._fields_]
            facts.append(f"sizeof({name}) == {ctypes.sizeof(kind)}")
            checks += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    assert len(checks) > 50
    (tmp_path / "check.c").write_text("\n".join(checks))
    subprocess.run(["cc", "-fsyntax-only", f"-I{ROOT}/client/lib", tmp_path / "check.c"], check=True)


def test_one_version():
    assert f'\nversion = "{tomod.__version__}"' in (ROOT / "pyproject.toml").read_text()
    assert tomod.__version__ in run("tomod", "--version").stdout


@pytest.mark.parametrize("page", ["python.md", "projector.md"])
def test_the_manual(capsys, page):
    code = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*\)  # (.*)", code)
