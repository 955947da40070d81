"""The CSV and the video of a tracking run. Both are usable however early the run stops."""

import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TextIO

import cv2

from .overlay import Step, draw
from .recording import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Recording, silence_opencv

# H.264 plays in more places, but pip's OpenCV cannot encode it.
_CODECS = {".mp4": ("avc1", "mp4v"), ".mov": ("avc1", "mp4v"), ".mkv": ("avc1", "mp4v"), ".avi": ("MJPG",)}
_MAX_BACKLOG = 4  # frames
_HEADER = "frame,time,id,found,score,x,y,w,h"


def check_outputs(csv: Path | None, video: Path | None, inputs: list[Path]) -> None:
    """Refuse paths that cannot be written, or whose writing would destroy something."""
    if csv and csv.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES:
        raise ValueError(f"{csv} is no name for a CSV file; a video is written with --video")
    if video and video.suffix.lower() not in _CODECS:
        raise ValueError(f"a video's name must end in {', '.join(_CODECS)}; received {video}")
    for path in filter(None, (csv, video)):
        if any(path.exists() and path.samefile(other) for other in inputs if other.exists()):
            raise ValueError(f"{path} is an input; writing it would destroy it")
        existing = next(place for place in (path, *path.absolute().parents) if place.exists())
        if existing.is_dir() == (existing == path) or not os.access(existing, os.W_OK):
            raise OSError(f"{path} cannot be written: it is a folder, or its place is not a writable folder")
    if csv and csv.is_file() and not _is_replaceable(csv):
        raise ValueError(f"{csv} holds something other than an earlier run's boxes; name another file")


def _is_replaceable(csv: Path) -> bool:
    """So that a slip such as `--out groundtruth.txt` costs nobody their labels."""
    with csv.open("rb") as stream:
        return stream.read(len(_HEADER)) in (b"", _HEADER.encode())


class CsvOutput:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        stream.write(f"{_HEADER}\n")

    def write(self, step: Step) -> None:
        rows = (
            f"{step.number},{step.seconds:.3f},{target_id},{found:d},{score:.3f},{x:.2f},{y:.2f},{w:.2f},{h:.2f}\n"
            for target_id, found, score, (x, y, w, h) in step.sightings
        )
        self._stream.write("".join(rows))
        self._stream.flush()


class VideoOutput:
    """Draws and encodes on a thread of its own."""

    def __init__(self, path: Path, fps: float, size: tuple[int, int]) -> None:
        silence_opencv()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._size, self._written = path, size, 0
        fps = round(min(fps, 1000), 2)  # MPEG-4 takes a time base of 16 bits
        for codec in _CODECS[path.suffix.lower()]:
            self._writer = cv2.VideoWriter(
                str(path.absolute()), cv2.CAP_FFMPEG, cv2.VideoWriter_fourcc(*codec), fps, size
            )
            if self._writer.isOpened():
                break
        else:
            raise OSError(f"OpenCV cannot write {path} at {size[0]}x{size[1]}; try a name that ends in .avi")
        self._encoder = ThreadPoolExecutor(1)
        self._backlog: deque[Future[None]] = deque()

    def write(self, step: Step) -> None:
        self._backlog.append(self._encoder.submit(self._encode, step))
        if len(self._backlog) > _MAX_BACKLOG:
            self._backlog.popleft().result()

    def close(self) -> None:
        self._encoder.shutdown()
        self._writer.release()
        for pending in self._backlog:
            pending.result()
        try:  # OpenCV reports no failed write
            is_whole = not self._written or Recording(self._path).length >= 0.99 * self._written - 1
        except ValueError:
            is_whole = False
        if not is_whole:
            raise OSError(f"{self._path} was not written whole; the disk may be full")

    def _encode(self, step: Step) -> None:
        picture = draw(step.frame, step.sightings)
        self._writer.write(picture if picture.shape[1::-1] == self._size else cv2.resize(picture, self._size))
        self._written += 1
