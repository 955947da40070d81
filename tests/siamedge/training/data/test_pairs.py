from dataclasses import replace
from random import Random

import cv2
import numpy as np
import pytest

from siamedge.runtime.crop_spec import CropSpec
from siamedge.runtime.geometry import iou
from siamedge.training.data.overlays import random_overlay
from siamedge.training.data.pairs import AugmentConfig, PairMaker
from siamedge.training.data.pool import ObjectPool
from siamedge.training.data.sources import Source

CROP_SPEC = CropSpec(64, 128, aspect_power=0.25, min_side=32)
CLEAN = AugmentConfig(parts=0, regions=0, tiny=0, absent=0, occluded=0, lookalikes=0, gray=0, degraded=0)
CLEAN = replace(CLEAN, overlaid=0, at_edge=0)


@pytest.fixture
def pool(tmp_path):
    """White ellipses on black, with masks, beside plain black pictures that serve as backgrounds."""
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for index, radii in enumerate([(16, 30), (28, 14), (20, 20)]):
        mask = cv2.ellipse(np.zeros((400, 400), np.uint8), (40 + index, 45), radii, 0, 0, 360, 255, -1)
        for folder in ("images", "masks"):
            cv2.imwrite(str(tmp_path / folder / f"{index}.png"), mask)
    return ObjectPool([Source("masks", str(tmp_path / "images"), str(tmp_path / "masks"))])


@pytest.mark.parametrize("composed", [0, 1])
def test_the_label_is_where_the_object_is(pool, composed):
    maker, errors, overlaps = PairMaker(pool, CROP_SPEC, replace(CLEAN, composed=composed)), [], []
    for seed in range(80):
        _, search, corners, _ = maker.make(seed)
        gray = search.sum(2)
        x, y, w, h = cv2.boundingRect((gray > (gray.min() + gray.max()) / 2).view(np.uint8))
        errors.append(np.array([x + w / 2, y + h / 2]) - (corners[:2] + corners[2:]) / 2)
        overlaps.append(iou((x, y, w, h), [*corners[:2], *(corners[2:] - corners[:2])]))
    assert np.median(overlaps) > 0.85
    assert np.abs(np.median(errors, axis=0)).max() < 0.35


def test_misjudged_pairs_show_the_target_further_out_and_more_distorted(pool):
    def extremes(share):
        maker = PairMaker(pool, CROP_SPEC, replace(CLEAN, misjudged=share, pose=0, turned=0, composed=0))
        corners = np.array([maker.make(seed).corners for seed in range(150)])
        centers, sizes = (corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]
        return np.abs(centers / CROP_SPEC.search_size - 0.5).max(), np.log(sizes[:, 0] / sizes[:, 1]).std()

    (usual_shift, usual_distortion), (shift, distortion) = extremes(0), extremes(1)
    assert usual_shift <= CLEAN.shift < 0.4 < shift < 0.5
    assert distortion > 2 * usual_distortion


def test_pairs_are_seeded_and_well_formed(pool):
    maker = PairMaker(pool, CROP_SPEC, AugmentConfig())
    pairs = [maker.make(seed) for seed in range(400)]
    assert all(np.array_equal(a, b) for a, b in zip(pairs[7], maker.make(7), strict=True))
    assert {(pair.template.shape, pair.search.shape) for pair in pairs} == {((64, 64, 3), (128, 128, 3))}
    corners = np.array([pair.corners for pair in pairs])
    assert np.isfinite(corners).all() and (corners[:, 2:] > corners[:, :2]).all()
    assert np.mean([not pair.present for pair in pairs]) == pytest.approx(AugmentConfig().absent, abs=0.05)


def unfilmed(monkeypatch, pool, count=60, **options):
    """Pairs that no camera has changed, so that the object is white."""
    monkeypatch.setattr("siamedge.training.data.pairs.Camera.shoot", lambda _, scene, *__: scene.copy())
    maker = PairMaker(pool, CROP_SPEC, replace(CLEAN, composed=0, misjudged=0, **options))
    return [maker.make(seed) for seed in range(count)]


def white_share(pair):
    left, top, right, bottom = pair.corners.round().astype(int).clip(0, CROP_SPEC.search_size - 1)
    return (pair.search[top : bottom + 1, left : right + 1] > 200).mean()


def test_a_hidden_target_is_covered_and_labeled_absent(pool, monkeypatch):
    covered, hide = [], PairMaker._hide
    monkeypatch.setattr(PairMaker, "_hide", lambda maker, view: (covered.append(view.box), hide(maker, view)))
    pairs = unfilmed(monkeypatch, pool, absent=1)
    tops = [np.float32(box[1]) for box in covered]
    hidden = [pair for pair in pairs if pair.corners[1] in tops]
    assert len(hidden) > 10 and not any(pair.present for pair in pairs)
    assert np.median([white_share(pair) for pair in hidden]) < 0.05


def test_at_the_frames_edge_the_label_is_the_part_in_view(pool, monkeypatch):
    pairs = unfilmed(monkeypatch, pool, at_edge=1)
    shown = [pair for pair in pairs if pair.present]
    assert 30 < len(shown) < 55 and np.quantile([white_share(pair) for pair in shown], 0.1) > 0.5

    def area(some):
        return np.mean([np.prod(pair.corners[2:] - pair.corners[:2]) for pair in some])

    assert area(pair for pair in pairs if not pair.present) < 0.3 * area(shown)
    assert area(shown) < 0.95 * area(unfilmed(monkeypatch, pool))


def test_an_overlay_is_on_the_templates_target_and_need_not_follow_it(pool, monkeypatch):
    def dot(crop, x, y):
        crop[round(y), round(x)] = 1, 2, 3

    def places(crops):
        return np.array([np.argwhere((crop == (1, 2, 3)).all(2))[0, ::-1] for crop in crops])

    monkeypatch.setattr("siamedge.training.data.pairs.random_overlay", lambda _: dot)
    templates, searches, corners, present = zip(*unfilmed(monkeypatch, pool, overlaid=1), strict=True)
    assert all(present) and np.abs(places(templates) - 32).max() < 9
    assert (places(searches) - np.reshape(corners, (-1, 2, 2)).mean(1)).std() > 15


@pytest.mark.parametrize("seed", range(8))
def test_an_overlay_looks_the_same_wherever_it_is_drawn(seed):
    draw, (here, there) = random_overlay(Random(seed)), np.full((2, 200, 200, 3), 128, np.uint8)
    draw(here, 90, 90)
    draw(there, 110, 100)
    assert (here != 128).any() and np.array_equal(np.roll(here, (10, 20), (0, 1)), there)
