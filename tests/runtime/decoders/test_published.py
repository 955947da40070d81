"""The SiamFC and SiamRPN++ decoders, on maps made by hand or fitted by the family's own loss."""

import math

import numpy as np
import pytest
import torch

from siamedge import Tracker, TrackerConfig
from siamedge.models.siamfc.loss import response_loss
from siamedge.models.siamrpn.loss import proposal_loss
from siamedge.runtime.backends.base import HostBackend
from siamedge.runtime.decoders import decoder_for
from siamedge.runtime.decoders.base import Candidate
from siamedge.runtime.decoders.published import PUBLISHED_DEFAULTS
from siamedge.runtime.errors import ModelError
from siamedge.runtime.model import ModelSpec

ONE_SCALE = {"siamfc": {"scales": 1}, "siamrpn": {}}
MAP_SHAPES = {"siamfc": (1, 17, 17), "siamrpn": (30, 25, 25)}
# Its template covers 127 px, so a px of the crop is a px of the frame.
EXPECTED = Candidate(300.0, 200.0, 63.5, 63.5, 1.0)
# Where the trackers of siamfc-pytorch and pysot stand after 30 frames of `NoiseBackend`'s maps.
AUTHORS_BOXES = {"siamfc": (617.833, 441.852, 41.844, 62.767), "siamrpn": (523.973, 425.238, 26.813, 41.591)}


def make_spec(family, **settings):
    settings = {"context": 0.5, "aspect_power": 1.0, **settings}
    return ModelSpec(family, "", 127, 255, 8, (1, 1, 1), MAP_SHAPES[family], settings)


def make_decoder(family, **settings):
    return decoder_for(make_spec(family, **settings))


class NoiseBackend(HostBackend):
    """Its maps are seeded noise, so the boxes depend on the decoder and the rules alone."""

    name = "noise"

    def __init__(self, spec):
        super().__init__(spec)
        self.random = np.random.RandomState(0)
        self.templates = 0

    def run_template(self, image):
        self.templates += 1
        return np.zeros((1, *self.spec.kernel_shape), np.float32)

    def run_search(self, images, kernels):
        maps = self.random.uniform(-0.4, 0.4, (1, *self.spec.map_shape)).astype(np.float32)
        maps[:, :10] = 10 * maps[:, :10] + 2  # the logits
        return maps


def decode(decoder, maps, expected=EXPECTED, centered=True):
    return decoder.decode(maps, decoder.search_windows(expected, None), expected, centered)


def fitted_maps(family, loss, dx, dy, w, h, present=True):
    maps = torch.zeros(1, *MAP_SHAPES[family], requires_grad=True)
    corners = torch.tensor([[dx - w / 2, dy - h / 2, dx + w / 2, dy + h / 2]]) + 127.5
    optimizer = torch.optim.Rprop([maps], step_sizes=(1e-6, 0.2))
    for _ in range(50):
        optimizer.zero_grad()
        loss(maps, corners.float(), torch.tensor([present]), 8, 255).backward()
        optimizer.step()
    return maps.detach().numpy()[0]


def bump(height, dx=0.0, dy=0.0):
    axis = np.arange(-64, 65, 8, dtype=np.float32)
    return height * np.exp(-((axis - dx) ** 2 + (axis[:, None] - dy) ** 2) / 400)[None]


