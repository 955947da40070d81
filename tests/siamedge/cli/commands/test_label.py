import json
import shutil

import numpy as np
import pytest

from siamedge.datasets import read_dataset
from siamedge.runtime.geometry import iou
from tests.video_support.footage import is_on, panning, write_images, write_video

OPTIONS = ("--out", "out", "--min-frames", 4, "--backend", "onnxruntime")
FRAMES, BOXES = panning(10)


def box_at(index):
    return "--box", f"{index}:{','.join(map(str, BOXES[index]))}"


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "raw" / "walk.avi", FRAMES)


def walking(count):
    """The demo clip's walker, crossing a still scene, and his boxes."""
    x, y, w, h = BOXES[0].astype(int)
    frames = np.tile(FRAMES[0][:, :120].repeat(2, axis=1), (count, 1, 1, 1))
    for index, frame in enumerate(frames):
        frame[40 : 40 + h, 30 + 3 * index :][:, :w] = FRAMES[0][y : y + h, x : x + w]
    return frames, np.array([(30 + 3 * index, 40, w, h) for index in range(count)])


def test_a_given_box_is_tracked_both_ways_into_a_data_set_that_eval_reads(siamedge, video, tmp_path):
    assert "Kept 1 model-labeled stretches, with 7 boxes" in siamedge(
        "label", video, *box_at(5), "--reach", 3, *OPTIONS
    )
    (sequence,) = read_dataset("out")
    assert all(map(is_on, sequence.boxes, BOXES[2:9])) and iou(sequence.boxes[3], BOXES[5]) > 0.99
    assert [np.abs(frame.astype(int) - FRAMES).mean((1, 2, 3)).argmin() for frame in sequence.frames()] == [
        *range(2, 9)
    ]
    index = json.loads((tmp_path / "out/labels.json").read_text())
    assert (index["labels"], index["sequences"]["walk-001"]["first_frame"]) == ("model-labeled", 2)
    assert "model-labeled" in sequence.truth_file.read_text() and (tmp_path / "out/sheet-001.png").is_file()
    assert json.loads(siamedge("eval", "out", "--backend", "onnxruntime", "--json"))["sequences"] == 1


def test_what_moves_is_picked_and_a_damaged_video_in_a_folder_is_skipped(siamedge, tmp_path):
    frames, boxes = walking(9)
    write_video(tmp_path / "raw/day/walk.avi", frames)
    (tmp_path / "raw/broken.mp4").write_bytes(b"not a video")
    assert "videos that cannot be read to their end: 1" in siamedge("label", "raw", "--objects", 1, *OPTIONS)
    (sequence,) = read_dataset("out")
    assert is_on(sequence.boxes[4], boxes[4])


def test_thermal_frames_keep_their_counts(siamedge, tmp_path):
    counts = [frame[..., 1].astype(np.uint16) + 7000 for frame in FRAMES[:4]]
    siamedge("label", write_images(tmp_path / "thermal", counts, "{}.png"), *box_at(0), *OPTIONS)
    assert np.array_equal(list(read_dataset("out")[0].frames()), counts)


def test_a_run_replaces_only_its_own_unchanged_files_and_leaves_no_stale_stretch(siamedge, video, tmp_path):
    out = ("--out", "raw/out")
    siamedge("label", "raw", *box_at(1), *box_at(8), *OPTIONS, *out)
    (notes := tmp_path / "raw/out/notes.txt").write_text("mine")
    siamedge("label", "raw", *box_at(1), *OPTIONS, *out)
    assert notes.exists() and not (tmp_path / "raw/out/walk-002").exists()
    assert "from other input" in siamedge.fails("label", shutil.copy(video, "copy.avi"), *OPTIONS, *out)
    (tmp_path / "raw/out/walk-001/groundtruth.txt").write_text("1,2,3,4\n")
    assert "has been changed" in siamedge.fails("label", "raw", *box_at(1), *OPTIONS, *out)
    assert "is an input" in siamedge.fails(
        "label", "raw/out/walk-001/video.mp4", *OPTIONS, *out, "--overwrite"
    )
    siamedge("label", "raw", *box_at(1), *OPTIONS, *out, "--overwrite")
    assert len(read_dataset("raw/out")[0]) > 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["gone.mp4"], "gone.mp4 does not exist"),
        (["empty"], "holds no videos"),
        (["raw", "--box", "1,2,3,4"], "FRAME:x,y,w,h"),
        (["raw", "--box", "2:900,2,30,40"], "frame 2: the box"),
        (["raw", *box_at(1), "--box", "10:1,2,30,40"], "the frames are 0 to 9"),
        (["raw", "still.avi", *box_at(1)], "--box is for one video"),
        (["still.avi"], "nothing was kept"),
        (["raw", "--reach", 1], "lower --min-frames"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(siamedge, video, tmp_path, words, cause):
    (tmp_path / "empty").mkdir()
    write_video(tmp_path / "still.avi", FRAMES[:1] * 5)
    assert cause in siamedge.fails("label", *words, *OPTIONS)
    assert not [*tmp_path.glob("out"), *tmp_path.glob(".siamedge*")]
