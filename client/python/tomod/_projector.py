"""A linear map from volumes to projections, and its exact transpose."""

import contextlib
import ctypes
import math
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tomod._arrays import Data, angles
from tomod._client import MIB, Client
from tomod._errors import Error, InvalidError
from tomod._gpu_pool import GpuPool, Piece
from tomod._handle import Closing, Handle, patiently
from tomod._home import Home, check_real, home_of, on_host
from tomod._library import CProjectorShape, call, library
from tomod._motion import address_of, checked_poses
from tomod._options import c_options, whole

FLOAT32 = np.dtype("float32")
# A smaller result is copied to the caller's own memory, since a graph of gradients may keep hundreds.
LEAST_LENT_BYTES = 32 * MIB
# With arrays up to the first size, a private daemon takes only the second of the GPU, and leaves the rest.
SMALL_BYTES, SMALL_GPU_MEMORY = 128 * MIB, "4GiB"


def sizes(name: str, shape: Sequence[int] | int, axes: int) -> tuple[int, ...]:
    found = tuple(whole(name, size) for size in np.atleast_1d(np.asarray(shape, object)))
    if len(found) not in (axes - 1, axes):
        raise InvalidError(f"{name} must have {axes} sizes, or {axes - 1} for one slice, not {shape}")
    return found


