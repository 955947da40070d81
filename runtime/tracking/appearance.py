"""What a target looks like: its template and its online classifier, and how well a candidate fits them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..decoders.base import Candidate, Decoder
from ..decoders.features import FeatureMap
from ..frames import Frame
from ..geometry import Color, Window
from .classifier import OnlineClassifier
from .thermal import ThermalRange

# A logistic model of "this is the target": weights for the logit of the network's score, the classifier's
# response and the similarity to the first frame, then the intercept. docs/benchmarks.md has its calibration.
_SCORE_WEIGHT, _RESPONSE_WEIGHT, _SIMILARITY_WEIGHT, _INTERCEPT = 0.44, 1.8, 1.0, -1.7
_RECOGNIZED = 1.0  # log odds
_MAX_LOGIT = 3.0  # a score above 0.95 says that the box is exact, and no more about which object it is on


class Detection(NamedTuple):
    """A candidate, judged by one frame's appearance alone."""

    box: Candidate
    rank: float  # to choose within one window, with the preference for its center
    log_odds: float  # that it is the target
    features: FeatureMap | None  # of its window


class Appearance:
    def __init__(self, backend: Backend, decoder: Decoder) -> None:
        """It knows nothing until `start` or `restore`."""
        self._backend, self._config = backend, decoder.config
        self._plain_decoder = self._decoder = decoder
        self._correction = np.eye(4)
        self._fill: Color | None = None
        self._thermal: ThermalRange | None = None
        self._classifier: OnlineClassifier | None = None
        self._first = self._recent = self.kernels = np.zeros(backend.spec.kernel_shape, np.float32)
        self.staged_template: Any = None  # cut on one frame, and embedded beside the next one's search
        self._frames_learned = 0

    def start(self, frame: Frame, target: Candidate) -> None:
        """Take a box that the caller drew as the template. A classifier that exists keeps its first frame."""
        self._fill = _mean_color(self._backend, frame) if self._config.border == "mean" else None
        self._thermal = ThermalRange.around(frame, self._decoder.crop_spec.search_window(*target[:4]))
        self._first = self._recent = self.kernels = self._backend.embed(frame, self._template_window(target))
        self.staged_template = None
        maps, windows = self._search(frame, target)
        self._correction = self._plain_decoder.fit(maps, windows, target)
        self._decoder = self._plain_decoder.corrected(self._correction)
        if self._classifier:
            self.remember(maps, windows, target)
        elif features := self._decoder.features(maps, windows):
            self._classifier = OnlineClassifier.trained(features, target)

    def advance(self, frame: Frame) -> None:
        """Call this before a frame is searched."""
        if self._thermal and frame.levels:
            self._thermal.follow(frame)

    def correct(self, frame: Frame, target: Candidate) -> None:
        """Learn from the target's true box. The template is replaced only if it would not give that box."""
        self.advance(frame)
        maps, windows = self._search(frame, target)
        best = self.detect(maps, windows, target, centered=True)[0]
        misfit = self._decoder.fit(maps, windows, target).diagonal()
        if (
            best.log_odds > _RECOGNIZED
            and target.distance_to(*best.box[:2]) < 0.15
            and np.abs(np.log(misfit)).max() < 0.1
        ):
            self.learn(frame, target, best.features)
        else:
            self.start(frame, target)

    def remember(self, maps: Sequence[np.ndarray], windows: Sequence[Window], target: Candidate) -> None:
        """Teach the classifier one more view that is known to be the target's."""
        if self._classifier and (features := self._decoder.features(maps, windows)):
            self._classifier.anchor(features, target)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return all that `restore` needs."""
        thermal = self._thermal
        arrays: dict[str, np.ndarray] = {"first": self._first, "recent": self._recent}
        arrays["correction"] = self._correction
        arrays |= {
            "fill": np.array(self._fill or ()),
            "thermal": np.array((*thermal.levels, thermal.median) if thermal else ()),
        }
        if self._classifier:
            arrays |= {"anchors": self._classifier.anchors, "equations": self._classifier.recent}
        return arrays

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Take what `arrays` gave. Raises KeyError, TypeError or ValueError if it does not fit the model."""
        self._first, self._recent = (arrays[name].reshape(self.kernels.shape) for name in ("first", "recent"))
        self.update_template(self._recent)
        self._correction = arrays["correction"].reshape(4, 4)
        self._decoder = self._plain_decoder.corrected(self._correction)
        if arrays["thermal"].size:
            black, white, median = arrays["thermal"].tolist()
            self._thermal = ThermalRange(black, max(white, black + 1), median)
        if arrays["fill"].size:
            blue, green, red = arrays["fill"].tolist()
            self._fill = blue, green, red
        if channels := self._decoder.embedding_channels:
            shape = channels + 1, channels
            self._classifier = OnlineClassifier(
                arrays["anchors"].reshape(2, *shape), arrays["equations"].reshape(shape)
            )

    def resembles(self, frame: Frame, box: Candidate) -> bool:
        """Whether the classifier takes what is in a box for the target, however the box frames it."""
        features = self._classifier and self._decoder.features(*self._search(frame, box))
        return not (self._classifier and features) or self._classifier.compare(features.at(box))[0] > 0.5

    def look(self, frame: Frame, place: Candidate) -> list[Detection]:
        """Search one place now, by itself."""
        return self.detect(*self._search(frame, place), place, centered=True)

    def search_windows(self, place: Candidate) -> list[Window]:
        """Return the windows to crop in order to search around `place`."""
        windows = self._decoder.search_windows(place, self._fill)
        return (
            [window._replace(levels=self._thermal.levels) for window in windows] if self._thermal else windows
        )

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
            if self._thermal:
                self._thermal.adapt(frame, self._decoder.crop_spec.search_window(*target[:4]))

    def update_template(self, kernels: np.ndarray) -> None:
        """Take the kernels of the template that was staged on the frame before."""
        self._recent = self._recent + self._config.template_lr * (kernels - self._recent)
        self.kernels = self._recent + self._config.first_template_weight * (self._first - self._recent)
        self.staged_template = None

    def _search(self, frame: Frame, place: Candidate) -> tuple[Sequence[np.ndarray], list[Window]]:
        windows = self.search_windows(place)
        return self._backend.search(frame, windows, [self.kernels] * len(windows))[0], windows

    def _template_window(self, target: Candidate) -> Window:
        window = self._decoder.crop_spec.template_window(*target[:4], self._fill)
        return window._replace(levels=self._thermal.levels) if self._thermal else window


def _mean_color(backend: Backend, frame: Frame) -> Color:
    blue, green, red = backend.crop(frame, frame.whole, backend.spec.template_size).mean((0, 1)).tolist()
    return blue, green, red
