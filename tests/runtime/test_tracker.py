from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import cv2
import numpy as np
import pytest

from siamedge import BackendError, MultiTracker, Tracker
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP, DEMO_LAST_BOX
from siamedge.runtime.backends import available_backends, open_backend
from siamedge.runtime.backends.base import HostBackend
from siamedge.runtime.decoders.anchorfree import DISTANCE_UNIT
from siamedge.runtime.geometry import iou
from siamedge.runtime.model import load_model
from siamedge.runtime.video import read_frames
from tests.video_support.footage import is_on

BACKENDS = available_backends(load_model())


@pytest.fixture(scope="module")
def frames():
    return list(read_frames(DEMO_CLIP))


@pytest.fixture(scope="module")
def tracker():
    with Tracker() as opened:
        yield opened


def follow(tracker, frames, box=DEMO_BOX):
    frames = iter(frames)
    tracker.init(next(frames), box)
    return [tracker.update(frame) for frame in frames]


def texture(width, height, seed=0):
    noise = np.random.default_rng(seed).integers(90, 200, (height // 30, width // 30, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("backend", BACKENDS)
def test_follows_the_walker(frames, backend):
    with Tracker(backend=backend) as tracker:
        results = follow(tracker, frames)
        assert tracker.backend == backend and 0 < tracker.score <= 1
    assert all(found is True for found, _ in results)
    assert all(type(value) is float for value in results[-1][1])
    assert is_on(results[-1][1], DEMO_LAST_BOX)


def thermal(frames):
    for index, frame in enumerate(frames):
        counts = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY).astype(np.uint16) * 4 + 7000 + 15 * index
        counts[240, 660] = 65535
        yield counts


@pytest.mark.parametrize(
    "convert", [thermal, lambda frames: (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames)]
)
def test_follows_the_walker_without_color(tracker, frames, convert):
    found, box = follow(tracker, convert(frames))[-1]
    assert found and is_on(box, DEMO_LAST_BOX)


def test_rgb_frames_give_the_same_boxes(tracker, frames):
    with Tracker(color="rgb") as rgb:
        assert follow(rgb, (frame[..., ::-1].copy() for frame in frames[:8])) == follow(tracker, frames[:8])


@pytest.mark.parametrize("backend", BACKENDS)
def test_targets_come_and_go_and_each_keeps_to_its_own_object(frames, backend):
    boxes = [DEMO_BOX, (420, 100, 30, 190), (640, 40, 90, 60)]
    with MultiTracker(backend=backend) as many:
        assert many.update(frames[0]) == {}
        for index, box in enumerate(boxes):
            assert many.add(frames[0], box) == index
            assert list(many.update(frames[0])) == list(range(index + 1))
        many.remove(1)
        assert not any(found for found, _ in many.update(np.zeros_like(frames[0])).values())
        results = [many.update(frames[0]) for _ in range(8)][-1]
        assert set(results) == set(many.scores) == set(many.states) == {0, 2}
        assert all(found and is_on(box, boxes[key]) for key, (found, box) in results.items())
        assert many.add(frames[0], boxes[1]) == 3
        with pytest.raises(ValueError, match="no target 1"):
            many.remove(1)


def test_trackers_in_threads_do_not_disturb_each_other(tracker, frames):
    boxes = [DEMO_BOX, (420, 100, 30, 190)] * 2
    trackers = [Tracker() for _ in boxes]
    with ThreadPoolExecutor(len(boxes)) as pool:
        threaded = list(pool.map(lambda one, box: follow(one, frames[:12], box), trackers, boxes))
    assert threaded == [follow(tracker, frames[:12], box) for box in boxes]


@pytest.mark.parametrize("name", BACKENDS)
def test_trackers_in_threads_may_share_a_backend(frames, name):
    boxes = [DEMO_BOX, (420, 100, 30, 190)] * 2
    with closing(open_backend(load_model(), name)) as shared, ThreadPoolExecutor(len(boxes)) as pool:

        def track(box):
            return follow(Tracker(backend=shared), frames[:12], box)

        alone = [track(box) for box in boxes]
        assert list(pool.map(track, boxes)) == alone


@pytest.mark.parametrize(
    "box",
    [
        (50, 50, 0, 0),
        (50, 50, -9, 9),
        (900, 900, 40, 40),
        (-40, 5, 40, 40),
        (1, 2, np.nan, 4),
        (1, 2, np.inf, 4),
        (1, 2, 3),
        "1,2,3,4",
        None,
    ],
)
def test_a_bad_box_is_refused_and_changes_nothing(tracker, frames, box):
    expected = follow(tracker, frames[:3])[-1]
    follow(tracker, frames[:2])
    with pytest.raises(ValueError, match="box"):
        tracker.init(frames[1][:500], box)
    assert tracker.update(frames[2]) == expected


class Seeing(HostBackend):
    """In place of a network, whose errors feed back chaotically: `see(window)` gives the box to report."""

    name = "seeing"

    def __init__(self, see):
        spec = load_model().spec
        super().__init__(replace(spec, map_shape=(5, *spec.map_shape[1:])))
        self.see = see

    def run_template(self, image):
        return np.zeros((1, *self.spec.kernel_shape), np.float32)

    def run_search(self, images, kernels):
        raise NotImplementedError

    def search(self, frame, windows, kernels, staged_templates=()):
        maps = np.zeros((len(windows), *self.spec.map_shape), np.float32)
        maps[:, 0], middle = -20, self.spec.search_size // 2 // self.spec.stride
        for own, window in zip(maps, windows, strict=True):
            x, y, w, h = self.see(window)
            edges = np.array([window.cx - x, window.cy - y, x + w - window.cx, y + h - window.cy])
            edges *= self.spec.search_size / np.tile([window.width, window.height], 2)
            own[:5, middle, middle] = [5, *np.log(edges / DISTANCE_UNIT)]
        return maps, [self.run_template(None)[0] for _ in staged_templates]


@pytest.mark.parametrize(
    ("box", "visible"),
    [
        ((200, 150, 500, 10), (200, 150, 500, 10)),
        ((5, 5, 500, 10), (5, 5, 500, 10)),
        ((50, 400, 600, 20), (50, 400, 600, 20)),
        ((0, 0, 768, 576), (0, 0, 768, 576)),
        ((-20, 100, 60, 40), (0, 100, 40, 40)),
    ],
    ids=["thin", "thin at the edge", "thin on grass", "frame-sized", "partly outside"],
)
@pytest.mark.parametrize("misfit", [1.55, 0.65])
def test_awkward_boxes_track(tracker, frames, box, visible, misfit):
    ((found, first),) = follow(tracker, [frames[0]] * 2, box)
    assert found and is_on(first, visible)

    # A network is wrong about such a box by the same share of every window, and that must not add up.
    windows = []

    def misjudged(window):
        windows.append(window)
        w, h = misfit * np.multiply(visible[2:], np.divide(window[2:4], windows[0][2:4]))
        return window.cx - w / 2, window.cy - h / 2, w, h

    found, last = follow(Tracker(backend=Seeing(misjudged)), [frames[0]] * 40, box)[-1]
    assert found and iou(last, visible) > 0.95


@pytest.mark.parametrize("speed", [2, 20])
def test_a_four_pixel_target_tracks(tracker, speed):
    def clip():
        for step in range(30):
            frame = texture(720, 240)
            frame[100:104, 20 + speed * step : 24 + speed * step] = 10
            yield frame

    found, (x, y, w, h) = follow(tracker, clip(), (20, 100, 4, 4))[-1]
    assert found and (x + w / 2, y + h / 2, w, h) == pytest.approx((22 + speed * 29, 102, 4, 4), abs=2)


@pytest.mark.parametrize("box", [DEMO_BOX, (600, 20, 160, 110), (300, 20, 300, 260)])
def test_the_box_stays_on_its_place_in_a_still_scene(tracker, frames, box):
    noise = np.random.default_rng(0).normal(0, 2, (8, *frames[0].shape))
    stills = np.clip(frames[0] + noise, 0, 255).astype(np.uint8)
    _, last = follow(tracker, (stills[index % 8] for index in range(150)), box)[-1]
    assert is_on(last, box)


def test_a_networks_jitter_is_damped(frames):
    random, seen = np.random.default_rng(0), []

    def shaky(window):
        seen.append(DEMO_BOX[:2] + random.normal(0, 0.001 * window.width, 2))
        return *seen[-1], *DEMO_BOX[2:]

    def jitter(points):
        return np.linalg.norm(np.diff(points, axis=0), axis=1).mean()

    boxes = np.array([box for _, box in follow(Tracker(backend=Seeing(shaky)), [frames[0]] * 60)])
    assert jitter(boxes[:, :2] + boxes[:, 2:] / 2) < 0.5 * jitter(seen)


def test_the_size_follows_a_zoom(tracker, frames):
    x, y, w, h = DEMO_BOX
    zooms = (cv2.getRotationMatrix2D((x + w / 2, y + h / 2), 0, zoom) for zoom in np.geomspace(1, 2, 60))
    _, box = follow(tracker, (cv2.warpAffine(frames[0], zoom, (768, 576)) for zoom in zooms))[-1]
    assert is_on(box, (x - w / 2, y - h / 2, 2 * w, 2 * h))


@pytest.mark.parametrize("zoom", [0.5, 2])
def test_the_target_is_carried_over_to_frames_of_another_size(tracker, frames, zoom):
    resized = cv2.resize(frames[0], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    results = follow(tracker, [frames[0]] * 2 + [resized] * 3)[1:]
    assert all(found and is_on(box, np.multiply(DEMO_BOX, zoom)) for found, box in results)


def test_misuse_is_named(frames):
    tracker = Tracker()
    with pytest.raises(RuntimeError, match="init"):
        tracker.update(frames[0])
    tracker.init(frames[0], DEMO_BOX)
    with pytest.raises(ValueError, match="hint"):
        tracker.update(frames[1], hint=(1, np.nan))
    tracker.close()
    tracker.close()
    with pytest.raises(RuntimeError, match="closed"):
        tracker.update(frames[1])
    for arguments in ({"backend": "cpu"}, {"threads": 0}, {"color": "yuv"}, {"model": "nowhere"}):
        with pytest.raises(ValueError, match=str(*arguments.values())):
            Tracker(**arguments)


@pytest.mark.parametrize("backend", sorted({"tensorrt", "onnxruntime-cuda"} - set(BACKENDS)))
def test_a_backend_that_cannot_run_is_an_error(backend):
    with pytest.raises(BackendError):
        Tracker(backend=backend)
