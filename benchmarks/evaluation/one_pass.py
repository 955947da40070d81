"""One-pass evaluation: start once, on the first box."""

import numpy as np

from siamedge.benchmarks.metrics import OVERLAP_THRESHOLDS, success_curve
from siamedge.datasets import Sequence
from siamedge.runtime.geometry import iou

from . import state_accuracy
from .records import Run, Score

PIXEL_THRESHOLDS = np.arange(51)
NORMALIZED_THRESHOLDS = np.linspace(0, 0.5, 51)

# Most data sets leave out frames that have no target. These are scored by OTB's toolkit or one made from it.
_OTB_RULES = ("otb", "uav123", "visdrone", "lasot")


def score(sequences: list[Sequence], results: list[list[Run]]) -> Score:
    pairs = list(zip(sequences, results, strict=True))
    curves = [np.mean([_curves(run, sequence) for run in runs], axis=0) for sequence, runs in pairs]
    edges = np.cumsum([len(OVERLAP_THRESHOLDS), len(PIXEL_THRESHOLDS)])
    success, precision, normalized = np.split(np.array(curves), edges, axis=1)
    pooled = np.concatenate([_got10k_overlaps(run, sequence) for sequence, runs in pairs for run in runs])
    is_anti_uav = all(sequence.layout == "anti-uav" for sequence in sequences)
    return Score(
        {
            "auc": success.mean(),
            "precision": precision[:, 20].mean(),
            "norm_precision": normalized[:, 20].mean(),
            "norm_precision_auc": normalized.mean(),
            "ao": pooled.mean() if len(pooled) else None,
            "sr50": (pooled > 0.5).mean() if len(pooled) else None,
            "sr75": (pooled > 0.75).mean() if len(pooled) else None,
            **(state_accuracy.measures(sequences, results) if is_anti_uav else {}),
        },
        {sequence.name: curve.mean() for sequence, curve in zip(sequences, success, strict=True)},
        {
            "success": (OVERLAP_THRESHOLDS, success.mean(axis=0)),
            "precision": (PIXEL_THRESHOLDS, precision.mean(axis=0)),
        },
    )


def _curves(run: Run, sequence: Sequence) -> np.ndarray:
    """The success, precision and normalized precision curves, end to end."""
    truth = sequence.boxes[: len(run.boxes)]
    boxes = _last_box_repeated(run, sequence) if sequence.layout in _OTB_RULES else run.boxes
    boxes = np.vstack([truth[:1], boxes[1:]])
    shifts = boxes[:, :2] - truth[:, :2] + (boxes[:, 2:] - truth[:, 2:]) / 2
    overlaps = iou(boxes, truth)
    errors = np.linalg.norm([shifts, shifts / truth[:, 2:]], axis=2)  # in pixels, and in target sizes

    absent = np.isnan(truth).any(axis=1)
    if sequence.layout in _OTB_RULES:
        absent |= (truth + sequence.offset <= 0).any(axis=1)
        overlaps[absent], errors[:, absent] = 0, 0  # a miss for success, and a hit for precision
        if sequence.layout == "lasot":
            errors[:, sequence.absent] = np.inf
    else:
        overlaps, errors = overlaps[~absent], errors[:, ~absent]
    precision = (errors[0, :, None] <= PIXEL_THRESHOLDS).mean(axis=0)
    normalized = (errors[1, :, None] <= NORMALIZED_THRESHOLDS).mean(axis=0)
    return np.concatenate([success_curve(overlaps), precision, normalized])


def _last_box_repeated(run: Run, sequence: Sequence) -> np.ndarray:
    """A row with no box takes the row before it, except where the truth's file has NaN, as only UAV123's do."""
    repeats = np.isnan(run.boxes[:, 0])
    if sequence.layout == "uav123":
        repeats &= ~sequence.absent
    return run.boxes[np.maximum.accumulate(np.where(repeats, 0, np.arange(len(repeats))))]


def _got10k_overlaps(run: Run, sequence: Sequence) -> np.ndarray:
    """IoU in the frames after the first that show the target."""
    both = np.array([run.boxes[1:], sequence.boxes[1 : len(run.boxes)]])
    if sequence.layout == "got10k":  # its toolkit pushes a box into the frame, then trims it
        both[..., :2] = both[..., :2].clip(0, sequence.frame_size)
        both[..., 2:] = both[..., 2:].clip(0, sequence.frame_size - both[..., :2])
    return iou(*both)[~np.isnan(both[1]).any(axis=1)]
