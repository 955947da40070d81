"""Each protocol's way of leading trackers through a sequence, and of scoring what they did."""

from collections.abc import Callable
from typing import Any, NamedTuple

from siamedge.benchmarks.trackers import TrackerMaker
from siamedge.datasets import Sequence

from . import following, long_term, mishaps, multi_start, multi_target, one_pass, resets
from .records import Protocol, Run, Score

# (sequence, a maker for each tracker, starts, gray) to each tracker's runs
Follower = Callable[[Sequence, list[Callable[[], Any]], int, bool], list[list[Run]]]


class Procedure(NamedTuple):
    follow: Follower
    score: Callable[[list[Sequence], list[list[Run]]], Score]
    curves: tuple[str, ...]  # the names of those in its Score
    needs_first_box: bool = True
    many_targets: bool = False  # whether its makers give a `ManyTracker`, rather than a `SingleTracker`


def _from_first_frame(protocol: Protocol) -> Follower:
    def follow(sequence: Sequence, makers: list[TrackerMaker], starts: int, gray: bool) -> list[list[Run]]:
        return following.follow(
            sequence, [[make() for _ in range(starts)] for make in makers], protocol, gray
        )

    return follow


PROCEDURES: dict[Protocol, Procedure] = {
    "ope": Procedure(_from_first_frame("ope"), one_pass.score, ("success", "precision")),
    "vot": Procedure(_from_first_frame("vot"), resets.score, ("expected_overlap",)),
    "long-term": Procedure(_from_first_frame("long-term"), long_term.score, ("precision_recall",)),
    "multi-start": Procedure(multi_start.follow, multi_start.score, ("success",), needs_first_box=False),
    "mishaps": Procedure(mishaps.follow, mishaps.score, (), needs_first_box=False),
    "multi-target": Procedure(
        multi_target.follow, multi_target.score, (), needs_first_box=False, many_targets=True
    ),
}
