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
from .recording import Recording

_READ_AHEAD = 3  # frames


class VideoSource(NamedTuple):
    frames: Iterator[tuple[float, np.ndarray]]  # seconds into a recording, or a live frame's capture time
    fps: float
    path: Path | None = None  # None if live
    length: int = 0  # 0 if unknown
    files: tuple[Path, ...] = ()  # the video, or the images


@contextmanager
def open_source(name: int | str | os.PathLike[str]) -> Iterator[VideoSource]:
    """Open a video file, a folder of images, a camera index, a URL or a GStreamer pipeline.

    A recording gives every frame, decoded ahead on a thread; a live source gives the newest.
    A number is always a camera: write ./1 for a folder of that name.
    """
    if isinstance(name, int) or (isinstance(name, str) and _is_live(name.strip())):
        with LiveSource(str(name).strip()) as live:
            yield VideoSource(iter(live), live.fps)
    else:
        recording = Recording(name)
        with closing(_read_ahead(recording)) as frames:
            yield VideoSource(
                frames,
                recording.fps,
                recording.path,
                recording.length,
                tuple(recording.images or [recording.path]),
            )


def _is_live(name: str) -> bool:
    kind = live_kind(name)
    return kind == "camera" or (kind is not None and not os.path.exists(name))  # noqa: PTH110 (never raises)


def _read_ahead(recording: Recording) -> Generator[tuple[float, np.ndarray], None, None]:
    frames = iter(recording)
    with ThreadPoolExecutor(1) as decoder:
        coming = deque(decoder.submit(next, frames, None) for _ in range(_READ_AHEAD))
        while (item := coming.popleft().result()) is not None:
            coming.append(decoder.submit(next, frames, None))
            yield item
