"""What differs between tracker families at run time: where to look, and how to read the maps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..config import TrackerConfig
from ..crop_spec import CropSpec
from ..geometry import Color, Window
from ..model import ModelSpec


class Candidate(NamedTuple):
    """A box as center and size in the frame's px, with its score from 0 to 1."""

    cx: float
    cy: float
    w: float
    h: float
    score: float

    def is_near(self, other: "Candidate") -> bool:
        """Near enough to be the same object."""
        return abs(self.cx - other.cx) < 0.7 * self.w and abs(self.cy - other.cy) < 0.7 * self.h


Look = Callable[[list[Window]], Sequence[np.ndarray]]  # runs the network on windows of one frame


class Decoder(ABC):
    """Turns a family's output maps into a box. It holds nothing that changes from frame to frame."""

    defaults: ClassVar[dict[str, Any]] = {}  # where the family's differ from `TrackerConfig`'s

    def __init__(self, spec: ModelSpec, config: TrackerConfig) -> None:
        self.config = config
        self.crop_spec = CropSpec(
            spec.template_size, spec.search_size, config.context, config.aspect_power, config.min_side
        )

    def search_windows(self, expected: Candidate, fill: Color | None) -> list[Window]:
        """Return the windows to crop in order to search around `expected`."""
        return [self.crop_spec.search_window(*expected[:4], fill)]

    def fitted(self, drawn: Candidate, look: Look) -> "Decoder":
        """The decoder for one target, given its first box and a way to look at its first frame."""
        return self

    @abstractmethod
    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Candidate, centered: bool
    ) -> Candidate:
        """The best box, with its size moved only part of the way from the expected one.

        With `centered`, boxes near the windows' center are preferred; without, the target is being searched for.
        """
