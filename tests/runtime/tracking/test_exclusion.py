from itertools import combinations

import numpy as np
import pytest

from siamedge import MultiTracker
from siamedge.runtime.geometry import iou
from tests.tracking_support.squares import GREEN, RED, Square, SquareFinder, scene


def started(*squares, embeddings=True):
    tracker = MultiTracker(backend=SquareFinder(embeddings))
    for square in squares:
        tracker.add(scene(*squares), square.box)
    return tracker


def test_an_object_added_twice_is_reported_once():
    square = Square(200, 180)
    tracker = started(square, square)
    for _ in range(20):
        assert sum(found for found, _ in tracker.update(scene(square)).values()) == 1


@pytest.mark.parametrize("survivor", [0, 1])
def test_of_two_ids_on_one_object_the_less_certain_is_lost(survivor):
    # So alike that either id alone would be content with the other's square.
    squares = Square(200, 180, RED), Square(230, 180, (0, 110, 255))
    between, tracker = squares[survivor]._replace(x=215), started(*squares)
    alone = started(squares[1 - survivor])
    assert alone.update(scene(between))[0][0]
    for _ in range(20):
        results = tracker.update(scene(between))
        assert results[survivor][0] and not results[1 - survivor][0]
    assert tracker.states[survivor] == "tracking" and tracker.scores[survivor] > tracker.scores[1 - survivor]


@pytest.mark.parametrize("embeddings", [True, False])
def test_a_lost_target_leaves_its_twin_to_the_twins_id_and_is_found_on_its_return(embeddings):
    squares = Square(200, 180), Square(232, 180)
    tracker = started(*squares, embeddings=embeddings)
    for _ in range(30):
        assert [found for found, _ in tracker.update(scene(squares[1])).values()] == [False, True]
    results = [tracker.update(scene(*squares)) for _ in range(10)][-1]
    assert all(found and squares[key].is_under(box) for key, (found, box) in results.items())


@pytest.mark.parametrize("seed", range(3))
def test_two_ids_never_share_an_object_in_a_milling_crowd(seed):
    random = np.random.default_rng(seed)
    starts = np.array([(260, 140), (380, 140), (260, 220), (380, 220), (320, 180)])
    velocities = (starts.mean(0) - starts) / 20 + random.normal(0, 0.4, starts.shape)

    def crowd(step):
        places = starts + step * velocities
        return [Square(*place, (RED, GREEN)[index == 0]) for index, place in enumerate(places)]

    tracker, overlaps = started(*crowd(0)), []
    for step in range(1, 45):
        boxes = [box for found, box in tracker.update(scene(*crowd(step))).values() if found]
        overlaps += [iou(*pair) for pair in combinations(boxes, 2)]
    assert len(overlaps) > 100 and max(overlaps) < 0.7
