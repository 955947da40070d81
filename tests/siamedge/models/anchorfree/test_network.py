import math

import numpy as np
import pytest
import torch

from siamedge.models.anchorfree.backbone import TwinNorm
from siamedge.models.anchorfree.loss import LOSSES, embedding_loss
from siamedge.models.anchorfree.network import AnchorFreeNetwork, CascadeStage
from siamedge.models.layers import depthwise_xcorr
from siamedge.runtime.decoders import decoder_for
from siamedge.runtime.decoders.anchorfree import DISTANCE_UNIT
from siamedge.runtime.decoders.base import Candidate
from siamedge.runtime.geometry import Window
from siamedge.runtime.model import load_model

CORNERS = torch.tensor([[41.0, 27.0, 78.0, 70.0]])


def perfect_maps(corners, margin=5):
    y, x = torch.meshgrid(*[torch.arange(14) * 8.0] * 2, indexing="ij")
    left, top, right, bottom = corners[0]
    distances = torch.stack([x - left, y - top, right - x, bottom - y])
    logits = torch.where(distances.amin(0) > margin, 4.0, -12.0)
    return torch.cat([logits[None], (distances.clamp(min=0.1) / DISTANCE_UNIT).log()])[None]


@pytest.mark.parametrize("pad", [0, 2])
def test_correlation_and_its_gradients_are_its_definition(pad):
    torch.manual_seed(0)
    features, kernels = (torch.randn(3, 4, side, side, requires_grad=True) for side in (9, 5))
    patches = torch.nn.functional.pad(features, [pad] * 4).unfold(2, 5, 1).unfold(3, 5, 1)
    expected = torch.einsum("ncyxij,ncij->ncyx", patches, kernels)
    result, weights = depthwise_xcorr(features, kernels, pad), torch.randn(expected.shape)
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, (features, kernels), weights) for y in (result, expected))
    )


@pytest.mark.parametrize("cascade", [0, 1, 3])
def test_the_cascade_has_the_depth_asked_for(cascade):
    network, images = AnchorFreeNetwork(cascade), torch.zeros(2, 112, 112, 3, dtype=torch.uint8)
    kernels = network.embed(images[:, :64, :64])
    assert kernels.shape == (2, 64 * max(cascade, 1), 5, 5)
    assert network.search(images, kernels).shape == (2, 5, 14, 14)


def test_each_branch_is_normalized_at_run_time_as_it_was_in_training():
    torch.manual_seed(0)
    norm, batches = TwinNorm(3), {True: torch.randn(8, 3, 8, 8) * 3 + 2, False: torch.randn(8, 3, 8, 8)}
    for _ in range(300):
        trained = [norm(batch, template) for template, batch in batches.items()]
    deployed = [norm.eval()(batch, template) for template, batch in batches.items()]
    torch.testing.assert_close(deployed, trained, atol=0.01, rtol=0)


def test_folding_the_norm_into_the_kernels_changes_nothing():
    torch.manual_seed(0)
    stage, features, kernels = CascadeStage(4, False), torch.randn(2, 4, 9, 9), torch.randn(2, 4, 5, 5)
    for tensor in (
        stage.normalise.weight,
        stage.normalise.bias,
        stage.normalise.running_mean,
        stage.normalise.running_var,
    ):
        torch.nn.init.uniform_(tensor, 0.5, 2)
    stage.eval()
    expected = stage.fuse(stage.normalise(depthwise_xcorr(features, kernels, 2))).relu()
    torch.testing.assert_close(stage(features, kernels), expected)


@pytest.mark.parametrize(("name", "margin"), [("quality", 4), ("paper", 0)])
def test_the_right_answer_has_the_lowest_loss(name, margin):
    def loss(scored, regressed, present=True):
        maps = torch.cat([perfect_maps(scored, margin)[:, :1], perfect_maps(regressed)[:, 1:]], 1)
        return LOSSES[name](maps, CORNERS, torch.tensor([present]), 8)

    right = loss(CORNERS, CORNERS)
    assert right < loss(CORNERS + 16, CORNERS) and right < loss(CORNERS, CORNERS, present=False)
    for shift in torch.cat([torch.eye(4), -torch.eye(4)]) * 3:
        assert right < loss(CORNERS, CORNERS + shift)


