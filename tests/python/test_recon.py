"""recon, project and find_center, against analytic scans and tomoctl."""

import pickle
import tracemalloc

import h5py
import numpy as np
import pytest

import tomod
from support import balls
from support.scans import disc_scan, fbp, half_turn, read_volume, relative_error, write_exchange

pytestmark = pytest.mark.filterwarnings("error")

THETA, CENTER = half_turn(60), 22.25
SCAN = disc_scan(THETA, 5, 48, CENTER)
COUNTS = np.round(100 + 20000 * np.exp(-SCAN)).astype("uint16")
FLATS, DARKS = np.full((3, 5, 48), 20100, "uint16"), np.full((2, 5, 48), 100, "uint16")
WANTED = np.stack([fbp(SCAN[:, row], THETA, CENTER) for row in range(5)])


@pytest.fixture
def recon(shared):
    def run(projections=SCAN, theta=THETA, **arguments):
        values = None if "flats" in arguments else "attenuation"
        return tomod.recon(
            projections, theta, **{"center": CENTER, "values": values, "client": shared, **arguments}
        )

    return run


def memmap(folder):
    np.save(folder / "scan.npy", COUNTS)
    return np.load(folder / "scan.npy", mmap_mode="r")


def dataset(folder, **options):
    return h5py.File(folder / "scan.h5", "w").create_dataset("data", data=COUNTS, **options)


