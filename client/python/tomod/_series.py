"""A time series: a volume for each window of a scan's frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tomod._library import call_for_json, library
from tomod._options import c_options


@dataclass
class Series:
    windows: list[range]
    whole: dict[str, Any]  # what no window's report can say


def plan_series(settings: dict[str, Any], frames: int) -> Series | None:
    if str(settings.get("series", "none")) == "none":
        return None
    with c_options({name: settings.get(name) for name in ("series", "frames", "helix_pitch")}) as options:
        whole = call_for_json(library().tomodx_series, options, frames)
    first, length, step = (whole["series"][name] for name in ("first_frame", "frames", "step"))
    starts = range(first, first + whole["times"] * step, step)
    return Series([range(start, start + length) for start in starts], whole)


@dataclass
class OneTime:
    """One volume of a dataset that is [t, z, y, x], to write to."""

    out: Any
    time: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.out.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.out.dtype)

    def __setitem__(self, key: tuple[slice | int, ...], pixels: Any) -> None:
        self.out[(self.time, *key)] = pixels
