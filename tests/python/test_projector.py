"""tomod.Projector: every geometry, its transpose, and each way that arrays travel."""

import os
import signal
import threading

import numpy as np
import pytest

import tomod
from support.paths import Rig
from support.programs import wait_until
from support.scans import half_turn, relative_error
from support.voxels import BALLS, ball_voxels

TURN = 2 * half_turn(20) + 0.01 * np.arange(20) % 0.03
RIGS = {
    "parallel": (Rig(52, 36), TURN / 2),
    "tilt": (Rig(52, 44, tilt=30, off_row=1.4), TURN),
    "steep tilt": (Rig(52, 52, tilt=-65), TURN),
    "roll": (Rig(52, 44, roll=12), TURN),
    "helix": (Rig(52, 20, pitch=14), 2.5 * TURN),
    "cone": (Rig(56, 44, source=60, off_row=-2.2), TURN),
    "arc": (Rig(56, 44, source=45, detector="arc"), TURN),
    "tilted cone": (Rig(56, 48, source=70, tilt=25, roll=-7), TURN),
    "helical arc": (Rig(56, 16, source=60, pitch=-12, detector="arc"), 2.5 * TURN),
}
SHAPE = (36, 41, 46)
FINE_FAN = Rig(source=99).settings(center=None, center_row=None, pixel_size="0.5mm", voxel_size="1mm")


