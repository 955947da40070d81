"""The identity embeddings that a network puts out beside its scores and boxes."""

import math

import numpy as np

from ..geometry import Window
from .base import Candidate

_POOLING = 15.0  # a Gaussian of 0.18 box sizes, about the part that training gives the object's embedding
_OUTSIDE = 0.63  # box sizes from the center


class FeatureMap:
    """The embeddings of one search window."""

    def __init__(self, maps: np.ndarray, points: np.ndarray, window: Window) -> None:
        """`maps` is (D, S, S). `points` is (2, S * S): each cell's offset from the center, in window sizes."""
        cells = maps.reshape(len(maps), -1)
        self.cells = cells / np.sqrt(np.einsum("dc,dc->c", cells, cells) + 1e-12)  # (D, S * S), unit length
        self._points, self._window, self._cells_across = points, window, maps.shape[-1]

    def at(self, box: Candidate) -> np.ndarray:
        """Return the (D,) embedding of the object in a box, of unit length."""
        distances = self._squared_distances(box)
        mean = self.cells @ np.exp(_POOLING * (distances.min() - distances))
        return mean / (math.sqrt(mean @ mean) + 1e-9)

    def around(self, box: Candidate) -> np.ndarray:
        """Return the (D, N) embeddings of the cells outside a box."""
        return self.cells[:, self._squared_distances(box) > _OUTSIDE**2]

    def _squared_distances(self, box: Candidate) -> np.ndarray:
        """From each cell to the box's center, in box sizes. A box counts as two cells wide at least."""
        cx, cy, width, height = self._window[:4]
        x = (self._points[0] - (box.cx - cx) / width) * min(width / box.w, self._cells_across / 2)
        y = (self._points[1] - (box.cy - cy) / height) * min(height / box.h, self._cells_across / 2)
        return x * x + y * y
