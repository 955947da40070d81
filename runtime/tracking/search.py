"""The search for a target that is in doubt: where to look, and how much a find there must prove."""

import math
from collections.abc import Iterator
from itertools import chain, islice

from ..decoders.base import Candidate, Decoder, damped
from ..frames import Frame
from ..motion import Warp
from .path import MAX_EXTRAPOLATION, Path
from .sweep import sweep
from .track import inside

# The more places the target could be in, the more evidence a find needs: up to these log odds more.
_FOLLOWED_PENALTY, FULL_PENALTY = 0.4, 1.2
_PENALTY_TICKS, _PENALTY_WINDOWS = 20, 1 / 3  # the time, or the distance, at which half of that is due
_MAX_SPEED = 0.04  # frame widths a tick, beyond one search window


class Search:
    def __init__(self, decoder: Decoder, box: Candidate) -> None:
        self._decoder, self.path = decoder, Path(box)
        self.reset(box)

    def reset(self, box: Candidate) -> None:
        """The target is found at this box."""
        self.last_found, self.ticks_missing = box, 0.0
        self._points: Iterator[tuple[float, float]] = iter(())

    def warp(self, warp: Warp) -> None:
        self.last_found = warp.box(self.last_found)

    def places(self, frame: Frame, followed: Candidate, count: int) -> list[Candidate]:
        """Return where to look besides `followed`: along the target's path, and on a spiral over the frame."""
        last, ahead, decoder = inside(self.last_found, frame), self.path.now, self._decoder
        w, h = last.w * decoder.sweep_zoom, last.h * decoder.sweep_zoom
        on_path = self.ticks_missing < MAX_EXTRAPOLATION and followed.distance_to(ahead.cx, ahead.cy) > 1
        points = [ahead[:2]] if on_path and inside(ahead, frame)[:2] == ahead[:2] else []
        points += islice(self._points, count - len(points))
        if len(points) < count:
            width, height = decoder.crop_spec.search_window(last.cx, last.cy, w, h)[2:4]
            steps = decoder.sweep_step * width, decoder.sweep_step * height
            self._points = chain(sweep(last.cx, last.cy, *steps, frame.width, frame.height), [last[:2]])
            points += islice(self._points, count - len(points))
        return [Candidate(x, y, w, h, 0.0) for x, y in points]

    @property
    def followed_penalty(self) -> float:
        """For the track that has gone on from the target's last box, and may have slid onto something else."""
        return _FOLLOWED_PENALTY * damped(self.ticks_missing, _PENALTY_TICKS)

    def penalty(self, frame: Frame, find: Candidate) -> float:
        """For any other find. It is infinite where the target cannot have got to."""
        last, ahead = self.last_found, self.path.now
        width, height = self._decoder.crop_spec.search_window(*last[:4])[2:4]
        offsets = [(find.cx - place.cx, find.cy - place.cy) for place in (last, ahead)]
        dx, dy = min(offsets, key=lambda offset: math.hypot(*offset))
        if math.hypot(dx, dy) > max(width, height) + _MAX_SPEED * frame.width * self.ticks_missing:
            return math.inf
        windows = math.hypot(dx / width, dy / height)
        return FULL_PENALTY * damped(
            math.hypot(self.ticks_missing / _PENALTY_TICKS, windows / _PENALTY_WINDOWS), 1
        )
