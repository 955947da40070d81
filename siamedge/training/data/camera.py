"""What a camera does to a scene: color, blur, low resolution, noise and compression."""

import math
from functools import cache
from random import Random

import cv2
import numpy as np

_LUMA = np.array([0.114, 0.587, 0.299])


def color_change(random: Random, strength: float) -> np.ndarray:
    """A random 4x4 map of (B, G, R, 1): saturation, white balance, contrast and brightness."""
    saturation, contrast = math.exp(random.gauss(0, strength)), math.exp(random.gauss(0, strength))
    gains = np.exp([random.gauss(0, strength / 4) for _ in range(3)]) * contrast
    matrix = np.eye(4)
    matrix[:3, :3] = (saturation * matrix[:3, :3] + (1 - saturation) * _LUMA) * gains[:, None]
    matrix[:3, 3] = 90 * (1 - contrast) + random.gauss(0, 60 * strength)
    return matrix


class Camera:
    """Photometric augmentation. Both views of a pair share one camera, under light that differs a little."""

    def __init__(self, random: Random, gray: bool, degraded: bool) -> None:
        self._random, self._degraded = random, degraded
        self._color = color_change(random, 0.16)
        if random.random() < 0.15:
            self._color[:3] = self._color[random.sample(range(3), 3)]
        if gray:
            self._color[:3] = _LUMA @ self._color[:3]
        self._gray = gray
        self._coarseness = 3.5 ** random.random() if random.random() < 0.55 else 1.0

    def shoot(self, scene: np.ndarray, is_search: bool, enlargement: float) -> np.ndarray:
        """Apply it to one crop. `enlargement` is how much the crop was upscaled, which has blurred it already."""
        random, size = self._random, len(scene)
        color = color_change(random, random.choices((0.06, 0.16, 0.3), (72, 22, 6))[0]) @ self._color
        if random.random() < 0.08:
            color[:3] *= 2 ** random.uniform(-1.5, 1.2)  # shade, or another exposure
        if self._gray or (is_search and random.random() < 0.025):  # a camera may switch to night mode
            color[:3] = _LUMA @ color[:3]
        picture = cv2.transform(scene, color[:3].astype(np.float32))
        if not self._degraded:
            return picture
        if random.random() < (0.22 if is_search else 0.06):
            picture = cv2.filter2D(
                picture, -1, _streak(random.choice((3, 3, 5, 5, 7, 9)), random.randrange(8))
            )
        # Targets approach and recede, so one view may be much coarser than the other.
        coarseness = self._coarseness * math.exp(random.gauss(0, 0.5 if random.random() < 0.3 else 0.1))
        coarse = round(size / min(max(coarseness, 1), 4.5))
        if coarse * max(enlargement, 1.1) < size:
            blurred = cv2.GaussianBlur(picture, (0, 0), 0.3 * size / coarse)
            picture = cv2.resize(blurred, (coarse, coarse))
        if random.random() < 0.25:
            start = random.randrange(4096)
            grain = _grain()[start : start + picture.size].reshape(picture.shape)
            amount = random.uniform(0.03, 0.2)
            picture = cv2.addWeighted(picture, 1, grain, amount, -128 * amount)
        if random.random() < 0.4:
            encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, random.randint(35, 90)])[1]
            picture = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        return cv2.resize(picture, (size, size))


@cache
def _streak(length: int, eighths_of_half_turn: int) -> np.ndarray:
    reach, angle = length // 2, eighths_of_half_turn * math.pi / 8
    dx, dy = round(reach * math.cos(angle)), round(reach * math.sin(angle))
    line = cv2.line(
        np.zeros((length, length), np.float32), (reach - dx, reach - dy), (reach + dx, reach + dy), 1
    )
    return line / line.sum()


@cache
def _grain() -> np.ndarray:
    """Gray noise of sigma 40 around 128, enough for any crop."""
    return np.random.default_rng(0).normal(128, 40, 1 << 17).clip(0, 255).astype(np.uint8).repeat(3)
