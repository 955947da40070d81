import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import cv2
import numpy as np
import pytest

from siamedge import MultiTracker, Tracker
from siamedge.cli.video.writers import VideoOutput
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.geometry import iou
from siamedge.runtime.video import Recording, read_frames
from tests.video_support.encoding import encode, zero_frames
from tests.video_support.footage import panning, write_images, write_video
from tests.video_support.rtsp import PASSWORD, Camera

FRAMES, BOXES = panning(10)
BOX = ",".join(map(str, BOXES[0]))
TRACK = ("track", "--backend", "onnxruntime")
PROCESS = [sys.executable, "-m", "siamedge", *TRACK]


def boxes_of(rows):
    return np.array([[float(row[key]) for key in "xywh"] for row in rows])


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.avi", FRAMES)


def test_each_box_gets_its_solo_track_and_every_frame_a_row(siamedge, clip, tmp_path):
    siamedge(*TRACK, clip, "--box", BOX, "--box", "-5,10,40,40", "--out", "a/b.csv", "--video", "a/c.mp4")
    rows = list(csv.DictReader((tmp_path / "a/b.csv").read_text().splitlines()))
    assert [(row["frame"], row["id"]) for row in rows] == [(str(n), key) for n in range(10) for key in "01"]
    assert float(rows[-1]["time"]) == pytest.approx(9 / 25)
    (_, first), *later = Recording(clip)
    with Tracker(backend="onnxruntime") as tracker:
        tracker.init(first, BOXES[0])
        solo = [tracker.update(frame, time=seconds)[1] for seconds, frame in later]
    np.testing.assert_allclose(boxes_of(rows[2::2]), solo, atol=0.006)
    assert len(list(read_frames(tmp_path / "a/c.mp4"))) == 10


@pytest.mark.parametrize("words", [["(144, 37, 45, 114)"], ["144,", "37,", "45,", "114"], ["144 37 45 114"]])
def test_boxes_as_people_type_them_before_the_source(siamedge, clip, words):
    assert siamedge(*TRACK, "--box", *words, clip).splitlines()[1].endswith("144.00,37.00,45.00,114.00")


def test_a_folder_of_thermal_frames_is_tracked_and_drawn(siamedge, tmp_path):
    write_images(tmp_path / "ir", [7000 + 4 * frame[..., 1].astype(np.uint16) for frame in FRAMES], "{}.png")
    rows = csv.DictReader(siamedge(*TRACK, "ir", "--box", BOX, "--video", "ir.avi").splitlines())
    assert iou(boxes_of(rows), BOXES).min() > 0.5
    assert next(read_frames(tmp_path / "ir.avi"))[:, :100].std() > 10


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["missing.mp4", "--box", BOX], "No such file"),
        (["clip.avi", "--box", "1,2,3"], "four numbers"),
        (["clip.avi", "--box", "900,900,40,40"], "outside"),
        (["clip.avi", "--box", BOX, "--video", "link.avi"], "is an input"),
        (["clip.avi", "--box", BOX, "--out", "clip.avi"], "no name for a CSV"),
        (["clip.avi", "--box", BOX, "--video", "a.gif"], "must end in"),
        (["clip.avi", "--box", BOX, "--out", "clip.avi/a.csv"], "cannot be written"),
        (["clip.avi", "--box", BOX, "--out", "labels.txt"], "labels.txt exists"),
        ([".", "--box", BOX], "name its file: clip.avi"),
        (["~nobody-here.mp4", "--box", BOX], "No such file"),
        (["clip.avi"], "no display"),
        (["videotestsrc", "!", "appsink", "--box", BOX], "in quotes"),
    ],
)
def test_bad_input_gets_one_line_and_destroys_nothing(siamedge, clip, tmp_path, monkeypatch, words, cause):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    (tmp_path / "link.avi").symlink_to(clip)
    (tmp_path / "labels.txt").write_text("1,2,3,4\n")
    siamedge(*TRACK, clip, "--box", BOX, "--out", "old.csv", "--video", "old.mp4")
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    assert cause in siamedge.fails(*TRACK, "--video", "old.mp4", "--out", "old.csv", *words)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


def test_an_earlier_run_is_replaced(siamedge, clip, tmp_path):
    for boxes in ([BOX, BOX], [BOX]):
        siamedge(*TRACK, clip, "--box", *boxes, "--out", "~boxes.csv")
        assert len((tmp_path / "~boxes.csv").read_text().splitlines()) == 1 + 10 * len(boxes)


