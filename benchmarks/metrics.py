"""Thresholds and measures that the protocols share."""

import numpy as np

OVERLAP_THRESHOLDS = np.linspace(0, 1, 21)
OFF_TARGET, ON_TARGET = 0.1, 0.5  # IoU: under the first, and from the second up
HELD = 0.3  # IoU: over this, a box is still on its target after a mishap
_END = 10  # frames


def mean_or_none(values: np.ndarray | list) -> float | None:
    return float(np.mean(values)) if len(values) else None


def mostly_at_end(flags: np.ndarray) -> bool:
    """Whether something holds in most of a run's last frames."""
    return bool(flags[-_END:].mean() > 0.5)


def success_curve(overlaps: np.ndarray) -> np.ndarray:
    """Return the share of frames whose IoU exceeds each threshold."""
    return (overlaps[:, None] > OVERLAP_THRESHOLDS).mean(axis=0)
