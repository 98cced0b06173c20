"""Where a caller's array lives, so that a result can be of its kind: NumPy's, CuPy's or PyTorch's."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tomod._cuda import Exported
from tomod._errors import InvalidError


@dataclass(frozen=True)
class Home:
    library: str = "numpy"
    gpu: int | None = None

    def to_host(self, array: Any) -> Any:
        """On the caller's stream."""
        if self.library == "torch":
            array = array.detach().cpu()
            return (array.float() if array.dtype == sys.modules["torch"].bfloat16 else array).numpy()
        return array.get() if self.library == "cupy" else array

    def from_host(self, array: NDArray[Any]) -> Any:
        module = sys.modules[self.library]
        if self.library == "cupy":
            with module.cuda.Device(self.gpu):
                return module.asarray(array)
        return (
            module.from_numpy(array).to("cpu" if self.gpu is None else self.gpu)
            if self.library == "torch"
            else array
        )

    def over(self, exported: Exported) -> Any:
        return self.on_gpu(sys.modules[self.library].from_dlpack, exported)

    def on_gpu(self, function: Any, *arguments: Any) -> Any:
        """CuPy works only on its current device."""
        if self.library != "cupy":
            return function(*arguments)
        with sys.modules["cupy"].cuda.Device(self.gpu):
            return function(*arguments)

    def copy(self, array: Any) -> Any:
        return self.on_gpu(array.clone if self.library == "torch" else array.copy)

    def assign(self, to: Any, values: Any) -> None:
        self.on_gpu(to.__setitem__, ..., values)

    def empty(self, shape: tuple[int, ...], like: Any) -> Any:
        return (
            like.new_empty(shape)
            if self.library == "torch"
            else self.on_gpu(sys.modules["cupy"].empty, shape, like.dtype)
        )

    def numpy_dtype(self, array: Any) -> np.dtype[Any]:
        """Or the nearest that NumPy has."""
        return np.dtype(str(array.dtype).removeprefix("torch.").replace("bfloat16", "float16"))


def home_of(array: Any) -> Home:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(array, torch.Tensor):
        return Home("torch", array.device.index if array.is_cuda else None)
    return Home("cupy", array.device.id) if cupy and isinstance(array, cupy.ndarray) else Home()


def on_host(array: Any) -> Any:
    """Anything but an array on a GPU stays as it is."""
    home = home_of(array)
    return array if home.gpu is None else home.to_host(array)


def check_real(name: str, home: Home, array: Any) -> None:
    if home.numpy_dtype(array).kind not in "biuf":
        raise InvalidError(f"{name} must hold real numbers, not {array.dtype}")
