"""Reads SiamFC's maps: one logit for each cell, at each of several scales."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..errors import ModelError
from ..geometry import Window
from ..model import ModelSpec
from .base import Sighting
from .published import PublishedDecoder

POSITIVE_RADIUS = 16.0  # px of the search crop: training calls the cells this near the target positive
_UPSAMPLING = 16


@dataclass(frozen=True)
class ScaleSearch:
    scales: int = 3
    scale_step: float = 1.0375
    scale_penalty: float = 0.9745  # factor on the peak of any scale but the present one
    size_rate: float = 0.59  # how far the size moves towards the best scale
    centre_weight: float = 0.176  # of the Hann window, against the response


class SiamFCDecoder(PublishedDecoder):
    settings = ScaleSearch

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._search = search = spec.settings_for(ScaleSearch)
        if search.scales not in range(1, 16, 2):
            raise ModelError(f"`scales` must be an odd number from 1 to 15; received {search.scales!r}")
        steps = np.arange(search.scales) - search.scales // 2
        self.zooms = (search.scale_step**steps).tolist()
        self._discounts = (1 - search.scale_penalty) * (steps != 0)
        self._side = side = spec.map_shape[1] * _UPSAMPLING
        self._cell = spec.stride / _UPSAMPLING / spec.search_size  # as a share of the window
        hann = np.outer(np.hanning(side), np.hanning(side))
        self._hann = search.centre_weight * hann / hann.sum()
        # Training weighs the few positive cells like all the others. Their true odds undo that.
        positives = math.pi * (POSITIVE_RADIUS / spec.stride) ** 2
        self._log_odds = math.log(positives / (spec.map_shape[1] ** 2 - positives))

    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Sighting, centred: bool
    ) -> Sighting:
        search, side = self._search, self._side
        responses = [cv2.resize(one[0], (side, side), interpolation=cv2.INTER_CUBIC) for one in maps]
        peaks = np.array([response.max() for response in responses])
        if not np.isfinite(peaks).all():
            return expected._replace(score=0.0)
        best = int((peaks - self._discounts * np.abs(peaks)).argmax())
        ranks = responses[best] - responses[best].min()
        if centred:
            ranks = (1 - search.centre_weight) * ranks / (ranks.sum() + 1e-16) + self._hann
        row, column = divmod(int(ranks.argmax()), side)

        window = self.unrounded(windows, expected)[best]
        growth = 1 + search.size_rate * (self.zooms[best] - 1)
        logit = float(responses[best][row, column]) + self._log_odds
        return Sighting(
            window.cx + (column - (side - 1) / 2) * self._cell * window.width,
            window.cy + (row - (side - 1) / 2) * self._cell * window.height,
            expected.w * growth,
            expected.h * growth,
            (1 + math.tanh(logit / 2)) / 2,
        )
