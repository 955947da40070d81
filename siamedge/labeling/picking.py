"""Find objects to label: things that move and that the network holds a box on, or that stand out from the sky."""

import cv2
import numpy as np

from siamedge.benchmarks.trackers import SingleTracker
from siamedge.datasets.pixels import to_8_bits
from siamedge.runtime.geometry import Box, iou

from .agreement import Frames

_SIDE = 320  # px; motion is measured at this size
_GAP = 3  # frames to either side
_MIN_SPEED = 1.0  # px of that size in `_GAP` frames
_MIN_CHANGE = 14  # gray levels
_MIN_PATCH = 3  # px of that size
_MIN_SIDE = 12  # px of the frame; in clutter, smaller boxes are mostly on glints
_MIN_OUTLINE = 5  # px of the frame; training skips smaller boxes
_MAX_AREA, _MAX_ASPECT = 0.45, 4.5
_MIN_CONTRAST = 2.5  # of motion inside a box to that around it
_MIN_RATING = 0.3  # of the best box's; far weaker ones are mostly limbs and shadows
_SMALL, _MIN_TRAVEL = 0.04, 0.4  # of the frame's area; of the box's size
_SETTLINGS = 3
_MIN_RELIEF = 6  # of an object against a plain background, in that background's own spread


def pick(tracker: SingleTracker, frames: Frames, window: range, seed: int) -> list[Box]:
    """Boxes in frame `seed`, the likeliest first."""
    neighbors = {max(seed - _GAP, window[0]), min(seed + _GAP, window[-1])} - {seed}
    frame = frames(seed)
    scale = min(_SIDE / max(frame.shape[:2]), 1)
    if not neighbors or min(frame.shape[:2]) * scale < 32:
        return []
    here = _small(frame, scale)
    motions = [_motion(here, _small(frames(index), scale)) for index in neighbors]
    # What shows against only one neighbor is background that the object covers or uncovers.
    speed, change = np.min(motions, axis=0)
    moving = speed > max(_MIN_SPEED, 0.3 * np.percentile(speed, 99.5))
    changed = change > max(_MIN_CHANGE, 0.3 * change.max())
    relief = cv2.absdiff(here, cv2.medianBlur(here, 31))  # for what is too far away to seem to move
    raised = relief > _MIN_CHANGE
    rated = []
    for region in _regions(raised, raised, 50):
        if outline := _outline(frame, region / scale):
            rated.append((_MIN_CONTRAST * scale * np.sqrt(outline[2] * outline[3]), outline))
    for region in [*_regions(moving, changed), *_regions(changed, changed)]:
        if (box := _settle(tracker, frame, region / scale)) and min(box[2:]) >= _MIN_SIDE:
            small = np.multiply(box, scale)
            contrast = max(_contrast(speed, small, 0.3), _contrast(change, small, 2))
            if contrast > _MIN_CONTRAST and _is_plausible(small, here.shape):
                rated.append((contrast * np.sqrt(small[2:].prod()), _outline(frame, small / scale) or box))
    rated.sort(reverse=True)
    return [box for rating, box in rated if rating >= _MIN_RATING * rated[0][0]]


def is_fixture(boxes: np.ndarray, frame: np.ndarray) -> bool:
    """Whether a track is small and goes nowhere, as on a clock, a caption or a flickering edge."""
    area, centers = np.median(boxes[:, 2:].prod(1)), boxes[:, :2] + boxes[:, 2:] / 2
    travel = np.linalg.norm(np.ptp(centers, axis=0))
    return bool(area < _SMALL * np.prod(frame.shape[:2]) and travel < _MIN_TRAVEL * np.sqrt(area))


