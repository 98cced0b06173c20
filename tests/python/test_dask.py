"""tomod.dask, on Dask's threads and on a cluster of real workers on loopback."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import time
import types

import dask
import dask.array as da
import distributed
import h5py
import numpy as np
import pytest
import zarr

import tomod
import tomod.dask
from support import files, scans
from support.programs import PATIENCE_S, ROOT, measured, wait_until
from tomod import _dask_worker

FRAMES, ROWS, COLUMNS, CENTER = 40, 45, 32, 16.25
THETA = scans.half_turn(FRAMES)
DATA, FLATS, DARKS = files.counts(FRAMES, ROWS, COLUMNS, CENTER)
# Noise makes every row unlike its neighbours, so one that is missing or misplaced shows.
DATA = DATA + np.random.default_rng(2).integers(0, 300, DATA.shape, np.uint16)
STACKS = {"flats": FLATS, "darks": DARKS}
CONE = {"beam": "cone", "source_axis": "60mm", "source_detector": "120mm", "pixel_size": "1mm"}
PAGANIN = {"delta_beta": 20, "energy": "25keV", "distance": "20mm", "pixel_size": "2um"}


@pytest.fixture
def threads(daemon):
    with dask.config.set({"scheduler": "threads", "tomod": {"server": daemon.endpoint}}):
        yield
    _dask_worker.clients.clear()


def assert_same(volume, wanted, settings=()):
    """Bit for bit, except that cones and phase retrieval round differently in slabs of another height."""
    found = np.asarray(volume)
    assert (volume.shape, volume.dtype) == (found.shape, found.dtype) == (wanted.shape, wanted.dtype)
    rounding = 1e-5 * wanted.max() if "beam" in settings or "delta_beta" in settings else 0
    np.testing.assert_allclose(found, wanted, rtol=0, atol=rounding)


@pytest.mark.parametrize(
    ("turns", "chunking", "settings"),
    [
        (1, (1, -1, -1), {}),
        (1, (-1, 1, -1), {"rows": (7, 30), "filter": "hann", "output_type": "float16"}),
        (1, (13, 10, 9), {"bin": 2, "rows": "3:45", "center_slope": 0.02}),
        (1, (20, 8, -1), PAGANIN),
        (
            1,
            -1,
            {"zingers": 0.2, "rings": "sorting", "flats_before": 1, "frames": (1, 40), "roi": "2:20,5:9"},
        ),
        (2, (20, 8, -1), CONE),
        (2, (20, 8, -1), CONE | {"bin": 2, "slice_range": (3, 20), "center_row": 15, "center_slope": 0.01}),
        (2, (20, 8, -1), CONE | {"rows": (10, 30), "delta_beta": 20, "energy": "25keV"}),
        (1, (20, 8, -1), {"flip": "both", "rows": (3, 30), "unsharp": "1:1"}),
        (2, (20, 8, -1), CONE | {"flip": "both", "slice_range": (3, 20)}),
        (2, (20, 8, -1), {"center": 22.5}),  # an offset axis, which widens the slices
    ],
)
def test_the_volume_equals_one_daemons(threads, shared, turns, chunking, settings):
    arguments = {"center": CENTER, **settings}
    wanted = tomod.recon(DATA, turns * THETA, client=shared, **STACKS, **arguments)
    lazy = {"flats": da.from_array(FLATS, (1, 20, -1)), "darks": DARKS}
    volume = tomod.dask.recon(da.from_array(DATA, chunking), turns * THETA, chunks=7, **lazy, **arguments)
    assert max(volume.chunks[0]) == 7 and volume.numblocks[1:] == (1, 1)
    assert_same(volume, wanted, settings)


@pytest.mark.parametrize(("turns", "settings", "within"), [(1, {}, 0.01), (2, CONE, 0.05)])
def test_chunks_of_tv_agree_where_they_meet(threads, shared, turns, settings, within):
    arguments = {"center": CENTER, "method": "tv", "iterations": 15, **STACKS, **settings}
    wanted = tomod.recon(DATA, turns * THETA, client=shared, **arguments)
    found = np.asarray(tomod.dask.recon(DATA, turns * THETA, chunks=20, **arguments))
    assert scans.relative_error(found, wanted) < within


def test_frames_that_lie_on_their_side(threads, shared, tmp_path):
    wanted = tomod.recon(DATA, THETA, center=CENTER, client=shared, **STACKS)
    lying = {name: stack.swapaxes(1, 2) for name, stack in STACKS.items()} | {
        "transpose": True,
        "center": CENTER,
    }
    with h5py.File(tmp_path / "lying.h5", "w") as file:
        data = file.create_dataset("data", data=DATA.swapaxes(1, 2), chunks=(1, COLUMNS, ROWS))
        for projections in (data, data[:]):
            assert_same(tomod.recon(projections, THETA, client=shared, **lying), wanted)
            assert_same(tomod.dask.recon(projections, THETA, **lying), wanted)


@pytest.mark.filterwarnings("ignore:the automatic centre")
@pytest.mark.parametrize(("turns", "settings"), [(1, {}), (1, {"center_rows": (2, 6)}), (2, CONE)])
def test_one_centre_is_found_for_all(threads, shared, turns, settings):
    center = tomod.find_center(DATA, turns * THETA, client=shared, **STACKS, **settings)
    data = da.from_array(DATA, (-1, 5, -1))
    assert tomod.dask.find_center(data, turns * THETA, **STACKS, **settings) == center
    wanted = tomod.recon(DATA, turns * THETA, center=center, client=shared, **STACKS, **settings)
    volume = tomod.dask.recon(data, turns * THETA, center="auto", chunks=16, **STACKS, **settings)
    assert_same(volume, wanted, settings)


@pytest.mark.filterwarnings("ignore::tomod.DataWarning")
def test_the_tooth_from_its_file(threads, shared):
    with h5py.File(measured("aps-tooth/tooth.h5")) as file:
        data, flats, darks, degrees = (
            file[f"exchange/{name}"] for name in ("data", "data_white", "data_dark", "theta")
        )
        arguments = {"theta": np.deg2rad(degrees), "flats": flats, "darks": darks}
        volume = tomod.dask.recon(da.from_array(data), chunks=1, **arguments)
        assert_same(volume, tomod.recon(data, client=shared, **arguments))


def test_masks_and_a_single_sinogram(threads, shared):
    settings = {"center": CENTER, "white": 30000, "method": "sirt", "iterations": 2}
    mask = np.random.default_rng(3).random((6, COLUMNS, COLUMNS)) > 0.3
    for data, mask_from in ((DATA[:, :6], mask), (DATA[:, :6], mask[0]), (DATA[:, 0], None)):
        wanted = tomod.recon(data, THETA, mask_from=mask_from, client=shared, **settings)
        assert_same(
            tomod.dask.recon(da.asarray(data), THETA, mask_from=mask_from, chunks=4, **settings), wanted
        )


def test_rows_are_read_only_when_needed_and_once(threads):
    read = []

    def load(block_id):
        read.append(block_id[1])
        return DATA[:, block_id[1]][:, None]

    data = da.map_blocks(load, chunks=(FRAMES, (1,) * ROWS, COLUMNS), meta=DATA[:0, :0, :0])
    volume = tomod.dask.recon(
        data, THETA, center=CENTER, chunks=5, checks="none", **STACKS, **CONE, weighting="uniform"
    )
    assert read == []
    volume[20:25].compute()
    assert set(range(20, 25)) < set(read) < set(range(15, 30))
    read.clear()
    volume.compute()
    assert sorted(read) == list(range(ROWS))
    read.clear()
    assert tomod.dask.recon(data, THETA, checks="none", **STACKS).chunks[0] == (ROWS,)
    assert 8 <= len(read) <= 32


def test_bad_frames_are_left_out_of_every_chunk(threads):
    data, flats = DATA.copy(), FLATS.copy()
    data[9], flats[0] = 100, 0
    settings = {"flats": flats, "darks": DARKS, "flats_before": 2, "center": CENTER}
    with pytest.warns(tomod.DataWarning) as said:
        volume = tomod.dask.recon(da.from_array(data, (1, -1, -1)), THETA, chunks=16, **settings)
    assert len(said) == 2
    settings |= {"flats": FLATS[1:], "flats_before": 1, "exclude_frames": "9"}
    assert_same(volume, tomod.recon(DATA, THETA, server=dask.config.get("tomod.server"), **settings))


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ({"filter": "han"}, "filter"),
        ({"filtre": "hann"}, "filtre"),
        ({"rows": (40, 50)}, "has 45 rows"),
        ({"flats": None}, "no flats"),
        ({"darks": DARKS[:, 1:]}, "darks have 44 rows"),
        ({"chunks": 0}, "chunks"),
        ({"mask_from": np.ones((2, COLUMNS, COLUMNS))}, "mask_from has 2 slices"),
        ({"server": "ipc://elsewhere"}, "TOMOD_SERVER"),
    ],
)
def test_mistakes_are_refused_at_once(threads, mistake, complaint):
    with pytest.raises(tomod.InvalidError, match=complaint):
        tomod.dask.recon(da.asarray(DATA), THETA, **{"center": CENTER, **STACKS, **mistake})


def test_a_missing_wedge_is_told_to_the_caller(threads):
    with pytest.warns(tomod.DataWarning, match="missing wedge"):
        tomod.dask.recon(da.asarray(DATA), THETA / 2, center=CENTER, **STACKS)


def test_a_private_daemon_is_replaced_and_an_absent_one_is_named(threads, shared, tmp_path):
    wanted = tomod.recon(DATA, THETA, center=CENTER, client=shared, **STACKS)
    private = {"private": "always", "private-memory": "32MiB", "private-devices": "host"}
    with dask.config.set(tomod=private):
        volume = tomod.dask.recon(da.asarray(DATA), THETA, center=CENTER, chunks=12, **STACKS)
        (client,) = _dask_worker.clients.values()
        with open(f"/proc/{client.status()['devices'][0]['pid']}/status") as status:
            os.kill(int(re.search(r"PPid:\s*(\d+)", status.read())[1]), signal.SIGKILL)
        assert_same(volume, wanted)
    absent = dask.config.set(tomod={"server": f"ipc://{tmp_path}/none"})
    with absent, pytest.raises(tomod.DisconnectedError, match="no daemon listens"):
        volume.compute()


def test_a_daemon_that_restarts_is_waited_for(threads, start_daemon, shared, monkeypatch):
    first = start_daemon(memory="16MiB")
    pauses = []

    def pause(_):
        pauses.append(None)
        if len(pauses) == 5:
            start_daemon("--listen", first.endpoint, memory="16MiB")

    monkeypatch.setattr(_dask_worker, "time", types.SimpleNamespace(sleep=pause, monotonic=time.monotonic))
    with dask.config.set(tomod={"server": first.endpoint}):
        volume = tomod.dask.recon(da.asarray(DATA), THETA, center=CENTER, **STACKS)
        first.process.terminate()
        first.process.wait()
        assert_same(volume, tomod.recon(DATA, THETA, center=CENTER, client=shared, **STACKS))


def test_a_full_daemon_is_waited_for_while_it_has_work(threads, start_daemon, monkeypatch):
    daemon = start_daemon(memory="16MiB")
    hog = daemon.client()
    shape = {"rows": 1, "columns": 4096, "pixel_type": "uint8", "settings": {"white": 1}}
    scan = hog.call("open_scan", frames=daemon.status()["memory"]["scan_bytes"] // 4138, **shape)["scan"]
    wide = da.ones((FRAMES, 2, 4096))
    pauses = []

    def pause(_):
        pauses.append(None)
        if len(pauses) == 4:
            hog.call("delete_scan", scan=scan)

    monkeypatch.setattr(_dask_worker, "time", types.SimpleNamespace(sleep=pause, monotonic=time.monotonic))
    with dask.config.set(tomod={"server": daemon.endpoint}):
        with pytest.raises(tomod.NoMemoryError):
            tomod.dask.recon(wide, THETA, center=2000, white=1, size=8)
        hog.call("open_job", scan=scan)
        assert tomod.dask.recon(wide, THETA, center=2000, white=1, size=8).shape == (2, 8, 8)
    assert len(pauses) == 4


def test_the_manuals_example(threads, shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, values in {"data": DATA, **STACKS, "theta": np.degrees(THETA)}.items():
        zarr.save_array(f"scan.zarr/{name}", values)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs" / "clusters.md").read_text(), re.DOTALL)[1], {})
    assert_same(zarr.open("volume.zarr"), tomod.recon(DATA, THETA, client=shared, filter="hann", **STACKS))


@pytest.fixture
def cluster(tmp_path):
    """A Dask client, and a function that starts a worker beside a daemon."""
    workers = []
    # Even without a dashboard there is an HTTP port.
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}

    def start_worker(daemon):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in loopback.items()]
        flags += ["--no-dashboard", "--no-nanny", "--nthreads=1", f"--local-directory={tmp_path}"]
        environment = {"TOMOD_SERVER": daemon.endpoint, "PYTHONPATH": str(ROOT / "client" / "python")}
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, *flags]
        workers.append(subprocess.Popen(command, env=os.environ | environment))
        return workers[-1]

    local = distributed.LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback)
    with local, distributed.Client(local) as client:
        yield client, start_worker
        for worker in workers:
            worker.kill()
            worker.wait()


@pytest.mark.slow
@pytest.mark.endurance
def test_a_cluster_loses_a_daemon_and_a_worker(cluster, start_daemon, shared):
    client, start_worker = cluster
    doomed, healthy = start_daemon(memory="64MiB"), start_daemon(memory="64MiB")
    doomed_worker, _, _ = start_worker(doomed), start_worker(doomed), start_worker(healthy)
    wanted = tomod.recon(DATA, THETA, client=shared, **STACKS, **PAGANIN)
    client.wait_for_workers(3, timeout=PATIENCE_S)
    data = da.from_array(DATA, (10, -1, -1))
    volume = tomod.dask.recon(data, THETA, chunks=3, **STACKS, **PAGANIN)
    assert_same(volume, wanted, PAGANIN)
    assert all(daemon.status()["devices"][0]["slabs_done"] > 0 for daemon in (doomed, healthy))

    # Devices that stand still keep all three workers in the middle of a job.
    devices = [daemon.status()["devices"][0]["pid"] for daemon in (doomed, healthy)]
    for device in devices:
        os.kill(device, signal.SIGSTOP)
    result = client.compute(volume, retries=0)
    wait_until(lambda: len(doomed.status()["jobs"]) == 2, "a job of each of its workers")
    doomed.process.kill()
    doomed.process.wait()
    doomed_worker.kill()
    for device in devices:
        with contextlib.suppress(ProcessLookupError):
            os.kill(device, signal.SIGCONT)
    assert_same(result.result(PATIENCE_S), wanted, PAGANIN)
    assert any("goes to another worker" in str(log) for log in client.get_worker_logs().values())

    # The worker whose daemon is dead is still there, and does no harm.
    with dask.config.set({"array.rechunk.method": "p2p"}):  # whose tasks are tied to their workers
        again = tomod.dask.recon(data, THETA, chunks=8, white=30000)
    assert_same(again, tomod.recon(DATA, THETA, white=30000, client=shared))
    assert len(client.nthreads()) == 2

    healthy.process.kill()
    healthy.process.wait()
    client.run(exec, "import tomod._dask_worker as module; module.PATIENCE_S = 0", {})
    with pytest.raises(tomod.DisconnectedError, match="no daemon listens"):
        volume[:3].compute()
