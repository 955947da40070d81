"""Boxes and windows. Coordinates are zero-based and continuous: pixel i covers [i, i + 1)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[float, float, float, float]  # x, y, w, h
Color = tuple[float, float, float]  # blue, green, red


class Window(NamedTuple):
    """The part of a frame that one crop shows."""

    cx: float
    cy: float
    width: float
    height: float
    fill: Color | None = None  # what lies outside the frame; None repeats the frame's edge
    levels: tuple[float, float] | None = None  # for a 16-bit frame, in place of its own


def intersection(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """The area that (..., 4) boxes as x, y, w, h share."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    sides = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return sides.clip(0).prod(-1)


def iou(first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """Intersection over union of (..., 4) boxes as x, y, w, h. It is 0 where either is empty or NaN."""
    a, b = np.asarray(first, float), np.asarray(second, float)
    shared = intersection(a, b)
    union = a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0).clip(max=1)
