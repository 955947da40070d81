"""Run entrants over a data set in parallel, keeping each finished sequence so that a run can resume."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from typing import NamedTuple

import cv2
from tqdm import tqdm

from siamedge.benchmarks.entrants import GPU_BACKENDS, Entrant, ModelEntrant, TrackerMaker
from siamedge.datasets import Sequence

from .protocols import PROCEDURES
from .receipts import Claim, Experiment, footage_stamp

_MAX_DEFAULT_JOBS = 8


class _Job(NamedTuple):
    sequence: Sequence
    footage: str  # its stamp from before the run, so that a change during the run shows afterwards
    claims: dict[Entrant, Claim]
    experiment: Experiment


def default_jobs(entrants: list[Entrant], threads: int) -> int:
    if any(isinstance(entrant, ModelEntrant) and entrant.backend in GPU_BACKENDS for entrant in entrants):
        return 1  # each process would hold a CUDA context, and a Jetson has little memory
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(max(cores // threads, 1), _MAX_DEFAULT_JOBS)


def run(
    sequences: list[Sequence], claims: dict[Entrant, Claim], experiment: Experiment, jobs: int = 1
) -> None:
    """Write every entrant's results into its claimed folder, skipping those that are there already.

    Any file that is in the way is refused before the first frame is tracked.
    """
    work = []
    for sequence in sorted(sequences, key=len, reverse=True):  # so that no long one is left for last
        footage = footage_stamp(sequence)
        if due := {
            entrant: claim for entrant, claim in claims.items() if not claim.is_done(sequence, footage)
        }:
            work.append(_Job(sequence, footage, due, experiment))
        for claim in due.values():
            claim.outputs(sequence, [sequence.truth_file]).check(*claim.files(sequence))
    for claim in claims.values():
        claim.take()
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
    """Opens each entrant once, however many sequences it follows."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack
        self.makers: dict[str, TrackerMaker] = {}

    def run(self, job: _Job) -> int:
        sequence, footage, claims, experiment = job
        for entrant in claims:
            if entrant.name not in self.makers:
                self.makers[entrant.name] = entrant.open(self.stack)
        makers = [self.makers[entrant.name] for entrant in claims]
        results = PROCEDURES[experiment.protocol].follow(sequence, makers, experiment.starts, experiment.grey)
        for claim, runs in zip(claims.values(), results, strict=True):
            claim.store(sequence, footage, runs)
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
