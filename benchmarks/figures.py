"""Draw to a file without a display, keeping names as plain text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from siamedge.outputs import Outputs


@contextmanager
def figure_file(path: Path, outputs: Outputs, width: float = 6.4, height: float = 4.8) -> Iterator[Figure]:
    """Yield a figure, sized in inches, that is saved to `path` if the block succeeds."""
    style = {"text.parse_math": False, "text.usetex": False, "grid.alpha": 0.3, "axes.axisbelow": True}
    with matplotlib.rc_context(style):  # type: ignore[arg-type]
        figure = Figure((width, height), dpi=120, layout="constrained")
        yield figure
        with outputs.writing(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:] or "png")
