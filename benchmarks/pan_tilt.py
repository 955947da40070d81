"""A simulated pan-tilt camera: a small view that moves over footage, and zooms, rolls and blurs."""

import math
from collections import deque

import cv2
import numpy as np

from siamedge.steering import STILL, focal_length

VIEW, FIELD_OF_VIEW = (320, 240), 60.0  # px; degrees across, before zooming
FPS, DELAY = 30, 2  # the delay is in frames, from a command to the gimbal's response
_ZOOM, _ZOOM_PERIOD = 1.3, 80  # the largest factor, in and out; frames
_ROLL, _ROLL_PERIOD = 10.0, 55  # degrees to either side; frames
_EXPOSURE = 0.5  # of the time between frames
_TARGET_SIDE, _TARGET_SPEED = 90, 10  # the most that the lens is chosen for: px of the view, and px a frame


class PanTiltCamera:
    """Starts on the first of `boxes`, the target's (N, 4) path through the footage. `step` counts frames."""

    def __init__(self, boxes: np.ndarray) -> None:
        self.centers = boxes[:, :2] + boxes[:, 2:] / 2
        speed = np.percentile(np.linalg.norm(np.diff(self.centers, axis=0), axis=1), 90)
        # As an operator would, zoom out until the target fits and a gimbal can keep up with it.
        self.scale = float(min(1.5, _TARGET_SIDE / boxes[:, 2:].max(), _TARGET_SPEED / max(speed, 1)))
        self.step, self._aim = 0, self.centers[0]
        self._commands = deque([STILL] * DELAY)
        self._previous = self._to_view()

    @property
    def aim(self) -> np.ndarray:
        """The point of the footage that is in the middle of the view."""
        return self._aim

    @property
    def motion(self) -> np.ndarray:
        """How the camera's own move shifted the picture since the last frame, as a 2x3 matrix.

        A gimbal knows this much. Whatever camera shot the footage moved too, and that is not in it.
        """
        return (self._to_view() @ np.linalg.inv(self._previous))[:2]

    def advance(self, rates: tuple[float, float], forced_aim: np.ndarray | None = None) -> None:
        """Send pan and tilt rates, in degrees a second, and go on to the next frame. `forced_aim` overrules."""
        self._commands.append(rates)
        pan, tilt = np.radians(self._commands.popleft()) / FPS * focal_length(VIEW[0], FIELD_OF_VIEW)
        self._previous = self._to_view()
        steered = self._aim + np.linalg.solve(self._previous[:2, :2] / self._zoom(), [pan, -tilt])
        self._aim = steered if forced_aim is None else forced_aim
        self.step += 1

    def box_in_view(self, box: np.ndarray) -> np.ndarray:
        """The box stays upright, since the one around a rolled box would be too loose."""
        center, sides = (
            self._to_view()[:2] @ [*(box[:2] + box[2:] / 2), 1],
            box[2:] * self.scale * self._zoom(),
        )
        return np.concatenate([center - sides / 2, sides])

    def render(self, frame: np.ndarray) -> np.ndarray:
        """The view of this frame of the footage. Beyond its edge, the edge repeats: a mirror would add twins."""
        matrix = self._to_view()[:2]
        for _ in range(int(-math.log2(self.scale))):  # warping alone would alias
            frame = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            matrix[:, :2] *= 2
        matrix[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5  # OpenCV counts from the first pixel's center
        view = cv2.warpAffine(frame, matrix, VIEW, borderMode=cv2.BORDER_REPLICATE)
        middle = np.divide(VIEW, 2)
        return _blurred(view, _EXPOSURE * (self.motion @ [*middle, 1] - middle))

    def _zoom(self) -> float:
        return _ZOOM ** math.sin(2 * math.pi * self.step / _ZOOM_PERIOD)

    def _to_view(self) -> np.ndarray:
        roll = _ROLL * math.sin(2 * math.pi * self.step / _ROLL_PERIOD)
        linear = cv2.getRotationMatrix2D((0, 0), roll, self.scale * self._zoom())[:, :2]
        return np.vstack([np.column_stack([linear, np.divide(VIEW, 2) - linear @ self._aim]), [0, 0, 1]])


def _blurred(view: np.ndarray, smear: np.ndarray) -> np.ndarray:
    """Averaged along `smear`, (dx, dy) in px."""
    reach = np.rint(smear / 2).astype(int)
    middle = np.abs(reach)
    kernel = np.zeros(2 * middle[::-1] + 1, np.float32)
    cv2.line(kernel, (middle - reach).tolist(), (middle + reach).tolist(), 1)
    return cv2.filter2D(view, -1, kernel / kernel.sum())
