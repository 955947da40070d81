import tracemalloc
from contextlib import ExitStack

import numpy as np
import pytest

from siamedge.benchmarks.evaluation import multi_start, spool
from siamedge.benchmarks.evaluation.result_files import read_results, write_runs
from siamedge.datasets import Sequence, read_dataset

BOX, NEAR, MISS, ABSENT = [10, 10, 20, 20], [10, 10, 20, 6], [90, 10, 20, 20], [np.nan] * 4
FRAME_BYTES = 100_000


def sequence_of(boxes, name="a", layout="plain"):
    return Sequence(name, layout, np.array(boxes, float), "truth.txt", None)


def run_of(sequence, boxes, found, scores):
    run = multi_start.blank_run(multi_start.plan(sequence.boxes))
    run.boxes[:], run.found[:], run.confidence[:] = boxes, found, scores
    return run


class Reader:
    """Reports each frame's number as x, and that of the frame it started on as y."""

    score = 0.25

    def init(self, frame, box):
        if box[2] < 1:
            raise ValueError("the box is too thin")
        self.start = frame[-1]

    def update(self, frame):
        return False, (frame[-1], self.start, 1, 1)


@pytest.fixture
def decoded(monkeypatch, tmp_path):
    """Gives every sequence frames that are filled with their number, and lists those that were made."""
    numbers = []

    def frames(sequence):
        for number in range(len(sequence)):
            numbers.append(number)
            yield np.full(FRAME_BYTES // 2, number, np.uint16)

    monkeypatch.setattr(Sequence, "frames", frames)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return numbers


@pytest.mark.parametrize(
    ("boxes", "ends"),
    [
        ([BOX], [(0, 0)]),
        ([BOX] * 201, [(0, 200), (100, 200), (200, 0)]),
        ([BOX] * 450, [(0, 299), (100, 399), (200, 449), (300, 1), (400, 101), (449, 150)]),
        ([ABSENT] * 5 + [BOX] * 50 + [ABSENT] * 20 + [BOX] * 60 + [ABSENT], [(5, 135), (125, 0), (134, 0)]),
    ],
)
def test_runs_start_on_every_hundredth_sight_and_the_last(boxes, ends):
    assert [(span[0], span[-1]) for span in multi_start.plan(np.array(boxes, float))] == ends


def test_the_evaluation_sequences_give_the_published_counts(shared_data):
    spans = [
        span for each in read_dataset(shared_data / "sequences") for span in multi_start.plan(each.boxes)
    ]
    assert (len(spans), sum(map(len, spans))) == (183, 40_758)


def test_every_run_gets_its_frames_from_one_decode_in_bounded_memory(decoded, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 10 * FRAME_BYTES)
    sequence = sequence_of([BOX] * 950)
    tracemalloc.start()
    try:
        (first,), (second,) = multi_start.follow(sequence, [Reader, Reader])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert decoded == list(range(950)) and peak < 40 * FRAME_BYTES  # a backward run has 300 frames
    expected = [(frame, span[0]) for span in multi_start.plan(sequence.boxes) for frame in span[1:]]
    for run in (first, second):
        tracked = run.states == multi_start.TRACKED
        np.testing.assert_array_equal(run.boxes[tracked, :2], expected)
        assert (run.confidence[tracked] == Reader.score).all() and not run.found.any()


def test_the_spools_file_does_not_grow_with_the_video(decoded, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    with ExitStack() as stack:
        kept = spool.Spool(stack)
        for index in range(50):
            kept.drop_before(index - 2)
            kept.put(index, np.full((2, 5), index, np.uint8))
        assert kept.get(47).tolist() == [[47] * 5] * 2 and kept._file.seek(0, 2) == 30


def test_a_later_start_that_is_refused_is_a_miss_but_the_first_is_an_error(decoded, caplog):
    sliver = [10, 10, 0.5, 20]
    ((run,),) = multi_start.follow(sequence_of([BOX, BOX, sliver]), [Reader])
    assert np.isnan(run.boxes[4:]).all() and "a, frame 3: the box is too thin" in caplog.text
    with pytest.raises(ValueError, match="a, frame 1: the box is too thin"):
        multi_start.follow(sequence_of([sliver, BOX]), [Reader])


def test_runs_are_pooled_and_sequences_averaged():
    mixed, lost = sequence_of([BOX, BOX, ABSENT, BOX]), sequence_of([BOX, BOX], "b")
    boxes = [BOX, BOX, BOX, MISS, BOX, BOX, BOX, NEAR]  # frames 0 to 3, and back
    runs = [
        run_of(mixed, boxes, [0, 1, 1, 1, 0, 0, 0, 1], [np.nan, 1, 0.95, 0.9, np.nan, 0.05, 0.35, 0.55]),
        run_of(lost, [BOX, MISS] * 2, False, 0),
    ]
    score = multi_start.score([mixed, lost], [[run] for run in runs])
    auc = ((4 * 20 + 6) / (6 * 21) + 2 * 20 / (4 * 21)) / 2  # thresholds passed, of 21 a visible frame
    assert score.measures == pytest.approx({"auc": auc, "wrongly_found": 2 / 4, "found_on_target": 1 / 2})
    assert (score.details["runs"], score.details["frames"]) == (4, 12)
    table = score.details["calibration"]
    assert [row["frames"] for row in table] == [3, 0, 0, 1, 0, 1, 0, 0, 0, 3] and table[1]["found"] is None
    top = {"mean_score": 0.95, "on_target": 1 / 3, "off_target": 2 / 3, "found": 1}
    assert table[-1] == pytest.approx({"from": 0.9, "to": 1, "frames": 3, **top})


def test_files_keep_the_runs_and_those_of_other_runs_are_refused(tmp_path):
    sequence = sequence_of([BOX] * 2, layout="otb")
    run = run_of(sequence, [BOX, NEAR, BOX, ABSENT], [0, 1, 0, 0], [np.nan, 0.75, np.nan, 0.25])
    write_runs(tmp_path, sequence, [run], "multi-start")
    ((read,),) = read_results(tmp_path, [sequence], "multi-start")
    for name in ("boxes", "found", "confidence", "frames"):
        np.testing.assert_array_equal(getattr(read, name), getattr(run, name))
    path = tmp_path / "multi-start/a/a_001.txt"
    text = path.read_text()
    assert text.splitlines()[2] == "0,1,1,0.750000,11.0000,11.0000,20.0000,6.0000"
    for spoiled, cause in [
        (text.replace("\n1,0,", "\n1,2,"), "row 4: expected start 1, frame 0"),
        (text.replace("0.750000", "high"), "a_001.txt: .*high"),
        (text + "1,0,0,0,1,1,1,1\n", "then 4 rows"),
        ("", "must have the header"),
    ]:
        path.write_text(spoiled)
        with pytest.raises(ValueError, match=cause):
            read_results(tmp_path, [sequence], "multi-start")
    with pytest.raises(ValueError, match="use --protocol multi-start"):
        read_results(tmp_path, [sequence], "ope")
