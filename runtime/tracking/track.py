"""One object followed from frame to frame, with the evidence that it is the target."""

import math
from dataclasses import dataclass

from ..config import TrackerConfig
from ..decoders.base import Candidate, Decoder, damped
from ..frames import Frame
from ..motion import Clock, Warp
from .path import MAX_EXTRAPOLATION
from .states import State, next_state

# In log odds:
CERTAIN = 2.5  # about the most that appearance can show
_UNSEEN = -1.2  # of a track that has just begun, or that sees nothing; it counts as lost
_FLOOR = -3.0  # however long a target was gone, a few good frames can outweigh it
_EVIDENCE_RATE = 0.5  # weight of the newest frame in the running mean of the log odds
_MIN_SPAN = 0.25  # ticks: frames that are stamped in a burst say nothing about speed
_MIN_SIDE = 2.0  # px
_FAST = 0.2  # search windows a frame: at this speed the search is moved ahead by half of `momentum`


def sigmoid(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def inside(box: Candidate, frame: Frame) -> Candidate:
    """Return the box with its center in the frame, and no larger than the frame."""
    cx, cy, w, h, score = box
    cx, cy = min(max(cx, 0.0), frame.width), min(max(cy, 0.0), frame.height)
    return Candidate(cx, cy, min(max(w, _MIN_SIDE), frame.width), min(max(h, _MIN_SIDE), frame.height), score)


@dataclass
class Track:
    box: Candidate
    log_odds: float = _UNSEEN
    state: State = State.LOST
    frames_seen: int = 0  # since it was last lost
    vx: float = 0.0  # px a tick
    vy: float = 0.0
    _last_step: float = 0.0  # ticks

    @classmethod
    def given(cls, box: Candidate, log_odds: float, config: TrackerConfig) -> "Track":
        """A track that the caller vouches for, so that it needs no confirming."""
        return cls(box, log_odds, State.TRACKING, config.confirm_frames)

    @property
    def score(self) -> float:
        return sigmoid(self.log_odds)

    def predict(self, decoder: Decoder, ticks: float) -> Candidate:
        """Return where to search next. A slow target stays in the window anyway, and its velocity is mostly noise."""
        width, height = decoder.crop_spec.search_window(*self.box[:4])[2:4]
        ticks = min(ticks, MAX_EXTRAPOLATION)
        share = decoder.config.momentum * damped(ticks * math.hypot(self.vx / width, self.vy / height), _FAST)
        return self.box.moved((self.vx, self.vy), share * ticks)

    def weigh(self, log_odds: float, config: TrackerConfig) -> None:
        """Add one frame's evidence."""
        self.log_odds += _EVIDENCE_RATE * (max(log_odds, _FLOOR) - self.log_odds)
        self.frames_seen += 1
        self.state = next_state(self.state, self.score, self.frames_seen, config)
        if self.state is State.LOST:
            self.frames_seen = 0

    def lose(self) -> None:
        """The object is plainly not here, whatever earlier frames showed."""
        self.log_odds, self.state, self.frames_seen = (
            min((self.log_odds + _FLOOR) / 2, _UNSEEN),
            State.LOST,
            0,
        )
        self.vx, self.vy = 0.7 * self.vx, 0.7 * self.vy

    def move(self, box: Candidate, frame: Frame, decoder: Decoder, clock: Clock) -> None:
        dx, dy = box.cx - self.box.cx, box.cy - self.box.cy
        if decoder.jitter:
            gain = damped(math.hypot(dx / self.box.w, dy / self.box.h), decoder.jitter)
            dx, dy = gain * dx, gain * dy
        # The mean of the old velocity and the new, each weighted by the time that it was measured over.
        if clock.step and not clock.is_guess:
            span = max(clock.step + (self._last_step or clock.step), _MIN_SPAN)
            self.vx, self.vy = (
                self.vx + (dx - self.vx * clock.step) / span,
                self.vy + (dy - self.vy * clock.step) / span,
            )
            self._last_step = span / 2
        self.box = inside(Candidate(self.box.cx + dx, self.box.cy + dy, *box[2:]), frame)

    def warp(self, warp: Warp) -> None:
        (self.vx, self.vy), self.box = warp.vector(self.box, self.vx, self.vy), warp.box(self.box)
