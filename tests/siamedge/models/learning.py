"""Whether a network learned, by a measure that does not hang on where a short run happened to end."""

import torch
from torch.utils.data import default_collate

from siamedge.models.checkpoint import load_checkpoint
from siamedge.models.families import build_network
from siamedge.training.data.pairs import PairMaker
from siamedge.training.data.pool import ObjectPool


def losses_before_and_after(recipe, checkpoint):
    """Of the random network that a run started from and of the one it saved, on the same unseen pairs."""
    torch.manual_seed(recipe.seed)
    networks = build_network(recipe.family, recipe.network), load_checkpoint(checkpoint)
    maker = PairMaker(ObjectPool(recipe.sources), networks[0].crop_spec, recipe.augment)
    templates, images, corners, present = default_collate([maker.make(10**9 + index) for index in range(48)])
    with torch.no_grad():  # in training mode, since a short run's batch norm statistics lag behind
        return [
            network.loss(network.train()(templates, images), corners, present).item() for network in networks
        ]
