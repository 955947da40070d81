"""The network of Bertinetto et al. (2016). Its map is one logit for each cell."""

import torch
from torch import Tensor, nn

from siamedge.models.layers import depthwise_xcorr
from siamedge.models.network import SiameseNetwork
from siamedge.runtime.crop_spec import CropSpec
from siamedge.runtime.decoders.published import PUBLISHED_DEFAULTS

from .alexnet import AlexNet
from .loss import response_loss

_GAIN = 0.001 * 256  # the published factor on a sum over 256 channels, as a factor on their mean


class SiamFCNetwork(SiameseNetwork):
    family = "siamfc"

    def __init__(self, width: float = 1.0) -> None:
        """`width` multiplies every layer's channels."""
        super().__init__()
        self.options = {"width": width}
        self.crop_spec = CropSpec(127, 255)
        self.settings = dict(PUBLISHED_DEFAULTS)
        self.backbone = AlexNet(width, grouped=True, normalize_last=False, epsilon=1e-6)
        self.bias = nn.Parameter(torch.zeros(1))

    def embed(self, templates: Tensor) -> Tensor:
        return self.backbone(templates.float().permute(0, 3, 1, 2))

    def search(self, images: Tensor, kernels: Tensor) -> Tensor:
        return depthwise_xcorr(self.embed(images), kernels).mean(1, keepdim=True) * _GAIN + self.bias

    def loss(self, maps: Tensor, corners: Tensor, present: Tensor) -> Tensor:
        return response_loss(maps, corners, present, self.stride, self.crop_spec.search_size)
