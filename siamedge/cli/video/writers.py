"""The CSV and the video of a tracking run. Both are usable however early the run stops."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TextIO

import cv2

from siamedge.files import is_stream
from siamedge.outputs import Outputs
from siamedge.runtime.video.recording import IMAGE_SUFFIXES, VIDEO_SUFFIXES, Recording

from .overlay import TrackedFrame, draw

# H.264 plays in more places, but pip's OpenCV cannot encode it.
_CODECS = {".mp4": ("avc1", "mp4v"), ".mov": ("avc1", "mp4v"), ".mkv": ("avc1", "mp4v"), ".avi": ("MJPG",)}
_MAX_BACKLOG = 4  # frames
_HEADER = "frame,time,id,found,score,x,y,w,h"


def check_outputs(csv: Path | None, video: Path | None, outputs: Outputs) -> None:
    """Refuse paths that cannot be written, or whose writing would destroy something."""
    if csv and csv.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES:
        raise ValueError(f"{csv} is no name for a CSV file; a video is written with --video")
    if video and video.suffix.lower() not in _CODECS:
        raise ValueError(f"a video's name must end in {', '.join(_CODECS)}; received {video}")
    outputs.check(*filter(None, (csv, video)))


class CsvOutput:
    """Writes results as CSV rows, and calls `note` after each write."""

    def __init__(self, stream: TextIO, note: Callable[[], None] = lambda: None) -> None:
        self._stream, self._note = stream, note
        stream.write(f"{_HEADER}\n")

    def write(self, step: TrackedFrame) -> None:
        rows = (
            f"{step.number},{step.seconds:.3f},{target_id},{found:d},{score:.3f},{x:.2f},{y:.2f},{w:.2f},{h:.2f}\n"
            for target_id, found, score, (x, y, w, h) in step.results
        )
        self._stream.write("".join(rows))
        self._stream.flush()
        self._note()


class VideoOutput:
    """Draws and encodes on a thread of its own, which calls `note` after each frame."""

    def __init__(
        self, path: Path, fps: float, size: tuple[int, int], note: Callable[[], None] = lambda: None
    ) -> None:
        self._path, self._size, self._written, self._note = path, size, 0, note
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

    def write(self, step: TrackedFrame) -> None:
        self._backlog.append(self._encoder.submit(self._encode, step))
        if len(self._backlog) > _MAX_BACKLOG:
            self._backlog.popleft().result()

    def close(self) -> None:
        self._encoder.shutdown()
        self._writer.release()
        for pending in self._backlog:
            pending.result()
        if is_stream(self._path):
            return
        try:  # OpenCV reports no failed write
            is_whole = not self._written or Recording(self._path).length >= 0.99 * self._written - 1
        except ValueError:
            is_whole = False
        if not is_whole:
            raise OSError(f"{self._path} was not written whole; the disk may be full")

    def _encode(self, step: TrackedFrame) -> None:
        picture = draw(step.frame, step.results)
        self._writer.write(picture if picture.shape[1::-1] == self._size else cv2.resize(picture, self._size))
        self._written += 1
        self._note()
