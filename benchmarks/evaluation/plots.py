"""The pictures that compare trackers on a data set."""

from pathlib import Path

import numpy as np

from siamedge.benchmarks.figures import figure_file
from siamedge.outputs import Outputs

from .protocols import PROCEDURES
from .records import Protocol, Score

_CURVES = {  # the measure in the legend, and the axes' titles
    "success": ("auc", "Overlap threshold", "Success rate"),
    "precision": ("precision", "Center error threshold (px)", "Precision"),
    "expected_overlap": ("eao", "Sequence length (frames)", "Expected overlap"),
    "precision_recall": ("f_score", "Recall", "Precision"),
}
_HEADLINES = {
    "auc": "Success AUC",
    "eao": "EAO",
    "f_score": "F-score",
    "held": "Mishaps held through",
    "followed": "People followed",
}
_WORST_SHOWN = 10


def plot_paths(folder: Path, protocol: Protocol) -> list[Path]:
    return [folder / f"{name}.png" for name in (*PROCEDURES[protocol].curves, "worst", "speed")]


def write_plots(folder: Path, scores: dict[str, Score], title: str, outputs: Outputs) -> None:
    for curve in next(iter(scores.values())).curves:
        _plot_curve(folder / f"{curve}.png", scores, curve, title, outputs)
    _plot_worst(folder / "worst.png", scores, title, outputs)
    _plot_speed(folder / "speed.png", scores, title, outputs)


def _plot_curve(path: Path, scores: dict[str, Score], curve: str, title: str, outputs: Outputs) -> None:
    measure, x_title, y_title = _CURVES[curve]
    with figure_file(path, outputs) as figure:
        axes = figure.subplots()
        entries = []
        for name, score in scores.items():
            value = score.measures[measure]
            (line,) = axes.plot(*score.curves[curve], marker="." if curve == "precision_recall" else "")
            entries.append((value or 0, line, name if value is None else f"{name} [{value:.3f}]"))
        _, lines, labels = zip(*sorted(entries, key=lambda entry: -entry[0]), strict=True)
        axes.legend(lines, labels)
        axes.margins(x=0)
        axes.set(title=title, xlabel=x_title, ylabel=y_title, ylim=(0, 1.02))
        axes.set_xlim(0, 1 if curve == "precision_recall" else None)
        axes.grid()


def _plot_worst(path: Path, scores: dict[str, Score], title: str, outputs: Outputs) -> None:
    names = list(next(iter(scores.values())).by_sequence)
    values = np.array([[score.by_sequence[name] for name in names] for score in scores.values()])
    shown = values.mean(axis=0).argsort()[:_WORST_SHOWN]
    thickness = 0.8 / len(scores)
    with figure_file(path, outputs) as figure:
        axes = figure.subplots()
        rows = np.arange(len(shown))
        bars = [axes.barh(rows + i * thickness, row[shown], thickness) for i, row in enumerate(values)]
        axes.set_yticks(rows + 0.4 - thickness / 2, [names[i] for i in shown])
        axes.invert_yaxis()
        figure.legend(
            [bar[0] for bar in bars], list(scores), loc="outside lower center", ncols=3, frameon=False
        )
        measure = _HEADLINES[_headline(scores)].replace("EAO", "Mean overlap")
        axes.set(title=f"{title}: worst sequences", xlabel=measure, xlim=(0, 1))
        axes.grid(axis="x")


def _plot_speed(path: Path, scores: dict[str, Score], title: str, outputs: Outputs) -> None:
    headline = _headline(scores)
    points = {name: (score.measures["fps"], score.measures[headline]) for name, score in scores.items()}
    known = [(f"C{i}", name, x, y) for i, (name, (x, y)) in enumerate(points.items()) if x and y is not None]
    if not known:
        if outputs.wrote(path):
            outputs.remove(path)  # it would pass for a picture of these trackers
        return
    with figure_file(path, outputs) as figure:
        axes = figure.subplots()
        dots = [axes.scatter(x, y, s=70, color=color) for color, _, x, y in known]
        labels = [f"{name} [{x:.0f} FPS, {y:.3f}]" for _, name, x, y in known]
        # Inside the axes, its dots would pass for data.
        figure.legend(dots, labels, loc="outside lower center", ncols=2, frameon=False)
        axes.set(title=title, xlabel="Frames a second", ylabel=_HEADLINES[headline], ylim=(0, 1))
        axes.set_xlim(0, 1.15 * max(x for _, _, x, _ in known))
        axes.grid()


def _headline(scores: dict[str, Score]) -> str:
    return next(iter(next(iter(scores.values())).measures))
