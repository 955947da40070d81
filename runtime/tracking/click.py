"""Finds the box of the object under a point, so that a tracker can be started from a click.

Boxes of many sizes and shapes are laid on the point, the network pulls each toward an object's outline, and a
weighted sum of cues chooses among them. Arrays of boxes here are (N, 4): cx, cy, w, h in the frame's px.
"""

import math

import cv2
import numpy as np

from ..backends.base import Backend
from ..crop import local_levels
from ..decoders.anchorfree import DISTANCE_UNIT, AnchorFreeDecoder
from ..decoders.base import Decoder
from ..frames import Frame
from ..geometry import Box, Window, iou

_SIZES, _SMALLEST, _LARGEST = 9, 8.0, 0.6  # of the first boxes: how many, px, and a share of the shorter side
_ASPECTS = (0.4, 1.0, 2.0)  # width over height
_USUAL_SIZE = 1.7  # px, times the fourth root of the frame's area: 40 px at 640x480, and 65 px at 1920x1080
_MIN_SIDE = 4.0  # px
_MAX_OFFSET = 0.25  # box sizes from the point to a box's center
_BLEND = 0.8  # log of a ratio of sizes: the templates of boxes about this near in size are averaged
_SAME_BOX = 0.75  # IoU
_PATCH = 32  # px a side, of which the box takes the middle half

# A softmax over each click's boxes, fitted to the true boxes of 700 objects in photographs, drone footage and
# thermal pictures. A cue has two weights: beside the network's cues, and without them.
_WEIGHTS = {
    "odd size": (-0.51, -0.34),
    "width": (-0.28, -0.41),
    "elongation": (1.31, -0.49),
    "colors shared": (-2.38, -3.31),
    "core leaks": (-0.89, -3.63),
    "outline": (0.27, 0.97),
    "lines outward": (-0.26, -0.78),
    "texture": (0.75, 1.87),
    "own score": (0.63, 0.0),
    "blend score": (1.23, 0.0),
    "growth": (-3.65, 0.0),
    "alike at edge": (-3.05, 0.0),
    "alike beyond": (-3.22, 0.0),
    "off center": (-10.17, 0.0),
}

_Cues = dict[str, np.ndarray]  # by name, a value for each box


def box_at(backend: Backend, decoder: Decoder, frame: Frame, x: float, y: float) -> Box:
    """Return the (x, y, w, h) of the object under a point, inside the frame and 2 px a side at least."""
    click = _Click(backend, decoder, frame, x, y)
    boxes, column = click.first_boxes, 1
    cues: _Cues = {}
    # The other networks say only where a template is, and a template cut here is always found here.
    if isinstance(decoder, AnchorFreeDecoder) and decoder.embedding_channels:
        (boxes, cues), column = click.ask_network(), 0
    cues |= click.shape_cues(boxes) | click.pixel_cues(boxes)
    merits = np.sum([_WEIGHTS[name][column] * values for name, values in cues.items()], axis=0)
    best, limits = boxes[merits.argmax()], (frame.width, frame.height)
    left, top = (best[:2] - best[2:] / 2).clip(0, np.subtract(limits, 2)).tolist()
    right, bottom = (best[:2] + best[2:] / 2).clip((left + 2, top + 2), limits).tolist()
    return left, top, max(right - left, 2.0), max(bottom - top, 2.0)


