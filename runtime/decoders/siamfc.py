"""Reads SiamFC's maps: one logit for each cell, at each of several scales."""

import math
from collections.abc import Sequence
from typing import ClassVar

import cv2
import numpy as np

from ..config import TrackerConfig
from ..geometry import Window
from ..model import ModelSpec
from .base import Candidate
from .published import PublishedDecoder

POSITIVE_RADIUS = 16.0  # px of the search crop: training calls the cells this near the target positive
_UPSAMPLING = 16


class SiamFCDecoder(PublishedDecoder):
    defaults: ClassVar = {"window_influence": 0.176, "size_lr": 0.59}

    def __init__(self, spec: ModelSpec, config: TrackerConfig) -> None:
        super().__init__(spec, config)
        steps = np.arange(config.scales) - config.scales // 2
        self.zooms = (config.scale_step**steps).tolist()
        self._discounts = (1 - config.scale_penalty) * (steps != 0)
        self._side = side = spec.map_shape[1] * _UPSAMPLING
        self._cell = spec.stride / _UPSAMPLING / spec.search_size  # as a share of the window
        hann = np.outer(np.hanning(side), np.hanning(side))
        self._hann = config.window_influence * hann / hann.sum()
        # Training weighs the few positive cells like all the others. Their true odds undo that.
        positives = math.pi * (POSITIVE_RADIUS / spec.stride) ** 2
        self._log_odds = math.log(positives / (spec.map_shape[1] ** 2 - positives))

    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> Candidate:
        config, side = self.config, self._side
        responses = [cv2.resize(one[0], (side, side), interpolation=cv2.INTER_CUBIC) for one in maps]
        peaks = np.array([response.max() for response in responses])
        if not np.isfinite(peaks).all():
            return expected._replace(score=0.0)
        best = int((peaks - self._discounts * np.abs(peaks)).argmax())
        ranks = responses[best] - responses[best].min()
        if centered:
            ranks = (1 - config.window_influence) * ranks / (ranks.sum() + 1e-16) + self._hann
        row, column = divmod(int(ranks.argmax()), side)

        window = self.unrounded(windows, expected)[best]
        growth = 1 + config.size_lr * (self.zooms[best] - 1)
        logit = float(responses[best][row, column]) + self._log_odds
        return Candidate(
            window.cx + (column - (side - 1) / 2) * self._cell * window.width,
            window.cy + (row - (side - 1) / 2) * self._cell * window.height,
            expected.w * growth,
            expected.h * growth,
            (1 + math.tanh(logit / 2)) / 2,
        )
