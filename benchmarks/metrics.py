"""Thresholds and measures that the protocols share."""

import numpy as np

OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)
OFF_TARGET, ON_TARGET = 0.1, 0.5  # IoU: under the first, and from the second up


def mean_or_none(values: np.ndarray | list) -> float | None:
    return float(np.mean(values)) if len(values) else None


def success_curve(overlaps: np.ndarray) -> np.ndarray:
    """Return the share of frames whose IoU exceeds each threshold."""
    return (overlaps[:, None] > OVERLAP_THRESHOLDS).mean(axis=0)
