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

    def __init__(self, anchors: np.ndarray, recent: np.ndarray) -> None:
        """Each holds normal equations. `anchors` has the first frame's, then the last correction's."""
        self.anchors, self.recent = anchors, recent
        self._ridge = _RIDGE * np.eye(recent.shape[1], dtype=np.float32)
        self._solve()

    @classmethod
    def trained(cls, features: FeatureMap, target: Candidate) -> "OnlineClassifier":
        """Return a classifier for the target of a first frame."""
        equations = _normal_equations(features, target)
        return cls(np.stack([equations, equations]), equations)

    def compare(self, embedding: np.ndarray) -> tuple[float, float]:
        """Return the classifier's response, at most 1, and the cosine similarity to the nearer anchor."""
        response, *similarities = (self._directions @ embedding).tolist()
        return min(response, 1.0), max(similarities)

    def anchor(self, features: FeatureMap, target: Candidate) -> None:
        """Learn for good from a box that is known to be right. The first frame's stays too."""
        self.anchors = np.stack([self.anchors[0], _normal_equations(features, target)])
        self.recent = (self.recent + 3 * self.anchors[1]) / 4
        self._solve()

    def update(self, features: FeatureMap, target: Candidate) -> None:
        """Learn from a window in which `target` is known to be right."""
        self.recent = self.recent + _LEARNING_RATE * (_normal_equations(features, target) - self.recent)
        self._solve()

    def _solve(self) -> None:
        equations = self.recent + _FIRST_FRAME_WEIGHT * (
            (self.anchors[0] + self.anchors[1]) / 2 - self.recent
        )
        weights = np.linalg.solve(equations[:-1] + self._ridge, equations[-1])
        weights /= max(float(weights @ equations[-1]), 1e-6)  # 1 on the mean target
        self._directions = np.concatenate([weights[None], self.anchors[:, -1]])


def _normal_equations(features: FeatureMap, target: Candidate) -> np.ndarray:
    """One window's, as (D + 1, D): the matrix, and then the right-hand side."""
    positive, negatives = features.at(target), features.around(target)
    negatives = negatives * (1 + _HARD_NEGATIVE_GAIN * np.maximum(positive @ negatives, 0))
    background = negatives @ negatives.T * (_BACKGROUND_WEIGHT / features.cells.shape[1])
    return np.concatenate([background + positive[:, None] * positive, positive[None]])
