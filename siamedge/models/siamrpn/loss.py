"""SiamRPN++'s loss: cross-entropy on anchors, plus smooth L1 on the positive ones' offsets."""

import torch
from torch import Tensor
from torch.nn import functional

from siamedge.models.siamfc.loss import balanced_logistic, masked_mean
from siamedge.runtime.decoders.siamrpn import anchor_boxes

_POSITIVE_IOU, _NEGATIVE_IOU = 0.6, 0.3
_BOX_WEIGHT = 1.2


def proposal_loss(maps: Tensor, corners: Tensor, present: Tensor, stride: int, search_size: int) -> Tensor:
    anchors = torch.from_numpy(anchor_boxes(maps.shape[-1], stride)).to(maps.device)
    anchor_centers, anchor_sizes = anchors[:2] + search_size / 2, anchors[2:]
    near, far = corners[:, :2, None], corners[:, 2:, None]
    centers, sizes = (near + far) / 2, (far - near).clamp(min=1)

    reach = anchor_sizes / 2
    sides = torch.minimum(far, anchor_centers + reach) - torch.maximum(near, anchor_centers - reach)
    shared = sides.clamp(min=0).prod(1)
    iou = shared / (sizes.prod(1) + anchor_sizes.prod(0) - shared) * present[:, None]  # (N, anchors)
    # A box that suits no anchor well still teaches its best ones.
    positive = iou >= iou.amax(1, keepdim=True).clamp(_NEGATIVE_IOU, _POSITIVE_IOU)

    values = maps.reshape(len(maps), 6, -1)
    offsets = torch.cat([(centers - anchor_centers) / anchor_sizes, (sizes / anchor_sizes).log()], 1)
    errors = functional.smooth_l1_loss(values[:, 2:], offsets, reduction="none", beta=1 / 9).sum(1)
    scores = balanced_logistic(values[:, 1] - values[:, 0], positive, iou < _NEGATIVE_IOU)
    return scores + _BOX_WEIGHT * masked_mean(errors, positive)
