"""Score a network by tracking with it, through the same tracker that ships."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch

from benchmarks import datasets
from benchmarks.metrics import success_auc
from runtime import Tracker
from runtime.backends.base import HostBackend

from ..checkpoint import describe
from ..network import SiameseNetwork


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
    """One-pass success AUC of a network in evaluation mode, over the first frames of each sequence."""
    tracker, scores = Tracker(backend=TorchBackend(network)), []
    for sequence in sequences:
        start = int(np.isfinite(sequence.boxes).all(1).argmax())
        truth = sequence.boxes[start : start + max_frames]
        frames = islice(sequence.frames(), start, start + len(truth))
        try:
            tracker.init(next(frames), truth[0])
        except ValueError as error:
            raise ValueError(f"the validation clip {sequence.name}: {error}") from None
        scores.append(success_auc([truth[0], *(tracker.update(frame)[1] for frame in frames)], truth))
    return float(np.mean(scores))
