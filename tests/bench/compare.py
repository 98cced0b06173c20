"""tomod and its peers on the same phantom, each with its time and its error."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import peers
from machine import has_gpu, output_of, results_of
from peers import Floats

BLOCK = 8
KERNEL_WRONG = 0.02  # from few samples


def block_means(image: Floats, block: int) -> Floats:
    size = len(image) // block
    means: Floats = image[: size * block, : size * block].reshape(size, block, size, block).mean((1, 3))
    return means


def truth_of(columns: int, rows: int, row: int) -> Floats:
    samples = output_of("bench-truth", width=columns, height=rows, row=row, step=2)
    return block_means(np.frombuffer(samples, np.float32).reshape(columns // 2, -1), BLOCK // 2)


def error_of(image: Any, truth: Floats, fitted: bool = False) -> float:
    """Relative L2 of block means, inside the circle. If `fitted`, after the best orientation and scale."""
    means = block_means(image.get() if hasattr(image, "get") else image, BLOCK)
    inside = np.hypot(*(np.indices(truth.shape) - (len(truth) - 1) / 2)) < 0.48 * len(truth)
    wanted, errors = truth[inside], []
    for turned in [np.rot90(side, k) for side in (means, means.T) for k in range(4)] if fitted else [means]:
        found = turned[inside].astype(np.float64)
        scale = found @ wanted / (found @ found) if fitted else 1
        errors.append(float(np.linalg.norm(scale * found - wanted) / np.linalg.norm(wanted)))
    return min(errors)


def timed(run: Callable[[], Any], runs: int) -> tuple[float, Any]:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        image = run()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), image


def read_attenuation(path: Path, rows: slice) -> tuple[Floats, Floats]:
    with h5py.File(path) as file:
        dark, flat = (
            file[f"exchange/data_{name}"][:, rows].mean(0, dtype=np.float32) for name in ("dark", "white")
        )
        transmission = (file["exchange/data"][:, rows] - dark) / (flat - dark)
        angles_rad = np.radians(file["exchange/theta"][:]).astype(np.float32)
    return np.ascontiguousarray(-np.log(transmission).transpose(1, 0, 2)), angles_rad


def time_whole_volume(kind: str, columns: int, method: str) -> dict[str, Any]:
    """With the kernel and the slabs that a whole volume gets."""
    options = {"columns": columns, "angles": columns, "method": method, "samples": 8, "runs": 5}
    (result,) = results_of(f"bench-kernels-{kind}", "--whole", **options)
    if not result["error"] < KERNEL_WRONG:
        raise SystemExit(f"{result['kernel']} is off float64 by {result['error']}")
    return result


def compare(columns: int, folder: Path) -> Iterator[tuple[str, float | str, float]]:
    """(name, ms per slice or why there is none, error), for as many angles as columns."""
    gpu = has_gpu()
    rows = min(64, 64 * 2048**2 // columns**2) if gpu else 1
    scan, volume = folder / f"{columns}.h5", folder / f"{columns}-slices.h5"
    output_of("tomoctl", "phantom", output=scan, width=columns, height=2 * rows, noise=1)
    truth = truth_of(columns, 2 * rows, rows)

    kind = "cuda" if gpu else "host"
    settings = {"center": (columns - 1) / 2, "mask": "none", "rows": f"{rows}:{2 * rows}", "devices": kind}
    for method in ("fourier", "fbp"):
        output_of("tomoctl", "recon", scan, "--quiet", "--force", output=volume, method=method, **settings)
        with h5py.File(volume) as file:
            ours = error_of(file["exchange/data"][0], truth)
        result = time_whole_volume(kind, columns, method)
        before_ms = result["chain_ms"] - result["kernel_ms"]
        yield (
            f"tomod, {method} ({result['kernel']}): correction and filter {before_ms:.3g}",
            result["chain_ms"],
            ours,
        )

    sinograms, angles_rad = read_attenuation(scan, slice(rows, 2 * rows))
    scan.unlink()
    volume.unlink()
    for peer in peers.ON_GPU if gpu else peers.ON_HOST:
        best: dict[str, tuple[float, float]] = {}
        try:
            for name, run in peer(sinograms, angles_rad):
                seconds, image = timed(run, 3 if gpu else 1)
                measured = (1e3 * seconds / rows, error_of(image, truth, fitted=True))
                best[name] = min(measured, best.get(name, measured))
        except Exception as failure:  # whatever stops a peer is a result, too
            yield peer.__name__, f"did not run: {type(failure).__name__}: {failure}"[:200], np.nan
        yield from ((name, *measured) for name, measured in best.items())
