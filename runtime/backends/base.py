"""What a tracker asks of a backend."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..crop import crop
from ..frames import Frame
from ..geometry import Window
from ..model import ModelSpec


class Backend(ABC):
    """Runs one model's two branches. It is warm once constructed, and raises BackendError if it cannot run.

    It may be called from any thread that holds its `lock`. What it returns is the caller's to keep.
    """

    name: str
    spec: ModelSpec

    @property
    def lock(self) -> AbstractContextManager[Any]:
        """The lock that trackers sharing this backend hold, since its buffers serve one call at a time."""
        return vars(self).setdefault("_turn", threading.RLock())  # here, as a subclass need call no __init__

    def check_frame(self, frame: Frame) -> None:
        """Raise ValueError if this backend cannot read the frame."""
        if frame.on_gpu:
            raise ValueError(f"the {self.name} backend takes frames in host memory; received a CUDA array")

    def crop(self, frame: Frame, window: Window, size: int, out: np.ndarray | None = None) -> np.ndarray:
        """Return a window of the frame as (size, size, 3) uint8 BGR in host memory."""
        self.check_frame(frame)
        return crop(frame, window, size, out)

    @abstractmethod
    def embed(self, frame: Frame, window: Window) -> np.ndarray:
        """Run the template branch on a window, and return kernels of shape `spec.kernel_shape`."""

    def stage_template(self, frame: Frame, window: Window) -> Any:
        """Cut a template now, for the next `search` to embed, so that a GPU frame needs only one launch."""
        return self.crop(frame, window, self.spec.template_size)

    @abstractmethod
    def search(
        self,
        frame: Frame,
        windows: Sequence[Window],
        kernels: Sequence[np.ndarray],
        staged_templates: Sequence[Any] = (),
    ) -> tuple[Sequence[np.ndarray], Sequence[np.ndarray]]:
        """Run the search branch. Return the maps of each window, and the kernels of each staged template.

        There may be any number of windows, and no more staged templates than windows.
        """

    @abstractmethod
    def close(self) -> None:
        """Free what the backend holds. Closing twice is harmless."""


class HostBackend(Backend):
    """A backend that takes NumPy arrays. Its batches are at most `max_batch` long."""

    def __init__(self, spec: ModelSpec, max_batch: int = 1) -> None:
        self.spec = spec
        self._images = np.zeros((max_batch, spec.search_size, spec.search_size, 3), np.uint8)
        self._kernels = np.zeros((max_batch, *spec.kernel_shape), np.float32)

    @abstractmethod
    def run_template(self, image: np.ndarray) -> np.ndarray:
        """The template graph on a batch of one, into a new array."""

    @abstractmethod
    def run_search(self, images: np.ndarray, kernels: np.ndarray) -> np.ndarray:
        """The search graph, into a new array. The inputs are always the start of the same two buffers."""

    def warm_up(self) -> None:
        size = self.spec.template_size
        for _ in range(2):
            self.run_search(self._images[:1], self.run_template(np.zeros((1, size, size, 3), np.uint8)))

    def embed(self, frame: Frame, window: Window) -> np.ndarray:
        return self.run_template(self.stage_template(frame, window)[None])[0]

    def search(
        self,
        frame: Frame,
        windows: Sequence[Window],
        kernels: Sequence[np.ndarray],
        staged_templates: Sequence[Any] = (),
    ) -> tuple[Sequence[np.ndarray], Sequence[np.ndarray]]:
        maps: list[np.ndarray] = []
        for start in range(0, len(windows), len(self._images)):
            count = min(len(self._images), len(windows) - start)
            for slot in range(count):
                self.crop(frame, windows[start + slot], self.spec.search_size, self._images[slot])
                self._kernels[slot] = kernels[start + slot]
            maps.extend(self.run_search(self._images[:count], self._kernels[:count]))
        return maps, [self.run_template(template[None])[0] for template in staged_templates]

    def close(self) -> None:
        """Nothing outlives the object."""
