"""One frame's results, and their picture."""

import colorsys
from typing import NamedTuple

import cv2
import numpy as np

from siamedge.datasets.pixels import to_8_bits
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Box

_LOST = (40, 40, 230)
_SUBPIXEL_BITS = 4


class TargetResult(NamedTuple):
    target_id: int
    found: bool
    score: float
    box: Box


class TrackedFrame(NamedTuple):
    number: int  # of frames before this one: in a recording, or tracked from a live source
    seconds: float  # into a recording, or a live frame's capture time
    frame: np.ndarray
    results: list[TargetResult]


def draw(frame: np.ndarray, results: list[TargetResult]) -> np.ndarray:
    """A copy of the frame in 8-bit BGR, with the boxes on it."""
    frame = to_8_bits(frame)
    described = describe_frame(frame)
    to_bgr = {"gray": cv2.COLOR_GRAY2BGR, "bgra": cv2.COLOR_BGRA2BGR}.get(described.pixel_format)
    picture = frame.copy() if to_bgr is None else cv2.cvtColor(frame, to_bgr)
    scale = max(described.height / 720, 0.7)
    thickness = round(2.2 * scale)
    for target_id, found, score, (x, y, width, height) in results:
        color = _color(target_id) if found else _LOST
        corners = np.rint((np.array([[x, y], [x + width, y + height]]) - 0.5) * 2**_SUBPIXEL_BITS).astype(int)
        cv2.rectangle(picture, *corners.tolist(), color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        label = f"{target_id}: {score:.2f}" if found else f"{target_id}: lost"
        _draw_label(picture, label, round(x), round(y), color, scale)
    return picture


def _color(target_id: int) -> tuple[int, int, int]:
    """BGR. Steps of the golden ratio never repeat a hue, and the range leaves out the red of a lost target."""
    red, green, blue = colorsys.hsv_to_rgb(0.08 + 0.8 * ((0.38 + 0.618034 * target_id) % 1), 0.8, 255)
    return round(blue), round(green), round(red)


def _draw_label(
    picture: np.ndarray, label: str, x: int, y: int, color: tuple[int, int, int], scale: float
) -> None:
    """Black on a tab above (x, y), to be legible on any scene, and pushed inside the picture."""
    font, size, weight, margin = cv2.FONT_HERSHEY_SIMPLEX, 0.6 * scale, round(scale), round(4 * scale)
    width, height = (side + 2 * margin for side in cv2.getTextSize(label, font, size, weight)[0])
    left, bottom = max(min(x, picture.shape[1] - width), 0), max(y, height)
    cv2.rectangle(picture, (left, bottom - height), (left + width, bottom), color, cv2.FILLED)
    cv2.putText(picture, label, (left + margin, bottom - margin), font, size, (0, 0, 0), weight, cv2.LINE_AA)
