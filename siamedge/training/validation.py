"""Score a network by tracking with it, through the same tracker that ships."""

from collections.abc import Sequence

import numpy as np
import torch

from siamedge import Tracker, datasets
from siamedge.benchmarks.evaluation import multi_start
from siamedge.models.checkpoint import describe
from siamedge.models.network import SiameseNetwork
from siamedge.runtime.backends.base import HostBackend


class TorchBackend(HostBackend):
    name = "torch"

    def __init__(self, network: SiameseNetwork) -> None:
        super().__init__(describe(network))
        self._network, self._device = network, next(network.parameters()).device

    @torch.inference_mode()
    def run_template(self, image: np.ndarray) -> np.ndarray:
        return self._network.embed(torch.from_numpy(image).to(self._device)).cpu().numpy()

    @torch.inference_mode()
    def run_search(self, images: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        inputs = (torch.from_numpy(array).to(self._device) for array in (images, kernels))
        return self._network.search(*inputs).cpu().numpy()


def tracking_score(network: SiameseNetwork, sequences: Sequence[datasets.Sequence], max_frames: int) -> float:
    """The multi-start score of a network in evaluation mode, on the first frames of each sequence."""
    backend, results = TorchBackend(network), []
    for sequence in sequences:
        visible = np.flatnonzero(~np.isnan(sequence.boxes[:, 0]))
        if not len(visible):
            raise ValueError(f"the validation clip {sequence.name} has no box to start on")
        try:
            results += multi_start.follow(
                sequence, [lambda: Tracker(backend=backend)], length=int(visible[0]) + max_frames
            )
        except ValueError as error:
            cause = str(error).removeprefix(f"{sequence.name}, ")
            raise ValueError(f"the validation clip {sequence.name}: {cause}") from None
    return multi_start.score(list(sequences), results).measures["auc"] or 0.0
