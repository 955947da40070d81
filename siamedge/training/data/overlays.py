"""What a camera or a ground station burns into its video: crosshairs, brackets and text."""

from collections.abc import Callable
from random import Random

import cv2
import numpy as np

_MARKERS = (cv2.MARKER_CROSS,) * 3 + (cv2.MARKER_TILTED_CROSS, cv2.MARKER_SQUARE, cv2.MARKER_DIAMOND)


def random_overlay(random: Random) -> Callable[[np.ndarray, float, float], None]:
    """A function that draws one and the same overlay on any crop, centered on (x, y)."""
    color = random.choice(((255, 255, 255),) * 3 + ((0, 0, 0), (0, 255, 0), (0, 0, 255), (0, 255, 255)))
    marker, size, thickness = random.choice(_MARKERS), random.randint(16, 70), random.choice((1, 1, 2, 3))
    text = str(random.randrange(10**5)) if random.random() < 0.2 else ""
    strokes = [((0, 0, 0), thickness + random.randint(1, 3))] * (random.random() < 0.5) + [(color, thickness)]

    def draw(crop: np.ndarray, x: float, y: float) -> None:
        for ink, width in strokes:
            if text:
                corner = round(x - 0.6 * size), round(y)
                cv2.putText(crop, text, corner, cv2.FONT_HERSHEY_PLAIN, size / 40, ink, width, cv2.LINE_AA)
            else:
                cv2.drawMarker(crop, (round(x), round(y)), ink, marker, size, width, cv2.LINE_AA)

    return draw
