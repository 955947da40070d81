"""What calibration measures, and the file that keeps it."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from siamedge.runtime.model import Model

from .running import BRANCHES, Feed, open_graph

FORMAT_VERSION = 1
RANGES_FILE = "ranges.json"
BUNDLED_RANGES = Path(__file__).with_name(RANGES_FILE)
_UNCLIPPED_SHARE = 0.96  # of the crops, for each channel


class Ranges(NamedTuple):
    """The activation statistics of one float graph. Peaks and means have a value for each channel."""

    peaks: dict[str, np.ndarray]  # by tensor
    means: dict[str, np.ndarray]
    errors: dict[str, float]  # by layer: its sensitivity

    def of(self, tensors: Iterable[str]) -> "Ranges":
        peaks = {name: self.peaks[name] for name in tensors}
        return self._replace(peaks=peaks, means={name: self.means[name] for name in peaks})


def measure_ranges(model: onnx.ModelProto, tensors: Sequence[str], feeds: Sequence[Feed]) -> Ranges:
    run = open_graph(model, tensors)
    by_crop = [[(np.abs(x).max((0, 2, 3)), x.mean((0, 2, 3))) for x in run(feed)] for feed in feeds]
    ranges = Ranges({}, {}, {})
    for name, rows in zip(tensors, zip(*by_crop, strict=True), strict=True):
        peaks, means = np.stack(rows, 1)
        if not np.isfinite(peaks).all():
            raise ValueError(f"the model's tensor {name} is not finite on this footage")
        ranges.peaks[name], ranges.means[name] = np.quantile(peaks, _UNCLIPPED_SHARE, 0), means.mean(0)
    return ranges


def dump_ranges(identity: str, ranges: Mapping[str, Ranges]) -> bytes:
    def rounded(values: np.ndarray) -> list[float]:
        return [float(f"{value:.4g}") for value in values]

    stored = {branch: own._asdict() for branch, own in ranges.items()}
    document = {"format": FORMAT_VERSION, "identity": identity, **stored}
    return json.dumps(document, separators=(",", ":"), default=rounded).encode() + b"\n"


def load_ranges(content: bytes, model: Model, origin: Path) -> dict[str, Ranges]:
    """Parse a ranges.json, by graph. Raises ValueError, naming `origin`, unless it fits the model's weights."""
    try:
        document = json.loads(content)
        if document["format"] != FORMAT_VERSION:
            problem = f"has format {document['format']}, and this siamedge reads {FORMAT_VERSION}"
        elif document["identity"] != model.spec.identity:
            problem = f"belongs to other weights than those of {model.folder}"
        else:
            return {branch: _parse(**document[branch]) for branch in BRANCHES}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        problem = f"is damaged ({type(error).__name__}: {error})"
    raise ValueError(f"{origin} {problem}; name videos or frame folders to calibrate on")


def _parse(peaks: dict, means: dict, errors: dict) -> Ranges:
    arrays = [{name: np.array(table[name], np.float32) for name in peaks} for table in (peaks, means)]
    return Ranges(arrays[0], arrays[1], {name: float(error) for name, error in errors.items()})
