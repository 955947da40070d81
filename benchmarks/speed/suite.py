"""The whole benchmark, as one report that is ready for JSON."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from siamedge import MultiTracker, Tracker
from siamedge.benchmarks.jetson import Jetson, find_jetson
from siamedge.benchmarks.machine import describe_machine
from siamedge.benchmarks.trackers import ModelTrackerSpec, OpenCVTrackerSpec, SingleTracker, nanotrack_files
from siamedge.runtime.backends import open_backend
from siamedge.runtime.backends.base import Backend
from siamedge.runtime.libraries import onnxruntime_aborts
from siamedge.runtime.model import Model

from . import footage as footages
from . import nanotrack
from .footage import Footage
from .parts import time_parts
from .startup import measure_startup
from .timing import Step, core_share, paced, race

TARGET_COUNTS = (1, 2, 4, 8, 16, 32)
BARE_GRAPHS = "NanoTrack bare graphs"
NANOTRACK_ON_GPU = "NanoTrack tensorrt fp16"


@dataclass(frozen=True)
class Peers:
    opencv: tuple[OpenCVTrackerSpec, ...] = ()
    folder: Path | None = None  # of their model files
    nanotrack_engines: Model | None = None


class _Following:
    """A step that updates a tracker, and counts how often it holds its target: a lost frame costs more."""

    def __init__(self, tracker: SingleTracker, footage: Footage) -> None:
        self._tracker, self._frames, self._found = tracker, footage.endless(), list[bool]()
        tracker.init(footage.frames[0], footage.box)

    def __call__(self) -> None:
        self._found.append(self._tracker.update(next(self._frames))[0])

    @property
    def found(self) -> float:
        return sum(self._found) / len(self._found)


def run_suite(specs: list[ModelTrackerSpec], peers: Peers, frames: int, threads: int = 1) -> dict[str, Any]:
    """Time our trackers and the peers for `frames` frames (fewer for details), and return the report."""
    clip, jetson, share = footages.clip(), find_jetson(), max(frames // 5, 2)
    with ExitStack() as stack:
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(threads)
        progress = stack.enter_context(tqdm(total=2 + len(specs), desc="timing", leave=False, disable=None))
        backends = {
            spec.name: stack.enter_context(closing(open_backend(spec.model, spec.backend, threads)))
            for spec in specs
        }
        makers: dict[str, Callable[[], SingleTracker]] = {
            name: partial(Tracker, backend=backend) for name, backend in backends.items()
        }
        makers |= {peer.name: peer.open(stack) for peer in peers.opencv}
        following = {name: _Following(make(), clip) for name, make in makers.items()}
        core_shares = [core_share()]
        rows: dict[str, dict[str, Any]] = race(
            {**following, **_network_steps(peers, clip, threads, stack)}, frames
        )
        core_shares.append(core_share())
        for name, step in following.items():
            rows[name]["found"] = step.found
        progress.update()

        siamese = [*backends, *(peer.name for peer in peers.opencv if peer.files)]
        _time_scenes({name: makers[name] for name in siamese}, footages.stills(clip), share, rows)
        core_shares.append(core_share())
        progress.update()

        for spec in specs:
            row, step, backend = (rows[spec.name], following[spec.name], backends[spec.name])
            row |= {"backend": backend.name, "precision": backend.spec.precision}
            row |= time_parts(step, backend, share * 2)
            row |= _time_calls(backend, clip, share)
            row |= measure_startup(spec.model.folder, spec.backend, threads)
            row["paced_30hz"] = paced(step, min(share, 150))
            row["jetson"] = jetson and jetson.measure(step, seconds=frames / 150)
            core_shares.append(core_share())
            progress.update()
    return {**_report(rows, backends, jetson, threads), "core_share": min(core_shares)}


def _network_steps(peers: Peers, clip: Footage, threads: int, stack: ExitStack) -> dict[str, Step]:
    steps = {}
    if peers.folder and (files := nanotrack_files(peers.folder)) and not onnxruntime_aborts():
        steps[BARE_GRAPHS] = nanotrack.bare_graphs(*files, threads)
    if peers.nanotrack_engines:
        steps[NANOTRACK_ON_GPU] = nanotrack.undecoded_frames(peers.nanotrack_engines, "tensorrt", clip, stack)
    return steps


def _time_scenes(
    makers: dict[str, Callable[[], SingleTracker]],
    scenes: dict[str, Footage],
    frames: int,
    rows: dict[str, dict[str, Any]],
) -> None:
    for name, make in makers.items():
        steps = {scene: _Following(make(), footage) for scene, footage in scenes.items()}
        timings = race(steps, frames)
        medians = [timing["median_ms"] for timing in timings.values()]
        rows[name]["scenes"] = {scene: {**timings[scene], "found": steps[scene].found} for scene in scenes}
        rows[name]["scene_spread"] = max(medians) / min(medians)


def _time_calls(backend: Backend, clip: Footage, frames: int) -> dict[str, Any]:
    init = partial(Tracker(backend=backend).init, clip.frames[0], clip.box)
    targets = race({str(count): _many_targets(backend, clip, count) for count in TARGET_COUNTS}, frames)
    return {"init_ms": race({"init": init}, frames)["init"]["median_ms"], "targets": targets}


def _many_targets(backend: Backend, clip: Footage, count: int) -> Step:
    """Each follows its own copy of the target in a still mosaic, since ids on one object would be lost."""
    x, y, w, h = map(round, clip.box)
    tile = cv2.getRectSubPix(clip.frames[0], (3 * w, 3 * h), (x + (w - 1) / 2, y + (h - 1) / 2))
    columns = math.ceil(math.sqrt(count))
    tracker, frame = MultiTracker(backend=backend), np.tile(tile, (columns, columns, 1))
    for row, column in (divmod(index, columns) for index in range(count)):
        tracker.add(frame, ((3 * column + 1) * w, (3 * row + 1) * h, w, h))
    return lambda: tracker.update(frame)


def _report(
    rows: dict[str, dict[str, Any]], ours: Iterable[str], jetson: Jetson | None, threads: int
) -> dict[str, Any]:
    trackers = {name: rows.pop(name) for name in ours}
    for row in trackers.values():
        row["speedup"] = {peer: timing["median_ms"] / row["median_ms"] for peer, timing in rows.items()}
    machine = {**describe_machine(), "jetson": jetson and jetson.describe()}
    return {"machine": machine, "threads": threads, "trackers": trackers, "peers": rows}
