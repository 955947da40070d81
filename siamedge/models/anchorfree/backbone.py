"""MobileNetV3-Small without its last stage, at stride 8. Parameters have timm's names, to load its weights."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from siamedge.models.pretrained import imagenet_weights

IMAGENET_WEIGHTS = "timm/mobilenetv3_small_100.lamb_in1k"
IMAGENET_MEAN_BGR = (103.53, 116.28, 123.675)
IMAGENET_STD_BGR = (57.375, 57.12, 58.395)
# "small" is the paper's. The other has ReLU throughout and no squeeze-and-excite, for fewer GPU kernels.
Variant = Literal["small", "small_relu"]


class BlockShape(NamedTuple):
    inputs: int
    expanded: int
    outputs: int
    kernel: int
    stride: int
    squeezed: int  # 0 for no squeeze-and-excite


class TwinNorm(nn.BatchNorm2d):
    """Batch norm that keeps the template branch's statistics apart from the search branch's.

    Templates are mostly target and padding, so their statistics differ. Training normalizes each branch by its
    own, and an average of the two at run time shrinks the boxes. Each graph folds in its own, at no cost.
    """

    template_mean: Tensor
    template_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.register_buffer("template_mean", torch.zeros(channels))
        self.register_buffer("template_var", torch.ones(channels))

    def forward(self, x: Tensor, template: bool = False) -> Tensor:
        mean, var = (
            (self.template_mean, self.template_var) if template else (self.running_mean, self.running_var)
        )
        return functional.batch_norm(x, mean, var, self.weight, self.bias, self.training, momentum=0.03)


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeezed, 1)
        self.conv_expand = nn.Conv2d(squeezed, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            # A mean's gradient is written out in the other memory layout, which is slow to add. A sum's is a view.
            summary = x.sum((2, 3), keepdim=True) / x[0, 0].numel()
        else:
            summary = functional.adaptive_avg_pool2d(x, 1)
        return x * functional.hardsigmoid(self.conv_expand(functional.relu(self.conv_reduce(summary))))


class SeparableBlock(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(channels, channels, 3, 2, 1, groups=channels, bias=False)
        self.bn1 = TwinNorm(channels)
        self.se = SqueezeExcite(channels, squeezed) if squeezed else nn.Identity()
        self.conv_pw = nn.Conv2d(channels, channels, 1, bias=False)
        self.bn2 = TwinNorm(channels)

    def forward(self, x: Tensor, template: bool) -> Tensor:
        return self.bn2(self.conv_pw(self.se(self.bn1(self.conv_dw(x), template).relu_())), template)


class InvertedResidual(nn.Module):
    def __init__(self, shape: BlockShape, activation: nn.Module) -> None:
        super().__init__()
        inputs, expanded, outputs, kernel, stride, squeezed = shape
        self.conv_pw = nn.Conv2d(inputs, expanded, 1, bias=False)
        self.bn1 = TwinNorm(expanded)
        self.conv_dw = nn.Conv2d(expanded, expanded, kernel, stride, kernel // 2, groups=expanded, bias=False)
        self.bn2 = TwinNorm(expanded)
        self.se = SqueezeExcite(expanded, squeezed) if squeezed else nn.Identity()
        self.conv_pwl = nn.Conv2d(expanded, outputs, 1, bias=False)
        self.bn3 = TwinNorm(outputs)
        self.activation = activation
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor, template: bool) -> Tensor:
        y = self.activation(self.bn1(self.conv_pw(x), template))
        y = self.activation(self.bn2(self.conv_dw(y), template))
        y = self.bn3(self.conv_pwl(self.se(y)), template)
        return x + y if self.residual else y


class MobileNetV3(nn.Module):
    channels = 24 + 48

    def __init__(self, variant: Variant = "small") -> None:
        super().__init__()
        gated, relu = variant == "small", nn.ReLU(inplace=True)
        deep = nn.Hardswish() if gated else relu
        # A module would give its tensor another name than the one in users' saved INT8 ranges.
        self.activation = functional.hardswish if gated else relu

        def stage(activation: nn.Module, *shapes: tuple[int, int, int, int, int, int]) -> nn.Sequential:
            blocks = (BlockShape(*shape)._replace(squeezed=shape[-1] * gated) for shape in shapes)
            return nn.Sequential(*(InvertedResidual(block, activation) for block in blocks))

        self.conv_stem = nn.Conv2d(3, 16, 3, 2, 1, bias=False)
        self.bn1 = TwinNorm(16)
        self.blocks = nn.Sequential(
            nn.Sequential(SeparableBlock(16, 8 * gated)),
            stage(relu, (16, 72, 24, 3, 2, 0), (24, 88, 24, 3, 1, 0)),
            # On ImageNet this stage opens with stride 2.
            stage(deep, (24, 96, 40, 5, 1, 24), (40, 240, 40, 5, 1, 64), (40, 240, 40, 5, 1, 64)),
            stage(deep, (40, 120, 48, 5, 1, 32), (48, 144, 48, 5, 1, 40)),
        )

    def forward(self, x: Tensor, template: bool) -> Tensor:
        """Return shallow features, which locate edges, concatenated with deep, semantic ones."""
        x, outputs = self.activation(self.bn1(self.conv_stem(x), template)), []
        for stage in self.blocks:
            for block in stage.children():
                x = block(x, template)
            outputs.append(x)
        return torch.cat([outputs[1], outputs[3]], 1)

    def load_imagenet(self) -> None:
        weights = imagenet_weights(IMAGENET_WEIGHTS)
        weights["conv_stem.weight"] = weights["conv_stem.weight"].flip(1)  # RGB to BGR
        self.load_state_dict(
            {name: weights[name.replace("template_", "running_")] for name in self.state_dict()}
        )