def test_the_same_command_runs_again_without_the_cache_but_an_edit_is_kept(siamedge, clip, tmp_path):
    command, boxes = (
        (*TRACK, "--video", "out.mp4", "clip.avi", "--box", BOX, "--out", "a.csv"),
        tmp_path / "a.csv",
    )
    for _ in range(2):
        siamedge(*command)
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    boxes.write_text(edited := boxes.read_text().replace("\n", ",note\n"))
    assert "a.csv has been changed" in siamedge.fails(*command) and boxes.read_text() == edited
    siamedge(*command, "--overwrite")
    assert "note" not in boxes.read_text()


@pytest.mark.parametrize("made_from", [None, "clip.avi", "second.avi"])
def test_a_wildcard_after_video_costs_no_clip(siamedge, clip, tmp_path, made_from):
    first = shutil.copy(clip, tmp_path / "first.avi")
    shutil.copy(clip, tmp_path / "second.avi")
    if made_from:
        siamedge(*TRACK, made_from, "--box", BOX, "--video", "first.avi", "--overwrite")
    before = first.read_bytes()
    assert "first.avi" in siamedge.fails(*TRACK, "--video", "first.avi", "second.avi", "--box", "9,9,40,40")
    assert "first.avi" in siamedge.fails("demo", "--video", "first.avi")
    assert first.read_bytes() == before


def test_overwrite_spares_the_inputs(siamedge, clip, tmp_path):
    (tmp_path / "link.csv").symlink_to(write_images(tmp_path / "frames", FRAMES) / "0005.jpg")
    for words in ([clip, "--video", clip], ["frames", "--out", "link.csv"]):
        assert "is an input" in siamedge.fails(*TRACK, *words, "--box", BOX, "--overwrite")


def test_devices_and_pipes_take_output(siamedge, clip):
    reader, writer = os.pipe()
    for out in (os.devnull, f"/dev/fd/{writer}"):
        siamedge(*TRACK, clip, "--box", BOX, "--out", out, "--video", os.devnull)
    os.close(writer)
    with os.fdopen(reader) as stream:
        assert len(stream.readlines()) == 11


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
def test_a_killed_run_can_be_repeated(siamedge, tmp_path, suffix):
    # Noise fills the encoder's buffer, so that some of the video is on the disk by then.
    noise = np.random.default_rng(0).integers(0, 256, (12, 480, 640, 3), np.uint8)
    write_video(tmp_path / "noise.avi", noise)
    words = [*TRACK, "noise.avi", "--box", BOX, "--out", "a.csv", "--video", f"a{suffix}"]
    script = (
        "import os, siamedge.cli, siamedge.cli.video.writers as o;"
        "o.VideoOutput.close = lambda self: (self._encoder.shutdown(), os._exit(9)); siamedge.cli.main()"
    )
    assert subprocess.run([sys.executable, "-c", script, *words], cwd=tmp_path).returncode == 9
    siamedge(*words)
    assert len(list(read_frames(tmp_path / f"a{suffix}"))) == 12


def test_a_password_in_the_wrong_place_is_not_echoed(siamedge, clip, capfd):
    assert PASSWORD not in siamedge.fails(*TRACK, "--box", BOX, "rtspsrc", f"user-pw={PASSWORD}", "!", "sink")
    with pytest.raises(SystemExit):
        siamedge(*TRACK, clip, "--box", BOX, "--video", f"rtsp://admin:{PASSWORD}@cam.test/out")
    errors = capfd.readouterr().err
    assert "received a URL" in errors and PASSWORD not in errors


def test_ctrl_c_cannot_cut_into_closing_the_video(siamedge, clip, tmp_path, monkeypatch):
    close = VideoOutput.close
    monkeypatch.setattr(VideoOutput, "close", lambda self: (signal.raise_signal(signal.SIGINT), close(self)))
    handler = signal.getsignal(signal.SIGINT)
    siamedge(*TRACK, clip, "--box", BOX, "--video", "out.mp4")
    assert len(list(read_frames(tmp_path / "out.mp4"))) == 10
    assert signal.getsignal(signal.SIGINT) is handler


def test_rows_and_the_tracker_get_true_numbers_and_times_past_damage(siamedge, tmp_path, monkeypatch, caplog):
    path = tmp_path / os.fsdecode(b"caf\xe9.mp4")
    zero_frames(encode(path, FRAMES[:5], times=[0, 40, 80, 200, 210], options={"g": "1"}), [2])
    update, times = MultiTracker.update, []
    monkeypatch.setattr(
        MultiTracker, "update", lambda self, frame, time: times.append(time) or update(self, frame, time=time)
    )
    rows = siamedge(*TRACK, path, "--box", BOX, "--video", path.with_suffix(".mkv")).splitlines()[1:]
    assert [row[:7] for row in rows] == ["0,0.000", "1,0.040", "3,0.200", "4,0.210"]
    assert times == pytest.approx([0.04, 0.2, 0.21])
    assert any("read 4 of 5 frames" in message for message in caplog.messages)


