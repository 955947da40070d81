"""Multi-start evaluation: many short runs in each sequence, so that no single loss decides its score.

A sequence's runs are kept end to end in one `Run`, whose `frames` says which frame each row is.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice

import numpy as np

from siamedge.benchmarks.metrics import OFF_TARGET, ON_TARGET, OVERLAP_THRESHOLDS, mean_or_none, success_curve
from siamedge.benchmarks.trackers import TrackerMaker
from siamedge.datasets import Sequence
from siamedge.runtime.geometry import iou

from .following import SegmentRun, naming_frame, start_shifts, viewed_frames
from .records import STARTED, TRACKED, Run, Score
from .spool import Spool

START_EVERY = 100  # frames with a visible target
RUN_LENGTH = 300  # frames at most, with the start
_SCORE_BINS = 10


def plan(truth: np.ndarray) -> list[range]:
    """Return the frames of each run, in the order of their starts. Each goes toward the farther end."""
    visible = np.flatnonzero(~np.isnan(truth[:, 0])).tolist()
    return [
        max(range(start, len(truth)), range(start, -1, -1), key=len)[:RUN_LENGTH]
        for start in sorted({*visible[::START_EVERY], *visible[-1:]})
    ]


def blank_run(spans: list[range]) -> Run:
    return Run.of_segments({str(span[0]): span for span in spans})


def follow(
    sequence: Sequence,
    makers: list[TrackerMaker],
    starts: int = 1,
    gray: bool = False,
    length: int | None = None,
) -> list[list[Run]]:
    """For each maker, a `Run` for each shift of the start boxes. `length` cuts the sequence short.

    Each frame is decoded once. Forward runs take it as it comes; a backward run happens when its start
    comes, on the frames that were kept for it.
    """
    spans, shifts = plan(sequence.boxes[:length]), start_shifts(sequence.name, starts)
    results = [[blank_run(spans) for _ in shifts] for _ in makers]

    def segments(start: int) -> list[SegmentRun]:
        return [
            SegmentRun(make(), run, str(start), sequence.boxes[start] + shift)
            for make, runs in zip(makers, results, strict=True)
            for run, shift in zip(runs, shifts, strict=True)
        ]

    running: dict[int, list[SegmentRun]] = {}
    for number, index, frame in _schedule(spans, islice(viewed_frames(sequence, gray), length)):
        if index == spans[number][0]:
            running[number] = segments(index)
        with naming_frame(sequence, index) as place:
            for segment in running[number]:
                segment.step(frame, place)
        if index == spans[number][-1]:
            del running[number]
    return results


def _schedule(spans: list[range], frames: Iterator[np.ndarray]) -> Iterator[tuple[int, int, np.ndarray]]:
    """(run's number, frame's index, frame), with each run's frames in its own order."""
    waiting = dict(enumerate(spans))
    with ExitStack() as stack:
        spool = Spool(stack)
        for index, frame in enumerate(frames):
            current = {number: span for number, span in waiting.items() if index in span}
            backward = [span for span in current.values() if span.step < 0]
            spool.drop_before(min((span[-1] for span in backward), default=index))
            if backward:
                spool.put(index, frame)
            for number, span in current.items():
                if span.step > 0:
                    yield number, index, frame
                elif index == span[0]:
                    yield from ((number, earlier, spool.get(earlier)) for earlier in span)
                if index == max(span[0], span[-1]):
                    del waiting[number]


def score(sequences: list[Sequence], results: list[list[Run]]) -> Score:
    """Score the runs, pooled by sequence and then averaged. Only the AUC counts start frames."""
    curves, wrongly_found, found_on_target, updates = [], [], [], []
    for sequence, runs in zip(sequences, results, strict=True):
        truth = np.concatenate([sequence.boxes[run.frames] for run in runs])
        boxes, states, found, scores = (
            np.concatenate([getattr(run, name) for run in runs])
            for name in ("boxes", "states", "found", "confidence")
        )
        tracked = states == TRACKED
        overlaps = iou(np.where(tracked[:, None], boxes, truth), truth)
        curves.append(success_curve(overlaps[~np.isnan(truth[:, 0])]))
        overlaps, found, scores = overlaps[tracked], found[tracked], scores[tracked]
        wrongly_found.append(mean_or_none(overlaps[found] < OFF_TARGET))
        found_on_target.append(mean_or_none(found[overlaps >= ON_TARGET]))
        updates.append([scores, overlaps, found])
    return Score(
        {
            "auc": float(np.mean(curves)),
            "wrongly_found": mean_or_none([share for share in wrongly_found if share is not None]),
            "found_on_target": mean_or_none([share for share in found_on_target if share is not None]),
        },
        {sequence.name: curve.mean() for sequence, curve in zip(sequences, curves, strict=True)},
        {"success": (OVERLAP_THRESHOLDS, np.mean(curves, axis=0))},
        {
            "runs": sum(int(np.count_nonzero(runs[0].states == STARTED)) for runs in results),
            "frames": sum(len(runs[0].states) for runs in results),
            "calibration": _calibration(*np.concatenate(updates, axis=1)),
        },
    )


def _calibration(
    scores: np.ndarray, overlaps: np.ndarray, found: np.ndarray
) -> list[dict[str, float | None]]:
    """What became of the frames in each tenth of the score's range, over all sequences together."""
    bins = np.floor(scores * _SCORE_BINS).clip(0, _SCORE_BINS - 1)
    return [
        {
            "from": number / _SCORE_BINS,
            "to": (number + 1) / _SCORE_BINS,
            "frames": int(np.count_nonzero(inside)),
            "mean_score": mean_or_none(scores[inside]),
            "on_target": mean_or_none(overlaps[inside] >= ON_TARGET),
            "off_target": mean_or_none(overlaps[inside] < OFF_TARGET),
            "found": mean_or_none(found[inside]),
        }
        for number in range(_SCORE_BINS)
        for inside in [bins == number]
    ]
