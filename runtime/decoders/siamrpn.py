"""Reads SiamRPN++'s maps. Their channels are (background, target, dx, dy, log dw, log dh) by anchor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry import Window
from ..model import ModelSpec
from .base import Sighting
from .published import PublishedDecoder, WholePixelFraming

# Width and height in px: aspects of 1/3, 1/2, 1, 2 and 3 at about 64 px, in whole cells.
ANCHOR_SIZES = ((104, 32), (88, 40), (64, 64), (40, 80), (32, 96))


def anchor_boxes(side: int, stride: int) -> np.ndarray:
    """(4, anchors * side * side), in the maps' order: cx and cy in px from the crop's centre, w and h."""
    axis = (np.arange(side) - (side - 1) / 2) * stride
    widths, heights = np.transpose(ANCHOR_SIZES)[..., None, None]
    return np.array(np.broadcast_arrays(axis, axis[:, None], widths, heights), np.float32).reshape(4, -1)


@dataclass(frozen=True)
class Proposals:
    size_penalty: float = 0.05  # on changes of scale and aspect
    centre_weight: float = 0.42  # of the Hann window, against the score
    size_rate: float = 0.38  # how far the size moves towards a box of score 1
    smallest_side: float = 10.0  # px of the frame


class _PysotFraming(WholePixelFraming):
    @staticmethod
    def first_pixel(edge: float) -> int:
        return math.floor(edge - 0.5)


class SiamRPNDecoder(PublishedDecoder):
    settings = Proposals
    whole_pixel_framing = _PysotFraming

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._proposals, side = spec.settings_for(Proposals), spec.map_shape[1]
        self._anchors = anchor_boxes(side, spec.stride)
        hann = np.tile(np.outer(np.hanning(side), np.hanning(side)).ravel(), len(ANCHOR_SIZES))
        self._hann = self._proposals.centre_weight * hann

    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Sighting, centred: bool
    ) -> Sighting:
        proposals, (window,) = self._proposals, self.unrounded(windows, expected)
        step = window.width / self.framing.search_size  # px of the frame for each of the crop
        values = maps[0].reshape(6, -1)
        if not np.isfinite(values).all():
            return expected._replace(score=0.0)
        scores = (1 + np.tanh((values[1] - values[0]) / 2)) / 2
        w, h = np.exp(values[4:].clip(-10, 10)) * self._anchors[2:] * step

        margin = self.framing.context * (w + h)
        scale = np.sqrt((w + margin) * (h + margin)) / self.framing.template_sides(expected.w, expected.h)[0]
        aspect = w / h * (expected.h / expected.w)
        change = np.maximum(scale, 1 / scale) * np.maximum(aspect, 1 / aspect)
        ranks = scores * np.exp(proposals.size_penalty * (1 - change))
        best = int(((1 - proposals.centre_weight) * ranks + self._hann if centred else ranks).argmax())

        x, y = (self._anchors[:2, best] + values[2:4, best] * self._anchors[2:, best]).tolist()
        rate = proposals.size_rate * float(ranks[best])
        return Sighting(
            window.cx + x * step,
            window.cy + y * step,
            max(expected.w + rate * (float(w[best]) - expected.w), proposals.smallest_side),
            max(expected.h + rate * (float(h[best]) - expected.h), proposals.smallest_side),
            float(scores[best]),
        )
