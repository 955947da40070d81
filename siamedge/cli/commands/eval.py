"""siamedge eval"""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from siamedge.cli import options
from siamedge.cli.table import print_table

if TYPE_CHECKING:
    from siamedge.benchmarks.evaluation.receipts import Experiment, ResultFolder
    from siamedge.benchmarks.evaluation.records import Protocol
    from siamedge.benchmarks.trackers import TrackerSpec
    from siamedge.datasets import Sequence
    from siamedge.outputs import Outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    folder: dict[str, Any] = {"type": options.path, "metavar": "DIR"}
    parser.add_argument(
        "dataset", type=options.path, help="a data set, a sequence, pysot's JSON or CVAT's XML"
    )
    parser.add_argument("--model", **several, **folder, help="models to run (default: the bundled one)")
    parser.add_argument("--results", **several, **folder, help="score these trackers' result files")
    parser.add_argument("--peers", **folder, help="also run OpenCV's trackers whose model files are in here")
    parser.add_argument(
        "--protocol",
        choices=("ope", "vot", "long-term", "multi-start", "mishaps", "multi-target"),
        help="default: the data set's own",
    )
    parser.add_argument("--only", **several, metavar="NAME", help="sequences to keep; wildcards are allowed")
    parser.add_argument(
        "--starts",
        type=options.count(100),
        default=1,
        metavar="N",
        help="average N starts, each moved under a pixel",
    )
    parser.add_argument("--gray", "--grey", action="store_true", help="take the color out of the frames")
    parser.add_argument("--out", **folder, help="write each tracker's results in here (default: the cache)")
    parser.add_argument(
        "--toolkit", choices=("pysot", "got10k"), default="pysot", help="whose names OTB's result files take"
    )
    parser.add_argument(
        "--plots", **folder, help="draw the curves, speed against accuracy, and the worst sequences"
    )
    parser.add_argument(
        "--jobs", type=options.count(256), metavar="N", help="sequences at once (default: up to 8)"
    )
    options.add_overwrite_option(parser)
    options.add_set_option(parser)
    options.add_backend_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    from siamedge.benchmarks.evaluation import scoring
    from siamedge.benchmarks.evaluation.mishaps import with_unrelated
    from siamedge.benchmarks.evaluation.receipts import Experiment
    from siamedge.benchmarks.evaluation.result_files import submission_path, write_submission
    from siamedge.benchmarks.trackers import distinct_names
    from siamedge.datasets import read_dataset, single_targets
    from siamedge.outputs import Outputs

    if arguments.plots:
        from siamedge.benchmarks.evaluation.plots import (
            write_plots,  # a missing library should stop us before the run
        )

    sequences = read_dataset(arguments.dataset, lambda name: scoring.matches(name, arguments.only))
    if arguments.protocol not in (None, "multi-target") and not (sequences := single_targets(sequences)):
        raise ValueError(f"{arguments.dataset} has nobody in plain view to start on")
    if arguments.protocol == "mishaps":  # before --only, which must not change what befalls a sequence
        sequences = with_unrelated(sequences)
    sequences = scoring.select(sequences, arguments.only)
    if arguments.model or arguments.peers or not arguments.results:
        sequences = scoring.with_frames(sequences)
    protocol = arguments.protocol or scoring.usual_protocol(sequences)
    scoring.check_starts(sequences, protocol)
    labeled = all(sequence.labeled for sequence in sequences)
    if not labeled and any(sequence.labeled for sequence in sequences):
        raise ValueError(
            f"{arguments.dataset} mixes labeled and unlabeled sequences; name one split's folder"
        )
    if not labeled and protocol != "ope":
        raise ValueError(f"{arguments.dataset} labels only first frames, so it takes only --protocol ope")
    if not labeled and arguments.results:
        raise ValueError(f"{sequences[0].truth_file} holds only the first box: only its server can score it")

    experiment = Experiment(protocol, arguments.starts, arguments.toolkit, arguments.gray)
    result_folders = _result_folders(arguments, experiment)
    archives = Outputs("eval", [arguments.dataset], [], arguments.overwrite or not arguments.out)
    if not labeled:
        archives.check(*(submission_path(result_folder.folder) for result_folder in result_folders.values()))
    elif arguments.plots:
        plots = _check_plots(arguments, sequences, protocol)
    _run_trackers(arguments, sequences, result_folders, experiment)

    report: dict[str, Any] = {
        "dataset": str(arguments.dataset),
        "protocol": protocol,
        "sequences": len(sequences),
    }
    if not labeled:
        report["submissions"] = [
            str(
                write_submission(
                    result_folder.folder,
                    (path for s in sequences for path in result_folder.files(s)),
                    archives,
                )
            )
            for result_folder in result_folders.values()
        ]
        advice = "Only the first boxes are labeled. For a score, upload " + ", ".join(report["submissions"])
        print(json.dumps(report) if arguments.json else advice)
        return

    folders = [*(result_folder.folder for result_folder in result_folders.values()), *arguments.results]
    names = distinct_names([folder.resolve().name for folder in folders])
    scores = {
        name: scoring.score_folder(f, sequences, protocol) for name, f in zip(names, folders, strict=True)
    }
    report |= scores[names[0]].measures | scores[names[0]].details
    report["trackers"] = {
        name: {
            **score.measures,
            **score.details,
            "results": str(folder),
            "worst": scoring.worst(score),
            "by_sequence": score.by_sequence,
        }
        for (name, score), folder in zip(scores.items(), folders, strict=True)
    }
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        _print_report(report, list(scores[names[0]].measures))
    if arguments.plots:
        write_plots(arguments.plots, scores, _title(arguments.dataset.resolve(), arguments.gray), plots)


