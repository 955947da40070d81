"""Run entrants over a data set in parallel, keeping each finished sequence so that a run can resume."""

import hashlib
import json
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
from tqdm import tqdm

from runtime.files import cache_folder

from ..datasets import Sequence
from ..entrants import GPU_BACKENDS, Entrant, ModelEntrant, SingleTracker, digest
from .following import follow
from .records import Protocol
from .result_files import Toolkit, result_paths, write_lines, write_runs

_STAMPS = ".siamedge"
_MAX_DEFAULT_JOBS = 8


@dataclass(frozen=True)
class Experiment:
    protocol: Protocol = "ope"
    starts: int = 1
    toolkit: Toolkit = "pysot"
    grey: bool = False


class Claim(NamedTuple):
    folder: Path
    stamp: str  # of the entrant and the experiment


def default_jobs(entrants: list[Entrant], threads: int) -> int:
    if any(isinstance(entrant, ModelEntrant) and entrant.backend in GPU_BACKENDS for entrant in entrants):
        return 1  # each process would hold a CUDA context, and a Jetson has little memory
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(max(cores // threads, 1), _MAX_DEFAULT_JOBS)


def claim_folder(entrant: Entrant, experiment: Experiment, dataset: Path, out: Path | None) -> Claim:
    """The entrant's folder under `out` or in the cache. It is refused if it holds any other results."""
    stamp = _hash([entrant.fingerprint(), asdict(experiment)])
    parent = out or cache_folder() / "results" / _hash([stamp, str(dataset.resolve())])[:16]
    folder = parent / entrant.name
    stamp_file = folder / _STAMPS / "experiment"
    if not _holds(stamp_file, stamp):
        if any(path.name != _STAMPS for path in folder.glob("*")):
            if not stamp_file.is_file():
                raise ValueError(f"{folder} holds files that are not from an earlier run; name another --out")
            raise ValueError(
                f"{folder} holds results from another model, back end, set of options or version of "
                "siamedge; name another --out, or delete that folder"
            )
        write_lines(stamp_file, [stamp])
    return Claim(folder, stamp)


def run(
    sequences: list[Sequence], claims: dict[Entrant, Claim], experiment: Experiment, jobs: int = 1
) -> None:
    """Write every entrant's results into its claimed folder, skipping those that are there already."""
    work = []
    for sequence in sorted(sequences, key=len, reverse=True):  # so that no long one is left for last
        if due := {e: c for e, c in claims.items() if not _holds(*_receipt(c, sequence, experiment))}:
            work.append((sequence, due, experiment))
    total = sum(len(sequence) for sequence, _, _ in work)
    with ExitStack() as stack:
        progress = stack.enter_context(tqdm(total=total, unit=" frames", leave=False, disable=None))
        if min(jobs, len(work)) <= 1:
            worker = _Worker(stack)
            finished = (worker.run(*job) for job in work)
        else:
            pool = ProcessPoolExecutor(
                min(jobs, len(work)), multiprocessing.get_context("spawn"), _start_process
            )
            stack.callback(pool.shutdown, cancel_futures=True)
            futures = [pool.submit(_run_in_process, *job) for job in work]
            finished = (future.result() for future in as_completed(futures))
        for frames in finished:
            progress.update(frames)


class _Worker:
    """Opens each entrant once, however many sequences it follows."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.makers: dict[str, Callable[[], SingleTracker]] = {}

    def run(self, sequence: Sequence, claims: dict[Entrant, Claim], experiment: Experiment) -> int:
        for entrant in claims:
            if entrant.name not in self.makers:
                self.makers[entrant.name] = entrant.open(self.stack)
        teams = [[self.makers[entrant.name]() for _ in range(experiment.starts)] for entrant in claims]
        results = follow(sequence, teams, experiment.protocol, experiment.grey)
        for claim, runs in zip(claims.values(), results, strict=True):
            write_runs(claim.folder, sequence, runs, experiment.protocol, experiment.toolkit)
            path, stamp = _receipt(claim, sequence, experiment)
            write_lines(path, [stamp])
        return len(sequence)


_process_worker = _Worker(ExitStack())  # used only in the pool's processes, whose exit frees it


def _start_process() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    cv2.setNumThreads(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """The workers of a pool whose owner was killed would wait for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_in_process(sequence: Sequence, claims: dict[Entrant, Claim], experiment: Experiment) -> int:
    return _process_worker.run(sequence, claims, experiment)


def _receipt(claim: Claim, sequence: Sequence, experiment: Experiment) -> tuple[Path, str]:
    """The file that marks a sequence as done, and a stamp of the entrant, footage and present results.

    It also finds missing or miscounted images before any time is spent on tracking.
    """
    images = sequence.frame_paths
    paths = filter(None, (images[0], images[-1]) if images else (sequence.source,))
    files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    results = result_paths(claim.folder, sequence, experiment.starts, experiment.protocol, experiment.toolkit)
    written = digest(filter(Path.is_file, results))
    stamp = _hash([claim.stamp, sequence.boxes.tolist(), files, written])
    return claim.folder / _STAMPS / f"{sequence.name}.done", stamp


def _hash(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _holds(path: Path, stamp: str) -> bool:
    return path.is_file() and path.read_text(encoding="utf-8").strip() == stamp
