import math

import numpy as np
import pytest
import torch

from runtime.decoders import decoder_for
from runtime.decoders.anchorfree import DISTANCE_UNIT
from runtime.decoders.base import Sighting
from runtime.geometry import Window
from runtime.model import load_model
from siamnet.anchorfree.loss import LOSSES
from siamnet.anchorfree.network import AnchorFreeNetwork
from siamnet.layers import depthwise_xcorr

CORNERS = torch.tensor([[41.0, 27.0, 78.0, 70.0]])


def perfect_maps(corners):
    y, x = torch.meshgrid(*[torch.arange(16) * 8.0] * 2, indexing="ij")
    left, top, right, bottom = corners[0]
    distances = torch.stack([x - left, y - top, right - x, bottom - y])
    logits = torch.where(distances.amin(0) > 12, 2.0, -4.0)
    return torch.cat([logits[None], (distances.clamp(min=0.1) / DISTANCE_UNIT).log()])[None]


@pytest.mark.parametrize("pad", [0, 2])
def test_correlation_is_its_definition(pad):
    torch.manual_seed(0)
    features, kernels = torch.randn(3, 4, 9, 9), torch.randn(3, 4, 5, 5)
    patches = torch.nn.functional.pad(features, [pad] * 4).unfold(2, 5, 1).unfold(3, 5, 1)
    expected = torch.einsum("ncyxij,ncij->ncyx", patches, kernels)
    torch.testing.assert_close(depthwise_xcorr(features, kernels, pad), expected)


@pytest.mark.parametrize("cascade", [0, 1, 3])
def test_the_cascade_has_the_depth_asked_for(cascade):
    network, images = AnchorFreeNetwork(cascade), torch.zeros(2, 128, 128, 3, dtype=torch.uint8)
    kernels = network.embed(images[:, :64, :64])
    assert kernels.shape == (2, 64 * max(cascade, 1), 5, 5)
    assert network.search(images, kernels).shape == (2, 5, 16, 16)


def test_each_branch_computes_at_run_time_what_it_did_in_training():
    torch.manual_seed(0)
    network = AnchorFreeNetwork(width=16, tower=1)
    images = torch.randint(0, 256, (4, 64, 64, 3), dtype=torch.uint8)
    templates = images // 4
    with torch.no_grad():
        for _ in range(250):
            network(templates, images)
        trained = network(templates, images)
        torch.testing.assert_close(network.eval()(templates, images), trained, atol=0.03, rtol=0)


@pytest.mark.parametrize("loss", LOSSES.values())
def test_the_right_answer_has_the_lowest_loss(loss):
    present = torch.tensor([True])
    maps = perfect_maps(CORNERS)
    right = loss(maps, CORNERS, present, 8)
    assert right < loss(torch.cat([maps[:, :1].roll(2, -1), maps[:, 1:]], 1), CORNERS, present, 8)
    for shift in torch.cat([torch.eye(4), -torch.eye(4)]) * 3:
        assert right < loss(torch.cat([maps[:, :1], perfect_maps(CORNERS + shift)[:, 1:]], 1), CORNERS, present, 8)
    assert right < loss(perfect_maps(CORNERS), CORNERS, ~present, 8)


@pytest.mark.parametrize("loss", LOSSES.values())
@pytest.mark.parametrize("corners", [(50, 50, 50, 50), (60, 60, 40, 40), (500, 500, 540, 540)])
def test_an_empty_or_distant_box_keeps_the_loss_finite(loss, corners):
    torch.manual_seed(0)
    maps = (torch.randn(2, 5, 16, 16) * 30).requires_grad_()
    value = loss(maps, torch.tensor([corners] * 2).float(), torch.tensor([True, False]), 8)
    value.backward()
    assert math.isfinite(value.item()) and maps.grad.isfinite().all()


def test_the_decoder_reads_maps_as_the_loss_does():
    window, truth = Window(300, 200, 256, 64), (291, 192.25, 74, 21.5)
    seen = decoder_for(load_model().spec).decode(
        perfect_maps(CORNERS).numpy(), [window], Sighting(*truth, 1), True
    )
    np.testing.assert_allclose(seen[:4], truth, atol=1e-3)