LAYOUTS = {
    **{
        name: lambda _, name=name: COUNTS.astype(name)
        for name in ("u2", ">u2", "i2", "u4", "i8", "f4", ">f8")
    },
    "fortran": lambda _: np.asfortranarray(COUNTS),
    "strided": lambda _: np.repeat(COUNTS[::-1], 2, axis=2)[::-1, :, ::2],
    "list": lambda _: COUNTS.tolist(),
    "memmap": memmap,
    "hdf5": dataset,
    "compressed": lambda folder: dataset(folder, chunks=(7, 2, 48), compression="gzip"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_type_and_layout(recon, tmp_path, layout):
    volume = recon(LAYOUTS[layout](tmp_path), flats=FLATS, darks=DARKS)
    assert volume.dtype == np.float32 and relative_error(volume, WANTED) < 1e-3


def test_a_sinogram_and_single_frames(recon):
    assert relative_error(recon(COUNTS, flats=FLATS[0], darks=DARKS[0]), WANTED) < 1e-3
    volume = recon(COUNTS[:, 2], flats=FLATS[:, 2], darks=DARKS[0, 2])
    assert volume.shape == (1, 48, 48) and relative_error(volume, WANTED[2:3]) < 1e-3


def test_it_gives_what_tomoctl_gives(recon, daemon, tmp_path):
    flats = (FLATS[:1] * np.linspace(0.9, 1.1, 6)[:, None, None]).astype("float32")
    flats[1, 2, 20], flats[4, 3, 25] = 60000, np.nan
    write_exchange(tmp_path / "scan.h5", COUNTS, THETA, flats, DARKS)
    flags = ["--flats-before=3", "--zingers=0.5", "--rows=1:4", "--roi=4:40,8:", "--beam-hardening=1,0.1"]
    daemon.tomoctl("recon", tmp_path / "scan.h5", "-o", tmp_path / "volume.h5", *flags)
    settings = {"rows": slice(1, 4), "roi": np.s_[4:40, 8:], "beam_hardening": [1, np.float64(0.1)]}
    with pytest.warns(tomod.DataWarning, match="the beam varies"):  # the flats drift, and the scan does not
        volume = recon(
            COUNTS, flats=flats, darks=DARKS, center="auto", flats_before=3, zingers=0.5, **settings
        )
    assert relative_error(volume, read_volume(tmp_path / "volume.h5")) < 1e-5


@pytest.mark.parametrize("chunks", [None, (1, 400, 48)])
def test_a_scan_larger_than_the_pool_gets_its_centre_from_the_middle(start_daemon, tmp_path, chunks):
    scan = np.zeros((60, 400, 48), "float32")
    scan[:, 180:220] = SCAN[:, :1]
    server = start_daemon(memory="2MiB").endpoint
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        data = file.create_dataset("data", data=scan, chunks=chunks)
        out = file.create_dataset("out", (400, 48, 48), "float32")
        volume, report = tomod.recon(
            data, THETA, values="attenuation", server=server, out=out, return_report=True
        )
        center = report["settings"]["center"]
        assert volume is out and abs(center - CENTER) < 0.1 and report["center_confidence"] > 0.5
        assert relative_error(out[219], fbp(SCAN[:, 0], THETA, center)) < 1e-4 and not out[220].any()
        assert tomod.find_center(data, THETA, values="attenuation", server=server) == center
    assert tomod.status(server)["scans"] == []


def test_memory_does_not_grow_with_the_scan(recon):
    scan = np.broadcast_to(SCAN[:, :1].astype("float64"), (60, 4000, 48))
    tracemalloc.start()
    volume = recon(scan, size=4, mask="none")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < scan.nbytes / 20 and relative_error(volume[-1], WANTED[0, 22:26, 22:26]) < 1e-4


def test_many_threads_each_way(start_daemon, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    scan, server = disc_scan(THETA, 300, 48, CENTER), start_daemon(memory="2MiB").endpoint
    flat = np.ones((300, 48))
    volume = tomod.recon(np.exp(-scan), THETA, flats=flat, center=CENTER, server=server)
    assert relative_error(volume, WANTED[0] * (1 + np.arange(300) / 300)[:, None, None]) < 1e-4


def test_a_cone_on_a_private_daemon():
    volume, report = tomod.recon(
        balls.cone_scan(), balls.FULL_TURN, values="attenuation", return_report=True, **balls.SETTINGS
    )
    balls.check_balls(volume)
    assert abs(report["settings"]["center"] - balls.CENTER) < 0.1


def test_phase_retrieval_gets_its_neighbours_through_a_narrow_window(recon, start_daemon):
    scan = disc_scan(THETA, 200, 48, CENTER)
    phase = {"delta_beta": 20, "energy": "25keV", "distance": "10mm", "pixel_size": "2um"}
    server = start_daemon(memory="2MiB").endpoint
    assert relative_error(recon(scan, client=None, server=server, **phase), recon(scan, **phase)) < 1e-3


def test_masks_and_progress(recon):
    mask, seen = np.tri(48) * 0.5, []
    assert relative_error(recon(mask_from=mask), WANTED * (mask != 0)) < 1e-4
    masks = np.stack([mask > 0, mask == 0])
    volume = recon(
        mask_from=masks, rows=(3, 5), method="sirt", iterations=3, nonnegative=True, progress=seen.append
    )
    assert not volume[~masks].any() and volume.min() == 0 < volume.max()
    assert seen[-1].done == 1 and seen[-1].iterations == 3


def test_out_and_output_type(recon):
    out = np.zeros((48, 48, 5)).transpose(2, 0, 1)
    assert recon(out=out) is out and relative_error(out, WANTED) < 1e-4
    volume = recon(output_type="uint8", output_range=(0, 0.1))
    assert volume.dtype == np.uint8 and abs(volume - np.clip(WANTED * 2550, 0, 255)).max() < 0.51


def test_project(shared):
    found = tomod.project(WANTED, THETA, center=CENTER, client=shared)
    assert found.shape == SCAN.shape and relative_error(found, SCAN) < 0.03
    volume = np.arange(24.0).reshape(2, 3, 4)
    found = tomod.project(volume, [0], columns=6)
    assert np.allclose(found[0], np.pad(volume.sum(1), ((0, 0), (1, 1))), atol=1e-4)


def test_warnings_name_the_callers_line(recon):
    with pytest.warns(tomod.DataWarning) as caught:
        recon(theta=np.degrees(THETA))
    assert "deg2rad" in str(caught[0].message) and caught[0].filename == __file__
    with pytest.warns(tomod.DataWarning, match="wedge"):
        recon(SCAN[:40], THETA[:40])
    with pytest.warns(tomod.DataWarning, match="flats are not used"):
        recon(flats=FLATS, values="attenuation")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"values": None}, 'values="attenuation"'),
        ({"theta": THETA[1:]}, "59 angles"),
        ({"theta": np.where(THETA > 1, np.nan, THETA)}, r"theta\[20\] is nan"),
        ({"projections": SCAN.astype(complex)}, "real numbers"),
        ({"projections": SCAN[:, :0]}, "not empty"),
        ({"projections": "scan.h5"}, "real numbers"),
        ({"flats": FLATS[:, 1:]}, "4 rows"),
        ({"filtre": "hann"}, "filtre"),
        ({"filter": "hann\0"}, "NUL"),
        ({"rows": slice(0, 4, 2)}, "without a step"),
        ({"rows": (3, 9)}, "rows"),
        ({"center": None, "center_rows": (3, 9)}, "center_rows"),
        ({"center": float("nan")}, "center"),
        ({"pixel_size": 0.65}, "unit"),
        ({"mask_from": np.ones((4, 4))}, "mask"),
        ({"out": np.zeros((5, 48, 47))}, r"\(5, 48, 48\)"),
        ({"out": np.zeros((5, 48, 48), int)}, "cannot hold"),
        ({"out": SCAN}, "shares memory"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(recon, shared, arguments, words):
    with pytest.raises(ValueError, match=words) as caught:
        recon(name="refused", **arguments)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, tomod.Error) and (copy.code, str(copy)) == ("invalid", str(caught.value))
    assert not [scan for scan in shared.status()["scans"] if scan["name"] in ("refused", "mask")]


def test_a_failure_to_read_is_raised_as_it_is(recon):
    class Broken:
        shape, dtype = SCAN.shape, SCAN.dtype

        def __getitem__(self, key):
            raise OSError("the disk has gone")

    with pytest.raises(OSError, match="the disk has gone"):
        recon(Broken())
