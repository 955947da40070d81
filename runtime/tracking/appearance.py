"""What a target looks like: its template and its online classifier, and how well a candidate fits them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..crop import local_contrast
from ..decoders.base import Candidate, Decoder
from ..decoders.features import FeatureMap
from ..frames import Frame
from ..geometry import Color, Window
from .classifier import OnlineClassifier

# A logistic model of "this is the target": weights for the logit of the network's score, the classifier's
# response and the similarity to the first frame, then the intercept. docs/benchmarks.md has its calibration.
_SCORE_WEIGHT, _RESPONSE_WEIGHT, _SIMILARITY_WEIGHT, _INTERCEPT = 0.9, 5.0, 3.0, -4.5
_MAX_LOGIT = 3.0  # a score above 0.95 says that the box is exact, and no more about which object it is on


class Detection(NamedTuple):
    """A candidate, judged by one frame's appearance alone."""

    box: Candidate
    rank: float  # to choose within one window, with the preference for its center
    log_odds: float  # that it is the target
    features: FeatureMap | None  # of its window


class Appearance:
    def __init__(self, backend: Backend, decoder: Decoder, frame: Frame, target: Candidate) -> None:
        self._backend, self._decoder, self._config = backend, decoder, decoder.config
        self._fill = _mean_color(backend, frame) if self._config.border == "mean" else None
        self._contrast = local_contrast(frame, decoder.crop_spec.search_window(*target[:4]))
        self._first = self._recent = self.kernels = backend.embed(frame, self._template_window(target))
        self.staged_template: Any = None  # cut on one frame, and embedded beside the next one's search
        self._frames_learned = 0

        windows = self.search_windows(target)
        maps = backend.search(frame, windows, [self.kernels] * len(windows))[0]
        self._decoder = decoder.fitted(maps, windows, target)
        features = decoder.features(maps, windows)
        self._classifier = features and OnlineClassifier(features, target)

    def search_windows(self, place: Candidate) -> list[Window]:
        """Return the windows to crop in order to search around `place`."""
        windows = self._decoder.search_windows(place, self._fill)
        return [window._replace(contrast=self._contrast) for window in windows] if self._contrast else windows

    def detect(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> list[Detection]:
        """Return what one place's windows show, as `Decoder.candidates` does. There is always one at least."""
        features, detections = self._decoder.features(maps, windows), []
        for box, rank in self._decoder.candidates(maps, windows, expected, centered):
            logit = math.log((box.score + 1e-6) / (1 - box.score + 1e-6))
            if self._classifier and features:
                response, similarity = self._classifier.compare(features.at(box))
                log_odds = _SCORE_WEIGHT * min(logit, _MAX_LOGIT) + _INTERCEPT
                log_odds += _RESPONSE_WEIGHT * response + _SIMILARITY_WEIGHT * similarity
                rank += (response - box.score) / 2
            else:
                slope, intercept = self._decoder.score_calibration
                log_odds = slope * logit + intercept
            detections.append(
                Detection(box, rank, log_odds if math.isfinite(log_odds) else -math.inf, features)
            )
        return detections

    def learn(self, frame: Frame, target: Candidate, features: FeatureMap | None) -> None:
        """Learn from a frame in which the target is plain to see."""
        self._frames_learned += 1
        if self._classifier and features and self._frames_learned % 2:
            self._classifier.update(features, target)
        if self._config.template_interval and not self._frames_learned % self._config.template_interval:
            self.staged_template = self._backend.stage_template(frame, self._template_window(target))
            if self._contrast:  # slowly, so that something hot that passes by changes little
                present = local_contrast(frame, self._decoder.crop_spec.search_window(*target[:4])) or 0
                self._contrast *= min(max(present / self._contrast, 0.9), 1.1)

    def update_template(self, kernels: np.ndarray) -> None:
        """Take the kernels of the template that was staged on the frame before."""
        self._recent = self._recent + self._config.template_lr * (kernels - self._recent)
        self.kernels = self._recent + self._config.first_template_weight * (self._first - self._recent)
        self.staged_template = None

    def _template_window(self, target: Candidate) -> Window:
        window = self._decoder.crop_spec.template_window(*target[:4], self._fill)
        return window._replace(contrast=self._contrast)


def _mean_color(backend: Backend, frame: Frame) -> Color:
    blue, green, red = backend.crop(frame, frame.whole, backend.spec.template_size).mean((0, 1)).tolist()
    return blue, green, red
