"""Choose sequences and a protocol, and score a folder of results."""

import logging
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from siamedge.datasets import Sequence

from .multi_target import arrivals
from .protocols import PROCEDURES
from .records import TRACKED, Protocol, Score
from .result_files import read_results

_log = logging.getLogger(__name__)


def matches(name: str, patterns: list[str]) -> bool:
    """Whether the name is among these names or wildcards; with none given, any is."""
    return any(name == pattern or fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns or ["*"])


def select(sequences: list[Sequence], patterns: list[str]) -> list[Sequence]:
    """Return the sequences that match any of the names or wildcards; with none given, all of them."""
    names: set[str] = set()
    for pattern in patterns or ["*"]:
        chosen = {
            s.name for s in sequences if matches(s.name, [pattern]) or matches(_video_name(s), [pattern])
        }
        if not chosen:
            raise ValueError(f"no sequence is named {pattern!r}; the first is {sequences[0].name}")
        names |= chosen
    return [sequence for sequence in sequences if sequence.name in names]


def _video_name(sequence: Sequence) -> str:
    """NAME, of a sequence NAME-ID that is one of a video's several targets."""
    is_one_of_many = sequence.layout in ("mot", "cvat") and not sequence.people
    return sequence.name.rpartition("-")[0] if is_one_of_many else sequence.name


def with_frames(sequences: list[Sequence]) -> list[Sequence]:
    """Leave out, with a warning, those whose frames cannot be placed. If that is all of them, raise ValueError."""
    if not (sound := [sequence for sequence in sequences if not sequence.fault]):
        raise ValueError(sequences[0].fault)
    for sequence in sequences:
        if sequence.fault:
            _log.warning("left out %s: %s", sequence.name, sequence.fault)
    return sound


def check_starts(sequences: list[Sequence], protocol: Protocol) -> None:
    """Raise ValueError unless each has a box where the protocol starts a tracker."""
    for sequence in sequences:
        if bool(sequence.people) != PROCEDURES[protocol].many_targets:
            raise ValueError(
                f"{sequence.truth_file} labels many people; name a --protocol to follow each one alone"
                if sequence.people
                else f"{sequence.truth_file} labels one target; multi-target needs MOTChallenge's gt/gt.txt and img1/"
            )
        if sequence.people:
            if not arrivals(sequence):
                raise ValueError(f"{sequence.truth_file} has nobody in plain view to start on")
            continue
        if PROCEDURES[protocol].needs_first_box and np.isnan(sequence.boxes[0]).any():
            raise ValueError(f"{sequence.truth_file} has no box in its first row, where tracking starts")
        if np.isnan(sequence.boxes).all():
            raise ValueError(f"{sequence.truth_file} has no box to start on")


def usual_protocol(sequences: list[Sequence]) -> Protocol:
    if all(sequence.people for sequence in sequences):
        return "multi-target"
    if any(sequence.layout != "vot" for sequence in sequences):
        return "ope"
    absent = np.concatenate([np.isnan(sequence.boxes[:, 0]) for sequence in sequences])
    return "long-term" if absent.mean() > 0.01 else "vot"


def score_folder(folder: Path, sequences: list[Sequence], protocol: Protocol) -> Score:
    """The protocol's measures, and `fps` where the folder holds times."""
    if unlabeled := [sequence for sequence in sequences if not sequence.labeled]:
        raise ValueError(f"{unlabeled[0].truth_file} holds only the first box: only its server can score it")
    results = read_results(folder, sequences, protocol)
    score = PROCEDURES[protocol].score(sequences, results)
    seconds = np.concatenate([run.seconds[1:][run.states[1:] == TRACKED] for runs in results for run in runs])
    seconds = seconds[seconds > 0]
    score.measures["fps"] = 1 / seconds.mean() if len(seconds) else None
    return score


def worst(score: Score, count: int = 5) -> list[str]:
    return sorted(score.by_sequence, key=score.by_sequence.__getitem__)[:count]
