"""Every form in which this machine can run a model, made in a scratch folder to be timed."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from siamedge.benchmarks.trackers import ModelTrackerSpec, nanotrack_files
from siamedge.export.engine_builder import open_toolchain
from siamedge.export.engines import CorrelationForm, compile_model
from siamedge.export.nanotrack import wrap_nanotrack
from siamedge.model_writer import save_model
from siamedge.runtime.backends import available_backends
from siamedge.runtime.cuda import gpu_present
from siamedge.runtime.model import BUNDLED_MODEL, Model

_log = logging.getLogger(__name__)


@dataclass
class Variants:
    scratch: Path
    backend: str = "auto"  # for all of them
    threads: int = 1
    tracker_specs: list[ModelTrackerSpec] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # a variant's name, and why it could not be made

    def add(self, model: Model, prefix: str = "") -> None:
        """Add every variant of `model`. Engines are timed as they are; only the bundled model is made INT8."""
        if model.spec.engine:
            backend = "tensorrt" if self.backend == "auto" else self.backend
            label = (
                f"{model.spec.precision} {model.spec.engine.get('correlation')}"
                if backend == "tensorrt"
                else "graphs"
            )
            self.tracker_specs.append(
                ModelTrackerSpec(f"{prefix}{backend} {label}", model, backend, self.threads)
            )
            return
        sources = {model.spec.precision: model}
        if model.folder == BUNDLED_MODEL and (int8 := self._make(f"{prefix}int8", partial(_quantize, model))):
            sources["int8"] = int8
        if self._wants_engines():
            builds = {**sources, "fp16": model} if "fp32" in sources else sources
            for precision, source in sorted(builds.items()):
                for correlation in ("plugin", "native"):
                    name = f"{prefix}tensorrt {precision} {correlation}"
                    if engines := self._make(name, partial(_compile, source, precision, correlation)):
                        self.tracker_specs.append(ModelTrackerSpec(name, engines, "tensorrt", self.threads))
        for backend in available_backends(model) if self.backend == "auto" else [self.backend]:
            for precision, source in sources.items() if backend != "tensorrt" else ():
                self.tracker_specs.append(
                    ModelTrackerSpec(f"{prefix}{backend} {precision}", source, backend, self.threads)
                )

    def nanotrack_engines(self, peers: Path) -> Model | None:
        files = nanotrack_files(peers)
        if not (files and self._wants_engines()):
            return None
        return self._make(
            "NanoTrack's engines", lambda out: _compile(wrap_nanotrack(*files, out), "fp16", "native", out)
        )

    def _wants_engines(self) -> bool:
        return self.backend == "tensorrt" or (
            self.backend == "auto" and bool(find_spec("tensorrt")) and gpu_present()
        )

    def _make(self, name: str, write: Callable[[Path], Model]) -> Model | None:
        _log.info("making %s", name)
        try:
            return write(self.scratch / str(len(list(self.scratch.iterdir()))))
        except (ValueError, RuntimeError) as error:
            self.skipped[name] = " ".join(str(error).split())
            return None


def _quantize(model: Model, out: Path) -> Model:
    from siamedge.calib import quantize_model

    return quantize_model(model, [], out)


def _compile(model: Model, precision: str, correlation: CorrelationForm, out: Path) -> Model:
    return save_model(out, *compile_model(open_toolchain(), model, precision, correlation))
