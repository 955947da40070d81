"""What holds for every family, whatever its network puts out."""

import numpy as np
import pytest

from siamedge import MultiTracker, Tracker, TrackerConfig
from siamedge.runtime.backends.base import HostBackend
from siamedge.runtime.decoders.published import PUBLISHED_DEFAULTS
from siamedge.runtime.model import ModelSpec
from tests.tracking_support.squares import SPEC, SquareFinder

_PUBLISHED = {"context": 0.5, "aspect_power": 1.0, **PUBLISHED_DEFAULTS}
SPECS = {
    "anchorfree": SPEC,
    "no embeddings": SquareFinder(embeddings=False).spec,
    "siamfc": ModelSpec("siamfc", "", 127, 255, 8, (1, 1, 1), (1, 17, 17), _PUBLISHED),
    "siamrpn": ModelSpec("siamrpn", "", 127, 255, 8, (1, 1, 1), (30, 25, 25), _PUBLISHED),
    "imported": ModelSpec(
        "siamrpn", "", 127, 255, 8, (1, 1, 1), (30, 25, 25), _PUBLISHED | {"whole_pixels": True}
    ),
}
FRAME, BOX = np.zeros((120, 160, 3), np.uint8), (60, 40, 30, 40)
pytestmark = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


class Dictated(HostBackend):
    name = "dictated"

    def __init__(self, spec, make_maps):
        super().__init__(spec)
        self.make_maps = make_maps

    def run_template(self, image):
        return np.zeros((1, *self.spec.kernel_shape), np.float32)

    def run_search(self, images, kernels):
        return self.make_maps()[None].astype(np.float32)


def level_maps(spec, logit):
    """Maps that give every place one score, and one embedding."""
    maps = np.zeros(spec.map_shape)
    maps[slice(5, 10) if spec.family == "siamrpn" else 0] = logit
    if spec.family == "anchorfree":
        maps[5:] = 1
    return maps


@pytest.mark.parametrize("never_lost", [False, True])
def test_it_reports_a_loss_unless_told_never_to(spec, never_lost):
    backend = Dictated(spec, lambda: level_maps(spec, 10))
    tracker = Tracker(backend=backend, config=TrackerConfig(lost_threshold=0) if never_lost else None)
    tracker.init(FRAME, BOX)
    assert tracker.update(FRAME)[0]
    backend.make_maps = lambda: level_maps(spec, -12)
    assert [tracker.update(FRAME)[0] for _ in range(8)][2:] == [never_lost] * 6
    assert tracker.state == ("tracking" if never_lost else "lost") and tracker.score < 0.3
    backend.make_maps = lambda: level_maps(spec, 10)
    assert [tracker.update(FRAME)[0] for _ in range(8)][-1]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("settings", [{}, {"lost_threshold": 0}], ids=["default", "never lost"])
@pytest.mark.parametrize("seed", range(2))
def test_boxes_are_finite_and_scores_are_probabilities(spec, settings, seed):
    random = np.random.default_rng(seed)

    def arbitrary():
        maps = random.normal(random.choice([-3, 0, 3]), random.choice([0, 1, 1, 30, 1e20]), spec.map_shape)
        broken = random.random(spec.map_shape) < random.choice([0, 0, 0, 0.01, 1])
        return np.where(broken, random.choice([np.nan, np.inf, -np.inf]), maps)

    tracker = MultiTracker(backend=Dictated(spec, arbitrary), config=TrackerConfig(**settings))
    for box in (BOX, (0, 0, 160, 120), (158, 2, 1, 1)):
        tracker.add(FRAME, box)
    for step in range(12):
        for key, (found, (x, y, w, h)) in tracker.update(FRAME, {step % 3: (80, 60)}).items():
            assert (
                0 < w <= 160 and 0 < h <= 120 and -1e-6 < x + w / 2 < 160.001 and -1e-6 < y + h / 2 < 120.001
            )
            assert 0 <= tracker.scores[key] <= 1 and found == (tracker.states[key] == "tracking")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("channels", [slice(None), slice(-1, None)], ids=["all", "the last"])
def test_it_recovers_from_maps_that_were_not_numbers(spec, channels):
    maps = level_maps(spec, 10)
    tracker = Tracker(backend=Dictated(spec, lambda: maps))
    tracker.init(FRAME, BOX)
    maps[channels] = np.nan
    assert not [tracker.update(FRAME)[0] for _ in range(6)][-1]
    maps[:] = level_maps(spec, 10)
    assert [tracker.update(FRAME)[0] for _ in range(8)][-1]
