"""Projectors: their kernels alone, and whole calls from Python with arrays on the GPU."""

import math
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from compare import KERNEL_WRONG
from machine import BIN, has_gpu, results_of, running_daemon

MISMATCH = 1e-3


def cone_of(size: int) -> dict[str, str]:
    """A fan of 40 degrees."""
    return {
        "beam": "cone",
        "pixel_size": "1mm",
        "source_detector": f"{1.4 * size}mm",
        "source_axis": f"{0.7 * size + 2}mm",
    }


def time_kernels(size: int, slices: int, **settings: object) -> dict[str, Any]:
    program = f"bench-projector-{'cuda' if has_gpu() else 'host'}"
    (result,) = results_of(program, columns=size, angles=size, slices=slices, **settings)
    if not (result["error"] < KERNEL_WRONG and result["mismatch"] < MISMATCH):
        raise SystemExit(f"the projector is wrong: {result}")
    return result


def time_calls(size: int) -> Iterator[tuple[str, str]]:
    """With CuPy's arrays. Each time lasts until the result is ready."""
    import cupy

    os.environ["TOMOD_LIBRARY"] = str(BIN.parent / "lib" / "libtomod.so")
    sys.path.insert(0, str(Path(__file__).parents[2] / "client" / "python"))
    import tomod

    def median_ms(function: Any, array: Any, runs: int) -> float:
        times = []
        for _ in range(runs + 2):
            cupy.cuda.Device().synchronize()
            start = time.perf_counter()
            function(array)
            cupy.cuda.Device().synchronize()
            times.append(time.perf_counter() - start)
        return 1e3 * statistics.median(times[2:])

    cases: list[tuple[int, int, dict[str, Any]]] = [
        (128, 1, {}),
        (64, 64, cone_of(64)),
        (size, 128, {"projector": "fourier"}),
        (size, 128, {}),
        (size // 4, size // 4, cone_of(size // 4)),
    ]
    with running_daemon(devices="cuda:0", memory="64MiB") as daemon, tomod.Client(daemon.local) as client:
        for side, slices, settings in cases:
            theta = np.arange(side) * math.pi * (2 if "beam" in settings else 1) / side
            kernels = time_kernels(side, slices, **settings)
            with tomod.Projector(theta, volume_shape=(slices, side, side), client=client, **settings) as A:
                volume, runs = cupy.random.random(A.volume_shape, cupy.float32), 200 if side < 256 else 5
                forward, back = (
                    median_ms(A.forward, volume, runs),
                    median_ms(A.adjoint, A.forward(volume).copy(), runs),
                )
            kind = settings.get("beam") or settings.get("projector", "joseph")
            alone = " and ".join(f"{slices * kernels[f'{way}_ms']:.3g}" for way in ("forward", "transposed"))
            yield (
                f"a call on {slices} x {side} x {side}, {kind}",
                f"forward {forward:.3g} ms, adjoint {back:.3g}; their kernels {alone}",
            )
