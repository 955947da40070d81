"""Stage mishaps on a sequence's frames. Shapes, sides and strengths are drawn from the sequence's name."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from siamedge.datasets import Sequence
from siamedge.datasets.pixels import to_8_bits, without_color
from siamedge.runtime.geometry import iou

from .following import viewed_frames
from .spool import Spool

LENGTH = 100  # frames
HIDDEN = range(35, 65)  # by an occluder, or out of view
BLACK, RETURNED, UNRELATED = range(10, 30), range(30, 60), range(10, 50)
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
_DROPOUT_AT, _HOT_FROM = 20, 30
_TWINS_FRAME = (640, 360)


class Mishap(NamedTuple):
    truth: np.ndarray  # (N, 4), also while the target is hidden; NaN where it is nowhere
    show: Callable[[int, np.ndarray], np.ndarray]  # a step and the sequence's frame, to what the tracker sees
    wrapped: np.ndarray | None = (
        None  # (N, 4): the second piece of a target that the frame's edge cuts in two
    )


class Stage:
    """`LENGTH` frames that show a sequence's target. Scoring needs only the boxes, so pixels come on demand."""

    first: np.ndarray  # once `frames` has given it

    def __init__(self, sequence: Sequence, gray: bool = False) -> None:
        self.sequence, self._gray = sequence, gray
        self.stretch = _visible_stretch(sequence.boxes)
        # A stretch that is too short plays back and forth.
        self.indices = np.pad(self.stretch, (0, LENGTH - len(self.stretch)), "reflect")
        self.boxes = sequence.boxes[self.indices]

    def frames(self) -> Iterator[np.ndarray]:
        decoded = islice(self._decode(self.sequence), self.stretch.start, None)
        with ExitStack() as stack:
            self._spool = Spool(stack)
            for step, index in enumerate(self.indices.tolist()):
                if step >= len(self.stretch):
                    yield self.earlier(step)
                    continue
                frame = next(decoded)
                if len(self.stretch) < LENGTH or step + len(BLACK) in RETURNED:
                    self._spool.put(index, frame)
                if not step:
                    self.first = frame
                yield frame

    def earlier(self, step: int) -> np.ndarray:
        """The frame of a step that is shown twice."""
        return self._spool.get(self.indices[step])

    @cached_property
    def backdrop(self) -> np.ndarray:
        """A picture of something else. A sequence that is alone has only itself, upside down."""
        return next(self._unrelated) if self.sequence.unrelated else cv2.flip(self.first, 0)

    def unrelated_frames(self) -> Iterator[np.ndarray]:
        yield self.backdrop
        yield from self._unrelated

    @cached_property
    def _unrelated(self) -> Iterator[np.ndarray]:
        assert self.sequence.unrelated
        return self._decode(self.sequence.unrelated)

    def _decode(self, sequence: Sequence) -> Iterator[np.ndarray]:
        return map(to_8_bits, viewed_frames(sequence, self._gray))


def stage_mishaps(stage: Stage) -> dict[str, Mishap]:
    """Each has a seed of its own, so that a change to one leaves the others as they were."""
    return {
        name: stager(stage, np.random.default_rng(zlib.crc32(f"{stage.sequence.name}/{name}".encode())))
        for name, stager in _STAGERS.items()
        if name != "unrelated_clip" or stage.sequence.unrelated
    }


def _visible_stretch(boxes: np.ndarray) -> range:
    """The first `LENGTH` frames in a row that show the target, or else the most that do."""
    edges = np.flatnonzero(np.diff(~np.isnan(boxes[:, 0]), prepend=False, append=False))
    return max((range(start, stop)[:LENGTH] for start, stop in edges.reshape(-1, 2)), key=len)


def _hidden_share(ramp: int | np.integer) -> np.ndarray:
    """For each step: 1 in `HIDDEN`, falling to 0 over `ramp` frames on either side."""
    return np.interp(
        range(LENGTH), [HIDDEN[0] - ramp, HIDDEN[0], HIDDEN[-1], HIDDEN[-1] + ramp], [0, 1, 1, 0]
    )


def _undisturbed(stage: Stage, _: np.random.Generator) -> Mishap:
    return Mishap(stage.boxes, lambda _, frame: frame)


def _covered(stage: Stage, rng: np.random.Generator) -> Mishap:
    outline, shares = _occluder_outline(rng), _hidden_share(rng.integers(6, 15))
    side = rng.choice(list(DIRECTIONS.values()))
    part, corner = rng.uniform(0.15, 0.4), rng.uniform(0, 0.6, 2)  # of the backdrop, for the texture

    def show(step: int, frame: np.ndarray) -> np.ndarray:
        if not shares[step]:
            return frame
        place, sides = np.split(stage.boxes[step], 2)
        points = np.rint(place + sides * (0.5 + outline + 2 * side * (1 - shares[step]))).astype(np.int32)
        left, top, width, height = cv2.boundingRect(points)
        size = np.array(stage.backdrop.shape[1::-1])
        texture = cv2.resize(_cut(stage.backdrop, np.r_[corner * size, part * size]), (width, height))
        mask = cv2.fillPoly(np.zeros((height, width), np.uint8), [points], 1, offset=(-left, -top))
        return _paste(frame.copy(), texture, left, top, mask)

    return Mishap(stage.boxes, show)


