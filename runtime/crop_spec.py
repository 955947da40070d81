"""How much of a frame is shown around a target. Training and tracking must agree on this."""

import math
from typing import NamedTuple

from .geometry import Color, Window


class CropSpec(NamedTuple):
    """Maps a box, given by its center and size, to the windows of its template (z) and search (x) crops."""

    template_size: int  # px
    search_size: int  # px
    context: float = 0.5  # SiamFC's margin: this share of (w + h) is added to each side's length
    aspect_power: float = 1.0  # a box of aspect r appears with r ** aspect_power; 1 keeps pixels square
    min_side: float = 0.0  # frame px of a template window, since a tiny target may jump many times its size

    def template_sides(self, w: float, h: float) -> tuple[float, float]:
        stretch = (w / h) ** ((1 - self.aspect_power) / 2)
        w, h = w / stretch, h * stretch
        margin = self.context * (w + h)
        side = math.sqrt((w + margin) * (h + margin))
        return max(side * stretch, self.min_side), max(side / stretch, self.min_side)

    def template_window(self, cx: float, cy: float, w: float, h: float, fill: Color | None = None) -> Window:
        return Window(cx, cy, *self.template_sides(w, h), fill)

    def search_window(self, cx: float, cy: float, w: float, h: float, fill: Color | None = None) -> Window:
        width, height = self.template_sides(w, h)
        ratio = self.search_size / self.template_size
        return Window(cx, cy, width * ratio, height * ratio, fill)
