"""What happened between two frames, as the caller tells it: how much time passed, and how the camera moved."""

import math
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .decoders.base import Candidate

TICKS_PER_SECOND = 30.0  # the tracker's unit of time is a frame, or this part of a second if times are given
_FAR = 1e6  # px: keeps a box finite, however far the camera turns away from it


class Clock(NamedTuple):
    """The time of the last frame."""

    time: float | None = None  # seconds on the caller's clock, of the last frame that had a time
    ticks: float = 0.0  # since that frame, or since the start
    step: float = 1.0  # ticks between the last two frames
    is_guess: bool = False  # the step is unknown: the frame has a time, and the one before had none

    def advanced(self, time: float | None) -> "Clock":
        """Return the clock at the next frame. A frame with no time comes at the same interval as the last."""
        if time is None:
            return Clock(self.time, self.ticks + self.step, self.step)
        time = _seconds(time)
        if self.time is None:
            return Clock(time, is_guess=True)
        if time < self.time:
            raise ValueError(f"time runs backwards: received {time} after {self.time}")
        return Clock(time, step=max(self.until(time), 0.0))

    def until(self, time: float) -> float:
        """Ticks from the last frame to `time`. With no times given, `time` counts frames from the start."""
        if self.time is None:
            return _seconds(time) - self.ticks
        return min(max((_seconds(time) - self.time) * TICKS_PER_SECOND, -_FAR), _FAR) - self.ticks

    @property
    def ticks_per_unit(self) -> float:
        return 1.0 if self.time is None else TICKS_PER_SECOND


def _seconds(time: float) -> float:
    if not isinstance(time, Real) or not math.isfinite(time):
        raise ValueError(f"time must be a finite number of seconds; received {time!r}")
    return float(time)


class Warp:
    """A homography from the px of one frame to those of another."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self._rows = matrix, matrix.tolist()

    @classmethod
    def of_camera(cls, motion: ArrayLike) -> "Warp":
        """Take (dx, dy), or a 2x3 or 3x3 matrix. Anything else raises ValueError."""
        try:
            values = np.array(motion, float)
        except (TypeError, ValueError):
            values = np.zeros(0)
        if values.shape not in ((2,), (2, 3), (3, 3)) or not (np.abs(values) < _FAR).all():
            raise ValueError(
                f"camera_motion is (dx, dy), or a 2x3 or 3x3 matrix, of finite numbers; received {motion!r}"
            )
        matrix = np.eye(3)
        if values.ndim == 1:
            matrix[:2, 2] = values
            return cls(matrix)
        matrix[: len(values)] = values
        scale = matrix[2, 2]  # a homography means the same at any scale
        if abs(scale) <= 1e-9 * np.abs(matrix).max() or abs(np.linalg.det(matrix / scale)) < 1e-6:
            raise ValueError(f"camera_motion is singular: {values.tolist()}")
        return cls(matrix / scale)

    @classmethod
    def of_resize(cls, before: tuple[int, int], after: tuple[int, int]) -> "Warp":
        return cls(np.diag([after[0] / before[0], after[1] / before[1], 1.0]))

    def then(self, later: "Warp") -> "Warp":
        """Return both warps as one. It keeps the sign that says what is behind the camera."""
        matrix = later.matrix @ self.matrix
        return Warp(matrix / max(np.cbrt(abs(np.linalg.det(matrix))), np.abs(matrix).max() / _FAR))

    def sends_away(self, box: Candidate, distance: float) -> bool:
        """Whether the box goes behind the camera, or farther than this from the frame's corner."""
        u, v, depth = (self.matrix @ (box.cx, box.cy, 1)).tolist()
        return max(abs(u), abs(v)) >= distance * depth

    def point(self, x: float, y: float) -> tuple[float, float]:
        u, v, depth = (a * x + b * y + c for a, b, c in self._rows)
        depth = max(depth, 1e-3)  # behind the camera
        return min(max(u / depth, -_FAR), _FAR), min(max(v / depth, -_FAR), _FAR)

    def vector(self, origin: Candidate, dx: float, dy: float) -> tuple[float, float]:
        """Map an offset or a velocity that starts at a box's center."""
        (x, y), (end_x, end_y) = self.point(origin.cx, origin.cy), self.point(origin.cx + dx, origin.cy + dy)
        return end_x - x, end_y - y

    def box(self, box: Candidate) -> Candidate:
        """Map a box. It stays upright, and only a zoom changes its size."""
        w, h = math.hypot(*self.vector(box, box.w, 0)), math.hypot(*self.vector(box, 0, box.h))
        return Candidate(*self.point(box.cx, box.cy), max(w, 1.0), max(h, 1.0), box.score)