def test_boxes_follow_a_change_of_frame_size(siamedge, tmp_path, caplog):
    parts = [FRAMES[:3], [cv2.resize(frame, None, fx=2, fy=2) for frame in FRAMES[3:6]]]
    (path := tmp_path / "a.ts").write_bytes(b"".join(encode(path, part).read_bytes() for part in parts))
    rows = csv.DictReader(siamedge(*TRACK, path, "--box", BOX, "--video", "a.mp4").splitlines())
    assert iou(boxes_of(rows), [*BOXES[:3], *2 * BOXES[3:6]]).min() > 0.5
    assert "from frame 3, frames are 480x384" in caplog.text
    assert [frame.shape for frame in read_frames(tmp_path / "a.mp4")] == [FRAMES[0].shape] * 6


def test_a_video_that_was_cut_short_is_pointed_out(siamedge, clip, caplog):
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    siamedge(*TRACK, clip, "--box", BOX)
    assert "of the 10 frames it claims" in caplog.text


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_stopping_a_stream_leaves_a_whole_csv_and_a_playable_video(tmp_path, stop):
    began = time.time()
    with Camera(lambda _: FRAMES[0]) as camera:
        # Under nohup, or in a shell's background, the child would inherit these signals as ignored.
        script = (
            f"import signal, siamedge.cli; signal.signal({stop:d}, signal.SIG_DFL); exit(siamedge.cli.main())"
        )
        words = [*TRACK, camera.url, "--box", BOX, "--video", tmp_path / "live.mp4"]
        command = [sys.executable, "-c", script, *words]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            lines = [process.stdout.readline() for _ in range(10)]
            process.send_signal(stop)
            lines += process.stdout
            errors = process.stderr.read()
    rows = list(csv.DictReader(lines))
    assert process.returncode == 130 and errors.startswith("Tracked") and PASSWORD not in errors
    assert iou(boxes_of(rows), BOXES[0]).min() > 0.5
    assert all(began < float(row["time"]) < time.time() for row in rows)
    assert abs(len(list(read_frames(tmp_path / "live.mp4"))) - len(rows)) <= 1


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
@pytest.mark.skipif(
    re.search(r"GUI: +NONE", cv2.getBuildInformation()) is not None, reason="a headless OpenCV"
)
@pytest.mark.parametrize(
    ("gesture", "is_right"),
    [
        (
            "mousemove --window %1 144 37 mousedown 1 sleep 0.1 mousemove --window %1 189 151 mouseup 1",
            lambda box: iou(box, BOXES[0]) > 0.9,
        ),
        ("mousemove --window %1 166 94 click 1", lambda box: iou(box, (166, 94, 1, 1)) > 0),
    ],
    ids=["drag", "click"],
)
def test_a_target_is_picked_in_the_window(clip, gesture, is_right):
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, text=True
    )
    environment = {**os.environ, "DISPLAY": f":{server.stdout.readline().strip()}"}
    process = subprocess.Popen([*PROCESS, clip], stdout=subprocess.PIPE, text=True, env=environment)
    try:
        find = "xdotool search --sync --onlyvisible --name drag.a.box "
        for _ in range(30):  # until the picture is up
            subprocess.run(["timeout", "2", *(find + "sleep 0.3 " + gesture).split()], env=environment)
            if process.poll() is not None:
                break
        rows = list(csv.DictReader(process.communicate(timeout=30)[0].splitlines()))
    finally:
        process.kill()
        server.terminate()
        server.communicate()
    assert len(rows) == 10 and is_right(boxes_of(rows)[0])


def test_the_demo_writes_its_clip_with_the_walker_boxed(siamedge, tmp_path):
    assert " FPS" in siamedge("demo")
    frames = list(read_frames(tmp_path / "out/demo.mp4"))
    x, y, w, h = map(int, DEMO_BOX)
    around = frames[1][y - 16 : y + h + 16, x - 16 : x + w + 16].astype(int)
    assert (around[..., 1] - around[..., 2] > 100).sum() > 2 * h
    assert len(frames) == Recording(DEMO_CLIP).length
