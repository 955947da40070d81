"""What the layouts share: a sequence from rows of truth, its flags, and its footage."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from siamedge.runtime.video.recording import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files

from .rows import read_rows, to_boxes, to_corners
from .sequence import Layout, Sequence

_WITH_SERVERS = ("got10k", "trackingnet", "visdrone")  # their test sets label only the first frame


def read_truth(name: str, layout: Layout, truth_file: Path, source: Path | None, **fields: Any) -> Sequence:
    rows = read_rows(truth_file, (4, 8), "x,y,w,h or a polygon's 8 numbers", lost=[np.nan] * 4)
    sequence = from_rows(name, layout, rows, truth_file, source, **fields)
    if len(rows) == 1 and layout in _WITH_SERVERS and source and source.is_dir():
        return unlabeled(sequence, len(list_files(source, IMAGE_SUFFIXES)))
    return sequence


def from_rows(
    name: str, layout: Layout, rows: list[list[float]], truth_file: Path, source: Path | None, **fields: Any
) -> Sequence:
    polygons = to_corners(rows) if any(len(row) == 8 for row in rows) else None
    sequence = Sequence(name, layout, to_boxes(rows), truth_file, source, polygons=polygons, **fields)
    sequence.boxes[:] -= sequence.offset
    return sequence


def json_rows(rows: Any) -> list[list[float]]:
    """A JSON list of regions as rows; null is an empty one. Raises ValueError or TypeError on anything else."""
    if not isinstance(rows, list) or not rows:
        raise ValueError("no list of boxes")
    regions = [[float("nan" if value is None else value) for value in row or []] for row in rows]
    for number, region in enumerate(regions, 1):
        if len(region) not in (0, 1, 4, 8):
            raise ValueError(f"{len(region)} numbers in box {number}")
        if np.isinf(region).any():
            raise ValueError(f"an infinite coordinate in box {number}")
    return [[0.0] if np.isnan(region).any() or not region else region for region in regions]


def unlabeled(first: Sequence, length: int) -> Sequence:
    """A test sequence of this length, from its first box."""
    rest = np.full((max(length - 1, 0), 4), np.nan)
    return replace(first, boxes=np.vstack([first.boxes, rest]), labeled=False)


def hide(sequence: Sequence, absent: np.ndarray) -> Sequence:
    """Mark the target absent in these frames too, but never in the first, where tracking starts."""
    absent = np.append(False, absent[1:])
    if sequence.flagged_absent is not None:
        absent |= sequence.flagged_absent
    return replace(sequence, boxes=np.where(absent[:, None], np.nan, sequence.boxes), flagged_absent=absent)


def hide_flagged(sequence: Sequence, flag_file: Path, when: bool = True) -> Sequence:
    """Mark the target absent in the frames whose flag is `when`, if there is such a file."""
    if not flag_file.is_file():
        return sequence
    flags = np.concatenate(read_rows(flag_file, range(1, len(sequence) + 1), "one flag for each frame"))
    if len(flags) != len(sequence):
        raise ValueError(f"{flag_file} has {len(flags)} flags for {len(sequence)} rows of ground truth")
    return hide(sequence, (flags > 0) == when)


def find_footage(folder: Path, stem: str = "video") -> Path:
    """The video named `stem`, or else the folder's images or its only video."""
    videos = list_files(folder, VIDEO_SUFFIXES)
    if named := [video for video in videos if video.stem == stem]:
        return named[0]
    inner = {path.name.lower(): path for path in folder.iterdir() if path.is_dir()}
    for name in (stem.lower(), "color", "img", "imgs", "images", "frames"):
        if name in inner:
            return inner[name]
    if len(videos) > 1:
        raise ValueError(f"{folder} holds several videos; name the labeled one {stem}{videos[0].suffix}")
    return videos[0] if videos else folder
