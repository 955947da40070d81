"""Checks of the boxes, points and hints that callers pass. Each raises ValueError, and names the cause."""

from typing import Any

import numpy as np

from .frames import Frame
from .geometry import Box

MAX_DETECTIONS = 1024


def finite_numbers(values: Any) -> list[float]:
    """Return a flat run of finite numbers as floats, and an empty list for anything else."""
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError):
        return []
    return numbers.tolist() if numbers.ndim == 1 and np.isfinite(numbers).all() else []


def visible_part(box: Any, frame: Frame) -> Box:
    """Return the part of a box that lies in the frame."""
    numbers = finite_numbers(box)
    if len(numbers) != 4:
        raise ValueError(f"a box is four finite numbers (x, y, w, h); received {box!r}")
    x, y, w, h = numbers
    if min(w, h) < 1:
        raise ValueError(f"a box (x, y, w, h) must be at least 1 px wide and high; received {tuple(numbers)}")
    if not (part := clipped((x, y, w, h), frame)):
        raise ValueError(f"the box {tuple(numbers)} lies outside the {frame.width}x{frame.height} frame")
    return part


def clipped(box: Box, frame: Frame) -> Box | None:
    """Return the part of a box that lies in the frame, or None if that is under a pixel."""
    x, y, w, h = box
    left, top, right, bottom = max(x, 0.0), max(y, 0.0), min(x + w, frame.width), min(y + h, frame.height)
    return (left, top, right - left, bottom - top) if min(right - left, bottom - top) >= 1 - 1e-6 else None


def click(point: Any, frame: Frame) -> tuple[float, float] | None:
    """Return a point of the frame, or None if the argument is no point."""
    if len(numbers := finite_numbers(point)) != 2:
        return None
    x, y = numbers
    if not (0 <= x < frame.width and 0 <= y < frame.height):
        raise ValueError(f"the click {(x, y)} lies outside the {frame.width}x{frame.height} frame")
    return x, y


def places(items: Any, what: str, lengths: tuple[int, ...]) -> list[Box]:
    """Return a list of points or boxes as boxes. A point has no size."""
    shapes = "a point (x, y) or a box (x, y, w, h)" if 2 in lengths else "a box (x, y, w, h)"
    is_list = isinstance(items, list | tuple) or (isinstance(items, np.ndarray) and items.ndim > 0)
    if is_list and len(items) > MAX_DETECTIONS:
        raise ValueError(f"at most {MAX_DETECTIONS} {what}s are taken for a frame; received {len(items)}")
    boxes = []
    for item in items if is_list else [None]:
        numbers = finite_numbers(item)
        if len(numbers) not in lengths or min(numbers[2:], default=0) < 0:
            raise ValueError(f"each {what} is {shapes} of finite numbers; received {items!r:.200}")
        x, y, w, h = (*numbers, 0.0, 0.0)[:4]
        boxes.append((x, y, w, h))
    return boxes
