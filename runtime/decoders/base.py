"""What differs between tracker families at run time: where to look, and how to read the maps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from ..config import TrackerConfig
from ..crop_spec import CropSpec
from ..geometry import Box, Color, Window
from ..model import ModelSpec

if TYPE_CHECKING:
    from .features import FeatureMap


class Candidate(NamedTuple):
    """A box as center and size in the frame's px, with its score from 0 to 1."""

    cx: float
    cy: float
    w: float
    h: float
    score: float

    @classmethod
    def of(cls, box: Box) -> "Candidate":
        x, y, w, h = box
        return cls(x + w / 2, y + h / 2, w, h, 1.0)

    def moved(self, velocity: tuple[float, float], time: float) -> "Candidate":
        return Candidate(self.cx + velocity[0] * time, self.cy + velocity[1] * time, *self[2:])

    @property
    def corner_box(self) -> Box:
        return self.cx - self.w / 2, self.cy - self.h / 2, self.w, self.h

    def distance_to(self, x: float, y: float) -> float:
        """From the center to a point, in box sizes."""
        return math.hypot((x - self.cx) / self.w, (y - self.cy) / self.h)

    def is_near(self, other: "Candidate") -> bool:
        """Near enough to be the same object."""
        return abs(self.cx - other.cx) < 0.7 * self.w and abs(self.cy - other.cy) < 0.7 * self.h


def damped(value: float, scale: float) -> float:
    """Return a gain from 0 to 1, which is small for values well under `scale`, and a half at it."""
    return value * value / (value * value + scale * scale)


class Decoder(ABC):
    """Turns a family's output maps into a box. It holds nothing that changes from frame to frame."""

    defaults: ClassVar[dict[str, Any]] = {}  # where the family's differ from `TrackerConfig`'s
    # Slope and intercept from a score's logit to the log odds of the target, for networks with no embeddings.
    score_calibration: ClassVar[tuple[float, float]]
    sweep_step: ClassVar[float]  # between the windows of a search for a lost target, as a share of one
    sweep_zoom: ClassVar[float] = 1.0  # those windows show this much more than usual
    jitter: ClassVar[float] = 0.0  # box sizes: smaller moves are mostly noise, and are damped
    embedding_channels = 0

    def __init__(self, spec: ModelSpec, config: TrackerConfig) -> None:
        self.config = config
        self.crop_spec = CropSpec(
            spec.template_size, spec.search_size, config.context, config.aspect_power, config.min_side
        )

    def search_windows(self, expected: Candidate, fill: Color | None) -> list[Window]:
        """Return the windows to crop in order to search around `expected`."""
        return [self.crop_spec.search_window(*expected[:4], fill)]

    def fit(self, maps: Sequence[np.ndarray], windows: Sequence[Window], drawn: Candidate) -> np.ndarray:
        """Return the 4x4 correction from the network's boxes to the user's, given a search around a drawn box."""
        return np.eye(4)

    def corrected(self, correction: np.ndarray) -> "Decoder":
        """Return the decoder for one target, which applies what `fit` gave."""
        return self

    def features(self, maps: Sequence[np.ndarray], windows: Sequence[Window]) -> "FeatureMap | None":
        """Return the identity embeddings in the maps, if the network has any."""
        return None

    def candidates(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> list[tuple[Candidate, float]]:
        """Return the box of `decode`, and then any other objects' boxes, each with its rank: higher is better."""
        best = self.decode(maps, windows, expected, centered)
        return [(best, best.score)]

    @abstractmethod
    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> Candidate:
        """The best box, with its size moved only part of the way from the expected one.

        With `centered`, boxes near the windows' center are preferred; without, the target is being searched for.
        """
