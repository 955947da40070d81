"""Posing and pasting cut-outs: premultiplied BGRA pictures of single objects."""

import math
from functools import cache
from random import Random

import cv2
import numpy as np

from siamedge.runtime.geometry import Box, Window

_CANVAS = 256  # px: holds the longest cut-out in any pose


def random_pose(random: Random, strength: float, turn: float = 0.0) -> np.ndarray:
    """A 2x2 map of rotation, aspect and shear that keeps area."""
    angle, shear = random.gauss(turn, 0.13 * strength), random.gauss(0, 0.08 * strength)
    stretch = math.exp(random.gauss(0, 0.08 * strength))
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) @ np.array([[stretch, shear], [0, 1 / stretch]])


def deform(random: Random, cutout: np.ndarray, strength: float, turn: float = 0.0) -> np.ndarray:
    """The object in another pose: an affine change, and a smooth field that stands in for moving limbs."""
    height, width = cutout.shape[:2]
    pose = random_pose(random, strength, turn)
    bend = min(random.uniform(0, 3.5) * strength, 0.12 * min(width, height))
    new_width, new_height = (
        (np.abs(pose) @ (width, height) + 4 * bend + 2).clip(max=_CANVAS).astype(int).tolist()
    )
    inverse = np.array([[pose[1, 1], -pose[0, 1]], [-pose[1, 0], pose[0, 0]]])
    offset = np.array([width - 1, height - 1]) / 2 - inverse @ (new_width - 1, new_height - 1) / 2
    grid = cv2.transform(_grid()[:new_height, :new_width], np.column_stack([inverse, offset]))
    x, y = random.randrange(_CANVAS * 3), random.randrange(_CANVAS * 3)
    grid = cv2.scaleAdd(_field()[y : y + new_height, x : x + new_width], bend, grid)
    posed = cv2.remap(cutout, grid, None, cv2.INTER_LINEAR)
    if random.random() < 0.3 * strength:
        # Light falls differently on a thing that has moved.
        x, y = random.randrange(_CANVAS * 3), random.randrange(_CANVAS * 3)
        shade = _field()[y : y + new_height, x : x + new_width, 0] * random.uniform(0.1, 0.35) + 1
        posed = cv2.multiply(posed, cv2.merge([shade, shade, shade, np.ones_like(shade)]), dtype=cv2.CV_8U)
    x, y, w, h = map(int, extent(posed))
    return posed[y : y + h, x : x + w] if min(w, h) >= 4 else cutout


def extent(cutout: np.ndarray) -> Box:
    x, y, w, h = cv2.boundingRect((cutout[..., 3] > 96).view(np.uint8))
    return x, y, w, h


def recolor(cutout: np.ndarray, color: np.ndarray) -> np.ndarray:
    """Apply a 4x4 map of (B, G, R, 1). Its offset is scaled by alpha, as the colors are premultiplied."""
    matrix = color.astype(np.float32)
    matrix[:3, 3] /= 255
    return cv2.transform(cutout, matrix)


def repaint(random: Random, cutout: np.ndarray) -> np.ndarray:
    """Return the cut-out with one band in a plainly different color and brightness."""
    top, bottom = random.choice(((0, 1), (0, 1), (0.15, 0.6), (0.15, 0.6), (0.45, 1)))
    result = cutout.copy()
    band = result[int(top * len(result)) : int(bottom * len(result))]
    *sums, alpha = cv2.sumElems(band)
    level = 255 * sum(sums) / 3 / (alpha + 1)
    shift = random.uniform(45, 130) * (1 if random.uniform(70, 170) > level else -1)
    tint = np.array([random.uniform(-1, 1) for _ in range(3)]) * random.choice((10, 50, 80))
    color = np.eye(4)
    color[:3, :3] = 0.8 / 3
    color[:3, 3] = 0.2 * level + shift + tint - tint.mean()
    band[:] = recolor(band, color)
    return result


def paste(scene: np.ndarray, cutout: np.ndarray, window: Window) -> None:
    """Draw the cut-out as `window`, in the cut-out's own pixels, sees it."""
    size = len(scene)
    step_x, step_y = window.width / size, window.height / size
    origin_x, origin_y = window.cx - window.width / 2, window.cy - window.height / 2
    left, right = (min(max(round((edge - origin_x) / step_x), 0), size) for edge in (-2, cutout.shape[1] + 2))
    top, bottom = (min(max(round((edge - origin_y) / step_y), 0), size) for edge in (-2, cutout.shape[0] + 2))
    if left == right or top == bottom:
        return
    matrix = np.array(
        [
            [step_x, 0, origin_x + (left + 0.5) * step_x - 0.5],
            [0, step_y, origin_y + (top + 0.5) * step_y - 0.5],
        ]
    )
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    layer = cv2.warpAffine(cutout, matrix, (right - left, bottom - top), flags=flags)
    alpha = cv2.extractChannel(layer, 3)
    region = scene[top:bottom, left:right]
    behind = cv2.multiply(region, cv2.cvtColor(255 - alpha, cv2.COLOR_GRAY2BGR), scale=1 / 255)
    region[:] = cv2.add(behind, cv2.cvtColor(layer, cv2.COLOR_BGRA2BGR))


@cache
def _grid() -> np.ndarray:
    return np.dstack(np.meshgrid(*[np.arange(_CANVAS, dtype=np.float32)] * 2))


@cache
def _field() -> np.ndarray:
    """Smooth displacements of about unit size that change over some 25 px."""
    knots = np.random.default_rng(0).normal(size=(40, 40, 2)).astype(np.float32)
    return cv2.resize(knots, (_CANVAS * 4, _CANVAS * 4), interpolation=cv2.INTER_CUBIC)
