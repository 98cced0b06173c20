"""ASTRA's projectors. Those for three dimensions run only on a GPU."""

import pytest

import tomod
from support.paths import Rig
from support.scans import half_turn, relative_error
from support.voxels import BALLS, ball_voxels

astra = pytest.importorskip("astra")
TURN = 2 * half_turn(23) + 0.1


@pytest.mark.parametrize(("kind", "within"), [("linear", 1e-4), ("strip_fanflat", 0.01)])
def test_one_slice_and_its_transpose(shared, kind, within):
    fan = {"beam": "cone", "source_axis": "80mm", "source_detector": "160mm", "pixel_size": "2mm"}
    geometry = ("parallel", 1.0, 60, TURN) if kind == "linear" else ("fanflat", 2.0, 60, TURN, 80, 80)
    theirs = astra.create_projector(kind, astra.create_proj_geom(*geometry), astra.create_vol_geom(41, 46))
    voxels = ball_voxels((1, 41, 46), BALLS)[0]
    with tomod.Projector(
        TURN, volume_shape=(41, 46), detector_shape=60, client=shared, **{} if kind == "linear" else fan
    ) as A:
        sinogram = A.forward(voxels)
        assert relative_error(sinogram, astra.create_sino(voxels, theirs)[1]) < within
        if kind == "linear":
            assert (
                relative_error(A.adjoint(sinogram), astra.create_backprojection(sinogram, theirs)[1]) < within
            )


@pytest.mark.gpu
@pytest.mark.parametrize(
    "rig",
    [Rig(56, 44, source=70), Rig(56, 44, source=70, tilt=20, roll=5, pitch=6), Rig(52, 44, tilt=30)],
    ids=str,
)
def test_its_vectors(gpu_daemon, rig):
    if not astra.use_cuda():
        pytest.skip("this ASTRA does not run on the GPU")
    poses, voxels = rig.poses(TURN), ball_voxels((36, 41, 46), BALLS)
    geometry = astra.create_proj_geom(
        "cone_vec" if rig.source else "parallel3d_vec", rig.rows, rig.columns, poses
    )
    wanted = astra.create_sino3d_gpu(voxels[:, ::-1].copy(), geometry, astra.create_vol_geom(41, 46, 36))[1]
    shapes = {"volume_shape": voxels.shape, "detector_shape": (rig.rows, rig.columns)}
    with tomod.Projector(
        poses=poses, beam="cone" if rig.source else "parallel", server=gpu_daemon.endpoint, **shapes
    ) as A:
        error = relative_error(A.forward(voxels), wanted.transpose(1, 0, 2))
    print(f"from ASTRA: {error:.2g}")
    assert error < 3e-3
