"""The paper's loss, and the one that the bundled model is trained with."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from runtime.decoders.anchorfree import DISTANCE_UNIT

_POSITIVE_RADIUS = 0.36  # of the box's width and height
_MIN_POSITIVE_RADIUS = 6.0  # px: holds at least one cell, wherever the box is


class _Cells(NamedTuple):
    """Each field is (N, cells), or (N, 2, cells) for x and y."""

    logits: Tensor
    offsets: Tensor  # from the true centre, px
    sizes: Tensor  # of the true box, px
    iou: Tensor  # of the cell's box with the true one
    giou: Tensor


def _cells(maps: Tensor, corners: Tensor, stride: int) -> _Cells:
    axis = torch.arange(maps.shape[-1], device=maps.device) * float(stride)
    points = torch.stack(torch.meshgrid(axis, axis, indexing="xy")).flatten(1)
    maps = maps.flatten(2)
    distances = DISTANCE_UNIT * maps[:, 1:].clamp(max=4).exp()
    near, far = points - distances[:, :2], points + distances[:, 2:]
    true_near, true_far = corners[:, :2, None], corners[:, 2:, None]
    sizes = (true_far - true_near).clamp(min=0)

    def area(sides: Tensor) -> Tensor:
        return sides[:, 0] * sides[:, 1]

    shared = area((torch.minimum(far, true_far) - torch.maximum(near, true_near)).clamp(min=0))
    union = area(far - near) + area(sizes) - shared + 1e-6
    hull = area(torch.maximum(far, true_far) - torch.minimum(near, true_near)) + 1e-6
    iou = shared / union
    return _Cells(maps[:, 0], points - (true_near + true_far) / 2, sizes, iou, iou - 1 + union / hull)


def quality_loss(maps: Tensor, corners: Tensor, present: Tensor, stride: int) -> Tensor:
    """Scores learn the IoU of their cell's box, and the target's cells learn to outrank all others."""
    cells = _cells(maps, corners, stride)
    radii = (_POSITIVE_RADIUS * cells.sizes).clamp(min=_MIN_POSITIVE_RADIUS)
    positive = ((cells.offsets / radii).square().sum(1) <= 1) & present[:, None]
    positives = positive.sum().clamp(min=1)

    quality = cells.iou.detach() * positive
    entropy = functional.binary_cross_entropy_with_logits(cells.logits, quality, reduction="none")
    focal = (entropy * (cells.logits.sigmoid() - quality).square()).sum() / positives
    boxes = ((1 - cells.giou) * positive).sum() / positives

    # "Absent" competes as one more cell, with logit 0, so that a score's level means as much as its rank.
    visible = positive.any(1, keepdim=True)
    logits = functional.pad(cells.logits, (0, 1))
    right = logits.masked_fill(~torch.cat([positive, ~visible], 1), -1e4)
    ranking = (logits.logsumexp(1) - right.logsumexp(1)).mean()
    return focal + 2 * boxes + 0.2 * ranking


def paper_loss(maps: Tensor, corners: Tensor, present: Tensor, stride: int) -> Tensor:
    """Cross-entropy plus IoU loss. A cell whose point lies in the box is foreground."""
    cells = _cells(maps, corners, stride)
    positive = (cells.offsets.abs() < cells.sizes / 2).all(1) & present[:, None]
    entropy = functional.binary_cross_entropy_with_logits(cells.logits, positive.float())
    return entropy + ((1 - cells.iou) * positive).sum() / positive.sum().clamp(min=1)


LOSSES = {"quality": quality_loss, "paper": paper_loss}
