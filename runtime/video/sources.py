"""Open whatever a user names as video."""

import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .live import LiveSource, live_kind
from .recording import NumberedFrame, Recording

_READ_AHEAD = 3  # frames


class VideoSource(NamedTuple):
    numbered: Iterator[NumberedFrame]  # a live source's frames are numbered as they are taken
    fps: float
    path: Path | None = None  # None if live
    length: int = 0  # 0 if unknown
    files: tuple[Path, ...] = ()  # the video, or the images
    is_timed: bool = True  # False for images whose rate is only assumed

    @property
    def frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """The frames not yet taken, each after its seconds into a recording or its live capture time."""
        return ((seconds, frame) for _, seconds, frame in self.numbered)


@contextmanager
def open_source(name: int | str | os.PathLike[str]) -> Iterator[VideoSource]:
    """Open a video file, a folder of images, a camera index, a URL or a GStreamer pipeline.

    A recording gives every sound frame, decoded ahead on a thread; a live source gives the newest.
    A number is always a camera: write ./1 for a folder of that name.
    """
    if isinstance(name, int) or (isinstance(name, str) and _is_live(name.strip())):
        with LiveSource(str(name).strip()) as live:
            yield VideoSource((NumberedFrame(number, *item) for number, item in enumerate(live)), live.fps)
    else:
        recording = Recording(name)
        with closing(_read_ahead(recording)) as frames:
            yield VideoSource(
                frames,
                recording.fps,
                recording.path,
                recording.length,
                tuple(recording.images or [recording.path]),
                recording.is_timed,
            )


def _is_live(name: str) -> bool:
    kind = live_kind(name)
    return kind == "camera" or (kind is not None and not os.path.exists(name))  # noqa: PTH110 (never raises)


def _read_ahead(recording: Recording) -> Generator[NumberedFrame, None, None]:
    with closing(recording.numbered()) as frames, ThreadPoolExecutor(1) as decoder:
        coming = deque(decoder.submit(next, frames, None) for _ in range(_READ_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(decoder.submit(next, frames, None))
            yield item
