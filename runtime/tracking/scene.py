"""A memory of what else was in view while the target was, so that a search does not settle on a look-alike."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ..backends.base import Backend
from ..decoders.base import Candidate, Decoder
from ..frames import Frame, describe_frame
from ..geometry import Window
from .palette import ColorHistogram

_THUMBNAIL_SIZE = 384  # px
_THUMBNAIL_EVERY = 20  # frames
_SURROUNDINGS = 4.5  # search windows, across
_SAME_SCORE = 0.75  # of the find's score: what was there before is as likely to be the same object
_SAME_COLORS = 0.85  # likeness of whole frames; 95% of those 40 frames apart in one clip have more


class _Thumbnail(NamedTuple):
    pixels: np.ndarray
    window: Window
    target: Candidate

    def shows(self, find: Candidate) -> bool:
        cx, cy, width, height, _ = self.window
        return abs(find.cx - cx) < (width - find.w) / 2 and abs(find.cy - cy) < (height - find.h) / 2


class DistractorMemory:
    """It keeps the whole frame and, since a small target is a blur in that, the target's surroundings."""

    def __init__(self, backend: Backend, decoder: Decoder, frame: Frame, target: Candidate) -> None:
        self._backend, self._decoder = backend, decoder
        self._frames_seen = 1
        self._whole = self._thumbnail(frame, frame.whole, target)
        self._surroundings: _Thumbnail | None = None
        self._lookalikes: deque[Candidate] = deque(maxlen=16)

    def observe(self, frame: Frame, target: Candidate) -> None:
        """Call this on frames where the target is plain to see."""
        self._lookalikes.clear()
        turn = self._frames_seen % _THUMBNAIL_EVERY
        self._frames_seen += 1
        if turn == 0:
            self._whole = self._thumbnail(frame, frame.whole, target)
        elif turn == 1:
            cx, cy, width, height, _ = self._decoder.crop_spec.search_window(*target[:4])
            window = Window(cx, cy, _SURROUNDINGS * width, _SURROUNDINGS * height)
            is_sharper = window.width * window.height < frame.width * frame.height / 2
            self._surroundings = self._thumbnail(frame, window, target) if is_sharper else None

    def is_in_view(self, frame: Frame) -> bool:
        """False after a cut, or while the lens is covered."""
        before = describe_frame(self._whole.pixels)
        palette = ColorHistogram(self._backend, before, Candidate(*before.whole[:4], 1.0))
        return palette.likeness(frame, Candidate(*frame.whole[:4], 1.0)) > _SAME_COLORS

    def is_known_lookalike(self, find: Candidate) -> bool:
        """Whether this is an object that was turned down before, and if so, follow it."""
        for index, lookalike in enumerate(self._lookalikes):
            if find.is_near(lookalike):
                self._lookalikes[index] = find
                return True
        return False

    def was_already_there(self, find: Candidate, kernels: np.ndarray) -> bool:
        """Whether something as like the target stood here while the target was elsewhere. It costs one look."""
        near = self._surroundings
        thumbnail = near if near and near.shows(find) else self._whole
        cx, cy, width, height, _ = thumbnail.window
        left, top = cx - width / 2, cy - height / 2
        zoom_x, zoom_y = _THUMBNAIL_SIZE / width, _THUMBNAIL_SIZE / height
        windows = self._decoder.search_windows(find, None)
        scaled = [
            Window((w.cx - left) * zoom_x, (w.cy - top) * zoom_y, w.width * zoom_x, w.height * zoom_y)
            for w in windows
        ]
        maps, _ = self._backend.search(describe_frame(thumbnail.pixels), scaled, [kernels] * len(scaled))
        before = self._decoder.decode(maps, windows, find, centered=True)
        if before.score < _SAME_SCORE * find.score or before.is_near(thumbnail.target):
            return False
        self._lookalikes.append(find)
        return True

    def _thumbnail(self, frame: Frame, window: Window, target: Candidate) -> _Thumbnail:
        return _Thumbnail(self._backend.crop(frame, window, _THUMBNAIL_SIZE), window, target)
