"""Score a model with every weight and activation really rounded to FP16: `python -m siamedge.benchmarks.fp16 DATASET`.

ONNX Runtime's CPU provider computes an FP16 graph in FP32, so running one there shows nothing.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto
from tqdm import tqdm

from siamedge import Tracker
from siamedge.calib.graph import Rewrite, constants
from siamedge.calib.running import Feed, RunnerBackend, open_graph, read_float_graphs, sample_tensors
from siamedge.datasets import read_dataset
from siamedge.runtime.backends import open_backend
from siamedge.runtime.model import load_model

from .evaluation import one_pass
from .evaluation.following import follow
from .evaluation.scoring import check_starts
from .trackers import SingleTracker

LARGEST_HALF = float(np.finfo(np.float16).max)


class HalfRunner:
    """Rounds the result of every node. Sums inside a node stay FP32. Raises ValueError on an overflow."""

    largest = 0.0  # magnitude of any activation so far

    def __init__(self, model: onnx.ModelProto) -> None:
        floats = {name for name, tensor in sample_tensors(model).items() if tensor.dtype == np.float32}
        rewrite = Rewrite(model)
        self._watched: list[str] = []

        def rounded(exact: str, name: str) -> None:
            self._watched.append(name)
            rewrite.add("ReduceMax", [rewrite.add("Abs", [exact], f"{name}/abs")], f"{name}/peak", keepdims=0)
            half = rewrite.add("Cast", [exact], f"{name}/half", to=TensorProto.FLOAT16)
            rewrite.add("Cast", [half], name, to=TensorProto.FLOAT)

        fixed = {
            name: values for name, values in constants(model.graph).items() if values.dtype == np.float32
        }
        for name, values in fixed.items():
            _check(name, np.abs(values).max(initial=0))
            rewrite.constant(name, _to_half(values))
        for node in model.graph.node:
            if node.output[0] not in fixed:
                kept = rewrite.keep(node)
                for slot, name in enumerate(node.output):
                    if name in floats:
                        kept.name = kept.output[slot] = f"{name}/exact"  # the cast takes `name`
                        rounded(kept.output[slot], name)
        self._run = open_graph(
            rewrite.finish(), [model.graph.output[0].name, *(f"{name}/peak" for name in self._watched)]
        )

    def __call__(self, feed: Feed) -> list[np.ndarray]:
        output, *peaks = self._run({k: _to_half(v) if v.dtype == np.float32 else v for k, v in feed.items()})
        for name, peak in zip(self._watched, map(float, peaks), strict=True):
            _check(name, peak)
            self.largest = max(self.largest, peak)
        return [output]


def _to_half(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float16).astype(np.float32)


def _check(name: str, peak: float) -> None:
    if not peak <= LARGEST_HALF:
        raise ValueError(f"{name} reaches {peak:g}, which overflows FP16")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m siamedge.benchmarks.fp16", description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", type=Path, metavar="DIR", help="default: the bundled model")
    parser.add_argument("--starts", type=int, choices=range(1, 16), default=5, metavar="N", help="default: 5")
    arguments = parser.parse_args(argv)
    try:
        model, sequences = load_model(arguments.model), read_dataset(arguments.dataset)
        check_starts(sequences, "ope")
        runners = {branch: HalfRunner(graph) for branch, graph in read_float_graphs(model).items()}
        backends = {"FP32": open_backend(model, "onnxruntime"), "FP16": RunnerBackend(model.spec, runners)}
        teams: list[list[SingleTracker]] = [
            [Tracker(backend=backend) for _ in range(arguments.starts)] for backend in backends.values()
        ]
        runs = [follow(sequence, teams, "ope") for sequence in tqdm(sequences, leave=False, disable=None)]
    except (ValueError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")
    for name, results in zip(backends, zip(*runs, strict=True), strict=True):
        print(f"{name} success AUC {one_pass.score(sequences, list(results)).measures['auc']:.4f}")
    largest = max(runner.largest for runner in runners.values())
    print(f"No overflow: the largest activation is {largest:.0f}, and FP16 holds {LARGEST_HALF:.0f}")


if __name__ == "__main__":
    main()
