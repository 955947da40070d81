"""Run trackers over a data set in parallel, keeping each finished sequence so that a run can resume."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from typing import Any, NamedTuple

import cv2
from tqdm import tqdm

from siamedge.benchmarks.trackers import GPU_BACKENDS, ModelTrackerSpec, TrackerSpec
from siamedge.datasets import Sequence

from .protocols import PROCEDURES
from .receipts import Experiment, ResultFolder, footage_stamp

_MAX_DEFAULT_JOBS = 8


class _Job(NamedTuple):
    sequence: Sequence
    footage: str  # its stamp from before the run, so that a change during the run shows afterwards
    folders: dict[TrackerSpec, ResultFolder]
    experiment: Experiment


def default_jobs(specs: list[TrackerSpec], threads: int) -> int:
    if any(isinstance(spec, ModelTrackerSpec) and spec.backend in GPU_BACKENDS for spec in specs):
        return 1  # each process would hold a CUDA context, and a Jetson has little memory
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(max(cores // threads, 1), _MAX_DEFAULT_JOBS)


def run(
    sequences: list[Sequence], folders: dict[TrackerSpec, ResultFolder], experiment: Experiment, jobs: int = 1
) -> None:
    """Run every tracker on every sequence into its result folder, skipping results that are there.

    Any file that is in the way is refused before the first frame is tracked.
    """
    work = []
    for sequence in sorted(sequences, key=len, reverse=True):  # so that no long one is left for last
        footage = footage_stamp(sequence)
        if due := {spec: folder for spec, folder in folders.items() if not folder.is_done(sequence, footage)}:
            work.append(_Job(sequence, footage, due, experiment))
        for folder in due.values():
            folder.outputs(sequence, [sequence.truth_file]).check(*folder.files(sequence))
    for folder in folders.values():
        folder.take()
    total = sum(len(job.sequence) for job in work)
    with ExitStack() as stack:
        progress = stack.enter_context(tqdm(total=total, unit=" frames", leave=False, disable=None))
        if min(jobs, len(work)) <= 1:
            worker = _Worker(stack)
            finished = (worker.run(job) for job in work)
        else:
            pool = ProcessPoolExecutor(
                min(jobs, len(work)), multiprocessing.get_context("spawn"), _start_process
            )
            stack.callback(pool.shutdown, cancel_futures=True)
            futures = [pool.submit(_run_in_process, job) for job in work]
            finished = (future.result() for future in as_completed(futures))
        for frames in finished:
            progress.update(frames)


class _Worker:
    """Opens each tracker once, however many sequences it follows."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.makers: dict[str, Callable[[], Any]] = {}

    def run(self, job: _Job) -> int:
        sequence, footage, folders, experiment = job
        procedure = PROCEDURES[experiment.protocol]
        for spec in folders:
            if spec.name not in self.makers:
                opener = spec.open_many if procedure.many_targets else spec.open
                self.makers[spec.name] = opener(self.stack)
        makers = [self.makers[spec.name] for spec in folders]
        results = procedure.follow(sequence, makers, experiment.starts, experiment.gray)
        for folder, runs in zip(folders.values(), results, strict=True):
            folder.store(sequence, footage, runs)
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


def _run_in_process(job: _Job) -> int:
    return _process_worker.run(job)
