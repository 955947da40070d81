import json
from contextlib import ExitStack
from dataclasses import replace

import cv2
import numpy as np
import pytest

from siamedge.benchmarks.evaluation import mishaps
from siamedge.benchmarks.evaluation.staging import HIDDEN, LENGTH, Stage, stage_mishaps
from siamedge.benchmarks.trackers import ModelTrackerSpec, OpenCVTrackerSpec
from siamedge.datasets import read_dataset
from tests.video_support.footage import write_images, write_rows

RUN = ("eval", "data", "--protocol", "mishaps", "--backend", "onnxruntime", "--jobs", 1)


def write_square(folder, count, absent=()):
    """A red square that drifts over a ground of the folder's own shade."""
    boxes = np.array([(30 + index % 20, 24, 12, 12) for index in range(count)], float)
    frames = np.full((count, 60, 96, 3), (60 + 9 * len(folder.name), 90, 0), np.uint8)
    for frame, (x, y, w, h) in zip(frames, boxes.astype(int), strict=True):
        frame[y : y + h, x : x + w] = (0, 0, 255)
    boxes[list(absent)] = np.nan
    write_images(folder, frames, "{:04d}.png")
    write_rows(folder / "groundtruth.txt", boxes)


def red_box(frame):
    return cv2.boundingRect(cv2.inRange(frame, (0, 0, 255), (0, 0, 255)))


class RedFinder:
    """Sees the square in 8-bit color at its first exposure, and nothing else."""

    score = 1.0

    def init(self, frame, box):
        pass

    def update(self, frame):
        box = red_box(frame) if frame.ndim == 3 else (0, 0, 0, 0)
        return box[2] > 0, box


class Stubborn(RedFinder):
    def update(self, frame):
        return True, (0, 0, 5, 5)


@pytest.fixture
def sequence(tmp_path):
    write_square(tmp_path / "data" / "long", 112, absent=[0, 7])
    write_square(tmp_path / "data" / "shortest", 12)
    return mishaps.with_unrelated(read_dataset(tmp_path / "data"))[0]


def shown(sequence, name):
    mishap = stage_mishaps(stage := Stage(sequence))[name]
    steps = zip(range(len(mishap.truth)), stage.frames(), strict=False)
    return [mishap.show(step, frame) for step, frame in steps], mishap.truth


def test_the_stretch_avoids_absences_and_a_short_one_plays_back_and_forth(sequence):
    assert Stage(sequence).indices.tolist() == list(range(8, 108))
    stage = Stage(sequence.unrelated)
    assert stage.indices[9:15].tolist() == [9, 10, 11, 10, 9, 8]
    assert [red_box(frame) for frame in stage.frames()] == list(map(tuple, stage.boxes))
    assert Stage(replace(sequence, boxes=sequence.boxes[1:2])).indices.tolist() == [0] * LENGTH


@pytest.mark.parametrize("side", ["left", "right", "up", "down"])
def test_the_target_leaves_the_view_and_the_truth_goes_with_it(sequence, side):
    frames, truth = shown(sequence, f"out_of_view_{side}")
    assert not any(red_box(frames[step])[2] for step in HIDDEN)
    inside = (truth[:, :2] > 0).all(1) & (truth[:, :2] + truth[:, 2:] < (96, 60)).all(1)
    assert (truth[inside] != Stage(sequence).boxes[inside]).any()
    assert np.array_equal(np.array(list(map(red_box, frames)))[inside], truth[inside])


def test_occluders_vary_with_the_name_and_each_hides_the_whole_target(sequence):
    write_images(sequence.unrelated.source, [np.full((60, 96, 3), 200, np.uint8)], "{:04d}.png")
    pictures = set()
    for name in [*"abcdefgh", "a"]:
        frames, truth = shown(replace(sequence, name=name), "covered")
        assert not any(red_box(frames[step])[2] for step in HIDDEN)
        assert red_box(frames[-1]) == tuple(truth[-1])
        pictures.add(frames[32].tobytes())
    assert len(pictures) == 8


def test_the_measures_tell_an_honest_tracker_from_a_stubborn_one(sequence):
    write_images(sequence.unrelated.source, np.full((12, 60, 96, 3), 200, np.uint8), "{:04d}.png")
    honest, stubborn = (
        mishaps.score([sequence], [runs]) for runs in mishaps.follow(sequence, [RedFinder, Stubborn])
    )
    hidden = ["found_while_covered", "found_while_out_of_view", "found_on_black", "found_on_unrelated_clip"]
    back = ["held_undisturbed", "held_after_hiding", "held_dropout_doubled", "found_half_a_frame_away"]
    assert [honest.measures[key] for key in hidden + back] == [0] * 4 + [1] * 4
    assert [stubborn.measures[key] for key in hidden + back] == [1] * 4 + [0] * 4
    assert {"dropout_halved", "dropout_gray", "hot_object", "row_of_twins"} <= honest.details[
        "failures"
    ].keys()
    assert (stubborn.measures["held"], stubborn.measures["wrongly_found_undisturbed"]) == (0, 1)


def test_a_sequence_alone_has_no_unrelated_clip(sequence):
    (alone,) = mishaps.with_unrelated([sequence.unrelated])
    score = mishaps.score([alone], mishaps.follow(alone, [Stubborn]))
    assert score.measures["found_on_unrelated_clip"] is None and score.details["short_sequences"] == [
        "shortest"
    ]


def test_a_peer_is_given_thermal_frames_in_8_bits(sequence):
    frames, truth = shown(sequence, "hot_object")
    assert frames[29].max() + 3000 < frames[30].max()
    with ExitStack() as stack:
        tracker = OpenCVTrackerSpec("MIL").open(stack)()
        tracker.init(frames[0], truth[0])
        assert tracker.update(frames[1])[0]


def test_results_are_reused_until_the_borrowed_sequence_changes(siamedge, sequence, tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(ModelTrackerSpec, "open", lambda *_: made.append(1) or RedFinder)
    command = (*RUN, "--only", "short*", "--out", "results")
    report = json.loads(siamedge(*command, "--json"))
    assert report["found_while_out_of_view"] == 0 and report["found_on_unrelated_clip"] is not None
    assert "being short: shortest" in siamedge(*command, "--plots", "plots") and len(made) == 1
    assert json.loads(siamedge(*RUN, "--only", "short*", "--results", "results/siamedge", "--json")) == report
    write_square(tmp_path / "data" / "long", 112)
    siamedge(*command)
    assert len(made) == 2
