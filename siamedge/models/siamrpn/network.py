"""The network of Li et al. (2019). Its maps are two logits and four offsets, each for five anchors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from siamedge.models.layers import conv_bn, depthwise_xcorr
from siamedge.models.network import SiameseNetwork
from siamedge.runtime.crop_spec import CropSpec
from siamedge.runtime.decoders.published import PUBLISHED_DEFAULTS
from siamedge.runtime.decoders.siamrpn import ANCHOR_SIZES

from .backbones import BACKBONES, Backbone
from .loss import proposal_loss

_TEMPLATE_CENTER = slice(4, 11)  # 7 of a padded backbone's 15 cells


class Branch(nn.Module):
    """Scores or offsets, from one level."""

    def __init__(self, channels: int, outputs: int) -> None:
        super().__init__()

        def unpadded(kernel: int) -> list[nn.Module]:
            convolution = nn.Conv2d(channels, channels, kernel, bias=False)
            return [convolution, nn.BatchNorm2d(channels), nn.ReLU(inplace=True)]

        self.to_kernels = nn.Sequential(*unpadded(3))
        self.to_features = nn.Sequential(*unpadded(3))
        self.head = nn.Sequential(*unpadded(1), nn.Conv2d(channels, outputs, 1))

    def forward(self, level: Tensor, kernels: Tensor) -> Tensor:
        return self.head(depthwise_xcorr(self.to_features(level), kernels))


class Aggregate(nn.Module):
    """A branch for each level, summed with learned weights."""

    def __init__(self, channels: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(Branch(count, outputs) for count in channels)
        self.shares = nn.Parameter(torch.zeros(len(channels)))  # logits

    def embed(self, levels: Sequence[Tensor]) -> list[Tensor]:
        return [branch.to_kernels(level) for branch, level in zip(self.branches, levels, strict=True)]  # type: ignore[operator]

    def forward(self, levels: Sequence[Tensor], kernels: Sequence[Tensor]) -> Tensor:
        shares = self.shares.softmax(0)
        first, *rest = (shares[i] * branch(levels[i], kernels[i]) for i, branch in enumerate(self.branches))
        return sum(rest, first)


class SiamRPNNetwork(SiameseNetwork):
    family = "siamrpn"
    backbone: Backbone

    def __init__(
        self,
        backbone: str = "resnet50",
        width: float = 1.0,
        search_size: int = 255,
        necks: Sequence[int] = (256, 256, 256),
    ) -> None:
        """`width` multiplies every layer's channels. `necks` are those of the three levels; AlexNet has none."""
        super().__init__()
        if backbone not in BACKBONES or not width > 0 or search_size < 143 or (search_size - 127) % 16:
            raise ValueError(
                f"backbone must be one of {', '.join(BACKBONES)}, width above 0, and search_size 127 plus a "
                f"multiple of 16; received {backbone!r}, {width}, {search_size}"
            )
        if len(necks) != 3 or min(necks) < 1:
            raise ValueError(f"necks must be three channel counts; received {necks}")
        self.options = {"backbone": backbone, "width": width, "search_size": search_size, "necks": [*necks]}
        self.crop_spec = CropSpec(127, search_size)
        self.settings = dict(PUBLISHED_DEFAULTS)
        self.backbone = BACKBONES[backbone](width)
        depths, padded = self.backbone.channels, self.backbone.padded
        self._channels = [max(round(count * width), 1) for count in necks] if padded else [*depths]
        self.necks = nn.ModuleList(
            conv_bn(depth, count) if padded else nn.Identity()
            for depth, count in zip(depths, self._channels, strict=True)
        )
        self.scores = Aggregate(self._channels, 2 * len(ANCHOR_SIZES))
        self.offsets = Aggregate(self._channels, 4 * len(ANCHOR_SIZES))

    def load_imagenet(self) -> None:
        self.backbone.load_imagenet()

    def _levels(self, images: Tensor, center_only: bool) -> list[Tensor]:
        levels = self.backbone(images.float().permute(0, 3, 1, 2))
        if center_only:
            levels = [level[:, :, _TEMPLATE_CENTER, _TEMPLATE_CENTER] for level in levels]
        return [neck(level) for neck, level in zip(self.necks, levels, strict=True)]

    def embed(self, templates: Tensor) -> Tensor:
        levels = self._levels(templates, center_only=self.backbone.padded)
        return torch.cat([*self.scores.embed(levels), *self.offsets.embed(levels)], 1)

    def search(self, images: Tensor, kernels: Tensor) -> Tensor:
        levels, parts = self._levels(images, center_only=False), kernels.split(2 * self._channels, 1)
        return torch.cat(
            [self.scores(levels, parts[: len(levels)]), self.offsets(levels, parts[len(levels) :])], 1
        )

    def loss(self, maps: Tensor, corners: Tensor, present: Tensor) -> Tensor:
        return proposal_loss(maps, corners, present, self.stride, self.crop_spec.search_size)
