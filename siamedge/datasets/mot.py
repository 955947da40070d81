"""MOTChallenge's ground truth: a row for each person in each frame."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from siamedge.runtime.geometry import intersection

from .rows import read_rows

_EXPECTED = "frame,id,x,y,w,h, and then MOT16's flag,class,visibility or MOT15's flag,x,y,z"
_MOT16_COLUMNS = 9
_PEDESTRIAN = 1
MAX_CELLS = 20_000_000  # targets times frames; MOT20's busiest sequence has about 4 million

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class People:
    """P people in N frames."""

    ids: list[int]
    boxes: np.ndarray  # (P, N, 4) zero-based; NaN where the person is absent
    counted: np.ndarray  # (P, N) false there, and where the file says to ignore the box
    visibility: np.ndarray  # (P, N) the share of the box that can be seen


def read_people(path: Path, frame_numbers: list[int], frame_size: tuple[int, int]) -> People:
    """The pedestrians in the frames of these numbers, which rise. The file counts frames and pixels from 1."""
    rows = read_rows(path, range(6, 11), _EXPECTED)
    if len(widths := {len(row) for row in rows}) > 1:
        raise ValueError(
            f"{path} mixes rows of {min(widths)} and {max(widths)} numbers; expected {_EXPECTED}"
        )
    table = np.array(rows)
    table = table[~np.isnan(table[:, 0])]  # a spreadsheet's empty rows
    _check(path, table)
    pictured = np.isin(table[:, 0], frame_numbers)
    if not pictured.all():
        missing = len(np.unique(table[~pictured, 0]))
        _log.warning("%s labels %d frames that have no image; they are left out", path, missing)
    table = table[pictured]

    boxes = table[:, 2:6] - [1, 1, 0, 0]
    counted = table[:, 6] != 0 if table.shape[1] > 6 else np.ones(len(table), bool)
    visibility = np.full(len(table), -1.0)
    if table.shape[1] == _MOT16_COLUMNS:  # MOT15's tenth column shows that these two are world coordinates
        counted &= np.isin(table[:, 7], (_PEDESTRIAN, -1))
        visibility = table[:, 8]
    for frame in np.unique(table[visibility < 0, 0]):
        together = table[:, 0] == frame
        visibility[together] = _estimate_visibility(boxes[together], frame_size)

    ids = np.unique(table[counted, 1])
    try:
        check_cells(len(ids), len(frame_numbers))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    kept = np.isin(table[:, 1], ids)
    cells = np.searchsorted(ids, table[kept, 1]), np.searchsorted(frame_numbers, table[kept, 0])
    shape = len(ids), len(frame_numbers)
    people = People(
        ids.astype(int).tolist(), np.full((*shape, 4), np.nan), np.zeros(shape, bool), np.zeros(shape)
    )
    people.boxes[cells], people.counted[cells] = boxes[kept], counted[kept]
    people.visibility[cells] = visibility[kept]
    return people


def check_cells(targets: int, frames: int) -> None:
    if targets * frames > MAX_CELLS:
        raise ValueError(
            f"{targets:,} targets in {frames:,} frames; the limit on their product is {MAX_CELLS:,}"
        )


def share_in_frame(boxes: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    return intersection(boxes, (0, 0, *frame_size)) / boxes[..., 2:].prod(-1)


def _check(path: Path, table: np.ndarray) -> None:
    keys = table[:, :2]
    is_repeat = np.ones(len(table), bool)
    is_repeat[np.unique(keys, axis=0, return_index=True)[1]] = False
    faults = {
        "frames count from 1 and ids from 0, in whole numbers": ((keys % 1 != 0) | (keys < [1, 0])).any(1),
        "the box has no area": (table[:, 4:6] <= 0).any(1),
        "this person has two boxes in one frame": is_repeat,
    }
    if table.shape[1] == _MOT16_COLUMNS:
        faults["visibility is a share from 0 to 1"] = table[:, 8] > 1
    for fault, rows in faults.items():
        if rows.any():
            frame, person = keys[rows.argmax()]
            raise ValueError(f"{path}, frame {frame:g}, id {person:g}: {fault}")


def _estimate_visibility(boxes: np.ndarray, frame_size: tuple[int, int]) -> np.ndarray:
    """Of one frame's boxes. Whoever's feet are lower in the picture is nearer, and hides those behind."""
    feet = boxes[:, 1] + boxes[:, 3]
    covered = (intersection(boxes[:, None], boxes) * (feet > feet[:, None])).sum(1) / boxes[:, 2:].prod(1)
    return share_in_frame(boxes, frame_size) * (1 - covered).clip(0)