class Projector(Closing):
    """Keeps a geometry in a daemon, and applies it to NumPy, CuPy or PyTorch arrays.

    theta           The views' angles, in radians.
    poses           In their place, [view, 12] or [view, 4, 3], as for `recon`. They may be anything.
    volume_shape    (z, y, x), or (y, x) for one slice.
    detector_shape  (rows, columns), or for one slice (columns,). By default the volume's height and width.
    server, client  As for `recon`. A private daemon lasts as long as the projector.
    settings        Those of the geometry, such as center, beam or axis_tilt; and projector and precision.
    """

    def __init__(
        self,
        theta: Data | None = None,
        *,
        volume_shape: Sequence[int],
        detector_shape: Sequence[int] | int | None = None,
        poses: Data | None = None,
        server: str | None = None,
        client: Client | None = None,
        **settings: Any,
    ) -> None:
        if server and client:
            raise InvalidError("give server or client, not both")
        if (theta is None) == (poses is None):
            raise InvalidError("a projector needs theta or poses, and not both")
        self.volume_shape = sizes("volume_shape", volume_shape, 3)
        default = (*self.volume_shape[:-2], self.volume_shape[-1])
        detector = default if detector_shape is None else sizes("detector_shape", detector_shape, 2)
        if theta is None:
            motion = checked_poses(on_host(poses), len(np.atleast_1d(on_host(poses))))
        else:
            motion = angles(on_host(theta), None, settings.get("helix_pitch") is not None)
        self.projections_shape = (len(motion), *detector)
        shape = CProjectorShape(
            ctypes.sizeof(CProjectorShape),
            *(1, *self.volume_shape)[-3:],
            len(motion),
            *(1, *detector)[-2:],
            *((None, address_of(motion)) if theta is None else (address_of(motion), None)),
        )
        self._lock = threading.Lock()
        self._is_called = False
        self._owns_client = client is None
        self._client = client or Client(
            server, private_memory=64 * MIB, private_gpu_memory=self._gpu_memory(settings)
        )

        def open_projector(pointer: int) -> None:
            projector = ctypes.c_void_p()
            with c_options(settings) as given:
                call(
                    library().tomod_projector_open,
                    ctypes.byref(projector),
                    pointer,
                    ctypes.byref(shape),
                    given,
                )
            Closing.__init__(
                self, Handle("projector", projector, library().tomod_projector_close, self._client._handle)
            )

        try:
            self._client._handle.ask(open_projector)
        except BaseException:
            if self._owns_client:
                self._client.close()
            raise

    def _gpu_memory(self, settings: dict[str, Any]) -> str | None:
        grids = 100 * max(self.volume_shape[-2:]) ** 2 if settings.get("projector") == "fourier" else 0
        values = max(math.prod(self.volume_shape) + math.prod(self.projections_shape), grids // 16)
        return SMALL_GPU_MEMORY if 4 * values <= SMALL_BYTES else None

    def __repr__(self) -> str:
        return f"<tomod.Projector from {self.volume_shape} to {self.projections_shape}>"

    def close(self) -> None:
        if self._owns_client:
            self._client.close()
        else:
            super().close()

    def forward(self, volume: Any) -> Any:
        """Line integrals, in voxels, as float32 [view, row, column]. Further axes in front are a batch."""
        return self._apply("volume", volume, False)

    def adjoint(self, projections: Any) -> Any:
        """The exact transpose of `forward`, with no weights."""
        return self._apply("projections", projections, True)

    def as_scipy(self) -> Any:
        """A scipy.sparse.linalg.LinearOperator on flattened NumPy arrays."""
        from scipy.sparse.linalg import LinearOperator

        def forward(columns: NDArray[Any]) -> Any:
            return self.forward(columns.T.reshape(-1, *self.volume_shape)).reshape(-1, pixels).T

        def adjoint(columns: NDArray[Any]) -> Any:
            return self.adjoint(columns.T.reshape(-1, *self.projections_shape)).reshape(-1, voxels).T

        pixels, voxels = math.prod(self.projections_shape), math.prod(self.volume_shape)
        return LinearOperator((pixels, voxels), forward, adjoint, forward, FLOAT32, adjoint)

    def _apply(self, name: str, array: Any, adjoint: bool) -> Any:
        home = home_of(array)
        if home.library == "numpy":
            array = np.asarray(array)
        elif home.library == "torch":
            if array.requires_grad and sys.modules["torch"].is_grad_enabled():
                step = "backproject" if adjoint else "project"
                raise InvalidError(f"the {name} would lose its gradient: call tomod.torch.{step}")
            array = array.detach()
        check_real(f"the {name}", home, array)
        shapes = self.volume_shape, self.projections_shape
        own, batch = shapes[adjoint], tuple(array.shape[: -len(shapes[adjoint])])
        if tuple(array.shape[len(batch) :]) != own or 0 in batch:
            raise InvalidError(
                f"the {name} must have the shape {own}, or be a batch of those, not {tuple(array.shape)}"
            )
        shape, count = (*batch, *shapes[not adjoint]), math.prod(batch)
        with self._lock:
            if self._is_called:  # Ctrl-C ended the wait for it
                with contextlib.suppress(Error):
                    self._finish(None)
            pool = None if home.gpu is None else self._client._gpu_pool(home.gpu)
            if pool and pool.is_shared:
                return self._apply_on_gpu(home, pool, array, adjoint, shape, count)
            with np.errstate(over="ignore"):
                values = np.ascontiguousarray(home.to_host(array), FLOAT32)
            result = np.empty(shape, FLOAT32)
            self._start(library().tomod_projector_start, adjoint, count, values.ctypes.data)
            self._finish(result.ctypes.data)
            return home.from_host(result)

    def _apply_on_gpu(
        self, home: Home, pool: GpuPool, array: Any, adjoint: bool, shape: tuple[int, ...], count: int
    ) -> Any:
        pieces: list[Piece] = []
        try:
            is_large = 4 * math.prod(array.shape) >= LEAST_LENT_BYTES and home.numpy_dtype(array) == FLOAT32
            if is_large and (found := pool.find(array)):
                pieces.append(found)
            else:
                piece, exported = pool.take(tuple(array.shape), FLOAT32)
                pieces.append(piece)
                home.assign(home.over(exported), array)
            piece, exported = pool.take(shape, FLOAT32)
            pieces.append(piece)
            pool.gpu.synchronize()
            self._start(
                library().tomod_projector_start_on_gpu,
                adjoint,
                count,
                *(piece.handle.pointer for piece in pieces),
            )
            self._finish(None)
            result = home.over(exported)
            return result if 4 * math.prod(shape) >= LEAST_LENT_BYTES else home.copy(result)
        finally:
            for piece in pieces:
                pool.give(piece)
            if self._is_called:  # the daemon may still be at work on them
                pool.drop(pieces)

    def _start(self, function: Any, *arguments: Any) -> None:
        self._is_called = True
        self._handle.use(lambda projector: call(function, projector, *arguments))

    def _finish(self, address: int | None) -> None:
        try:
            patiently(
                lambda ms: self._handle.use(
                    lambda own: call(library().tomod_projector_finish, own, address, ms)
                ),
                None,
            )
        except Error:
            self._is_called = False
            raise
        self._is_called = False
