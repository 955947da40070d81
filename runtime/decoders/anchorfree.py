"""Reads the main tracker's maps: for each cell, a logit and the logs of its distances to the box's sides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry import Window
from ..model import ModelSpec
from .base import Decoder, Sighting

DISTANCE_UNIT = 16.0  # px of the search crop, for a map value of 0


@dataclass(frozen=True)
class Ranking:
    centre_weight: float = 0.3  # of the Hann window, against the score
    size_penalty: float = 0.15  # per unit of log change in width and in height
    size_rate: float = 0.5  # how far the size moves towards a box of score 1
    vote_radius: float = (
        0.25  # box sizes: cells whose boxes are this near the best one's are averaged with it
    )


class AnchorFreeDecoder(Decoder):
    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._ranking = spec.settings_for(Ranking)
        axis = np.arange(spec.map_shape[1], dtype=np.float32) * spec.stride - spec.search_size / 2
        x, y = (grid.ravel() for grid in np.meshgrid(axis, axis))  # px from the crop's centre
        self._points = np.stack([x, y, 0 * x, 0 * x])
        self._hann = (np.cos(np.pi * x / spec.search_size) * np.cos(np.pi * y / spec.search_size)) ** 2
        self._hann *= self._ranking.centre_weight / (1 - self._ranking.centre_weight)
        # Left, top, right and bottom distances to the centre's offset and the size.
        self._to_box = DISTANCE_UNIT * np.array(
            [[-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5], [1, 0, 1, 0], [0, 1, 0, 1]], np.float32
        )

    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Sighting, centred: bool
    ) -> Sighting:
        ranking, (window,) = self._ranking, windows
        step_x, step_y = window.width / self.framing.search_size, window.height / self.framing.search_size
        exponentials = np.exp(np.minimum(maps[0].reshape(5, -1), 20))
        scores = exponentials[0] / (1 + exponentials[0])
        boxes = self._to_box @ exponentials[1:] + self._points  # (4, cells): cx, cy, w, h

        expected_size = np.array([[expected.w / step_x], [expected.h / step_y]], np.float32)
        change = np.abs(np.log(boxes[2:] / expected_size))
        ranks = scores * np.exp(-ranking.size_penalty * (change[0] + change[1]))
        best = int((ranks + self._hann if centred else ranks).argmax())

        winner = boxes[:, best, None]
        distances = np.square(boxes - winner).sum(0)
        radius_squared = ranking.vote_radius**2 * float(winner[2, 0] * winner[3, 0])
        votes = np.maximum(radius_squared - distances, 0) * scores
        total, score = float(votes.sum()), float(scores[best])
        if not total > 0:
            return expected._replace(score=0.0)
        x, y, w, h = (boxes @ votes / total).tolist()
        rate = ranking.size_rate * score
        return Sighting(
            window.cx + x * step_x,
            window.cy + y * step_y,
            expected.w * math.pow(w * step_x / expected.w, rate),
            expected.h * math.pow(h * step_y / expected.h, rate),
            score,
        )
