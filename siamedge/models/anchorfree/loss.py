"""The paper's loss, and the one that the bundled model is trained with."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from siamedge.runtime.decoders.anchorfree import DISTANCE_UNIT

_POSITIVE_RADIUS = 0.36  # of the box's width and height
_MIN_POSITIVE_RADIUS = 6.0  # px: holds at least one cell, wherever the box is
_COSINE_SCALE = 12.0  # logits for each unit of cosine similarity
_COSINE_BOUNDARY = 0.55  # between the target and anything else


class _Cells(NamedTuple):
    """Each field is (N, cells), or (N, 2, cells) for x and y."""

    logits: Tensor
    offsets: Tensor  # from the true center, px
    sizes: Tensor  # of the true box, px
    iou: Tensor  # of the cell's box with the true one
    giou: Tensor


def _points(maps: Tensor, stride: int) -> Tensor:
    axis = torch.arange(maps.shape[-1], device=maps.device) * float(stride)
    return torch.stack(torch.meshgrid(axis, axis, indexing="xy")).flatten(1)


def _central(offsets: Tensor, sizes: Tensor, radius: float = _POSITIVE_RADIUS) -> Tensor:
    return (offsets / (radius * sizes).clamp(min=_MIN_POSITIVE_RADIUS)).square().sum(1) <= 1


def _cells(maps: Tensor, corners: Tensor, stride: int) -> _Cells:
    points, maps = _points(maps, stride), maps.flatten(2)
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
    positive = _central(cells.offsets, cells.sizes) & present[:, None]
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


def embedding_loss(cells: Tensor, targets: Tensor, corners: Tensor, present: Tensor, stride: int) -> Tensor:
    """InfoNCE between (N, D) templates and (N, D, S, S) cells, in a pair's own crop and across the batch.

    A fixed similarity competes too, so that the level of a similarity says whether the target is there at all.
    """
    near, far = corners[:, :2, None], corners[:, 2:, None]
    offsets, sizes = _points(cells, stride) - (near + far) / 2, (far - near).clamp(min=0)
    positive = _central(offsets, sizes, 0.25) & present[:, None]
    on_target = _central(offsets, sizes, 0.55) & present[:, None]  # its rim is neither right nor wrong

    units = functional.normalize(cells.flatten(2), dim=1)
    logits = torch.einsum("nd,mdc->nmc", functional.normalize(targets, dim=1), units)
    logits = _COSINE_SCALE * (logits - _COSINE_BOUNDARY)
    own = logits.diagonal().T
    around = own.masked_fill(on_target, -1e4).logsumexp(1, keepdim=True)
    same_pair = torch.eye(len(logits), dtype=torch.bool, device=logits.device)
    elsewhere = logits.logsumexp(2).masked_fill(same_pair, -1e4).logsumexp(1, keepdim=True)
    rivals = torch.logaddexp(around, elsewhere - math.log(len(logits)))

    missed = functional.softplus(functional.softplus(rivals) - own)
    missed = (missed * positive).sum(1) / positive.sum(1).clamp(min=1)
    return (missed + 0.5 * functional.softplus(rivals[:, 0])).mean()


LOSSES = {"quality": quality_loss, "paper": paper_loss}
