"""Cameras, network streams and GStreamer pipelines: always the newest frame, and reconnected after a drop."""

import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import ContextDecorator
from typing import Any, Literal

import cv2
import numpy as np

_RETRY_SECONDS = 0.5
_MAX_JITTER = 0.5  # s; a source's clock that falls further behind has stalled or restarted
_GRAY_16_BIT = {b"Y1\x00\x10", b"\x10\x001Y", b"Y16 "}  # FFmpeg's two byte orders, and V4L2's name
_DECODER_THREADS = 2  # each one past the first delays the picture by a frame
_APPSINK = " ! videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1 sync=false"
# Debian 12's OpenCV 4.6 has GStreamer, but will not open a pipeline that is given a timeout.
_GSTREAMER_TIMEOUTS = (cv2.getVersionMajor(), cv2.getVersionMinor()) >= (4, 8)
_URL = re.compile(r"([a-z][a-z0-9+]*):/+", re.IGNORECASE)

_log = logging.getLogger(__name__)


class _QuietOpenCV(ContextDecorator):
    """Silences OpenCV while any source connects, since its log quotes URLs with their passwords."""

    _logging: Any = getattr(cv2.utils, "logging", cv2)  # OpenCV 4.8 has these functions at the top level
    _lock, _users, _level = threading.Lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._level = self._logging.getLogLevel()
                self._logging.setLogLevel(self._level if "OPENCV_LOG_LEVEL" in os.environ else 0)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._logging.setLogLevel(self._level)


def live_kind(source: int | str) -> Literal["camera", "pipeline", "stream"] | None:
    text = str(source)
    if re.fullmatch(r"[0-9]{1,4}|/dev/(video[0-9]+|v4l/.+)", text):
        return "camera"
    if re.match(r"\w+(\s.*!|!\s*\w|\s+[\w-]+=)", text, re.DOTALL):
        return "pipeline"
    # The second pattern is a mistyped URL, whose password must not be echoed as a missing file's name.
    return (
        "stream"
        if re.match(r"\w\w+://|rtsps?:", text, re.IGNORECASE) or re.search(r"\w\w:.*@", text)
        else None
    )


def check_local(name: str) -> None:
    """Refuse a URL or a pipeline in place of a path, without repeating it: it may hold a password."""
    kind = live_kind(name)
    is_remote = kind == "stream" or (kind == "pipeline" and "=" in name and "!" in name)
    if is_remote and not os.path.exists(name):  # noqa: PTH110 (never raises)
        raise ValueError(f"expected a local path; received a {'URL' if kind == 'stream' else kind}")


def public_name(source: int | str) -> str:
    """A name that is safe to print. Cameras take passwords in any part of a URL, so only its host is kept."""
    text, kind = str(source), live_kind(source)
    if kind == "camera":
        return f"camera {text}"
    if kind == "pipeline":
        return f"the {re.split(r'[^a-zA-Z0-9_]', text)[0]} pipeline"
    if not (scheme := _URL.match(text)):
        return "the stream"
    credentials, _, rest = text[scheme.end() :].rpartition("@")
    host = re.match(r"([\w.-]+|\[[\w:]+\])(:\d+)?(?=[/?]|$)", rest)
    is_certain = host is not None and not re.search(r"[/?]", credentials)
    return f"{scheme[1]}://{host[0] if host and is_certain else '...'}"


def _keep_16_bits(capture: cv2.VideoCapture) -> None:
    """Stop OpenCV from flattening a thermal source's narrow range of counts to 8 bits."""
    codes = (int(capture.get(key)) % 2**32 for key in (cv2.CAP_PROP_CODEC_PIXEL_FORMAT, cv2.CAP_PROP_FOURCC))
    if _GRAY_16_BIT.intersection(code.to_bytes(4, "little") for code in codes):
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)


class CaptureClock:
    """Unix times for live frames: spaced as the source stamped them, and never decreasing or after arrival."""

    def __init__(self) -> None:
        self._epoch = time.time() - time.monotonic()  # so that setting the system's clock moves nothing
        self._last: tuple[float, float | None] = (-np.inf, None)

    def place(self, arrival: float, stamp: float | None) -> float:
        """`arrival` is on the monotonic clock, and `stamp` on the source's, both in seconds."""
        (before, stamp_before), taken = self._last, arrival
        if stamp is not None and stamp_before is not None and stamp > stamp_before:
            stated = before + stamp - stamp_before
            taken = stated if 0 < arrival - stated < _MAX_JITTER else arrival
        self._last = taken, stamp
        return self._epoch + taken


