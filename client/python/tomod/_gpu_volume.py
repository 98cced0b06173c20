"""A reconstruction's volume on a GPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tomod._errors import InvalidError
from tomod._home import Home, home_of


@dataclass
class GpuVolume:
    """It takes the place of `out`. Jobs add their parts."""

    home: Home
    array: Any = None

    def add(self, part: Any, first: int, count: int) -> None:
        """Along the first axis, which has `count` in all."""
        shape = (count, *part.shape[1:])
        if self.array is None and len(part) == count:
            self.array = part
            return
        if self.array is None:
            self.array = self.home.empty(shape, part)
        check_out(self.array, shape, self.home.numpy_dtype(part), self.home.numpy_dtype(self.array))
        self.home.assign(self.array[first : first + len(part)], part)


def check_out(
    out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], own: np.dtype[Any] | None = None
) -> None:
    if tuple(getattr(out, "shape", ())) != shape:
        raise InvalidError(f"out must have the shape {shape}, not {getattr(out, 'shape', None)}")
    if not np.can_cast(dtype, own or out.dtype, "same_kind" if dtype.kind == "f" else "safe"):
        raise InvalidError(f"out's {out.dtype} cannot hold {dtype}: set output_type, or give another array")


def gpu_volume_for(out: Any, like: Any) -> GpuVolume | None:
    home = home_of(like if out is None else out)
    return None if home.gpu is None else GpuVolume(home, out)
