"""A memory of what else was in view while the target was, so that a search does not settle on a look-alike."""

from collections import deque

import numpy as np

from .backends.base import Backend
from .decoders.base import Decoder, Sighting
from .frames import Frame, describe_frame
from .geometry import Window

_THUMBNAIL_SIZE = 384  # px
_THUMBNAIL_EVERY = 20  # frames
_SAME_SCORE = 0.75  # of the find's score: what was there before is as likely to be the same object


class Scene:
    def __init__(self, backend: Backend, decoder: Decoder) -> None:
        self._backend, self._decoder = backend, decoder
        self._frames_seen = 0
        self._memory: tuple[np.ndarray, Window, Sighting] | None = None  # thumbnail, its window, the target
        self._lookalikes: deque[Sighting] = deque(maxlen=16)

    def observe(self, frame: Frame, target: Sighting) -> None:
        """Call this on frames where the target is plain to see."""
        self._lookalikes.clear()
        if self._frames_seen % _THUMBNAIL_EVERY == 0:
            self._memory = self._backend.crop(frame, frame.whole, _THUMBNAIL_SIZE), frame.whole, target
        self._frames_seen += 1

    def is_known_lookalike(self, find: Sighting) -> bool:
        """Whether this is an object that was turned down before, and if so, follow it."""
        for index, lookalike in enumerate(self._lookalikes):
            if _near(find, lookalike):
                self._lookalikes[index] = find
                return True
        return False

    def was_already_there(self, find: Sighting, kernels: np.ndarray) -> bool:
        """Whether something as like the target stood here while the target was elsewhere. It costs one look."""
        if self._memory is None:
            return False
        thumbnail, whole, target = self._memory
        zoom_x, zoom_y = _THUMBNAIL_SIZE / whole.width, _THUMBNAIL_SIZE / whole.height
        windows = self._decoder.search_windows(find, None)
        scaled = [Window(w.cx * zoom_x, w.cy * zoom_y, w.width * zoom_x, w.height * zoom_y) for w in windows]
        maps, _ = self._backend.search(describe_frame(thumbnail), scaled, [kernels] * len(scaled))
        before = self._decoder.decode(maps, windows, find, centred=True)
        if before.score < _SAME_SCORE * find.score or _near(before, target):
            return False
        self._lookalikes.append(find)
        return True


def _near(first: Sighting, second: Sighting) -> bool:
    return abs(first.cx - second.cx) < 0.7 * first.w and abs(first.cy - second.cy) < 0.7 * first.h
