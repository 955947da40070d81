"""Decode a video file past any damage, and keep count of what could not be read."""

import logging
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from .images import MAX_PIXELS, check_size
from .pictures import Converter

_MAX_FPS = 10_000  # more is a time base, stated in place of a rate
_TEXT_CODECS = ("ansi", "bintext", "xbin", "idf")  # FFmpeg would play a text file as a picture of its text
_PLACEHOLDER_BYTES = 8  # MPEG-4 has packets this small that stand for no frame
_IN_FLIGHT = 64  # packets; more than a decoder's threads and reordering hold back
_BREAK_SECONDS = 2
_MAX_HELD = 8  # frames
# Before 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise. Python 3.10 has no later one.
_LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)

_Decoded = tuple[av.VideoFrame, float | None, list[float | None]]

_log = logging.getLogger(__name__)


class VideoFile:
    """The main video stream of a local file. Iterating gives (number, seconds, frame) for each sound frame."""

    def __init__(self, path: Path, default_fps: float) -> None:
        self.path = path
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError(f"{path} is a pipe or a device; save the video to a file, or serve it at a URL")
        path.open("rb").close()  # for the system's own word on a forbidden file
        with self.open() as container:
            stream = self.main_stream(container)
            check_size(path, stream.codec_context.width, stream.codec_context.height)
            # Without time stamps, the average is FFmpeg's default, and only the codec may know the rate.
            is_raw = bool(container.format.flags & av.format.Flags.no_timestamps.value)
            rates = (stream.codec_context.framerate if is_raw else stream.average_rate, stream.guessed_rate)
            self.fps = next((float(rate) for rate in rates if rate and 0 < rate <= _MAX_FPS), default_fps)
            self.length = stream.frames or max(round((container.duration or 0) / av.time_base * self.fps), 0)
            self._is_indexed = stream.frames > 0  # then even a destroyed packet is listed
            self.count = 0  # of frames, sound or not, once all have been read

    def open(self) -> InputContainer:
        # The whitelist holds for whatever the file refers to, such as the segments of a playlist.
        options = {"protocol_whitelist": "file", "max_pixels": str(MAX_PIXELS), "pattern_type": "none"}
        options["fflags"] = "+sortdts"  # reads an AVI by its index, so that a lost chunk shifts no later time
        try:
            return av.open(str(self.path.absolute()), options=options, **_LENIENT_TAGS)
        except av.FFmpegError:
            raise ValueError(
                f"{self.path} cannot be decoded: it is damaged, not a video, or a playlist of URLs"
            ) from None

    def main_stream(self, container: InputContainer) -> VideoStream:
        """The largest, since previews and thumbnails may come first."""
        if not (streams := _video_streams(container)):
            raise ValueError(f"{self.path} cannot be decoded: it holds no video in a known codec")
        return max(streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)

    def __iter__(self) -> Iterator[tuple[int, float, np.ndarray]]:
        decoder, timeline, convert = _Decoder(self), _Timeline(self.fps), None
        concealed = 0
        for frame, stamp, lost in decoder:
            check_size(self.path, frame.width, frame.height)
            convert = convert or Converter(frame)
            concealed += frame.is_corrupt
            may_have_hole = not self._is_indexed and (bool(lost) or decoder.is_near_break(stamp))
            yield *timeline.place(stamp, lost, may_have_hole), convert(frame)
        if convert is None:
            raise ValueError(
                f"{self.path} cannot be decoded: its frames are damaged, or over {MAX_PIXELS:,} px"
            )
        self.count = timeline.number + 1 + decoder.lost_at_end
        notes = [*decoder.notes, *timeline.notes()]
        if concealed:
            notes.append(f"{concealed} frame(s) are partly damaged, and were used as the decoder mended them")
        for note in notes:
            _log.warning("%s: %s", self.path, note)


def _video_streams(container: InputContainer) -> list[VideoStream]:
    return [
        stream
        for stream in container.streams.video
        if stream.codec_context
        and stream.codec_context.name not in _TEXT_CODECS
        and not stream.disposition & Disposition.attached_pic
    ]