def _check_plots(
    arguments: argparse.Namespace, sequences: "list[Sequence]", protocol: "Protocol"
) -> "Outputs":
    from siamedge.benchmarks.evaluation.plots import plot_paths
    from siamedge.files import real_path
    from siamedge.outputs import Outputs

    for sequence in sequences:
        if sequence.source and real_path(sequence.source) == real_path(arguments.plots):
            raise ValueError(f"{arguments.plots} holds the frames of {sequence.name}; plots would join them")
    outputs = Outputs("eval", [arguments.dataset, protocol], [], arguments.overwrite)
    outputs.check(*plot_paths(arguments.plots, protocol))
    return outputs


def _result_folders(
    arguments: argparse.Namespace, experiment: "Experiment"
) -> "dict[TrackerSpec, ResultFolder]":
    from siamedge import TrackerConfig
    from siamedge.benchmarks.evaluation.receipts import ResultFolder
    from siamedge.benchmarks.trackers import find_peers, model_tracker_specs
    from siamedge.files import real_path

    specs: list[TrackerSpec] = []
    if arguments.model or not arguments.results:
        config = TrackerConfig.parse(arguments.set)
        specs += model_tracker_specs(arguments.model or [None], arguments.backend, arguments.threads, config)
    elif arguments.set:
        raise ValueError("--set is for running a model; --results only reads files")
    if arguments.peers:
        specs += find_peers(arguments.peers, arguments.threads)
    if not specs and (arguments.gray or arguments.starts > 1 or arguments.out):
        raise ValueError("--gray, --starts and --out are for running a model; --results only reads files")
    result_folders = {
        e: ResultFolder(e, experiment, arguments.dataset, arguments.out, arguments.overwrite) for e in specs
    }
    for folder in arguments.results:
        if any(
            real_path(folder) == real_path(result_folder.folder) for result_folder in result_folders.values()
        ):
            raise ValueError(f"{folder} is an input; writing results there would destroy it")
    return result_folders


def _run_trackers(
    arguments: argparse.Namespace,
    sequences: "list[Sequence]",
    result_folders: "dict[TrackerSpec, ResultFolder]",
    experiment: "Experiment",
) -> None:
    from siamedge.benchmarks.evaluation import runner
    from siamedge.benchmarks.trackers import ModelTrackerSpec

    if not result_folders:
        return
    runner.run(
        sequences,
        result_folders,
        experiment,
        arguments.jobs or runner.default_jobs(list(result_folders), arguments.threads),
    )
    for spec, result_folder in result_folders.items():
        backend = f" on {spec.backend}" if isinstance(spec, ModelTrackerSpec) else ""
        print(f"Results of {spec.name}{backend} are in {result_folder.folder}", file=sys.stderr)


def _title(dataset: Path, gray: bool) -> str:
    name = dataset.parent.name if dataset.name == "groundtruth" else dataset.name.removesuffix(".json")
    return f"{name}, in gray" if gray else name


def _print_report(report: dict[str, Any], measures: list[str]) -> None:
    trackers = report["trackers"]
    print(f"{report['dataset']}: protocol {report['protocol']}, sequences: {report['sequences']}\n")
    rows = [[name, *(_shown(key, tracker[key]) for key in measures)] for name, tracker in trackers.items()]
    if report["protocol"] == "mishaps":  # too many measures for one line
        print_table(["measure", *trackers], list(zip(["", *measures], *rows, strict=True))[1:])
    else:
        print_table(["tracker", *measures], rows, digits=4)
    print()
    if short := report.get("short_sequences"):
        print(f"Played back and forth, being short: {', '.join(short)}")
    if "people" in report:
        print(f"People added: {report['people']}; never in plain view: {report['never_in_plain_view']}")
    for name, tracker in trackers.items():
        worst = (f"{sequence} {tracker['by_sequence'][sequence]:.3f}" for sequence in tracker["worst"])
        print(f"Worst for {name}: {', '.join(worst)}")


def _shown(measure: str, value: float | None) -> str | float | None:
    return f"{round(value, 1):g}" if value is not None and measure in ("fps", "failures") else value
