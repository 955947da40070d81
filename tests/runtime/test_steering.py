"""Time, camera motion, corrections, detections, and saved targets."""

import pickle
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from siamedge import ModelError, MultiTracker, Tracker
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.runtime.backends import open_backend
from siamedge.runtime.geometry import iou
from siamedge.runtime.model import load_model
from siamedge.runtime.video import read_frames

POST = (420, 100, 30, 190)
LAWN = (100, 450, 45, 114)


@pytest.fixture(scope="module")
def frames():
    return list(islice(read_frames(DEMO_CLIP), 32))


@pytest.fixture(scope="module")
def backend():
    return open_backend(load_model())


@pytest.fixture
def tracker(backend, frames):
    opened = Tracker(backend=backend)
    opened.init(frames[0], DEMO_BOX)
    return opened


@pytest.fixture(scope="module")
def scene(frames):
    """A lawn with a 24x60 walker at each of the given corners."""
    x, y, w, h = map(int, DEMO_BOX)
    walker = cv2.resize(frames[0][y : y + h, x : x + w], (24, 60), interpolation=cv2.INTER_AREA)
    lawn = cv2.resize(frames[0][440:, :300], (640, 360))

    def draw(*corners):
        frame = lawn.copy()
        for left, top in np.rint(corners).astype(int):
            frame[top : top + 60, left : left + 24] = walker
        return frame

    return draw


def shifted(box, dx, dy=0):
    return box[0] + dx, box[1] + dy, *box[2:]


@pytest.mark.parametrize("form", ["shift", "affine", "homography"])
def test_a_target_that_jumps_half_a_frame_is_held_given_the_camera_motion(tracker, frames, form):
    for step in range(1, 13):
        offset, dx = -384 * (step % 2), -384 if step % 2 else 384
        matrix = np.array([[1, 0, dx], [0, 1, 0], [0, 0, 1]])
        motion = {"shift": (dx, 0), "affine": matrix[:2], "homography": -3 * matrix}[form]
        found, box = tracker.update(np.roll(frames[0], offset, 1), camera_motion=motion)
        assert found and iou(box, shifted(DEMO_BOX, offset)) > 0.6


def test_a_zoom_in_the_camera_motion_scales_the_box(tracker, frames):
    x, y, w, h = DEMO_BOX
    zoom = cv2.getRotationMatrix2D((x + w / 2, y + h / 2), 0, 0.4)
    found, box = tracker.update(cv2.warpAffine(frames[0], zoom, (768, 576)), camera_motion=zoom)
    assert found and iou(box, (x + 0.3 * w, y + 0.3 * h, 0.4 * w, 0.4 * h)) > 0.6


def test_a_target_that_the_camera_turns_from_is_found_when_it_turns_back(tracker, frames):
    away = cv2.resize(frames[0][440:, :300], (768, 576))
    assert not tracker.update(away, camera_motion=(900, 0))[0]
    assert not any(tracker.update(away, camera_motion=(0, 0))[0] for _ in range(5))
    tracker.update(frames[0], camera_motion=(-900, 0))
    found, box = [tracker.update(frames[0]) for _ in range(4)][-1]
    assert found and iou(box, DEMO_BOX) > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_velocity_and_prediction_follow_the_times_given(tracker, scene, seed):
    times = 1.7e9 + np.cumsum(np.random.default_rng(seed).choice([0, 1, 1, 1, 2, 5], 30)) / 30
    velocity, start = np.array([200, -40]), np.array([40, 200])
    tracker.init(scene(start), (*start, 24, 60))
    for time in times:
        assert tracker.update(scene(start + velocity * (time - times[0])), time=time)[0]
    assert np.linalg.norm(tracker.velocity - velocity) < 0.2 * np.linalg.norm(velocity)
    assert (
        iou(tracker.predict(times[-1] + 0.2), (*start + velocity * (times[-1] + 0.2 - times[0]), 24, 60))
        > 0.6
    )


def test_a_hidden_target_is_predicted_and_sought_along_its_path(tracker, scene):
    tracker.init(scene((20, 150)), (20, 150, 24, 60))
    for step in range(1, 20):
        tracker.update(scene((20 + 8 * step, 150)))
    assert tracker.velocity == pytest.approx((8, 0), abs=1)
    assert not any(tracker.update(scene())[0] for _ in range(20, 50))
    assert tracker.predict(50)[:2] == pytest.approx((420, 150), abs=25)
    found, box = [tracker.update(scene((20 + 8 * step, 150))) for step in range(50, 55)][-1]
    assert found and iou(box, (452, 150, 24, 60)) > 0.6


