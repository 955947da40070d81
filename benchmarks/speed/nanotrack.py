"""NanoTrack's networks with no tracker around them: the least that any port of it could cost."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from siamedge.runtime.backends import open_backend
from siamedge.runtime.frames import describe_frame
from siamedge.runtime.geometry import Window
from siamedge.runtime.libraries import import_onnxruntime
from siamedge.runtime.model import Model

from .footage import Footage
from .timing import Step


def bare_graphs(backbone_file: Path, head_file: Path, threads: int) -> Step:
    """Return a step that runs NanoTrack's two graphs on a ready crop, on ONNX Runtime's CPU provider."""
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    try:
        backbone, head = (
            onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
            for path in (backbone_file, head_file)
        )
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise ValueError(f"NanoTrack's graphs in {head_file.parent} cannot be loaded: {error}") from None
    (image,), (template, search) = backbone.get_inputs(), head.get_inputs()
    random = np.random.default_rng(0)
    pixels, kernels = 255 * random.random(image.shape, np.float32), random.random(template.shape, np.float32)
    return lambda: head.run(
        None, {template.name: kernels, search.name: backbone.run(None, {image.name: pixels})[0]}
    )


def undecoded_frames(model: Model, backend_name: str, footage: Footage, stack: ExitStack) -> Step:
    """NanoTrack as a model folder on one of our backends: crop, copies and networks, but no decoding."""
    backend = stack.enter_context(closing(open_backend(model, backend_name)))
    x, y, width, height = footage.box
    margin = (width + height) / 2
    side = ((width + margin) * (height + margin)) ** 0.5
    template, search = (Window(x + width / 2, y + height / 2, k * side, k * side) for k in (1, 2))
    kernels, frames = backend.embed(describe_frame(footage.frames[0]), template), footage.endless()
    return lambda: backend.search(describe_frame(next(frames)), [search], [kernels])
