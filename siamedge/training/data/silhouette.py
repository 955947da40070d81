"""A rough mask for a crop of a standing person, so that re-identification sets can be pasted into scenes."""

from functools import cache

import cv2
import numpy as np

PERSON_SIZE = (44, 104)  # px: width and height, at a pedestrian's usual aspect
_BINS = 10  # a channel


def person_mask(pixels: np.ndarray) -> np.ndarray:
    """A uint8 mask of a BGR crop of `PERSON_SIZE`: a body-shaped prior, refined by color histograms."""
    cells = np.ravel_multi_index((pixels.astype(int) * _BINS // 256).transpose(2, 0, 1), (_BINS,) * 3)
    belief = prior = _prior()
    for _ in range(2):
        inside, outside = (
            (np.bincount(cells.ravel(), weights.ravel(), _BINS**3)[cells] + 0.5) / weights.sum()
            for weights in (belief**2, (1 - belief) ** 2)
        )
        belief = cv2.GaussianBlur(prior * inside / (prior * inside + (1 - prior) * outside), (0, 0), 1.2)
    return (belief > 0.45).astype(np.uint8)


@cache
def _prior() -> np.ndarray:
    width, height = PERSON_SIZE
    # Half the body's width, from the crown to the feet, as shares of the crop.
    reach = np.interp(
        np.linspace(0, 1, height),
        (0, 0.05, 0.14, 0.22, 0.5, 0.62, 0.93, 1),
        (0, 0.14, 0.15, 0.33, 0.35, 0.27, 0.22, 0.05),
    )
    return 0.01 + 0.98 / (1 + np.exp((np.abs(np.linspace(-0.5, 0.5, width)) - reach[:, None]) / 0.05))
