"""The connection to a daemon."""

import ctypes
import os
import shutil
from collections.abc import Iterator
from typing import Any

from numpy.typing import DTypeLike

from tomod._arrays import Data, frame_dtype
from tomod._errors import InvalidError
from tomod._gpu_pool import GpuPool
from tomod._handle import Closing, Handle, interruptibly, patiently
from tomod._library import BUNDLE, DTYPES, CScanShape, call, call_for_json, library
from tomod._motion import Motion, address_of, motion_of
from tomod._options import c_options, encode, whole
from tomod._scan import Scan
from tomod._view import View

MIB = 1 << 20
# All of a pool is touched when its daemon starts, so more would make every Client slow to make.
PRIVATE_MEMORY = 2048 * MIB


def machine_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")


def daemon_program() -> str | None:
    """An installed one may have workers for GPUs, so it goes before a wheel's that has none."""
    own = shutil.which(str(BUNDLE / "tomod"))
    first = own if (BUNDLE / "tomod-worker-cuda").exists() else None
    return os.environ.get("TOMOD_DAEMON") or first or shutil.which("tomod") or own


def chunk_bytes(server: str | None, input_ring_bytes: object) -> int:
    """ZeroMQ is quickest with 1 MiB, and shared memory with few messages. The ring must hold several."""
    best = MIB if (server or os.environ.get("TOMOD_SERVER") or "").startswith("tcp:") else 8 * MIB
    if input_ring_bytes is None:
        return best
    return min(best, (input_ring_bytes if isinstance(input_ring_bytes, int) else MIB) // 4)


class Client(Closing):
    """A connection, for any of a process's threads. Closing it closes its scans, jobs and views.

    `server` is ipc://PATH or tcp://HOST:PORT; by default $TOMOD_SERVER, or else the system's daemon. If none
    is named or running, a private one is started, which ends with the client. Its pool is `private_memory`:
    2GiB, or a quarter of the machine if that is less. The options are those of libtomod's tomod_connect:
    with `reconnect_s`, the client waits that long for a daemon that restarts, and carries on.
    """

    # Once a private daemon has said that it found no GPU, later ones do not look for one.
    _private_devices: str | None = None

    def __init__(self, server: str | None = None, **options: Any) -> None:
        self._chunk_bytes = chunk_bytes(server, options.get("input_ring_bytes"))
        self._gpu_pools: dict[int, GpuPool] = {}
        endpoint = encode("server", server) if server else None
        values = {
            "name": "python",
            "private": "auto",
            "private_program": daemon_program(),
            "private_devices": Client._private_devices,
            "private_memory": min(PRIVATE_MEMORY, machine_bytes() // 4),
            **{name: value for name, value in options.items() if value is not None},
        }

        def connect() -> None:
            client = ctypes.c_void_p()
            with c_options(values) as given:
                call(library().tomod_connect, ctypes.byref(client), endpoint, given)
            Closing.__init__(self, Handle("client", client, library().tomod_disconnect, None))
            if abandoned:
                self.close()

        # A notebook keeps the traceback of a Ctrl-C, and with it this object.
        abandoned = False
        try:
            interruptibly(connect)
        except KeyboardInterrupt:
            abandoned = True
            if hasattr(self, "_handle"):
                self.close()
            raise
        is_first = values["private_devices"] is None and self._handle.use(library().tomodx_is_private)
        if is_first and self.status()["devices"][0]["name"] == "host":
            Client._private_devices = "host"

    def close(self) -> None:
        super().close()
        self._gpu_pools.clear()

    def _gpu_pool(self, index: int) -> GpuPool:
        return self._gpu_pools.get(index) or self._gpu_pools.setdefault(index, GpuPool(self._handle, index))

    def status(self) -> dict[str, Any]:
        """The daemon's `devices`, `scans`, `jobs` and `memory`."""
        return self._handle.ask(lambda client: call_for_json(library().tomod_get_status, client))

    def open_scan(
        self,
        *,
        frames: int,
        rows: int,
        columns: int,
        dtype: DTypeLike,
        theta: Data | None = None,
        poses: Data | None = None,
        flats: int = 0,
        darks: int = 0,
        **options: Any,
    ) -> Scan:
        """Makes an empty scan. `flats` and `darks` say how many frames of each will be sent.

        A `dtype` other than uint8, uint16 and uint32 is kept as float32. Without `theta` or `poses`, each
        block brings its angles. The options are `name`, `source`, `kind`, `content`, `no_data`, `flats_from`,
        `window_rows`, `kept_frames`, `idle_s` and `metadata`, and any settings, as defaults for its jobs.
        """
        is_known = theta is not None or poses is not None
        motion = motion_of(whole("frames", frames), theta, poses, None, options) if is_known else None
        return self._open_scan((frames, rows, columns), dtype, motion, flats, darks, options)

    def _open_scan(
        self,
        sizes: tuple[int, ...],
        dtype: DTypeLike,
        motion: Motion | None,
        flats: int,
        darks: int,
        options: dict[str, Any],
    ) -> Scan:
        if isinstance(options.get("flats_from"), Scan):
            options = {**options, "flats_from": options["flats_from"].id}

        def open_scan(client: int) -> Scan:
            scan = ctypes.c_void_p()
            shape = CScanShape(
                ctypes.sizeof(CScanShape),
                *map(whole, ("frames", "rows", "columns"), sizes),
                DTYPES.index(frame_dtype("a scan", dtype)),
                whole("flats", flats),
                whole("darks", darks),
                address_of(motion.angles_rad) if motion and motion.poses is None else None,
                address_of(motion.poses) if motion else None,
            )
            with c_options(options) as given:
                call(library().tomod_scan_open, ctypes.byref(scan), client, ctypes.byref(shape), given)
            return Scan(self, scan)

        return self._handle.ask(open_scan)

    def find_scan(self, id: int | str | None = None, *, name: str | None = None) -> Scan:
        """Any client's scan: by its id, or the newest of a name, or else the newest of all."""
        if id is not None and name is not None:
            raise InvalidError("a scan is found by its id or by its name, not by both")
        if isinstance(id, str):
            id, name = None, id
        number, text = whole("id", id or 0), None if name is None else encode("name", name)

        def find(client: int) -> Scan:
            scan = ctypes.c_void_p()
            call(library().tomod_scan_find, ctypes.byref(scan), client, number, text)
            return Scan(self, scan)

        return self._handle.ask(find)

    def resume_scan(self, source: str) -> Scan:
        """The newest scan that was opened with this `source`. Its `describe()` says which frames it lacks."""

        def resume(client: int) -> Scan:
            scan = ctypes.c_void_p()
            call(library().tomod_scan_resume, ctypes.byref(scan), client, encode("source", source))
            return Scan(self, scan)

        return self._handle.ask(resume)

    def unwatch(self, name: str) -> None:
        """Has the daemon keep no more scans for the watcher of that name."""
        self._handle.ask(lambda client: call(library().tomod_unwatch, client, encode("name", name)))

    def watch(
        self, *, existing: bool = False, timeout: float | None = None, name: str | None = None
    ) -> Iterator[Scan]:
        """From now on, each held scan as it ends or is aborted; with `existing`, those that have ended too.

        The daemon keeps each until you close or drop it. `timeout` limits each wait, and the iterator may be
        used again after it. With a `name`, watching goes on where the last client of that name stopped.
        """

        def take(client: int, timeout_ms: int) -> Scan:
            scan = ctypes.c_void_p()
            call(library().tomod_watch_next, ctypes.byref(scan), client, timeout_ms)
            return Scan(self, scan)

        text = None if name is None else encode("name", name)
        self._handle.ask(lambda client: call(library().tomod_watch_as, client, text, bool(existing)))
        return iter(
            lambda: patiently(lambda ms: self._handle.ask(lambda client: take(client, ms)), timeout), None
        )

    def open_view(self, scan: Scan | int | None = None, **options: Any) -> View:
        """One plane of a scan, or of whichever is the newest. The options are a view's, and any settings."""
        number = scan.id if isinstance(scan, Scan) else whole("scan", scan or 0)

        def open_view(client: int) -> View:
            view = ctypes.c_void_p()
            with c_options(options) as given:
                call(library().tomod_view_open, ctypes.byref(view), client, number, given)
            return View(self, view)

        return self._handle.ask(open_view)


def status(server: str | None = None, **options: Any) -> dict[str, Any]:
    """A running daemon's `devices`, `scans`, `jobs` and `memory`. The arguments are Client's."""
    with Client(server, **{"private": "never", **options}) as client:
        return client.status()
