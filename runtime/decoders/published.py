"""What SiamFC and SiamRPN++ share at run time: plain rules, and crops cut as their authors cut them."""

from collections.abc import Sequence
from typing import Any

from ..framing import Framing
from ..geometry import Colour, Window
from ..model import ModelSpec
from .base import Decoder, Sighting

# Every rule that acts on these families is named, since the defaults are tuned for the main one.
PUBLISHED_RULES: dict[str, Any] = {
    "momentum": 0.0,
    "steadiness": 0.0,
    "learn_every": 0,
    "border": "mean",
    # The authors' trackers never give up. These do only where the network sees next to nothing, and since
    # it also rates look-alikes highly, they move elsewhere in the frame only when it is all but certain.
    "lost_below": 0.05,
    "found_above": 0.2,
    "found_elsewhere_above": 0.998,
    "learn_above": 0.5,  # the template is never renewed, but the scene is remembered above this score
    "gone_below": 0.0,
    "probation": 0,
    "wander": 0.0,
    "doubt_below": 0.0,
    "colour_weight": 0.0,
    "sweep_step": 0.5,  # their maps reach only over the middle of a search window
    "sweep_zoom": 1.0,  # they are trained on small errors of scale
}


class WholePixelFraming(Framing):
    """Square windows whose sides lie between pixels, like a slice of the frame."""

    @staticmethod
    def first_pixel(edge: float) -> int:
        return round(edge)

    def template_window(self, cx: float, cy: float, w: float, h: float, fill: Colour | None = None) -> Window:
        return self._snapped(super().template_window(cx, cy, w, h, fill))

    def search_window(self, cx: float, cy: float, w: float, h: float, fill: Colour | None = None) -> Window:
        return self._snapped(super().search_window(cx, cy, w, h, fill))

    def _snapped(self, window: Window) -> Window:
        side = round(window.width)
        cx, cy = (self.first_pixel(centre - side / 2) + side / 2 for centre in window[:2])
        return Window(cx, cy, side, side, window.fill)


class PublishedDecoder(Decoder):
    whole_pixel_framing = WholePixelFraming
    zooms: Sequence[float] = (1.0,)  # of the target's size, one for each crop of a look

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        self._exact_framing = self.framing
        if spec.settings.get("whole_pixels"):
            self.framing = self.whole_pixel_framing(*self.framing)

    def search_windows(self, expected: Sighting, fill: Colour | None) -> list[Window]:
        return self._windows(self.framing, expected, fill)

    def unrounded(self, windows: Sequence[Window], expected: Sighting) -> Sequence[Window]:
        """The authors measure a move from the last box, as if its crops had not been rounded to pixels."""
        fill = windows[0].fill
        if list(windows) == self.search_windows(expected, fill):
            return self._windows(self._exact_framing, expected, fill)
        return windows

    def _windows(self, framing: Framing, place: Sighting, fill: Colour | None) -> list[Window]:
        cx, cy, w, h, _ = place
        return [framing.search_window(cx, cy, w * zoom, h * zoom, fill) for zoom in self.zooms]
