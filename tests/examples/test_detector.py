import csv
from itertools import islice

import detector
import numpy as np
import pytest

from siamedge import MultiTracker
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.geometry import iou
from siamedge.runtime.video import read_frames
from tests.video_support.footage import is_on, panning, write_video


def test_ids_last_between_detections_and_go_when_the_detector_stops_seeing_them():
    frames, truth = panning(13)
    x, y, w, h = truth[3]
    answers = iter([[tuple(truth[0])], [(x, y, w, h / 4), (x, y, w, h)], [], [], []])
    with MultiTracker(backend="onnxruntime") as tracker:
        *kept, last = detector.follow(tracker, enumerate(frames), lambda _: next(answers), every=3)
        assert not last and not tracker.states
    assert all(list(boxes) == [0] and is_on(boxes[0], box) for boxes, box in zip(kept, truth, strict=False))


def test_the_script_follows_what_moves(tmp_path, monkeypatch, capsys):
    (ground,), (box,) = panning(1)
    x, y, w, h = box.astype(int)
    frames = np.full((24, 192, 320, 3), 190, np.uint8)
    for step in range(1, 24):
        frames[step, 30 : 30 + h, 6 * step : 6 * step + w] = ground[y : y + h, x : x + w]
    video = write_video(tmp_path / "walk.avi", frames)
    monkeypatch.setattr("sys.argv", ["detector", str(video), "--detector", "motion"])
    detector.main()
    rows = np.array([*csv.reader(capsys.readouterr().out.splitlines()[1:])], float)
    assert rows[:, :2].tolist() == [[number, 0] for number in range(10, 24)]
    assert is_on(rows[-1, 2:], (6 * 23, 30, w, h))


@pytest.mark.skipif(not detector.HAS_HOG, reason="this OpenCV has no HOG")
def test_hog_finds_the_walker():
    (frame,) = islice(read_frames(DEMO_CLIP), 1)
    detect = detector.people_detector()
    assert iou(detect(frame), DEMO_BOX).max() > 0.4 and not detect(frame[:40])


@pytest.mark.parametrize(("words", "reason"), [([], "missing.mp4"), (["--detector", "people"], "no HOG")])
def test_the_script_says_what_is_missing(words, reason, monkeypatch, capsys):
    monkeypatch.setattr(detector, "HAS_HOG", False)
    monkeypatch.setattr("sys.argv", ["detector", "missing.mp4", *words])
    with pytest.raises(SystemExit, match="1"):
        detector.main()
    assert reason in capsys.readouterr().err