class _Decoder:
    """One pass over a file. Gives each frame with its time stamp, and those of the frames lost just before it.

    Packets go to the decoder with their index in place of their time stamp. A frame then tells which packet it
    came from, which an error does not: threads and reordering delay both.
    """

    def __init__(self, video: VideoFile) -> None:
        self._video = video
        self._waiting: dict[int, float | None] = {}  # the time stamps of packets that have given no frame yet
        self._given_up: set[int] = set()
        self._breaks: deque[float] = deque(maxlen=_IN_FLIGHT)  # the time stamps of incomplete packets
        self._keyframes = [0]
        self._errors = 0  # since the last frame
        self._last = -np.inf  # the last frame's time stamp
        self._by_stamps = True  # whether a packet that gives no frame is a lost frame
        self.notes: list[str] = []
        self.lost_at_end = 0

    def __iter__(self) -> Iterator[_Decoded]:
        held: list[tuple[av.VideoFrame, float | None]] = []
        for frame in self._frames():
            if (index := frame.pts or 0) in self._given_up:
                continue
            stamp = self._waiting.pop(index, None)
            # Two fields may be a packet each, and VP8 has packets that are never shown.
            self._by_stamps &= stamp is not None and not frame.interlaced_frame
            held.append((frame, stamp))
            # After losing a keyframe, a decoder may give the frames before it late, so wait for them.
            if self._by_stamps:
                held.sort(key=lambda item: item[1] or 0)
            while held and (len(held) > _MAX_HELD or not self._missing(held[0][1])):
                yield self._release(*held.pop(0))
        for item in held:
            yield self._release(*item)
        self.lost_at_end = len(self._take_lost(np.inf))

    def is_near_break(self, stamp: float | None) -> bool:
        """Whether the container lost data shortly before this frame, or in the packets around it."""
        return stamp is not None and any(abs(stamp - at) < _BREAK_SECONDS for at in self._breaks)

    def _release(self, frame: av.VideoFrame, stamp: float | None) -> _Decoded:
        lost, oldest = self._take_lost(stamp), (frame.pts or 0) - _IN_FLIGHT
        self._waiting = {index: at for index, at in self._waiting.items() if index > oldest}
        self._last = self._last if stamp is None else stamp
        return frame, stamp, lost

    def _missing(self, until: float | None) -> list[int]:
        """The packets that should have given a frame between the last one and this time stamp."""
        if until is None or not self._by_stamps:
            return []
        return [index for index, at in self._waiting.items() if at is not None and self._last < at < until]

    def _take_lost(self, until: float | None) -> list[float | None]:
        errors, self._errors = self._errors, 0
        if not self._by_stamps:
            return [None] * errors
        self._given_up.update(lost := self._missing(until))
        return [self._waiting.pop(index) for index in lost]

    def _frames(self) -> Iterator[av.VideoFrame]:
        with self._video.open() as container:
            stream = self._video.main_stream(container)
            stream.codec_context.thread_type = "AUTO"
            self._by_stamps = stream.codec_context.name != "vp8"
            if (count := len(_video_streams(container))) > 1:
                self.notes.append(
                    f"of {count} video streams, only the largest was read: stream {stream.index}"
                )
            # AVI states when a frame is decoded, which with B-frames is not when it is shown.
            has_stamps = container.format.name != "avi" or not stream.codec_context.has_b_frames
            index = -1
            for index, packet in enumerate(self._packets(container, stream, self.notes)):
                if packet.is_corrupt and (at := _seconds(packet)) is not None:
                    self._breaks.append(at)
                if packet.is_keyframe:
                    self._keyframes = [*self._keyframes[-_IN_FLIGHT - 2 :], index]
                if not packet.is_discard:  # an edit list hides those
                    self._waiting[index] = _seconds(packet) if has_stamps else None
                if packet.size <= _PLACEHOLDER_BYTES and stream.codec_context.name == "mpeg4":
                    self._waiting.pop(index, None)
                yield from self._decode(stream, packet, index)
            errors = self._errors
            frames = self._decode(stream, None, index)
            errors = self._errors - errors
            yield from frames
        recent = [key for key in self._waiting if key > index - _IN_FLIGHT]
        if recent and (self._by_stamps or errors or recent[-1] == index):
            self._errors = max(self._errors - errors, 0)
            yield from self._retry(recent[0], index)

    def _retry(self, first: int, last: int) -> Iterator[av.VideoFrame]:
        """An error among the last packets costs the frames that other threads held, so go over them on one."""
        # A frame just after a keyframe may refer to frames before it.
        start = [0, 0, *(index for index in self._keyframes if index <= first)][-2]
        with self._video.open() as container:
            stream = self._video.main_stream(container)
            stream.codec_context.thread_count = 1
            packets = islice(enumerate(self._packets(container, stream, [])), start, last + 1)
            for index, packet in packets:
                errors = self._errors
                frames = self._decode(stream, packet, index)
                self._errors = errors  # the first pass has counted them, or `_waiting` still holds them
                yield from (frame for frame in frames if frame.pts in self._waiting)
            yield from (frame for frame in self._decode(stream, None, last) if frame.pts in self._waiting)

    def _decode(self, stream: VideoStream, packet: av.Packet | None, index: int) -> list[av.VideoFrame]:
        if packet is not None:
            packet.pts = packet.dts = index
        if not stream.codec_context.is_open:
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        try:
            return stream.codec_context.decode(packet)
        except av.FFmpegError:
            self._errors += 1
            return []

    def _packets(
        self, container: InputContainer, stream: VideoStream, notes: list[str]
    ) -> Iterator[av.Packet]:
        """The stream's packets. At their end, notes whether the file holds as much as its header claims."""
        reached, frames, broken = 0.0, 0, 0
        # The stated duration is that of the longest stream, which may be the sound.
        with suppress(IndexError):  # PyAV's, at the end of a file in which a stream began late
            try:
                for packet in container.demux():
                    if (start := _seconds(packet)) is not None:
                        reached = max(reached, start + float((packet.duration or 0) * packet.time_base))
                    if packet.size and packet.stream_index == stream.index:
                        frames, broken = (packet.dts or 0) + 1, broken + packet.is_corrupt
                        yield packet
            except av.FFmpegError as error:
                notes.append(f"nothing after {reached:.2f} s could be read: {error.strerror}")
        claimed = (container.duration or 0) / av.time_base
        if broken:
            notes.append(f"{broken} packet(s) are incomplete")
        if container.format.name == "avi":  # FFmpeg fits its duration to the file's size
            if frames < stream.frames - round(1 / (stream.time_base or 1) / self._video.fps):
                notes.append(
                    f"ends after {frames} of the {stream.frames} frames it claims; it may be cut short"
                )
        elif 0 < reached < claimed - 2 / self._video.fps - 0.05:
            notes.append(f"ends after {reached:.2f} of the {claimed:.2f} s it claims; it may be cut short")


