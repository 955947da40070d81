"""What went into a folder of results, so that they are reused only while all of it is unchanged."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from siamedge import datasets
from siamedge.benchmarks import trackers
from siamedge.benchmarks.machine import cpu_name, library_versions
from siamedge.datasets import Sequence
from siamedge.files import atomic_write, code_digest, file_digest, file_state, real_path
from siamedge.outputs import Outputs
from siamedge.runtime.model import cache_folder

from .records import Protocol, Run
from .result_files import Toolkit, present_files, result_files, write_runs

_STAMPS = ".siamedge"


@dataclass(frozen=True)
class Experiment:
    protocol: Protocol = "ope"
    starts: int = 1
    toolkit: Toolkit = "pysot"
    gray: bool = False


class ResultFolder:
    """One tracker's folder, under `out` or in the cache. It is refused if it holds another's results."""

    def __init__(
        self,
        tracker_spec: trackers.TrackerSpec,
        experiment: Experiment,
        dataset: Path,
        out: Path | None,
        overwrite: bool = False,
    ) -> None:
        code = code_digest(Path(__file__).parent, Path(datasets.__file__).parent, Path(trackers.__file__))
        self.experiment = experiment
        self.stamp = _hash(
            [tracker_spec.fingerprint(), asdict(experiment), code, library_versions(), cpu_name()]
        )
        parent = out or cache_folder() / "results" / _hash([self.stamp, str(real_path(dataset))])[:16]
        self.folder = parent / tracker_spec.name
        self.overwrite = overwrite or out is None  # nothing in the cache is the user's
        self._stamp_file = self.folder / _STAMPS / "experiment"
        holds_results = self._stamp_file.is_file() and any(
            path.name[0] != "." for path in self.folder.iterdir()
        )
        if holds_results and not self.overwrite and not _holds(self._stamp_file, self.stamp):
            raise ValueError(
                f"{self.folder} holds results from another model, backend, set of options, machine or version "
                "of siamedge; name another --out, or pass --overwrite to replace them"
            )

    def files(self, sequence: Sequence) -> list[Path]:
        """Return the files that a run writes, and any others that would be read as this sequence's results."""
        protocol = self.experiment.protocol
        return list(
            dict.fromkeys([*self._written(sequence), *present_files(self.folder, sequence, protocol)])
        )

    def outputs(self, sequence: Sequence, inputs: list[Path] | None = None) -> Outputs:
        # Two data sets may each have a sequence of one name.
        return Outputs("eval", [sequence.truth_file, self.stamp], inputs or [], self.overwrite)

    def is_done(self, sequence: Sequence, footage: str) -> bool:
        return _holds(*self._receipt(sequence, footage))

    def take(self) -> None:
        """Mark the folder as this experiment's."""
        if not _holds(self._stamp_file, self.stamp):
            _write(self._stamp_file, self.stamp)

    def store(self, sequence: Sequence, footage: str, runs: list[Run]) -> None:
        outputs, experiment = self.outputs(sequence), self.experiment
        for leftover in set(self.files(sequence)) - set(self._written(sequence)):
            outputs.remove(leftover)
        write_runs(self.folder, sequence, runs, experiment.protocol, experiment.toolkit, outputs)
        _write(*self._receipt(sequence, footage))

    def _written(self, sequence: Sequence) -> list[Path]:
        experiment = self.experiment
        return result_files(self.folder, sequence, experiment.starts, experiment.protocol, experiment.toolkit)

    def _receipt(self, sequence: Sequence, footage: str) -> tuple[Path, str]:
        """The file that marks a sequence as done, and a stamp of the tracker, footage and present results."""
        results = [path.is_file() and file_digest(path) for path in self.files(sequence)]
        return self.folder / _STAMPS / f"{sequence.name}.done", _hash([self.stamp, footage, results])


def footage_stamp(sequence: Sequence) -> str:
    """Return a hash that changes with any frame or label. Missing or miscounted images raise."""
    polygons = None if sequence.polygons is None else sequence.polygons.tolist()
    labels = [sequence.boxes.tolist(), polygons, sequence.layout, sequence.stated_size]
    files = [*sequence.footage_files, *(sequence.unrelated.footage_files if sequence.unrelated else [])]
    return _hash([labels, sequence.people and file_digest(sequence.truth_file), list(map(file_state, files))])


def _hash(facts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _holds(path: Path, stamp: str) -> bool:
    return path.is_file() and path.read_bytes().strip() == stamp.encode()


def _write(path: Path, stamp: str) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(f"{stamp}\n", encoding="utf-8")
