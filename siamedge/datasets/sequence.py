"""One target in one run of frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

import numpy as np

from siamedge.runtime.video.recording import list_frames, read_frames, read_image

from .mot import People

Layout = Literal[
    "plain", "otb", "uav123", "got10k", "lasot", "trackingnet", "vot", "mot", "visdrone", "anti-uav", "cvat"
]

# What each data set's files, of truth and of results, call the first pixel.
ORIGIN: dict[Layout, int] = {"otb": 1, "uav123": 1, "lasot": 1, "mot": 1, "visdrone": 1}


@dataclass(frozen=True, eq=False)
class Sequence:
    name: str
    layout: Layout
    boxes: np.ndarray  # (N, 4) zero-based x, y, w, h; NaN where the target is absent or unlabeled
    truth_file: Path
    source: Path | None  # a video or a folder of images; None where only the truth is at hand
    first_frame: int | None = None  # set where the sequence is only a part of its source; zero-based
    polygons: np.ndarray | None = None  # (N, 4, 2), where the truth is rotated
    stated_size: tuple[int, int] | None = None  # width, height
    labeled: bool = True  # False in test sets that publish only the first box
    people: People | None = None  # MOTChallenge's many targets; `boxes` is then NaN throughout
    unrelated: "Sequence | None" = None  # another of the data set, for protocols that borrow its pictures
    step: int = 1  # of a part: source frames from one box to the next
    image_names: list[str] | None = None  # under `source`, where the truth names each frame
    flagged_absent: np.ndarray | None = None  # (N,) bool, where the labels tell absence from a missing box
    fault: str | None = None  # why its frames cannot be found; its results can still be scored

    def __len__(self) -> int:
        return len(self.boxes)

    @property
    def offset(self) -> np.ndarray:
        """Add this to a box to get the coordinates of the data set's own files."""
        return np.array([1.0, 1.0, 0.0, 0.0]) * ORIGIN.get(self.layout, 0)

    @property
    def absent(self) -> np.ndarray:
        """(N,) true where the target is not in view."""
        return np.isnan(self.boxes[:, 0]) if self.flagged_absent is None else self.flagged_absent

    @cached_property
    def frame_paths(self) -> list[Path] | None:
        """The images, or None for a video."""
        if self.fault:
            raise ValueError(self.fault)
        if self.source is None or not self.source.exists():
            where = f" at {self.source}" if self.source else ""
            raise ValueError(f"{self.truth_file} has no video or images{where} to go with it")
        if not self.source.is_dir():
            return None
        if self.image_names is not None:
            paths = [self.source / name for name in self.image_names]
            if missing := next((path for path in paths if not path.is_file()), None):
                raise ValueError(f"{self.truth_file} names {missing}, which is missing")
            return paths
        paths = list_frames(self.source)
        if self.first_frame is not None:
            paths = paths[self.first_frame :: self.step][: len(self)]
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
            yield from map(self.checked, map(read_image, self.frame_paths))
            return
        assert self.source is not None
        frames, count = read_frames(self.source), 0
        if self.first_frame is not None:
            frames = islice(islice(frames, self.first_frame, None, self.step), len(self))
        for count, frame in enumerate(frames, 1):
            if count <= len(self):
                yield self.checked(frame)
        self._check_count(count)

    def checked(self, frame: np.ndarray) -> np.ndarray:
        """Return the frame, or raise ValueError if it is not of the size that the labels state."""
        height, width = frame.shape[:2]
        if self.stated_size and self.stated_size != (width, height):
            raise ValueError(
                f"{self.name} was labeled on frames of {self.stated_size[0]}x{self.stated_size[1]}, but "
                f"{self.source} has {width}x{height}; the boxes would miss the target"
            )
        return frame

    def _check_count(self, frames: int) -> None:
        if frames != len(self):
            raise ValueError(f"{self.truth_file} has {len(self)} rows for {frames} frames in {self.source}")
