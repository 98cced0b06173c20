"""Looks at a scan, once for all its rows, and mends what is certain. The library judges; this only reads."""

import ctypes
import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tomod._arrays import Stack
from tomod._calibration import Calibration, calibrate
from tomod._library import DTYPES, call_for_json, library
from tomod._options import c_options
from tomod._scan import steps
from tomod._source import PIECE_PIXELS, Source
from tomod._upload import question_of


@dataclass
class Findings:
    """Empty if there was no look."""

    settings: dict[str, Any] = field(default_factory=dict)  # that pass the decisions on
    warnings: list[str] = field(default_factory=list)
    warning_codes: list[str] = field(default_factory=list)
    swapped: bool = False
    left_out: dict[str, list[int]] = field(default_factory=dict)
    calibration: Calibration = field(default_factory=Calibration)

    def mend(self, source: Source) -> Source:
        means = dict(source.means)
        if self.swapped:
            flats, darks = means["darks"][0], means["flats"][0]
            means = {"darks": (darks, [range(darks.shape[0])]), "flats": (flats, [range(flats.shape[0])])}
        for name, (stack, series) in list(means.items()):
            bad = set(self.left_out.get(name, ()))
            kept = [[frame for frame in frames if frame not in bad] for frames in series]
            means[name] = stack, [frames for frames in kept if frames]
        return dataclasses.replace(source, means={name: pair for name, pair in means.items() if pair[1]})

    def add_to(self, report: dict[str, Any]) -> None:
        if self.settings:
            report["warnings"] += self.warnings
            report["warning_codes"] += self.warning_codes
            report["left_out"] = self.left_out
            report["settings"]["checks"] = "all"
        self.calibration.add_to(report)


def add_part(glimpse: ctypes.c_void_p, part: int, stack: Stack, frames: range, rows: range) -> None:
    columns, together = stack.shape[2], stack.chunks[0]
    most = together * max(1, PIECE_PIXELS // (len(rows) * columns * together))
    for some in steps(range(len(frames)), most):
        chosen = frames[some.start : some.stop]
        read = stack.read(
            slice(chosen[0], chosen[-1] + 1, chosen.step), slice(rows[0], rows[-1] + 1, rows.step)
        )
        with np.errstate(all="ignore"):
            pixels = np.ascontiguousarray(read, stack.dtype).reshape(len(some), len(rows), columns)
        library().tomodx_glimpse_add(
            glimpse, part, some.start, len(some), columns, pixels.ctypes.data, DTYPES.index(stack.dtype)
        )


def look(source: Source, settings: dict[str, Any], for_center: bool = False) -> Findings:
    # Borrowed flats are in the daemon alone, so the look is left to it.
    if settings.get("checks") == "none" or "flats_from" in settings:
        return Findings()
    stacks = {"projections": source.stack} | {name: stack for name, (stack, _) in source.means.items()}
    question = question_of(source, settings) | {"for_center": for_center}
    question |= {name: stack.shape[0] for name, stack in stacks.items() if name != "projections"}
    own = settings | {"flats_before": settings["flats_before"] if source.count("flats") == 2 else None}
    glimpse = ctypes.c_void_p()
    try:
        with c_options(question) as asked, c_options(own) as options:
            answer = call_for_json(
                library().tomodx_glimpse_new,
                asked,
                options,
                ctypes.byref(source.motion.for_library()),
                source.motion.shifts is not None,
                ctypes.addressof(glimpse),
            )
        for part, (name, frames, rows) in enumerate(answer["parts"]):
            if range(*frames):
                add_part(glimpse, part, stacks[name], range(*frames), range(*rows))
        return Findings(**call_for_json(library().tomodx_look, glimpse.value or 0))
    finally:
        library().tomodx_glimpse_free(glimpse)


def survey(
    source: Source, settings: dict[str, Any], for_center: bool = False
) -> tuple[Source, dict[str, Any], Findings]:
    """Looks and calibrates. Returns the source and the settings as that leaves them."""
    findings = look(source, settings, for_center)
    source, settings = findings.mend(source), settings | findings.settings
    found = findings.calibration = calibrate(source, settings, for_center)
    return found.mend(source), settings | found.settings, findings