class LiveSource:
    """A camera index or device, a URL, or a GStreamer pipeline, drained by a thread so that no frame queues.

    Iterating gives (capture time, frame) until `close`, waiting through drops. The time is a Unix time
    that never decreases. A source that cannot be opened at first raises OSError.
    """

    def __init__(self, source: int | str, timeout: float = 5.0) -> None:
        self.name = public_name(source)
        self._source, self._kind, self._timeout = source, live_kind(source), timeout
        self._clock = CaptureClock()
        # Other sources may have no clock, and FFmpeg then makes stamps up at 25 FPS.
        self._is_stamped = self._kind == "camera" or str(source).lower().startswith(("rtsp", "rtmp", "srt"))
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._newest: tuple[float, np.ndarray] | None = None
        if self._kind == "pipeline" and not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise OSError(
                "this OpenCV was built without GStreamer, as all of pip's are; "
                "use JetPack's or your distribution's, or give a camera index or a URL"
            )
        capture = self._connect()
        if capture is None:
            advice = "is plugged in and free" if self._kind == "camera" else "is right, credentials included"
            raise OSError(f"no video from {self.name}; check that it {advice}")
        if objection := self._objection(capture):
            capture.release()
            raise ValueError(f"{self.name} {objection}")
        self.fps = fps if 0 < (fps := capture.get(cv2.CAP_PROP_FPS)) <= 1000 else 30.0
        self._thread = threading.Thread(target=self._drain, args=(capture,), daemon=True)
        self._thread.start()

    def read(self, timeout: float | None = None) -> tuple[float, np.ndarray] | None:
        """The newest unread frame, with its capture time. None once closed, or after `timeout` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._closed.is_set(), timeout)
            newest, self._newest = self._newest, None
            return None if self._closed.is_set() else newest

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        return iter(self.read, None)

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        self._thread.join(2 * self._timeout)

    def __enter__(self) -> "LiveSource":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @_QuietOpenCV()
    def _connect(self) -> cv2.VideoCapture | None:
        """A capture that has delivered its first frame, or None."""
        text, milliseconds = str(self._source), int(self._timeout * 1000)
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, milliseconds, cv2.CAP_PROP_READ_TIMEOUT_MSEC, milliseconds]
        if self._kind == "camera":
            capture = cv2.VideoCapture(int(text)) if text.isdigit() else cv2.VideoCapture(text, cv2.CAP_V4L2)
        elif self._kind == "pipeline":
            pipeline = text if "appsink" in text else text + _APPSINK
            capture = cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER, limits if _GSTREAMER_TIMEOUTS else [])
        else:
            capture = cv2.VideoCapture(
                text, cv2.CAP_FFMPEG, [*limits, cv2.CAP_PROP_N_THREADS, _DECODER_THREADS]
            )
        if capture.isOpened():
            _keep_16_bits(capture)
            if self._kind == "stream" and not self._is_recording(capture):
                self._skip_backlog(capture)
            if self._take(capture):
                return capture
        capture.release()
        return None

    def _objection(self, capture: cv2.VideoCapture) -> str | None:
        if self._is_recording(capture):
            return "plays a recording; give it as a local file, so that no frame is lost"
        rows = len(self._newest[1]) if self._newest else 0
        if self._kind == "pipeline" and 2 * rows == 3 * capture.get(cv2.CAP_PROP_FRAME_HEIGHT):
            return "gives planar YUV, which would pass for a tall gray picture; leave out its appsink"
        return None

    def _is_recording(self, capture: cv2.VideoCapture) -> bool:
        is_paced = self._kind == "camera" or str(self._source).lower().startswith("rtsp")
        return not is_paced and capture.get(cv2.CAP_PROP_FRAME_COUNT) > 1

    def _skip_backlog(self, capture: cv2.VideoCapture) -> None:
        """Frames pile up while FFmpeg probes a new stream. They are told by coming faster than they play."""
        deadline, last = time.monotonic() + self._timeout, None
        while capture.grab() and (now := time.monotonic()) < deadline:
            position = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if last and now - last[0] > (position - last[1]) / 2:
                return
            last = now, position

    def _take(self, capture: cv2.VideoCapture) -> bool:
        try:
            grabbed, arrival = capture.grab(), time.monotonic()
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if self._is_stamped else None
            captured = self._clock.place(arrival, stamp)
            frame = capture.retrieve()[1] if grabbed else None
        except cv2.error:  # a camera's corrupt JPEG
            frame = None
        with self._changed:
            self._newest = None if frame is None else (captured, frame)  # after a drop, the last one is stale
            self._changed.notify_all()
        return frame is not None

    def _drain(self, capture: cv2.VideoCapture | None) -> None:
        while not self._closed.is_set():
            if capture is None:
                if not self._closed.wait(_RETRY_SECONDS) and (capture := self._connect()) is not None:
                    _log.warning("%s is back", self.name)
            elif not self._take(capture):
                _log.warning("lost %s; reconnecting", self.name)
                capture.release()
                capture = None
        if capture is not None:
            capture.release()
