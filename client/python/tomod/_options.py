"""Python's values, spelled as the library takes them. The daemon checks them."""

import contextlib
import json
import operator
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tomod._errors import InvalidError
from tomod._library import library

LISTS = ("air", "beam_hardening", "exclude_frames", "private_devices", "roi")


def spell(name: str, value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | int | float):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping) and name == "metadata":
        try:
            return json.dumps(dict(value), allow_nan=False, default=lambda item: item.tolist())
        except (AttributeError, TypeError, ValueError) as error:
            raise InvalidError(f"metadata must be what JSON can hold: {error}") from None
    if isinstance(value, slice | range) and value.step in (None, 1):
        value = (value.start, value.stop)
    elif isinstance(value, tuple | list) and name in LISTS:
        return ",".join(spell(f"each part of {name}", part) for part in value)
    if isinstance(value, tuple | list) and len(value) == 2:
        return ":".join("" if end is None else spell(name, end) for end in value)
    raise InvalidError(
        f"{name} must be a number, a bool, text, a pair or a slice without a step, not {value!r:.80}"
    )


def encode(name: str, text: str) -> bytes:
    """C would take a NUL for the end."""
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise InvalidError(f"{name} must be Unicode text without a NUL, not {text!r:.80}")
    return text.encode()


def whole(name: str, value: Any) -> int:
    """ctypes would wrap a large one round."""
    if not hasattr(value, "__index__") or abs(operator.index(value)) > 2**53:
        raise InvalidError(f"{name} must be a whole number up to 2**53, not {value!r:.80}")
    return operator.index(value)


@contextlib.contextmanager
def c_options(values: Mapping[str, Any]) -> Iterator[int]:
    """A tomod_options. None counts as not given."""
    options = library().tomod_options_new()
    try:
        for name, value in values.items():
            if value is not None and library().tomod_options_set(
                options, encode("a name", name), encode(name, spell(name, value))
            ):
                raise MemoryError
        yield options
    finally:
        library().tomod_options_free(options)
