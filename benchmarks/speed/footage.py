"""Frames to time on, decoded beforehand: the bundled clip, and stills with targets of set sizes."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.geometry import Box
from siamedge.runtime.video import read_frames

_CLIP_FRAMES = 30
_COPIES = 3  # of each still, so that the pixels come from more than one place in memory
_STILLS = {  # width and height; then each target's x, y and side
    (854, 480): {"480p": (387, 200, 80)},
    (3840, 2160): {
        "4K": (1880, 1040, 80),
        "4K corner": (0, 0, 80),
        "4K 10 px": (900, 1500, 10),
        "4K 1000 px": (2600, 580, 1000),
    },
}


class Footage(NamedTuple):
    frames: list[np.ndarray]
    box: Box  # in the first frame

    def endless(self) -> Iterator[np.ndarray]:
        """The frames after the first, forwards then backwards, so that the target never jumps."""
        return itertools.cycle(self.frames[1:] + self.frames[-2::-1])


def clip() -> Footage:
    return Footage(list(itertools.islice(read_frames(DEMO_CLIP), _CLIP_FRAMES)), DEMO_BOX)


def stills(footage: Footage) -> dict[str, Footage]:
    """Return synthetic scenes by name, with the target cut from `footage` and pasted on its grass."""
    frame = footage.frames[0]
    left, top, width, height = map(round, footage.box)
    target, grass = frame[top : top + height, left : left + width], frame[-200:, 200:440]
    scenes: dict[str, Footage] = {}
    for size, targets in _STILLS.items():
        still = cv2.resize(grass, size)
        for x, y, side in targets.values():
            still[y : y + side, x : x + side] = cv2.resize(target, (side, side), interpolation=cv2.INTER_AREA)
        copies = [still.copy() for _ in range(_COPIES)]
        scenes |= {name: Footage(copies, (x, y, side, side)) for name, (x, y, side) in targets.items()}
    return scenes
