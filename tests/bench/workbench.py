"""The workbench, timed at its routes: from a request's first byte to its answer's last."""

import http.client
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from machine import command

CHANGES = 20
PHASE = {"delta_beta": "100", "energy": "25keV", "distance": "50mm", "pixel_size": "0.65um"}
FILTERS = ["hann", "shepp-logan", "parzen", "cosine"]


class Routes:
    def __init__(self, address: str, scan: Path) -> None:
        url = urlsplit(address)
        self.connection = http.client.HTTPConnection(url.netloc)
        self.headers = {
            "Content-Type": "application/json",
            "Authorization": f"Bearer {url.query.split('=')[1]}",
        }
        self.scan, self.body = str(scan), b""

    def ask(self, name: str, **fields: object) -> float:
        """In seconds."""
        start = time.perf_counter()
        self.connection.request("POST", f"/api/workbench/{name}", json.dumps(fields), self.headers)
        response = self.connection.getresponse()
        self.body = response.read()
        if response.status != 200:
            raise SystemExit(self.body.decode())
        return time.perf_counter() - start

    def draw(self, settings: dict[str, str], **fields: object) -> float:
        return self.ask("picture", path=self.scan, settings={"mask": "none", **settings}, **fields)

    def picture(self) -> NDArray[np.float64]:
        line, _, pixels = self.body.partition(b"\n")
        header = json.loads(line)
        levels = np.frombuffer(pixels, "<u2").reshape(header["shape"])[0]
        values: NDArray[np.float64] = header["low"] + levels / 65535 * (header["high"] - header["low"])
        return values

    def wait_until(self, condition: Any) -> None:
        while self.ask("state") and not condition(json.loads(self.body)):
            time.sleep(0.02)


def spread(times: list[float]) -> str:
    return f"{1e3 * statistics.median(times):.0f} ms, at most {1e3 * max(times):.0f}"


def time_changes(routes: Routes, columns: int, rows: int) -> Iterator[tuple[str, str]]:
    centers = [{"center": str(columns / 2 - 2 + i / 4)} for i in range(CHANGES)]
    full = {"rings": "vo", **PHASE}
    yield "a new centre", spread([routes.draw(center) for center in centers])
    yield "a new filter", spread([routes.draw({"filter": FILTERS[i % len(FILTERS)]}) for i in range(CHANGES)])
    yield (
        "a new row",
        spread([routes.draw({}, position=(2 * i + 1) * rows // (2 * CHANGES)) for i in range(CHANGES)]),
    )
    yield "rings and phase turned on, with a pixel size", spread([routes.draw(full)])
    yield "a new centre, with rings and phase", spread([routes.draw(full | center) for center in centers])
    yield (
        "a new delta_beta, with rings",
        spread([routes.draw(full | {"delta_beta": str(50 + 5 * i)}) for i in range(CHANGES)]),
    )


def time_workbench(
    scan: Path, columns: int, rows: int, **flags: object
) -> Iterator[tuple[str, str, NDArray[np.float64] | None]]:
    """With a private daemon that is ready. Some come with the middle slice."""
    with subprocess.Popen(
        command("tomoctl", "web", scan.parent, listen=0, **flags), stdout=subprocess.PIPE, text=True
    ) as web:
        try:
            assert web.stdout
            routes = Routes(web.stdout.readline().strip(), scan)
            routes.wait_until(lambda state: state["status"])
            start = time.perf_counter()
            yield (
                "the first slice, with the checks and the centre",
                spread([routes.draw({})]),
                routes.picture(),
            )
            early = [routes.draw({"center": str(columns / 2 + i)}) for i in range(5)]
            yield "a new centre just after that", spread(early), None
            routes.wait_until(lambda state: state["open"][0]["whole"] not in ("absent", "loading"))
            whole = json.loads(routes.body)["open"][0]["whole"]
            yield (
                f"from opening until the whole scan is {whole}",
                f"{time.perf_counter() - start:.1f} s",
                None,
            )
            yield from ((name, figure, None) for name, figure in time_changes(routes, columns, rows))
            routes.draw({})
            yield "the first slice again", spread([routes.draw({})]), routes.picture()
            for view in ("xz", "volume", "projection", "sinogram"):
                yield f"the view {view}", spread([routes.draw({}, view=view) for _ in range(3)]), None
        finally:
            web.terminate()
