"""What only a fresh process shows: the time to import and construct, the first calls, and memory."""

import json
import re
import sys
import time
from pathlib import Path

from siamedge.fresh_process import run_python


def measure_startup(model: Path, backend: str, threads: int) -> dict[str, float | None]:
    child = run_python("-m", __name__, model.absolute(), backend, threads)
    if child.returncode:
        reason = child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
        raise RuntimeError(f"{backend} failed in a fresh process: {reason}")
    return json.loads(child.stdout.splitlines()[-1])


def _measure_here(model: str, backend: str, threads: str) -> dict[str, float | None]:
    began = time.perf_counter()
    import numpy as np

    from siamedge import Tracker

    with Tracker(model, backend, int(threads)) as tracker:
        constructed = time.perf_counter()
        frame = np.full((720, 1280, 3), 128, np.uint8)
        frame[320:400, 600:680] = np.arange(80 * 80 * 3).reshape(80, 80, 3) % 251
        marks = [time.perf_counter()]
        tracker.init(frame, (600, 320, 80, 80))
        marks.append(time.perf_counter())
        tracker.update(frame)
        marks.append(time.perf_counter())
        for _ in range(20):
            tracker.update(frame)
        init_ms, update_ms = (1000 * np.diff(marks)).tolist()
        return {
            "startup_s": constructed - began,
            "first_init_ms": init_ms,
            "first_update_ms": update_ms,
            "resident_mb": _peak_resident_mb(),
        }


def _peak_resident_mb() -> float | None:
    status = Path("/proc/self/status")  # getrusage would report the parent's peak
    peak = re.search(rb"VmHWM:\s*(\d+) kB", status.read_bytes()) if status.exists() else None
    return int(peak[1]) * 1024 / 1e6 if peak else None


if __name__ == "__main__":
    print(json.dumps(_measure_here(*sys.argv[1:])))
