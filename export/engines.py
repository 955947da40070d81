"""A model folder to an engine folder, which is kept only if its engines pass verification."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import onnx

from siamedge.calib import quantize_model
from siamedge.calib.lint import check_qdq
from siamedge.calib.running import BRANCHES
from siamedge.model_writer import check_destination, save_model, weights_license
from siamedge.outputs import Outputs
from siamedge.runtime.errors import BackendError
from siamedge.runtime.model import BUNDLED_MODEL, MANIFEST, Model, ModelSpec, engine_cache_folder

from .correlation import with_correlation
from .engine_builder import Toolchain, build_plan, open_toolchain
from .engine_check import Verification, verify_engines
from .half import QUANTIZERS

CorrelationForm = Literal["plugin", "native"]
PRECISIONS = ("fp32", "fp16", "int8")
_log = logging.getLogger(__name__)
_NOISE = 0.05  # of a frame's time
_REBUILDING = Outputs("build", overwrite=True)  # where nothing is lost that the build does not put back


class Build(NamedTuple):
    engines: Model
    verification: Verification | None  # None if they were built for a named target, and so not run
    fp16_verification: Verification | None = None  # for INT8 engines, to compare speeds with
    set_aside: bool = False  # INT8 engines that gained nothing, and so are not where trackers look

    @property
    def beats_fp16(self) -> bool:
        if self.verification is None or self.fp16_verification is None:
            return False
        return self.verification.frame_ms < (1 - _NOISE) * self.fp16_verification.frame_ms


def build_engines(
    model: Model,
    precision: str | None = None,
    calibration: Sequence[Path] = (),
    correlation: CorrelationForm = "plugin",
    target: str | None = None,
    out: Path | None = None,
    overwrite: bool = False,
) -> Build:
    """Build both engines. `precision` is fp16 by default, or int8 for a calibrated model.

    Whatever fails, the folder `out` is left as it was.
    """
    precision = _checked_precision(model, precision, calibration)
    if correlation not in get_args(CorrelationForm):
        raise ValueError(f"the correlation must be plugin or native; received {correlation!r}")
    calibrates = precision == "int8" and model.spec.precision != "int8"
    folder = out or _default_folder(model, target)
    outputs = _outputs(model, out, calibration, calibrates, overwrite) if out else _REBUILDING
    check_destination(folder, outputs)
    for branch in BRANCHES:
        model.read(f"{branch}.onnx")  # a damaged model is named before anything slow starts
    toolchain = open_toolchain(target)

    with tempfile.TemporaryDirectory() as temporary:
        scratch, source = Path(temporary), model
        if calibrates:
            _log.info("calibrating for INT8")
            source = quantize_model(model, calibration, scratch / "int8")
        builder = _Builder(toolchain, scratch)
        build = builder.build(source, precision, correlation, reference=model)
        if build.verification and precision == "int8":
            fp16 = builder.fp16_rival(model, build.engines)
            build = build._replace(fp16_verification=fp16 and fp16.verification)
            # The cache is what `Tracker()` runs, and FP16 is the more exact of the two.
            if calibrates and out is None and not build.beats_fp16:
                if fp16 and not (folder / MANIFEST).exists():
                    _keep(fp16.engines, model, folder, outputs)
                folder, build = folder.with_name(f"{folder.name}-int8"), build._replace(set_aside=True)
        return build._replace(engines=_keep(build.engines, model, folder, outputs))


class _Builder(NamedTuple):
    """Builds and verifies engines in a scratch folder."""

    toolchain: Toolchain
    scratch: Path

    def build(self, model: Model, precision: str, correlation: CorrelationForm, reference: Model) -> Build:
        if correlation == "plugin":
            try:
                return self._attempt(model, precision, "plugin", reference)
            except BackendError as error:
                _log.info("with the correlation plugin, %s; making native engines instead", str(error))
        try:
            return self._attempt(model, precision, "native", reference)
        except BackendError as error:
            advice = "run `siamedge doctor`" if precision == "fp32" else "try a higher --precision"
            raise BackendError(f"{error}; {advice}") from None

    def fp16_rival(self, model: Model, int8: Model) -> Build | None:
        """Build FP16 engines to time the INT8 ones against, or return None. A calibrated model loses its Q/DQ."""
        if model.spec.precision == "int8":
            graphs = {f"{branch}.onnx": _without_qdq(model.read(f"{branch}.onnx")) for branch in BRANCHES}
            model = save_model(self.scratch / "floats", model.spec, graphs)
        assert int8.spec.engine is not None
        try:
            return self._attempt(model, "fp16", int8.spec.engine["correlation"], reference=model)
        except (BackendError, ValueError) as error:
            _log.warning("INT8 could not be timed against FP16: %s", str(error))
            return None

    def _attempt(self, model: Model, precision: str, correlation: CorrelationForm, reference: Model) -> Build:
        gpu = self.toolchain.gpu
        patience = "; this may take minutes, and Ctrl-C keeps the timings made so far" if gpu else ""
        _log.info(
            "building %s engines for %s%s", precision.upper(), gpu or self.toolchain.architecture, patience
        )
        contents = compile_model(self.toolchain, model, precision, correlation)
        engines = save_model(self.scratch / f"{precision}-{correlation}", *contents)
        if gpu is None:
            return Build(engines, None)
        _log.info("tracking a clip with them, beside the CPU")
        return Build(engines, verify_engines(engines, reference))


def _outputs(
    model: Model, out: Path, calibration: Sequence[Path], calibrates: bool, overwrite: bool
) -> Outputs:
    if out.resolve() != model.folder.resolve():
        origin = "the bundled model" if model.folder == BUNDLED_MODEL else model.folder
        return Outputs("build", [origin, *calibration], model.paths, overwrite)
    if model.spec.engine is None:
        raise ValueError(f"{out} is the model itself; name another folder for its engines")
    # Engines from another machine are rebuilt in place. Only calibrating would lose their graphs.
    return Outputs("build", [out, *calibration], overwrite=overwrite) if calibrates else _REBUILDING


def _keep(engines: Model, source: Model, folder: Path, outputs: Outputs) -> Model:
    files = {name: engines.read(name) for name in engines.digests}
    return save_model(folder, engines.spec, files | weights_license(source.spec, source.folder), outputs)


def compile_model(
    toolchain: Toolchain, model: Model, precision: str, correlation: CorrelationForm = "plugin"
) -> tuple[ModelSpec, dict[str, bytes]]:
    """Build both engines without running them. Return the spec and the files of an engine folder."""
    files = {}
    for branch in BRANCHES:
        files[f"{branch}.onnx"] = source = model.read(f"{branch}.onnx")
        graph = onnx.load_from_string(source)
        if precision == "int8":
            check_qdq(graph)
        name = f"{branch}.engine"
        files[name] = build_plan(toolchain, with_correlation(graph, correlation), precision, name)
    built = {**toolchain.description, "correlation": correlation}
    return replace(model.spec, precision=precision, engine=built), files


def _without_qdq(serialized: bytes) -> bytes:
    model = onnx.load_from_string(serialized)
    for node in model.graph.node:
        if node.op_type in QUANTIZERS:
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
