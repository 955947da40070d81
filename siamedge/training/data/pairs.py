"""Training pairs: a template, a search crop, and where the target is in it.

A pair shows a labeled object where it was photographed, or is composed from cut-outs. In one photograph the
background moves with the object, so only composed pairs and video teach a network to ignore the background.
"""

import math
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import cv2
import numpy as np

from siamedge.runtime.crop import sampling_matrix, warp
from siamedge.runtime.crop_spec import CropSpec
from siamedge.runtime.geometry import Box, Window

from .camera import Camera, color_change
from .cutouts import deform, extent, paste, random_pose, recolor, repaint
from .overlays import random_overlay
from .pool import ObjectPool, Subject


@dataclass(frozen=True)
class AugmentConfig:
    """Augmentation settings. Each is a share of all pairs, unless a unit is given."""

    composed: float = 0.85  # of those whose object has a mask
    parts: float = 0.12  # the target is part of an object, so that a head is followed and not its owner
    regions: float = 0.025  # the target is any patch of a picture, of any shape
    tiny: float = 0.16  # the target is framed as one of 4 to 20 px would be
    absent: float = 0.14
    occluded: float = 0.2
    overlaid: float = 0.05  # a crosshair or text is burnt in, and stays where the target was
    at_edge: float = 0.08  # the frame ends near the target, or cuts it
    lookalikes: float = 0.75  # of composed pairs
    mirrored: float = 0.12  # in one view only
    gray: float = 0.15
    degraded: float = 1.0
    turned: float = 0.12  # the target has turned by any angle, as things seen from above do
    pose: float = 1.0  # strength of rotation, shear and bending; 0 for none
    shift: float = 0.34  # the target's greatest distance from the center, as a share of the search crop
    scale: float = 0.3  # greatest log of the error in the target's size
    aspect: float = 0.22  # sigma of the log of the error in its aspect
    misjudged: float = 0.25  # those three errors are far larger, as after a sudden turn, leap or zoom
    max_gap: int = 40  # stored frames between a video pair's views

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= {"pose": 3, "max_gap": math.inf}.get(name, 1):
                raise ValueError(
                    f"`{name}` is out of range: {value}. Shares run from 0 to 1, and `pose` to 3"
                )


class Pair(NamedTuple):
    template: np.ndarray  # (Z, Z, 3) uint8
    search: np.ndarray  # (X, X, 3) uint8
    corners: np.ndarray  # left, top, right, bottom in the search crop's px
    present: bool


class _View(NamedTuple):
    scene: np.ndarray
    box: Box  # in the scene's px
    enlargement: float = 1.0  # scene px for each px of its photograph


