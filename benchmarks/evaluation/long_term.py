"""VOT's long-term protocol: the target comes and goes, and the tracker's confidence must tell when."""

import numpy as np

from siamedge.datasets import Sequence

from .overlap import overlaps_in_frame
from .records import Run, Score


def score(sequences: list[Sequence], results: list[list[Run]]) -> Score:
    """Return precision and recall, as means over sequences, at the threshold with the best F-score."""
    confidence = np.concatenate([run.confidence[_reported(run)] for runs in results for run in runs])
    thresholds = np.unique(
        np.quantile(confidence if len(confidence) else 0, np.linspace(0, 1, 101), method="lower")
    )
    curves = np.array(  # (sequences, 2, thresholds)
        [
            np.mean([_precision_and_recall(run, sequence, thresholds) for run in runs], axis=0)
            for sequence, runs in zip(sequences, results, strict=True)
        ]
    )
    precision, recall = curves.mean(axis=0)
    f_score = _f_score(precision, recall)
    best = f_score.argmax()
    return Score(
        {
            "f_score": f_score[best],
            "precision": precision[best],
            "recall": recall[best],
            "threshold": thresholds[best],
        },
        dict(zip((sequence.name for sequence in sequences), _f_score(*curves[..., best].T), strict=True)),
        {"precision_recall": (recall, precision)},
    )


def _reported(run: Run) -> np.ndarray:
    reported = ~np.isnan(run.confidence + run.boxes[:, 0])
    reported[0] = False
    return reported


def _precision_and_recall(run: Run, sequence: Sequence, thresholds: np.ndarray) -> np.ndarray:
    reported = _reported(run)
    confidence, overlaps = run.confidence[reported], overlaps_in_frame(run, sequence)[reported]
    order = np.argsort(-confidence)
    counts = np.searchsorted(-confidence[order], -thresholds, side="right")
    sums = np.append(0, overlaps[order].cumsum())[counts]
    visible = np.count_nonzero(~np.isnan(sequence.boxes[1:, 0]))
    return np.array([np.where(counts, sums / counts.clip(1), 1), sums / max(visible, 1)])


def _f_score(precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)
