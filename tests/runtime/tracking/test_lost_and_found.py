"""Losing and finding with the bundled network. test_identity.py has the rules, on a scripted one."""

from itertools import islice

import cv2
import numpy as np
import pytest

from siamedge import Tracker
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.geometry import iou
from siamedge.runtime.tracking.sweep import sweep
from siamedge.runtime.video import read_frames


@pytest.fixture(scope="module")
def frames():
    return list(islice(read_frames(DEMO_CLIP), 11))


@pytest.fixture
def tracker(frames):
    with Tracker() as opened:
        opened.init(frames[0], DEMO_BOX)
        for frame in frames[1:10]:
            opened.update(frame)
        yield opened


def test_blank_and_noisy_frames_are_not_the_target_and_teach_nothing(tracker, frames):
    _, box = tracker.update(frames[10])
    noise = np.random.default_rng(0).integers(0, 256, (4, *frames[0].shape), np.uint8)
    blanks = [np.full_like(frames[0], level) for level in (0, 0, 128, 255)]
    for frame in [*blanks, *noise] * 6:
        assert tracker.update(frame) == (False, box)
    found, again = [tracker.update(frames[10]) for _ in range(8)][-1]
    assert found and iou(again, box) > 0.8 and tracker.score > 0.6


def test_a_target_that_returns_elsewhere_is_found(tracker, frames):
    _, (x, y, w, h) = tracker.update(frames[10])
    for _ in range(20):
        tracker.update(np.zeros_like(frames[0]))
    found, box = [tracker.update(np.roll(frames[10], -384, axis=1)) for _ in range(30)][-1]
    assert found and iou(box, (x - 384, y, w, h)) > 0.7


@pytest.mark.parametrize("as_box", [False, True])
def test_a_hint_finds_it_at_once(tracker, frames, as_box):
    _, (x, y, w, h) = tracker.update(frames[10])
    hint = (x - 490, y + 10, w, h) if as_box else (x - 480, y + h / 2)
    found, box = tracker.update(np.roll(frames[10], -500, axis=1), hint)
    assert found and iou(box, (x - 500, y, w, h)) > 0.7


@pytest.mark.parametrize("drift", [0, 0.7])
def test_the_search_passes_over_a_lookalike_that_was_there_all_along(frames, drift):
    x, y, w, h = map(int, DEMO_BOX)
    walker = cv2.resize(frames[0][y : y + h, x : x + w], (24, 60), interpolation=cv2.INTER_AREA)
    lawn = cv2.resize(frames[0][440:, :300], (640, 360))

    def scene(step, left):
        frame = np.pad(lawn, ((0, 0), (50, 50), (0, 0)))
        for at, top in ((round(280 + drift * step), 60), (left, 220)):
            if at is not None:
                frame[top : top + 60, 50 + at : 74 + at] = walker
        return frame[:, 50:-50]

    path = [*range(130, -30, -4), *[None] * 60, *range(640, 480, -4)]
    with Tracker() as tracker:
        tracker.init(scene(0, path[0]), (path[0], 220, 24, 60))
        results = [tracker.update(scene(step, left)) for step, left in enumerate(path)]
    assert not any(found for found, _ in results[45:100])
    assert results[-1][0] and iou(results[-1][1], (path[-1], 220, 24, 60)) > 0.6


def test_the_sweep_covers_the_frame_from_near_to_far():
    random = np.random.default_rng(0)
    for _ in range(30):
        size, steps = random.integers(50, 900, 2), random.uniform(30, 400, 2)
        center = random.uniform(0, size)
        points = np.array([center, *sweep(*center, *steps, *size)])
        assert (np.diff(np.abs((points - center) / steps).max(1).round()) >= 0).all()
        assert len(np.unique(points, axis=0)) == len(points)
        for spot in [(0, 0), size, *random.uniform(0, size, (20, 2))]:
            assert np.abs((points - spot) / steps).max(1).min() <= 0.5 + 1e-9


@pytest.mark.parametrize(("distance", "frames_seen"), [(55, 10), (70, 0), (250, 0)])
def test_a_still_twin_is_not_taken_for_a_target_that_vanishes(frames, distance, frames_seen):
    x, y, w, h = map(int, DEMO_BOX)
    walker = cv2.resize(frames[0][y : y + h, x : x + w], (24, 60), interpolation=cv2.INTER_AREA)
    alone = cv2.resize(frames[0][440:, :300], (640, 360))
    alone[150:210, 200 + distance : 224 + distance] = walker
    both = alone.copy()
    both[150:210, 200:224] = walker
    with Tracker() as tracker:
        tracker.init(both, (200, 150, 24, 60))
        assert all(tracker.update(both)[0] for _ in range(frames_seen))
        assert not any(tracker.update(alone)[0] for _ in range(30))
        found, box = [tracker.update(both) for _ in range(8)][-1]
        assert found and iou(box, (200, 150, 24, 60)) > 0.5


def test_something_far_hotter_elsewhere_in_a_thermal_frame_changes_nothing(frames):
    def follow(hot_level):
        counts = [cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY).astype(np.uint16) + 7000 for frame in frames]
        with Tracker() as tracker:
            tracker.init(counts[0], DEMO_BOX)
            for frame in counts[3:]:
                frame[100:400, :250] += hot_level
            return [tracker.update(frame) for frame in counts[1:]]

    for (found, box), (_, undisturbed) in zip(follow(40_000), follow(0), strict=True):
        assert found and iou(box, undisturbed) > 0.9
