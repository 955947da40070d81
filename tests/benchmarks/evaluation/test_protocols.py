from dataclasses import replace

import numpy as np
import pytest

from siamedge.benchmarks.evaluation import long_term, one_pass, resets
from siamedge.benchmarks.evaluation.following import follow, start_shifts
from siamedge.benchmarks.evaluation.overlap import overlaps_in_frame
from siamedge.benchmarks.evaluation.records import Run
from siamedge.benchmarks.evaluation.result_files import read_results, write_runs
from siamedge.datasets import Sequence, read_dataset
from siamedge.datasets.rows import box_corners
from tests.video_support.footage import number_of, numbered, write_rows, write_video

BOX, HALF, MISS, ABSENT = [10, 10, 20, 20], [10, 10, 20, 10], [90, 10, 20, 20], [np.nan] * 4


def sequence_of(boxes, layout="plain", name="a"):
    return Sequence(name, layout, np.array(boxes, float), "truth.txt", None, stated_size=(128, 64))


def run_of(boxes, confidence=1.0):
    run = Run.blank(len(boxes))
    run.boxes[:], run.confidence[:], run.states[:] = boxes, confidence, [1] + [-1] * (len(boxes) - 1)
    return run


@pytest.mark.parametrize(
    ("layout", "passes", "precision"),
    [("plain", 30 / 3, 2 / 3), ("otb", 30 / 4, 3 / 4), ("lasot", 30 / 4, 2 / 4)],
)
def test_each_data_set_counts_an_absent_target_its_own_way(layout, passes, precision):
    score = one_pass.score(
        [sequence_of([BOX, BOX, BOX, ABSENT], layout)], [[run_of([MISS, HALF, MISS, BOX])]]
    )
    assert score.measures["auc"] == pytest.approx(passes / 21)
    assert (score.measures["precision"], score.measures["ao"]) == pytest.approx((precision, 0.25))


def test_polygons_and_boxes_overlap_alike_past_the_edge():
    ours, truth = np.random.default_rng(0).uniform([-20, -20, 5, 5], [120, 60, 90, 60], (2, 200, 4))
    sequence = sequence_of(truth)
    upright = overlaps_in_frame(run_of(ours), sequence)
    assert (upright > 0).sum() > 20
    rotated = replace(sequence, polygons=box_corners(truth))
    np.testing.assert_allclose(overlaps_in_frame(run_of(ours), rotated), upright, atol=1e-9)


def test_long_term_finds_the_threshold_that_drops_the_false_report():
    run = run_of([BOX, BOX, HALF, MISS, BOX], [np.nan, 0.9, 0.6, 0.3, 0.8])
    score = long_term.score([sequence_of([BOX, BOX, BOX, ABSENT, BOX])], [[run]])
    assert score.measures == pytest.approx(
        {"f_score": 5 / 6, "precision": 5 / 6, "recall": 5 / 6, "threshold": 0.6}
    )


def test_expected_overlap_of_a_steady_tracker_is_its_overlap():
    score = resets.score([sequence_of([BOX] * 400)], [[run_of([HALF] * 400)]])
    assert score.measures == pytest.approx({"eao": 0.5, "accuracy": 0.5, "robustness": 0, "failures": 0})


def test_a_run_that_was_never_reset_is_refused():
    with pytest.raises(ValueError, match="from row 4 with no reset"):
        resets.score([sequence_of([BOX] * 30)], [[run_of([BOX] * 3 + [MISS] * 27)]])


class FailsAtThree:
    score = 0.7

    def init(self, frame, box):
        self.box = box

    def update(self, frame):
        return True, MISS if number_of(frame) == 3 else self.box


def test_a_failure_restarts_five_frames_later_or_when_the_target_is_back(tmp_path):
    write_video(tmp_path / "video.avi", [numbered(number) for number in range(11)])
    write_rows(tmp_path / "groundtruth.txt", [BOX] * 11)
    (sequence,) = read_dataset(tmp_path)
    ((run,),) = follow(sequence, [[FailsAtThree()]], "vot")
    assert run.states.tolist() == [1, -1, -1, 2, 0, 0, 0, 0, 1, -1, -1]
    sequence.boxes[[1, 8]] = np.nan
    ((run,),) = follow(sequence, [[FailsAtThree()]], "vot")
    assert run.states.tolist() == [1, -1, -1, 2, 0, 0, 0, 0, 0, 1, -1]


def test_starts_are_seeded_distinct_and_under_a_pixel():
    shifts = start_shifts("a", 5)
    assert np.array_equal(shifts, start_shifts("a", 5)) and len(np.unique(shifts, axis=0)) == 5
    assert np.linalg.norm(shifts, axis=1).max() < 1 and not start_shifts("a", 1).any()


@pytest.mark.parametrize(
    ("layout", "name", "protocol", "toolkit", "file", "first_line"),
    [
        ("otb", "Jogging-1", "ope", "pysot", "Jogging-1.txt", "11.0000,11.0000,20.0000,20.0000"),
        ("otb", "Jogging-1", "ope", "got10k", "Jogging.1.txt", "11.0000,11.0000,20.0000,20.0000"),
        ("otb", "Tiger1", "ope", "got10k", "Tiger1.txt", "11.0000,11.0000,20.0000,20.0000"),
        ("got10k", "a[1]", "ope", "pysot", "a[1]/a[1]_002.txt", "10.0000,10.0000,20.0000,20.0000"),
        ("vot", "a", "vot", "pysot", "baseline/a/a_001.txt", "1"),
        ("vot", "a", "long-term", "pysot", "longterm/a/a_001_confidence.value", ""),
    ],
)
def test_results_survive_each_layout(tmp_path, layout, name, protocol, toolkit, file, first_line):
    sequence, runs = (
        sequence_of([BOX] * 3, layout, name),
        [run_of([BOX, HALF, MISS]), run_of([BOX, MISS, HALF])],
    )
    runs[1].seconds[:] = 0.25
    write_runs(tmp_path, sequence, runs, protocol, toolkit)
    assert (tmp_path / file).read_text().splitlines()[0] == first_line
    (read,) = read_results(tmp_path, [sequence], protocol)
    np.testing.assert_array_equal([run.boxes[1:] for run in read], [run.boxes[1:] for run in runs])
    assert read[1].seconds[-1] == 0.25


def test_the_times_of_several_starts_load_as_the_got10k_toolkit_loads_them(tmp_path):
    runs = [run_of([BOX] * 3)] * 2
    write_runs(tmp_path, sequence_of([BOX] * 3, "otb"), runs, "ope")
    write_runs(tmp_path, sequence_of([BOX] * 3, "got10k"), runs, "ope")
    assert np.loadtxt(tmp_path / "times/a_time.txt").shape == (3, 2)
    assert np.loadtxt(tmp_path / "a/a_time.txt", delimiter=",").shape == (3, 2)