class PairMaker:
    def __init__(self, pool: ObjectPool, crop_spec: CropSpec, options: AugmentConfig) -> None:
        self._pool, self._crop_spec, self._options = pool, crop_spec, options
        self._random = Random()
        self._pretended_size = math.inf  # frame px, of the current pair's target

    def make(self, seed: int) -> Pair:
        """Return a training pair. The same seed gives the same pair."""
        random, options = self._random, self._options
        random.seed(seed)
        first, second = self._pool.draw(random, options.max_gap)
        present, part = not self._chance(options.absent), self._chance(options.parts)
        self._pretended_size = 4 + 16 * random.random() ** 0.7 if self._chance(options.tiny) else math.inf
        # An absent target is either replaced by others, or hidden in a scene that stays as it was.
        hidden = not present and self._chance(0.35)
        present |= hidden
        masked = first.cutout is not None and second.cutout is not None
        share = options.composed / 2 if part or first != second else options.composed
        needs_backdrop = first.fills_picture and not (part and first == second)
        if self._chance(options.regions):
            template, search = self._region(self._pool.draw_scene(random))
            present = True
        elif masked and (self._chance(share) or (share and needs_backdrop)):
            template, search = self._compose(first, second, present, part)
        else:
            template, search = self._photograph(first, second, present, part and first == second)
        if hidden:
            self._hide(search)
            present = False
        elif self._chance(options.occluded):
            self._occlude(search, first)
        if self._chance(options.occluded / 5):
            self._occlude(template, first)
        if self._chance(options.at_edge):
            search, in_view = self._cut_by_frame_edge(search, 1.2)
            present &= in_view
        if self._chance(options.at_edge / 3):
            template, _ = self._cut_by_frame_edge(template, 0.0)
        if not present and self._chance(0.04):
            search.scene[:] = random.choice((0, 0, 255, random.randrange(256)))

        camera = Camera(random, self._chance(options.gray), self._chance(options.degraded))
        template_crop = camera.shoot(template.scene, False, template.enlargement)
        search_crop = camera.shoot(search.scene, True, search.enlargement)
        x, y, w, h = search.box
        if self._chance(options.overlaid):
            draw, reach = random_overlay(random), 0.3 * len(search_crop)
            draw(template_crop, *(len(template_crop) / 2 + random.gauss(0, 2) for _ in range(2)))
            draw(search_crop, *(len(search_crop) / 2 + random.uniform(-reach, reach) for _ in range(2)))
        flip = self._chance(0.5)
        if flip:
            search_crop, x = cv2.flip(search_crop, 1), len(search_crop) - x - w
        if flip != self._chance(options.mirrored):
            template_crop = cv2.flip(template_crop, 1)
        return Pair(template_crop, search_crop, np.array([x, y, x + w, y + h], np.float32), present)

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _turn(self) -> float:
        return self._random.gauss(0, 0.9) if self._chance(self._options.turned) else 0.0

    def _window(self, box: Box, is_search: bool) -> Window:
        """The window of a tracker whose idea of the box is off by the usual errors."""
        random, options = self._random, self._options
        x, y, w, h = box
        if is_search and options.misjudged and self._chance(options.misjudged):
            shift = min(1.32 * options.shift, 0.5)
            scale = random.uniform(-1, 1) * options.scale * random.choice((0.9, 1.5, 2.1))
            aspect = random.gauss(0, 3.2 * options.aspect)
        elif is_search:
            # Most frames find the target near the center and at the expected size, and precision counts there.
            shift = options.shift * random.choice((0.45, 1))
            scale = random.uniform(-1, 1) * options.scale * random.choice((0.6, 1, 1.4))
            aspect = random.gauss(0, options.aspect)
        else:
            shift, scale, aspect = 0.015, random.gauss(0, 0.025), random.gauss(0, 0.03)
        frame_px = math.sqrt(w * h) / self._pretended_size * math.exp(scale)
        crop_spec = self._crop_spec._replace(min_side=self._crop_spec.min_side * frame_px)
        frame = crop_spec.search_window if is_search else crop_spec.template_window
        _, _, width, height, *_ = frame(
            0, 0, w * math.exp(scale + aspect / 2), h * math.exp(scale - aspect / 2)
        )
        dx, dy = random.uniform(-shift, shift) * width, random.uniform(-shift, shift) * height
        return Window(x + w / 2 + dx, y + h / 2 + dy, width, height)

    def _size(self, is_search: bool) -> int:
        return self._crop_spec.search_size if is_search else self._crop_spec.template_size

    def _photograph(self, first: Subject, second: Subject, present: bool, part: bool) -> tuple[_View, _View]:
        random = self._random
        boxes = [first.box, second.box]
        x, y, w, h = first.box
        if part and min(w, h) > 40:
            side, stretch = min(w, h) * random.uniform(0.25, 0.55), math.exp(random.gauss(0, 0.18))
            cx, cy = x + w * random.uniform(0.3, 0.7), y + h * random.uniform(0.12, 0.7)
            boxes = [(cx - side * stretch / 2, cy - side / stretch / 2, side * stretch, side / stretch)] * 2
        template = self._view_of(first.picture, boxes[0], False)
        if not present:
            if neighbor := self._distant_neighbor(first):
                return template, self._view_of(first.picture, neighbor.box, True)
            other = self._pool.draw(random)[0]
            if other.store is not first.store or other.picture.ctypes.data != first.picture.ctypes.data:
                return template, self._view_of(other.picture, other.box, True)
            return template, _View(self._backdrop(True), template.box)
        return template, self._view_of(second.picture, boxes[1], True)

    def _distant_neighbor(self, target: Subject) -> Subject | None:
        """Another object of the target's picture, around which a search crop does not reach the target."""
        x, y, w, h = target.box
        distant = []
        for other in target.neighbors:
            left, top, width, height = other.box
            window = self._crop_spec._replace(min_side=0).search_window(0, 0, width, height)
            gaps = abs(left + width / 2 - x - w / 2), abs(top + height / 2 - y - h / 2)
            if gaps[0] > window.width or gaps[1] > window.height:
                distant.append(other)
        return self._random.choice(distant) if distant else None

    def _region(self, picture: np.ndarray) -> tuple[_View, _View]:
        random, (height, width) = self._random, picture.shape[:2]
        side, stretch = random.uniform(0.06, 0.2) * min(width, height), math.exp(random.gauss(0, 0.8))
        w, h = min(max(side * stretch, 3), 0.9 * width), min(max(side / stretch, 3), 0.9 * height)
        box = (random.uniform(0, width - w), random.uniform(0, height - h), w, h)
        return self._view_of(picture, box, False), self._view_of(picture, box, True)

    def _view_of(self, picture: np.ndarray, box: Box, is_search: bool) -> _View:
        x, y, w, h = box
        # A thin box is turned less, or it would hold little but its surroundings.
        strength = self._options.pose * (0.7 if is_search else 0.3) * (min(w, h) / max(w, h)) ** 0.75
        pose = random_pose(self._random, strength, self._turn() * is_search * (max(w, h) < 1.4 * min(w, h)))
        # The outline is unknown; an ellipse in the box is a fair guess at how its extent changes.
        posed_w, posed_h = np.hypot(*(pose * (w, h)).T).tolist()
        posed = (-posed_w / 2, -posed_h / 2, posed_w, posed_h)
        window, size = self._window(posed, is_search), self._size(is_search)
        matrix = sampling_matrix(window, size)
        matrix[:, 2] += 0.5
        matrix = np.linalg.inv(pose) @ matrix
        matrix[:, 2] += (x + w / 2 - 0.5, y + h / 2 - 0.5)
        enlargement = size / math.sqrt(window.width * window.height)
        return _View(_as_bgr(warp(picture, matrix, size)), _as_seen(posed, window, size), enlargement)

    def _backdrop(self, is_search: bool, place: tuple[np.ndarray, Window] | None = None) -> np.ndarray:
        if place is None:
            return np.full((self._size(is_search),) * 2 + (3,), self._random.randrange(256), np.uint8)
        picture, (cx, cy, width, height, *_) = place
        size = self._size(is_search)
        zoom = size / self._crop_spec.search_size * math.exp(self._random.gauss(0, 0.1))
        return _as_bgr(
            warp(picture, sampling_matrix(Window(cx, cy, width * zoom, height * zoom), size), size)
        )

    def _place(self, stretch: float) -> tuple[np.ndarray, Window]:
        """A random picture, and a search crop's worth of it."""
        random = self._random
        picture = self._pool.draw_scene(random)
        height, width = picture.shape[:2]
        side = min(width, height, 400) * random.uniform(0.3, 0.9) / max(stretch, 1 / stretch) ** 0.5
        sides = side * stretch, side / stretch
        cx, cy = (
            full / 2 + random.uniform(-1, 1) * max(full / 2 - 0.45 * part, 0)
            for full, part in zip((width, height), sides, strict=True)
        )
        return picture, Window(cx, cy, *sides)

    def _compose(self, first: Subject, second: Subject, present: bool, part: bool) -> tuple[_View, _View]:
        random, options = self._random, self._options
        assert first.cutout is not None and second.cutout is not None
        height, width = first.cutout.shape[:2]
        sides = self._crop_spec.template_sides(width, height)
        places = [self._place(math.sqrt(sides[0] / sides[1]))] * 2
        picture, spot = places[0]
        if self._chance(0.3):
            places[1] = self._place(math.sqrt(sides[0] / sides[1]))
        else:
            dx, dy = random.gauss(0, 0.2) * spot.width, random.gauss(0, 0.15) * spot.height
            places[1] = picture, spot._replace(cx=spot.cx + dx, cy=spot.cy + dy)
        scenes = [self._backdrop(False, places[0]), self._backdrop(True, places[1])]

        # Real targets share their scene's light and haze; without that, a pasted object is too easy to find.
        haze = random.uniform(0, 0.55) ** 1.5 * 1.3
        light = color_change(random, 0.12)
        light[:3] *= 1 - haze
        light[:3, 3] += haze * np.array(cv2.mean(scenes[0])[:3])
        others = self._companions(first)
        pose = options.pose * random.choice((0.6, 1, 1.4, 2))
        top_share = random.choice((0.16, 0.16, 0.2, 0.35, 0.55)) if part and height > 1.3 * width else 1

        # People draw boxes loosely or tightly, and expect the tracker to keep to their way.
        margins = [random.gauss(0.015, 0.035) * random.choice((0.3, 1, 1.6)) for _ in range(4)]
        turn = self._turn() if top_share == 1 else 0.0

        views = []
        for is_search, scene, cutout in ((False, scenes[0], first.cutout), (True, scenes[1], second.cutout)):
            target = recolor(
                deform(random, cutout, pose * (1 if is_search else 0.6), turn * is_search), light
            )
            box = extent(target[: math.ceil(len(target) * top_share)])
            if min(box[2:]) < 3:
                box = (0, 0, target.shape[1], target.shape[0])
            box = _padded(box, margins)
            window = self._window(box, is_search)
            shown = [recolor(other, light) for other in others[: None if is_search else self._chance(0.35)]]
            in_front = shown and self._chance(0.25)
            for other in shown[bool(in_front) :]:
                self._paste_beside(scene, other, target, window, not is_search or present)
            if present or not is_search:
                paste(scene, target, window)
            if in_front:
                self._paste_beside(scene, shown[0], target, window, not is_search or present)
            views.append(_View(scene, _as_seen(box, window, len(scene))))
        return views[0], views[1]

    def _companions(self, target: Subject) -> list[np.ndarray]:
        random = self._random
        if not self._chance(self._options.lookalikes):
            return []
        found = (
            self._pool.other_cutout(random, target, self._chance(0.8)) for _ in range(random.randint(1, 3))
        )
        others = [other for other in found if other is not None]
        if beside := [other.cutout for other in target.neighbors if other.cutout is not None]:
            others[:1] = [random.choice(beside)]
        if self._chance(0.35):
            assert target.cutout is not None
            others[-1:] = [deform(random, repaint(random, target.cutout), 1.2)]
        random.shuffle(others)
        return [cv2.flip(other, 1) if self._chance(0.5) else other for other in others]

    def _paste_beside(
        self, scene: np.ndarray, other: np.ndarray, target: np.ndarray, window: Window, keep_clear: bool
    ) -> None:
        """Anywhere in the window, so that position is no clue; with `keep_clear`, not right behind the target."""
        random = self._random
        height, width = target.shape[:2]
        spread = 0.36 if len(scene) == self._crop_spec.search_size else 0.6
        if keep_clear and self._chance(0.3):  # shoulder to shoulder
            x, y = 0.5 + random.choice((-1, 1)) * random.uniform(0.55, 1.05), random.gauss(0.5, 0.2)
            x, y = (x, y) if self._chance(0.75) else (y, x)
            _paste_at(scene, other, window, x * width, y * height, math.exp(random.gauss(0, 0.12)))
            return
        for _ in range(4):
            x = window.cx + random.uniform(-spread, spread) * window.width
            y = window.cy + random.uniform(-spread, spread) * window.height
            if not keep_clear or max(abs(x / width - 0.5), abs(y / height - 0.5)) > 0.55:
                _paste_at(scene, other, window, x, y, math.exp(random.gauss(0, 0.18)))
                return

    def _hide(self, view: _View) -> None:
        """Cover the whole target with a piece of another picture."""
        random = self._random
        x, y, w, h = view.box
        cover = self._backdrop(True, self._place(1))
        if self._chance(0.35):
            # Most things that hide a target share its scene's colors.
            tone = np.full_like(cover, cv2.mean(view.scene)[:3])
            cover = cv2.addWeighted(cover, share := random.uniform(0, 0.6), tone, 1 - share, 0)
        left, top, right, bottom = (random.uniform(-0.05, 0.7) for _ in range(4))
        rows = slice(max(round(y - top * h), 0), max(round(y + h + bottom * h), 0))
        columns = slice(max(round(x - left * w), 0), max(round(x + w + right * w), 0))
        view.scene[rows, columns] = cover[rows, columns]

    def _occlude(self, view: _View, target: Subject) -> None:
        """Cover one side of the target with an object, or cross it with a post. Its box stays whole."""
        random, size = self._random, len(view.scene)
        x, y, w, h = view.box
        occluder = self._pool.other_cutout(random, target, target.cutout is not None and self._chance(0.5))
        if occluder is not None and self._chance(0.7):
            angle, distance = random.uniform(0, 2 * math.pi), random.uniform(0.45, 0.9)
            cx, cy = x + w * (0.5 + distance * math.cos(angle)), y + h * (0.5 + distance * math.sin(angle))
            scale = random.uniform(0.6, 1.1) * math.sqrt(w * h / (occluder.shape[0] * occluder.shape[1]))
            _paste_at(view.scene, occluder, Window(size / 2, size / 2, size, size), cx, cy, scale)
            return
        texture = self._backdrop(size == self._crop_spec.search_size, self._place(1))
        axis = int(self._chance(0.3))
        start = max(0, round(view.box[axis] + view.box[axis + 2] * random.uniform(-0.1, 0.85)))
        band = slice(start, start + round(view.box[axis + 2] * random.uniform(0.12, 0.45)))
        region = np.s_[band] if axis else np.s_[:, band]
        view.scene[region] = texture[region]

    def _cut_by_frame_edge(self, view: _View, deepest: float) -> tuple[_View, bool]:
        """End the frame up to `deepest` box sizes into the target. Also says if enough of it is left to find."""
        random, (scene, box, enlargement) = self._random, view
        axis, backwards, size = random.randrange(2), self._chance(0.5), len(scene)
        lines = (scene if axis else scene.swapaxes(0, 1))[:: -1 if backwards else 1]
        length = box[axis + 2]
        start = size - box[axis] - length if backwards else box[axis]
        depth = random.uniform(-0.7, deepest)
        depth += 0.3 * (0.6 < depth < 0.9)  # in between, the target is neither plainly there nor gone
        edge = min(max(round(start + depth * length), 0), size - 1)
        # Outside a frame, a crop shows either the mean color or the edge repeated.
        lines[:edge] = lines[edge] if self._chance(0.4) else np.rint(cv2.mean(scene)[:3])
        cut = min(max(edge - start, 0), length - 1) if edge else 0
        sides = list(box)
        sides[axis], sides[axis + 2] = box[axis] + cut * (not backwards), length - cut
        return _View(scene, (sides[0], sides[1], sides[2], sides[3]), enlargement), cut < 0.75 * length


def _paste_at(
    scene: np.ndarray, cutout: np.ndarray, window: Window, x: float, y: float, scale: float
) -> None:
    """Paste a cut-out, scaled, with its center at (x, y) of the space that `window` looks at."""
    cx, cy = cutout.shape[1] / 2 + (window.cx - x) / scale, cutout.shape[0] / 2 + (window.cy - y) / scale
    paste(scene, cutout, Window(cx, cy, window.width / scale, window.height / scale))


def _padded(box: Box, margins: list[float]) -> Box:
    (x, y, w, h), (left, top, right, bottom) = box, margins
    return x - left * w, y - top * h, w * (1 + left + right), h * (1 + top + bottom)


def _as_seen(box: Box, window: Window, size: int) -> Box:
    x, y, w, h = box
    zoom_x, zoom_y = size / window.width, size / window.height
    return (x - window.cx) * zoom_x + size / 2, (y - window.cy) * zoom_y + size / 2, w * zoom_x, h * zoom_y


def _as_bgr(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_GRAY2BGR) if picture.ndim == 2 else picture
