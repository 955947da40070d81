import cv2
import numpy as np
import pytest

from siamedge.benchmarks import closed_loop
from siamedge.benchmarks.pan_tilt import DELAY, VIEW, PanTiltCamera
from siamedge.datasets import read_dataset
from tests.video_support.footage import write_images, write_rows

BOXES = np.array([(20 + 3 * step, 60, 24, 24) for step in range(100)], float)


def scene(box):
    frame = np.full((160, 400, 3), (90, 90, 0), np.uint8)
    x, y, w, h = box.astype(int)
    frame[y : y + h, x : x + w] = (0, 0, 255)
    return frame


def red_box(view):
    return cv2.boundingRect(cv2.inRange(view[..., 2], 128, 255))


class RedTracker:
    """Sees the red square, or with `offset`, claims a place beside it."""

    def __init__(self, offset=0):
        self.offset, self.seen, self.told = offset, [], []

    def init(self, view, box):
        self.box = box

    def update(self, view, **told):
        x, y, w, h = red_box(view)
        self.box = (x + self.offset, y, w, h) if w else self.box
        self.seen.append(w > 0)
        self.told.append({name for name, value in told.items() if value is not None})
        return w > 0, self.box

    def predict(self, time):
        return self.box


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("closed_loop")
    write_images(root / "red", map(scene, BOXES), "{:04d}.bmp")
    write_rows(root / "red" / "groundtruth.txt", BOXES)
    write_images(root / "plain", np.zeros((2, 40, 40, 3), np.uint8))
    write_rows(root / "plain" / "groundtruth.txt", [(5, 5, 9, 9)] * 2)
    return root


def run(dataset, trackers, **options):
    _, red = closed_loop.with_unrelated(read_dataset(dataset))
    return closed_loop.run(red, iter(trackers).__next__, **options)


@pytest.mark.parametrize("path", [BOXES, BOXES * [20, 1, 1, 1]], ids=["enlarged", "shrunk"])
def test_the_picture_the_truth_and_the_reported_motion_agree(path):
    camera, box = PanTiltCamera(path), np.array([30.0, 50, 40, 40])
    for _ in range(12):
        before = camera.box_in_view(box)
        camera.advance((20, 10))
        after = camera.box_in_view(box)
        center = after[:2] + after[2:] / 2
        moments = cv2.moments(camera.render(scene(box))[..., 2])
        assert np.divide([moments["m10"], moments["m01"]], moments["m00"]) + 0.5 == pytest.approx(
            center, abs=0.3
        )
        assert camera.motion @ [*(before[:2] + before[2:] / 2), 1] == pytest.approx(center)


def test_a_command_acts_after_the_delay():
    camera, aims = PanTiltCamera(BOXES), []
    for _ in range(DELAY + 1):
        camera.advance((30, 30))
        aims.append(camera.aim - camera.centers[0])
    assert not np.any(aims[:DELAY]) and aims[DELAY][0] > 0 > aims[DELAY][1]


def test_a_faultless_tracker_ends_on_the_target_after_each_mishap(dataset):
    assert BOXES[-1, 0] - BOXES[0, 0] > VIEW[0] / 2  # so a camera that stood still would fail
    clean, hidden, away = trackers = [RedTracker() for _ in range(3)]
    assert set(run(dataset, trackers).values()) == {"on target"}
    assert all(clean.seen) and not any(hidden.seen[34:64]) and not any(away.seen[27:67])
    assert clean.told[0] == {"time", "camera_motion"}


def test_a_tracker_beside_the_target_ends_on_another_and_motion_can_be_withheld(dataset):
    trackers = [RedTracker(offset=60) for _ in range(3)]
    assert run(dataset, trackers, motion=False)["clean"] == "on another"
    assert not any(trackers[0].told)


def test_the_command_names_a_missing_sequence(dataset, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["closed_loop", str(dataset), "--only", "blue"])
    with pytest.raises(SystemExit, match="1"):
        closed_loop.main()
    assert "no sequence is named 'blue'" in capsys.readouterr().err
