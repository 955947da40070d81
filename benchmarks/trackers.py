"""The trackers that can be scored or timed: our models, and OpenCV's for comparison."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from siamedge import runtime
from siamedge.datasets.pixels import to_8_bits
from siamedge.files import code_digest, contents_digest
from siamedge.runtime.backends import fastest_backend, open_backend
from siamedge.runtime.geometry import Box
from siamedge.runtime.model import BUNDLED_MODEL, MANIFEST, Model, engine_cache_folder, load_model

GPU_BACKENDS = ("tensorrt", "onnxruntime-cuda")


class SingleTracker(Protocol):
    @property
    def score(self) -> float: ...
    def init(self, frame: np.ndarray, box: Box) -> None: ...
    def update(self, frame: np.ndarray) -> tuple[bool, Box]: ...


class ManyTracker(Protocol):
    @property
    def scores(self) -> Mapping[int, float]: ...
    def add(self, frame: np.ndarray, box: Box) -> int: ...
    def update(self, frame: np.ndarray) -> Mapping[int, tuple[bool, Box]]: ...


TrackerMaker = Callable[[], SingleTracker]


@dataclass(frozen=True)
class ModelTrackerSpec:
    name: str
    model: Model = field(hash=False)
    backend: str
    threads: int = 1

    def open(self, stack: ExitStack) -> TrackerMaker:
        """A maker of trackers, which share one backend for as long as `stack` is open."""
        return partial(runtime.Tracker, **self._shared(stack))

    def open_many(self, stack: ExitStack) -> Callable[[], ManyTracker]:
        return partial(runtime.MultiTracker, **self._shared(stack))

    def _shared(self, stack: ExitStack) -> dict[str, Any]:
        backend = open_backend(self.model, self.backend, self.threads)
        stack.callback(backend.close)
        return {"backend": backend}

    def fingerprint(self) -> list[Any]:
        """Return everything that decides this tracker's boxes, its code included, as a cache key."""
        code = code_digest(Path(runtime.__file__).parent)
        engines = engine_cache_folder(self.model).glob(MANIFEST) if self.backend == "tensorrt" else []
        return [
            repr(self.model.spec),
            dict(self.model.digests),
            self.backend,
            self.threads,
            contents_digest(engines),
            code,
        ]


@dataclass(frozen=True)
class OpenCVTrackerSpec:
    kind: str  # as in cv2.Tracker<kind>
    files: tuple[tuple[str, Path], ...] = ()  # parameter names and model files
    threads: int = 1

    @property
    def name(self) -> str:
        return f"cv2.Tracker{self.kind}"

    def open(self, stack: ExitStack) -> TrackerMaker:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(self.threads)
        return lambda: _OpenCVTracker(self)

    def open_many(self, stack: ExitStack) -> Callable[[], ManyTracker]:
        return partial(_OneForEach, self.open(stack))

    def fingerprint(self) -> list[Any]:
        return [self.name, self.threads, contents_digest(path for _, path in self.files)]


TrackerSpec = ModelTrackerSpec | OpenCVTrackerSpec


class _OpenCVTracker:
    def __init__(self, tracker_spec: OpenCVTrackerSpec) -> None:
        self._name = tracker_spec.name
        parameters = getattr(cv2, f"Tracker{tracker_spec.kind}_Params")()
        for name, path in tracker_spec.files:
            setattr(parameters, name, str(path))
        self._tracker = self._call(getattr(cv2, f"Tracker{tracker_spec.kind}_create"), parameters)

    @property
    def score(self) -> float:
        return self._tracker.getTrackingScore() if hasattr(self._tracker, "getTrackingScore") else 1.0

    def init(self, frame: np.ndarray, box: Box) -> None:
        x, y, width, height = map(round, box)  # OpenCV takes whole pixels only
        self._call(self._tracker.init, to_8_bits(frame), (x, y, max(width, 1), max(height, 1)))

    def update(self, frame: np.ndarray) -> tuple[bool, Box]:
        return self._call(self._tracker.update, to_8_bits(frame))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except cv2.error as error:
            raise ValueError(f"{self._name} failed: {error}") from None


class _OneForEach:
    """Many targets, for trackers that know nothing of one another."""

    def __init__(self, make: TrackerMaker) -> None:
        self._make = make
        self._trackers: list[SingleTracker] = []

    @property
    def scores(self) -> dict[int, float]:
        return {number: tracker.score for number, tracker in enumerate(self._trackers)}

    def add(self, frame: np.ndarray, box: Box) -> int:
        self._trackers.append(self._make())
        self._trackers[-1].init(frame, box)
        return len(self._trackers) - 1

    def update(self, frame: np.ndarray) -> dict[int, tuple[bool, Box]]:
        return {number: tracker.update(frame) for number, tracker in enumerate(self._trackers)}


def nanotrack_files(peers: Path) -> tuple[Path, Path] | None:
    """NanoTrack v2's backbone and head, anywhere under `peers`. Version 1 uses the same file names."""
    backbones = (path for path in peers.rglob("nanotrack_backbone_sim.onnx") if "v1" not in path.parent.name)
    pairs = ((path, path.with_name("nanotrack_head_sim.onnx")) for path in sorted(backbones))
    return next((pair for pair in pairs if pair[1].is_file()), None)


def find_peers(peers: Path, threads: int = 1) -> list[OpenCVTrackerSpec]:
    """Return OpenCV's network trackers whose model files are under `peers`. Raises ValueError if none."""
    found = []
    if (nano := nanotrack_files(peers)) and hasattr(cv2, "TrackerNano_create"):
        found.append(OpenCVTrackerSpec("Nano", (("backbone", nano[0]), ("neckhead", nano[1])), threads))
    if (vit := sorted(peers.rglob("*[vV]it[tT]rack*.onnx"))) and hasattr(cv2, "TrackerVit_create"):
        found.append(OpenCVTrackerSpec("Vit", (("net", vit[0]),), threads))
    if not found:
        raise ValueError(
            f"{peers} holds no peer that this OpenCV runs: expected NanoTrack v2's "
            "nanotrack_backbone_sim.onnx and nanotrack_head_sim.onnx, or vitTracker.onnx"
        )
    return found


def classic_peers(threads: int = 1) -> list[OpenCVTrackerSpec]:
    """Return OpenCV's trackers that need no model files, as far as this build has them."""
    kinds = [kind for kind in ("CSRT", "KCF", "MIL") if hasattr(cv2, f"Tracker{kind}_create")]
    return [OpenCVTrackerSpec(kind, threads=threads) for kind in kinds]


def model_name(model: Model) -> str:
    return "siamedge" if model.folder == BUNDLED_MODEL else model.folder.resolve().name


def model_tracker_specs(
    folders: Iterable[Path | None], backend: str, threads: int, config: runtime.TrackerConfig | None = None
) -> list[ModelTrackerSpec]:
    """Return a spec for each model folder (None is the bundled one), with "auto" resolved to a backend."""
    models = [load_model(folder).with_config(config or runtime.TrackerConfig()) for folder in folders]
    return [
        ModelTrackerSpec(name, model, fastest_backend(model) if backend == "auto" else backend, threads)
        for name, model in zip(distinct_names([model_name(model) for model in models]), models, strict=True)
    ]


def distinct_names(names: list[str]) -> list[str]:
    """Number the names that repeat, without landing on another's name."""
    distinct: list[str] = []
    for name in names:
        numbered = (f"{name}-{number}" for number in itertools.count(1))
        free = (candidate for candidate in numbered if candidate not in names + distinct)
        distinct.append(next(free) if names.count(name) > 1 else name)
    return distinct
