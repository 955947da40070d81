import numpy as np
import pytest

from siamedge.runtime.decoders import decoder_for
from siamedge.runtime.decoders.base import Candidate
from siamedge.runtime.geometry import Window
from siamedge.runtime.tracking import classifier as constants
from siamedge.runtime.tracking.classifier import OnlineClassifier
from tests.tracking_support.squares import SPEC

BOX = Candidate(56, 56, 32, 32, 1.0)
UNITS = np.eye(8, dtype=np.float32)


def feature_map(embeddings):
    """Of (D, 14, 14) embeddings, in a window whose px are the frame's."""
    maps = np.concatenate([np.zeros((5, 14, 14)), embeddings]).astype(np.float32)
    return decoder_for(SPEC).features([maps], [Window(56, 56, 112, 112)])


def painted(target, background):
    embeddings = np.tile(background[:, None, None], (1, 14, 14))
    embeddings[:, 5:10, 5:10] = target[:, None, None]
    return feature_map(embeddings)


@pytest.mark.parametrize("updates", [0, 1, 6])
def test_it_is_the_ridge_regression_over_every_sample_that_it_has_seen(updates):
    random = np.random.default_rng(updates)
    windows = [feature_map(random.normal(0.5, 1, (8, 14, 14))) for _ in range(1 + updates)]
    classifier = OnlineClassifier.trained(windows[0], BOX)
    for window in windows[1:]:
        classifier.update(window, BOX)

    rate, kept = constants._LEARNING_RATE, constants._FIRST_FRAME_WEIGHT
    shares = (1 - kept) * rate * (1 - rate) ** np.arange(updates, -1, -1)
    shares[0] = 1 - shares[1:].sum()
    rows, labels = [np.sqrt(constants._RIDGE) * UNITS], [np.zeros(8)]
    for share, window in zip(shares, windows, strict=True):
        positive, negatives = window.at(BOX), window.around(BOX).T
        hardness = 1 + constants._HARD_NEGATIVE_GAIN * (negatives @ positive).clip(0)
        weights = hardness * np.sqrt(share * constants._BACKGROUND_WEIGHT / 14**2)
        rows += [np.sqrt(share) * positive[None], weights[:, None] * negatives]
        labels += [[np.sqrt(share)], np.zeros(len(negatives))]
    solution = np.linalg.lstsq(np.concatenate(rows), np.concatenate(labels), rcond=None)[0]
    solution /= solution @ (shares @ [window.at(BOX) for window in windows])

    responses = [classifier.compare(0.1 * unit)[0] for unit in UNITS]  # short, since responses stop at 1
    np.testing.assert_allclose(responses, 0.1 * solution, atol=1e-5)


def test_a_lookalike_is_told_apart_once_it_has_been_seen_nearby():
    target, lookalike = UNITS[0], 0.8 * UNITS[0] + 0.6 * UNITS[1]
    classifier = OnlineClassifier.trained(painted(target, UNITS[2]), BOX)
    assert classifier.compare(lookalike) == pytest.approx((0.8, 0.8), abs=0.02)
    for _ in range(20):
        classifier.update(painted(target, lookalike), BOX)
    assert classifier.compare(lookalike)[0] < 0.2 and classifier.compare(target)[0] > 0.95


def test_no_run_of_wrong_frames_overwrites_the_first():
    target, impostor, background = UNITS[:3]
    classifier, wrong = (
        OnlineClassifier.trained(painted(target, background), BOX),
        painted(impostor, background),
    )
    for _ in range(500):
        classifier.update(wrong, BOX)
    response, similarity = classifier.compare(target)
    assert response > 0.5 and similarity > 0.99
    assert classifier.compare(impostor)[1] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("side", [1, 32, 1000])
def test_a_box_of_any_size_has_a_unit_embedding(side):
    window, box = painted(UNITS[0], UNITS[1]), BOX._replace(w=side, h=side)
    assert np.linalg.norm(window.at(box)) == pytest.approx(1, abs=1e-5)
    assert OnlineClassifier.trained(window, box).compare(window.at(box)) == pytest.approx((1, 1), abs=1e-4)
