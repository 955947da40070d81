"""Clocks and statistics. A step is one frame's work; a backend returns only once the GPU has finished."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

Step = Callable[[], object]
Key = TypeVar("Key")

WARM_UP_STEPS = 5
_TURN_STEPS = 20  # enough in a row for the caches to be as warm as in real use
_TURN_SECONDS = 0.1  # so that a slow contender takes fewer steps, not all the time


def statistics(seconds: Sequence[float]) -> dict[str, float]:
    """Summarize durations. FPS comes from the mean, so it includes frames that update the template."""
    median, p99 = (1000 * np.percentile(seconds, [50, 99])).tolist()
    return {"median_ms": median, "p99_ms": p99, "fps": len(seconds) / sum(seconds), "frames": len(seconds)}


def timed(step: Step) -> float:
    began = time.perf_counter()
    step()
    return time.perf_counter() - began


def race(steps: Mapping[Key, Step], frames: int) -> dict[Key, dict[str, float]]:
    """Time about `frames` of each step, in short turns, so that whatever disturbs one disturbs all."""
    for step in steps.values():
        for _ in range(WARM_UP_STEPS):
            step()
    seconds: dict[Key, list[float]] = {key: [] for key in steps}
    for done in range(0, frames, _TURN_STEPS):
        for key, step in steps.items():
            step()  # untimed: the contender before has emptied the caches
            deadline = time.perf_counter() + _TURN_SECONDS
            for _ in range(min(_TURN_STEPS, frames - done)):
                seconds[key].append(timed(step))
                if time.perf_counter() > deadline:
                    break
    return {key: statistics(values) for key, values in seconds.items()}


def core_share(seconds: float = 0.1) -> float:
    """How much of a core this thread gets. Well under 1, other programs are spoiling the timings."""
    began, used = time.perf_counter(), time.thread_time()
    while (elapsed := time.perf_counter() - began) < seconds:
        pass
    return min((time.thread_time() - used) / elapsed, 1.0)


def paced(step: Step, frames: int, hertz: float = 30) -> dict[str, float]:
    """Latency when frames come at a camera's rate, and clocks and caches cool between them."""
    seconds, began = [], time.perf_counter()
    for index in range(1, frames + 1):
        time.sleep(max(began + index / hertz - time.perf_counter(), 0))
        seconds.append(timed(step))
    return statistics(seconds)
