"""What training and export ask of every family's network."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn

from siamedge.runtime.crop_spec import CropSpec


class SiameseNetwork(nn.Module, ABC):
    """Stateless: the tracker owns the target. Images are (N, size, size, 3) uint8 BGR crops."""

    family: ClassVar[str]
    stride: ClassVar[int] = 8
    is_fused = False  # whether export merges layers, for fewer GPU kernels
    backbone: nn.Module
    crop_spec: CropSpec
    options: dict[str, Any]  # the constructor's arguments
    settings: dict[str, Any]  # the exported model's defaults for `TrackerConfig`
    stored_settings: dict[str, Any] | None = None  # as its checkpoint held them, before migration

    @abstractmethod
    def embed(self, templates: Tensor) -> Tensor:
        """Run the template branch on z, and return (N, C, k, k) correlation kernels."""

    @abstractmethod
    def search(self, images: Tensor, kernels: Tensor) -> Tensor:
        """Run the search branch on x with the kernels, and return (N, M, S, S) maps."""

    @abstractmethod
    def loss(self, maps: Tensor, corners: Tensor, present: Tensor) -> Tensor:
        """Return the loss. `corners` is (N, 4) left, top, right, bottom in the search crop, valid where `present`."""

    def load_imagenet(self) -> None:
        """Start the backbone from ImageNet weights, if the family has any."""

    def forward(self, templates: Tensor, images: Tensor) -> Tensor:
        return self.search(images, self.embed(templates))
