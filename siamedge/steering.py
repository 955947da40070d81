"""Turn a target's box into the pan and tilt rates that center it."""

import math
from dataclasses import dataclass, field

import numpy as np

from siamedge.runtime.geometry import Box

STILL = (0.0, 0.0)
COAST_SECONDS = 1.0  # how long a target's predicted path is followed after it was last found


def focal_length(width: int, field_of_view: float) -> float:
    """In px, for a picture `width` px and `field_of_view` degrees wide."""
    return width / 2 / math.tan(math.radians(field_of_view / 2))


@dataclass
class Steering:
    """A proportional controller, which stops a second after its target was last found."""

    field_of_view: float = 60.0  # horizontal, in degrees
    gain: float = 4.0  # degrees a second for each degree of error; keep it under 0.5 / the loop's delay
    max_rate: float = 60.0  # degrees a second
    _last_found: float = field(default=-math.inf, init=False)

    def __post_init__(self) -> None:
        if not 0 < self.field_of_view < 180:
            raise ValueError(
                f"field_of_view must be between 0 and 180 degrees; received {self.field_of_view}"
            )
        for name in ("gain", "max_rate"):
            if not 0 <= getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be finite and not negative; received {getattr(self, name)}")

    def rates(self, found: bool, box: Box, time: float, size: tuple[int, int]) -> tuple[float, float]:
        """Return pan (to the right) and tilt (up), in degrees a second.

        Call it after each `update`, with that frame's time, width and height. The best `box` is the one
        that `predict` gives for when the command will take effect.
        """
        if found:
            self._last_found = time
        if not self.is_following(time):
            return STILL
        (x, y, w, h), (width, height) = box, size
        offsets = [x + (w - width) / 2, (height - h) / 2 - y]
        errors = np.degrees(np.arctan2(offsets, focal_length(width, self.field_of_view)))
        pan, tilt = np.clip(self.gain * errors, -self.max_rate, self.max_rate).tolist()
        return pan, tilt

    def is_following(self, time: float) -> bool:
        """Whether the target was found in the second before `time`."""
        return 0 <= time - self._last_found < COAST_SECONDS

    def reset(self) -> None:
        """Forget the last target, on starting another."""
        self._last_found = -math.inf
