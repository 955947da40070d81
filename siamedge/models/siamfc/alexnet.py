"""SiamFC's five unpadded convolutions, at stride 8. SiamRPN uses them too, without the groups."""

from torch import nn

# Channels, kernel, stride, whether the layer may be split in two groups, and whether it is pooled.
_LAYERS = (
    (96, 11, 2, False, True),
    (256, 5, 1, True, True),
    (384, 3, 1, False, False),
    (384, 3, 1, True, False),
    (256, 3, 1, True, False),
)


class AlexNet(nn.Sequential):
    def __init__(self, width: float, grouped: bool, normalize_last: bool, epsilon: float = 1e-5) -> None:
        if not width > 0:
            raise ValueError(f"width must be above 0; received {width}")
        super().__init__()
        inputs = 3
        for number, (channels, kernel, stride, splits, pooled) in enumerate(_LAYERS, 1):
            outputs, last = 2 * max(round(channels * width / 2), 1), number == len(_LAYERS)
            layer = nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, groups=1 + (grouped and splits)))
            if normalize_last or not last:
                layer.append(nn.BatchNorm2d(outputs, epsilon))
            if not last:
                layer.append(nn.ReLU(inplace=True))
            if pooled:
                layer.append(nn.MaxPool2d(3, 2))
            self.add_module(f"conv{number}", layer)
            inputs = outputs
        self.channels = inputs
