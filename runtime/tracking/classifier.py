"""An online classifier that tells one target from its own surroundings, in the manner of ATOM and DiMP."""

import numpy as np

from ..decoders.base import Candidate
from ..decoders.features import FeatureMap

_LEARNING_RATE = 0.08
_FIRST_FRAME_WEIGHT = 0.3  # never decays, so that no run of wrong frames can overwrite the target
_BACKGROUND_WEIGHT = 4.0  # of a whole window's cells, beside 1 for the target
_HARD_NEGATIVE_GAIN = 3.0  # a cell counts for more, the more it is like the target
_RIDGE = 0.1


class OnlineClassifier:
    """Ridge regression on the network's embeddings, toward 1 on the target and 0 around it."""

    def __init__(self, features: FeatureMap, target: Candidate) -> None:
        self._first_embedding = features.at(target)
        self._first = self._recent = _normal_equations(features, target)
        self._ridge = _RIDGE * np.eye(len(self._first_embedding), dtype=np.float32)
        self._solve()

    def compare(self, embedding: np.ndarray) -> tuple[float, float]:
        """Return the classifier's response, at most 1, and the cosine similarity to the first frame's target."""
        return min(float(self._weights @ embedding), 1.0), float(self._first_embedding @ embedding)

    def update(self, features: FeatureMap, target: Candidate) -> None:
        """Learn from a window in which `target` is known to be right."""
        self._recent = self._recent + _LEARNING_RATE * (_normal_equations(features, target) - self._recent)
        self._solve()

    def _solve(self) -> None:
        equations = self._recent + _FIRST_FRAME_WEIGHT * (self._first - self._recent)
        weights = np.linalg.solve(equations[:-1] + self._ridge, equations[-1])
        self._weights = weights / max(float(weights @ equations[-1]), 1e-6)  # 1 on the mean target


def _normal_equations(features: FeatureMap, target: Candidate) -> np.ndarray:
    """One window's, as (D + 1, D): the matrix, and then the right-hand side."""
    positive, negatives = features.at(target), features.around(target)
    negatives = negatives * (1 + _HARD_NEGATIVE_GAIN * np.maximum(positive @ negatives, 0))
    background = negatives @ negatives.T * (_BACKGROUND_WEIGHT / features.cells.shape[1])
    return np.concatenate([background + positive[:, None] * positive, positive[None]])
