"""The TensorRT backend. Host frames are cropped into pinned memory, and GPU frames on the GPU."""

import shlex
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..crop import crop
from ..cuda.cropping import DeviceImage, Job
from ..cuda.driver import Stream, current, open_gpu
from ..cuda.engine import MAX_BATCH
from ..cuda.library import TENSORRT, TENSORRT_RTX, Library, load_library
from ..cuda.pipeline import Pipeline
from ..errors import BackendError, ModelError
from ..frames import Frame
from ..geometry import Window
from ..model import Model
from .base import Backend

_TEMPLATE_SLOTS = 64  # templates that can wait on the device; any more wait in host memory


class _DeviceTemplate:
    """A template cut from a GPU frame. It holds a slot of device memory for as long as it lives."""

    def __init__(self, free_slots: list[int], size: int) -> None:
        self.address = free_slots.pop()
        weakref.finalize(self, free_slots.append, self.address)
        image = DeviceImage(self.address, (3 * size, 3, 1), "bgr", size, size)
        self.copy_job = image.job(Window(size / 2, size / 2, size, size), size)


class TensorRTBackend(Backend):
    name = "tensorrt"

    def __init__(self, model: Model) -> None:
        self.spec = model.spec
        folder = shlex.quote(str(model.folder))
        rebuild = f"siamedge build --model {folder}"
        if model.spec.engine is None:
            raise ModelError(f"{model.folder} holds no engines; build them with `{rebuild}`")
        plans = model.read("template.engine"), model.read("search.engine")
        rebuild += f" --precision {model.spec.precision} --correlation {model.spec.engine.get('correlation')}"
        rebuild += f" --out {folder}"
        library = _matching_library(model, model.spec.engine, rebuild)
        with current():
            self._stream = Stream()
            self._closer = weakref.finalize(self, self._stream.close)
            try:
                self._pipeline = Pipeline(self._stream, library, self.spec, *plans)
                slot_size = self._pipeline.templates.images.host[0].nbytes
                first_slot = self._stream.allocate(_TEMPLATE_SLOTS * slot_size)
            except BaseException:
                self.close()
                raise
        self._free_slots = [first_slot + index * slot_size for index in range(_TEMPLATE_SLOTS)]

    def check_frame(self, frame: Frame) -> None:
        """It reads frames in host memory and on the GPU."""

    def crop(self, frame: Frame, window: Window, size: int, out: np.ndarray | None = None) -> np.ndarray:
        if not frame.on_gpu:
            return crop(frame, window, size, out)
        with self._open_pipeline() as pipeline:
            scratch, length = pipeline.windows.images, 3 * size * size
            if length > scratch.host.size:
                raise ValueError(
                    f"a crop of a CUDA frame must fit in {scratch.host.size} bytes; received {size} px"
                )
            pipeline.cropper.crop_one(pipeline.cropper.borrow(frame), window, size, scratch.device)
            scratch.download(-(-length // scratch.host[0].size))
            self._stream.wait()
            out = np.empty((size, size, 3), np.uint8) if out is None else out
            out[...] = scratch.host.ravel()[:length].reshape(size, size, 3)
            return out

    def embed(self, frame: Frame, window: Window) -> np.ndarray:
        template = self.stage_template(frame, window)
        with self._open_pipeline() as pipeline:
            self._load_templates([template])
            pipeline.run(0, 1, on_gpu=False)
            return pipeline.template_kernels.host[0].copy()

    def stage_template(self, frame: Frame, window: Window) -> Any:
        if not (frame.on_gpu and self._free_slots):
            return super().stage_template(frame, window)
        with self._open_pipeline() as pipeline:
            image, size = pipeline.cropper.borrow(frame), self.spec.template_size
            template = _DeviceTemplate(self._free_slots, size)
            pipeline.cropper.crop_one(image, window, size, template.address)
            pipeline.cropper.give_back(image)
            return template

    def search(
        self,
        frame: Frame,
        windows: Sequence[Window],
        kernels: Sequence[np.ndarray],
        staged_templates: Sequence[Any] = (),
    ) -> tuple[Sequence[np.ndarray], Sequence[np.ndarray]]:
        maps: list[np.ndarray] = []
        embedded: list[np.ndarray] = []
        size = self.spec.search_size
        with self._open_pipeline() as pipeline:
            image = pipeline.cropper.borrow(frame) if frame.on_gpu else None
            for start in range(0, len(windows), MAX_BATCH):
                chunk = slice(start, start + MAX_BATCH)
                batch, templates = windows[chunk], staged_templates[chunk]
                for row, (window, kernel) in enumerate(zip(batch, kernels[chunk], strict=True)):
                    pipeline.search_kernels.host[row] = kernel
                    if image is None:
                        crop(frame, window, size, pipeline.windows.images.host[row])
                if image is not None:
                    pipeline.windows.set_jobs([image.job(window, size) for window in batch])
                if templates:
                    self._load_templates(templates)
                pipeline.run(len(batch), len(templates), frame.on_gpu)
                maps.extend(pipeline.maps.host[: len(batch)].copy())
                embedded.extend(row.copy() for row in pipeline.template_kernels.host[: len(templates)])
        return maps, embedded

    def close(self) -> None:
        self._closer()

    @contextmanager
    def _open_pipeline(self) -> Iterator[Pipeline]:
        if not self._closer.alive:
            raise BackendError("the tensorrt backend has been closed")
        with current():
            yield self._pipeline

    def _load_templates(self, templates: Sequence[Any]) -> None:
        crops, jobs = self._pipeline.templates, []
        for row, template in enumerate(templates):
            if isinstance(template, _DeviceTemplate):
                jobs.append(template.copy_job)
            else:
                crops.images.host[row] = template
                jobs.append(Job())
        crops.set_jobs(jobs)


def _matching_library(model: Model, built: dict[str, Any], rebuild: str) -> Library:
    """The library that runs these engines, unless they are for another GPU or another version of it."""

    def require_same(key: str, present: object) -> None:
        if built.get(key) != present:
            cause = " (another board, or another power mode)" if key == "multiprocessors" else ""
            raise ModelError(
                f"the engines in {model.folder} were built for {key} {built.get(key)}, "
                f"and this machine has {present}{cause}; rebuild them with `{rebuild}`"
            )

    for key, present in open_gpu().description.items():
        # TensorRT-RTX builds for a whole architecture, and the first release recorded no sizes.
        if key == "architecture" or built.get(key) is not None:
            require_same(key, present)
    library = load_library(TENSORRT_RTX if TENSORRT_RTX in built else TENSORRT)
    require_same(library.name, library.version)
    return library
