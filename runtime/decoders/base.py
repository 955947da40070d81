"""What differs between tracker families at run time: where to look, and how to read the maps."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ..framing import Framing
from ..geometry import Colour, Window
from ..model import ModelSpec

FRAMING_SETTINGS = ("context", "aspect_power", "min_side", "whole_pixels")


class Sighting(NamedTuple):
    """A box by its centre, in the frame's px, and how sure the network is of it, from 0 to 1."""

    cx: float
    cy: float
    w: float
    h: float
    score: float

    def is_near(self, other: "Sighting") -> bool:
        """Near enough to be the same object."""
        return abs(self.cx - other.cx) < 0.7 * self.w and abs(self.cy - other.cy) < 0.7 * self.h


Look = Callable[[list[Window]], Sequence[np.ndarray]]  # runs the network on windows of one frame


class Decoder(ABC):
    """It holds nothing that changes from frame to frame."""

    settings: ClassVar[type]  # the dataclass of those that it reads from a model

    def __init__(self, spec: ModelSpec) -> None:
        context, aspect_power = spec.settings["context"], spec.settings["aspect_power"]
        min_side = spec.settings.get("min_side", 0.0)
        self.framing = Framing(spec.template_size, spec.search_size, context, aspect_power, min_side)

    def search_windows(self, expected: Sighting, fill: Colour | None) -> list[Window]:
        """The crops that one look at one place takes."""
        return [self.framing.search_window(*expected[:4], fill)]

    def fitted(self, drawn: Sighting, look: Look) -> "Decoder":
        """The decoder for one target, given its first box and a way to look at its first frame."""
        return self

    @abstractmethod
    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Sighting, centred: bool
    ) -> Sighting:
        """The best box, with its size moved only part of the way from the expected one.

        With `centred`, boxes near the windows' centre are preferred; without, the target is being searched for.
        """
