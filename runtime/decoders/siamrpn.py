"""Reads SiamRPN++'s maps. Their channels are (background, target, dx, dy, log dw, log dh) by anchor."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ..config import TrackerConfig
from ..geometry import Window
from ..model import ModelSpec
from .base import Candidate
from .published import PublishedDecoder, WholePixelCropSpec

# Width and height in px: aspects of 1/3, 1/2, 1, 2 and 3 at about 64 px, in whole cells.
ANCHOR_SIZES = ((104, 32), (88, 40), (64, 64), (40, 80), (32, 96))


def anchor_boxes(side: int, stride: int) -> np.ndarray:
    """(4, anchors * side * side), in the maps' order: cx and cy in px from the crop's center, w and h."""
    axis = (np.arange(side) - (side - 1) / 2) * stride
    widths, heights = np.transpose(ANCHOR_SIZES)[..., None, None]
    return np.array(np.broadcast_arrays(axis, axis[:, None], widths, heights), np.float32).reshape(4, -1)


class _PysotCropSpec(WholePixelCropSpec):
    @staticmethod
    def first_pixel(edge: float) -> int:
        return math.floor(edge - 0.5)


class SiamRPNDecoder(PublishedDecoder):
    defaults: ClassVar = {"window_influence": 0.42, "penalty_k": 0.05, "size_lr": 0.38}
    whole_pixel_crop_spec = _PysotCropSpec

    def __init__(self, spec: ModelSpec, config: TrackerConfig) -> None:
        super().__init__(spec, config)
        side = spec.map_shape[1]
        self._anchors = anchor_boxes(side, spec.stride)
        hann = np.tile(np.outer(np.hanning(side), np.hanning(side)).ravel(), len(ANCHOR_SIZES))
        self._hann = self.config.window_influence * hann

    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> Candidate:
        config, (window,) = self.config, self.unrounded(windows, expected)
        step = window.width / self.crop_spec.search_size  # px of the frame for each of the crop
        values = maps[0].reshape(6, -1)
        if not np.isfinite(values).all():
            return expected._replace(score=0.0)
        scores = (1 + np.tanh((values[1] - values[0]) / 2)) / 2
        w, h = np.exp(values[4:].clip(-10, 10)) * self._anchors[2:] * step

        margin = self.crop_spec.context * (w + h)
        scale = (
            np.sqrt((w + margin) * (h + margin)) / self.crop_spec.template_sides(expected.w, expected.h)[0]
        )
        aspect = w / h * (expected.h / expected.w)
        change = np.maximum(scale, 1 / scale) * np.maximum(aspect, 1 / aspect)
        ranks = scores * np.exp(config.penalty_k * (1 - change))
        best = int(((1 - config.window_influence) * ranks + self._hann if centered else ranks).argmax())

        x, y = (self._anchors[:2, best] + values[2:4, best] * self._anchors[2:, best]).tolist()
        rate = config.size_lr * float(ranks[best])
        return Candidate(
            window.cx + x * step,
            window.cy + y * step,
            max(expected.w + rate * (float(w[best]) - expected.w), config.smallest_side),
            max(expected.h + rate * (float(h[best]) - expected.h), config.smallest_side),
            float(scores[best]),
        )
