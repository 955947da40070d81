"""Anti-UAV's measure: overlap where the drone is in view, and a point for saying so where it is not."""

import logging

import numpy as np

from siamedge.datasets import Sequence
from siamedge.runtime.geometry import iou

from .records import SKIPPED, Run

_PENALTY_WEIGHT, _PENALTY_POWER = 0.2, 0.3

_log = logging.getLogger(__name__)


def measures(sequences: list[Sequence], results: list[list[Run]]) -> dict[str, float]:
    """State accuracy, and the same less the challenge's penalty on missed frames. Means over sequences."""
    pairs = list(zip(sequences, results, strict=True))
    for sequence, runs in pairs:
        if (sequence.absent & np.isnan(runs[0].boxes[:, 0]) & (runs[0].states != SKIPPED)).any():
            _log.warning(
                "%s: Anti-UAV takes a lone 0 for absence; an empty box earns nothing", runs[0].origin
            )
            break
    plain, penalized = np.mean([np.mean([_of(run, one) for run in runs], 0) for one, runs in pairs], 0)
    return {"state_accuracy": plain, "state_accuracy_penalized": penalized}


def _of(run: Run, sequence: Sequence) -> tuple[float, float]:
    boxed = ~np.isnan(sequence.boxes[:, 0])  # a frame may be flagged as present and have no box
    overlaps = np.nan_to_num(iou(run.boxes, sequence.boxes))[boxed]
    accuracy = np.append(overlaps, run.states[sequence.absent] == SKIPPED).mean()
    return accuracy, accuracy - _PENALTY_WEIGHT * (overlaps <= 1e-5).mean() ** _PENALTY_POWER
