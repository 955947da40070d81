"""A window in which the user draws a box, and watches it being followed."""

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
_SMALLEST_DRAG = 2  # px; less is a click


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

    def draw_box(
        self, first: tuple[float, np.ndarray], later: Iterator[tuple[float, np.ndarray]]
    ) -> tuple[tuple[float, np.ndarray], Box]:
        """The box, and the frame it was drawn on. The picture follows `later` until the button goes down."""
        cv2.setWindowTitle(_TITLE, f"{_TITLE}: drag a box around the target; Esc quits")
        cv2.setMouseCallback(_TITLE, self._on_mouse)
        shown = first
        while True:
            box = self._box()
            if box and not self._dragging:
                cv2.setWindowTitle(_TITLE, f"{_TITLE}: Esc quits")
                return shown, box
            if not self._dragging:
                shown = next(later, shown)
            if not self.show(draw(shown[1], [TargetResult(0, True, 1, box)] if box else []), 15):
                raise ValueError("no box was drawn")

    def close(self) -> None:
        cv2.destroyAllWindows()

    def _box(self) -> Box | None:
        if not self._corners:
            return None
        (left, right), (top, bottom) = np.sort(self._corners, axis=0).T.tolist()
        return (
            (left, top, right - left, bottom - top)
            if min(right - left, bottom - top) >= _SMALLEST_DRAG
            else None
        )

    def _on_mouse(self, event: int, x: int, y: int, *_: object) -> None:
        if event == cv2.EVENT_LBUTTONDOWN:
            self._corners, self._dragging = [(x, y), (x, y)], True
        elif self._dragging:
            self._corners[1], self._dragging = (x, y), event != cv2.EVENT_LBUTTONUP
