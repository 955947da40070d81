"""Overlap as VOT measures it: of upright or rotated regions, inside the frame only."""

import numpy as np

from siamedge.datasets import Sequence
from siamedge.datasets.rows import box_corners
from siamedge.runtime.geometry import iou

from .records import Run


def overlaps_in_frame(run: Run, sequence: Sequence, frames: slice = slice(None)) -> np.ndarray:
    """IoU with the truth in each frame; 0 where either has no region."""
    size = sequence.frame_size
    if run.polygons is None and sequence.polygons is None:
        return iou(_clip(run.boxes[frames], size), _clip(sequence.boxes[: len(run.boxes)][frames], size))
    import shapely  # only rotated regions need it

    ours, truth = (
        box_corners(side.boxes[frames]) if side.polygons is None else side.polygons[frames]
        for side in (run, sequence)
    )
    present = ~np.isnan(ours + truth).any(axis=(1, 2))
    first, second = (
        shapely.intersection(shapely.make_valid(shapely.polygons(corners[present])), shapely.box(0, 0, *size))
        for corners in (ours, truth)
    )
    shared = shapely.area(shapely.intersection(first, second))
    overlaps = np.zeros(len(present))
    overlaps[present] = shared / np.maximum(shapely.area(first) + shapely.area(second) - shared, 1e-12)
    return overlaps


def _clip(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    low, high = boxes[:, :2].clip(0, size), (boxes[:, :2] + boxes[:, 2:]).clip(0, size)
    return np.hstack([low, high - low])
