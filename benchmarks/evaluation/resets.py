"""VOT's protocol up to 2019: a tracker that loses all overlap is started again five frames later."""

import re

import numpy as np

from siamedge.datasets import Sequence

from .overlap import overlaps_in_frame
from .records import FAILED, STARTED, TRACKED, Run, Score

BURN_IN = 10  # frames after a start that accuracy leaves out
_EAO_LENGTHS = {"2015": (108, 371), "2016": (108, 371), "2019": (46, 291)}
_VOT2018_LENGTHS = (100, 356)
_UNMARKED_MISSES = 10  # in a row; rasterized and exact overlap may disagree on a few


def score(sequences: list[Sequence], results: list[list[Run]]) -> Score:
    fragments: list[tuple[np.ndarray, bool, float]] = []
    by_sequence, failures, overlap_sum, overlap_count = {}, 0.0, 0.0, 0.0
    for sequence, runs in zip(sequences, results, strict=True):
        visible, weight, means = ~np.isnan(sequence.boxes[:, 0]), 1 / len(runs), []
        for run in runs:
            overlaps, counted = overlaps_in_frame(run, sequence), (run.states == TRACKED) & visible
            _check_failures_are_marked(run, counted & (overlaps == 0))
            starts = np.flatnonzero(run.states == STARTED)
            for start, end in zip(starts, [*starts[1:], len(overlaps)], strict=True):
                part = slice(start + 1, end)
                # As in VOT's toolkit, a failure too near the end for a restart leaves its fragment open.
                fragments.append((overlaps[part][visible[part]], end < len(overlaps), weight))
                counted[start : start + BURN_IN] = False
            failures += weight * np.count_nonzero(run.states == FAILED)
            overlap_sum += weight * overlaps[counted].sum()
            overlap_count += weight * counted.sum()
            means.append(overlaps[visible].mean())
        by_sequence[sequence.name] = float(np.mean(means))

    years = re.findall(r"vot[-_]?(20\d\d)", str(sequences[0].truth_file).lower())
    low, high = _EAO_LENGTHS.get(years[-1], _VOT2018_LENGTHS) if years else _VOT2018_LENGTHS
    lengths, curve = _expected_overlap(fragments, min(max(map(len, sequences)), 3 * high))
    typical = curve[(lengths >= low) & (lengths <= high)]
    measures = {
        "eao": typical.mean() if len(typical) else None,
        "accuracy": overlap_sum / overlap_count if overlap_count else None,
        "robustness": 100 * failures / sum(map(len, sequences)),
        "failures": failures,
    }
    return Score(measures, by_sequence, {"expected_overlap": (lengths, curve)})


def _check_failures_are_marked(run: Run, missed: np.ndarray) -> None:
    streaks = np.convolve(missed, np.ones(_UNMARKED_MISSES), "full")
    if len(ends := np.flatnonzero(streaks == _UNMARKED_MISSES)):
        raise ValueError(
            f"{run.origin} misses the target from row {ends[0] - _UNMARKED_MISSES + 2} with no reset: "
            "it holds one-pass results (use --protocol ope), or those of another sequence"
        )


def _expected_overlap(
    fragments: list[tuple[np.ndarray, bool, float]], longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Mean overlap against a sequence's length. A fragment that failed goes on at zero; others just end."""
    lengths = np.arange(2, longest + 1)  # counting the start frame, which has no overlap of its own
    totals, weights = np.zeros((2, len(lengths)))
    for overlaps, failed, weight in fragments:
        padded = np.pad(overlaps, (0, len(lengths) if failed else 0))[: len(lengths)]
        totals[: len(padded)] += weight * padded.cumsum() / np.arange(1, len(padded) + 1)
        weights[: len(padded)] += weight
    known = weights > 0
    return lengths[known], totals[known] / weights[known]
