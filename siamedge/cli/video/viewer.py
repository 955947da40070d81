"""A window in which the user picks a target, and watches it being followed."""

import os
import subprocess
import sys
from collections.abc import Iterator

import cv2
import numpy as np

from siamedge.runtime.geometry import Box

from .overlay import TargetResult, draw

_TITLE = "siamedge"
_LARGEST = (1280, 800)  # px, at first; the user may resize it
_QUIT_KEYS = (27, ord("q"))
_SMALLEST_DRAG = 4  # px of the window as it opens; a hand moves this much in a click


def has_display() -> bool:
    """Whether a window can open. Another process tries, because Qt aborts when it finds no display."""
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    probe = [sys.executable, "-c", "import cv2; cv2.namedWindow('probe')"]
    return subprocess.run(probe, capture_output=True).returncode == 0


class Viewer:
    def __init__(self, size: tuple[int, int]) -> None:
        cv2.namedWindow(_TITLE, cv2.WINDOW_NORMAL | cv2.WINDOW_GUI_NORMAL)
        shrink = min(_LARGEST[0] / size[0], _LARGEST[1] / size[1], 1)
        cv2.resizeWindow(_TITLE, round(size[0] * shrink), round(size[1] * shrink))
        self._smallest_drag = _SMALLEST_DRAG / shrink
        self._was_visible = False
        self._corners: list[tuple[int, int]] = []  # where the drag began, and where it is
        self._dragging = False

    def show(self, picture: np.ndarray, milliseconds: int = 1) -> bool:
        """False once the user has closed the window or pressed Esc or q."""
        cv2.imshow(_TITLE, picture)
        key = cv2.waitKey(milliseconds) & 0xFF
        try:
            visible = cv2.getWindowProperty(_TITLE, cv2.WND_PROP_VISIBLE) > 0
        except cv2.error:  # Qt has already let its last window go
            return False
        self._was_visible |= visible  # some toolkits never report it
        return key not in _QUIT_KEYS and (visible or not self._was_visible)

    def pick(
        self, first: tuple[float, np.ndarray], later: Iterator[tuple[float, np.ndarray]]
    ) -> tuple[tuple[float, np.ndarray], Box | tuple[float, float]]:
        """The frame, and the box or the click on it. The picture follows `later` until the button goes down."""
        cv2.setWindowTitle(_TITLE, f"{_TITLE}: click the target, or drag a box around it; Esc quits")
        cv2.setMouseCallback(_TITLE, self._on_mouse)
        shown = first
        while True:
            box = self._box()
            if not self._dragging and (place := box or self._click(shown[1])):
                cv2.setWindowTitle(_TITLE, f"{_TITLE}: Esc quits")
                return shown, place
            if not self._dragging:
                shown = next(later, shown)
            if not self.show(draw(shown[1], [TargetResult(0, True, 1, box)] if box else []), 15):
                raise ValueError("no target was picked")

    def close(self) -> None:
        cv2.destroyAllWindows()

    def _box(self) -> Box | None:
        if not self._corners:
            return None
        (left, right), (top, bottom) = np.sort(self._corners, axis=0).T.tolist()
        sides = right - left, bottom - top
        return (left, top, *sides) if min(sides) > 0 and max(sides) >= self._smallest_drag else None

    def _click(self, frame: np.ndarray) -> tuple[float, float] | None:
        """The middle of the pixel that was clicked. A drag along a line, or a click beside the picture, is none."""
        if not self._corners or np.ptp(self._corners, axis=0).max() >= self._smallest_drag:
            return None
        x, y = self._corners[0]
        return (x + 0.5, y + 0.5) if 0 <= x < frame.shape[1] and 0 <= y < frame.shape[0] else None

    def _on_mouse(self, event: int, x: int, y: int, *_: object) -> None:
        if event == cv2.EVENT_LBUTTONDOWN:
            self._corners, self._dragging = [(x, y), (x, y)], True
        elif self._dragging:
            self._corners[1], self._dragging = (x, y), event != cv2.EVENT_LBUTTONUP
