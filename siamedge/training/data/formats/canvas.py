"""Labels are often drawn on another copy of an image: a smaller one, or one that ignored its EXIF turn."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from ..sources import Label, Skips

MAX_PIXELS = 10**8
# EXIF's orientations that swap the sides: whether x and y are then mirrored.
_MIRRORS = {5: (False, False), 6: (True, False), 7: (True, True), 8: (False, True)}


class Canvas(NamedTuple):
    """What labels were drawn on, and the way from there to the upright image."""

    size: tuple[int, int]  # width, height
    image_size: tuple[int, int]
    mirrors: tuple[bool, bool] | None = None  # None unless its sides are swapped

    def to_image(self, label: Label) -> Label:
        if self.size == self.image_size:
            return label
        shares, mask = np.reshape(label.box, (2, 2)) / self.size, label.mask
        if self.mirrors:
            corner, sides = shares[:, ::-1]
            shares = np.array([np.where(self.mirrors, 1 - corner - sides, corner), sides])
            if mask is not None:
                mask = np.flip(mask.T, tuple(1 - axis for axis in (0, 1) if self.mirrors[axis]))
        if mask is not None:
            mask = cv2.resize(
                np.ascontiguousarray(mask), self.image_size, interpolation=cv2.INTER_NEAREST_EXACT
            )
        x, y, w, h = (shares * self.image_size).ravel().tolist()
        return Label((x, y, w, h), mask)


def canvas_of(path: Path, pixels: np.ndarray, stated: list[float], skips: Skips) -> Canvas | None:
    """From the width and height that the labels state, if they do. None, and counted, if no scale or turn fits."""
    image_size = pixels.shape[1], pixels.shape[0]
    if not all(side >= 1 for side in stated):  # some tools write zeros
        return Canvas(image_size, image_size)
    if stated[0] * stated[1] <= MAX_PIXELS:
        size = round(stated[0]), round(stated[1])
        if _same_shape(size, image_size):
            return Canvas(size, image_size)
        if _same_shape(size, image_size[::-1]) and (mirrors := _MIRRORS.get(_orientation(path))):
            return Canvas(size, image_size, mirrors)
    skips["images of another shape than their labels state"] += 1
    return None


def _same_shape(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Whether one is the other scaled, to within the rounding of the smaller's sides."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= max(sum(first), sum(second))


def _orientation(path: Path) -> int:
    try:
        with Image.open(path) as image:
            return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (OSError, Image.DecompressionBombError):
        return 1
