"""The network of Ding et al. (2023). Its maps are a logit and the logs of four distances, for each cell."""

from typing import Literal, get_args

import torch
from torch import Tensor, nn

from siamedge.models.layers import conv_bn, depthwise_xcorr
from siamedge.models.network import SiameseNetwork
from siamedge.runtime.config import TrackerConfig
from siamedge.runtime.crop_spec import CropSpec

from .backbone import IMAGENET_MEAN_BGR, IMAGENET_STD_BGR, MobileNetV3, TwinNorm, Variant
from .loss import LOSSES, embedding_loss

_KERNEL_SIDE = 5
_EMBEDDING_WEIGHT = 0.2  # in the loss


class CascadeStage(nn.Module):
    """Correlate, put the response beside the features, and return to the features' width."""

    def __init__(self, width: int, keeps_features: bool) -> None:
        super().__init__()
        self.normalise = nn.BatchNorm2d(width)  # spelled as in the keys of saved checkpoints
        self.fuse = conv_bn(width * (1 + keeps_features), width)
        self.keeps_features = keeps_features

    def forward(self, features: Tensor, kernels: Tensor) -> Tensor:
        norm, pad = self.normalise, _KERNEL_SIDE // 2
        if norm.training:
            response = norm(depthwise_xcorr(features, kernels, pad))
        else:
            # Exporters fold a batch norm only into constant weights, so here it is folded into the kernels.
            assert norm.running_mean is not None and norm.running_var is not None
            scale = norm.weight / (norm.running_var + norm.eps).sqrt()
            shift = norm.bias - norm.running_mean * scale
            response = depthwise_xcorr(features, kernels * scale.view(1, -1, 1, 1), pad) + shift.view(
                1, -1, 1, 1
            )
        return self.fuse(torch.cat([features, response], 1) if self.keeps_features else response).relu()


class TowerBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.spatial = conv_bn(width, width, 5, groups=width)
        self.mix = conv_bn(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.mix(self.spatial(x).relu_())).relu_()


class EmbeddingHead(nn.Module):
    """For each cell, a vector that identifies the object there. It does not depend on the template."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(width, width, 5, padding=2, groups=width, bias=False)
        self.norm = TwinNorm(width)
        self.project = nn.Conv2d(width, outputs, 1)

    def forward(self, features: Tensor, template: bool) -> Tensor:
        return self.project(self.norm(self.spatial(features), template).relu_())


class AnchorFreeNetwork(SiameseNetwork):
    family = "anchorfree"
    backbone: MobileNetV3
    mean: Tensor
    gain: Tensor

    def __init__(
        self,
        cascade: int = 2,  # 0 gives one plain correlation, with no search features beside it
        width: int = 64,
        tower: int = 3,
        search_size: int = 112,  # px; a frame's time is in proportion to its square
        aspect_power: float = 0.25,
        min_side: float = 32.0,
        loss: Literal["quality", "paper"] = "quality",
        backbone: Variant = "small",
        embedding: int = 0,  # channels of identity features, which follow the other maps
    ) -> None:
        super().__init__()
        if loss not in LOSSES or cascade < 0:
            raise ValueError(
                f"loss must be one of {', '.join(LOSSES)}, and cascade 0 or more; received {loss!r}, {cascade}"
            )
        if search_size not in range(80, 513, 16):
            raise ValueError(f"search_size must be a multiple of 16, from 80 to 512; received {search_size}")
        if backbone not in get_args(Variant):
            raise ValueError(f"backbone must be one of {', '.join(get_args(Variant))}; received {backbone!r}")
        self.options = {
            "cascade": cascade,
            "width": width,
            "tower": tower,
            "search_size": search_size,
            "aspect_power": aspect_power,
            "min_side": min_side,
            "loss": loss,
            "backbone": backbone,
            "embedding": embedding,
        }
        self.crop_spec = CropSpec(64, search_size, aspect_power=aspect_power, min_side=min_side)
        self.settings = TrackerConfig(aspect_power=aspect_power, min_side=min_side).settings_of(self.family)
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN_BGR).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(IMAGENET_STD_BGR).view(1, 3, 1, 1), persistent=False)
        self.backbone = MobileNetV3(backbone)
        # Fusing renames layers, and the INT8 ranges that users measured on "small" name the unfused ones.
        self.is_fused = backbone != "small"
        self.neck = nn.Conv2d(MobileNetV3.channels, width, 1, bias=False)
        self.neck_norm = TwinNorm(width)
        self.stages = nn.ModuleList(CascadeStage(width, cascade > 0) for _ in range(max(cascade, 1)))
        self.to_kernels = conv_bn(width, width * len(self.stages))
        self.tower = nn.Sequential(*(TowerBlock(width) for _ in range(tower)))
        self.head = nn.Conv2d(width, 5, 1)
        self.embedding = EmbeddingHead(width, embedding) if embedding else None
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(torch.tensor([-3.5, 0, 0, 0, 0]))  # few cells are the target

    def load_imagenet(self) -> None:
        self.backbone.load_imagenet()

    def _features(self, images: Tensor, template: bool) -> Tensor:
        normalized = (images.float().permute(0, 3, 1, 2) - self.mean) * self.gain
        return self.neck_norm(self.neck(self.backbone(normalized, template)), template)

    def _kernels(self, features: Tensor) -> Tensor:
        # Cell i sits at pixel 8i, so cells 2 to 6 are centered on the 64 px template.
        return self.to_kernels(features[:, :, 2:7, 2:7])

    def embed(self, templates: Tensor) -> Tensor:
        return self._kernels(self._features(templates, template=True))

    def search(self, images: Tensor, kernels: Tensor) -> Tensor:
        fused = features = self._features(images, template=False)
        for stage, stage_kernels in zip(self.stages, kernels.split(self.options["width"], 1), strict=True):
            fused = stage(fused, stage_kernels)
        maps = self.head(self.tower(fused))
        return torch.cat([maps, self.embedding(features, False)], 1) if self.embedding else maps

    def forward(self, templates: Tensor, images: Tensor) -> Tensor:
        """The maps, then for the loss the embedding of the template's center, repeated at every cell."""
        features = self._features(templates, template=True)
        maps = self.search(images, self._kernels(features))
        if not self.embedding:
            return maps
        target = self.embedding(features, True)[:, :, 4:5, 4:5]
        return torch.cat([maps, target.expand(-1, -1, *maps.shape[2:])], 1)

    def loss(self, maps: Tensor, corners: Tensor, present: Tensor) -> Tensor:
        loss = LOSSES[self.options["loss"]](maps[:, :5], corners, present, self.stride)
        if not self.embedding:
            return loss
        cells, targets = maps[:, 5:].chunk(2, 1)
        identity = embedding_loss(cells, targets[:, :, 0, 0], corners, present, self.stride)
        return loss + _EMBEDDING_WEIGHT * identity
