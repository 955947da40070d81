"""SiamFC's logistic loss."""

import torch
from torch import Tensor
from torch.nn import functional

from siamedge.runtime.decoders.siamfc import POSITIVE_RADIUS


def balanced_logistic(logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """The mean logistic loss, with the few positives weighing as much as all the negatives."""
    misses = masked_mean(functional.softplus(-logits), positive)
    return (misses + masked_mean(functional.softplus(logits), negative)) / 2


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of the values under the mask, or 0 if it is empty."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def response_loss(maps: Tensor, corners: Tensor, present: Tensor, stride: int, search_size: int) -> Tensor:
    """Return SiamFC's logistic loss. Cells near the target's center are positive, and all others negative."""
    side = maps.shape[-1]
    axis = (torch.arange(side, device=maps.device) - (side - 1) / 2) * stride + search_size / 2
    x, y = ((corners[:, :2] + corners[:, 2:]) / 2).T[..., None, None]
    positive = (torch.hypot(axis - x, axis[:, None] - y) <= POSITIVE_RADIUS) & present[:, None, None]
    return balanced_logistic(maps[:, 0], positive, ~positive)
