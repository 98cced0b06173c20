"""Views, and their pictures."""

import ctypes
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tomod._handle import Closing, Handle, patiently
from tomod._library import CPicture, array_at, call, library
from tomod._options import c_options

if TYPE_CHECKING:
    from tomod._client import Client


@dataclass(frozen=True, eq=False)
class Picture:
    """`pixels` is yours to keep. It shows `frames` frames, from among `first_frame` to `last_frame`.

    `revision` counts the changes that it was drawn with. `json` has the plane and every setting too.
    """

    pixels: NDArray[np.float32]
    revision: int
    scan: int
    frames: int
    first_frame: int
    last_frame: int
    center: float
    json: dict[str, Any] = field(repr=False)


class View(Closing):
    """One plane of a running scan. Iterating gives the newest picture each time, without end."""

    def __init__(self, client: "Client", pointer: ctypes.c_void_p) -> None:
        self._client = client
        self.revision = 0
        super().__init__(Handle("view", pointer, library().tomod_view_close, client._handle))

    def change(self, **options: Any) -> int:
        """Changes the options that are named, and returns the `revision` of the pictures that show that."""

        def change(view: int) -> int:
            with c_options(options) as given:
                call(library().tomod_view_change, view, given)
            self.revision += 1
            return self.revision

        return self._handle.ask(change)

    def read(self, timeout: float | None = None) -> Picture:
        """The newest picture that has not been read.

        If the scan cannot be drawn, one call raises the reason, and the view goes on with the next change.
        """

        def take(view: int, timeout_ms: int) -> Picture:
            found = ctypes.POINTER(CPicture)()
            try:
                call(library().tomod_view_read, view, ctypes.byref(found), timeout_ms)
                lent = found.contents
                pixels = array_at(lent.pixels, (lent.height, lent.width), np.dtype("float32")).copy()
                frames = lent.frames, lent.first_frame, lent.last_frame
                return Picture(pixels, lent.revision, lent.scan, *frames, lent.center, json.loads(lent.json))
            finally:
                if found:
                    library().tomod_view_release(view, found)

        return patiently(lambda ms: self._handle.use(lambda view: take(view, ms)), timeout)

    def __iter__(self) -> Iterator[Picture]:
        return iter(self.read, None)
