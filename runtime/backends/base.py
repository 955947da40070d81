"""What a tracker asks of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..crop import crop
from ..frames import Frame
from ..geometry import Window
from ..model import ModelSpec


class Backend(ABC):
    """Runs one model's two branches. It is warm once constructed, and raises BackendError if it cannot run.

    It may be called from any thread, though from one at a time. What it returns is the caller's to keep.
    """

    name: str
    spec: ModelSpec

    def crop(self, frame: Frame, window: Window, size: int, out: np.ndarray | None = None) -> np.ndarray:
        """A crop in host memory."""
        if frame.on_gpu:
            raise ValueError(f"the {self.name} back end takes frames in host memory; received a CUDA array")
        return crop(frame, window, size, out)

    @abstractmethod
    def embed(self, frame: Frame, window: Window) -> np.ndarray:
        """The kernels of one template, of shape `spec.kernel_shape`."""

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
        """The maps of each window under its kernels, and the kernels of each staged template.

        There may be any number of windows, and no more staged templates than windows.
        """

    @abstractmethod
    def close(self) -> None:
        """Free what the back end holds. Closing twice is harmless."""