def test_a_change_of_resolution_scales_the_box(tracker, frames):
    found, box = tracker.update(cv2.resize(frames[0], (384, 432)))
    assert found and iou(box, np.multiply(DEMO_BOX, (0.5, 0.75, 0.5, 0.75))) > 0.7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"time": 0.5}, "backwards"),
        ({"time": np.nan}, "time"),
        ({"time": "1"}, "time"),
        ({"camera_motion": (1, np.inf)}, "camera_motion"),
        ({"camera_motion": (1, 2, 3)}, "camera_motion"),
        ({"camera_motion": np.zeros((3, 3))}, "singular"),
        ({"camera_motion": [[1, 2, 0], [2, 4, 0]]}, "singular"),
        ({"time": 9, "camera_motion": (50, 0), "hint": [(1, 2), (3,)]}, "hint"),
        ({"hint": [(1, 2)] * 2000}, "at most"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(tracker, backend, frames, arguments, cause):
    other = Tracker(backend=backend)
    other.init(frames[0], DEMO_BOX)
    assert tracker.update(frames[1], time=1) == other.update(frames[1], time=1)
    with pytest.raises(ValueError, match=cause):
        tracker.update(frames[2][:300], **arguments)
    with pytest.raises(ValueError, match="click"):
        tracker.init(frames[2], (768, 10))
    with pytest.raises(ValueError, match="outside"):
        tracker.correct(frames[2][:300], (10, 400, 20, 20))
    assert tracker.update(frames[2], time=1.1) == other.update(frames[2], time=1.1)


def test_any_camera_motion_keeps_the_box_finite(tracker, frames):
    random = np.random.default_rng(0)
    for _ in range(40):
        _, box = tracker.update(
            frames[0], camera_motion=random.normal(size=(3, 3)) * [[1, 1, 100], [1, 1, 100], [0.01, 0.01, 1]]
        )
        assert np.isfinite([*box, *tracker.velocity, *tracker.predict(1e9)]).all()


def test_a_correction_moves_the_box_from_a_torso_to_the_whole(tracker, frames):
    x, y, w, h = DEMO_BOX
    tracker.init(frames[0], (x + 0.1 * w, y + 0.15 * h, 0.8 * w, 0.35 * h))
    tracker.update(frames[0])
    tracker.correct(frames[0], DEMO_BOX)
    assert tracker.box == pytest.approx(DEMO_BOX)
    found, box = [tracker.update(frames[0]) for _ in range(25)][-1]
    assert found and iou(box, DEMO_BOX) > 0.7


def test_hints_carry_their_size_through_a_zoom_step(tracker, frames):
    x, y, w, h = DEMO_BOX
    zoomed = cv2.warpAffine(frames[0], cv2.getRotationMatrix2D((x + w / 2, y + h / 2), 0, 3), (768, 576))
    truth = x - w, y - h, 3 * w, 3 * h
    found, box = [tracker.update(zoomed, [LAWN, truth]) for _ in range(3)][-1]
    assert found and iou(box, truth) > 0.6


def test_among_detections_the_target_wins_or_none_does(tracker, frames):
    tracker.update(np.zeros_like(frames[0]))
    without = frames[0].copy()
    without[240:390, 650:740] = frames[0][400:550, 100:190]
    assert not any(tracker.update(without, [POST, LAWN, (50, 50)])[0] for _ in range(5))
    moved = shifted(DEMO_BOX, -500)
    found, box = tracker.update(np.roll(frames[0], -500, 1), np.array([POST, moved, LAWN]))
    assert found and iou(box, moved) > 0.6
    assert tracker.update(np.roll(frames[0], -500, 1), [])[0]


def test_match_pairs_detections_with_found_and_lost_targets(backend, frames):
    many = MultiTracker(backend=backend)
    walker, post = many.add(frames[0], DEMO_BOX), many.add(frames[0], POST)
    many.update(frames[0])
    detections = [LAWN, shifted(POST, 3), shifted(DEMO_BOX, 20), DEMO_BOX, (900, 0, 9, 9)]
    assert many.match(frames[0], detections) == [None, post, None, walker, None]
    assert many.boxes[post] == pytest.approx(shifted(POST, 3)) and many.match(frames[0], []) == []

    many.update(np.zeros_like(frames[0]))
    moved = np.roll(frames[0], -500, 1)
    assert many.match(moved, [DEMO_BOX, shifted(DEMO_BOX, -500)]) == [None, walker]
    assert many.states == {walker: "tracking", post: "lost"}


def test_a_click_starts_on_something_under_it(tracker, frames):
    tracker.init(frames[0], (690, 310))
    x, y, w, h = tracker.box
    assert x <= 690 <= x + w and y <= 310 <= y + h and tracker.update(frames[0])[0]


def test_a_saved_target_is_found_after_a_restart(tracker, backend, scene, tmp_path):
    tracker.init(scene((100, 150)), (100, 150, 24, 60))
    assert all(tracker.update(scene((100 + step, 150)))[0] for step in range(12))
    tracker.save(tmp_path / "target")
    tracker.save(tmp_path / "target")
    assert [path.name for path in tmp_path.iterdir()] == ["target"]
    restored = Tracker(backend=backend)
    restored.restore(tmp_path / "target")
    assert restored.state == "lost" and not restored.update(scene())[0]
    found, box = [restored.update(scene((260, 170))) for _ in range(20)][-1]
    assert found and iou(box, (260, 170, 24, 60)) > 0.6


def test_many_targets_keep_their_ids_across_a_restart(backend, frames, tmp_path):
    many, restored = MultiTracker(backend=backend), MultiTracker(backend=backend)
    for box in (DEMO_BOX, POST, LAWN):
        many.add(frames[0], box)
    many.remove(2)
    many.save(tmp_path / "targets")
    restored.restore(tmp_path / "targets")
    results = [restored.update(frames[0]) for _ in range(5)][-1]
    assert results[0][0] and iou([results[0][1], results[1][1]], [DEMO_BOX, POST]).min() > 0.6
    assert restored.add(frames[0], LAWN) == 3
    with pytest.raises(ValueError, match="holds 2 targets"):
        Tracker(backend=backend).restore(tmp_path / "targets")


def test_other_files_are_neither_restored_nor_replaced(tracker, frames, tmp_path):
    tracker.save(path := tmp_path / "target")
    whole, model = path.read_bytes(), load_model()
    other = Tracker(backend=open_backend(replace(model, spec=replace(model.spec, identity="another"))))
    with pytest.raises(ModelError, match=f"{model.spec.identity}.*another"):
        other.restore(path)

    with np.load(path) as file:
        arrays = dict(file)
    for changes, cause in [
        ({"siamedge_targets": 2}, "format 2"),
        ({"0/first": np.array([print], object)}, "not a whole"),
        ({"0/first": np.zeros(3)}, "not a whole"),
        ({"0/box": np.full(4, np.nan)}, "not finite"),
    ]:
        np.savez(tmp_path / "edited.npz", **arrays | changes)
        with pytest.raises(ValueError, match=cause):
            tracker.restore(tmp_path / "edited.npz")
    for content in (whole[:999], pickle.dumps(print), b"notes"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a whole"):
            tracker.restore(path)
        with pytest.raises(FileExistsError):
            tracker.save(path)
        assert path.read_bytes() == content
    assert tracker.update(frames[1])[0]


def test_a_full_turn_of_the_camera_brings_the_target_back(tracker, frames):
    lens = np.array([[1000, 0, 384], [0, 1000, 288], [0, 0, 1]])
    turn = lens @ cv2.Rodrigues(np.array([0, np.pi / 18, 0]))[0] @ np.linalg.inv(lens)
    for _ in range(36):
        tracker.update(np.zeros_like(frames[0]), camera_motion=turn)
    found, box = [tracker.update(frames[0]) for _ in range(4)][-1]
    assert found and iou(box, DEMO_BOX) > 0.6


def test_a_coarse_or_stuck_clock_does_not_upset_the_velocity(tracker, scene):
    tracker.init(scene((20, 150)), (20, 150, 24, 60))
    for step in range(2, 60):
        assert tracker.update(scene((12 + 4 * step, 150)), time=min(step // 2, 15) / 15)[0]
        assert step < 10 or tracker.velocity == pytest.approx((120, 0), abs=24)


def test_a_gap_in_the_video_does_not_hand_the_box_to_a_twin(tracker, scene):
    tracker.init(scene((100, 150), (300, 150)), (100, 150, 24, 60))
    for step in range(1, 21):
        tracker.update(scene((100 + 4 * step, 150), (300, 150)), time=step / 30)
    results = [tracker.update(scene((190, 150), (300, 150)), time=step / 30) for step in range(50, 60)]
    assert all(box[0] < 220 for found, box in results if found) and results[-1][0]


def test_match_refuses_a_stranger_in_front_and_a_second_box_on_one_object(backend, frames):
    many = MultiTracker(backend=backend)
    many.add(frames[0], DEMO_BOX), many.add(frames[0], DEMO_BOX)
    many.update(frames[0])
    assert many.match(frames[0], [DEMO_BOX, shifted(DEMO_BOX, 2)]) == [0, None]
    x, y, w, h = map(int, shifted(DEMO_BOX, 18))
    covered = cv2.rectangle(frames[0].copy(), (x, y, w, h), (0, 230, 255), -1)
    assert many.match(covered, [(x, y, w, h)]) == [None]


def test_the_target_is_kept_when_the_video_turns_gray(tracker, frames):
    for frame in frames[1:10]:
        _, last = tracker.update(frame)
    tracker.update(np.zeros_like(frames[0]))
    found, box = [tracker.update(cv2.cvtColor(frames[9], cv2.COLOR_BGR2GRAY)) for _ in range(8)][-1]
    assert found and iou(box, last) > 0.5
