"""Tracks of the look-alikes near a target. Where appearance cannot tell them from it, continuity can."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..decoders.base import Candidate
from ..motion import Warp
from .states import State
from .track import Track

_MAX_TRACKS = 16
_MAX_UNSEEN = 10  # frames
_MAX_CROSSING = 40  # frames for which a look-alike is extrapolated while it overlaps the target
_GATE = 0.5  # box sizes between a prediction and its match
_OVERLAPPING = 1.1  # box sizes: nearer than this, two objects may give one peak


@dataclass
class _Distractor:
    x: float  # px from the target's center, so that the camera's motion cancels
    y: float
    vx: float = 0.0  # px a tick, likewise
    vy: float = 0.0
    seen: int = 1  # frames
    unseen: int = 0
    is_distant: bool = False  # found by the sweep, which passes it only once a round

    def predict(self, target: Candidate, ticks: float) -> tuple[float, float]:
        return target.cx + self.x + self.vx * ticks, target.cy + self.y + self.vy * ticks


class Distractors:
    def __init__(self) -> None:
        self._tracks: list[_Distractor] = []

    def add(self, distractor: Candidate, target: Candidate) -> None:
        """Remember an object that is known not to be the target."""
        track = _Distractor(distractor.cx - target.cx, distractor.cy - target.cy, seen=2, is_distant=True)
        self._tracks = [*self._tracks[1 - _MAX_TRACKS :], track]

    def clear(self) -> None:
        self._tracks = []

    def warp(self, warp: Warp, target: Candidate) -> None:
        for track in self._tracks:
            track.x, track.y = warp.vector(target, track.x, track.y)
            track.vx, track.vy = warp.vector(target, track.vx, track.vy)

    def explains(self, candidate: Candidate, expected: Candidate, ticks: float) -> bool:
        """Whether a look-alike is due at this candidate, and the target, due at `expected`, is not."""
        limit = min(_GATE, candidate.distance_to(*expected[:2]) - _GATE / 2)
        return any(
            track.seen > 1 and candidate.distance_to(*track.predict(expected, ticks)) < limit
            for track in self._tracks
        )

    def is_crossing(self, target: Candidate) -> bool:
        """Whether a look-alike has merged with the target, so that the box may be on either."""
        return any(
            track.unseen and target.distance_to(*track.predict(target, 0)) < _OVERLAPPING
            for track in self._tracks
        )

    def update(self, target: Track, candidates: Sequence[Candidate], ticks: float, may_add: bool) -> None:
        """Match the tracks to a frame's other candidates. With `may_add`, those left over start new tracks."""
        box, free, kept = target.box, list(candidates), []
        for track in self._tracks:
            x, y = track.predict(box, ticks)
            overlaps = box.distance_to(x, y) < _OVERLAPPING
            match = min(free, key=lambda candidate: candidate.distance_to(x, y), default=None)
            if match and match.distance_to(x, y) < _GATE * (2 if track.unseen else 1):
                free.remove(match)
                # Overlapping objects pull each other's boxes, which would spoil a velocity that is known.
                gain = 0 if overlaps and track.seen > 2 else max(1 / track.seen, 0.2) / (1 + track.unseen)
                gain /= max(ticks, 0.25)
                track.vx, track.vy = track.vx + gain * (match.cx - x), track.vy + gain * (match.cy - y)
                x, y, track.seen, track.unseen = match.cx, match.cy, track.seen + 1, 0
            else:
                track.unseen += 1
            track.x, track.y = x - box.cx, y - box.cy
            patience = (
                min(_MAX_CROSSING, _MAX_UNSEEN * track.seen) if overlaps else min(_MAX_UNSEEN, track.seen)
            )
            if track.unseen <= patience or (track.is_distant and target.state is not State.TRACKING):
                kept.append(track)
        # What comes out of a crossing may be the target. A new look-alike is taken to stand still in the image.
        if may_add and not any(track.unseen > 1 for track in kept):
            kept += [_Distractor(new.cx - box.cx, new.cy - box.cy, -target.vx, -target.vy) for new in free]
        self._tracks = kept[:_MAX_TRACKS]
