"""Label one video, holding only the frames within reach of one box."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from siamedge.benchmarks.evaluation.spool import Spool
from siamedge.benchmarks.trackers import SingleTracker
from siamedge.runtime.geometry import Box, intersection

from .agreement import Frames, Stretch, agreed_stretch
from .picking import is_fixture, pick

_SAME_OBJECT = 0.5  # of the smaller box, shared with the other


class Limits(NamedTuple):
    reach: int  # frames to either side of a box
    min_frames: int  # of a stretch
    objects: int  # to pick in each window


class Labeler:
    """Each stretch comes with its frames, which can be read only until the next is asked for."""

    def __init__(self, tracker: SingleTracker, limits: Limits) -> None:
        self._tracker, self._limits = tracker, limits
        self.frames_read = 0
        self.left_out: Counter[str] = Counter()  # by reason

    def picked(self, video: Iterator[np.ndarray]) -> Iterator[tuple[Stretch, Frames]]:
        """Objects are picked in the middle of each window of twice the reach."""
        with ExitStack() as stack:
            spool, window = Spool(stack), range(0)
            for index, frame in self._numbered(video):
                spool.put(index, frame)
                window = range(window.start, index + 1)
                if len(window) > 2 * self._limits.reach:
                    yield from self._pick(spool.get, window)
                    window = range(window.stop, window.stop)
                    spool.drop_before(window.start)
            if len(window) >= self._limits.min_frames:
                yield from self._pick(spool.get, window)
            elif window:
                self.left_out[f"windows of under {self._limits.min_frames} frames"] += 1

    def given(
        self, video: Iterator[np.ndarray], boxes: list[tuple[int, Box]]
    ) -> Iterator[tuple[Stretch, Frames]]:
        """`boxes` pairs each with its frame's index."""
        waiting, reach, index = sorted(boxes), self._limits.reach, -1
        with ExitStack() as stack:
            spool = Spool(stack)

            def follow_next() -> Iterator[tuple[Stretch, Frames]]:
                seed, box = waiting.pop(0)
                if stretch := self._follow(spool.get, range(max(seed - reach, 0), index + 1), seed, box):
                    yield stretch, spool.get

            for index, frame in self._numbered(video):
                spool.drop_before(waiting[0][0] - reach)
                if index >= waiting[0][0] - reach:
                    spool.put(index, frame)
                while waiting and index == waiting[0][0] + reach:
                    yield from follow_next()
                if not waiting:
                    return
            if waiting[-1][0] > index:
                raise ValueError(f"--box names frame {waiting[-1][0]}, but the frames are 0 to {index}")
            while waiting:
                yield from follow_next()

    def _numbered(self, video: Iterator[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        for numbered in enumerate(video):
            self.frames_read += 1
            yield numbered

    def _pick(self, frames: Frames, window: range) -> Iterator[tuple[Stretch, Frames]]:
        seed, kept = window[len(window) // 2], 0
        tried: list[Box] = []
        for box in pick(self._tracker, frames, window, seed):
            if kept == self._limits.objects:
                break
            if any(
                intersection(box, old) > _SAME_OBJECT * min(box[2] * box[3], old[2] * old[3]) for old in tried
            ):
                continue
            tried.append(box)
            stretch = self._follow(frames, window, seed, box)
            if stretch and is_fixture(stretch.boxes, frames(seed)):
                self.left_out["small things that stay in place"] += 1
            elif stretch:
                kept += 1
                yield stretch, frames
        if not tried:
            self.left_out["windows with nothing to pick"] += 1

    def _follow(self, frames: Frames, window: range, seed: int, box: Box) -> Stretch | None:
        try:
            stretch = agreed_stretch(self._tracker, frames, window, seed, box)
        except ValueError as error:
            raise ValueError(f"frame {seed}: {error}") from None
        if len(stretch.frames) < self._limits.min_frames:
            self.left_out[f"objects whose passes agreed on under {self._limits.min_frames} frames"] += 1
            return None
        return stretch
