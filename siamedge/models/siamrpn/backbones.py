"""Backbones at stride 8. Each takes BGR from 0 to 255, and gives a list of levels, shallow to deep."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from siamedge.models.pretrained import imagenet_weights
from siamedge.models.siamfc.alexnet import AlexNet

_IMAGENET_MEAN_BGR = (103.53, 116.28, 123.675)
_IMAGENET_STD_BGR = (57.375, 57.12, 58.395)


class Backbone(nn.Module):
    channels: Sequence[int]  # of each level
    padded = True  # its levels need a neck, and a template's rim is spoilt by the padding

    def load_imagenet(self) -> None:
        raise ValueError('only the resnet50 backbone has ImageNet weights; set start = "random"')


def _convolution(
    inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Conv2d:
    """Strided layers are unpadded, which takes 127 px to 15 cells and 255 px to 31, centered on the crop."""
    padding = dilation * (kernel // 2) if stride == 1 else 0
    return nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)


class OneLevelAlexNet(Backbone):
    padded = False

    def __init__(self, width: float) -> None:
        super().__init__()
        self.layers = AlexNet(width, grouped=False, normalize_last=True)
        self.channels = [self.layers.channels]

    def forward(self, x: Tensor) -> list[Tensor]:
        return [self.layers(x)]


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, narrow: int, stride: int, dilation: int, shortcut_kernel: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(inputs, narrow, 1), nn.BatchNorm2d(narrow)
        self.conv2, self.bn2 = _convolution(narrow, narrow, 3, stride, dilation), nn.BatchNorm2d(narrow)
        self.conv3, self.bn3 = _convolution(narrow, 4 * narrow, 1), nn.BatchNorm2d(4 * narrow)
        self.downsample = nn.Sequential()
        if inputs != 4 * narrow:
            self.downsample.append(_convolution(inputs, 4 * narrow, shortcut_kernel, stride, dilation))
            self.downsample.append(nn.BatchNorm2d(4 * narrow))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu_()


class ResNet50(Backbone):
    """Parameters have timm's names, to load its weights."""

    IMAGENET_WEIGHTS = "timm/resnet50.a1_in1k"

    def __init__(self, width: float) -> None:
        super().__init__()
        base = max(round(64 * width), 1)
        self.conv1, self.bn1 = _convolution(3, base, 7, stride=2), nn.BatchNorm2d(base)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.layer1 = self._stage(base, base, blocks=3, shortcut_kernel=1)
        self.layer2 = self._stage(4 * base, 2 * base, blocks=4, stride=2)
        self.layer3 = self._stage(8 * base, 4 * base, blocks=6, dilation=2)
        self.layer4 = self._stage(16 * base, 8 * base, blocks=3, dilation=4)
        self.channels = [8 * base, 16 * base, 32 * base]

    @staticmethod
    def _stage(
        inputs: int, narrow: int, blocks: int, stride: int = 1, dilation: int = 1, shortcut_kernel: int = 3
    ) -> nn.Sequential:
        first = _Bottleneck(inputs, narrow, stride, max(dilation // 2, 1), shortcut_kernel)
        return nn.Sequential(
            first, *(_Bottleneck(4 * narrow, narrow, 1, dilation, 1) for _ in range(blocks - 1))
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        shallow = self.layer2(self.layer1(self.pool(self.bn1(self.conv1(x)).relu_())))
        middle = self.layer3(shallow)
        return [shallow, middle, self.layer4(middle)]

    def load_imagenet(self) -> None:
        if self.conv1.out_channels != 64:
            raise ValueError('ImageNet weights need width = 1; set start = "random"')
        weights = imagenet_weights(self.IMAGENET_WEIGHTS)
        # The stem is unpadded, so color order and normalization fold into it exactly.
        mean, deviation = torch.tensor([_IMAGENET_MEAN_BGR, _IMAGENET_STD_BGR])[..., None, None]
        weights["conv1.weight"] = weights["conv1.weight"].flip(1) / deviation
        weights["bn1.running_mean"] += (weights["conv1.weight"] * mean).sum((1, 2, 3))
        for stage in (2, 3, 4):
            name = f"layer{stage}.0.downsample.0.weight"
            weights[name] = nn.functional.pad(weights[name], (1, 1, 1, 1))  # 1x1 there, 3x3 here
        self.load_state_dict({name: weights[name] for name in self.state_dict()})


def _activated(convolution: nn.Conv2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU6(inplace=True)]


class _InvertedResidual(nn.Module):
    def __init__(self, inputs: int, wide: int, outputs: int, stride: int, dilation: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(
            *_activated(_convolution(inputs, wide, 1)),
            *_activated(_convolution(wide, wide, 3, stride, dilation, groups=wide)),
            _convolution(wide, outputs, 1),
            nn.BatchNorm2d(outputs),
        )
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.residual else self.conv(x)


class MobileNetV2(Backbone):
    """At `width` 1 it is 1.4 times as wide as the usual MobileNetV2, as SiamRPN++ was published."""

    # Expansion, channels, the first block's stride, and each block's dilation.
    _STAGES = (
        (1, 16, 1, (1,)),
        (6, 24, 2, (1, 1)),
        (6, 32, 2, (1, 1, 1)),
        (6, 64, 1, (1, 2, 2, 2)),
        (6, 96, 1, (2, 2, 2)),
        (6, 160, 1, (2, 4, 4)),
        (6, 320, 1, (4,)),
    )
    _LEVELS = (3, 5, 7)

    def __init__(self, width: float) -> None:
        super().__init__()
        widths = [max(int(channels * 1.4 * width), 1) for channels in (32, *(row[1] for row in self._STAGES))]
        self.layer0 = nn.Sequential(*_activated(_convolution(3, widths[0], 3, stride=2)))
        for number, (expansion, _, stride, dilations) in enumerate(self._STAGES, 1):
            stage, inputs, outputs = nn.Sequential(), widths[number - 1], widths[number]
            for dilation in dilations:
                stage.append(_InvertedResidual(inputs, expansion * inputs, outputs, stride, dilation))
                inputs, stride = outputs, 1
            self.add_module(f"layer{number}", stage)
        self.channels = [widths[number] for number in self._LEVELS]

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = [x := stage(x) for stage in self.children()]
        return [outputs[number] for number in self._LEVELS]


BACKBONES = {"resnet50": ResNet50, "mobilenetv2": MobileNetV2, "alexnet": OneLevelAlexNet}
