"""Lead trackers through one sequence, all from one decode of each frame."""

import logging
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from siamedge.benchmarks.trackers import SingleTracker
from siamedge.datasets import Sequence
from siamedge.datasets.pixels import without_color

from .overlap import overlaps_in_frame
from .records import FAILED, STARTED, TRACKED, Protocol, Run

RESTART_DELAY = 5  # frames

_log = logging.getLogger(__name__)


def follow(
    sequence: Sequence, teams: list[list[SingleTracker]], protocol: Protocol, gray: bool = False
) -> list[list[Run]]:
    """Run trackers over a sequence. Each team holds one tracker's instances, one for each (shifted) start."""
    sequence_runs = [
        [
            _SequenceRun(tracker, sequence, protocol, shift)
            for tracker, shift in zip(team, start_shifts(sequence.name, len(team)), strict=True)
        ]
        for team in teams
    ]
    for index, frame in enumerate(viewed_frames(sequence, gray)):
        with naming_frame(sequence, index):
            for team in sequence_runs:
                for sequence_run in team:
                    sequence_run.step(index, frame)
    return [[sequence_run.run for sequence_run in team] for team in sequence_runs]


def viewed_frames(sequence: Sequence, gray: bool) -> Iterator[np.ndarray]:
    for frame in sequence.frames():
        yield without_color(frame) if gray and frame.ndim == 3 else frame


@contextmanager
def naming_frame(sequence: Sequence, index: int) -> Iterator[str]:
    place = f"{sequence.name}, frame {index + 1}"
    try:
        yield place
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def start_shifts(name: str, starts: int) -> np.ndarray:
    """(starts, 4) to add to the first box: under a pixel, and the same for every tracker."""
    shifts = np.zeros((starts, 4))
    if starts > 1:
        shifts[:, :2] = np.random.default_rng(zlib.crc32(name.encode())).uniform(-0.7, 0.7, (starts, 2))
    return shifts


class SegmentRun:
    """One tracker from one start. It fills in its rows of the sequence's `Run`, a row for each step."""

    def __init__(self, tracker: SingleTracker, run: Run, name: str, box: np.ndarray) -> None:
        self._tracker, self._run, self._row, self._started = tracker, run, run.segments[name].start, False
        run.boxes[self._row] = box

    def step(self, frame: np.ndarray, place: str) -> None:
        """Track one frame and record the result. `place` names the frame in a warning."""
        run, row, began = self._run, self._row, time.perf_counter()
        assert run.found is not None
        self._row += 1
        if run.states[row] == STARTED:
            self._start(frame, row, place)
        elif self._started:
            run.found[row], run.boxes[row] = self._tracker.update(frame)
            run.seconds[row], run.confidence[row] = time.perf_counter() - began, self._tracker.score

    def _start(self, frame: np.ndarray, row: int, place: str) -> None:
        try:
            self._tracker.init(frame, tuple(self._run.boxes[row].tolist()))
            self._started = True
        except ValueError as error:
            # Data sets have slivers where a target leaves. Only a bad first box points to bad labels.
            if not row:
                raise
            _log.warning("%s: %s; that run counts as missed", place, error)


class _SequenceRun:
    def __init__(
        self, tracker: SingleTracker, sequence: Sequence, protocol: Protocol, shift: np.ndarray
    ) -> None:
        self.tracker, self.sequence, self.resets, self.shift = tracker, sequence, protocol == "vot", shift
        self.run = Run.blank(len(sequence))
        self.next_start: int | None = 0  # None while tracking

    def step(self, index: int, frame: np.ndarray) -> None:
        run, visible, began = self.run, not np.isnan(self.sequence.boxes[index, 0]), time.perf_counter()
        if self.next_start is None:
            found, run.boxes[index] = self.tracker.update(frame)
            run.seconds[index] = time.perf_counter() - began
            run.states[index], run.confidence[index] = TRACKED, self.tracker.score if found else 0
            if (
                self.resets
                and visible
                and not overlaps_in_frame(run, self.sequence, slice(index, index + 1))[0]
            ):
                run.states[index], run.boxes[index], self.next_start = FAILED, np.nan, index + RESTART_DELAY
        elif index >= self.next_start and visible:
            run.boxes[index] = self._start_box(index) + self.shift
            self.tracker.init(frame, tuple(run.boxes[index].tolist()))
            run.seconds[index] = time.perf_counter() - began
            run.states[index], self.next_start = STARTED, None

    def _start_box(self, index: int) -> np.ndarray:
        """With resets, a rotated region starts the tracker on an upright box of the same area."""
        box = self.sequence.boxes[index]
        if not self.resets or self.sequence.polygons is None:
            return box
        xs, ys = self.sequence.polygons[index].T
        area = abs(xs @ np.roll(ys, 1) - ys @ np.roll(xs, 1)) / 2
        sides = box[2:] * np.sqrt(area / box[2:].prod())
        return np.concatenate([[xs.mean(), ys.mean()] - sides / 2, sides])
