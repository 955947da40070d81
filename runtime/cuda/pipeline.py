"""Everything that a frame does on the GPU (copy in, crop, engines, copy out), captured as CUDA graphs."""

import ctypes
import itertools
import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from ..errors import BackendError
from ..model import ModelSpec
from .cropping import Cropper, Job
from .driver import Buffer, Stream
from .engine import BATCH_SIZES, MAX_BATCH, Engine, padded_batch
from .library import Library


class Crops:
    """A batch of square crops for an engine. Each comes from `images.host`, or from a crop job."""

    def __init__(self, stream: Stream, cropper: Cropper, size: int) -> None:
        self.images = Buffer(stream, (MAX_BATCH, size, size, 3), np.uint8)
        self._job_bytes = Buffer(stream, (MAX_BATCH, ctypes.sizeof(Job)), np.uint8)
        self._jobs = (Job * MAX_BATCH).from_address(self._job_bytes.host.ctypes.data)
        self._cropper, self._size = cropper, size

    def set_jobs(self, jobs: list[Job]) -> None:
        self._job_bytes.host.fill(0)  # a job left over would point into a frame that may have been freed
        self._jobs[: len(jobs)] = jobs

    def enqueue_jobs(self, batch: int) -> None:
        self._job_bytes.upload(batch)
        self._cropper.crop_batch(self._job_bytes.device, batch, self._size, self.images.device)


_log = logging.getLogger(__name__)


class Pipeline:
    """Fill the buffers' host sides, `run`, and read `maps` and `template_kernels`."""

    def __init__(
        self, stream: Stream, library: Library, spec: ModelSpec, template_plan: bytes, search_plan: bytes
    ) -> None:
        self._stream = stream
        self.cropper = Cropper(stream)
        self.templates = Crops(stream, self.cropper, spec.template_size)
        self.windows = Crops(stream, self.cropper, spec.search_size)
        self.template_kernels = Buffer(stream, (MAX_BATCH, *spec.kernel_shape), np.float32)
        self.search_kernels = Buffer(stream, (MAX_BATCH, *spec.kernel_shape), np.float32)
        self.maps = Buffer(stream, (MAX_BATCH, *spec.map_shape), np.float32)

        self.search_kernels.upload(MAX_BATCH)  # zeros, for the engines' first runs
        inputs = {"image": self.templates.images}
        self._template_engine = Engine(library, template_plan, stream, inputs, self.template_kernels)
        inputs = {"image": self.windows.images, "kernels": self.search_kernels}
        self._search_engine = Engine(library, search_plan, stream, inputs, self.maps)

        searches = itertools.product(BATCH_SIZES, (False, True), (False, True))
        kinds = [(0, 1, False), *((size, size * embeds, on_gpu) for size, embeds, on_gpu in searches)]
        self._launches: dict[tuple[int, int, bool], Callable[[], None]]
        self._launches = {kind: partial(self._enqueue, *kind) for kind in kinds}
        try:
            for kind in kinds:
                self._launches[kind] = stream.capture(self._launches[kind])
        except BackendError as error:
            # As text, since a kept record would hold the traceback, and with it the GPU's buffers.
            _log.warning("running without CUDA graphs, which is slower: %s", str(error))
        self.run(1, 1, on_gpu=True)

    def run(self, windows: int, templates: int, on_gpu: bool) -> None:
        """Search that many windows and embed that many templates, in one launch and one wait."""
        batch = padded_batch(max(windows, templates))
        self._launches[batch if windows else 0, batch if templates else 0, on_gpu]()
        self._stream.wait()

    def _enqueue(self, windows: int, templates: int, on_gpu: bool) -> None:
        if windows:
            if on_gpu:
                self.windows.enqueue_jobs(windows)
            else:
                self.windows.images.upload(windows)
            self.search_kernels.upload(windows)
            self._search_engine.enqueue(windows)
            self.maps.download(windows)
        if templates:
            # Templates were cut from earlier frames, so host and device ones may come together.
            self.templates.images.upload(templates)
            self.templates.enqueue_jobs(templates)
            self._template_engine.enqueue(templates)
            self.template_kernels.download(templates)
