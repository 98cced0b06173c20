"""output_range="auto": the volume is made twice, the first time only for its percentiles."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tomod._library import library

AS_FLOATS = {"output_type": "float32", "output_range": "none"}


def is_on_auto(settings: dict[str, Any]) -> bool:
    return str(settings.get("output_range")) == "auto"


def sample(slices: Any, first: int, total: int) -> NDArray[np.float32]:
    """Of some of a volume's `total` slices, the voxels that `tomoctl` would take."""
    pixels = np.ascontiguousarray(slices, np.float32)
    voxels = pixels[0].size
    taken = np.empty((len(pixels), library().tomodx_sample(None, voxels, 0, total, None)), np.float32)
    for index, (own, out) in enumerate(zip(pixels, taken, strict=True), first):
        library().tomodx_sample(own.ctypes.data, voxels, index, total, out.ctypes.data)
    return taken.ravel()


def grey_range(samples: list[NDArray[np.float32]]) -> tuple[float, float]:
    joined, ends = np.concatenate(samples), np.empty(2)
    library().tomodx_grey_range(joined.ctypes.data, joined.size, ends.ctypes.data)
    return float(ends[0]), float(ends[1])


@dataclass
class Sampler:
    """Stands in for `out`, and takes on any volume's shape."""

    times: int = 1
    time: int = 0
    shape: tuple[int, ...] = ()
    samples: list[NDArray[np.float32]] = field(default_factory=list)
    dtype = np.dtype(np.float32)

    def __setitem__(self, key: tuple[int], pixels: NDArray[Any]) -> None:
        slices = self.shape[0]
        self.samples.append(sample(pixels[None], self.time * slices + key[0], self.times * slices))
