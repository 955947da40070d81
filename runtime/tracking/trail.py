"""The faint candidates of a target that has just been lost."""

from collections.abc import Iterable

from ..config import TrackerConfig
from ..decoders.base import Candidate

_MOMENTUM = 0.6  # share of the last step by which the next look is moved ahead
_SWITCH_MARGIN = 0.1  # of score, by which another candidate must beat the one that is being followed


class Trail:
    """A target that turns or bends scores too low to be reported, and has moved on by the time it scores well.

    So the search keeps one look on the best faint candidate, and adapts to its size.
    """

    def __init__(self, config: TrackerConfig, glimpse: Candidate, velocity: tuple[float, float]) -> None:
        """`glimpse` is the best that the frame of the loss showed."""
        self._least_score, self._frames_left = config.trail_above, config.trail_frames
        self._step = velocity  # px a frame
        self._keep(glimpse)

    @property
    def next_place(self) -> Candidate | None:
        end, (dx, dy) = self._end, self._step
        return end and end._replace(cx=end.cx + _MOMENTUM * dx, cy=end.cy + _MOMENTUM * dy)

    def extend(self, followed: Candidate | None, others: Iterable[Candidate]) -> None:
        """Take what the look at `next_place` saw, and what other looks did."""
        self._frames_left -= 1
        if followed and self._end:
            self._step = followed.cx - self._end.cx, followed.cy - self._end.cy
        self._keep(followed)
        for other in others:
            if not self._end or other.score > self._end.score + _SWITCH_MARGIN:
                self._step = (0.0, 0.0)
                self._keep(other)

    def _keep(self, candidate: Candidate | None) -> None:
        is_warm = candidate and self._frames_left > 0 and candidate.score > self._least_score
        self._end = candidate if is_warm else None
