"""What differs between tracker families at run time: where to look, and how to read the maps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..framing import Framing
from ..geometry import Colour, Window
from ..model import ModelSpec


class Sighting(NamedTuple):
    """A box by its centre, in the frame's px, and how sure the network is of it, from 0 to 1."""

    cx: float
    cy: float
    w: float
    h: float
    score: float


class Decoder(ABC):
    """Stateless, and shared by all of a model's targets."""

    def __init__(self, spec: ModelSpec) -> None:
        context, aspect_power = spec.settings["context"], spec.settings["aspect_power"]
        min_side = spec.settings.get("min_side", 0.0)
        self.framing = Framing(spec.template_size, spec.search_size, context, aspect_power, min_side)

    def search_windows(self, expected: Sighting, fill: Colour | None) -> list[Window]:
        """The crops that one look at one place takes."""
        return [self.framing.search_window(*expected[:4], fill)]

    @abstractmethod
    def decode(
        self, maps: Sequence[np.ndarray], windows: Sequence[Window], expected: Sighting, centred: bool
    ) -> Sighting:
        """The best box, with its size moved only part of the way from the expected one.

        With `centred`, boxes near the windows' centre are preferred.
        """
