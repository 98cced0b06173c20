"""ASTRA's projectors on the CPU, as a reference that shares nothing with ours."""

import astra
import numpy as np
import pytest

from support.cones import turn
from support.paths import Rig, check_balls
from support.scans import grid, relative_error
from support.volumes import project, shepp_logan


def astra_sinogram(voxels, projector, *geometry):
    made = astra.create_projector(
        projector, astra.create_proj_geom(*geometry), astra.create_vol_geom(*voxels.shape)
    )
    return astra.create_sino(voxels, made)[1]


def test_forward_projection_agrees(each_client):
    voxels = np.random.default_rng(1).normal(size=(70, 93)).astype(np.float32)
    angles = turn(37, start_deg=1)
    wanted = astra_sinogram(voxels, "linear", "parallel", 1.0, 120, angles)
    for precision, limit in (("single", 2e-4), ("mixed", 1e-3)):
        found, _ = project(each_client, voxels[None], angles, 120, precision=precision)
        assert relative_error(found[0], wanted) < limit


def test_its_fan_beam_projections_reconstruct_to_the_phantom(each_client):
    truth, _ = shepp_logan(128, [])
    angles = turn(360)
    sinogram = astra_sinogram(truth, "strip_fanflat", "fanflat", 1.0, 290, angles, 200, 200)
    cone = {"beam": "cone", "source_axis": "200mm", "source_detector": "400mm", "pixel_size": "1mm"}
    volume, _ = each_client.reconstruct(
        sinogram[:, None], angles, center=144.5, voxel_size="1mm", size=128, **cone
    )
    assert volume.shape == (1, 128, 128) and relative_error(volume[0], truth) < 0.08
    x, y = grid(128)
    brain = np.hypot(x - 22, y + 30) < 6
    assert abs(volume[0][brain].mean() / truth[brain].mean() - 1) < 0.01


def from_astra(vectors, voxel):
    """As docs/trajectories.md has it."""
    return vectors.reshape(-1, 4, 3) * (1, -1, 1) / voxel


@pytest.mark.parametrize("source", [None, 150], ids=["parallel3d", "cone"])
def test_poses_agree_with_its_vectors(each_client, source):
    """ASTRA's volume is [z, y, x], and each of them rises with its index. Its voxels here are 0.5 wide."""
    rig, angles, voxel = Rig(source=source, off_column=0), turn(126, start_deg=10), 0.5
    kind, distances = ("cone", [source * voxel] * 2) if source else ("parallel3d", [])
    pixel = rig.pixel * voxel
    stated = astra.create_proj_geom(kind, pixel, pixel, rig.rows, rig.columns, angles, *distances)
    vectors = astra.geom_2vec(stated)["Vectors"]

    # The same numbers are our own circle, but that a parallel beam may be sent either way.
    own = rig.poses(angles)
    own[:, :3] *= 1 if source else -(voxel**-1)
    np.testing.assert_allclose(vectors / voxel, own, atol=1e-9)

    balls = ((0.02, (13.2, -9.4, 0.6), 6), (0.03, (-14.5, 8.3, -1.2), 6))
    frames = rig.trace(vectors / voxel, balls)
    shape = dict(zip(("frames", "rows", "columns"), frames.shape, strict=True))
    volumes = []
    for poses in vectors / voxel, from_astra(vectors, voxel):
        scan = each_client.call("open_scan", poses.astype("<f8").tobytes(), pixel_type="float32", **shape)[
            "scan"
        ]
        each_client.send(scan, frames)
        each_client.call("end_scan", scan=scan)
        job = each_client.open_job(scan, values="attenuation", beam="cone" if source else "parallel")
        volumes.append(each_client.read(job)[0])
    check_balls(volumes[0], balls)
    assert relative_error(volumes[1], volumes[0][:, ::-1]) < 1e-3
    for density, (x, y, z), _ in balls:
        assert volumes[1][round(z + 23.5), round(y + 31.5), round(x + 31.5)] == pytest.approx(
            density, rel=0.03
        )
