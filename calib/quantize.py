"""From a float model and footage to an INT8 model that has shown that it tracks."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from tqdm import tqdm

from siamedge.datasets.demo import DEMO_BOX, DEMO_CLIP
from siamedge.model_writer import check_destination, save_model, weights_license
from siamedge.outputs import Outputs
from siamedge.runtime.backends.base import Backend
from siamedge.runtime.model import Model

from .agreement import Agreement, Trial, compare_tracking
from .crops import record_crops
from .footage import Clip, find_clips, spread
from .lint import check_qdq
from .qdq import balance, insert_qdq
from .ranges import BUNDLED_RANGES, RANGES_FILE, dump_ranges, load_ranges
from .running import RunnerBackend, open_graph, read_float_graphs
from .sensitivity import choose_int8, int8_share, layer_costs, survey

_CHECKED_CLIPS = 4  # of the user's
_CHECKED_TARGETS = 2  # a clip


class Calibration(NamedTuple):
    model: Model
    int8_shares: dict[str, float]  # by graph, of its convolutions' multiply-adds
    float_layers: dict[str, dict[str, float]]  # by graph: each one's error, had it been INT8
    agreement: Agreement


class _Effort(NamedTuple):
    crops: int
    probes: int  # crops on which each layer's error is measured
    checked_frames: int  # a clip

    @classmethod
    def for_graph(cls, multiply_adds: int) -> "_Effort":
        """Scale the effort down for a heavy network, so that a ResNet takes minutes and not a day."""
        runs = int(5e10 / multiply_adds)
        return cls(min(max(2 * runs, 32), 512), min(max(runs // 8, 2), 48), min(max(runs, 30), 1000))


def quantize_model(model: Model, sources: Sequence[Path], out: Path) -> Model:
    """Run `calibrate`, and return only the INT8 model."""
    return calibrate(model, sources, out).model


def calibrate(model: Model, sources: Sequence[Path], out: Path, overwrite: bool = False) -> Calibration:
    """Write an INT8 model to `out`, or raise ValueError and write nothing.

    `sources` are videos, frame folders and data sets, or one ranges.json of an earlier calibration.
    With none, the bundled model's ranges are used.
    """
    graphs = read_float_graphs(model)
    first, *others = sources or [BUNDLED_RANGES]
    made_from: list[str | Path] = [
        json.dumps([dict(model.digests), model.spec.settings], sort_keys=True),
        *sorted(sources),
    ]
    outputs = Outputs("calibrate", made_from, [*model.paths, first, *others], overwrite)
    check_destination(out, outputs)
    clips = [] if first.name == RANGES_FILE and not others else find_clips(sources)
    costs = {branch: layer_costs(graph) for branch, graph in graphs.items()}
    effort = _Effort.for_graph(sum(cost.multiply_adds for cost in costs["search"].values()))
    reference = _backend(model, graphs)

    if clips:
        crops = record_crops(reference, clips, effort.crops)
        measured = {name: survey(graphs[name], costs[name], crops[name], effort.probes) for name in graphs}
        stored = dump_ranges(model.spec.identity, measured)
    else:
        stored = first.read_bytes()
    # Fresh ranges are read back too, so that rebuilding from the file gives the same bytes.
    ranges = load_ranges(stored, model, first)

    quantized, shares, float_layers = {}, {}, {}
    for branch, graph in graphs.items():
        errors = ranges[branch].errors
        if errors.keys() != {name for name, cost in costs[branch].items() if not cost.gate}:
            raise ValueError(
                f"{first} names other layers than {model.folder} has; calibrate on footage again"
            )
        chosen = choose_int8(costs[branch], errors)
        quantized[branch] = insert_qdq(*balance(graph, ranges[branch], chosen), chosen)
        check_qdq(quantized[branch])
        shares[branch] = int8_share(costs[branch], chosen)
        float_layers[branch] = {name: error for name, error in errors.items() if name not in chosen}

    agreement = compare_tracking(reference, _backend(model, quantized), _trials(reference, clips, effort))
    if agreement.fault:
        raise ValueError(
            f"the INT8 model tracks clearly worse than FP32, and was not written: {agreement.fault}. "
            "Calibrate on longer and more varied footage, or use FP16"
        )
    files = {f"{branch}.onnx": graph.SerializeToString() for branch, graph in quantized.items()}
    spec = replace(model.spec, precision="int8", engine=None)
    saved = save_model(
        out, spec, files | {RANGES_FILE: stored} | weights_license(spec, model.folder), outputs
    )
    return Calibration(saved, shares, float_layers, agreement)


def _backend(model: Model, graphs: dict[str, onnx.ModelProto]) -> Backend:
    return RunnerBackend(model.spec, {branch: open_graph(graph) for branch, graph in graphs.items()})


def _trials(reference: Backend, clips: Sequence[Clip], effort: _Effort) -> Iterator[Trial]:
    """The bundled clip is always among them, to catch ranges that fit only their own footage."""
    rng = np.random.default_rng(1)
    demo = find_clips([DEMO_CLIP])[0]._replace(truth=np.array([DEMO_BOX]))
    checked = [demo, *spread(clips, _CHECKED_CLIPS)]
    for clip in tqdm(checked, desc="tracking at both precisions", unit=" clips", leave=False, disable=None):
        frames = islice(clip.frames(), effort.checked_frames)
        for index, first in enumerate(frames):  # a clip may fade in from black
            if targets := clip.targets(reference, index, first, _CHECKED_TARGETS, rng):
                yield chain([first], frames), targets
                break
