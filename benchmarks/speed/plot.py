"""The benchmark's picture: a frame's time by part, and against the number of targets."""

from pathlib import Path
from typing import Any

import numpy as np

from siamedge.benchmarks.figures import figure_file
from siamedge.outputs import Outputs

from .parts import PARTS


def write_plot(path: Path, report: dict[str, Any], outputs: Outputs) -> None:
    ours, peers = report["trackers"], report["peers"]
    rows = {**ours, **peers}
    medians = np.array([row["median_ms"] for row in rows.values()])
    # One slow peer would flatten all the other bars, so it is cut short and hatched.
    longest = min(medians.max(), max(medians[: len(ours)].max(), 8 * medians[: len(ours)].min()))
    with figure_file(path, outputs, 12, 3.2 + 0.25 * len(rows)) as figure:
        machine = report["machine"]
        figure.suptitle(
            ", ".join(filter(None, [machine["cpu"], machine["gpu"], f"threads: {report['threads']}"]))
        )
        frame, targets = figure.subplots(1, 2, width_ratios=(3, 2))

        parts = np.array([[row["parts"][part]["median_ms"] for part in PARTS] for row in ours.values()])
        parts *= (medians[: len(ours)] / parts.sum(axis=1))[:, None]  # as shares of the unwatched frame
        for index, part in enumerate(PARTS):
            frame.barh(range(len(ours)), parts[:, index], left=parts[:, :index].sum(axis=1), label=part)
        for index, median in enumerate(medians[len(ours) :], len(ours)):
            frame.barh(index, min(median, longest), color="0.75", hatch="//" if median > longest else None)
        for index, row in enumerate(rows.values()):
            label = f" {row['median_ms']:.2f} ms, {row['fps']:.0f} FPS"
            frame.text(min(row["median_ms"], longest), index, label, va="center")
        frame.set_yticks(range(len(rows)), list(rows))
        frame.set(xlabel="Median time a frame (ms)", xlim=(0, 1.4 * longest), ylim=(len(rows) - 0.5, -0.5))
        frame.legend(ncols=len(PARTS), loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)

        lines = []
        for index, row in enumerate(ours.values()):
            times = [timing["median_ms"] for timing in row["targets"].values()]
            marker = "os^"[index // 10 % 3]  # the colors repeat after ten
            lines += targets.plot([int(count) for count in row["targets"]], times, marker=marker)
        targets.legend(lines, list(ours))
        targets.set(xlabel="Targets", ylabel="Median time a frame (ms)", xlim=(0, None), ylim=(0, None))
        targets.grid()
