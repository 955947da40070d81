"""A world of colored squares, and a scripted network for it, so that tracking rules are tested without weights."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from siamedge.runtime.backends.base import HostBackend
from siamedge.runtime.decoders.anchorfree import DISTANCE_UNIT
from siamedge.runtime.model import ModelSpec

SIDE = 24  # px
RED, GREEN, BLUE = (0, 0, 255), (0, 255, 0), (255, 0, 0)
SPEC = ModelSpec(
    "anchorfree",
    "",
    64,
    112,
    8,
    (1, 1, 1),
    (9, 14, 14),
    {"context": 0.5, "aspect_power": 0.25, "min_side": 32},
)
# Faint, but enough to show that the camera stands still.
_GROUND = cv2.resize(np.random.default_rng(0).integers(0, 60, (45, 80, 1), np.uint8).repeat(3, 2), (640, 360))


class Square(NamedTuple):
    x: float  # px, of the center
    y: float
    color: tuple[int, int, int] = RED

    @property
    def box(self):
        return round(self.x) - SIDE // 2, round(self.y) - SIDE // 2, SIDE, SIDE

    def is_under(self, box):
        x, y, w, h = box
        return max(abs(x + w / 2 - self.x), abs(y + h / 2 - self.y)) < SIDE / 2


def scene(*squares):
    """A frame of 640x360. Later squares are in front, and a dark rim keeps them apart from those behind."""
    frame = _GROUND.copy()
    for square in squares:
        x, y, w, h = square.box
        cv2.rectangle(frame, (x - 2, y - 2, w + 4, h + 4), (0, 0, 0), -1)
        cv2.rectangle(frame, square.box, square.color, -1)
    return frame


class SquareFinder(HostBackend):
    """Scores every whole square highly, whatever the template. Its color is its embedding, if there are any."""

    name = "squares"

    def __init__(self, embeddings=True):
        super().__init__(SPEC if embeddings else replace(SPEC, map_shape=(5, 14, 14)))
        self.searches = self.templates = 0

    def run_template(self, image):
        self.templates += 1
        return np.zeros((1, *SPEC.kernel_shape), np.float32)

    def run_search(self, images, kernels):
        self.searches += 1
        maps = np.zeros(SPEC.map_shape, np.float32)
        maps[0], maps[8] = -12, 1
        bright = cv2.bitwise_not(cv2.inRange(images[0], (0, 0, 0), (127, 127, 127)))
        for outline in cv2.findContours(bright, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, w, h = cv2.boundingRect(outline)
            rows, columns = np.mgrid[y // 8 + 1 : (y + h + 7) // 8, x // 8 + 1 : (x + w + 7) // 8]
            sides = np.array([8 * columns - x, 8 * rows - y, x + w - 8 * columns, y + h - 8 * rows])
            maps[0, rows, columns] = 3 - 20 * max(0.8 - min(w / h, h / w), 0)
            maps[1:5, rows, columns] = np.log(sides / DISTANCE_UNIT)
            maps[5:, rows, columns] = np.append(images[0, y + h // 2, x + w // 2] / 255, 0)[:, None, None]
        return maps[None, : self.spec.map_shape[0]]
