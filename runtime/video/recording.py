"""Frames from a video file or a folder of images: every sound one, in order, and a count of the rest."""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files, list_frames, natural_order, times_in_names
from .images import DamagedImageError, read_image

__all__ = [
    "IMAGE_SUFFIXES",
    "VIDEO_SUFFIXES",
    "NumberedFrame",
    "Recording",
    "list_files",
    "list_frames",
    "natural_order",
    "read_frames",
    "read_image",
]

_log = logging.getLogger(__name__)


class NumberedFrame(NamedTuple):
    number: int  # of frames before it, damaged ones included
    seconds: float
    frame: np.ndarray


class Recording:
    """A video file or a folder of images. Iterating gives (seconds from the start, frame).

    Frames that cannot be decoded are skipped, counted in `damaged`, and logged at the end.
    """

    def __init__(self, path: str | os.PathLike[str], folder_fps: float = 30.0) -> None:
        self.path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises on ~draft.mp4)
        self.images = list_frames(self.path) if self.path.is_dir() else []
        if self.path.suffix.lower() in (".tif", ".tiff") and self.path.is_file():
            self.images = [self.path]  # FFmpeg would drop the later pages of a stack without a word
        self._times = times_in_names(self.images)
        self.fps = 1 / float(np.median(np.diff(self._times))) if self._times else folder_fps
        self.length = len(self.images)  # of a video: what its header claims, or 0
        self.is_timed = bool(self._times) or not self.images  # False where `folder_fps` is assumed
        self.damaged = 0
        if self.images:
            return
        if self.path.is_dir():
            videos = list_files(self.path, VIDEO_SUFFIXES)
            advice = f"; for a video, name its file: {videos[0]}" if videos else ""
            raise ValueError(f"{self.path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}){advice}")
        from .video_file import VideoFile  # so that cameras and folders work without PyAV

        self._video = VideoFile(self.path, folder_fps)
        self.fps, self.length = self._video.fps, self._video.length

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        return ((seconds, frame) for _, seconds, frame in self.numbered())

    def numbered(self) -> Generator[NumberedFrame, None, None]:
        """The sound frames, with their places in the recording."""
        taken, first_damaged = 0, None
        for number, seconds, frame in self._read_images() if self.images else self._video:
            if number > taken and first_damaged is None:
                first_damaged = taken
            self.damaged, taken = number - taken, taken + 1
            yield NumberedFrame(number, seconds, frame)
        if not taken:
            raise DamagedImageError(self.images[0])
        total = len(self.images) or self._video.count
        self.damaged = total - taken
        if self.damaged:
            first = taken if first_damaged is None else first_damaged
            _log.warning(
                "%s: read %d of %d frames; %d could not be decoded, the first being %s",
                *(self.path, taken, total, self.damaged),
                self.images[first].name if self.images else f"frame {first}",
            )

    def _read_images(self) -> Iterator[tuple[int, float, np.ndarray]]:
        for number, path in enumerate(self.images):
            with suppress(DamagedImageError):
                yield number, self._times[number] if self._times else number / self.fps, read_image(path)


def read_frames(path: str | os.PathLike[str]) -> Iterator[np.ndarray]:
    """Yield the frames of a video file or a folder of images: uint8 BGR, or uint16 for thermal counts.

    The next sound frame, or else the last, stands in for a damaged one, so that labels stay with their frames.
    """
    return _without_gaps(Recording(path))


def _without_gaps(recording: Recording) -> Iterator[np.ndarray]:
    given = taken = 0
    for number, _, frame in recording.numbered():
        yield from (frame.copy() for _ in range(number - given))
        yield frame
        given, taken = number + 1, taken + 1
    yield from (frame.copy() for _ in range(taken + recording.damaged - given))
