"""Contact sheets: a strip of views for each stretch, to look over before training on it."""

from pathlib import Path

import cv2
import numpy as np

from siamedge.datasets.pixels import to_8_bits

from .agreement import Frames, Stretch

_VIEW, _VIEWS, _CAPTION = 112, 4, 18  # px, a count, px
_COLUMNS, _ROWS = 3, 10
_CONTEXT = 2  # a view's side, in the box's longer sides


class Sheets:
    """Writes `sheet-001.png` and so on into a folder, as each fills."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._written = folder, 0
        self._strips: list[np.ndarray] = []

    def add(self, name: str, stretch: Stretch, frames: Frames) -> None:
        steps = np.linspace(0, len(stretch.frames) - 1, _VIEWS).astype(int)
        views = np.hstack([_view(frames(stretch.frames[step]), stretch.boxes[step]) for step in steps])
        strip = cv2.copyMakeBorder(views, _CAPTION, 0, 0, 8, cv2.BORDER_CONSTANT)
        caption = f"{name[-44:]}  {stretch.frames[0]}-{stretch.frames[-1]}"
        cv2.putText(
            strip, caption, (2, _CAPTION - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (255,) * 3, 1, cv2.LINE_AA
        )
        self._strips.append(strip)
        if len(self._strips) == _COLUMNS * _ROWS:
            self.flush()

    def flush(self) -> None:
        if not self._strips:
            return
        strips = self._strips + [np.zeros_like(self._strips[0])] * (-len(self._strips) % _COLUMNS)
        sheet = np.vstack([np.hstack(strips[i : i + _COLUMNS]) for i in range(0, len(strips), _COLUMNS)])
        self._strips, self._written = [], self._written + 1
        (self._folder / f"sheet-{self._written:03d}.png").write_bytes(cv2.imencode(".png", sheet)[1])


def _view(frame: np.ndarray, box: np.ndarray) -> np.ndarray:
    scale = _VIEW / (_CONTEXT * box[2:].max())
    shift = _VIEW / 2 - scale * (box[:2] + box[2:] / 2)
    view = cv2.warpAffine(to_8_bits(frame), np.column_stack([scale * np.eye(2), shift]), (_VIEW, _VIEW))
    corners = np.rint(_VIEW / 2 + np.outer([-0.5, 0.5], scale * box[2:])).astype(int)
    return cv2.rectangle(view, *corners.tolist(), (0, 255, 0))
