"""The user's videos, frame folders and data sets as clips, and targets to follow in them."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from siamedge import Tracker
from siamedge.datasets import holds_labels, read_dataset
from siamedge.datasets.walk import subfolders
from siamedge.runtime.backends.base import Backend
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Box, iou
from siamedge.runtime.video.recording import (
    IMAGE_SUFFIXES,
    VIDEO_SUFFIXES,
    Recording,
    list_files,
    read_frames,
)

_THUMBNAIL = 256  # px
_TARGET_SIDES = (0.03, 0.4)  # of the frame's shorter side
_CANDIDATES = 4  # tried for each target that is wanted
_Item = TypeVar("_Item")


class Clip(NamedTuple):
    frames: Callable[[], Iterator[np.ndarray]]
    length: int  # 0 if unknown
    truth: np.ndarray | None = None  # (length, 4), NaN where there is no box

    def targets(
        self, backend: Backend, index: int, frame: np.ndarray, count: int, rng: np.random.Generator
    ) -> list[Box]:
        """Boxes to start on: this frame's label, if it is usable, and proposals for the rest."""
        x, y, w, h = (0, 0, 0, 0) if self.truth is None else self.truth[index].tolist()
        usable = min(w, h) >= 2 and 0 < x + w / 2 < frame.shape[1] and 0 < y + h / 2 < frame.shape[0]
        labeled: list[Box] = [(x, y, w, h)] if usable else []
        return labeled + _propose_targets(backend, frame, count - len(labeled), rng)


def find_clips(sources: Sequence[Path]) -> list[Clip]:
    clips = []
    for source in sources:
        if not (found := list(_clips_in(source))):
            raise ValueError(f"{source} holds no videos or images")
        clips += found
    return clips


def _clips_in(path: Path) -> Iterator[Clip]:
    if path.suffix in (".json", ".xml") or (path.is_dir() and holds_labels(path)):
        yield from (Clip(sequence.frames, len(sequence), sequence.boxes) for sequence in read_dataset(path))
        return
    if not path.is_dir() or list_files(path, IMAGE_SUFFIXES):
        yield Clip(partial(read_frames, path), Recording(path).length)
    if path.is_dir():
        for child in list_files(path, VIDEO_SUFFIXES) + subfolders(path):
            yield from _clips_in(child)


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """Return at most `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def _propose_targets(backend: Backend, frame: np.ndarray, count: int, rng: np.random.Generator) -> list[Box]:
    """Of boxes of many sizes around corners, those that the tracker is surest of. A blank frame has none."""
    described = describe_frame(frame)
    thumbnail = cv2.cvtColor(backend.crop(described, described.whole, _THUMBNAIL), cv2.COLOR_BGR2GRAY)
    corners = cv2.goodFeaturesToTrack(thumbnail, 8 * _CANDIDATES * count, 0.05, _THUMBNAIL / 32, blockSize=7)
    if corners is None:
        return []
    frame_size = np.array([described.width, described.height])
    tracker, ranked = Tracker(backend=backend), []
    for corner in rng.permutation(corners.reshape(-1, 2))[: _CANDIDATES * count]:
        side = frame_size.min() * math.exp(rng.uniform(*np.log(_TARGET_SIDES)))
        size = np.maximum(side * np.exp(rng.uniform(-0.4, 0.4, 2)), 4)
        box = [*((corner + 0.5) / _THUMBNAIL * frame_size - size / 2), *size]
        tracker.init(frame, box)
        settled = tracker.update(frame)[1]
        ranked.append((tracker.score * float(iou(box, settled)), settled))
    return [box for _, box in sorted(ranked, reverse=True)[:count]]