@pytest.mark.parametrize("seed", range(6))
def test_siamrpn_reads_the_box_that_its_loss_teaches(seed):
    dx, dy, w, h = np.random.default_rng(seed).uniform([-64, -64, 35, 35], [64, 64, 110, 110])
    decoder = make_decoder("siamrpn", size_lr=1, penalty_k=0)
    seen = decode(decoder, [fitted_maps("siamrpn", proposal_loss, dx, dy, w, h)], centered=False)
    assert seen == pytest.approx((300 + dx, 200 + dy, w, h, 1), abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_siamfc_reads_the_place_that_its_loss_teaches(seed):
    dx, dy = np.random.default_rng(seed).uniform(-45, 45, 2)
    maps = fitted_maps("siamfc", response_loss, dx, dy, 60, 60)
    seen = decode(make_decoder("siamfc", scales=1), [maps], centered=False)
    assert math.hypot(seen.cx - 300 - dx, seen.cy - 200 - dy) < 17
    assert seen.score > 0.9
    rows, columns = np.nonzero(maps[0] > 0)
    assert (8 * columns.mean() - 64, 8 * rows.mean() - 64) == pytest.approx((dx, dy), abs=2)


@pytest.mark.parametrize(("family", "loss"), [("siamfc", response_loss), ("siamrpn", proposal_loss)])
def test_an_absent_target_and_broken_maps_score_nothing(family, loss):
    decoder, maps = (
        make_decoder(family, **ONE_SCALE[family]),
        fitted_maps(family, loss, 0, 0, 60, 60, present=False),
    )
    assert decode(decoder, [maps]).score < 0.01
    assert decode(decoder, [maps * np.nan]) == EXPECTED._replace(score=0.0)


@pytest.mark.parametrize("scales", [3, 5])
def test_siamfc_finds_a_peak_between_cells_at_the_best_scale(scales):
    decoder = make_decoder("siamfc", scales=scales, window_influence=0)
    seen = decode(decoder, [bump(5)] * (scales - 1) + [bump(8, 20, -12)])
    zoom = 1.0375 ** (scales // 2)
    assert seen[:2] == pytest.approx((300 + 20 * zoom, 200 - 12 * zoom), abs=0.6)
    assert seen[2:4] == pytest.approx([63.5 * (0.41 + 0.59 * zoom)] * 2)


@pytest.mark.parametrize("offset", [0, -20])
def test_siamfc_keeps_its_scale_against_a_slightly_better_one(offset):
    maps = [bump(height) + offset for height in (8.1, 8, 8.1)]
    assert decode(make_decoder("siamfc"), maps).w == EXPECTED.w


def test_siamfc_prefers_the_center_only_when_asked():
    decoder, maps = make_decoder("siamfc", scales=1), [bump(8) + bump(8.3, 56)]
    assert decode(decoder, maps).cx == pytest.approx(300, abs=0.5)
    assert decode(decoder, maps, centered=False).cx == pytest.approx(356, abs=1)


def test_siamrpn_prefers_the_center_and_the_expected_shape():
    decoder, maps = make_decoder("siamrpn"), np.zeros((6, 5, 25, 25), np.float32)
    maps[0] = 5
    maps[1, 2, 12, 12], maps[1, 2, 12, 22] = 7, 8  # square anchors
    maps[1, 0, 12, 2] = 8.5  # a wide one
    assert decode(decoder, [maps.reshape(30, 25, 25)]).cx == pytest.approx(300)
    assert decode(decoder, [maps.reshape(30, 25, 25)], centered=False).cx == pytest.approx(380)


@pytest.mark.parametrize(("family", "corner"), [("siamfc", (173, 72)), ("siamrpn", (172, 71))])
def test_imported_models_cut_whole_pixels_yet_move_from_the_last_box(family, corner):
    expected = Candidate(300.3, 199.8, 63.6, 63.6, 1.0)
    rounding, exact = (
        make_decoder(family, **ONE_SCALE[family], whole_pixels=choice) for choice in (True, False)
    )
    (window,) = rounding.search_windows(expected, None)
    assert (window.cx - 127.5, window.cy - 127.5, window.width, window.height) == (*corner, 255, 255)
    maps = [np.random.default_rng(0).normal(size=MAP_SHAPES[family]).astype(np.float32)]
    assert decode(rounding, maps, expected) == decode(exact, maps, expected)
    elsewhere = rounding.search_windows(expected._replace(cx=900.3), None)
    assert rounding.decode(maps, elsewhere, expected, True).cx == pytest.approx(
        decode(exact, maps, expected).cx + 600, abs=1.5
    )


@pytest.mark.parametrize("family", MAP_SHAPES)
def test_a_tracker_that_never_gives_up_ends_on_the_authors_box(family):
    backend = NoiseBackend(make_spec(family, **PUBLISHED_DEFAULTS, whole_pixels=True))
    tracker = Tracker(backend=backend, config=TrackerConfig(lost_threshold=0))
    frame = np.zeros((900, 1200, 3), np.uint8)
    tracker.init(frame, (580, 420, 40, 60))
    backend.random.seed(0)  # the authors do not search the first frame
    results = [tracker.update(frame) for _ in range(30)]
    assert results[-1] == (True, pytest.approx(AUTHORS_BOXES[family], abs=0.01))
    assert backend.templates == 1


def test_an_even_number_of_scales_is_refused():
    with pytest.raises(ModelError, match=r"odd number.*received 4"):
        make_decoder("siamfc", scales=4)
