"""Keeps the targets of one tracker apart: two of them are never reported on the same object."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..decoders.base import Candidate
from ..frames import Frame
from ..geometry import Box, iou
from .target import Target

_SAME_OBJECT = 0.6  # IoU
_MATCH, _SURE_MATCH = 0.3, 0.75  # IoU of a detection with a found target; in between, appearance decides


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


def assign(frame: Frame, targets: dict[int, Target], boxes: dict[int, Box]) -> dict[int, int]:
    """Pair detections with targets, and return each paired detection's target.

    Found targets go first, by overlap. The others must recognize their detection, since a stranger may stand in
    their last place.
    """
    found = {key: target for key, target in targets.items() if target.found}
    pairs: dict[int, int] = {}
    if found and boxes:
        overlaps = iou(np.array([*boxes.values()])[:, None], [target.box for target in found.values()])
        rows, columns = [*boxes], [*found]
        for row, column in np.argwhere((overlaps > _MATCH) & (overlaps < _SURE_MATCH)):
            if not found[columns[column]].appearance.resembles(frame, Candidate.of(boxes[rows[row]])):
                overlaps[row, column] = 0
        pairs = _greedy(overlaps, rows, columns, _MATCH)
    # A detector may report one object twice.
    free, taken = [], [*(target.box for target in found.values()), *(boxes[key] for key in pairs)]
    for key, box in boxes.items():
        if not taken or iou(box, taken).max() <= _SAME_OBJECT:
            free.append(key)
            taken.append(box)
    missing = [key for key in targets if key not in found]
    if free and missing:
        places = [Candidate.of(boxes[key]) for key in free]
        odds = np.array([targets[key].recognize(frame, places) for key in missing]).T
        pairs |= _greedy(odds, free, missing, -np.inf)
    return pairs


def _greedy(values: np.ndarray, rows: list[int], columns: list[int], least: float) -> dict[int, int]:
    pairs: dict[int, int] = {}
    used = set()
    for row, column in sorted(
        np.argwhere(values > least).tolist(), key=lambda cell: -values[cell[0], cell[1]]
    ):
        if rows[row] not in pairs and column not in used:
            pairs[rows[row]] = columns[column]
            used.add(column)
    return pairs
