"""A MOTChallenge sequence: with all its people, or as one sequence for each."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from siamedge.runtime.video.recording import IMAGE_SUFFIXES, list_files, read_image

from .documents import read_text
from .mot import read_people
from .sequence import Sequence

_MIN_VISIBILITY = 0.25  # under this, a person counts as absent
_START_VISIBILITY = 0.8

_log = logging.getLogger(__name__)


def read_mot(folder: Path) -> Sequence:
    info = folder / "seqinfo.ini"
    stated = dict(re.findall(r"(?m)^\s*(\w+)\s*=\s*(\S+)", read_text(info))) if info.is_file() else {}
    truth_file, source = folder / "gt" / "gt.txt", folder / stated.get("imDir", "img1")
    images = list_files(source, IMAGE_SUFFIXES) if source.is_dir() else []
    numbers = [int(image.stem) for image in images if image.stem.isdecimal()]
    if not images or len(set(numbers)) != len(images):
        raise ValueError(f"{truth_file} needs images in {source}, one for each frame and named by its number")
    height, width = read_image(images[0]).shape[:2]
    size = f"{stated.get('imWidth', width)}x{stated.get('imHeight', height)}"
    if size != f"{width}x{height}":
        raise ValueError(f"{info} states frames of {size}, but {images[0]} has {width}x{height}")
    people, boxes = read_people(truth_file, numbers, (width, height)), np.full((len(images), 4), np.nan)
    name = folder.resolve().name
    return Sequence(name, "mot", boxes, truth_file, source, stated_size=(width, height), people=people)


def single_targets(sequences: list[Sequence]) -> list[Sequence]:
    """The same sequences, with NAME-ID for each person in place of one that has many."""
    return [
        one for sequence in sequences for one in (_each_person(sequence) if sequence.people else [sequence])
    ]


def _each_person(sequence: Sequence) -> Iterator[Sequence]:
    """From the first frame that shows a person well to the last that shows them at all."""
    people, unseen = sequence.people, 0
    assert people
    for person, boxes, counted, visibility in zip(
        people.ids, people.boxes, people.counted, people.visibility, strict=True
    ):
        shown = counted & (visibility >= _MIN_VISIBILITY)
        starts = np.flatnonzero(counted & (visibility >= _START_VISIBILITY))
        if not len(starts) or starts[0] == (last := np.flatnonzero(shown)[-1]):
            unseen += 1
            continue
        own = np.where(shown[:, None], boxes, np.nan)[starts[0] : last + 1]
        name = f"{sequence.name}-{person}"
        yield replace(sequence, name=name, boxes=own, first_frame=int(starts[0]), people=None)
    if unseen:
        _log.warning("%s: left out %d people with no clear frame to start on", sequence.name, unseen)
