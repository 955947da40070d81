"""A model folder to an engine folder, which is kept only if its engines prove themselves."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import onnx

from calib import quantize_model
from calib.lint import check_qdq
from calib.running import BRANCHES
from export.correlation import with_correlation
from export.engine_builder import Toolchain, build_plan, open_toolchain
from export.engine_check import Proof, prove_engines
from export.half import QUANTISERS
from runtime.errors import BackendError
from runtime.model import (
    Model,
    ModelSpec,
    check_destination,
    engine_cache_folder,
    load_model,
    save_model,
    staged_model,
)

CorrelationForm = Literal["plugin", "native"]
PRECISIONS = ("fp32", "fp16", "int8")


class Build(NamedTuple):
    engines: Model
    proof: Proof | None  # None if they were built for a named target, and so not run
    fp16_proof: Proof | None  # for INT8 engines, to compare speeds with


def build_engines(
    model: Model,
    precision: str | None = None,
    calibration: Sequence[Path] = (),
    correlation: CorrelationForm = "plugin",
    target: str | None = None,
    out: Path | None = None,
    announce: Callable[[str], None] = lambda _: None,
) -> Build:
    """Build both engines. `precision` is fp16 by default, or int8 for a calibrated model.

    Whatever fails, the folder `out` is left as it was. `announce` is told of each step as it starts.
    """
    precision = _checked_precision(model, precision, calibration)
    if correlation not in get_args(CorrelationForm):
        raise ValueError(f"the correlation must be plugin or native; received {correlation!r}")
    out = out or _default_folder(model, target)
    check_destination(out)
    if model.spec.engine is None and out.resolve() == model.folder.resolve():
        raise ValueError(f"{out} is the model itself; name another folder for its engines")
    for branch in BRANCHES:
        model.read(f"{branch}.onnx")  # a damaged model is named before anything slow starts
    toolchain = open_toolchain(target)

    with tempfile.TemporaryDirectory() as temporary:
        scratch, source = Path(temporary), model
        if precision == "int8" and model.spec.precision != "int8":
            announce("calibrating for INT8")
            source = quantize_model(model, calibration, scratch / "int8")
        announce(f"building {precision.upper()} engines for {toolchain.gpu or toolchain.architecture}")
        spec, files = compile_model(toolchain, source, precision, correlation)
        proof = fp16_proof = None
        with staged_model(out, spec, files) as staged:
            if target is None:
                announce("tracking a clip with them, beside ONNX Runtime")
                proof = prove_engines(staged, reference=model)
            if target is None and precision == "int8":
                announce("building FP16 engines, to compare speeds")
                fp16_proof = _try_in_fp16(toolchain, source, correlation, scratch / "fp16")
    return Build(load_model(out), proof, fp16_proof)


def compile_model(
    toolchain: Toolchain, model: Model, precision: str, correlation: CorrelationForm = "plugin"
) -> tuple[ModelSpec, dict[str, bytes]]:
    """The contents of an engine folder, untried: the engines, and the graphs that they were built from."""
    files = {}
    for branch in BRANCHES:
        files[f"{branch}.onnx"] = source = model.read(f"{branch}.onnx")
        graph = onnx.load_from_string(source)
        if precision == "int8":
            check_qdq(graph)
        name = f"{branch}.engine"
        files[name] = build_plan(toolchain, with_correlation(graph, correlation), precision, name)
    built = {
        toolchain.library.name: toolchain.library.version,
        "architecture": toolchain.architecture,
        "gpu": toolchain.gpu,
        "correlation": correlation,
    }
    return replace(model.spec, precision=precision, engine=built), files


def _try_in_fp16(
    toolchain: Toolchain, quantised: Model, correlation: CorrelationForm, folder: Path
) -> Proof | None:
    """A calibrated folder has no float graphs, but without their Q/DQ its own have the same layers."""
    graphs = {f"{branch}.onnx": _without_qdq(quantised.read(f"{branch}.onnx")) for branch in BRANCHES}
    floats = save_model(folder, quantised.spec, graphs)
    try:
        engines = save_model(folder, *compile_model(toolchain, floats, "fp16", correlation))
        return prove_engines(engines, reference=engines)
    except (BackendError, ValueError) as error:
        warnings.warn(f"INT8 could not be timed against FP16: {error}", stacklevel=2)
        return None


def _without_qdq(serialised: bytes) -> bytes:
    model = onnx.load_from_string(serialised)
    for node in model.graph.node:
        if node.op_type in QUANTISERS:
            node.op_type = "Identity"
            del node.input[1:], node.attribute[:]
    return model.SerializeToString()


def _checked_precision(model: Model, precision: str | None, calibration: Sequence[Path]) -> str:
    calibrated = model.spec.precision == "int8"
    precision = precision or ("int8" if calibrated else "fp16")
    if precision not in PRECISIONS:
        raise ValueError(f"the precision must be one of {', '.join(PRECISIONS)}; received {precision!r}")
    if calibration and precision != "int8":
        raise ValueError("--calib is for --precision int8")
    if calibrated and (calibration or precision != "int8"):
        raise ValueError(
            f"{model.folder} is already INT8; for that, start from the model that it was made from"
        )
    return precision


def _default_folder(model: Model, target: str | None) -> Path:
    """Engines that were never run stay out of the folder where trackers look."""
    folder = engine_cache_folder(model)
    return folder if target is None else folder.with_name(f"{folder.name}-{target}")
