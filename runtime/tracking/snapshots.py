"""Small pictures of the scene while the target was in view, to check whether a find is something else."""

from typing import NamedTuple

from ..backends.base import Backend
from ..decoders.base import Candidate
from ..frames import Frame, describe_frame
from ..geometry import Window

_SIZE = 384  # px
_INTERVAL = 20  # frames
_SURROUNDINGS = 4.5  # search windows, across


class Snapshot(NamedTuple):
    frame: Frame
    window: Window  # the part of the video's frame that it shows
    target: Candidate  # where the target was then

    def shows(self, box: Candidate) -> bool:
        cx, cy, width, height = self.window[:4]
        return abs(box.cx - cx) < (width - box.w) / 2 and abs(box.cy - cy) < (height - box.h) / 2

    def locate(self, window: Window) -> Window:
        """A window of the video's frame, in the snapshot's pixels."""
        cx, cy, width, height = self.window[:4]
        zoom_x, zoom_y = _SIZE / width, _SIZE / height
        x, y = (window.cx - cx) * zoom_x + _SIZE / 2, (window.cy - cy) * zoom_y + _SIZE / 2
        return Window(x, y, window.width * zoom_x, window.height * zoom_y)


class Snapshots:
    """One of the whole frame and, since a small target is a blur in that, one of the target's surroundings."""

    def __init__(self, backend: Backend, frame: Frame, target: Candidate) -> None:
        self._backend, self._frames = backend, 1
        self._whole = self._take(frame, frame.whole, target)
        self._surroundings: Snapshot | None = None

    def update(self, frame: Frame, target: Candidate, searched: Window) -> None:
        """Call this on frames in which the target is plain to see."""
        turn, self._frames = self._frames % _INTERVAL, self._frames + 1
        if turn == 0:
            self._whole = self._take(frame, frame.whole, target)
        elif turn == 1:
            width, height = _SURROUNDINGS * searched.width, _SURROUNDINGS * searched.height
            is_sharper = width * height < frame.width * frame.height / 2
            window = searched._replace(width=width, height=height)
            self._surroundings = self._take(frame, window, target) if is_sharper else None

    def of(self, box: Candidate) -> Snapshot:
        """The sharpest snapshot that shows the place of `box`."""
        near = self._surroundings
        return near if near and near.shows(box) else self._whole

    def _take(self, frame: Frame, window: Window, target: Candidate) -> Snapshot:
        return Snapshot(describe_frame(self._backend.crop(frame, window, _SIZE)), window, target)