class _Click:
    def __init__(self, backend: Backend, decoder: Decoder, frame: Frame, x: float, y: float) -> None:
        self._backend, self._crop_spec, self._frame = backend, decoder.crop_spec, frame
        self._point = np.array([x, y])
        sizes = np.geomspace(_SMALLEST, max(_LARGEST * min(frame.width, frame.height), _SMALLEST), _SIZES)
        self.first_boxes = np.array(
            [(x, y, size * aspect**0.5, size / aspect**0.5) for size in sizes for aspect in _ASPECTS]
        )
        self._usual_size = size = _USUAL_SIZE * (frame.width * frame.height) ** 0.25
        # One range for all the crops of a thermal frame, so that their cues can be compared.
        self._levels = local_levels(frame, self._crop_spec.search_window(x, y, size, size))

    def ask_network(self) -> tuple[np.ndarray, _Cues]:
        """Return the distinct boxes to which the network moves the first ones, and what it says of them."""
        boxes, first_kernels = self.first_boxes, self._embed(self.first_boxes)

        def blended(boxes: np.ndarray) -> np.ndarray:
            # Given a box's own template, the network repeats that box. A blend leaves the outline open.
            shares = np.exp(
                -0.5 * ((_log_sizes(boxes)[:, None] - _log_sizes(self.first_boxes)) / _BLEND) ** 2
            )
            shares /= shares.sum(1, keepdims=True)
            return np.tensordot(shares.astype(np.float32), first_kernels, 1)

        for _ in range(2):
            boxes = self._tethered(self._seen(boxes, self._search(boxes, blended(boxes))))
        boxes = _distinct(boxes)
        blend_maps, own_maps = self._search(boxes, blended(boxes)), self._search(boxes, self._embed(boxes))
        return boxes, {
            "own score": _middle(own_maps)[:, 0].mean((1, 2)),
            "blend score": _middle(blend_maps)[:, 0].mean((1, 2)),
            "growth": _log_sizes(self._seen(boxes, blend_maps)) - _log_sizes(boxes),
            "off center": np.hypot(*((boxes[:, :2] - self._point) / boxes[:, 2:]).T),
            **self._identity_cues(boxes, own_maps[:, 5:]),
        }

    def shape_cues(self, boxes: np.ndarray) -> _Cues:
        """Return how unusual each box is, whatever it shows."""
        aspects = np.log(boxes[:, 2] / boxes[:, 3])
        oddness = (_log_sizes(boxes) - math.log(self._usual_size)) ** 2
        return {"odd size": oddness, "width": aspects, "elongation": aspects**2}

    def pixel_cues(self, boxes: np.ndarray) -> _Cues:
        """Return how each box's colors and edges stand out from those around it."""
        patches = np.array([self._patch(*box) for box in boxes.tolist()], np.float32)
        return _color_cues(patches) | _edge_cues(patches)

    def _patch(self, cx: float, cy: float, w: float, h: float) -> np.ndarray:
        window = Window(cx, cy, 2 * w, 2 * h, levels=self._levels)
        pixels = self._backend.crop(self._frame, window, 2 * _PATCH)  # and halved, against aliasing
        halved = cv2.resize(pixels, (_PATCH, _PATCH), interpolation=cv2.INTER_AREA)
        return cv2.cvtColor(halved, cv2.COLOR_BGR2YCrCb)

    def _embed(self, boxes: np.ndarray) -> np.ndarray:
        windows = [self._crop_spec.template_window(*box) for box in boxes.tolist()]
        return np.array([self._backend.embed(self._frame, w._replace(levels=self._levels)) for w in windows])

    def _search(self, boxes: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        windows = [self._crop_spec.search_window(*b)._replace(levels=self._levels) for b in boxes.tolist()]
        maps = self._backend.search(self._frame, windows, list(kernels))[0]
        return np.nan_to_num(np.array(maps), posinf=0, neginf=0)

    def _steps(self, boxes: np.ndarray) -> np.ndarray:
        """The (N, 2) px of the frame in a px of each box's search crop."""
        sides = [self._crop_spec.search_window(*box)[2:4] for box in boxes.tolist()]
        return np.array(sides) / self._crop_spec.search_size

    def _seen(self, boxes: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """The box in the middle of each map. The decoder's is at the peak, which may be another object."""
        distances = DISTANCE_UNIT * np.exp(_middle(maps)[:, 1:5].clip(-5, 5)).mean((2, 3))
        before, after, steps = distances[:, :2], distances[:, 2:], self._steps(boxes)
        return np.hstack([boxes[:, :2] + (after - before) / 2 * steps, (after + before) * steps])

    def _tethered(self, boxes: np.ndarray) -> np.ndarray:
        sides = boxes[:, 2:].clip(_MIN_SIDE, (self._frame.width, self._frame.height))
        offsets = (boxes[:, :2] - self._point).clip(-_MAX_OFFSET * sides, _MAX_OFFSET * sides)
        return np.hstack([self._point + offsets, sides])

    def _identity_cues(self, boxes: np.ndarray, embeddings: np.ndarray) -> _Cues:
        """Around a part of an object, the cells have the same identity as the part."""
        spec = self._backend.spec
        axis = np.arange(embeddings.shape[-1]) * spec.stride - spec.search_size / 2
        points = np.reshape(np.meshgrid(axis, axis), (2, -1))
        offsets = points * (self._steps(boxes) / boxes[:, 2:])[:, :, None]  # (N, 2, cells), in box sizes
        cells = _unit(embeddings.reshape(*embeddings.shape[:2], -1))
        identities = _unit(np.einsum("ndc,nc->nd", cells, np.exp(-15 * (offsets**2).sum(1))))
        likeness, reach = np.einsum("nd,ndc->nc", identities, cells), np.abs(offsets).max(1)
        return {
            name: np.average(likeness, 1, np.exp(-((reach - radius) ** 2) / 0.03) + 1e-9)
            for name, radius in (("alike at edge", 0.55), ("alike beyond", 1.3))
        }


def _color_cues(patches: np.ndarray) -> _Cues:
    """Compare the histograms of a box and of its core with those of the four sides around it."""
    axis = np.linspace(-1, 1, 2 * _PATCH + 1)[1::2]  # box sizes
    x, y = np.meshgrid(axis, axis)
    radius, reach = np.hypot(x, y), np.maximum(abs(x), abs(y))
    sides = np.where(abs(x) > abs(y), x > 0, 2 + (y > 0))
    # The box's corners belong to no region, since they are as often background as object.
    regions = [
        radius < 0.25,
        radius < 0.5,
        *((sides == i) & (reach > 0.5) & (reach < 0.85) for i in range(4)),
    ]

    colors = patches - patches.mean((1, 2), keepdims=True)
    colors /= colors.std((1, 2), keepdims=True) + 4  # gray levels, so that noise is not stretched
    bins = (colors * (1.5, 1, 1) + (4, 2.5, 2.5)).clip(0, (7, 4, 4)).astype(int) @ (25, 5, 1)  # 8 x 5 x 5
    shares = np.array(
        [[np.bincount(one[region], minlength=200) for region in regions] for one in bins], float
    )
    shares /= shares.sum(2, keepdims=True)
    core, inside, around = shares[:, :1], shares[:, 1], shares[:, 2:]
    return {
        "colors shared": np.sqrt(inside * around.mean(1)).sum(1),
        "core leaks": np.sqrt(core * around).sum(2).max(1),
    }


def _edge_cues(patches: np.ndarray) -> _Cues:
    """An object has edges along its box and inside it, and few that run on out of it."""
    across, down = (np.linalg.norm(np.diff(patches, axis=axis), axis=3) + 1 for axis in (2, 1))
    # (N, 2, 32, 31): the second is transposed, so that top and bottom are read like left and right.
    edges = np.stack([across, down.transpose(0, 2, 1)], 1)

    def strength(rows: slice, columns: slice) -> np.ndarray:
        return np.log(edges[:, :, rows, columns].mean((2, 3))).mean(1)

    box = slice(8, 24)
    return {
        "outline": strength(box, slice(6, 11)) + strength(box, slice(20, 25)),
        "lines outward": strength(slice(0, 6), slice(8, 23)) + strength(slice(26, 32), slice(8, 23)),
        "texture": strength(box, slice(11, 20)),
    }


def _distinct(boxes: np.ndarray) -> np.ndarray:
    """One of each group of like boxes: the one that agrees most with all the others."""
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]])
    overlaps = iou(corners[:, None], corners)
    kept: list[int] = []
    for index in np.argsort(-overlaps.sum(1), kind="stable").tolist():
        if not (overlaps[index, kept] > _SAME_BOX).any():
            kept.append(index)
    return boxes[kept]


def _middle(maps: np.ndarray) -> np.ndarray:
    """The 3x3 cells around the center of each crop."""
    cells = slice(maps.shape[-1] // 2 - 1, maps.shape[-1] // 2 + 2)
    return maps[..., cells, cells]


def _log_sizes(boxes: np.ndarray) -> np.ndarray:
    return np.log(boxes[:, 2] * boxes[:, 3]) / 2


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)
