"""The range of 16-bit counts in which one target is shown. The rest of the frame has no say in it."""

import numpy as np

from ..crop import local_levels
from ..frames import Frame, sparse_grid
from ..geometry import Window

_SAMPLES = 1024
_MAX_CHANGE = 0.1  # of the range at each update, so that something hot that passes by changes little


class ThermalRange:
    def __init__(self, black: float, white: float, median: float) -> None:
        """The counts shown as black and as white, in a frame with this median."""
        self.levels, self.median = (black, white), median
        self._samples = np.zeros(0, np.int32)

    @classmethod
    def around(cls, frame: Frame, window: Window) -> "ThermalRange | None":
        """Return the range that shows this window's detail, or None unless the frame has 16 bits."""
        if not (levels := local_levels(frame, window)):
            return None
        return cls(*levels, float(np.median(_samples(frame))))

    def follow(self, frame: Frame) -> None:
        """Follow the sensor's drift. It shifts every pixel alike, as a pan or a hot object does not."""
        samples = _samples(frame)
        median = float(np.median(samples))
        is_comparable = samples.shape == self._samples.shape
        shift = float(np.median(samples - self._samples)) if is_comparable else median - self.median
        self.levels = self.levels[0] + shift, self.levels[1] + shift
        self._samples, self.median = samples, median

    def adapt(self, frame: Frame, window: Window) -> None:
        """Move a little toward the range of the target's present surroundings."""
        limit = _MAX_CHANGE * (self.levels[1] - self.levels[0])
        change = np.subtract(local_levels(frame, window) or self.levels, self.levels).clip(-limit, limit)
        black, white = (self.levels + change).tolist()
        self.levels = black, white


def _samples(frame: Frame) -> np.ndarray:
    return sparse_grid(frame.pixels, _SAMPLES).astype(np.int32)
