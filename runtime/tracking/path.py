"""A target's steady motion: what callers steer by, and where a hidden target should come out."""

from ..decoders.base import Candidate
from ..motion import Warp

_MEMORY = 0.85  # a frame, of the sums whose ratio is the velocity
_LONGEST_SAMPLE = 6.0  # ticks: a move over a longer time, as while hidden, counts for no more
MAX_EXTRAPOLATION = 90.0  # ticks


class Path:
    """A straight line through the last box that was plain to see, since a half-hidden target's box lags."""

    def __init__(self, box: Candidate) -> None:
        self._anchor, self._age = box, 0.0  # ticks since then
        self._dx = self._dy = self._ticks = 0.0  # fading sums of the target's own moves, and of their times
        self._camera = (0.0, 0.0, 0.0)  # likewise, of the background's
        self.skips_next = False  # the next move took an unknown time

    @property
    def own_velocity(self) -> tuple[float, float]:
        """Against the background as far as the camera's motion is known, in px a tick."""
        return (self._dx / self._ticks, self._dy / self._ticks) if self._ticks else (0.0, 0.0)

    @property
    def image_velocity(self) -> tuple[float, float]:
        (vx, vy), (dx, dy, ticks) = self.own_velocity, self._camera
        return (vx + dx / ticks, vy + dy / ticks) if ticks else (vx, vy)

    @property
    def now(self) -> Candidate:
        """Where the target is, if it has kept going."""
        return self._anchor.moved(self.own_velocity, min(self._age, MAX_EXTRAPOLATION))

    def advance(self, ticks: float, camera: Warp | None) -> None:
        self._age += ticks
        before = self._anchor
        if camera:
            self.warp(camera)
        dx, dy, total = self._camera
        dx, dy = dx / 2 + self._anchor.cx - before.cx, dy / 2 + self._anchor.cy - before.cy
        self._camera = dx, dy, total / 2 + ticks

    def warp(self, warp: Warp) -> None:
        self._dx, self._dy = warp.vector(self._anchor, self._dx, self._dy)
        self._anchor = warp.box(self._anchor)

    def observe(self, box: Candidate) -> None:
        """The target has been followed to this box."""
        if not self.skips_next:
            weight = min(_LONGEST_SAMPLE / self._age, 1) if self._age else 0
            self._dx = _MEMORY * self._dx + weight * (box.cx - self._anchor.cx)
            self._dy = _MEMORY * self._dy + weight * (box.cy - self._anchor.cy)
            self._ticks = _MEMORY * self._ticks + weight * self._age
        self.skips_next = False
        self.restart(box)

    def restart(self, box: Candidate) -> None:
        """The target is at this box, which says nothing about its speed."""
        self._anchor, self._age = box, 0.0
