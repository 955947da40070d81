import json

import numpy as np
import pytest

from siamedge.benchmarks.evaluation import multi_target
from siamedge.datasets import read_dataset
from tests.video_support.footage import panning, write_images, write_mot, write_rows

LEFT, RIGHT = (10, 10, 20, 40), (60, 10, 20, 40)


@pytest.fixture
def sequence(tmp_path):
    """7 stays, hidden in frames 3 and 4. 8 comes in over the edge and is gone after frame 4. 9 is never plain."""
    rows = [(frame, 7, *LEFT, 1, 1, 0.2 if frame in (3, 4) else 1) for frame in range(1, 7)]
    rows += [(1, 8, 90, 10, 20, 40, 1, 1, 1), *((frame, 8, *RIGHT, 1, 1, 1) for frame in (2, 3, 4))]
    rows += [(2, 9, 35, 10, 20, 40, 1, 1, 0.6)]
    return read_dataset(write_mot(tmp_path / "street", rows, 6))[0]


class Still:
    def __init__(self):
        self.boxes, self.scores = [], [1.0, 1.0]

    def add(self, frame, box):
        self.boxes.append(box)
        return len(self.boxes) - 1

    def update(self, frame):
        return {number: (True, box) for number, box in enumerate(self.boxes)}


class Merging(Still):
    def update(self, frame):
        return dict.fromkeys(range(len(self.boxes)), (True, self.boxes[0]))


class Lost(Still):
    def update(self, frame):
        return dict.fromkeys(range(len(self.boxes)), (False, self.boxes[0]))


@pytest.mark.parametrize(
    ("tracker", "expected"),
    [(Still, (1, 2 / 9, 0, 1)), (Merging, (3 / 5, 4 / 9, 4 / 5, 5 / 7)), (Lost, (0, None, 0, 0))],
)
def test_the_shares_are_those_counted_by_hand(sequence, tracker, expected):
    assert multi_target.arrivals(sequence) == {0: 0, 1: 1}
    score = multi_target.score([sequence], multi_target.follow(sequence, [tracker]))
    assert tuple(score.measures.values()) == pytest.approx(expected)
    assert (score.details["people"], score.details["never_in_plain_view"]) == (2, 1)


def test_a_model_is_scored_and_its_files_score_the_same(siamedge, tmp_path):
    frames, boxes = panning(6)
    write_images(tmp_path / "data/street/img1", frames)
    rows = [(frame, 1, *box, 1, -1, -1, -1) for frame, box in enumerate(boxes + np.array([1, 1, 0, 0]), 1)]
    write_rows(tmp_path / "data/street/gt/gt.txt", rows)
    report = json.loads(siamedge("eval", "data", "--backend", "onnxruntime", "--out", "results", "--json"))
    assert (report["protocol"], report["followed"], report["wrongly_found"]) == ("multi-target", 1, 0)
    assert json.loads(siamedge("eval", "data", "--results", "results/siamedge", "--json")) == report
    assert "People added: 1" in siamedge("eval", "data", "--results", "results/siamedge")


def test_truth_with_one_target_or_nobody_to_start_on_is_refused(siamedge, sequence, tmp_path):
    write_rows(tmp_path / "plain/groundtruth.txt", [LEFT])
    assert "labels one target" in siamedge.fails("eval", "plain", "--protocol", "multi-target")
    write_rows(sequence.truth_file, [(1, 1, *LEFT, 1, 1, 0.1)])
    assert "nobody in plain view" in siamedge.fails("eval", "street")
