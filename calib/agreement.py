"""Track the same clips on two backends, and measure how well they agree."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from siamedge import Tracker
from siamedge.runtime.backends.base import Backend
from siamedge.runtime.geometry import Box, iou

MIN_OVERLAP = 0.8
MAX_SCORE_GAP = 0.08
MAX_PARTINGS = 0.04  # a frame
_PARTED_BELOW = 0.3  # IoU

Trial = tuple[Iterable[np.ndarray], Sequence[Box]]  # frames, and the targets' boxes in the first of them


class Agreement(NamedTuple):
    """How closely a candidate backend tracks like a reference, on frames where the reference has its target."""

    frames: int
    overlap: float  # mean IoU of the two boxes
    score_gap: float  # mean absolute difference
    partings: int  # times that the candidate left the reference's target
    candidate_seconds: float  # median time of an update

    def __str__(self) -> str:
        return (
            f"mean overlap {self.overlap:.3f}, mean score difference {self.score_gap:.3f}, "
            f"parted {self.partings} times in {self.frames} frames"
        )

    @property
    def fault(self) -> str | None:
        """Why the candidate tracks clearly worse, if it does."""
        if not self.overlap >= MIN_OVERLAP:
            return f"its boxes overlap the reference's by {self.overlap:.2f}, and {MIN_OVERLAP} is needed"
        if not self.score_gap <= MAX_SCORE_GAP:
            return f"its scores are off by {self.score_gap:.2f}, and at most {MAX_SCORE_GAP} is allowed"
        if self.partings > MAX_PARTINGS * self.frames:
            return f"it left the target {self.partings} times in {self.frames} frames"
        return None


def compare_tracking(reference: Backend, candidate: Backend, trials: Iterable[Trial]) -> Agreement:
    """Track the trials on both backends, which stay open. Raises ValueError if the reference tracks nothing.

    When two trackers part, both start again on the reference's box. Otherwise one close call between two
    look-alikes would decide all the rest of a clip.
    """
    rows = []
    for frames, boxes in trials:
        pairs = [(Tracker(backend=reference), Tracker(backend=candidate)) for _ in boxes]
        shape = None
        for index, frame in enumerate(frames):
            if frame.shape != (shape := shape or frame.shape):
                break  # a folder of stills, of which a tracker can follow no more
            for pair, first_box in zip(pairs, boxes, strict=True):
                if index == 0:
                    _start(pair, frame, first_box)
                    continue
                (found, box, _), (_, other_box, seconds) = (_update(one, frame) for one in pair)
                if found:
                    overlap = float(iou(box, other_box))
                    rows.append((overlap, abs(pair[0].score - pair[1].score), seconds))
                    if overlap < _PARTED_BELOW:
                        _start(pair, frame, box)
    if not rows:
        raise ValueError("the reference model tracks nothing in these clips, so there is nothing to compare")
    overlaps, gaps, times = np.array(rows).T
    partings = int((overlaps < _PARTED_BELOW).sum())
    return Agreement(len(rows), float(overlaps.mean()), float(gaps.mean()), partings, float(np.median(times)))


def _start(trackers: Iterable[Tracker], frame: np.ndarray, box: Box) -> None:
    for tracker in trackers:
        tracker.init(frame, box)


def _update(tracker: Tracker, frame: np.ndarray) -> tuple[bool, Box, float]:
    began = time.perf_counter()
    return *tracker.update(frame), time.perf_counter() - began
