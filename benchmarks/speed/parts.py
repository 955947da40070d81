"""Split a frame's time into its parts, by putting a stopwatch on the calls that `update` makes."""

import inspect
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from siamedge.runtime.backends.base import Backend, HostBackend

from .timing import Step

PARTS = ("crop", "copy", "network", "decode")


class _Stopwatch:
    """Charges each moment to the innermost watched call."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PARTS, 0.0)
        self._inner = 0.0

    def watch(self, function: Callable[..., Any], part: str) -> Callable[..., Any]:
        def watched(*arguments: Any, **options: Any) -> Any:
            outer, self._inner, began = self._inner, 0.0, time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                elapsed = time.perf_counter() - began
                self.seconds[part] += elapsed - self._inner
                self._inner = outer + elapsed

        return watched


def time_parts(step: Step, backend: Backend, frames: int) -> dict[str, Any]:
    """Time each of `PARTS` in `step`, which updates a tracker on `backend`. GPU transfers count as network."""
    modules = {inspect.getmodule(Backend), inspect.getmodule(type(backend).search)}
    calls: list[tuple[Any, str, str]] = [(module, "crop", "crop") for module in modules]
    calls.append((backend, "search", "copy"))  # what it does besides cropping and running
    if isinstance(backend, HostBackend):
        calls += [(backend, "run_search", "network"), (backend, "run_template", "network")]
    else:
        calls.append((vars(backend)["_pipeline"], "run", "network"))

    stopwatch, rows = _Stopwatch(), []
    with ExitStack() as stack:
        for owner, name, part in calls:
            stack.callback(setattr, owner, name, original := getattr(owner, name))
            setattr(owner, name, stopwatch.watch(original, part))
        for _ in range(frames):
            stopwatch.seconds = dict.fromkeys(PARTS, 0.0)
            stopwatch.watch(step, "decode")()
            rows.append([stopwatch.seconds[part] for part in PARTS])
    milliseconds = 1000 * np.array(rows)
    medians, tails = np.percentile(milliseconds, [50, 99], axis=0).tolist()
    outside = 1 - milliseconds[:, PARTS.index("network")] / milliseconds.sum(axis=1)
    return {
        "parts": {part: {"median_ms": medians[i], "p99_ms": tails[i]} for i, part in enumerate(PARTS)},
        "outside_network": float(np.median(outside)),
    }
