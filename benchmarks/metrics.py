"""One-pass measures. Boxes are (N, 4) x, y, w, h; a NaN row of truth means that the target is absent."""

import numpy as np
from numpy.typing import ArrayLike

from siamedge.runtime.geometry import iou

OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)
OFF_TARGET, ON_TARGET = 0.1, 0.5  # IoU: under the first, and from the second up


def mean_or_none(values: np.ndarray | list) -> float | None:
    return float(np.mean(values)) if len(values) else None


def success_curve(overlaps: np.ndarray) -> np.ndarray:
    return (overlaps[:, None] > OVERLAP_THRESHOLDS).mean(axis=0)


def success_auc(boxes: ArrayLike, truth: ArrayLike) -> float:
    """Over frames with a visible target: the share whose IoU exceeds each threshold, averaged."""
    boxes, truth = np.asarray(boxes, float), np.asarray(truth, float)
    if boxes.shape != truth.shape:
        raise ValueError(f"boxes of shape {boxes.shape} do not match truth of shape {truth.shape}")
    return float(success_curve(iou(boxes, truth)[~np.isnan(truth).any(axis=1)]).mean())
