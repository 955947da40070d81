"""The CSV and the video of a tracking run. Both are usable however early the run stops."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TextIO

import av
import cv2
from av.video.reformatter import VideoReformatter

from siamedge.files import is_stream
from siamedge.outputs import Outputs
from siamedge.runtime.video.recording import IMAGE_SUFFIXES, VIDEO_SUFFIXES

from .overlay import TrackedFrame, draw

_FORMATS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
# Without B-frames, a frame is stored when it is shown, which keeps uneven times exact.
_H264 = {"preset": "superfast", "crf": "21", "bf": "0", "colorspace": "smpte170m", "color_range": "tv"}
_MJPEG = {"qmin": "3", "qmax": "3"}
_TIME_BASE = Fraction(1, 90_000)
_MAX_BACKLOG = 4  # frames
_HEADER = "frame,time,id,found,score,x,y,w,h"


def check_outputs(csv: Path | None, video: Path | None, outputs: Outputs) -> None:
    """Refuse paths that cannot be written, or whose writing would destroy something."""
    if csv and csv.suffix.lower() in VIDEO_SUFFIXES | IMAGE_SUFFIXES:
        raise ValueError(f"{csv} is no name for a CSV file; a video is written with --video")
    if video and video.suffix.lower() not in _FORMATS:
        raise ValueError(f"a video's name must end in {', '.join(_FORMATS)}; received {video}")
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
    """Draws and encodes on a thread of its own, which calls `note` after each frame.

    H.264 keeps each frame's time. AVI has no times, and holds Motion JPEG at `fps`.
    """

    def __init__(
        self, path: Path, fps: float, size: tuple[int, int], note: Callable[[], None] = lambda: None
    ) -> None:
        self._path, self._size, self._note = path, size, note
        kind, rate = (
            _FORMATS[path.suffix.lower()],
            Fraction(min(max(fps, 0.01), 1000)).limit_denominator(1001),
        )
        # A browser starts to play once it has the index. A pipe cannot be rewound to put that first.
        layout = "frag_keyframe+empty_moov" if is_stream(path) else "faststart"
        options = {"movflags": layout} if kind in ("mp4", "mov") else {}
        self._container = av.open(str(path.absolute()), "w", kind, container_options=options)
        self._keeps_times = kind != "avi"
        if self._keeps_times:
            self._stream = self._container.add_stream("libx264", rate, dict(_H264))
        else:
            self._stream = self._container.add_stream("mjpeg", rate, dict(_MJPEG))
        codec = self._stream.codec_context
        codec.pix_fmt = "yuv420p" if self._keeps_times else "yuvj420p"
        codec.width, codec.height = (side + side % 2 for side in size)  # as 4:2:0 needs
        codec.time_base = self._time_base = _TIME_BASE if self._keeps_times else 1 / rate
        codec.thread_type = "AUTO"
        self._duration = round(1 / rate / self._time_base)
        self._start: float | None = None
        self._pts, self._failed = -1, False
        self._reformatter = VideoReformatter()
        self._encoder = ThreadPoolExecutor(1)
        self._backlog: deque[Future[None]] = deque()

    def write(self, step: TrackedFrame) -> None:
        self._backlog.append(self._encoder.submit(self._encode, step))
        if len(self._backlog) > _MAX_BACKLOG:
            with self._naming_errors():
                self._backlog.popleft().result()

    def close(self) -> None:
        self._encoder.shutdown()
        with self._naming_errors(), closing(self._container):
            for pending in self._backlog:
                pending.result()
            self._mux(None)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise OSError(f"{self._path} was not written whole: {error.strerror}") from None

    def _encode(self, step: TrackedFrame) -> None:
        picture, (width, height) = draw(step.frame, step.results), self._size
        if picture.shape[1::-1] != self._size:
            picture = cv2.resize(picture, self._size)
        if width % 2 or height % 2:
            picture = cv2.copyMakeBorder(picture, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        frame = av.VideoFrame.from_ndarray(picture, "bgr24")
        frame = self._reformatter.reformat(frame, format=self._stream.codec_context.pix_fmt)
        self._start = step.seconds if self._start is None else self._start
        due = round((step.seconds - self._start) / self._time_base) if self._keeps_times else 0
        self._pts = max(due, self._pts + 1)
        frame.pts, frame.time_base = self._pts, self._time_base
        self._mux(frame)
        self._note()

    def _mux(self, frame: av.VideoFrame | None) -> None:
        if self._failed:  # PyAV 17 crashes on a write after one that failed
            return
        self._failed = True
        for packet in self._stream.encode(frame):
            packet.duration = self._duration  # without one, players leave the last frame out
            self._container.mux(packet)
        self._failed = False