def noise(shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def wild_poses(source):
    """Each view from a direction of its own, with pixels of its own size."""
    random = np.random.default_rng(2)
    frames = [np.linalg.qr(random.normal(size=(3, 3)))[0] for _ in range(14)]
    sizes = random.uniform(0.6, 2.5, (14, 2))
    return np.array(
        [
            [-source * beam if source else beam, 30 * beam + random.normal(size=3), size[0] * a, size[1] * b]
            for (beam, a, b), size in zip(frames, sizes, strict=True)
        ]
    )


def open_geometry(name, client, **settings):
    """The projector, and the balls' exact projections."""
    if name.endswith("poses"):
        rig = Rig(47, 39, source=80 if name == "cone poses" else None)
        poses = wild_poses(rig.source)
        arguments = {"poses": poses, "beam": "cone" if rig.source else "parallel"}
        exact = rig.trace(poses.reshape(-1, 12), BALLS)
    else:
        rig, theta = RIGS["parallel" if name == "fourier" else name]
        arguments = rig.settings(theta=theta, projector="fourier" if name == "fourier" else "joseph")
        exact = rig.scan(theta, BALLS)
    shapes = {"volume_shape": SHAPE, "detector_shape": (rig.rows, rig.columns)}
    return tomod.Projector(client=client, **shapes, **arguments, **settings), exact


GEOMETRIES = [*RIGS, "fourier", "parallel poses", "cone poses"]


@pytest.fixture
def each(each_daemon):
    with tomod.Client(each_daemon.endpoint) as client:
        yield client


@pytest.fixture
def host(daemon):
    with tomod.Client(daemon.endpoint) as client:
        yield client


def dot(a, b):
    return np.vdot(a.astype(float), b.astype(float))


@pytest.mark.parametrize("name", GEOMETRIES)
def test_balls_project_as_they_should_and_the_adjoint_is_exact(each, name):
    for precision, within in (("mixed", 1e-3), ("single", 1e-5)):
        projector, exact = open_geometry(name, each, precision=precision)
        with projector as A:
            assert relative_error(A.forward(ball_voxels(SHAPE, BALLS)), exact) < 0.025
            x, y = noise(SHAPE), noise(exact.shape, 2)
            Ax = A.forward(x)
            assert abs(dot(x, A.adjoint(Ax)) / dot(Ax, Ax) - 1) < within
            # That is mostly the diagonal's doing. This is not.
            assert abs(dot(x, A.adjoint(y)) - dot(Ax, y)) < 3e-3 * np.sqrt(dot(Ax, Ax))


@pytest.mark.gpu
@pytest.mark.parametrize("name", GEOMETRIES)
def test_the_gpu_agrees_with_the_host_and_with_itself(gpu_daemon, host, name):
    with tomod.Client(gpu_daemon.endpoint) as gpu:
        for precision, within in (("mixed", 1e-3), ("single", 2e-4)):
            (A, exact), (B, _) = (open_geometry(name, on, precision=precision) for on in (gpu, host))
            x, y = noise(SHAPE), noise(exact.shape)
            assert relative_error(A.forward(x), B.forward(x)) < within
            assert relative_error(A.adjoint(y), B.adjoint(y)) < within
            assert np.array_equal(A.adjoint(y), A.adjoint(y))


@pytest.mark.parametrize(
    ("volume", "detector", "views", "settings"),
    [
        ((1, 1, 1), (1, 1), 1, {}),
        ((37, 5, 70), (37, 3), 3, {"center": -4.5}),
        ((3, 67, 2), (3, 131), 301, {}),
        ((1, 1, 1), (1, 1), 1, {"projector": "fourier"}),
        ((37, 5, 71), (37, 90), 3, {"projector": "fourier", "center": 20.3}),
        ((3, 67, 2), (3, 31), 130, {"projector": "fourier"}),
        ((1, 1, 1), (2, 1), 1, {}),
        ((1, 50, 50), (1, 300), 9, FINE_FAN),
        ((70, 3, 17), (9, 5), 11, {"axis_tilt": 10, "pixel_size": "4mm", "voxel_size": "1mm"}),
    ],
    ids=str,
)
def test_odd_shapes_and_magnitudes_in_batches(each, volume, detector, views, settings):
    shapes = {"volume_shape": volume, "detector_shape": detector}
    with tomod.Projector(
        0.3 + 2.4 * np.arange(views), client=each, precision="single", **shapes, **settings
    ) as A:
        scales = np.float32([1, 1e-12, 0, 1e12])[:, None, None, None]
        x = noise(volume)
        Ax, back = A.forward(x), A.adjoint(A.forward(x))
        assert abs(dot(x, back) / dot(Ax, Ax) - 1) < 2e-5
        batch = A.forward((scales * x).reshape(2, 2, *volume))
        assert batch.shape == (2, 2, views, *detector)
        for found, wanted in ((batch.reshape(4, *Ax.shape), Ax), (A.adjoint(scales * Ax), back)):
            assert not found[2].any()
            assert all(relative_error(found[i] / scales[i], wanted) < 1e-4 for i in (0, 1, 3))


@pytest.mark.parametrize("projector", ["joseph", "fourier"])
def test_it_is_what_project_gives_and_recon_undoes(each, projector):
    theta, volume = half_turn(72), ball_voxels((4, 46, 46), BALLS)
    settings = {"center": 21.2, "rotation": "ccw", "client": each}
    with tomod.Projector(theta, volume_shape=volume.shape, projector=projector, **settings) as A:
        projections = A.forward(volume)
    assert np.array_equal(tomod.project(volume, theta, projector=projector, **settings), projections)
    again = tomod.recon(projections, theta, values="attenuation", checks="none", **settings)
    assert relative_error(again, volume) < 0.1


def test_an_offset_volume_and_oblong_pixels(host):
    rig = Rig(56, 44, source=60)
    settings = rig.settings(
        pixel_height="3mm", volume_offset_x="2mm", volume_offset_y="-3mm", volume_offset_z="1mm"
    )
    moved = [(density, np.add(middle, (2, -3, 1)), radius) for density, middle, radius in BALLS]
    poses = rig.poses(TURN) * np.repeat([1, 1, 1, 1.5], 3)
    with tomod.Projector(TURN, volume_shape=SHAPE, detector_shape=(44, 56), client=host, **settings) as A:
        assert relative_error(A.forward(ball_voxels(SHAPE, BALLS)), rig.trace(poses, moved)) < 0.025


def test_scipy_solves_with_one_slice(host):
    from scipy.sparse.linalg import lsqr

    truth = ball_voxels((1, 40, 40), BALLS)[0]
    with tomod.Projector(half_turn(70), volume_shape=truth.shape, detector_shape=60, client=host) as A:
        assert A.forward(truth).shape == (70, 60)
        matrix = A.as_scipy()
        found = lsqr(matrix, A.forward(truth).ravel(), iter_lim=150)[0]
        assert relative_error(found, truth.ravel()) < 0.02
        columns = noise((1600, 3))
        assert np.array_equal((matrix @ columns)[:, 1], matrix @ columns[:, 1])


@pytest.mark.threads
def test_by_socket_and_from_threads_it_gives_the_same(each_daemon, each):
    """The volume is several of the pieces that a socket takes."""
    arguments = {"theta": half_turn(3), "volume_shape": (70, 200, 200)}
    x, results = noise((70, 200, 200)), []
    with (
        tomod.Projector(server=each_daemon.tcp, **arguments) as far,
        tomod.Projector(client=each, **arguments) as near,
    ):
        threads = [
            threading.Thread(target=lambda A=A: results.append(A.adjoint(A.forward(x))))
            for A in (far, near, near)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert len(results) == 3 and all(np.array_equal(result, results[0]) for result in results)
    wait_until(lambda: (memory := each.status()["memory"])["scan_free_bytes"] == memory["scan_bytes"])


@pytest.mark.parametrize("name", ["parallel", "fourier", "cone"])
def test_what_is_not_finite_is_an_error(each, name):
    A, exact = open_geometry(name, each)
    for bad in (np.nan, -np.inf):
        volume, projections = np.zeros(SHAPE, np.float32), exact.copy()
        volume[-1, 0, -1] = projections[-1, -1, -1] = bad
        with pytest.raises(tomod.InvalidError, match="the volume holds a value that is not finite"):
            A.forward(volume)
        with pytest.raises(tomod.InvalidError, match="the projections hold a value that is not finite"):
            A.adjoint(projections)
    assert not A.forward(np.zeros(SHAPE)).any()


CONE = {"beam": "cone", "source_axis": "20mm", "source_detector": "40mm", "pixel_size": "2mm"}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"theta": None}, "needs theta or poses"),
        ({"theta": [0, np.nan]}, r"theta\[1\] is nan"),
        ({"volume_shape": (2, 3, 4, 5)}, "must have 3 sizes"),
        ({"volume_shape": (0, 4, 4)}, "slices is 0"),
        ({"filter": "hann"}, "a projector does not take the setting filter"),
        ({"axis_tilt": "auto"}, "no scan to find axis_tilt"),
        ({"beam": "cone"}, "beam cone needs source_axis"),
        ({"projector": "fourier", "axis_tilt": 5}, "projector fourier is for an upright parallel beam"),
        ({"volume_shape": (4, 50, 50), **CONE}, "behind the source"),
        ({"theta": None, "poses": np.zeros((2, 12))}, "not across each other"),
        ({"theta": None, "poses": wild_poses(None), "center": 3}, "leave nothing for center"),
    ],
)
def test_a_wrong_geometry_is_refused(host, arguments, words):
    with pytest.raises(tomod.InvalidError, match=words):
        tomod.Projector(**{"theta": [0, 1], "volume_shape": (4, 8, 8), "client": host} | arguments)


