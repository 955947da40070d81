"""What a run leaves behind, and what scoring makes of it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

Protocol = Literal["ope", "vot", "long-term", "multi-start", "mishaps", "multi-target"]

# VOT's files put one of the first three in place of a region.
SKIPPED, STARTED, FAILED, TRACKED = 0, 1, 2, -1


@dataclass
class Run:
    """One tracker's path through one sequence of N frames, from one start."""

    boxes: np.ndarray  # (N, 4) zero-based; NaN where there is none
    states: np.ndarray  # (N,)
    confidence: np.ndarray  # (N,); NaN where unknown
    seconds: np.ndarray  # (N,); NaN where unknown
    polygons: np.ndarray | None = None  # (N, 4, 2), from trackers that give rotated boxes
    origin: str = "the run"  # its file, for messages
    # Some protocols start many times in a sequence. They keep these segments end to end, so N counts their rows.
    segments: dict[str, slice] = field(default_factory=dict)  # each one's rows, by its name
    frames: np.ndarray | None = None  # (N,) the frame that each row is
    found: np.ndarray | None = None  # (N,) bool; with it, `confidence` is the score even of a lost target

    @classmethod
    def blank(cls, length: int) -> "Run":
        unknown = np.full(length, np.nan)
        return cls(np.full((length, 4), np.nan), np.full(length, SKIPPED), unknown, unknown.copy())

    @classmethod
    def of_segments(cls, spans: dict[str, range]) -> "Run":
        """A blank run, from each segment's name and frames."""
        edges = np.cumsum([0, *map(len, spans.values())]).tolist()
        run = cls.blank(edges[-1])
        run.segments = dict(zip(spans, map(slice, edges, edges[1:]), strict=True))
        run.frames, run.found = np.concatenate(list(spans.values())), np.zeros(edges[-1], bool)
        run.states[:] = TRACKED
        run.states[edges[:-1]] = STARTED
        return run


@dataclass
class Score:
    measures: dict[str, float | None]  # the first is the protocol's headline
    by_sequence: dict[str, float]  # higher is better
    curves: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # x and y
    details: dict[str, Any] = field(default_factory=dict)  # for JSON, but too much for the table
