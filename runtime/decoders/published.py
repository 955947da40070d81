"""What SiamFC and SiamRPN++ share at run time: plain settings, and crops cut as their authors cut them."""

from collections.abc import Sequence
from typing import Any

from ..config import TrackerConfig
from ..crop_spec import CropSpec
from ..geometry import Color, Window
from ..model import ModelSpec
from .base import Candidate, Decoder

# What new models of these families store. Settings that are not here keep `TrackerConfig`'s defaults.
PUBLISHED_DEFAULTS: dict[str, Any] = {"momentum": 0.0, "template_interval": 0, "border": "mean"}


class WholePixelCropSpec(CropSpec):
    """Square windows whose sides lie between pixels, like a slice of the frame."""

    @staticmethod
    def first_pixel(edge: float) -> int:
        return round(edge)

    def template_window(self, cx: float, cy: float, w: float, h: float, fill: Color | None = None) -> Window:
        return self._snapped(super().template_window(cx, cy, w, h, fill))

    def search_window(self, cx: float, cy: float, w: float, h: float, fill: Color | None = None) -> Window:
        return self._snapped(super().search_window(cx, cy, w, h, fill))

    def _snapped(self, window: Window) -> Window:
        side = round(window.width)
        cx, cy = (self.first_pixel(center - side / 2) + side / 2 for center in window[:2])
        return Window(cx, cy, side, side, window.fill)


class PublishedDecoder(Decoder):
    # Lost under a score of 0.06. They rate look-alikes highly too, so a find far away needs 0.998.
    score_calibration = (0.2, 0.36)
    sweep_step = 0.5  # their maps reach only over the middle of a search window
    whole_pixel_crop_spec = WholePixelCropSpec
    zooms: Sequence[float] = (1.0,)  # of the target's size, one for each crop of a look

    def __init__(self, spec: ModelSpec, config: TrackerConfig) -> None:
        super().__init__(spec, config)
        self._exact_crop_spec = self.crop_spec
        if config.whole_pixels:
            self.crop_spec = self.whole_pixel_crop_spec(*self.crop_spec)

    def search_windows(self, expected: Candidate, fill: Color | None) -> list[Window]:
        return self._windows(self.crop_spec, expected, fill)

    def unrounded(self, windows: Sequence[Window], expected: Candidate) -> Sequence[Window]:
        """The authors measure a move from the last box, as if its crops had not been rounded to pixels."""
        fill = windows[0].fill
        if list(windows) == self.search_windows(expected, fill):
            return self._windows(self._exact_crop_spec, expected, fill)
        return windows

    def _windows(self, crop_spec: CropSpec, place: Candidate, fill: Color | None) -> list[Window]:
        cx, cy, w, h, _ = place
        return [crop_spec.search_window(cx, cy, w * zoom, h * zoom, fill) for zoom in self.zooms]
