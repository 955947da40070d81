"""Time for the tracker, which must only rise, from stamps that need not."""


class SteadyTime:
    """Where a bag loops, a simulation resets or a driver leaves stamps at zero, the last interval repeats."""

    def __init__(self) -> None:
        self._stamp: int | None = None
        self._seconds, self._interval = 0.0, 1 / 30

    def at(self, stamp: int) -> float:
        """Return the seconds at the next image, whose stamp is in nanoseconds."""
        if self._stamp is not None and stamp > self._stamp:
            self._interval = (stamp - self._stamp) / 1e9
        self._stamp = stamp
        self._seconds += self._interval
        return self._seconds
