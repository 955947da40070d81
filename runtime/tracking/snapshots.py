"""Small pictures of the scene while the target was in view, to check whether a find is something else."""

from typing import NamedTuple

import cv2
import numpy as np

from ..backends.base import Backend
from ..decoders.base import Candidate
from ..frames import Frame, describe_frame
from ..geometry import Window
from ..motion import Warp

_SIZE = 384  # px
_INTERVAL = 20  # frames
_SURROUNDINGS = 4.5  # search windows, across
_FLAT = 4.0  # gray levels: a picture that varies less is blank, and channels that differ less are equal


class Snapshot(NamedTuple):
    frame: Frame
    from_frame: np.ndarray  # 3x3, from the px of the video's present frame to the snapshot's
    target: Candidate  # where the target was, in the snapshot's px

    def locate(self, box: Candidate) -> Candidate:
        """Map a box of the present frame into the snapshot."""
        return Warp(self.from_frame).box(box)

    def locate_window(self, window: Window) -> Window:
        return Window(*self.locate(Candidate(*window[:4], 0.0))[:4])

    @property
    def target_now(self) -> Candidate:
        """Where the target was, in the present frame's px."""
        return Warp(np.linalg.inv(self.from_frame)).box(self.target)

    def shows(self, box: Candidate) -> bool:
        cx, cy, w, h, _ = self.locate(box)
        return abs(cx - _SIZE / 2) < (_SIZE - w) / 2 and abs(cy - _SIZE / 2) < (_SIZE - h) / 2


class Snapshots:
    """One of the whole frame and, since a small target is a blur in that, one of the target's surroundings."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._frames = backend, 0
        self._whole: Snapshot | None = None
        self._surroundings: Snapshot | None = None

    def update(self, frame: Frame, target: Candidate, searched: Window) -> None:
        """Call this on frames in which the target is plain to see."""
        turn, self._frames = self._frames % _INTERVAL, self._frames + 1
        if turn == 0:
            self._whole = self._take(frame, frame.whole._replace(levels=searched.levels), target)
        elif turn == 1:
            width, height = _SURROUNDINGS * searched.width, _SURROUNDINGS * searched.height
            is_sharper = width * height < frame.width * frame.height / 2
            window = searched._replace(width=width, height=height)
            self._surroundings = self._take(frame, window, target) if is_sharper else None

    def warp(self, warp: Warp) -> None:
        back = np.linalg.inv(warp.matrix)
        self._whole, self._surroundings = (
            snapshot and snapshot._replace(from_frame=snapshot.from_frame @ back)
            for snapshot in (self._whole, self._surroundings)
        )

    def lose_color(self, frame: Frame) -> bool:
        """Turn the snapshots gray if the video has turned gray, as in a camera's night mode. Say whether it has."""
        if not self._whole or not _has_color(self._whole.frame.pixels[::16, ::16]):
            return False
        present = self._backend.crop(frame, frame.whole, _SIZE // 16)
        if _has_color(present) or present.std() < _FLAT:
            return False
        self._whole, self._surroundings = _gray(self._whole), self._surroundings and _gray(self._surroundings)
        return True

    @property
    def sharpest(self) -> Snapshot | None:
        return self._surroundings or self._whole

    def of(self, box: Candidate) -> Snapshot | None:
        """Return the sharpest snapshot that shows the place of `box`."""
        near = self._surroundings
        return near if near and near.shows(box) else self._whole

    def _take(self, frame: Frame, window: Window, target: Candidate) -> Snapshot:
        zoom_x, zoom_y = _SIZE / window.width, _SIZE / window.height
        matrix = np.diag([zoom_x, zoom_y, 1.0])
        matrix[:2, 2] = _SIZE / 2 - zoom_x * window.cx, _SIZE / 2 - zoom_y * window.cy
        pixels = self._backend.crop(frame, window, _SIZE)
        return Snapshot(describe_frame(pixels), matrix, Warp(matrix).box(target))


def _has_color(pixels: np.ndarray) -> bool:
    return pixels.ndim == 3 and bool(np.ptp(pixels, axis=2).max() > _FLAT)


def _gray(snapshot: Snapshot) -> Snapshot:
    return snapshot._replace(frame=describe_frame(cv2.cvtColor(snapshot.frame.pixels, cv2.COLOR_BGR2GRAY)))
