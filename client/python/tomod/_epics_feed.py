"""Hands NTNDArrays to a `tomoctl feed`, as areaDetector's ZeroMQ plugin would. The feed makes the scans."""

import argparse
import contextlib
import functools
import json
import logging
import math
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from typing import Any

import numpy as np
import zmq
from numpy.typing import NDArray
from p4p.client.thread import Context

from tomod._client import daemon_program
from tomod._errors import Error, InvalidError
from tomod._options import spell

QUEUE_FRAMES = 32
PATIENCE_MS = 100


log = logging.getLogger("tomod.epics")
Frame = tuple[dict[str, Any], NDArray[Any]]


def tomoctl() -> str:
    """The one beside the daemon's program, or on the path."""
    folders = [os.path.dirname(daemon_program() or ""), *os.get_exec_path()]
    if found := shutil.which("tomoctl", path=os.pathsep.join(filter(None, folders))):
        return found
    raise Error("tomoctl is not on the path: install the package that has it and the daemon")


def attribute_value(attribute: Any) -> Any:
    """None for what the feed's JSON cannot hold, which must not cost the frame."""
    try:
        value = attribute["value"]
    except UnicodeDecodeError:
        return None
    if isinstance(value, int) and abs(value) >= 1 << 63:
        return float(value)
    is_plain = isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else None


def read_image(value: Any) -> Frame:
    """Of an NTNDArray, whose dimensions have the columns first, or of tomoscan's plain array."""
    pixels = value["value"]
    pixels = np.empty(0, np.uint8) if pixels is None else np.asarray(pixels)
    sizes = [each["size"] for each in value["dimension"]] if "dimension" in value else None
    shape = sizes[::-1] if sizes is not None else [value["sizey"], value["sizex"]]
    return {"shape": shape, "type": pixels.dtype.name, "encoding": value.get("codec.name", "")}, pixels


def read_frame(value: Any) -> Frame:
    header, pixels = read_image(value)
    header["frame"] = value["uniqueId"] % (1 << 32)  # it is signed, and wraps
    if stamp := value.get("dataTimeStamp"):
        header["timeStamp"] = stamp["secondsPastEpoch"] + 1e-9 * stamp["nanoseconds"]
    header["ndattr"] = {each["name"]: attribute_value(each) for each in value.get("attribute") or []}
    return header, pixels


def kind_marks(flags: list[str]) -> tuple[str, list[str], bool]:
    """Where the feed looks for a frame's kind, what stands for each kind, and whether it counts."""
    parser = argparse.ArgumentParser("tomod-epics", add_help=False, allow_abbrev=False)
    for flag in ("--kind-key", "--kind-values", "--sequence"):
        parser.add_argument(flag, nargs="?")
    given = parser.parse_known_args(flags)[0]
    values = (given.kind_key and given.kind_values) or "0,1,2"
    return given.kind_key or "image_attributes.scan_index", values.split(","), bool(given.sequence)


class Feed:
    """Turns the frames of the NTNDArray `pv` into scans, in the background, until it is closed.

    `flags` and `options` are `tomoctl feed`'s, in either spelling: Feed(pv, "--continuous", projections=900).
    `flats_pv` and `darks_pv` each hold one mean frame. pvAccess is set up by its environment variables.
    """

    def __init__(
        self,
        pv: str,
        *flags: str,
        flats_pv: str | None = None,
        darks_pv: str | None = None,
        pv_queue: int = QUEUE_FRAMES,
        **options: Any,
    ) -> None:
        words = list(flags)
        words += [f"--{k.replace('_', '-')}={spell(k, v)}" for k, v in options.items() if v is not None]
        # The last of a flag counts. The feed's own default is from its endpoint, which here does not last.
        is_ring = any(word.startswith("--ring") for word in words)
        words.insert(0, f"--source=epics-{socket.gethostname()}-{pv}{'-ring' * is_ring}")
        self._kind_key, kinds, counts = kind_marks(words)
        if counts and (flats_pv or darks_pv):
            raise InvalidError("give --sequence or PVs of flats and darks, not both")
        if pv_queue < 2:
            raise InvalidError(f"--pv-queue must be 2 or more, not {pv_queue}")
        self._sending = threading.Lock()
        self._closed = False
        self._connected: set[str] = set()
        self._complained: set[str] = set()
        with contextlib.ExitStack() as parts:
            endpoint = f"ipc://{parts.enter_context(tempfile.TemporaryDirectory(prefix='tomod-'))}/frames"
            self._socket = parts.enter_context(zmq.Context()).socket(zmq.PUSH)
            parts.callback(self._socket.close, 0)
            self._socket.sndtimeo, self._socket.sndhwm = PATIENCE_MS, pv_queue
            self._socket.bind(endpoint)
            self._process = subprocess.Popen([tomoctl(), "feed", "--connect", endpoint, *words])
            parts.callback(self._process.wait)
            parts.callback(self._process.terminate)
            parts.callback(self._stop_sending)
            self._context = parts.enter_context(Context("pva", nt=False))
            for name, kind in zip((darks_pv, flats_pv), kinds, strict=False):
                if name:
                    parts.enter_context(self._monitor(name, 2, kind))
            parts.enter_context(self._monitor(pv, pv_queue, None))
            self._parts = parts.pop_all()

    def wait(self, timeout: float | None = None) -> int:
        """The feed's exit status, once it has ended: after `count` scans, or for a reason that it printed."""
        status = self._process.wait(timeout)
        return status if status >= 0 else 1

    def close(self) -> None:
        """Ends the open scan."""
        self._closed = True
        self._parts.close()

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _stop_sending(self) -> None:
        with self._sending:
            self._closed = True

    def _monitor(self, name: str, queue: int, kind: str | None) -> Any:
        log.info("looking for %s", name)
        take = functools.partial(self._take, name, kind)
        return self._context.monitor(name, take, f"record[queueSize={queue}]field()", notify_disconnect=True)

    def _take(self, name: str, kind: str | None, update: Any) -> None:
        was_connected = name in self._connected
        if isinstance(update, Exception):
            self._connected.discard(name)
            if was_connected and not self._closed:
                log.warning("%s is gone: waiting for it", name)
            return
        try:
            header, pixels = read_image(update) if kind else read_frame(update)
        except (KeyError, TypeError, ValueError) as error:
            if name not in self._complained:
                log.error("%s is not an NTNDArray (%s): name the pvAccess plugin's Image", name, error)
            self._complained.add(name)
            header, pixels = {}, np.empty(0)  # for the feed to count
        if kind and pixels.size:
            self._send(self._mark(header, kind), pixels)
        elif not kind and was_connected:  # a monitor begins with the last frame, which may be hours old
            self._send(header, pixels)
        if not was_connected:
            self._connected.add(name)
            log.info("connected to %s", name)

    def _mark(self, header: dict[str, Any], kind: str) -> dict[str, Any]:
        """As the mean that replaces the flats or the darks so far."""
        *path, last = self._kind_key.split(".")
        mark: dict[str, Any] = {last: kind}
        for member in reversed(path):
            mark = {member: mark}
        return {"ndattr": {}, **header, **mark, "frame": 0, "is_mean": True}

    def _send(self, header: dict[str, Any], pixels: NDArray[Any]) -> None:
        """While the feed is held up, pvAccess drops frames, which it then counts as missing."""
        with self._sending:
            while not self._closed and self._process.poll() is None:
                with contextlib.suppress(zmq.Again):
                    self._socket.send_multipart([json.dumps(header).encode(), pixels.data], copy=False)
                    return