def _occluder_outline(rng: np.random.Generator) -> np.ndarray:
    """A rectangle, an ellipse or a ragged patch, in the box's sides from its center. Each hides the whole box."""
    shape = rng.choice(["rectangle", "ellipse", "ragged"])
    if shape == "rectangle":
        return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * rng.uniform(0.65, 1, 2)
    angles = np.linspace(0, 2 * np.pi, 32 if shape == "ellipse" else 12, endpoint=False)
    radii = rng.uniform(0.78, 1.15, 2 if shape == "ellipse" else (len(angles), 1))
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii


def _out_of_view(direction: tuple[int, int], stage: Stage, rng: np.random.Generator) -> Mishap:
    size, places, sides = np.array(stage.sequence.frame_size), stage.boxes[:, :2], stage.boxes[:, 2:]
    distances = np.where(np.less(direction, 0), places + sides, size - places) + rng.uniform(0.25, 1) * sides
    shifts = np.rint(_hidden_share(rng.integers(10, 21))[:, None] * distances * direction)

    def show(step: int, frame: np.ndarray) -> np.ndarray:
        if not shifts[step].any():
            return frame
        moves = shifts[step].clip(1 - size, size - 1).astype(int)
        (left, top), (right, bottom) = moves.clip(0).tolist(), (-moves).clip(0).tolist()
        kept = frame[bottom : size[1] - top, right : size[0] - left]
        return cv2.copyMakeBorder(kept, top, bottom, left, right, cv2.BORDER_REPLICATE)

    return Mishap(np.hstack([places + shifts, sides]), show)


def _dropout(change: Callable[[np.ndarray], np.ndarray], stage: Stage, rng: np.random.Generator) -> Mishap:
    back = _DROPOUT_AT + rng.integers(1, 6)

    def show(step: int, frame: np.ndarray) -> np.ndarray:
        return frame if step < _DROPOUT_AT else np.zeros_like(frame) if step < back else change(frame)

    truth = stage.boxes.copy()
    truth[_DROPOUT_AT:back] = np.nan
    return Mishap(truth, show)


def _hot_object(stage: Stage, rng: np.random.Generator) -> Mishap:
    """Thermal counts. The hot square takes a corner that the target keeps clear of, if there is one."""
    floor, gain, heat = rng.uniform(3000, 9000), rng.uniform(1, 3), rng.uniform(4000, 20_000)
    width, height = stage.sequence.frame_size
    side = min(round(np.sqrt(rng.uniform(0.006, 0.03) * width * height)), width, height)
    corners = rng.permutation([(x, y, side, side) for x in (0, width - side) for y in (0, height - side)])
    left, top, *_ = min(corners.tolist(), key=lambda corner: iou(corner, stage.boxes).sum())

    def show(step: int, frame: np.ndarray) -> np.ndarray:
        gray = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        counts = cv2.addWeighted(gray, gain, gray, 0, floor, dtype=cv2.CV_16U)
        if step >= _HOT_FROM:
            counts[top : top + side, left : left + side] = floor + heat
        return counts

    return Mishap(stage.boxes, show)


def _crosshair(stage: Stage, rng: np.random.Generator) -> Mishap:
    place, sides = np.split(stage.boxes[0], 2)
    center = (place + sides / 2).astype(int).tolist()
    size = 2 * int(max(12, rng.uniform(0.45, 0.75) * np.sqrt(sides.prod())))
    marker, thickness = int(rng.choice([cv2.MARKER_CROSS, cv2.MARKER_TILTED_CROSS])), int(rng.integers(1, 4))
    color = rng.choice([(255, 255, 255), (0, 255, 0), (0, 0, 255)]).tolist()

    def show(_: int, frame: np.ndarray) -> np.ndarray:
        frame = cv2.drawMarker(frame.copy(), center, (0, 0, 0), marker, size, thickness + 2)
        return cv2.drawMarker(frame, center, color, marker, size, thickness)

    return Mishap(stage.boxes, show)


def _row_of_twins(stage: Stage, rng: np.random.Generator) -> Mishap:
    size = _twin_size(stage, rng)
    offsets = np.array([0, -2, -1, 1, 2]) * size[0] * rng.uniform(1.15, 1.4)
    travel = np.arange(-20, 20) * rng.uniform(1, 6) * rng.choice([-1, 1])
    return _twins(stage, size, travel[:, None] + offsets, np.zeros(5))


