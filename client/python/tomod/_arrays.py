"""Whatever has a shape, a dtype and slicing, checked and read in blocks."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tomod._errors import InvalidError, warn

FRAME_DTYPES = [np.dtype(name) for name in ("uint8", "uint16", "uint32", "float32")]
# Few scans turn this often, and most span more degrees.
MOST_LIKELY_SPAN_RAD = 8 * np.pi
# A helix does turn that often, but with more than 64 views to a turn.
MOST_LIKELY_HELIX_STEP_RAD = 2 * np.pi / 64


class Sliceable(Protocol):
    """Such as a NumPy array, a memmap, or an HDF5 or Zarr dataset."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...
    def __getitem__(self, key: Any, /) -> Any: ...


Data = Sliceable | ArrayLike


def frame_dtype(name: str, dtype: DTypeLike) -> np.dtype[Any]:
    """The type in which the daemon gets such values."""
    given = np.dtype(dtype).newbyteorder("=")
    if given.kind not in "biuf":
        raise InvalidError(f"{name} must hold real numbers, not {given}")
    return given if given in FRAME_DTYPES else np.dtype("uint8" if given.kind == "b" else "float32")


class Transposed:
    """Frames with their rows and columns swapped, which are read only when they are asked for."""

    def __init__(self, data: Any) -> None:
        self.data, self.dtype = data, data.dtype
        self.shape = self.swap(data.shape)
        self.ndim = len(self.shape)
        self.chunks = self.swap(data.chunks) if getattr(data, "chunks", None) else None

    @staticmethod
    def swap(each: Any) -> tuple[Any, ...]:
        return (*each[:-2], each[-1], each[-2])

    def __getitem__(self, key: tuple[slice, ...]) -> Any:
        return np.asarray(self.data[self.swap(key)]).swapaxes(-1, -2)


def transposed(name: str, data: Data) -> Data:
    array: Any = data if hasattr(data, "shape") else np.asarray(data)
    if len(array.shape) < (3 if name == "projections" else 2):
        raise InvalidError(f"transpose needs whole frames, but {name} have the shape {array.shape}")
    swapped: Data = array.swapaxes(-1, -2) if hasattr(array, "swapaxes") else Transposed(array)
    return swapped


class Stack:
    """Data with three axes. Of those that it lacks, `lacking` says which come first."""

    def __init__(self, name: str, data: Data, axes: str, lacking: tuple[int, ...]) -> None:
        is_array = hasattr(data, "shape") and isinstance(getattr(data, "dtype", None), np.dtype)
        self.data: Any = data if is_array else np.asarray(data)
        shape = tuple(self.data.shape)
        self.dtype = frame_dtype(name, self.data.dtype)
        if not 0 <= 3 - len(shape) <= len(lacking) or not all(size > 0 for size in shape):
            raise InvalidError(f"{name} must be {axes}, and not empty: the shape is {shape}")
        self.absent = lacking[: 3 - len(shape)]
        self.shape = self.fill(shape)
        self.in_memory = isinstance(self.data, np.ndarray)
        # How much is stored, and so decompressed, in one piece. Dask lists the sizes of all pieces.
        chunks = getattr(self.data, "chunks", None)
        self.chunks = self.fill([np.max(size) for size in chunks]) if chunks else (1, 1, 1)

    def fill(self, sizes: Any) -> tuple[int, ...]:
        rest = iter(sizes)
        return tuple(1 if axis in self.absent else int(next(rest)) for axis in range(3))

    def read(self, outer: slice, inner: slice) -> NDArray[Any]:
        if not self.absent:
            return np.asarray(self.data[outer, inner, :])
        key = tuple(part for axis, part in enumerate((outer, inner, slice(None))) if axis not in self.absent)
        return np.expand_dims(np.asarray(self.data[key]), self.absent)


def numbers(name: str, values: Data, count: int | None = None) -> NDArray[np.float64]:
    """One for each frame, as the library takes them."""
    array = np.atleast_1d(np.asarray(values))
    if array.dtype.kind not in "iuf" or array.ndim != 1 or not array.size:
        raise InvalidError(f"{name} must be a list of numbers, not {array.dtype} of shape {array.shape}")
    if count not in (None, len(array)):
        raise InvalidError(f"{name} has {len(array)} values, but there are {count} frames")
    return finite(name, array)


def finite(name: str, array: NDArray[Any]) -> NDArray[np.float64]:
    if not np.isfinite(array).all():
        at = tuple(np.argwhere(~np.isfinite(array))[0])
        raise InvalidError(f"{name}[{', '.join(map(str, at))}] is {array[at]}")
    return np.ascontiguousarray(array, np.float64)


def angles(theta: Data, count: int | None = None, is_helix: bool = False) -> NDArray[np.float64]:
    array = numbers("theta", theta, count)
    if np.ptp(array) > MOST_LIKELY_SPAN_RAD and (
        not is_helix or np.ptp(array) > MOST_LIKELY_HELIX_STEP_RAD * len(array)
    ):
        warn(
            f"theta runs from {array.min():g} to {array.max():g}, which looks like degrees, but is taken as "
            "radians: convert it with numpy.deg2rad"
        )
    return array
