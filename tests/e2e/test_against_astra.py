"""ASTRA's projectors on the CPU, as a reference that shares nothing with ours."""

import astra
import numpy as np

from support.cones import turn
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
