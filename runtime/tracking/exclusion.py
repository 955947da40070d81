"""Keeps the targets of one tracker apart: two of them are never reported on the same object."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..decoders.base import Candidate
from ..geometry import iou
from .target import Target

_SAME_OBJECT = 0.6  # IoU


def claims(targets: Sequence[Target]) -> list[Callable[[Candidate], bool]]:
    """Return for each target a test of whether a candidate is one of the others, by their last boxes."""
    if len(targets) == 1:
        return [lambda _: False]
    boxes, found = (
        np.array([target.box for target in targets]),
        np.array([target.found for target in targets]),
    )

    def is_taken(index: int, candidate: Candidate) -> bool:
        overlaps = iou(candidate.corner_box, boxes) * found
        return bool(overlaps.max() > max(overlaps[index], _SAME_OBJECT))

    return [partial(is_taken, index) for index in range(len(targets))]


def separate(targets: Sequence[Target]) -> None:
    """Where two found targets are on one object, lose the less certain one."""
    found = sorted((target for target in targets if target.found), key=lambda target: -target.track.log_odds)
    if len(found) < 2:
        return
    boxes, kept = np.array([target.box for target in found]), np.ones(len(found), bool)
    overlapping = np.tril(iou(boxes[:, None], boxes) > _SAME_OBJECT, -1)
    for index in np.flatnonzero(overlapping.any(1)):
        if (overlapping[index] & kept).any():
            kept[index] = False
            found[index].track.lose()
