"""Other packages, timed on attenuation that is already where they compute.

Each is a generator of its variants, as (name, run). `run` reconstructs all the sinograms and returns the
first slice. A package that does not load raises, and is reported as such.
"""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest.mock import MagicMock

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Variants = Iterator[tuple[str, Callable[[], Any]]]


def finished(first_slice: Any) -> Any:
    import cupy

    cupy.cuda.Device().synchronize()
    return first_slice


def tomobar(sinograms: Floats, angles_rad: Floats) -> Variants:
    import cupy

    try:
        import astra.experimental  # noqa: F401
    except ImportError:
        # ToMoBAR imports ASTRA, but its Fourier method does not use it.
        sys.modules.update(
            {name: MagicMock() for name in ("astra", "astra.experimental", "astra.pythonutils")}
        )
    from tomobar.methodsDIR_CuPy import RecToolsDIRCuPy

    rows, _, columns = sinograms.shape
    tools = RecToolsDIRCuPy(columns, 0, rows, 0.0, angles_rad, columns, projector="fourier")
    data = cupy.asarray(sinograms)

    def variant(**options: object) -> Callable[[], Any]:
        return lambda: finished(
            tools.FOURIER_INV(data, filter_type="ramp", recon_mask_radius=None, **options)[0]
        )

    yield "ToMoBAR FOURIER_INV, defaults", variant()
    # Tuned: whichever of these is fastest.
    for chunks, power_of_2, center_size in itertools.product((1, 4), (True, False), (32768, columns)):
        options = {"chunk_count": chunks, "power_of_2_oversampling": power_of_2, "center_size": center_size}
        yield (
            "ToMoBAR FOURIER_INV, tuned",
            variant(min_mem_usage_filter=False, min_mem_usage_ifft2=False, **options),
        )


def nabu(sinograms: Floats, angles_rad: Floats) -> Variants:
    import cupy

    os.environ.setdefault("NABU_FFT_BACKEND", "cupy")
    from nabu.reconstruction.fbp import CudaBackprojector
    from nabu.reconstruction.hbp import HierarchicalBackprojector

    data = cupy.asarray(sinograms)
    columns = sinograms.shape[2]
    output = cupy.zeros((columns, columns), np.float32)

    def variant(kind: Any) -> Callable[[], Any]:
        projector = kind(
            sinograms.shape[1:],
            angles=angles_rad,
            padding_mode="edges",
            extra_options={"centered_axis": True},
        )

        def run() -> Any:
            for sinogram in data[::-1]:
                projector.fbp(sinogram, output=output)
            return finished(output)

        return run

    yield "nabu FBP", variant(CudaBackprojector)
    yield "nabu hierarchical", variant(HierarchicalBackprojector)


def astra_toolbox(sinograms: Floats, angles_rad: Floats) -> Variants:
    import astra

    if isinstance(astra, MagicMock):
        raise ImportError("astra does not load")
    columns = sinograms.shape[2]
    projections = astra.data2d.create("-sino", astra.create_proj_geom("parallel", 1, columns, angles_rad))
    volume = astra.data2d.create("-vol", astra.create_vol_geom(columns, columns))
    config = {"type": "FBP_CUDA", "ProjectionDataId": projections, "ReconstructionDataId": volume}

    def run() -> Any:
        for sinogram in sinograms[::-1]:
            astra.data2d.store(projections, sinogram)
            algorithm = astra.algorithm.create(config)
            astra.algorithm.run(algorithm)
            astra.algorithm.delete(algorithm)
        return astra.data2d.get(volume)

    yield "ASTRA FBP_CUDA, host to host", run


def leap(sinograms: Floats, angles_rad: Floats) -> Variants:
    from leapctype import tomographicModels

    rows, frames, columns = sinograms.shape
    model = tomographicModels()
    model.set_parallelbeam(
        frames, rows, columns, 1, 1, (rows - 1) / 2, (columns - 1) / 2, np.degrees(angles_rad)
    )
    model.set_default_volume()
    projections, volume = np.ascontiguousarray(sinograms.transpose(1, 0, 2)), model.allocate_volume()
    yield "LEAP FBP, host to host", lambda: model.FBP(projections, volume)[0]


def scikit_image(sinograms: Floats, angles_rad: Floats) -> Variants:
    from skimage.transform import iradon

    degrees = np.degrees(angles_rad)
    yield "scikit-image iradon", lambda: np.array([iradon(rows.T, degrees) for rows in sinograms])[0]


ON_GPU = (tomobar, nabu, astra_toolbox, leap)
ON_HOST = (scikit_image,)
