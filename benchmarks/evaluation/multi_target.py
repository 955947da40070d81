"""Many people at once: each is added when first in plain view, and is never corrected or removed.

A sequence's people are kept end to end in one `Run`, each from that frame to the sequence's last.
"""

import time
from collections.abc import Callable

import numpy as np

from siamedge.benchmarks.metrics import OFF_TARGET, ON_TARGET, mean_or_none
from siamedge.benchmarks.trackers import ManyTracker
from siamedge.datasets import Sequence
from siamedge.datasets.mot import share_in_frame
from siamedge.runtime.geometry import iou

from .following import naming_frame, start_shifts, viewed_frames
from .records import TRACKED, Run, Score

_PLAIN, _VISIBLE = 0.8, 0.5  # shares of the box that can be seen
_INSIDE = 0.95  # of the box; labels often pass the frame's edge by a few pixels
_MERGED = 0.7  # IoU


def arrivals(sequence: Sequence) -> dict[int, int]:
    """The first frame of plain view, by the person's place in `sequence.people`. Some have none."""
    people = sequence.people
    assert people
    inside = share_in_frame(people.boxes, sequence.frame_size) >= _INSIDE
    plain = people.counted & inside & (people.visibility >= _PLAIN)
    return {person: int(frames.argmax()) for person, frames in enumerate(plain) if frames.any()}


def blank_run(sequence: Sequence) -> Run:
    assert sequence.people
    ids = sequence.people.ids
    return Run.of_segments(
        {str(ids[one]): range(first, len(sequence)) for one, first in arrivals(sequence).items()}
    )


def follow(
    sequence: Sequence, makers: list[Callable[[], ManyTracker]], starts: int = 1, gray: bool = False
) -> list[list[Run]]:
    shifts = start_shifts(sequence.name, starts)
    teams = [[_Crowd(make(), sequence, shift) for shift in shifts] for make in makers]
    for index, frame in enumerate(viewed_frames(sequence, gray)):
        with naming_frame(sequence, index):
            for team in teams:
                for crowd in team:
                    crowd.step(index, frame)
    return [[crowd.run for crowd in team] for team in teams]


class _Crowd:
    """One tracker on all of a sequence's people."""

    def __init__(self, tracker: ManyTracker, sequence: Sequence, shift: np.ndarray) -> None:
        assert sequence.people
        self.run, self._tracker = blank_run(sequence), tracker
        self._arrivals = [
            (first, rows.start, sequence.people.boxes[person, first] + shift)
            for (person, first), rows in zip(
                arrivals(sequence).items(), self.run.segments.values(), strict=True
            )
        ]
        self._offsets: dict[int, int] = {}  # by the tracker's id: from a frame's index to its row

    def step(self, index: int, frame: np.ndarray) -> None:
        run = self.run
        assert run.found is not None
        if self._offsets:
            began = time.perf_counter()
            reports = self._tracker.update(frame)
            seconds, scores = time.perf_counter() - began, self._tracker.scores
            for target_id, offset in self._offsets.items():
                run.found[offset + index], run.boxes[offset + index] = reports[target_id]
                run.confidence[offset + index] = scores[target_id]
            # In one row only, so that crowded frames do not count many times in the frame rate.
            run.seconds[offset + index] = seconds
        for first, row, box in self._arrivals:
            if first == index:
                run.boxes[row] = box
                self._offsets[self._tracker.add(frame, tuple(box.tolist()))] = row - index


def score(sequences: list[Sequence], results: list[list[Run]]) -> Score:
    """Each sequence's frames are pooled, and then the sequences averaged. Start frames are left out."""
    shares = {s.name: _shares(s, runs) for s, runs in zip(sequences, results, strict=True)}
    added = sum(len(runs[0].segments) for runs in results)
    return Score(
        {
            key: mean_or_none([share for own in shares.values() if (share := own[key]) is not None])
            for key in shares[sequences[0].name]
        },
        {name: own["followed"] or 0.0 for name, own in shares.items()},
        details={
            "people": added,
            "never_in_plain_view": sum(len(s.people.ids) for s in sequences if s.people) - added,
            "measures_by_sequence": shares,
        },
    )


def _shares(sequence: Sequence, runs: list[Run]) -> dict[str, float | None]:
    people, firsts = sequence.people, arrivals(sequence)
    assert people
    persons = np.repeat(list(firsts), [len(sequence) - first for first in firsts.values()])
    cells, tracked = (persons, runs[0].frames), runs[0].states == TRACKED
    boxes, found = np.array([run.boxes for run in runs]), np.array([run.found for run in runs]) & tracked
    overlaps = iou(boxes, people.boxes[cells])
    followed, labeled = found & (overlaps >= ON_TARGET), tracked & people.counted[cells]
    merged = [
        (np.triu(iou(shown[:, None], shown), 1) > _MERGED).any()
        for index in range(min(firsts.values()) + 1, len(sequence))
        for own_boxes, own_found in zip(boxes, found, strict=True)
        for shown in [own_boxes[own_found & (runs[0].frames == index)]]
    ]
    return {
        "followed": mean_or_none(followed[:, labeled & (people.visibility[cells] >= _VISIBLE)].ravel()),
        "wrongly_found": mean_or_none(overlaps[found] < OFF_TARGET),
        "merged": mean_or_none(merged),
        "followed_hidden_too": mean_or_none(followed[:, labeled].ravel()),
    }
