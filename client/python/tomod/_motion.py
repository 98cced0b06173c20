"""Where each of a scan's frames was taken: its angle or its pose, and its shift."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tomod._arrays import Data, angles, finite
from tomod._errors import InvalidError
from tomod._library import call, library, members

Numbers = NDArray[np.float64]


class CMotion(ctypes.Structure):
    """As in proto/message.h."""

    _fields_ = members(ctypes.c_void_p, "angles_rad row_shifts poses")


def address_of(array: Numbers | None) -> int | None:
    return None if array is None else int(array.ctypes.data)


def for_each_frame(name: str, values: Data, count: int, forms: str, *shapes: tuple[int, ...]) -> Numbers:
    """As [frame, number]. `shapes` are those that one frame's numbers may have."""
    array = np.atleast_1d(np.asarray(values))
    if array.dtype.kind not in "iuf" or array.shape[1:] not in shapes:
        raise InvalidError(f"{name} must be numbers as {forms}, not {array.dtype} of shape {array.shape}")
    if len(array) != count:
        raise InvalidError(f"{name} has {len(array)} values, but there are {count} frames")
    return finite(name, array).reshape(count, -1)


def checked_poses(poses: Data, count: int) -> Numbers:
    return for_each_frame("poses", poses, count, "[view, 12] or [view, 4, 3]", (12,), (4, 3))


def checked_shifts(shifts: Data, count: int) -> Numbers:
    """As [columns] or [columns, rows], each with a number for every frame."""
    forms = "[view] or [view, (columns, rows)]"
    return np.ascontiguousarray(for_each_frame("shifts", shifts, count, forms, (), (1,), (2,)).T)


@dataclass(frozen=True)
class Motion:
    angles_rad: Numbers  # those of the poses, if there are any
    poses: Numbers | None = None
    shifts: Numbers | None = None  # as checked_shifts gives them

    def for_library(self) -> CMotion:
        """It borrows the arrays."""
        rows = self.shifts[1] if self.shifts is not None and len(self.shifts) == 2 else None
        return CMotion(*map(address_of, (self.angles_rad, rows, self.poses)))


def motion_of(
    count: int, theta: Data | None, poses: Data | None, shifts: Data | None, settings: dict[str, Any]
) -> Motion:
    if theta is not None and poses is not None:
        raise InvalidError("poses replace the angles: give theta or poses, not both")
    moved = None if shifts is None else checked_shifts(shifts, count)
    if theta is not None:
        return Motion(angles(theta, count, settings.get("helix_pitch") is not None), None, moved)
    if poses is None:
        raise InvalidError("the scan has no angles: give theta, or poses")
    numbers, angles_rad = checked_poses(poses, count), np.empty(count)
    call(library().tomodx_poses_angles, address_of(numbers), count, address_of(angles_rad))
    return Motion(angles_rad, numbers, moved)
