"""Tomographic reconstruction by the tomod daemon, on NumPy arrays.

    volume = tomod.recon(projections, theta, flats=flats, darks=darks)

Projections are [angle, row, column], angles are in radians, and volumes are [z, y, x].
`Client` feeds scans piece by piece, and reads slices and live views as they come.
`Projector` is a forward projection and its transpose, for algorithms of your own.
"""

import importlib
from types import ModuleType

from tomod._client import Client, status
from tomod._errors import (
    AbortedError,
    DataWarning,
    DeniedError,
    DisconnectedError,
    Error,
    InvalidError,
    NoMemoryError,
    NotFoundError,
    TimedOutError,
)
from tomod._files import recon_file
from tomod._job import Job, JobInfo, JobInput, Progress, Slice
from tomod._projector import Projector
from tomod._recon import find_center, project, recon
from tomod._scan import Scan
from tomod._view import Picture, View

__version__ = "1.1.0"
__all__ = [
    "AbortedError",
    "Client",
    "DataWarning",
    "DeniedError",
    "DisconnectedError",
    "Error",
    "InvalidError",
    "Job",
    "JobInfo",
    "JobInput",
    "NoMemoryError",
    "NotFoundError",
    "Picture",
    "Progress",
    "Projector",
    "Scan",
    "Slice",
    "TimedOutError",
    "View",
    "find_center",
    "project",
    "recon",
    "recon_file",
    "status",
]


def __getattr__(name: str) -> ModuleType:
    """PyTorch is optional, and slow to import."""
    if name != "torch":
        raise AttributeError(f"module 'tomod' has no attribute {name!r}")
    return importlib.import_module("tomod.torch")
