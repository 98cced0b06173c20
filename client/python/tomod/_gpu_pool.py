"""The memory on one GPU that a client shares with its daemon. Sharing is slow, so pieces are used again."""

import ctypes
import functools
import math
import threading
import weakref
from typing import Any

import numpy as np

from tomod._cuda import Allocation, Exported, gpu_at
from tomod._errors import Error, NoMemoryError
from tomod._handle import Handle
from tomod._library import call, library

MOST_PIECES = 12  # of the 16 that a daemon takes
MOST_IDLE = 4


class Piece:
    def __init__(self, allocation: Allocation, client: Handle) -> None:
        def share(pointer: int) -> Handle:
            memory = ctypes.c_void_p()
            given = allocation.fd, allocation.bytes, allocation.gpu.uuid.encode()
            call(library().tomod_gpu_memory_share, ctypes.byref(memory), pointer, *given)
            return Handle("GPU memory", memory, library().tomod_gpu_memory_close, client)

        self.allocation, self.handle = allocation, client.ask(share)
        self.user: weakref.ref[Exported] | None = None
        self.calls = 0  # that read it, or write to it

    def is_idle(self) -> bool:
        return not self.calls and not (self.user and self.user())


class GpuPool:
    def __init__(self, client: Handle, index: int) -> None:
        self.client, self.gpu = client, gpu_at(index)
        self.pieces: list[Piece] = []
        self.lock = threading.RLock()

    @functools.cached_property
    def is_shared(self) -> bool:
        """False if the daemon is on another machine, or has another GPU or none."""
        try:
            self.give(self.take((1,), np.dtype("uint8"))[0])
        except Error as error:
            if error.code != "unsupported":
                raise
            return False
        return True

    def drop(self, pieces: list[Piece]) -> None:
        """Arrays over them stay valid."""
        with self.lock:
            self.pieces = [piece for piece in self.pieces if piece not in pieces]
        for piece in pieces:
            piece.handle.close()

    def add(self, size: int) -> Piece:
        idle = [piece for piece in self.pieces if piece.is_idle()]
        self.drop(idle[:-MOST_IDLE])
        if len(self.pieces) >= MOST_PIECES:
            self.drop([piece for piece in self.pieces if not piece.calls][:1])
        try:
            allocation = Allocation(self.gpu, size)
        except NoMemoryError:
            self.drop(idle)
            del idle
            allocation = Allocation(self.gpu, size)
        self.pieces.append(Piece(allocation, self.client))
        return self.pieces[-1]

    def take(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Piece, Exported]:
        """For one call, until `give`; and after that for as long as there are arrays over it."""
        size = math.prod(shape) * dtype.itemsize
        with self.lock:
            fits = (
                piece for piece in self.pieces if size <= piece.allocation.bytes <= max(2 * size, 4 << 20)
            )
            piece = next((piece for piece in fits if piece.is_idle()), None) or self.add(size)
            exported = Exported(piece.allocation, shape, dtype)
            piece.user, piece.calls = weakref.ref(exported), 1
            return piece, exported

    def find(self, array: Any) -> Piece | None:
        """Takes the piece at whose start a float32 array lies whole, as an earlier result may."""
        facts = array.__cuda_array_interface__
        with self.lock:
            for piece in self.pieces if facts["typestr"] == "<f4" and not facts.get("strides") else ():
                if piece.allocation.address == facts["data"][0]:
                    piece.calls += 1
                    return piece
        return None

    def give(self, piece: Piece) -> None:
        with self.lock:
            piece.calls -= 1
