"""The tracking rules, on a scripted network. test_lost_and_found.py has the bundled one."""

import gc
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from siamedge import Tracker, TrackerConfig
from siamedge.runtime.tracking.classifier import OnlineClassifier
from tests.tracking_support.squares import BLUE, GREEN, SIDE, Square, SquareFinder, scene

HOME = Square(120, 180)
with_or_without_embeddings = pytest.mark.parametrize("embeddings", [True, False])


def started(target=HOME, others=(), backend=None, **settings):
    """A tracker that has watched a still scene for a while."""
    tracker = Tracker(backend=backend or SquareFinder(), config=TrackerConfig(**settings))
    frame = scene(target, *others)
    tracker.init(frame, target.box)
    assert all(tracker.update(frame)[0] for _ in range(5))
    return tracker


def watch(tracker, frames, *squares):
    """Whether the target was found, on each of some frames of a still scene."""
    frame = scene(*squares)
    return [tracker.update(frame)[0] for _ in range(frames)]


def is_following(tracker, target, *others):
    found, box = tracker.update(scene(target, *others))
    return found and target.is_under(box)


@with_or_without_embeddings
@pytest.mark.parametrize("confirm_frames", [3, 8])
def test_a_find_is_tentative_for_several_frames(embeddings, confirm_frames):
    tracker = started(backend=SquareFinder(embeddings), confirm_frames=confirm_frames)
    assert not any(watch(tracker, 3)) and tracker.state == "lost" and tracker.score < 0.3
    for _ in range(confirm_frames - 1):
        assert not tracker.update(scene(HOME))[0] and tracker.state == "tentative"
    watch(tracker, 2, HOME)
    assert is_following(tracker, HOME) and tracker.state == "tracking" and tracker.score > 0.7


def test_glimpses_do_not_add_up_to_a_find():
    tracker = started(confirm_frames=3)
    for _ in range(10):
        assert not any(watch(tracker, 2) + watch(tracker, 2, HOME))


@with_or_without_embeddings
def test_a_target_that_returns_elsewhere_is_found(embeddings):
    tracker, returned = started(backend=SquareFinder(embeddings)), Square(440, 120)
    watch(tracker, 20)
    watch(tracker, 30, returned)
    assert is_following(tracker, returned)


def test_a_find_must_fit_how_far_the_target_could_have_gone():
    def frames_until_found(frames_hidden):
        # On so narrow a frame the sweep comes by every few frames, so that only the distance holds it back.
        near, far = Square(30, 20), Square(610, 20)
        tracker, later = Tracker(backend=SquareFinder()), scene(far)[:40]
        tracker.init(scene(near)[:40], near.box)
        for _ in range(frames_hidden):
            tracker.update(scene()[:40])
        return [tracker.update(later)[0] for _ in range(80)].index(True)

    assert frames_until_found(60) < 10 < frames_until_found(0)


@pytest.mark.parametrize("offset", [0, 30, 200])
def test_a_stranger_of_the_same_kind_is_not_the_target(offset):
    tracker, stranger = started(), Square(HOME.x + offset, HOME.y, GREEN)
    assert not any(watch(tracker, 60, stranger)[3:])  # the score is a running mean, so it takes a moment
    if offset:
        watch(tracker, 8, HOME, stranger)
        assert is_following(tracker, HOME, stranger)


def test_a_hint_is_taken_at_once_but_only_for_the_target():
    tracker, far = started(), Square(560, 60)
    assert not tracker.update(scene(far._replace(color=GREEN)), hint=far[:2])[0]
    found, box = tracker.update(scene(far), hint=far[:2])
    assert found and far.is_under(box)


def test_nothing_is_learned_in_doubt(monkeypatch):
    lessons, backend = [], SquareFinder()
    monkeypatch.setattr(OnlineClassifier, "update", lambda *_: lessons.append(None))
    tracker = started(backend=backend, confirm_frames=30, template_interval=1)
    watch(tracker, 2)
    learned = len(lessons), backend.templates
    watch(tracker, 20, HOME._replace(color=GREEN))
    watch(tracker, 2)
    assert not any(watch(tracker, 25, HOME)) and tracker.state == "tentative"
    assert (len(lessons), backend.templates) == learned
    assert watch(tracker, 12, HOME)[-1]
    assert len(lessons) > learned[0] and backend.templates > learned[1]


@with_or_without_embeddings
@pytest.mark.parametrize("seed", range(3))
def test_the_box_never_jumps_between_two_found_frames(embeddings, seed):
    random, results = np.random.default_rng(seed), []
    tracker = started(backend=SquareFinder(embeddings), confirm_frames=1 + seed)
    for _ in range(12):
        places = random.uniform(20, (300, 340), (4, 2))
        frame = scene(*(Square(*place) for place in places))
        results += [tracker.update(frame) for _ in range(random.integers(1, 20))]
    moves = [np.subtract(a[:2], b[:2]) for (was, a), (found, b) in pairwise(results) if was and found]
    assert moves and np.abs(moves).max() < 3 * SIDE


@pytest.mark.parametrize("spacing", [30, 40])
@pytest.mark.parametrize("speed", [0, 3, -6])
def test_it_keeps_its_place_in_a_row_of_twins(spacing, speed):
    def row(step):
        return [Square(320 + spacing * place + speed * step, 180) for place in (0, -2, -1, 1, 2)]

    tracker = Tracker(backend=SquareFinder())
    tracker.init(scene(*row(0)), row(0)[0].box)
    assert all(is_following(tracker, *row(step)) for step in range(1, 35))


@pytest.mark.parametrize(("speed", "twin_speed"), [(0, -3), (2, -2), (3, 0)])
@pytest.mark.parametrize("color", [HOME.color, BLUE], ids=["twin", "stranger"])
def test_it_stays_with_the_target_when_another_crosses_in_front(speed, twin_speed, color):
    def pair(step):
        return Square(320 + speed * step, 180), Square(320 + twin_speed * step, 184, color)

    tracker = Tracker(backend=SquareFinder())
    tracker.init(scene(*pair(-30)), pair(-30)[0].box)
    followed = [is_following(tracker, *pair(step)) for step in range(-29, 40)]
    assert all(followed[:15]) and all(followed[-10:])


@pytest.mark.parametrize("distance", [32, 70, 250])
def test_a_still_twin_is_not_taken_for_a_target_that_vanishes(distance):
    twin = Square(HOME.x + distance, HOME.y)
    tracker = started(others=[twin])
    assert not any(watch(tracker, 60, twin))
    watch(tracker, 8, HOME, twin)
    assert is_following(tracker, HOME, twin)


def test_work_and_memory_stay_flat_through_losses_and_restarts():
    backend = SquareFinder()
    tracker, present, absent = Tracker(backend=backend), scene(HOME, Square(152, 180)), scene()

    def run(rounds):
        for _ in range(rounds):
            for frame in (present, absent):
                for _ in range(12):
                    backend.searches = 0
                    found, _ = tracker.update(frame)
                    assert backend.searches <= 5
                assert found == (frame is present)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        tracker.init(present, HOME.box)
        settled = run(3)
        assert run(6) - settled < 20_000
        for _ in range(10):
            tracker.init(present, HOME.box)
        assert run(3) - settled < 20_000
    finally:
        tracemalloc.stop()
