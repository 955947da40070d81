"""Reads the main tracker's maps: for each cell, a logit and the logs of its distances to the box's sides.

Any further channels are the cell's identity embedding.
"""

import copy
import math
from collections.abc import Sequence

import numpy as np

from ..config import TrackerConfig
from ..geometry import Window
from ..model import ModelSpec
from .base import Candidate, Decoder, damped
from .features import FeatureMap

DISTANCE_UNIT = 16.0  # px of the search crop, for a map value of 0
_SEARCH_SIZE_RATE = 0.6  # a target is often lost because its shape has changed, so a search adapts quickly
_VOTE_RADIUS = 0.17  # box sizes: cells whose box is this near a peak's are averaged with it
_MAX_PEAKS, _PEAK_SCORE, _PEAK_SPACING = 3, 0.1, 0.6  # the last is in box sizes
_THIN = 4.0  # ratio of a box's sides; a standing person is up to this
_USUAL_MISFIT = 0.2  # log of a ratio of sizes: up to this, the user and the network mean the same object
_MAX_MISFIT = 0.5  # likewise, and box sizes of offset: past this, the network saw something else
_SIZE_NOISE = 0.03  # likewise: smaller changes are damped, or they feed on themselves in a still scene


class AnchorFreeDecoder(Decoder):
    score_calibration = (0.6, 0.6)
    sweep_step, sweep_zoom, jitter = 0.68, 1.3, 0.0125

    def __init__(self, spec: ModelSpec, config: TrackerConfig) -> None:
        super().__init__(spec, config)
        self.embedding_channels = spec.map_shape[0] - 5
        axis = np.arange(spec.map_shape[1], dtype=np.float32) * spec.stride - spec.search_size / 2
        x, y = (grid.ravel() for grid in np.meshgrid(axis, axis))  # px from the crop's center
        self._points = np.stack([x, y, 0 * x, 0 * x])
        self._offsets = self._points[:2] / spec.search_size
        self._hann = (np.cos(np.pi * x / spec.search_size) * np.cos(np.pi * y / spec.search_size)) ** 2
        self._hann *= self.config.window_influence / (1 - self.config.window_influence)
        # Left, top, right and bottom distances to the center's offset and the size.
        self._to_box = DISTANCE_UNIT * np.array(
            [[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5], [1, 0, 1, 0], [0, 1, 0, 1]], np.float32
        )

    def fit(self, maps: Sequence[np.ndarray], windows: Sequence[Window], drawn: Candidate) -> np.ndarray:
        """The network has its own idea of where an object ends. Its first box shows how the user's differs."""
        config, (window,) = self.config, windows
        seen = self._peaks(maps[0], window, drawn, centered=True)[0][0]
        offsets = np.array([(drawn.cx - seen.cx) / seen.w, (drawn.cy - seen.cy) / seen.h])
        logs = np.log([drawn.w / seen.w, drawn.h / seen.h])
        # The network is always wrong about a box that is very thin, or small for its window.
        natural = self.crop_spec._replace(min_side=0).search_window(*drawn[:4])
        fullness = np.array([natural.width / window.width, natural.height / window.height])
        trust = (fullness * min(_THIN * min(drawn.w / drawn.h, drawn.h / drawn.w), 1)) ** 3
        trust *= np.clip(2 - np.abs(logs).max() / _USUAL_MISFIT, 0, 1)  # and about one that is no object
        share, limit = 1 - (1 - config.fit_share) * trust, _MAX_MISFIT - np.log(fullness)
        offsets, logs = share * np.clip([offsets, logs], -limit, limit)
        return np.diag([1, 1, *(config.size_gain**trust * np.exp(logs))]) + np.diag(offsets, 2)

    def corrected(self, correction: np.ndarray) -> Decoder:
        fitted = copy.copy(self)
        fitted._to_box = (correction @ self._to_box).astype(np.float32)
        return fitted

    def features(self, maps: Sequence[np.ndarray], windows: Sequence[Window]) -> FeatureMap | None:
        return FeatureMap(maps[0][5:], self._offsets, windows[0]) if self.embedding_channels else None

    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> Candidate:
        return self.candidates(maps, windows, expected, centered)[0][0]

    def candidates(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> list[tuple[Candidate, float]]:
        candidates = []
        for (cx, cy, w, h, score), rank in self._peaks(maps[0], windows[0], expected, centered):
            rate = self.config.size_lr * score if centered else _SEARCH_SIZE_RATE
            w, h = _resized(expected.w, w, rate), _resized(expected.h, h, rate)
            candidates.append((Candidate(cx, cy, w, h, score), rank))
        return candidates

    def _peaks(
        self, maps: np.ndarray, window: Window, expected: Candidate, centered: bool
    ) -> list[tuple[Candidate, float]]:
        """The boxes of up to `_MAX_PEAKS` separate objects, best first, each with its rank."""
        step_x, step_y = window.width / self.crop_spec.search_size, window.height / self.crop_spec.search_size
        exponentials = np.exp(maps[:5].reshape(5, -1).clip(-40, 20))
        scores = exponentials[0] / (1 + exponentials[0])
        boxes = self._to_box @ exponentials[1:] + self._points  # (4, cells): cx, cy, w, h

        expected_size = np.array([[expected.w / step_x], [expected.h / step_y]], np.float32)
        change = np.abs(np.log(boxes[2:] / expected_size))
        ranks = scores * np.exp(-self.config.penalty_k * (change[0] + change[1]))
        if centered:
            ranks += self._hann

        peaks, eligible = [], scores > _PEAK_SCORE
        for _ in range(_MAX_PEAKS):
            best = int(ranks.argmax())
            winner = boxes[:, best, None]
            squares = np.square(boxes - winner)
            radius_squared = _VOTE_RADIUS**2 * float(winner[2, 0] * winner[3, 0])
            votes = np.maximum(radius_squared + 1e-6 - squares.sum(0), 0) * scores
            if not (total := float(votes.sum())) > 0:
                break
            x, y, w, h = (boxes @ votes / total).tolist()
            center = window.cx + x * step_x, window.cy + y * step_y
            peaks.append(
                (Candidate(*center, w * step_x, h * step_y, float(scores[best])), float(ranks[best]))
            )
            eligible &= (squares[0] > (_PEAK_SPACING * w) ** 2) | (squares[1] > (_PEAK_SPACING * h) ** 2)
            if not eligible.any():
                break
            ranks *= eligible
        return peaks or [(expected._replace(score=0.0), 0.0)]


def _resized(side: float, seen: float, rate: float) -> float:
    change = math.log(seen / side)
    return side * math.exp(rate * change * damped(change, _SIZE_NOISE))
