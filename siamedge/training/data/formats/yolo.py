"""YOLO's text: a class, then a box, a box with keypoints, or an outline, and perhaps a confidence and an id.

All are shares of the image's sides. Nothing in a row says which it is.
"""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from siamedge.datasets.documents import read_lines

from ..sources import (
    BROKEN,
    Label,
    Picture,
    Skips,
    Source,
    count_strays,
    images_under,
    load,
    masked,
    numbers,
    without_excluded,
)

_SAMPLED_FILES = 500
_MARGIN = 0.6  # of a box's sides: how far from its center its keypoints lie

_log = logging.getLogger(__name__)


def read_yolo(source: Source, skips: Skips) -> Iterator[Picture]:
    root, folder = Path(source.path), source.labels_path
    images = images_under(root)
    count_strays(folder, ".txt", images, skips)
    files = {name: folder / name.with_suffix(".txt") for name in without_excluded(source, images, skips)}
    labeled = {name: path for name, path in files.items() if path.is_file()}
    skips["images with no label file"] += len(files) - len(labeled)
    outlines = (
        _are_outlines(folder, list(labeled.values())) if source.rows == "auto" else source.rows == "outlines"
    )
    for name, path in labeled.items():
        if not (rows := _rows(path)):
            skips["images with no objects"] += 1
        elif (pixels := load(root / name, skips)) is not None:
            yield Picture(pixels, map(partial(_label, pixels.shape[:2], outlines), rows))


def _rows(path: Path) -> list[np.ndarray]:
    """Each row's numbers, without its class and any tracker's id."""
    rows = []
    for line in filter(None, (line.partition("#")[0].strip() for line in read_lines(path))):
        words = line.split()[1:] if " " in line or "\t" in line else line.split(",")[1:]
        words = [word.rstrip(",") for word in words]
        row = np.array(numbers(words, len(words)))
        if len(row) > 4 and not _has_flags(row):
            is_only_whole = words[-1].isdecimal() and not any(map(str.isdecimal, words[:-1]))
            if is_only_whole or (row[-1] >= 2 and row[-1].is_integer()):
                row = row[:-1]
        rows.append(row)
    return rows


def _has_flags(row: np.ndarray) -> bool:
    """Whether a box is followed by keypoints that each end in COCO's visibility of 0, 1 or 2."""
    return len(row) > 4 and len(row) % 3 == 1 and bool(np.isin(row[6::3], (0, 1, 2)).all())


def _could_be_outline(row: np.ndarray) -> bool:
    return len(row) >= 6 and not _has_flags(row)


def _could_be_keypoints(row: np.ndarray) -> bool:
    """Whether it starts with a box in the image, and the points after that lie in the box."""
    center, sides = row[:2], row[2:4]
    if not (np.abs(center - 0.5) + sides / 2 < 0.52).all():
        return False
    for stride in (2, 3):
        count, spare = divmod(len(row) - 4, stride)
        points = row[4 : 4 + count * stride].reshape(count, stride)[:, :2]
        is_near = (np.abs(points - center) <= _MARGIN * sides).all(1) | (points == 0).all(1)
        if count and spare <= 1 and is_near.mean() >= 0.8:
            return True
    return False


def _are_outlines(folder: Path, paths: list[Path]) -> bool:
    """One data set's long rows are all of one kind, and with keypoints they are all of one length."""
    sample = paths[:: len(paths) // _SAMPLED_FILES + 1]
    rows = [row for path in sample for row in _rows(path) if _could_be_outline(row)]
    share = np.mean([_could_be_keypoints(row) for row in rows]) if rows else 0
    if share <= 0.5 or np.ptp([len(row) for row in rows]) > 1:
        return True
    if share < 0.9:
        raise ValueError(
            f'the rows in {folder} may be outlines, or boxes with keypoints; give the source `rows = "outlines"` '
            'or `rows = "boxes"`'
        )
    _log.info('%s: long rows are read as boxes with keypoints; `rows = "outlines"` changes that', folder)
    return False


def _label(shape: tuple[int, ...], outlines: bool, row: np.ndarray) -> Label:
    outlined = outlines and _could_be_outline(row)
    points = row[: len(row) // 2 * 2 if outlined else 4]
    if len(points) < 4 or not (np.abs(points - 0.5) < 1).all():
        return BROKEN
    points = points.reshape(-1, 2) * shape[::-1]
    if outlined:
        return masked(cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(points - 0.5).astype(np.int32)], 1))
    (cx, cy), (w, h) = points
    return Label((cx - w / 2, cy - h / 2, w, h))
