"""Whether a tracker admits to losing its target in each staged mishap, and has it again afterward.

A sequence's mishaps are kept end to end in one `Run`, as multi-start's runs are.
"""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from siamedge.benchmarks.metrics import HELD, OFF_TARGET, ON_TARGET, mean_or_none, mostly_at_end
from siamedge.benchmarks.trackers import TrackerMaker
from siamedge.datasets import Sequence
from siamedge.runtime.geometry import iou

from .following import SegmentRun, naming_frame, start_shifts
from .records import Run, Score
from .staging import BLACK, HIDDEN, LENGTH, RETURNED, UNRELATED, Stage, stage_mishaps

_KINDS = ("covered", "out_of_view", "dropout", "hot_object", "row_of_twins", "crossing_twin", "crosshair")


class _Outcome(NamedTuple):
    sequence: str
    mishap: str
    found: np.ndarray
    overlaps: np.ndarray

    @property
    def passed(self) -> bool:
        if self.mishap == "half_a_frame_away":
            return bool((self.found & (self.overlaps >= ON_TARGET))[RETURNED].any())
        if self.mishap == "unrelated_clip":
            return not self.found[UNRELATED.start :].any()
        return mostly_at_end(self.found & (self.overlaps > HELD))


def with_unrelated(sequences: list[Sequence]) -> list[Sequence]:
    """Pair each with the one half the data set away, since neighbors are often of one scene."""
    if len(sequences) == 1:
        return sequences
    return [
        replace(sequence, unrelated=sequences[(index + len(sequences) // 2) % len(sequences)])
        for index, sequence in enumerate(sequences)
    ]


def blank_run(sequence: Sequence) -> Run:
    mishaps = stage_mishaps(Stage(sequence))
    return Run.of_segments({name: range(len(mishap.truth)) for name, mishap in mishaps.items()})


def follow(
    sequence: Sequence, makers: list[TrackerMaker], starts: int = 1, gray: bool = False
) -> list[list[Run]]:
    """All mishaps advance together, so each frame is decoded once and staged once for all trackers."""
    stage, shifts = Stage(sequence, gray), start_shifts(sequence.name, starts)
    mishaps = stage_mishaps(stage)
    results = [[blank_run(sequence) for _ in shifts] for _ in makers]
    segments = {
        name: [
            SegmentRun(make(), run, name, mishap.truth[0] + shift)
            for make, runs in zip(makers, results, strict=True)
            for run, shift in zip(runs, shifts, strict=True)
        ]
        for name, mishap in mishaps.items()
    }
    for step, frame in enumerate(stage.frames()):
        for name, mishap in mishaps.items():
            if step < len(mishap.truth):
                shown = mishap.show(step, frame)
                with naming_frame(sequence, stage.indices[step]) as place:
                    for segment in segments[name]:
                        segment.step(shown, place)
    return results


def score(sequences: list[Sequence], results: list[list[Run]]) -> Score:
    """The headline weighs each kind of mishap equally, however many variants it has."""
    by_sequence = {s.name: _outcomes(s, runs) for s, runs in zip(sequences, results, strict=True)}
    outcomes = [outcome for own in by_sequence.values() for outcome in own]

    def found(kind: str, steps: range) -> float | None:
        flags = (outcome.found[steps.start : steps.stop] for outcome in _of_kind(outcomes, kind))
        return mean_or_none([flag for run in flags for flag in run])

    def passed(kind: str) -> float:
        return _passed(outcomes, kind)

    calm = _of_kind(outcomes, "undisturbed")
    flags, overlaps = (
        np.concatenate([getattr(one, name)[1:] for one in calm]) for name in ("found", "overlaps")
    )
    measures = {
        "held": _held(outcomes),
        "held_undisturbed": passed("undisturbed"),
        "wrongly_found_undisturbed": mean_or_none(overlaps[flags] < OFF_TARGET),
        "found_on_target_undisturbed": mean_or_none(flags[overlaps >= ON_TARGET]),
        "found_while_covered": found("covered", HIDDEN),
        "found_while_out_of_view": found("out_of_view", HIDDEN),
        "held_after_hiding": (passed("covered") + passed("out_of_view")) / 2,
        **{
            f"held_{kind}": passed(kind)
            for kind in (*_KINDS[:3], "dropout_halved", "dropout_doubled", "dropout_gray", *_KINDS[3:])
        },
        "found_on_black": found("half_a_frame_away", BLACK),
        "found_on_unrelated_clip": found("unrelated_clip", UNRELATED),
        "found_half_a_frame_away": passed("half_a_frame_away"),
    }
    failures: dict[str, list[str]] = defaultdict(list)
    for outcome in outcomes:
        if not outcome.passed:
            failures[outcome.mishap].append(outcome.sequence)
    return Score(
        measures,
        {name: _held(own) for name, own in by_sequence.items()},
        details={
            "failures": dict(failures),
            "short_sequences": [s.name for s in sequences if len(Stage(s).stretch) < LENGTH],
        },
    )


def _outcomes(sequence: Sequence, runs: list[Run]) -> list[_Outcome]:
    outcomes = []
    for name, mishap in stage_mishaps(Stage(sequence)).items():
        pieces = [mishap.truth] if mishap.wrapped is None else [mishap.truth, mishap.wrapped]
        for run in runs:
            assert run.found is not None
            rows = run.segments[name]
            outcomes.append(
                _Outcome(sequence.name, name, run.found[rows], iou(run.boxes[rows], pieces).max(0))
            )
    return outcomes


def _of_kind(outcomes: list[_Outcome], kind: str) -> list[_Outcome]:
    return [outcome for outcome in outcomes if outcome.mishap.startswith(kind)]


def _passed(outcomes: list[_Outcome], kind: str) -> float:
    return float(np.mean([outcome.passed for outcome in _of_kind(outcomes, kind)]))


def _held(outcomes: list[_Outcome]) -> float:
    return float(np.mean([_passed(outcomes, kind) for kind in _KINDS]))