@pytest.mark.parametrize("loss", LOSSES.values())
@pytest.mark.parametrize("corners", [(50, 50, 50, 50), (60, 60, 40, 40), (500, 500, 540, 540)])
def test_an_empty_or_distant_box_keeps_the_loss_finite(loss, corners):
    torch.manual_seed(0)
    maps = (torch.randn(2, 5, 16, 16) * 30).requires_grad_()
    value = loss(maps, torch.tensor([corners] * 2).float(), torch.tensor([True, False]), 8)
    value.backward()
    assert math.isfinite(value.item()) and maps.grad.isfinite().all()


def test_the_decoder_reads_maps_as_the_loss_does():
    window, truth = Window(300, 200, 224, 56), (307, 196.25, 74, 21.5)
    seen = decoder_for(load_model().spec).decode(
        perfect_maps(CORNERS).numpy(), [window], Candidate(*truth, 1), True
    )
    np.testing.assert_allclose(seen[:4], truth, atol=1e-3)


def identities(on_target, elsewhere):
    """(N, 4, 14, 14) embeddings: for each pair, the numbered unit vectors inside `CORNERS` and around it."""
    inside = perfect_maps(CORNERS, 0)[:, :1] > 0
    return torch.where(inside, *(torch.eye(4)[numbers, :, None, None] for numbers in (on_target, elsewhere)))


def test_the_embedding_loss_wants_the_target_alone_to_match_its_template():
    def loss(on_target, elsewhere, present=(True, True), gain=1):
        cells, templates = gain * identities(on_target, elsewhere), torch.eye(4)[:2]
        return embedding_loss(cells, templates, CORNERS.expand(2, -1), torch.tensor(present), 8).item()

    right = loss([0, 1], [3, 3])
    assert right < 0.5 and loss([0, 1], [3, 3], gain=9) == pytest.approx(right)
    assert loss([2, 1], [3, 3]) > right + 2  # the target is unlike its template
    assert loss([0, 1], [0, 3]) > right + 2  # its surroundings are like it
    assert loss([0, 1], [3, 0]) > right + 2  # and so is another pair's picture
    assert loss([0, 1], [3, 3], (False, True)) > right + 1  # or a look-alike, where it is absent
    assert loss([2, 1], [3, 3], (False, True)) < 0.5


@pytest.mark.parametrize("pairs", [1, 3])
@pytest.mark.parametrize("corners", [(50, 50, 50, 50), (-99, -99, 300, 300), (500, 500, 540, 540)])
def test_odd_boxes_and_batches_keep_the_embedding_loss_finite(pairs, corners):
    torch.manual_seed(0)
    cells, templates = torch.randn(pairs, 4, 14, 14, requires_grad=True), torch.randn(pairs, 4)
    value = embedding_loss(
        cells, templates, torch.tensor([corners] * pairs).float(), torch.ones(pairs) > 0, 8
    )
    value.backward()
    assert value.isfinite() and cells.grad.isfinite().all()


def test_embeddings_do_not_depend_on_the_template_and_the_loss_trains_them():
    torch.manual_seed(0)
    network = AnchorFreeNetwork(backbone="small_relu", embedding=8)
    images = torch.randint(256, (2, 112, 112, 3), dtype=torch.uint8)
    kernels = network.embed(images[:, :64, :64])
    maps, swapped = network.search(images, kernels), network.search(images, kernels.flip(0))
    assert maps.shape == (2, 13, 14, 14)
    assert maps[:, 5:].equal(swapped[:, 5:]) and not maps[:, :5].equal(swapped[:, :5])
    network.loss(network(images[:, :64, :64], images), CORNERS.expand(2, -1), torch.ones(2) > 0).backward()
    assert network.embedding.project.weight.grad.any()
