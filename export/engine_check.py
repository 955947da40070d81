"""Verify engines in a fresh process: a crash there is survived, and no builder state helps them."""

import json
import logging
import sys
from contextlib import closing
from typing import NamedTuple

import numpy as np

from siamedge.calib.agreement import compare_tracking
from siamedge.calib.running import open_reference
from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.fresh_process import run_python
from siamedge.runtime.backends.base import Backend
from siamedge.runtime.backends.tensorrt import TensorRTBackend
from siamedge.runtime.errors import BackendError
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Window
from siamedge.runtime.model import Model, load_model
from siamedge.runtime.video import read_frames

_log = logging.getLogger(__name__)
_MODULE = __name__
_MAX_BATCH_ERROR = 0.25  # relative; loose, because INT8 kernels for different batches round differently


class Verification(NamedTuple):
    agreement: str
    frame_ms: float  # median time of a whole update


def verify_engines(engines: Model, reference: Model) -> Verification:
    """Raise BackendError unless `engines` track the bundled clip as `reference` does on the CPU."""
    level = logging.DEBUG if _log.isEnabledFor(logging.DEBUG) else logging.WARNING
    child = run_python("-m", _MODULE, engines.folder.resolve(), reference.folder.resolve(), level)
    if child.stderr:  # its log, with TensorRT's; after a failure, the error below has the last line
        _log.log(logging.DEBUG if child.returncode else level, "%s", child.stderr.rstrip())
    if child.returncode:
        last_words = child.stderr.strip().rpartition("\n")[2]
        reason = f"they crashed with signal {-child.returncode}" if child.returncode < 0 else last_words
        raise BackendError(f"the new engines failed their check, and were not kept: {reason}")
    return Verification(*json.loads(child.stdout.splitlines()[-1]))


def try_engines(engines: Model, reference: Model) -> Verification:
    on_cpu = open_reference(reference)
    frames = list(read_frames(DEMO_CLIP))
    trials = [(frames, [DEMO_BOX])]
    with closing(TensorRTBackend(engines)) as on_gpu:
        agreement = compare_tracking(on_cpu, on_gpu, trials)
        if agreement.fault:
            raise BackendError(f"beside the CPU, {agreement.fault}")
        _check_batches(on_gpu, frames[0])
        # Timed apart from the CPU's runs, during which the GPU idles and lowers its clock.
        seconds = compare_tracking(on_gpu, on_gpu, trials).candidate_seconds
    return Verification(str(agreement), 1000 * float(seconds))


def _check_batches(backend: Backend, pixels: np.ndarray) -> None:
    """Tracking one target never reaches the kernels that TensorRT chose for batches."""
    frame, (x, y, w, h) = describe_frame(pixels), DEMO_BOX
    windows = [Window(x - shift * w, y, 2 * h, 2 * h) for shift in range(3)]
    kernels = [backend.embed(frame, window) for window in windows]
    maps = [
        backend.search(frame, [one], [kernel])[0][0] for one, kernel in zip(windows, kernels, strict=True)
    ]
    staged = [backend.stage_template(frame, window) for window in windows]
    for alone, batched in zip((maps, kernels), backend.search(frame, windows, kernels, staged), strict=True):
        error = np.linalg.norm(np.subtract(alone, batched)) / np.linalg.norm(alone)
        if not error < _MAX_BATCH_ERROR:
            raise BackendError(f"a batch of targets differs by {error:.0%} from the same targets run alone")


def main() -> None:
    *folders, level = sys.argv[1:]
    logging.basicConfig(level=int(level), format="%(message)s")
    try:
        print(json.dumps(try_engines(*map(load_model, folders))))
    except (ValueError, OSError, RuntimeError) as error:
        sys.exit(" ".join(str(error).split()))


if __name__ == "__main__":
    main()
