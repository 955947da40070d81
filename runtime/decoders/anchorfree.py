"""Reads the main tracker's maps: for each cell, a logit and the logs of its distances to the box's sides."""

import copy
import math
from collections.abc import Sequence

import numpy as np

from ..config import TrackerConfig
from ..geometry import Window
from ..model import ModelSpec
from .base import Candidate, Decoder, Look

DISTANCE_UNIT = 16.0  # px of the search crop, for a map value of 0
_SEARCH_SIZE_RATE = 0.6  # a target is often lost because its shape has changed, so a search adapts quickly
_THIN = 4.0  # ratio of a box's sides; a standing person is up to this
_USUAL_MISFIT = 0.2  # log of a ratio of sizes: up to this, the user and the network mean the same object
_MAX_MISFIT = 0.5  # likewise, and box sizes of offset: past this, the network saw something else
_SIZE_NOISE = 0.03  # likewise: smaller changes are damped, or they feed on themselves in a still scene


class AnchorFreeDecoder(Decoder):
    def __init__(self, spec: ModelSpec, config: TrackerConfig) -> None:
        super().__init__(spec, config)
        axis = np.arange(spec.map_shape[1], dtype=np.float32) * spec.stride - spec.search_size / 2
        x, y = (grid.ravel() for grid in np.meshgrid(axis, axis))  # px from the crop's center
        self._points = np.stack([x, y, 0 * x, 0 * x])
        self._hann = (np.cos(np.pi * x / spec.search_size) * np.cos(np.pi * y / spec.search_size)) ** 2
        self._hann *= self.config.window_influence / (1 - self.config.window_influence)
        # Left, top, right and bottom distances to the center's offset and the size.
        self._to_box = DISTANCE_UNIT * np.array(
            [[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5], [1, 0, 1, 0], [0, 1, 0, 1]], np.float32
        )

    def fitted(self, drawn: Candidate, look: Look) -> Decoder:
        """The network has its own idea of where an object ends. Its first box shows how the user's differs."""
        config, (window,) = self.config, self.search_windows(drawn, None)
        seen = self._best_box(look([window])[0], window, drawn, centered=True)
        offsets = np.array([(drawn.cx - seen.cx) / seen.w, (drawn.cy - seen.cy) / seen.h])
        logs = np.log([drawn.w / seen.w, drawn.h / seen.h])
        # The network is always wrong about a box that is very thin, or small for its window.
        natural = self.crop_spec._replace(min_side=0).search_window(*drawn[:4])
        fullness = np.array([natural.width / window.width, natural.height / window.height])
        trust = (fullness * min(_THIN * min(drawn.w / drawn.h, drawn.h / drawn.w), 1)) ** 3
        trust *= np.clip(2 - np.abs(logs).max() / _USUAL_MISFIT, 0, 1)  # and about one that is no object
        share, limit = 1 - (1 - config.fit_share) * trust, _MAX_MISFIT - np.log(fullness)
        offsets, logs = share * np.clip([offsets, logs], -limit, limit)
        correction = np.diag([1, 1, *(config.size_gain**trust * np.exp(logs))]) + np.diag(offsets, 2)
        fitted = copy.copy(self)
        fitted._to_box = (correction @ self._to_box).astype(np.float32)
        return fitted

    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> Candidate:
        cx, cy, w, h, score = self._best_box(maps[0], windows[0], expected, centered)
        rate = self.config.size_lr * score if centered else _SEARCH_SIZE_RATE
        return Candidate(cx, cy, _resized(expected.w, w, rate), _resized(expected.h, h, rate), score)

    def _best_box(self, maps: np.ndarray, window: Window, expected: Candidate, centered: bool) -> Candidate:
        config = self.config
        step_x, step_y = window.width / self.crop_spec.search_size, window.height / self.crop_spec.search_size
        exponentials = np.exp(maps.reshape(5, -1).clip(-40, 20))
        scores = exponentials[0] / (1 + exponentials[0])
        boxes = self._to_box @ exponentials[1:] + self._points  # (4, cells): cx, cy, w, h

        expected_size = np.array([[expected.w / step_x], [expected.h / step_y]], np.float32)
        change = np.abs(np.log(boxes[2:] / expected_size))
        ranks = scores * np.exp(-config.penalty_k * (change[0] + change[1]))
        best = int((ranks + self._hann if centered else ranks).argmax())

        winner = boxes[:, best, None]
        distances = np.square(boxes - winner).sum(0)
        radius_squared = config.vote_radius**2 * float(winner[2, 0] * winner[3, 0])
        votes = np.maximum(radius_squared + 1e-6 - distances, 0) * scores
        if not (total := float(votes.sum())) > 0:
            return expected._replace(score=0.0)
        x, y, w, h = (boxes @ votes / total).tolist()
        return Candidate(
            window.cx + x * step_x, window.cy + y * step_y, w * step_x, h * step_y, float(scores[best])
        )


def _resized(side: float, seen: float, rate: float) -> float:
    change = math.log(seen / side)
    return side * math.exp(rate * change**3 / (change**2 + _SIZE_NOISE**2))