def _crossing_twin(stage: Stage, rng: np.random.Generator) -> Mishap:
    size = _twin_size(stage, rng)
    travel = np.arange(-30, 30) * rng.uniform(1, 4) * rng.choice([-1, 1])
    return _twins(stage, size, travel[:, None] * [1, -1], np.array([0, rng.uniform(0, 0.2) * size[1]]))


def _twin_size(stage: Stage, rng: np.random.Generator) -> np.ndarray:
    """Narrow enough that a row stays in the frame, and that the slowest crossing ends well apart."""
    aspect = np.clip(stage.boxes[0, 2] / stage.boxes[0, 3], 1 / 3, 1.5)
    return np.rint(rng.uniform(20, 32) * aspect ** np.array([0.5, -0.5])).astype(int)


def _twins(stage: Stage, size: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> Mishap:
    """Copies of the target on a still backdrop, at (steps, copies) px from its center. The first is the target."""
    corners = np.rint(np.dstack(np.broadcast_arrays(xs, ys)) + (_TWINS_FRAME - size) / 2).astype(int)

    @cache
    def pictures() -> tuple[np.ndarray, np.ndarray]:
        twin = cv2.resize(_cut(stage.first, stage.boxes[0]), size.tolist(), interpolation=cv2.INTER_AREA)
        return twin, cv2.resize(stage.backdrop, _TWINS_FRAME, interpolation=cv2.INTER_AREA)

    def show(step: int, _: np.ndarray) -> np.ndarray:
        twin, frame = pictures()[0], pictures()[1].copy()
        for left, top in corners[step]:
            _paste(frame, twin, left, top)
        return frame

    return Mishap(np.hstack([corners[:, 0], np.tile(size, (len(xs), 1))]).astype(float), show)


def _half_a_frame_away(stage: Stage, _: np.random.Generator) -> Mishap:
    """Black frames, and then the sequence from where it stopped, rolled sideways by half its width."""
    width = stage.sequence.frame_size[0]
    x, y, w, h = stage.boxes[BLACK.start :][: len(RETURNED)].T
    left = (x + width // 2) % width
    truth, wrapped = np.full((2, RETURNED.stop, 4), np.nan)
    truth[: BLACK.start] = stage.boxes[: BLACK.start]
    truth[RETURNED] = np.column_stack([left, y, np.minimum(w, width - left), h])
    wrapped[RETURNED] = np.column_stack([0 * x, y, (left + w - width).clip(0), h])

    def show(step: int, frame: np.ndarray) -> np.ndarray:
        if step in RETURNED:
            return np.roll(stage.earlier(step - len(BLACK)), width // 2, axis=1)
        return np.zeros_like(frame) if step in BLACK else frame

    return Mishap(truth, show, wrapped)


def _unrelated_clip(stage: Stage, _: np.random.Generator) -> Mishap:
    assert stage.sequence.unrelated
    truth = stage.boxes[: UNRELATED[: len(stage.sequence.unrelated)].stop].copy()
    truth[UNRELATED.start :] = np.nan
    frames = stage.unrelated_frames()

    def show(step: int, frame: np.ndarray) -> np.ndarray:
        return cv2.resize(next(frames), stage.sequence.frame_size) if step in UNRELATED else frame

    return Mishap(truth, show)


def _cut(picture: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The part of the box that is inside the picture, and at least one pixel."""
    low = np.rint(box[:2]).clip(0, np.subtract(picture.shape[1::-1], 1))
    (left, top), (right, bottom) = (
        low.astype(int),
        np.maximum(np.rint(box[:2] + box[2:]), low + 1).astype(int),
    )
    return picture[top:bottom, left:right]


def _paste(
    frame: np.ndarray, patch: np.ndarray, left: int, top: int, mask: np.ndarray | None = None
) -> np.ndarray:
    """In place. What falls outside the frame is left out."""
    region = frame[max(top, 0) : max(top + patch.shape[0], 0), max(left, 0) : max(left + patch.shape[1], 0)]
    x, y = max(-left, 0), max(-top, 0)
    inside = np.s_[y : y + region.shape[0], x : x + region.shape[1]]
    np.copyto(region, patch[inside], where=True if mask is None else mask[inside][..., None] > 0)
    return frame


_STAGERS: dict[str, Callable[[Stage, np.random.Generator], Mishap]] = {
    "undisturbed": _undisturbed,
    "covered": _covered,
    **{f"out_of_view_{name}": partial(_out_of_view, direction) for name, direction in DIRECTIONS.items()},
    "dropout_halved": partial(_dropout, partial(cv2.convertScaleAbs, alpha=0.5)),
    "dropout_doubled": partial(_dropout, partial(cv2.convertScaleAbs, alpha=2)),
    "dropout_gray": partial(_dropout, without_color),
    "hot_object": _hot_object,
    "row_of_twins": _row_of_twins,
    "crossing_twin": _crossing_twin,
    "crosshair": _crosshair,
    "half_a_frame_away": _half_a_frame_away,
    "unrelated_clip": _unrelated_clip,
}
