"""A target's colors: a second opinion, since the network rates many things of the right shape highly."""

import cv2
import numpy as np

from ..backends.base import Backend
from ..decoders.base import Candidate
from ..frames import Frame
from ..geometry import Window

_SIZE = 20  # px of the crop
_INNER = 0.85  # of the box; its edges are mostly background
_BINS = 6  # a channel
# Each bin spills into its neighbors, or a slight change of light could empty it.
_SPILL = (np.eye(_BINS) + 0.08 * (np.eye(_BINS, k=1) + np.eye(_BINS, k=-1))).astype(np.float32)


class ColorHistogram:
    def __init__(self, backend: Backend, frame: Frame, target: Candidate) -> None:
        self._backend = backend
        self._first = self._recent = self._measure(frame, target)

    def learn(self, frame: Frame, target: Candidate) -> None:
        self._recent = self._measure(frame, target)

    def likeness(self, frame: Frame, candidate: Candidate) -> float:
        """From 0 to 1: the Bhattacharyya coefficient with the first colors or the recent ones."""
        colors = self._measure(frame, candidate)
        return min(float(max(colors @ self._first, colors @ self._recent)), 1.0)

    def _measure(self, frame: Frame, candidate: Candidate) -> np.ndarray:
        cx, cy, w, h, _ = candidate
        patch = self._backend.crop(frame, Window(cx, cy, _INNER * w, _INNER * h), _SIZE)
        counts = cv2.calcHist([patch], [0, 1, 2], None, [_BINS] * 3, [0, 256] * 3)
        counts = _SPILL @ (_SPILL @ counts @ _SPILL).reshape(_BINS, -1)
        return np.sqrt(counts.ravel() / counts.sum())
