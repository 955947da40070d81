"""Sources that show one object many times: video data sets, and re-identification crops."""

import math
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from siamedge.datasets import Sequence, read_dataset

from ..silhouette import PERSON_SIZE, person_mask
from ..sources import Label, Picture, Skips, Source, images_under, load, masked, without_excluded

_MIN_VISIBILITY = 0.6


def sequences_of(source: Source, skips: Skips) -> list[Sequence]:
    """The source's sequences that can be trained on."""
    sequences = read_dataset(source.path, lambda name: not source.excludes(name), training=True)
    root, kept = Path(source.path).expanduser().absolute(), []
    folders = {s: s.truth_file.parts[len(root.parts) : -1] for s in sequences}
    on_disk = [name for name in source.exclude if (root / name).is_dir()]  # their labels may be unreadable
    source.check_exclude([*on_disk, *(name for s in sequences for name in (s.name, *folders[s]))])
    for sequence in sequences:
        if source.excludes(sequence.name, *folders[sequence]):
            skips["excluded clips"] += 1
        elif sequence.fault:
            skips["clips whose frames cannot be placed"] += 1
        else:
            kept.append(sequence)
    return kept


def read_videos(source: Source, skips: Skips) -> Iterator[Picture]:
    for sequence in sequences_of(source, skips):
        if sequence.people:
            yield from _read_people(sequence, source, skips)
            continue
        visible = np.flatnonzero(np.isfinite(sequence.boxes).all(1))
        skips["frames without the target"] += len(sequence.boxes) - len(visible)
        spread = np.linspace(0, len(visible) - 1, min(source.frames_per_clip, len(visible)))
        chosen = set(visible[spread.astype(int)].tolist())
        if sequence.frame_paths is None:
            frames = ((index, frame) for index, frame in enumerate(sequence.frames()) if index in chosen)
        else:
            loaded = ((index, load(sequence.frame_paths[index], skips)) for index in sorted(chosen))
            frames = ((index, sequence.checked(frame)) for index, frame in loaded if frame is not None)
        for index, frame in frames:
            yield Picture(frame, [Label(tuple(sequence.boxes[index]))], sequence.name)


def _read_people(sequence: Sequence, source: Source, skips: Skips) -> Iterator[Picture]:
    """Each of MOTChallenge's pedestrians is one clip, of the frames in which most of them is in view."""
    people, paths = sequence.people, sequence.frame_paths
    assert people and paths
    in_view = people.counted & (people.visibility > _MIN_VISIBILITY)
    skips["people who are mostly hidden throughout"] += int((~in_view.any(1)).sum())
    for person, boxes, shown in zip(people.ids, people.boxes, in_view, strict=True):
        frames = np.flatnonzero(shown)
        for index in frames[:: math.ceil(len(frames) / source.frames_per_clip) or 1]:
            if (pixels := load(paths[index], skips)) is not None:
                yield Picture(pixels, [Label(tuple(boxes[index]))], f"{sequence.name}/{person}")


def read_reid(source: Source, skips: Skips) -> Iterator[Picture]:
    """Crops of standing people, named as in Market-1501: the identity comes before the first underscore."""
    root = Path(source.path)
    for name in without_excluded(source, images_under(root), skips):
        if (pixels := load(root / name, skips)) is None:
            continue
        if pixels.dtype != np.uint8:
            skips["crops that are not 8-bit"] += 1
            continue
        pixels = cv2.resize(pixels, PERSON_SIZE, interpolation=cv2.INTER_AREA)
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.ndim == 2 else pixels
        yield Picture(pixels, [masked(person_mask(pixels))], name.name.partition("_")[0])