def _small(frame: np.ndarray, scale: float) -> np.ndarray:
    gray = cv2.cvtColor(to_8_bits(frame), cv2.COLOR_BGR2GRAY)
    return cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _motion(here: np.ndarray, there: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's speed and change of brightness, less what the camera's own motion explains."""
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(here, there, None)
    grid = np.dstack([*np.indices(here.shape, np.float32)[::-1]])
    points, ends = (values[4::8, 4::8].reshape(-1, 2) for values in (grid, grid + flow))
    camera, _ = cv2.estimateAffine2D(points, ends, ransacReprojThreshold=1)
    background = grid if camera is None else cv2.transform(grid, camera)
    steadied = cv2.remap(there, background, None, cv2.INTER_LINEAR, here.copy(), cv2.BORDER_TRANSPARENT)
    return np.linalg.norm(grid + flow - background, axis=2), cv2.blur(cv2.absdiff(here, steadied), (3, 3))


def _regions(mask: np.ndarray, changed: np.ndarray, count: int = 5) -> list[np.ndarray]:
    """Boxes of the largest patches. Flow is made up where there is no texture, so some pixels must change too."""
    closed = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(closed)
    areas = statistics[:, cv2.CC_STAT_AREA]
    changes = np.bincount(labels[changed], minlength=len(areas))
    return [
        statistics[label, :4].astype(float)
        for label in (1 + np.argsort(-areas[1:]))[:count]
        if changes[label] > 0.05 * areas[label] and _is_plausible(statistics[label, :4], mask.shape)
    ]


def _is_plausible(box: np.ndarray, shape: tuple[int, ...]) -> bool:
    """A patch that reaches two of the frame's edges is a crowd, or background that slides past the rest."""
    short, long = sorted(box[2:])
    edges = np.sum(np.r_[box[:2], shape[::-1] - box[:2] - box[2:]] < 0.02 * max(shape))
    return bool(
        edges < 2
        and box[2] < 0.7 * shape[1]
        and short >= max(_MIN_PATCH, long / _MAX_ASPECT)
        and short * long <= _MAX_AREA * np.prod(shape)
    )


def _settle(tracker: SingleTracker, frame: np.ndarray, start: np.ndarray) -> Box | None:
    """Asked for a box again and again, the network draws it to an object's outline. On background it wanders."""
    box: Box = tuple(start.tolist())
    for _ in range(_SETTLINGS):
        tracker.init(frame, before := box)
        for _ in range(3):  # a tracker changes its box's size only a little in a frame
            found, box = tracker.update(frame)
        if not found or iou(box, start) < 0.25:
            return None
    return box if iou(box, before) > 0.8 else None


def _outline(frame: np.ndarray, box: np.ndarray) -> Box | None:
    """The tight box of what stands out there, if the background is plain, as the sky is."""
    (left, top), (right, bottom) = _corners(box, 0.4)
    patch = cv2.cvtColor(to_8_bits(frame)[top:bottom, left:right], cv2.COLOR_BGR2GRAY)
    border = np.r_[patch[0], patch[-1], patch[:, 0], patch[:, -1]]
    relief = np.abs(patch - np.median(border))
    if relief.max() < _MIN_RELIEF * max(np.ptp(border) / 2, 1):
        return None
    x, y, w, h = cv2.boundingRect((relief > 1.5 * relief.max() / _MIN_RELIEF).astype(np.uint8))
    return (left + x, top + y, w, h) if min(w, h) >= _MIN_OUTLINE else None


def _corners(box: np.ndarray, margin: float) -> list[list[int]]:
    """Top left and bottom right in whole pixels, with a margin in the box's sides."""
    corners = box[:2] + np.outer([-margin, 1 + margin], box[2:])
    return np.rint(corners).clip(0).astype(int).tolist()


def _contrast(values: np.ndarray, box: np.ndarray, floor: float) -> float:
    """The mean inside the box, over that in a ring around it. `floor` stands for noise."""

    def within(margin: float) -> np.ndarray:
        (left, top), (right, bottom) = _corners(box, margin)
        return values[top:bottom, left:right]

    inner, outer = within(0), within(0.4)
    ring = (outer.sum() - inner.sum()) / max(outer.size - inner.size, 1)
    return float(inner.sum() / max(inner.size, 1) / (ring + floor))
