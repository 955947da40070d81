"""One target in one run of frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from siamedge.runtime.video.recording import IMAGE_SUFFIXES, list_files, read_frames, read_image

from .mot import People

Layout = Literal["plain", "otb", "uav123", "got10k", "lasot", "trackingnet", "vot", "mot"]

# What each data set's files, of truth and of results, call the first pixel.
ORIGIN: dict[Layout, int] = {"otb": 1, "uav123": 1, "lasot": 1, "mot": 1}


@dataclass(frozen=True, eq=False)
class Sequence:
    name: str
    layout: Layout
    boxes: np.ndarray  # (N, 4) zero-based x, y, w, h; NaN where the target is absent or unlabeled
    truth_file: Path
    source: Path | None  # a video or a folder of images; None where only the truth is at hand
    first_frame: int | None = None  # set where the sequence is only a part of its folder; zero-based
    polygons: np.ndarray | None = None  # (N, 4, 2), where the truth is rotated
    stated_size: tuple[int, int] | None = None  # width, height
    labeled: bool = True  # False in test sets that publish only the first box
    people: People | None = None  # MOTChallenge's many targets; `boxes` is then NaN throughout
    unrelated: "Sequence | None" = None  # another of the data set, for protocols that borrow its pictures

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def offset(self) -> np.ndarray:
        """Add this to a box to get the coordinates of the data set's own files."""
        return np.array([1.0, 1.0, 0.0, 0.0]) * ORIGIN.get(self.layout, 0)

    @cached_property
    def frame_paths(self) -> list[Path] | None:
        """The images, or None for a video."""
        if self.source is None or not self.source.exists():
            where = f" at {self.source}" if self.source else ""
            raise ValueError(f"{self.truth_file} has no video or images{where} to go with it")
        if not self.source.is_dir():
            return None
        paths = list_files(self.source, IMAGE_SUFFIXES)
        if self.first_frame is not None:
            paths = paths[self.first_frame :][: len(self)]
        self._check_count(len(paths))
        return paths

    @property
    def footage_files(self) -> list[Path]:
        """The images, or the video."""
        return self.frame_paths or list(filter(None, [self.source]))

    @cached_property
    def frame_size(self) -> tuple[int, int]:
        """Width and height."""
        if self.stated_size:
            return self.stated_size
        height, width = next(self.frames()).shape[:2]
        return width, height

    def frames(self) -> Iterator[np.ndarray]:
        """One frame for each box. A video of another length raises ValueError on reaching its end."""
        if self.frame_paths is not None:
            yield from map(read_image, self.frame_paths)
            return
        assert self.source is not None
        count = 0
        for count, frame in enumerate(read_frames(self.source), 1):
            if count <= len(self):
                yield frame
        self._check_count(count)

    def _check_count(self, frames: int) -> None:
        if frames != len(self):
            raise ValueError(f"{self.truth_file} has {len(self)} rows for {frames} frames in {self.source}")
