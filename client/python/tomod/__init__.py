"""Tomographic reconstruction by the tomod daemon, on NumPy arrays.

    volume = tomod.recon(projections, theta, flats=flats, darks=darks)

Projections are [angle, row, column], angles are in radians, and volumes are [z, y, x].
`Client` feeds scans piece by piece, and reads slices and live views as they come.
"""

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
from tomod._job import Job, JobInfo, JobInput, Progress, Slice
from tomod._recon import find_center, project, recon
from tomod._scan import Scan
from tomod._view import Picture, View

__version__ = "1.0.0"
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
    "Scan",
    "Slice",
    "TimedOutError",
    "View",
    "find_center",
    "project",
    "recon",
    "status",
]
