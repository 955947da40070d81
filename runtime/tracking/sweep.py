"""Where to look for a lost target."""

import math
from collections.abc import Iterator


def sweep(
    cx: float, cy: float, step_x: float, step_y: float, width: int, height: int
) -> Iterator[tuple[float, float]]:
    """The points of a grid through (cx, cy) that covers the frame, ring by ring outwards, without (cx, cy).

    It is lazy, since a 4 px target in a 4K frame has some 50,000 of them.
    """
    columns = range(-math.ceil(cx / step_x - 0.5), math.ceil((width - cx) / step_x - 0.5) + 1)
    rows = range(-math.ceil(cy / step_y - 0.5), math.ceil((height - cy) / step_y - 0.5) + 1)
    for ring in range(1, max(-columns.start, columns.stop - 1, -rows.start, rows.stop - 1) + 1):
        sides = [(i, j) for i in (-ring, ring) if i in columns for j in rows if abs(j) <= ring]
        ends = [(i, j) for j in (-ring, ring) if j in rows for i in columns if abs(i) < ring]
        for i, j in sorted(sides + ends, key=lambda cell: math.hypot(*cell)):
            yield cx + i * step_x, cy + j * step_y
