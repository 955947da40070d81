"""siamedge bench"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

from siamedge.cli import options
from siamedge.cli.table import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    folder: dict[str, Any] = {"type": options.path, "metavar": "DIR"}
    parser.add_argument("--model", nargs="+", action="extend", **folder, help="default: the bundled model")
    parser.add_argument("--peers", **folder, help="also time the peers whose model files are in here")
    parser.add_argument(
        "--frames", type=options.count(10_000), default=300, metavar="N", help="frames to time (default: 300)"
    )
    options.add_set_option(parser)
    options.add_backend_options(parser, auto="every one present")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--plot", type=_picture, metavar="PNG", help="draw the timings")
    options.add_overwrite_option(parser)


def _picture(text: str) -> Path:
    if options.path(text).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise argparse.ArgumentTypeError(
            f"expected a name that ends in .png, .svg or .pdf; received {text!r}"
        )
    return options.path(text)


def run(arguments: argparse.Namespace) -> None:
    from siamedge import TrackerConfig
    from siamedge.benchmarks.speed.suite import Peers, run_suite
    from siamedge.benchmarks.speed.variants import Variants
    from siamedge.benchmarks.trackers import classic_peers, distinct_names, find_peers, model_name
    from siamedge.outputs import Outputs
    from siamedge.runtime.model import load_model

    if arguments.plot:
        from siamedge.benchmarks.speed.plot import (
            write_plot,  # a missing library should stop us before the run
        )

    config = TrackerConfig.parse(arguments.set)
    models = [load_model(folder).with_config(config) for folder in arguments.model or [None]]
    inputs = [path for model in models for path in model.paths]
    outputs = Outputs("bench", [model.spec.identity for model in models], inputs, arguments.overwrite)
    if arguments.plot:
        outputs.check(arguments.plot)
    opencv = find_peers(arguments.peers, arguments.threads) if arguments.peers else []
    opencv += classic_peers(arguments.threads)
    with tempfile.TemporaryDirectory() as scratch:
        variants = Variants(Path(scratch), arguments.backend, arguments.threads)
        for name, model in zip(distinct_names([model_name(model) for model in models]), models, strict=True):
            variants.add(model, f"{name} " if len(models) > 1 else "")
        if not variants.tracker_specs:
            reasons = list(variants.skipped.values()) or [
                'no backend is installed; run: pip install ".[cpu]"'
            ]
            raise RuntimeError(reasons[-1])
        engines = variants.nanotrack_engines(arguments.peers) if arguments.peers else None
        peers = Peers(tuple(opencv), arguments.peers, engines)
        report = run_suite(variants.tracker_specs, peers, arguments.frames, arguments.threads)
    report["skipped"] = variants.skipped
    if arguments.json:
        print(json.dumps(report, indent=2))
    else:
        print_report(report)
    if arguments.plot:
        write_plot(arguments.plot, report, outputs)


def print_report(report: dict[str, Any]) -> None:
    ours, everyone = report["trackers"], {**report["trackers"], **report["peers"]}
    _print_machine(report["machine"], report["threads"])
    frame = {
        name: {
            "median ms": row["median_ms"],
            "p99 ms": row["p99_ms"],
            "FPS": round(row["fps"]),
            "found": _percent(row.get("found")),
        }
        | {f"30 Hz {key}": row.get("paced_30hz", {}).get(f"{key}_ms") for key in ("median", "p99")}
        for name, row in everyone.items()
    }
    _section("Whole frame", frame)
    _section("Times as fast as", {name: row["speedup"] for name, row in ours.items()})
    parts = {
        name: {part: "{median_ms:.3f}/{p99_ms:.3f}".format(**timing) for part, timing in row["parts"].items()}
        | {"outside network": _percent(row["outside_network"])}
        for name, row in ours.items()
    }
    _section("Parts, median/p99 ms", parts)
    scenes = {
        name: {**_medians(row["scenes"]), "max/min": row["scene_spread"]}
        for name, row in everyone.items()
        if "scenes" in row
    }
    _section("Scenes, median ms", scenes)
    _section("Targets, median ms", {name: _medians(row["targets"]) for name, row in ours.items()})
    start = ("startup_s", "first_init_ms", "first_update_ms", "init_ms", "resident_mb")
    _section("Start-up and memory", {name: _pick(row, start) for name, row in ours.items()})
    sensors = {name: row["jetson"] for name, row in ours.items() if row["jetson"]}
    power = ("gpu_load", "celsius", "watts", "frames_per_joule")
    _section("Jetson, flat out", {name: _pick(row, power) for name, row in sensors.items()})
    for name, row in sensors.items():
        if row["throttling"]:
            print(f"Throttling during {name}: {'; '.join(row['throttling'])}")
    if report["core_share"] < 0.85:
        print(f"\nDo not trust these timings: other programs left only {report['core_share']:.0%} of a core.")
    for name, reason in report["skipped"].items():
        print(f"Skipped {name}: {reason}")


def _print_machine(machine: dict[str, Any], threads: int) -> None:
    facts = {key: value for key, value in machine.items() if key not in ("versions", "jetson")}
    facts |= {**(machine["jetson"] or {}), "threads": threads}
    facts["versions"] = ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
    for key, value in facts.items():
        print(f"{key.replace('_', ' '):14}{'missing' if value is None else value}")


def _section(title: str, rows: dict[str, dict[str, Any]]) -> None:
    if columns := list(next(iter(rows.values()), ())):
        print()
        print_table([title, *columns], ([name, *row.values()] for name, row in rows.items()), digits=2)


def _medians(timings: dict[str, dict[str, float]]) -> dict[str, Any]:
    return {
        key: f"{timing['median_ms']:.2f}{' (lost)' if timing.get('found', 1) < 0.5 else ''}"
        for key, timing in timings.items()
    }


def _pick(row: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key.replace("_", " "): row[key] for key in keys}


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"
