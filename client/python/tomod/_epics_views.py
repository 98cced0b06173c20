"""Three views of the newest scan, side by side in one NTNDArray, and the PVs that move them."""

import contextlib
import logging
import math
import threading
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray
from p4p.nt import NTNDArray, NTScalar
from p4p.server import Server
from p4p.server.thread import SharedPV

from tomod._client import Client
from tomod._errors import DisconnectedError, Error, TimedOutError
from tomod._view import Picture, View

MAX_SIZE = 1024
MAX_RATE_HZ = 15
RECONNECT_S = 1
# The controls that place the planes, in the image's order.
PLANES = {"Row": "xy", "Y": "xz", "X": "yz"}
# Each control's value when it is left to the scan.
UNSET: dict[str, Any] = {"Row": math.nan, "Y": math.nan, "X": math.nan, "Center": math.nan, "Filter": ""}
NO_ALARM, INVALID_ALARM = 0, 3

log = logging.getLogger("tomod.epics")


def side_by_side(pictures: list[Picture | None], scan: int) -> NDArray[np.float32]:
    """Panes of one size. One whose picture is still of another scan is blank."""
    panes = {at: each.pixels for at, each in enumerate(pictures) if each and each.scan == scan}
    width = max(pane.shape[1] for pane in panes.values())
    height = max(width, *(pane.shape[0] for pane in panes.values()))
    image = np.zeros((height, len(pictures) * width), np.float32)
    for at, pane in panes.items():
        image[: pane.shape[0], at * width : at * width + pane.shape[1]] = pane
    return image


class Views:
    """Serves `prefix` + Image, Row, Y, X, Center and Filter, in the background, until it is closed.

    `server` and the other options are Client's. pvAccess is set up by its environment variables.
    """

    def __init__(
        self,
        prefix: str,
        *,
        max_size: int = MAX_SIZE,
        max_rate_hz: float = MAX_RATE_HZ,
        span: str = "all",
        server: str | None = None,
        **options: Any,
    ) -> None:
        self._options = {"name": "tomod-epics", "private": "never", "server": server, **options}
        self._looks: dict[str, Any] = {"max_size": max_size, "max_rate_hz": max_rate_hz, "span": span}
        self._controls = dict(UNSET)
        self._lock = threading.Lock()  # for the controls, the client and the views
        self._stopping = threading.Event()
        self._pictures: list[Picture | None] = [None] * len(PLANES)
        self._views: list[View] = []
        self._count = 0
        self._problem = ""
        self._type = NTNDArray()
        self._image = SharedPV(initial=self._type.wrap(np.zeros((1, len(PLANES)), np.float32)))
        pvs = {prefix + name: self._make_control(name) for name in UNSET} | {prefix + "Image": self._image}
        with contextlib.ExitStack() as parts:
            self._client = Client(**self._options)
            parts.callback(lambda: self._client.close())
            self._open(self._controls)
            try:
                parts.enter_context(Server([pvs]))
            except RuntimeError as error:
                raise Error(f"cannot serve pvAccess ({error}): check the EPICS_PVAS_ variables") from None
            thread = threading.Thread(target=self._serve, name="tomod-views", daemon=True)
            thread.start()
            parts.callback(thread.join)
            parts.callback(self._stopping.set)
            self._parts = parts.pop_all()
        log.info("serving %sImage", prefix)

    def close(self) -> None:
        self._parts.close()

    def __enter__(self) -> "Views":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _make_control(self, name: str) -> Any:
        pv = SharedPV(nt=NTScalar("s" if name == "Filter" else "d"), initial=UNSET[name])

        def put(_: Any, operation: Any) -> None:
            value = operation.value().raw["value"]
            try:
                with self._lock:
                    self._steer(name, value)
            except Error as error:
                operation.done(error=str(error))
                return
            pv.post(value, timestamp=time.time())
            operation.done()

        pv.put(put)
        return pv

    def _steer(self, name: str, value: Any) -> None:
        """Changes nothing if the daemon refuses the value."""
        if name in PLANES:
            self._views[list(PLANES).index(name)].change(position="auto" if math.isnan(value) else value)
        else:  # a view cannot go back to its scan's own setting
            self._open(self._controls | {name: value})
        self._controls[name] = value

    def _open(self, controls: dict[str, Any]) -> None:
        given = {name: value for name, value in controls.items() if str(value) != str(UNSET[name])}
        shared = self._looks | {"center": given.get("Center"), "filter": given.get("Filter")}
        views = [
            self._client.open_view(plane=PLANES[key], position=given.get(key), **shared) for key in PLANES
        ]
        self._views, before = views, self._views
        for view in before:
            view.close()

    def _serve(self) -> None:
        while not self._stopping.wait(1 / self._looks["max_rate_hz"]):
            try:
                self._read()
            except DisconnectedError as error:
                self._complain(str(error))
                self._reconnect()
            except Error as error:
                self._complain(str(error))

    def _reconnect(self) -> None:
        self._pictures = [None] * len(PLANES)
        while not self._stopping.wait(RECONNECT_S):
            with contextlib.suppress(Error):
                client = Client(**self._options)
                with self._lock:
                    self._client, lost = client, self._client
                    lost.close()
                    self._open(self._controls)
                log.info("the daemon is back")
                return

    def _read(self) -> None:
        newest = None
        with self._lock:
            for at, view in enumerate(self._views):
                with contextlib.suppress(TimedOutError):
                    newest = self._pictures[at] = view.read(timeout=0)
        if newest:
            self._publish(newest)

    def _publish(self, newest: Picture) -> None:
        shown = [each for each in self._pictures if each and each.scan == newest.scan]
        attributes = {
            "Scan": newest.json["name"],
            "Frames": min(each.frames for each in shown),
            "Center": newest.center,
            "Step": newest.json["step"],
        }
        image = self._type.wrap(side_by_side(self._pictures, newest.scan), attrib=attributes)
        self._count, self._problem = (self._count + 1) % (1 << 31), ""
        image["uniqueId"] = self._count
        image["alarm"] = {"severity": NO_ALARM, "message": ""}
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        for stamp in ("timeStamp", "dataTimeStamp"):
            image[stamp] = {"secondsPastEpoch": seconds, "nanoseconds": nanoseconds}
        self._image.post(image)

    def _complain(self, problem: str) -> None:
        """The last image stays, under an alarm."""
        if problem != self._problem:
            log.warning("no slices: %s", problem)
            self._image.post(self._type.type({"alarm": {"severity": INVALID_ALARM, "message": problem}}))
        self._problem = problem