def test_wrong_arrays_and_a_closed_projector(host):
    with tomod.Projector([0, 1], volume_shape=(4, 8, 8), client=host) as A:
        for wrong, words in (
            (np.ones((8, 8, 4)), r"shape \(4, 8, 8\)"),
            (np.ones((4, 8, 8), complex), "real numbers"),
        ):
            with pytest.raises(tomod.InvalidError, match=words):
                A.forward(wrong)
    with pytest.raises(tomod.Error, match="the projector is closed"):
        A.forward(np.ones((4, 8, 8)))
    assert not host.closed


def test_a_call_outlives_its_worker_and_a_private_daemon_serves(start_daemon, capfd):
    daemon = start_daemon(memory="8MiB")
    with tomod.Client(daemon.endpoint) as client:
        A, _ = open_geometry("cone", client)
        wanted, pid = A.forward(noise(SHAPE)), client.status()["devices"][0]["pid"]
        os.kill(pid, signal.SIGSTOP)
        threading.Timer(0.2, os.kill, (pid, signal.SIGKILL)).start()
        assert np.array_equal(A.forward(noise(SHAPE)), wanted)
    for _ in range(2):
        with (
            tomod.Client(private="always") as client,
            tomod.Projector([0], volume_shape=(2, 3), client=client) as A,
        ):
            assert np.allclose(A.forward(np.ones((2, 3))), 2, rtol=1e-3)
    assert capfd.readouterr().err.count("using the host's cores") <= 1
