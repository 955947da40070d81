"""Layers that every family shares."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_bn(inputs: int, outputs: int, kernel: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def depthwise_xcorr(features: Tensor, kernels: Tensor, pad: int = 0) -> Tensor:
    """Correlate each channel of (N, C, H, H) features with the same channel of their own (N, C, k, k) kernels."""
    if torch.jit.is_tracing():
        return _ExportedXCorr.apply(
            features, kernels, pad, *map(int, (*kernels.shape[1:3], features.shape[2]))
        )
    return (_XCorr.apply if features.is_cpu else _grouped_convolution)(features, kernels, pad)


def _grouped_convolution(features: Tensor, kernels: Tensor, pad: int) -> Tensor:
    """The batch is folded into the channels, which stay innermost in memory: the layout with fast kernels."""
    count, channels, height, width = features.shape
    folded = features.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
    responses = functional.conv2d(
        folded, kernels.flatten(0, 1)[:, None], padding=pad, groups=count * channels
    )
    return responses[0].unflatten(0, (count, channels)).contiguous(memory_format=torch.channels_last)


class _XCorr(torch.autograd.Function):
    """Both gradients are correlations too. On a CPU they run eight times as fast as the convolution's own."""

    @staticmethod
    def forward(context: Any, features: Tensor, kernels: Tensor, pad: int) -> Tensor:
        context.save_for_backward(features, kernels)
        context.pad = pad
        return _grouped_convolution(features, kernels, pad)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[override]
        (features, kernels), pad = context.saved_tensors, context.pad
        to_features = _grouped_convolution(gradient, kernels.flip(2, 3), kernels.shape[-1] - 1 - pad)
        return to_features, _grouped_convolution(features, gradient, pad), None


class _ExportedXCorr(torch.autograd.Function):
    """Exports as one node. A traced grouped convolution would freeze the batch size into its group count."""

    @staticmethod
    def forward(context: Any, features: Tensor, kernels: Tensor, pad: int, *_: int) -> Tensor:
        return _grouped_convolution(features, kernels, pad)

    @staticmethod
    def symbolic(
        graph: Any, features: Any, kernels: Any, pad: int, channels: int, side: int, size: int
    ) -> Any:
        sizes = {"pad_i": pad, "channels_i": channels, "kernel_size_i": side, "feature_size_i": size}
        output_side = size + 2 * pad - side + 1
        output_type = features.type().with_sizes([None, channels, output_side, output_side])
        return graph.op("siamedge::DepthwiseXCorr", features, kernels, **sizes).setType(output_type)
