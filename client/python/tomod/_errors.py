"""Exceptions and warnings."""

import inspect
import os
import warnings


class Error(Exception):
    """Any failure of tomod's. `code` is its name in the protocol, such as "no_memory"."""

    code = "system"


class InvalidError(Error, ValueError):
    """An argument or a setting is wrong, passes a limit, or asks for what the devices cannot do."""

    code = "invalid"


class NotFoundError(Error, LookupError):
    """There is no such scan."""

    code = "not_found"


class TimedOutError(Error, TimeoutError):
    """The call's `timeout` is over. It may be made again."""

    code = "timeout"


class NoMemoryError(Error, MemoryError):
    """There is no room, here or in the daemon's pool."""

    code = "no_memory"


class DeniedError(Error, PermissionError):
    """This client may not do that."""

    code = "denied"


class AbortedError(Error):
    """The scan was aborted or deleted."""

    code = "aborted"


class DisconnectedError(Error, ConnectionError):
    """The daemon is out of reach: make a new Client, and send the scan again."""

    code = "disconnected"


class DataWarning(UserWarning):
    """The result stands, but something about the data deserves a look."""


CLASSES: dict[str, type[Error]] = {
    **{kind.code: kind for kind in Error.__subclasses__()},
    "limit": InvalidError,
    "unsupported": InvalidError,
}


def make_error(code: str, text: str) -> Error:
    error = CLASSES.get(code, Error)(text)
    error.code = code
    return error


def warn(text: str) -> None:
    """Blames the first caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, DataWarning, stacklevel=level)
