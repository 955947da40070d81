"""Track a box away from its frame and back again, and keep the frames on which both passes agree."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from siamedge.benchmarks.trackers import SingleTracker
from siamedge.runtime.geometry import Box, iou

AGREEMENT = 0.6  # IoU

Frames = Callable[[int], np.ndarray]  # by index


class Stretch(NamedTuple):
    frames: range
    boxes: np.ndarray  # (N, 4)
    seed: int  # the frame whose box was given or picked


def agreed_stretch(tracker: SingleTracker, frames: Frames, window: range, seed: int, box: Box) -> Stretch:
    """The frames of `window`, in a row and around `seed`, that are labeled reliably. It may be `seed` alone."""
    before = _there_and_back(tracker, frames, range(seed, window.start - 1, -1), box)
    after = _there_and_back(tracker, frames, range(seed, window.stop), box)
    return Stretch(range(seed - len(before) + 1, seed + len(after)), np.array(before[:0:-1] + after), seed)


def _there_and_back(tracker: SingleTracker, frames: Frames, path: range, box: Box) -> list[Box]:
    """The way back must agree all the way to the start.

    After a jump to another object the two passes agree too, but about the wrong thing.
    """
    tracker.init(frames(path[0]), box)
    boxes = [box]
    for index in path[1:]:
        found, box = tracker.update(frames(index))
        if not found:
            break
        boxes.append(box)
    while (step := _disagreement(tracker, frames, path, boxes)) is not None:
        # A jump is at that step. A slow drift only shows there, and half the way may yet be sound.
        del boxes[max(step, len(boxes) // 2) :]
    return boxes


def _disagreement(tracker: SingleTracker, frames: Frames, path: range, boxes: list[Box]) -> int | None:
    """The step at which a pass back from the last box first parts from them, if it does."""
    last = len(boxes) - 1
    if not last:
        return None
    try:
        tracker.init(frames(path[last]), boxes[last])
    except ValueError:  # the box has left the frame
        return last
    for step in reversed(range(last)):
        found, box = tracker.update(frames(path[step]))
        if not found or iou(box, boxes[step]) < AGREEMENT:
            return step
    return None