def _seconds(packet: av.Packet) -> float | None:
    return None if packet.pts is None or not packet.time_base else float(packet.pts * packet.time_base)


class _Timeline:
    """Numbers the frames, and turns their time stamps into seconds from the start that always increase."""

    def __init__(self, fps: float) -> None:
        self._period = 1 / fps
        self._origin: float | None = None
        self._seconds = -self._period
        self._restarts, self._is_steady = 0, True
        self._gaps: list[float] = []
        self.number = -1

    def place(self, stamp: float | None, lost: list[float | None], may_have_hole: bool) -> tuple[int, float]:
        steps = 1 + len(lost)
        seconds = expected = self._seconds + steps * self._period
        if stamp is not None:
            if self._origin is None:
                known = [at for at in lost if at is not None]
                self._origin = min(known) if known else stamp - expected
            elif stamp - self._origin <= self._seconds:  # as where two recordings were joined
                self._origin = stamp - expected
                self._restarts += 1
            seconds = stamp - self._origin
        late = (seconds - expected) / self._period  # frames
        if late > 0.75 and self._is_steady and may_have_hole:
            steps += round(late)  # the damage took whole packets, which the times still count
        else:
            self._is_steady &= abs(late) < 0.25
            if late > 0.75:
                self._gaps.append(self._seconds)
        self.number, self._seconds = self.number + steps, seconds
        return self.number, seconds

    def notes(self) -> Iterator[str]:
        if self._restarts:
            yield f"its clock goes back {self._restarts} time(s); times go on from the frame before"
        # Many gaps are a variable frame rate. A few are frames that the camera or the container lost.
        if 0 < len(self._gaps) <= self.number / 20:
            yield f"frames may be missing at {len(self._gaps)} gap(s) in its times, from {self._gaps[0]:.2f} s"
