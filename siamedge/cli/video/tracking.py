"""Follow targets through a source, from its first frame to the CSV, the video and the window."""

import itertools
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from siamedge import MultiTracker
from siamedge.outputs import Outputs
from siamedge.runtime.geometry import Box
from siamedge.runtime.video.sources import VideoSource

from .overlay import TargetResult, TrackedFrame, draw
from .viewer import Viewer
from .writers import CsvOutput, VideoOutput

_STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]

_log = logging.getLogger(__name__)


@dataclass
class TrackStats:
    frames: int = 0
    update_seconds: float = 0.0  # in the tracker alone, after the first frame
    seconds: float = 0.0  # with decoding and writing
    interrupted: bool = False


class _Stopper:
    """Ctrl-C, a service's stop and a closed terminal raise KeyboardInterrupt once, and never after `disarm`.

    A video is unplayable until it has been closed, so closing it must not be interrupted.
    """

    def __init__(self, stack: ExitStack) -> None:
        self._armed = True
        if threading.current_thread() is threading.main_thread():
            for number in _STOP_SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # nohup must still work
                    stack.callback(signal.signal, number, signal.signal(number, self._stop))

    def disarm(self) -> None:
        self._armed = False

    def _stop(self, *_: object) -> None:
        if self._armed:
            self.disarm()
            raise KeyboardInterrupt


def track_source(
    tracker: MultiTracker,
    source: VideoSource,
    boxes: list[Box],
    csv: Path | TextIO | None = None,
    video: Path | None = None,
    show: bool = False,
    outputs: Outputs | None = None,
) -> TrackStats:
    """Run to the source's end, Ctrl-C or Esc. With no boxes, the user picks a target.

    No output is touched until the tracker has accepted the first frame and every box.
    """
    stats = TrackStats()
    with ExitStack() as stack:
        stopper = _Stopper(stack)
        number, seconds, frame = next(source.numbered)
        first = seconds, frame
        if number:
            _log.warning("%s begins with damage, so the boxes are placed on frame %d", source.path, number)
        size = first[1].shape[1], first[1].shape[0]
        window = stack.enter_context(closing(Viewer(size))) if show or not boxes else None
        places: list[Box | tuple[float, float]] = [*boxes]
        if window and not boxes:
            first, place = window.pick(first, iter(()) if source.path else source.frames)
            places = [place]
        began = time.perf_counter()
        start = TrackedFrame(number, *first, [_start(tracker, first[1], place) for place in places])

        writers: list[CsvOutput | VideoOutput] = []
        outputs = outputs or Outputs("track")
        if video:
            note = stack.enter_context(outputs.growing(video))
            writers.append(stack.enter_context(closing(VideoOutput(video, source.fps, size, note))))
        if isinstance(csv, Path):
            note = stack.enter_context(outputs.growing(csv))
            writers.append(CsvOutput(stack.enter_context(csv.open("w", encoding="utf-8", newline="")), note))
        elif csv:
            writers.append(CsvOutput(csv))

        try:
            for step in itertools.chain([start], _follow(tracker, source, start, stats)):
                stats.frames += 1
                for writer in writers:
                    writer.write(step)
                if window and not window.show(draw(step.frame, step.results)):
                    break
        except KeyboardInterrupt:
            stats.interrupted = True
        finally:
            stopper.disarm()
    stats.seconds = time.perf_counter() - began
    return stats


def _start(tracker: MultiTracker, frame: np.ndarray, place: Box | tuple[float, float]) -> TargetResult:
    """A box is reported as it was given, and a click as the box that the tracker found there."""
    target_id = tracker.add(frame, place)
    return TargetResult(target_id, True, 1.0, place if len(place) == 4 else tracker.boxes[target_id])


def _follow(
    tracker: MultiTracker, source: VideoSource, start: TrackedFrame, stats: TrackStats
) -> Iterator[TrackedFrame]:
    size = start.frame.shape[1::-1]
    for count, (place, seconds, frame) in enumerate(source.numbered, 1):
        number = place if source.path else count  # live frames went by while the box was drawn
        if frame.shape[1::-1] != size:
            size = frame.shape[1::-1]
            _log.warning("from frame %d, frames are %dx%d, and boxes are in those pixels", number, *size)
        began = time.perf_counter()
        try:
            results = tracker.update(frame, time=seconds if source.is_timed else None)
        except ValueError as error:
            raise ValueError(f"frame {number}: {error}") from None
        stats.update_seconds += time.perf_counter() - began
        scores = tracker.scores
        targets = [TargetResult(key, bool(found), scores[key], box) for key, (found, box) in results.items()]
        yield TrackedFrame(number, seconds, frame, targets)
